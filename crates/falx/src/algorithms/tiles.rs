//! A radix pass for GPUs, with a work-group for each segment, or *tile*. The group sorts it in
//! local memory, so that neighbouring work-items then store to neighbouring places.

use std::sync::atomic::Ordering::Relaxed;

use super::Key;
use super::radix::{DIGITS, Pass, Split};
use crate::api::accessor::unchecked::Unchecked;
use crate::api::options::sealed::BuiltIn;
use crate::graph::Mode;
use crate::kernel::raw::shared;
use crate::options::SubGroupSize;
use crate::{AtomicView, Buffer, DeviceCopy, Event, Local, NdRange, Queue, Result, SubGroup};

/// The sub-group size that this is written for.
pub(super) const WIDTH: usize = 32;
/// A group has a work-item for each digit.
const GROUP: usize = DIGITS;
const SUB_GROUPS: usize = GROUP / WIDTH;
/// The keys that a work-item holds. Longer tiles store longer runs, but need more local memory.
const LEAST_HELD: usize = 16;
const MOST_HELD: usize = 24;

const fn has_long_tiles<K, V>() -> bool {
    size_of::<K>() <= 4 && size_of::<V>() == 0
}

pub(super) const fn tile_len<K, V>() -> usize {
    match has_long_tiles::<K, V>() {
        true => GROUP * MOST_HELD,
        false => GROUP * LEAST_HELD,
    }
}

#[track_caller]
pub(super) fn count<K: Key, V>(q: &Queue, pass: &Pass<K, V>) -> Result<Event> {
    match const { has_long_tiles::<K, V>() } {
        true => count_holding::<K, MOST_HELD>(q, pass.from.0, pass.places, pass.split),
        false => count_holding::<K, LEAST_HELD>(q, pass.from.0, pass.places, pass.split),
    }
}

#[track_caller]
pub(super) fn place<K: Key, V: DeviceCopy>(q: &Queue, pass: &Pass<K, V>) -> Result<Event> {
    match const { has_long_tiles::<K, V>() } {
        true => place_holding::<K, V, MOST_HELD>(q, pass),
        false => place_holding::<K, V, LEAST_HELD>(q, pass),
    }
}

/// Calls `step` for each held key, unrolled, so that arrays of them stay in registers.
#[inline(always)]
fn each_held<const HELD: usize>(mut step: impl FnMut(usize)) {
    const { assert!(HELD <= MOST_HELD) };
    macro_rules! steps {
        ($($k:literal)+) => { $(if const { $k < HELD } { step($k) })+ };
    }
    steps!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23);
}

#[track_caller]
fn count_holding<K: Key, const HELD: usize>(
    q: &Queue,
    keys: &Buffer<K>,
    counts: &Buffer<u32>,
    split: Split,
) -> Result<Event> {
    let range = NdRange::new(split.segments * GROUP, GROUP);
    let accessors = (
        keys.read(),
        counts.scatter().discard(),
        Local::<u32>::new(DIGITS).atomic(),
    );
    q.with(BuiltIn)
        .parallel_for(range, accessors, move |item, (keys, counts, own)| {
            let (me, number) = (item.local_id(), item.group_id());
            // SAFETY: a digit is below `DIGITS`.
            let tally =
                |key: K| unsafe { own.at_unchecked(key.digit(split.shift)) }.fetch_add(1, Relaxed);
            own.at(me).store(0, Relaxed);
            item.barrier();
            let keys = &keys[split.bounds(number, keys.len())];
            if let Some(tile) = keys.get(..GROUP * HELD) {
                let mut held = [K::LAST; HELD];
                each_held::<HELD>(|k| held[k] = tile[k * GROUP + me % GROUP]);
                each_held::<HELD>(|k| _ = tally(held[k]));
            } else {
                (me..keys.len())
                    .step_by(GROUP)
                    .for_each(|index| _ = tally(keys[index]));
            }
            item.barrier();
            counts.set(split.slot(me, number), own.at(me).load(Relaxed));
        })
}

#[track_caller]
fn place_holding<K: Key, V: DeviceCopy, const HELD: usize>(
    q: &Queue,
    pass: &Pass<K, V>,
) -> Result<Event> {
    let &Pass {
        from,
        to,
        places,
        split,
    } = pass;
    let has_values = || size_of::<V>() != 0;
    let from = (from.0.read(), from.1.read(), places.read());
    let to = (
        Unchecked::new(to.0, Mode::Discard),
        Unchecked::new(to.1, Mode::Discard),
    );
    // Values are fetched from where they are, so local memory holds only their offsets in the tile.
    let sorted = (
        Local::<K>::new(GROUP * HELD),
        Local::<u16>::new(if has_values() { GROUP * HELD } else { 0 }),
    );
    let tables = (
        Local::<u32>::new(SUB_GROUPS * DIGITS).atomic(),
        Local::<u32>::new(DIGITS),
        Local::<u32>::new(SUB_GROUPS),
    );

    // These are arguments so that ptxas cannot test several constant bits in one instruction. Where
    // ptxas 13 does that, it can run out of predicates and refuse the kernel.
    let bits: [u32; 8] = std::array::from_fn(|bit| 1 << bit);

    let range = NdRange::new(split.segments * GROUP, GROUP);
    let submission = q.with(BuiltIn).with(SubGroupSize::<WIDTH>);
    submission.parallel_for(
        range,
        (from, to, sorted, tables),
        #[inline(always)]
        move |item, views| {
            let ((keys, values, places), to, (sorted, origins), (counts, shifts, totals)) = views;
            let (me, number, sub_group) =
                (item.local_id() % GROUP, item.group_id(), item.sub_group());
            let digit = |key: K| key.digit(split.shift);
            // Each sub-group holds consecutive keys, and has its own row of counts.
            let origin = me / WIDTH * (WIDTH * HELD) + me % WIDTH;
            let row = me / WIDTH * DIGITS;

            let bounds = split.bounds(number, keys.len());
            let start = bounds.start;
            // SAFETY: digits are below `DIGITS`, and the ranks of a tile are a permutation of it. Padding
            // ranks last, and the places of the rest were counted from these keys.
            unsafe {
                let len = bounds.end.wrapping_sub(start).min(GROUP * HELD) as i32;
                let is_real =
                    |own: usize, step: usize| (step as i32) < len.wrapping_sub(own as i32);
                let own_keys = keys.as_ptr().wrapping_add(start.wrapping_add(origin));
                let (mut held, mut ranks) = ([K::LAST; HELD], [0; HELD]);
                let load = |k: usize| *shared(own_keys.wrapping_add(k * WIDTH));
                if len == (GROUP * HELD) as i32 {
                    each_held::<HELD>(|k| held[k] = load(k));
                } else {
                    // A loop keeps this rare case from taking registers.
                    each_held::<HELD>(|k| sorted.set_unchecked(origin + k * WIDTH, K::LAST));
                    let mut k = 0;
                    while k < HELD && is_real(origin, k * WIDTH) {
                        sorted.set_unchecked(origin + k * WIDTH, load(k));
                        k += 1;
                    }
                    each_held::<HELD>(|k| held[k] = sorted.get_unchecked(origin + k * WIDTH));
                }
                shifts.set_unchecked(me, *places.get_unchecked(split.slot(me, number)));
                (0..SUB_GROUPS)
                    .for_each(|row| counts.at_unchecked(row * DIGITS + me).store(0, Relaxed));
                item.barrier();
                // A digit and its rank share a register.
                each_held::<HELD>(
                    #[inline(always)]
                    |k| {
                        let digit = digit(held[k]);
                        ranks[k] = rank(sub_group, counts, row, digit, bits) | (digit as u32) << 16;
                    },
                );
                item.barrier();

                // The counts of this work-item's digit become where each sub-group's keys start.
                let count = |row: usize| counts.at_unchecked(row * DIGITS + me);
                let own: [u32; SUB_GROUPS] = std::array::from_fn(|row| count(row).load(Relaxed));
                let total = own.into_iter().fold(0, u32::wrapping_add);
                let through = sub_group.scan_lowest(WIDTH, total, &u32::wrapping_add);
                if me % WIDTH == WIDTH - 1 {
                    totals.set_unchecked(me / WIDTH, through);
                }
                item.barrier();
                let mut first = through.wrapping_sub(total);
                for earlier in 0..SUB_GROUPS - 1 {
                    let total = totals.get_unchecked(earlier);
                    first = first.wrapping_add(if earlier < me / WIDTH { total } else { 0 });
                }
                shifts.set_unchecked(me, shifts.get_unchecked(me).wrapping_sub(first));
                for (row, own) in own.into_iter().enumerate() {
                    count(row).store(first, Relaxed);
                    first = first.wrapping_add(own);
                }
                item.barrier();

                each_held::<HELD>(|k| {
                    let first = counts
                        .at_unchecked(row + (ranks[k] >> 16) as usize)
                        .load(Relaxed);
                    let rank = first.wrapping_add(ranks[k] & 0xffff) as usize;
                    sorted.set_unchecked(rank, held[k]);
                    if has_values() {
                        origins.set_unchecked(rank, (origin + k * WIDTH) as u16);
                    }
                });
                item.barrier();
                let store = |k: usize| {
                    let rank = k * GROUP + me;
                    let key = sorted.get_unchecked(rank);
                    let place = shifts.get_unchecked(digit(key)).wrapping_add(rank as u32) as usize;
                    to.0.set(place, key);
                    if has_values() {
                        let origin = start.wrapping_add(origins.get_unchecked(rank).into());
                        to.1.set(place, *values.get_unchecked(origin));
                    }
                };
                if len == (GROUP * HELD) as i32 {
                    each_held::<HELD>(store);
                } else {
                    (0..).take_while(|k| is_real(me, k * GROUP)).for_each(store);
                }
            }
        },
    )
}

/// How many of the sub-group's keys so far, and of those in lower lanes, have this digit.
/// `bits` has a mask for each bit of a digit.
///
/// # Safety
/// The sub-group is whole, and `counts` has an element for each digit from `row` on.
#[inline(always)]
unsafe fn rank(
    sub_group: SubGroup,
    counts: AtomicView<u32>,
    row: usize,
    digit: usize,
    bits: [u32; 8],
) -> u32 {
    // SAFETY: by the caller's promise.
    let (count, lane) = (
        unsafe { counts.at_unchecked(row + digit) },
        sub_group.local_id(),
    );
    // Lane `n` finds the lanes whose digit has `n` as its low five bits, and those that have it as
    // their high three. Two shuffles cost less than having each lane test the votes against its digit.
    let (mut tables, mut earlier) = ([u32::MAX; 2], 0);
    for bit in 0..u8::BITS {
        // Votes come between this load and the stores before and after it.
        if bit == 1 {
            earlier = count.load(Relaxed);
        }
        let clear = sub_group.ballot(digit as u32 & bits[bit as usize] == 0) as u32;
        let (table, place) = (bit / WIDTH.ilog2(), bit % WIDTH.ilog2());
        tables[table as usize] &= clear ^ (lane as u32 >> place & 1).wrapping_neg();
    }
    let peers = sub_group.exchange(tables[0], digit) & sub_group.exchange(tables[1], digit / WIDTH);
    let rank = earlier.wrapping_add((peers & !(u32::MAX << lane)).count_ones());
    if peers >> lane == 1 {
        count.store(rank.wrapping_add(1), Relaxed);
    }
    rank
}

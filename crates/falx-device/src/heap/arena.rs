//! The allocator of a [mirrored](falx_image::mirror) kernel.
//!
//! A kernel that writes a resident allocates from the mirror's *arena*, which outlives the launch. Its
//! map is like that of a launch's own heap, but it may be as large as the device, and every page that is
//! used has to come home. So the window is only as wide as the blocks that are in use call for.

use std::mem::offset_of;
use std::ptr::null_mut;
use std::slice;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, fence};

use falx_image::launch::Heap;
use falx_image::mirror::{self, Context, Header, Record, TAG, is_tagged};

use super::{Claim, LAST_TRIES, PAGE, Word, below, free_runs, run, stir, take_words};
use crate::fail;
use crate::intrinsics::item_index;
use crate::mirror::{fixed, granule_bit, map_word, translated};

/// Claims of more blocks than this are made from the top, where small ones do not break up the words.
const MOST_AT_BOTTOM: u32 = 8;
/// How many places are tried before the window widens.
const PATIENCE: u32 = 24;
/// The window's words when nothing is in use.
const LEAST_WINDOW: usize = 32;

struct Arena<'a> {
    start: usize,
    used: &'a [Word],
    starts: *const Word,
    adopted: *const Word,
    extents: &'a [AtomicU32; 2],
    loads: &'a [AtomicU32; 2],
}

impl Claim {
    #[inline]
    fn blocks(self) -> u64 {
        match self {
            Self::Blocks(blocks) => blocks.into(),
            Self::Pages(count) => count as u64 * u64::from(u64::BITS),
        }
    }

    #[inline]
    fn is_at_top(self) -> bool {
        self.blocks() > MOST_AT_BOTTOM.into()
    }
}

impl Arena<'_> {
    /// Takes room whose near end is `depth` words from the claim's end of the arena, and returns its
    /// first block. Fails with how many words need not be tried.
    #[inline]
    fn take(
        &self,
        claim: Claim,
        align: usize,
        depth: usize,
        turn: u32,
        is_choosy: bool,
    ) -> Result<usize, usize> {
        let count = claim.blocks().div_ceil(u64::BITS.into()) as usize;
        let last = self.used.len().checked_sub(depth + count).ok_or(count)?;
        let first = if claim.is_at_top() { last } else { depth };
        let words = self.used.get(first..first + count).ok_or(count)?;
        let Claim::Blocks(blocks) = claim else {
            if (self.start + first * PAGE) & (align - 1) != 0 {
                return Err(1);
            }
            return take_words(words).map(|()| first * 64);
        };
        // Work-items that meet in one word start at different bits, and then all succeed.
        let word = words.first().ok_or(1usize)?;
        let used = word.load();
        let free = free_runs(used, blocks);
        if free == 0 || is_choosy && used == 0 && blocks < u64::BITS {
            return Err(1);
        }
        let bit = (free.rotate_right(turn).trailing_zeros() + turn) % u64::BITS;
        match word.take(run(bit, blocks)) {
            true => Ok(first * 64 + bit as usize),
            false => Err(0),
        }
    }

    /// `pause` is called often during a long search.
    #[inline]
    fn allocate(&self, size: usize, align: usize, item: u64, pause: impl Fn()) -> Option<usize> {
        let (claim, words) = (Claim::of(size, align), self.used.len());
        let (end, count) = (
            usize::from(claim.is_at_top()),
            claim.blocks().div_ceil(64) as usize,
        );
        let places = words.checked_sub(count)? + 1;
        // While nothing is freed, the load is just where the next claim fits.
        let load = self.loads[end].fetch_add(claim.blocks() as u32, Relaxed);
        let load = (load as i32).max(0) as usize;
        let mut window = (load / 64 * 3 / 2 + count + LEAST_WINDOW).min(places);
        let (mut depth, mut random) = (load / 64, item ^ (load as u64).rotate_left(32));
        let (mut turn, mut tries, mut tries_left) = (load as u32 % 64, 0, LAST_TRIES);
        let block = loop {
            // Empty words are left to the claims that need whole ones, if there is room elsewhere.
            let is_choosy = (1..PATIENCE / 2).contains(&tries);
            let skip = match self.take(claim, align, depth, turn, is_choosy) {
                Ok(block) => break block,
                Err(skip) => skip,
            };
            random = stir(random);
            (turn, tries) = ((random >> 20) as u32 % 64, tries + 1);
            if tries_left == 0 {
                // A full scan comes last.
                pause();
                depth += skip;
                if depth >= places {
                    self.loads[end].fetch_sub(claim.blocks() as u32, Relaxed);
                    return None;
                }
                continue;
            }
            if tries > PATIENCE {
                window = (window + window / 8 + 1).min(places);
            }
            tries_left -= u32::from(window == places);
            depth = if tries_left == 0 {
                0
            } else {
                below(window, random)
            };
        };
        if self.extents[end].load(Relaxed) < (depth + count) as u32 {
            self.extents[end].fetch_max((depth + count) as u32, Relaxed);
        }
        fence(Acquire);
        // SAFETY: all the maps have one length.
        unsafe { &*self.starts.add(block / 64) }.set(1 << (block % 64));
        Some(self.start + block * Heap::BLOCK)
    }

    #[inline]
    fn free(&self, address: usize, size: usize, align: usize) {
        let (claim, block) = (Claim::of(size, align), (address - self.start) / Heap::BLOCK);
        let (count, bits) = match claim {
            Claim::Blocks(blocks) => (1, run(block as u32 % 64, blocks)),
            Claim::Pages(count) => (count, u64::MAX),
        };
        let words = block / 64..block / 64 + count;
        // SAFETY: all the maps have one length, and the block is within it.
        unsafe {
            (*self.starts.add(block / 64)).clear(bits);
            if (*self.adopted.add(block / 64)).load() & bits != 0 {
                (words.clone()).for_each(|it| (*self.adopted.add(it)).clear(bits));
            }
            fence(Release);
            words.for_each(|it| self.used.get_unchecked(it).clear(bits));
        }
        self.loads[usize::from(claim.is_at_top())].fetch_sub(claim.blocks() as u32, Relaxed);
    }

    #[inline]
    fn holds(&self, address: usize) -> bool {
        address.wrapping_sub(self.start) < self.used.len() * PAGE
    }
}

#[inline(always)]
fn arena() -> Arena<'static> {
    let field = |offset| offset_of!(Header, arena) + offset;
    let map = |offset| std::ptr::from_ref(map_word(fixed(field(offset))));
    // SAFETY: the header has two of each counter, and the maps have a word for each page.
    unsafe {
        let pair = |offset| &*std::ptr::from_ref(map_word(field(offset))).cast();
        let size = fixed(field(offset_of!(mirror::Arena, size)));
        Arena {
            start: fixed(field(offset_of!(mirror::Arena, start))),
            used: slice::from_raw_parts(map(offset_of!(mirror::Arena, used)), size / PAGE),
            starts: map(offset_of!(mirror::Arena, starts)),
            adopted: map(offset_of!(mirror::Arena, adopted)),
            extents: pair(offset_of!(mirror::Arena, extents)),
            loads: pair(offset_of!(mirror::Arena, loads)),
        }
    }
}

/// `__rust_alloc`. Returns null when there is no room.
#[cold]
#[inline(never)]
pub fn allocate(size: usize, align: usize) -> *mut u8 {
    let address = match fixed(crate::mirror::place!(context.uses_arena)) {
        0 => Some(super::allocate(size, align).addr()).filter(|&it| it != 0),
        _ => {
            let found = arena().allocate(size, align, item_index(), fail::exit_if_failed);
            return found.map_or(null_mut(), |it| it as *mut u8);
        }
    };
    address.map_or(null_mut(), |it| it.wrapping_add(TAG) as *mut u8)
}

/// `__rust_alloc_zeroed`.
#[inline(never)]
pub fn allocate_zeroed(size: usize, align: usize) -> *mut u8 {
    let pointer = allocate(size, align);
    if !pointer.is_null() {
        // SAFETY: it was just allocated with this size.
        unsafe { translated::<u8>(pointer.addr()).write_bytes(0, size) };
    }
    pointer
}

/// `__rust_dealloc`. One of the host's blocks is only marked, and is freed when its page comes home.
///
/// # Safety
/// `pointer` was allocated with this size and alignment, here or on the host.
#[cold]
#[inline(never)]
pub unsafe fn free(pointer: *mut u8, size: usize, align: usize) {
    let (address, arena) = (pointer.addr(), arena());
    if is_tagged(address) {
        // SAFETY: by the caller's promise.
        unsafe { super::free(address.wrapping_sub(TAG) as *mut u8, size, align) };
    } else if arena.holds(address) {
        arena.free(address, size, align);
    } else if crate::mirror::offset(address) != 0 {
        let (word, bit) = granule_bit(address, offset_of!(Record, freed));
        map_word(word).set(bit);
    }
}

/// `__rust_realloc`.
///
/// # Safety
/// As for [`free`].
#[cold]
#[inline(never)]
pub unsafe fn reallocate(old: *mut u8, size: usize, align: usize, new_size: usize) -> *mut u8 {
    let is_claim = is_tagged(old.addr()) || arena().holds(old.addr());
    if is_claim && Claim::of(size, align) == Claim::of(new_size, align) {
        return old;
    }
    let new = allocate(new_size, align);
    if !new.is_null() {
        let (from, to) = (translated::<u64>(old.addr()), translated::<u64>(new.addr()));
        // SAFETY: the two are distinct blocks, each a whole number of aligned words.
        unsafe {
            to.copy_from_nonoverlapping(from, size.min(new_size).div_ceil(size_of::<u64>()));
            free(old, size, align);
        }
    }
    new
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_arena(words: usize, test: impl FnOnce(&Arena)) {
        let maps = [(); 3].map(|()| Vec::from_iter((0..words).map(|_| Word::default())));
        test(&Arena {
            start: 1 << 30,
            used: &maps[0],
            starts: maps[1].as_ptr(),
            adopted: maps[2].as_ptr(),
            extents: &Default::default(),
            loads: &Default::default(),
        });
    }

    #[test]
    fn allocations_are_disjoint_and_keep_to_a_few_times_their_size() {
        with_arena(1 << 17, |arena| {
            let (mut live, mut random) = (std::collections::BTreeMap::new(), 1);
            let mut starts = Vec::new();
            for item in 0..60_000 {
                random = stir(random);
                let (size, align) = (1 + below(8 << (item % 11), random), 1 << (item % 13 / 2));
                let start = arena.allocate(size, align, item, || ()).unwrap();
                let before = live.range(..start + size).next_back();
                assert!(before.is_none_or(|(at, (size, _))| at + size <= start));
                assert!(start % align == 0 && arena.holds(start + size - 1));
                live.insert(start, (size, align));
                starts.push(start);
                if live.len() > 5000 {
                    let start = starts.swap_remove(below(5000, stir(random)));
                    let (size, align) = live.remove(&start).unwrap();
                    arena.free(start, size, align);
                }
            }
            let needed: usize = live.values().map(|it| it.0).sum();
            let extent: u32 = arena.extents.iter().map(|it| it.load(Relaxed)).sum();
            assert!(
                extent as usize * PAGE < 8 * needed,
                "{extent} words for {needed}"
            );
            live.into_iter()
                .for_each(|(at, (size, align))| arena.free(at, size, align));
            assert!(arena.used.iter().all(|it| it.load() == 0));
            assert!(arena.loads.iter().all(|it| it.load(Relaxed) == 0));
        });
    }

    #[test]
    fn the_arena_fills_before_it_refuses() {
        for size in [32, 512, PAGE, 4 * PAGE] {
            with_arena(128, |arena| {
                let count = std::iter::from_fn(|| arena.allocate(size, 8, 0, || ())).count();
                assert_eq!(count * size, 128 * PAGE);
            });
        }
    }
}

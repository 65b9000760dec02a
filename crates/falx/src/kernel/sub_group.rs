//! Work-items that exchange values without memory: a warp, on NVIDIA.

use std::marker::PhantomData;
use std::mem::{self, MaybeUninit};

use bytemuck::Pod;
use falx_device::group::{ballot, shuffle, sub_group_size};

use super::raw::exclusive;

/// Consecutive work-items of a group, as many as the device's
/// [sub-group size](crate::Limits::sub_group_sizes) except in the group's last.
///
/// All of them that are still running have to call the same operations in the same order, with no
/// barrier in between for only some. Those that have returned take no part: they are left out of
/// reductions, scans and votes.
///
/// ```
/// # let q = falx::Queue::new()?;
/// q.parallel_for(falx::NdRange::new(8, 8), (), |item, ()| {
///     let group = item.sub_group();
///     let (lane, last) = (group.local_id(), group.local_range() - 1);
///     assert!(group.group_id() < group.group_range());
///
///     assert!(group.broadcast(lane, last) == last);
///     assert!(group.shuffle(lane, last - lane) == last - lane);
///     assert!(group.shuffle_up(lane, 1) == lane.saturating_sub(1));
///     assert!(group.shuffle_down(lane, 1) == last.min(lane + 1));
///     assert!(group.shuffle_xor(lane, 1) == last.min(lane ^ 1));
///
///     assert!(group.ballot(lane == 0) == 1 && group.any(lane == 0) && group.all(lane <= last));
///     assert!(group.reduce(lane, usize::max) == last);
///     assert!(group.inclusive_scan(1, |a, b| a + b) == lane + 1);
///     assert!(group.exclusive_scan(1, 0, |a, b| a + b) == lane);
/// })?
/// .wait()?;
/// # Ok::<(), falx::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct SubGroup<'a> {
    /// The work-item's index in its work-group, and that group's size.
    index: u32,
    items: u32,
    running: PhantomData<&'a *const ()>,
}

#[inline(always)]
fn width() -> u32 {
    sub_group_size() as u32
}

/// Calls `step` with each power of two below `len`, which is at most the sub-group size. The loop goes by
/// that size, which a GPU's compiler knows, so that it is unrolled.
#[inline(always)]
fn each_distance(len: usize, mut step: impl FnMut(u32)) {
    let mut distance = 1;
    while distance < width() {
        if distance < len as u32 {
            step(distance);
        }
        distance = distance.wrapping_mul(2);
    }
}

/// Some lanes of a sub-group, as a bit for each.
#[derive(Clone, Copy)]
pub(super) struct Lanes(u64);

impl Lanes {
    /// Those that take part in the running operation. The caller is one of them.
    #[inline(always)]
    pub fn live() -> Self {
        Self::voting(true)
    }

    /// Those that pass `true`.
    #[inline(always)]
    pub fn voting(vote: bool) -> Self {
        Self(ballot(vote))
    }

    /// Whether `lane` is the last of them.
    #[inline(always)]
    pub fn end_at(self, lane: usize) -> bool {
        self.0.wrapping_shr(lane as u32) == 1
    }

    /// Whether they are all that a sub-group can have.
    #[inline(always)]
    pub fn are_all(self) -> bool {
        self.0 == u64::MAX.wrapping_shr(width().wrapping_neg())
    }

    /// Whether they are the lowest lanes, with no gap.
    #[inline(always)]
    fn are_lowest(self) -> bool {
        self.0 & self.0.wrapping_add(1) == 0
    }

    #[inline(always)]
    fn has(self, lane: usize) -> bool {
        (lane < sub_group_size()) & (self.0.wrapping_shr(lane as u32) & 1 == 1)
    }

    #[inline(always)]
    fn below(self, lane: usize) -> Self {
        Self(self.0 & !u64::MAX.wrapping_shl(lane as u32))
    }

    #[inline(always)]
    pub fn last(self) -> Option<usize> {
        (self.0 != 0).then_some(63u32.wrapping_sub(self.0.leading_zeros()) as usize)
    }
}

#[inline(always)]
#[track_caller]
pub(super) fn check_source(takes_part: bool) {
    assert!(
        takes_part,
        "the work-item to broadcast from does not take part"
    );
}

impl SubGroup<'_> {
    #[inline(always)]
    pub(super) fn new(index: usize, items: usize) -> Self {
        Self {
            index: index as u32,
            items: items as u32,
            running: PhantomData,
        }
    }

    /// The sub-group's index in its work-group.
    #[inline(always)]
    pub fn group_id(&self) -> usize {
        self.index.wrapping_shr(width().trailing_zeros()) as usize
    }

    /// The number of sub-groups in the work-group.
    #[inline(always)]
    pub fn group_range(&self) -> usize {
        let last = self.items.wrapping_sub(1);
        last.wrapping_shr(width().trailing_zeros()).wrapping_add(1) as usize
    }

    /// The work-item's index in the sub-group: its *lane*.
    #[inline(always)]
    pub fn local_id(&self) -> usize {
        (self.index & width().wrapping_sub(1)) as usize
    }

    /// The number of work-items in this sub-group.
    #[inline(always)]
    pub fn local_range(&self) -> usize {
        let first = self.index & width().wrapping_neg();
        self.items.wrapping_sub(first).min(width()) as usize
    }

    /// The `value` of `lane`, which each work-item chooses for itself, or its own if no such
    /// lane takes part.
    #[inline(always)]
    pub fn shuffle<T: Pod>(&self, value: T, lane: usize) -> T {
        let is_live = Lanes::live().has(lane);
        self.exchange(value, if is_live { lane } else { self.local_id() })
    }

    /// The `value` of `lane`, where all choose the same, or its own if there is no such lane.
    ///
    /// # Panics
    /// If that lane has returned.
    #[inline(always)]
    #[track_caller]
    pub fn broadcast<T: Pod>(&self, value: T, lane: usize) -> T {
        let lane = if lane < self.local_range() {
            lane
        } else {
            self.local_id()
        };
        check_source(Lanes::live().has(lane));
        self.exchange(value, lane)
    }

    /// The `value` of the lane `distance` below this one, or its own.
    #[inline(always)]
    pub fn shuffle_up<T: Pod>(&self, value: T, distance: usize) -> T {
        let lane = self.local_id();
        self.shuffle(value, lane.checked_sub(distance).unwrap_or(lane))
    }

    /// The `value` of the lane `distance` above this one, or its own.
    #[inline(always)]
    pub fn shuffle_down<T: Pod>(&self, value: T, distance: usize) -> T {
        self.shuffle(value, self.local_id().saturating_add(distance))
    }

    /// The `value` of the lane that differs from this one in the bits of `mask`, or its own.
    #[inline(always)]
    pub fn shuffle_xor<T: Pod>(&self, value: T, mask: usize) -> T {
        self.shuffle(value, self.local_id() ^ mask)
    }

    /// A bit for each lane whose `vote` is true.
    #[inline(always)]
    pub fn ballot(&self, vote: bool) -> u64 {
        ballot(vote)
    }

    /// Whether any `vote` is true.
    #[inline(always)]
    pub fn any(&self, vote: bool) -> bool {
        ballot(vote) != 0
    }

    /// Whether every `vote` is true.
    #[inline(always)]
    pub fn all(&self, vote: bool) -> bool {
        !self.any(!vote)
    }

    /// Every lane's `value`, combined in order by an associative `operation`.
    #[inline(always)]
    pub fn reduce<T: Pod>(&self, value: T, operation: impl Fn(T, T) -> T) -> T {
        self.reduce_among(Lanes::live(), value, &operation)
    }

    /// [`reduce`](Self::reduce) over the lanes up to and including this one.
    #[inline(always)]
    pub fn inclusive_scan<T: Pod>(&self, value: T, operation: impl Fn(T, T) -> T) -> T {
        self.scan_among(Lanes::live(), value, &operation)
    }

    /// [`reduce`](Self::reduce) over `first` and the lanes before this one.
    #[inline(always)]
    pub fn exclusive_scan<T: Pod>(&self, value: T, first: T, operation: impl Fn(T, T) -> T) -> T {
        let live = Lanes::live();
        match self.previous(live, self.scan_among(live, value, &operation)) {
            Some(earlier) => operation(first, earlier),
            None => first,
        }
    }

    #[inline(always)]
    pub(super) fn reduce_among<T: Pod>(
        &self,
        live: Lanes,
        value: T,
        operation: &impl Fn(T, T) -> T,
    ) -> T {
        if !live.are_all() {
            return self.exchange(
                self.scan_among(live, value, operation),
                live.last().unwrap_or(0),
            );
        }
        self.reduce_runs(sub_group_size(), value, operation)
    }

    /// Reduces each run of `len` lanes, where that is a power of two and all lanes are live.
    #[inline(always)]
    pub(super) fn reduce_runs<T: Pod>(
        &self,
        len: usize,
        mut value: T,
        operation: &impl Fn(T, T) -> T,
    ) -> T {
        // Neighbouring runs join, and all lanes of a run compute the same from the same values.
        let lane = self.local_id() as u32;
        each_distance(
            len,
            #[inline(always)]
            |distance| {
                let other = self.exchange(value, (lane ^ distance) as usize);
                let (left, right) = if lane & distance == 0 {
                    (value, other)
                } else {
                    (other, value)
                };
                value = operation(left, right);
            },
        );
        value
    }

    #[inline(always)]
    pub(super) fn scan_among<T: Pod>(
        &self,
        live: Lanes,
        value: T,
        operation: &impl Fn(T, T) -> T,
    ) -> T {
        if live.are_lowest() {
            return self.scan_lowest(sub_group_size(), value, operation);
        }
        // With gaps, each live lane's value goes to those above it in turn.
        let (own, mut result, mut left) = (self.local_id(), value, live);
        while let Some(lane) = left.last() {
            let earlier = self.exchange(value, lane);
            if lane < own {
                result = operation(earlier, result);
            }
            left = left.below(lane);
        }
        result
    }

    /// An inclusive scan of the lowest `len` lanes. The others keep their `value`.
    #[inline(always)]
    pub(crate) fn scan_lowest<T: Pod>(
        &self,
        len: usize,
        mut value: T,
        operation: &impl Fn(T, T) -> T,
    ) -> T {
        let lane = self.local_id() as u32;
        let earlier_lanes = if lane < len as u32 { lane } else { 0 };
        each_distance(
            len,
            #[inline(always)]
            |distance| {
                let earlier = self.exchange(value, lane.wrapping_sub(distance) as usize);
                if distance <= earlier_lanes {
                    value = operation(earlier, value);
                }
            },
        );
        value
    }

    /// The `value` of the nearest live lane below this one, if there is any.
    #[inline(always)]
    pub(super) fn previous<T: Pod>(&self, live: Lanes, value: T) -> Option<T> {
        let lane = live.below(self.local_id()).last();
        let value = self.exchange(value, lane.unwrap_or(0));
        lane.and(Some(value))
    }

    /// The size of every sub-group but a group's last.
    #[inline(always)]
    pub(crate) fn width() -> usize {
        sub_group_size()
    }

    /// The `value` of `lane`, modulo the sub-group size.
    #[inline(always)]
    pub(crate) fn exchange<T: Pod>(&self, value: T, lane: usize) -> T {
        // SAFETY: each word is some lane's or arbitrary, and any bytes are a `T`.
        unsafe { exchange_bytes(MaybeUninit::new(value), lane).assume_init() }
    }

    /// [`exchange`](Self::exchange) for any type in a whole sub-group, unless a lane has ended.
    #[inline(always)]
    pub(crate) fn shuffle_any<T>(
        &self,
        value: MaybeUninit<T>,
        lane: usize,
    ) -> Option<MaybeUninit<T>> {
        let value = exchange_bytes(value, lane);
        Lanes::live().are_all().then_some(value)
    }
}

#[inline(always)]
fn exchange_bytes<T>(value: MaybeUninit<T>, lane: usize) -> MaybeUninit<T> {
    shuffle_bytes(value, lane as u32 & width().wrapping_sub(1))
}

/// [`shuffle`] for a value of any size.
#[inline(always)]
pub(super) fn shuffle_bytes<T>(value: MaybeUninit<T>, lane: u32) -> MaybeUninit<T> {
    /// The value, padded to whole words.
    #[repr(C, align(4))]
    struct Words<T>(T);

    let mut words = const { MaybeUninit::<Words<T>>::zeroed() };
    let (start, mut index) = (words.as_mut_ptr(), 0);
    // SAFETY: the value is at the start of the words, and any bytes are a `MaybeUninit`.
    unsafe {
        *exclusive(start.cast::<MaybeUninit<T>>()) = value;
        while index < const { size_of::<Words<T>>() / size_of::<u32>() } {
            let word = exclusive(start.cast::<MaybeUninit<u32>>().wrapping_add(index));
            *word = shuffle(*word, lane);
            index = index.wrapping_add(1);
        }
        mem::replace(exclusive(start.cast()), MaybeUninit::uninit())
    }
}

//! Algorithms over a whole work-group, made of sub-group operations, barriers and local memory.
//!
//! Each sub-group has a *slot* there for its result, and a *mark* that says whether it has taken part.
//! Both start with arbitrary contents, and a sub-group whose work-items have all returned writes neither.
//! So before a slot is used, its mark has to be seen to change.
//!
//! An algorithm writes slots and marks only after its first barrier, so it needs no barrier at its end
//! to protect what it reads last. Which barriers it meets depends only on the sizes of the launch, so a
//! compiler can see that the whole group meets the same ones.

use std::marker::PhantomData;

use bytemuck::Pod;
use falx_device::group::{ballot, barrier};
use falx_device::memory;

use super::local::{get, set};
use super::raw::bounds_check;
use super::sub_group::{Lanes, check_source};
use super::words::{load, store};
use crate::SubGroup;

/// The size of a slot.
const MAX_VALUE_SIZE: usize = 64;

/// The local memory that the algorithms take in a group of this many sub-groups: the slots, the marks,
/// and one more word.
pub(crate) const fn reserved_bytes(sub_groups: usize) -> usize {
    let words = (sub_groups + 1) * size_of::<u32>();
    sub_groups * MAX_VALUE_SIZE + words.next_multiple_of(MAX_VALUE_SIZE)
}

/// The work-items of one group, in row-major order.
///
/// All of them that are still running have to call the same operations in the same order. Those that
/// have returned take no part: they are left out of reductions, scans and votes. Each operation is also
/// a barrier, and takes values of up to 64 bytes.
///
/// ```
/// # let q = falx::Queue::new()?;
/// let data = falx::Buffer::from_vec(vec![1, 2, 3, 4, 5, 6]);
/// q.parallel_for(falx::NdRange::new(6, 3), data.write(), |item, x| {
///     *x = item.work_group().inclusive_scan(*x, |a, b| a + b);
/// })?;
/// assert_eq!(data.to_vec()?, [1, 3, 6, 4, 9, 15]);
/// # Ok::<(), falx::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct WorkGroup<'a> {
    index: usize,
    len: usize,
    slots: *mut u8,
    running: PhantomData<&'a ()>,
}

impl<'a> WorkGroup<'a> {
    /// # Safety
    /// `slots` is local memory that only this type uses, of the size that [`reserved_bytes`] gives.
    #[inline(always)]
    pub(super) unsafe fn new(index: usize, len: usize, slots: *mut u8) -> Self {
        Self {
            index,
            len,
            slots,
            running: PhantomData,
        }
    }

    #[inline(always)]
    pub(super) fn sub_group(&self) -> SubGroup<'a> {
        SubGroup::new(self.index, self.len)
    }

    /// The work-item's row-major index in the group.
    #[inline(always)]
    pub fn local_id(&self) -> usize {
        self.index
    }

    /// The number of work-items in the group.
    #[inline(always)]
    pub fn local_range(&self) -> usize {
        self.len
    }

    /// The `value` of the work-item with this index, which all have to choose alike.
    ///
    /// # Panics
    /// If the group has no such work-item, or that one has returned.
    #[inline(always)]
    #[track_caller]
    pub fn broadcast<T: Pod>(&self, value: T, index: usize) -> T {
        bounds_check(index, self.len);
        // SAFETY: there is at least one slot and one mark.
        unsafe {
            let before = load(self.mark(0));
            barrier();
            if self.index == index {
                set(self.slot(0), value);
                store(self.mark(0), !before);
            }
            barrier();
            check_source(load(self.mark(0)) != before);
            get(self.slot(0))
        }
    }

    /// Whether any `vote` is true.
    #[inline(always)]
    #[track_caller]
    pub fn any(&self, vote: bool) -> bool {
        let any = u32::from(self.sub_group().any(vote));
        self.total(Lanes::live(), any, &|a, b| a | b) != 0
    }

    /// Whether every `vote` is true.
    #[inline(always)]
    #[track_caller]
    pub fn all(&self, vote: bool) -> bool {
        !self.any(!vote)
    }

    /// Every work-item's `value`, combined in order by an associative `operation`.
    ///
    /// ```
    /// # let q = falx::Queue::new()?;
    /// q.parallel_for(falx::NdRange::new(4, 4), (), |item, ()| {
    ///     let group = item.work_group();
    ///     let (me, last) = (group.local_id(), group.local_range() - 1);
    ///     assert!(group.reduce(me, |a, b| a + b) == 6);
    ///     assert!(group.exclusive_scan(1, 0, |a, b| a + b) == me);
    ///     assert!(group.broadcast(me, last) == 3);
    ///     assert!(group.any(me == last) && !group.all(me == last));
    /// })?
    /// .wait()?;
    /// # Ok::<(), falx::Error>(())
    /// ```
    #[inline(always)]
    #[track_caller]
    pub fn reduce<T: Pod>(&self, value: T, operation: impl Fn(T, T) -> T) -> T {
        let live = Lanes::live();
        self.total(
            live,
            self.sub_group().reduce_among(live, value, &operation),
            &operation,
        )
    }

    /// [`reduce`](Self::reduce) over the work-items up to and including this one.
    #[inline(always)]
    #[track_caller]
    pub fn inclusive_scan<T: Pod>(&self, value: T, operation: impl Fn(T, T) -> T) -> T {
        let (sub_group, live) = (self.sub_group(), Lanes::live());
        let value = sub_group.scan_among(live, value, &operation);
        match self.earlier(live, value, &operation) {
            Some(earlier) => operation(earlier, value),
            None => value,
        }
    }

    /// [`reduce`](Self::reduce) over `first` and the work-items before this one.
    #[inline(always)]
    #[track_caller]
    pub fn exclusive_scan<T: Pod>(&self, value: T, first: T, operation: impl Fn(T, T) -> T) -> T {
        let (sub_group, live) = (self.sub_group(), Lanes::live());
        let value = sub_group.scan_among(live, value, &operation);
        let first = match self.earlier(live, value, &operation) {
            Some(earlier) => operation(first, earlier),
            None => first,
        };
        match sub_group.previous(live, value) {
            Some(earlier) => operation(first, earlier),
            None => first,
        }
    }

    /// Combines the `value` of each sub-group's last `live` lane.
    #[inline(always)]
    #[track_caller]
    fn total<T: Pod>(&self, live: Lanes, value: T, operation: &impl Fn(T, T) -> T) -> T {
        let sub_group = self.sub_group();
        let count = sub_group.group_range();
        if !self.has_lane_for_each_slot() {
            return self
                .combine_serially(live, value, count, operation)
                .unwrap_or(value);
        }
        if let Some(filled) = self.fill_slots(live, value) {
            return self
                .combine_among(filled, count, value, operation)
                .unwrap_or(value);
        }
        let last = count.wrapping_sub(1);
        if count & last == 0 {
            // SAFETY: there are `count` slots.
            let value = unsafe { get(self.slot(sub_group.local_id() & last)) };
            sub_group.reduce_runs(count, value, operation)
        } else {
            self.combine_up_to(last, operation)
        }
    }

    /// [`total`](Self::total) of the sub-groups before this one, if any of those takes part.
    #[inline(always)]
    #[track_caller]
    fn earlier<T: Pod>(&self, live: Lanes, value: T, operation: &impl Fn(T, T) -> T) -> Option<T> {
        let own = self.sub_group().group_id();
        if !self.has_lane_for_each_slot() {
            return self.combine_serially(live, value, own, operation);
        }
        match self.fill_slots(live, value) {
            None => Some(self.combine_up_to(own.checked_sub(1)?, operation)),
            Some(filled) => self.combine_among(filled, own, value, operation),
        }
    }

    #[inline(always)]
    fn has_lane_for_each_slot(&self) -> bool {
        let width = SubGroup::width();
        (width != 1) & (self.sub_group().group_range() <= width)
    }

    /// Puts the `value` of each sub-group's last `live` lane in its slot, if there is a lane for each slot.
    ///
    /// Usually every sub-group is whole, and each can then combine the slots with shuffles. Otherwise this gives a bit
    /// for each slot that was filled. A whole sub-group inverts its mark, and any other only the mark's lowest bit.
    #[inline(always)]
    #[track_caller]
    fn fill_slots<T: Pod>(&self, live: Lanes, value: T) -> Option<u64> {
        let sub_group = self.sub_group();
        let (lane, own) = (sub_group.local_id(), sub_group.group_id());
        let count = sub_group.group_range();
        // Between them the lanes of a whole sub-group watch every mark.
        let watched = self.mark((lane as u32).min(count.wrapping_sub(1) as u32) as usize);
        // No test is made on both sides of a barrier, because rustc may then give each way a copy of the barrier.
        let is_whole = live.are_all();
        let change = u32::from(is_whole).wrapping_neg() | 1;
        // SAFETY: there are `count` slots and marks.
        unsafe {
            let (before, own_before) = (load(watched), load(self.mark(own)));
            let odd_before = if is_whole { 0 } else { self.odd_marks(count) };
            barrier();
            if live.end_at(lane) {
                set(self.slot(own), value);
                store(self.mark(own), own_before ^ change);
            }
            barrier();
            let seen = load(watched) ^ before;
            if Lanes::voting(seen == u32::MAX).are_all() {
                return None;
            }
            Some(match Lanes::live().are_all() {
                true => ballot(seen != 0),
                false => odd_before ^ self.odd_marks(count),
            })
        }
    }

    /// The lowest bit of each mark.
    ///
    /// # Safety
    /// There are `count` marks, and at most 64.
    #[inline(always)]
    unsafe fn odd_marks(&self, count: usize) -> u64 {
        let (mut bits, mut index) = (0u64, count as u32);
        while index != 0 {
            index = index.wrapping_sub(1);
            // SAFETY: by the caller's promise.
            bits = bits.wrapping_shl(1) | u64::from(unsafe { load(self.mark(index as usize)) } & 1);
        }
        bits
    }

    /// Combines those of the slots before `end` that are `filled`, one by one. `any` is never used.
    #[inline(always)]
    #[track_caller]
    fn combine_among<T: Pod>(
        &self,
        mut filled: u64,
        end: usize,
        any: T,
        operation: &impl Fn(T, T) -> T,
    ) -> Option<T> {
        let (mut total, mut has_total, mut index) = (any, false, 0u32);
        while index < end as u32 {
            if filled & 1 == 1 {
                // SAFETY: the slot has been filled.
                let value = unsafe { get(self.slot(index as usize)) };
                total = if has_total {
                    operation(total, value)
                } else {
                    value
                };
                has_total = true;
            }
            (filled, index) = (filled.wrapping_shr(1), index.wrapping_add(1));
        }
        if has_total { Some(total) } else { None }
    }

    /// Combines the slots up to and including `last`, after [`fill_slots`](Self::fill_slots).
    #[inline(always)]
    #[track_caller]
    fn combine_up_to<T: Pod>(&self, last: usize, operation: &impl Fn(T, T) -> T) -> T {
        let sub_group = self.sub_group();
        // SAFETY: `last` is the index of a slot.
        let value = unsafe { get(self.slot(sub_group.local_id().min(last))) };
        sub_group.exchange(
            sub_group.scan_lowest(last.wrapping_add(1), value, operation),
            last,
        )
    }

    /// Combines the `value` of the last `live` lane of each sub-group before the one with the index `end`,
    /// in any group. One work-item does so for all. Gives `None` if none of those sub-groups takes part.
    #[inline(always)]
    #[track_caller]
    fn combine_serially<T: Pod>(
        &self,
        live: Lanes,
        value: T,
        end: usize,
        operation: &impl Fn(T, T) -> T,
    ) -> Option<T> {
        let sub_group = self.sub_group();
        let (own, count) = (sub_group.group_id(), sub_group.group_range());
        let has_value = live.end_at(sub_group.local_id());
        // SAFETY: there are `count` slots and marks, and a word after the marks.
        unsafe {
            // The leader is whichever of them writes its number last.
            let leader = self.mark(count);
            if has_value {
                store(leader, own as u32);
            }
            barrier();
            let is_leader = has_value & (load(leader) == own as u32);
            if is_leader {
                let mut index = 0;
                while index < count {
                    store(self.mark(index), 0);
                    index = index.wrapping_add(1);
                }
            }
            barrier();
            if has_value {
                set(self.slot(own), value);
                store(self.mark(own), 1);
            }
            barrier();
            if is_leader {
                self.scan_slots(count, value, operation);
            }
            barrier();
            let last = end.checked_sub(1)?;
            match load(self.mark(last)) {
                0 => None,
                _ => Some(get(self.slot(last))),
            }
        }
    }

    /// From the first marked slot on, marks each and makes it the combination of those marked so far.
    /// `any` is never used.
    ///
    /// # Safety
    /// There are `count` slots and marks.
    #[inline(always)]
    #[track_caller]
    unsafe fn scan_slots<T: Pod>(&self, count: usize, any: T, operation: &impl Fn(T, T) -> T) {
        // A loop that ended at a mark would be taken for one that waits for another work-item.
        let (mut total, mut has_total, mut index) = (any, false, 0);
        while index < count {
            // SAFETY: by the caller's promise.
            unsafe {
                if load(self.mark(index)) != 0 {
                    let value = get(self.slot(index));
                    total = if has_total {
                        operation(total, value)
                    } else {
                        value
                    };
                    has_total = true;
                }
                if has_total {
                    set(self.slot(index), total);
                    store(self.mark(index), 1);
                }
            }
            index = index.wrapping_add(1);
        }
    }

    /// Marks are read before they are written, and work-items race on the word after them. That is
    /// meant, so `sim` is not told of these accesses.
    #[inline(always)]
    fn mark(&self, index: usize) -> *mut u32 {
        let slots = self.sub_group().group_range().wrapping_mul(MAX_VALUE_SIZE);
        let start = memory::local(self.slots, const { size_of::<u32>() });
        start.wrapping_add(slots).cast::<u32>().wrapping_add(index)
    }

    #[inline(always)]
    fn slot<T>(&self, index: usize) -> *mut T {
        let size = const {
            let fits = size_of::<T>() <= MAX_VALUE_SIZE && align_of::<T>() <= MAX_VALUE_SIZE;
            assert!(fits, "a group algorithm takes values of up to 64 bytes");
            size_of::<T>()
        };
        memory::local(self.slots, size)
            .cast::<T>()
            .wrapping_add(index)
    }
}

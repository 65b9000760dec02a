//! Algorithms over a whole work-group, made of sub-group operations, barriers and a slot of local
//! memory for each sub-group.

use std::marker::PhantomData;

use bytemuck::Pod;
use falx_device::group::barrier;
use falx_device::memory;

use super::local::{get, set};
use super::raw::bounds_check;
use crate::SubGroup;

/// The size of a slot.
pub(crate) const MAX_VALUE_SIZE: usize = 64;

/// The work-items of one group, in row-major order.
///
/// All of them have to call the same operations in the same order; otherwise the results are
/// arbitrary. Each operation is also a barrier, and takes values of up to 64 bytes.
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
    /// `slots` is local memory that only this type uses, with a slot for each sub-group.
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
    /// If the group has no such work-item.
    #[inline(always)]
    #[track_caller]
    pub fn broadcast<T: Pod>(&self, value: T, index: usize) -> T {
        bounds_check(index, self.len);
        if self.index == index {
            // SAFETY: there is at least one slot.
            unsafe { set(self.slot(0), value) };
        }
        barrier();
        // SAFETY: as above.
        let value = unsafe { get(self.slot(0)) };
        barrier();
        value
    }

    /// Whether any `vote` is true.
    #[inline(always)]
    #[track_caller]
    pub fn any(&self, vote: bool) -> bool {
        let any = u32::from(self.sub_group().any(vote));
        self.across(any, &|a, b| a | b).1 != 0
    }

    /// Whether every `vote` is true.
    #[inline(always)]
    #[track_caller]
    pub fn all(&self, vote: bool) -> bool {
        !self.any(!vote)
    }

    /// Every work-item's `value`, combined in order by an associative `operation`.
    #[inline(always)]
    #[track_caller]
    pub fn reduce<T: Pod>(&self, value: T, operation: impl Fn(T, T) -> T) -> T {
        self.across(
            self.sub_group().inclusive_scan(value, &operation),
            &operation,
        )
        .1
    }

    /// [`reduce`](Self::reduce) over the work-items up to and including this one.
    #[inline(always)]
    #[track_caller]
    pub fn inclusive_scan<T: Pod>(&self, value: T, operation: impl Fn(T, T) -> T) -> T {
        let value = self.sub_group().inclusive_scan(value, &operation);
        match self.across(value, &operation).0 {
            Some(earlier) => operation(earlier, value),
            None => value,
        }
    }

    /// [`reduce`](Self::reduce) over `first` and the work-items before this one.
    #[inline(always)]
    #[track_caller]
    pub fn exclusive_scan<T: Pod>(&self, value: T, first: T, operation: impl Fn(T, T) -> T) -> T {
        let sub_group = self.sub_group();
        let value = sub_group.inclusive_scan(value, &operation);
        let first = match self.across(value, &operation).0 {
            Some(earlier) => operation(first, earlier),
            None => first,
        };
        let earlier = sub_group.shuffle_up(value, 1);
        if sub_group.local_id() == 0 {
            first
        } else {
            operation(first, earlier)
        }
    }

    /// Combines the `value` of each sub-group's last lane. Returns the result for the sub-groups
    /// before this one, and for all.
    #[inline(always)]
    #[track_caller]
    fn across<T: Pod>(&self, value: T, operation: &impl Fn(T, T) -> T) -> (Option<T>, T) {
        let sub_group = self.sub_group();
        let (own, count) = (sub_group.group_id(), sub_group.group_range());
        // SAFETY: there are `count` slots, and `own` is one of them.
        unsafe {
            if sub_group.local_id().wrapping_add(1) == sub_group.local_range() {
                set(self.slot(own), value);
            }
            barrier();
            if self.index == 0 {
                let (mut total, mut next) = (get(self.slot(0)), 1);
                while next < count {
                    total = operation(total, get(self.slot(next)));
                    set(self.slot(next), total);
                    next = next.wrapping_add(1);
                }
            }
            barrier();
            let earlier = match own {
                0 => None,
                _ => Some(get(self.slot(own.wrapping_sub(1)))),
            };
            let total = get(self.slot(count.wrapping_sub(1)));
            barrier();
            (earlier, total)
        }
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

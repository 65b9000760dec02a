//! Work-items that exchange values without memory: a warp, on NVIDIA.

use std::marker::PhantomData;
use std::mem::MaybeUninit;

use bytemuck::Pod;
use falx_device::group::{ballot, shuffle, sub_group_size};

/// Consecutive work-items of a group, as many as the device's
/// [sub-group size](crate::Limits::sub_group_sizes) except in the group's last.
///
/// All of them that are still running have to call the same operations in the same order, with no
/// barrier in between for only some. What would come from one that has returned is arbitrary.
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

    /// The `value` of `lane`, which each work-item chooses for itself, or its own if there is no
    /// such lane.
    #[inline(always)]
    pub fn shuffle<T: Pod>(&self, value: T, lane: usize) -> T {
        let lane = if lane < self.local_range() {
            lane
        } else {
            self.local_id()
        };
        self.exchange(value, lane)
    }

    /// The `value` of `lane`, where all choose the same.
    #[inline(always)]
    pub fn broadcast<T: Pod>(&self, value: T, lane: usize) -> T {
        self.shuffle(value, lane)
    }

    /// The `value` of the lane `distance` below this one, or its own.
    #[inline(always)]
    pub fn shuffle_up<T: Pod>(&self, value: T, distance: usize) -> T {
        let lane = self.local_id();
        self.exchange(value, lane.checked_sub(distance).unwrap_or(lane))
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
        self.exchange(
            self.inclusive_scan(value, operation),
            self.local_range().wrapping_sub(1),
        )
    }

    /// [`reduce`](Self::reduce) over the lanes up to and including this one.
    #[inline(always)]
    pub fn inclusive_scan<T: Pod>(&self, mut value: T, operation: impl Fn(T, T) -> T) -> T {
        let (lane, mut distance) = (self.local_id(), 1);
        while distance < sub_group_size() {
            let earlier = self.exchange(value, lane.wrapping_sub(distance));
            if lane >= distance {
                value = operation(earlier, value);
            }
            distance = distance.wrapping_mul(2);
        }
        value
    }

    /// [`reduce`](Self::reduce) over `first` and the lanes before this one.
    #[inline(always)]
    pub fn exclusive_scan<T: Pod>(&self, value: T, first: T, operation: impl Fn(T, T) -> T) -> T {
        let earlier = self.shuffle_up(self.inclusive_scan(value, &operation), 1);
        if self.local_id() == 0 {
            first
        } else {
            operation(first, earlier)
        }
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
        (ballot(true) == u64::MAX.wrapping_shr(width().wrapping_neg())).then_some(value)
    }
}

#[inline(always)]
fn exchange_bytes<T>(value: MaybeUninit<T>, lane: usize) -> MaybeUninit<T> {
    shuffle_bytes(value, lane as u32 & width().wrapping_sub(1))
}

/// [`shuffle`] for a value of any size.
#[inline(always)]
pub(super) fn shuffle_bytes<T>(mut value: MaybeUninit<T>, lane: u32) -> MaybeUninit<T> {
    let (bytes, mut done) = (value.as_mut_ptr().cast::<u8>(), 0);
    while done < size_of::<T>() {
        let (part, mut word) = (bytes.wrapping_add(done), MaybeUninit::new(0u32));
        let len = size_of::<T>().wrapping_sub(done).min(size_of::<u32>());
        // SAFETY: both the value and the word have `len` bytes here.
        unsafe {
            part.copy_to_nonoverlapping(word.as_mut_ptr().cast(), len);
            word = shuffle(word, lane);
            part.copy_from_nonoverlapping(word.as_ptr().cast(), len);
        }
        done = done.wrapping_add(len);
    }
    value
}

//! What a kernel sees of a reduction, and the operations that have names.

use std::fmt;
use std::mem::MaybeUninit;
use std::ops::{Add, AddAssign};

use falx_device::group::{ballot, partners};

use super::sub_group::shuffle_bytes;
use crate::DeviceCopy;

pub(crate) mod sealed {
    pub trait Apply<T> {
        fn apply(&self, left: T, right: T) -> T;
    }

    pub trait Extremes: Sized {
        const LEAST: Self;
        const GREATEST: Self;
        fn least(self, other: Self) -> Self;
        fn greatest(self, other: Self) -> Self;
    }
}

/// A way to combine two values: [`Sum`], [`Min`], [`Max`], or a closure that a kernel may capture.
pub trait Operation<T>: sealed::Apply<T> + Copy + Send + Sync + 'static {}

impl<T, O: sealed::Apply<T> + Copy + Send + Sync + 'static> Operation<T> for O {}

impl<T, F: Fn(T, T) -> T> sealed::Apply<T> for F {
    #[inline(always)]
    fn apply(&self, left: T, right: T) -> T {
        self(left, right)
    }
}

/// The primitive integers and floats, which have a least and a greatest value.
pub trait Number: sealed::Extremes + DeviceCopy {}

macro_rules! numbers {
    ($least:ident, $greatest:ident: $($T:ty)+) => {$(
        impl Number for $T {}

        impl sealed::Extremes for $T {
            const LEAST: Self = Self::$least;
            const GREATEST: Self = Self::$greatest;

            #[inline(always)]
            fn least(self, other: Self) -> Self {
                self.min(other)
            }

            #[inline(always)]
            fn greatest(self, other: Self) -> Self {
                self.max(other)
            }
        }
    )+};
}

numbers!(MIN, MAX: u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);
numbers!(NEG_INFINITY, INFINITY: f32 f64);

macro_rules! operations {
    ($($(#[$doc:meta])* $name:ident: [$($bound:tt)+] $method:ident;)+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl<T: $($bound)+> sealed::Apply<T> for $name {
            #[inline(always)]
            fn apply(&self, left: T, right: T) -> T {
                left.$method(right)
            }
        }
    )+};
}

operations! {
    /// The operation of [`Buffer::sum`](crate::Buffer::sum).
    Sum: [Add<Output = T>] add;
    /// The operation of [`Buffer::min`](crate::Buffer::min).
    Min: [Number] least;
    /// The operation of [`Buffer::max`](crate::Buffer::max).
    Max: [Number] greatest;
}

/// One thread's result so far.
#[derive(Clone, Copy, Debug)]
pub struct Partial<T, O> {
    pub(crate) value: T,
    pub(crate) operation: O,
}

impl<T: Copy, O: Operation<T>> Partial<T, O> {
    #[inline(always)]
    pub(crate) fn combine(&mut self, value: T) {
        self.value = self.operation.apply(self.value, value);
    }
}

/// What a kernel sees of a [`Reduction`](crate::accessor::Reduction), behind a `&mut`. It takes
/// values, and shows none.
// Not `Copy`, because what a copy was given would be lost.
#[repr(transparent)]
pub struct Reducer<T, O>(Partial<T, O>);

impl<T: Copy, O: Operation<T>> Reducer<T, O> {
    /// Makes `value` part of the result.
    #[inline(always)]
    pub fn combine(&mut self, value: T) {
        self.0.combine(value);
    }
}

impl<T, O> fmt::Debug for Reducer<T, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reducer").finish_non_exhaustive()
    }
}

impl<T: Copy + Add<Output = T>> AddAssign<T> for Reducer<T, Sum> {
    #[inline(always)]
    fn add_assign(&mut self, value: T) {
        self.combine(value);
    }
}

impl<T: Copy, O: Operation<T>> Partial<T, O> {
    /// Combines the results of neighbouring threads. The first of them gets that, and its number.
    #[inline(always)]
    pub(crate) fn among_partners(mut self, thread: usize) -> Option<(usize, T)> {
        let partners = partners();
        let (lane, mut distance) = (thread & partners.wrapping_sub(1), partners >> 1);
        while distance > 0 {
            let other = (lane ^ distance) as u32;
            let value = shuffle_bytes(MaybeUninit::new(self.value), other);
            if (ballot(true).wrapping_shr(other) & 1 == 1) & (lane < distance) {
                // SAFETY: that thread is still running, so these are the bytes of its value.
                self.combine(unsafe { value.assume_init() });
            }
            distance >>= 1;
        }
        (lane == 0).then_some((thread.wrapping_shr(partners.trailing_zeros()), self.value))
    }
}

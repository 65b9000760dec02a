//! The view that every work-item may write anywhere.

use std::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

use super::raw::Raw;
use super::view::{get_and_set, length, view};
use super::words::{load, store};
use crate::Shape;

/// What a kernel sees of [`Buffer::scatter`](crate::Buffer::scatter).
///
/// Work-items that race on an element read some value: for an element wider than its alignment,
/// possibly parts of several.
///
/// ```
/// # let q = falx::Queue::new()?;
/// let data = falx::Buffer::from_vec(vec![0; 6]);
/// q.parallel_for(3, data.scatter(), |i, data| data.set(5 - 2 * i, i + 1))?;
/// assert_eq!(data.to_vec()?, [0, 3, 0, 2, 0, 1]);
/// # Ok::<(), falx::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct ScatterView<'a, T, const D: usize = 1> {
    raw: Raw<D>,
    /// Whether to go a byte at a time, because others may use these bytes as another type.
    by_bytes: bool,
    elements: PhantomData<&'a [T]>,
}

/// A value, aligned as bytes are.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Bytes<T>(T);

view!(ScatterView, by_bytes: false);
length!(ScatterView);
get_and_set!(ScatterView);

impl<T: Pod, const D: usize> ScatterView<'_, T, D> {
    /// The same view, for bytes that other work-items may use through types of other alignments.
    /// Rust does not define a race between atomics of two sizes. An image has no such rule.
    #[inline(always)]
    pub(crate) fn among_other_types(self) -> Self {
        Self {
            by_bytes: !falx_device::intrinsics::in_image(),
            ..self
        }
    }

    /// The first byte.
    #[inline(always)]
    pub(crate) fn start(&self) -> *mut u8 {
        self.raw.start
    }

    /// # Safety
    /// The element is one of the view's.
    #[inline(always)]
    unsafe fn load(&self, element: *mut T) -> T {
        match self.by_bytes {
            // SAFETY: by the caller's promise.
            true => unsafe { load(element.cast::<Bytes<T>>()) }.0,
            // SAFETY: as above.
            false => unsafe { load(element) },
        }
    }

    /// # Safety
    /// As for [`Self::load`].
    #[inline(always)]
    unsafe fn store(&self, element: *mut T, value: T) {
        match self.by_bytes {
            // SAFETY: by the caller's promise.
            true => unsafe { store(element.cast(), Bytes(value)) },
            // SAFETY: as above.
            false => unsafe { store(element, value) },
        }
    }
}

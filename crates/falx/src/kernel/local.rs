//! The view of a work-group's own memory.

use std::marker::PhantomData;
use std::panic::Location;

use bytemuck::Pod;
use falx_device::group::observe;
use falx_image::group::Access;

use super::raw::Raw;
use super::scatter::{load, store};
use crate::Shape;

/// What a kernel sees of a [`Local`](crate::Local).
///
/// A [barrier](crate::NdItem::barrier) has to come between one work-item's write of an element and
/// another's use of it. Without one, or before any write, a read gives some value; on `sim` it fails.
#[derive(Clone, Copy, Debug)]
pub struct LocalView<'a, T, const D: usize = 1> {
    raw: Raw<D>,
    elements: PhantomData<(&'a [T], *const ())>,
}

impl<T: Pod, const D: usize> LocalView<'_, T, D> {
    /// # Safety
    /// For the view's lifetime the elements are live local memory, used only through such views.
    #[inline(always)]
    pub(crate) unsafe fn new(raw: Raw<D>) -> Self {
        Self {
            raw,
            elements: PhantomData,
        }
    }

    /// The length of each axis.
    #[inline(always)]
    pub fn shape(&self) -> [usize; D] {
        self.raw.shape
    }

    /// Reads an element.
    ///
    /// # Panics
    /// If `index` is out of range.
    #[inline(always)]
    #[track_caller]
    pub fn get(&self, index: impl Shape<D>) -> T {
        // SAFETY: the element is one of the view's.
        unsafe { get(self.raw.checked_element(index.axes())) }
    }

    /// Writes an element.
    ///
    /// # Panics
    /// If `index` is out of range.
    #[inline(always)]
    #[track_caller]
    pub fn set(&self, index: impl Shape<D>, value: T) {
        // SAFETY: the element is one of the view's.
        unsafe { set(self.raw.checked_element(index.axes()), value) }
    }

    /// [`get`](Self::get), with no check.
    ///
    /// # Safety
    /// `index` is in range.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn get_unchecked(&self, index: impl Shape<D>) -> T {
        // SAFETY: by the caller's promise.
        unsafe { get(self.raw.element(index.axes())) }
    }

    /// [`set`](Self::set), with no check.
    ///
    /// # Safety
    /// `index` is in range.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn set_unchecked(&self, index: impl Shape<D>, value: T) {
        // SAFETY: by the caller's promise.
        unsafe { set(self.raw.element(index.axes()), value) }
    }
}

impl<T> LocalView<'_, T> {
    /// The number of elements.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.raw.shape[0]
    }

    /// Whether there are no elements.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

/// Tells `sim` of an access to an element of local memory.
#[inline(always)]
#[track_caller]
pub(crate) fn announce<T>(element: *mut T, access: Access) {
    observe(
        element.cast(),
        const { size_of::<T>() },
        access,
        Location::caller(),
    );
}

/// # Safety
/// The element is live local memory, used only through this and [`set`].
#[inline(always)]
#[track_caller]
pub(crate) unsafe fn get<T: Pod>(element: *mut T) -> T {
    announce(element, Access::Read);
    // SAFETY: by the caller's promise.
    unsafe { load(element) }
}

/// # Safety
/// As for [`get`].
#[inline(always)]
#[track_caller]
pub(crate) unsafe fn set<T: Pod>(element: *mut T, value: T) {
    announce(element, Access::Write);
    // SAFETY: by the caller's promise.
    unsafe { store(element, value) }
}

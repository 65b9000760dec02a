//! Views of two and three dimensions.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use super::raw::{Raw, exclusive, shared};
use super::view::view;

/// Elements to read, indexed by `[row, column]` or `[plane, row, column]`.
///
/// An index out of range panics with the index and length of the axis.
#[derive(Clone, Copy, Debug)]
pub struct View<'a, T, const D: usize> {
    raw: Raw<D>,
    elements: PhantomData<&'a [T]>,
}

/// Elements to read and write, indexed as a [`View`] is.
#[derive(Debug)]
pub struct ViewMut<'a, T, const D: usize> {
    raw: Raw<D>,
    elements: PhantomData<&'a mut [T]>,
}

macro_rules! indexed {
    ($view:ident) => {
        view!($view);

        impl<T, const D: usize> Index<[usize; D]> for $view<'_, T, D> {
            type Output = T;

            #[inline(always)]
            fn index(&self, index: [usize; D]) -> &T {
                // SAFETY: the element is one of those that the view borrows.
                unsafe { shared(self.raw.checked_element(index)) }
            }
        }
    };
}

indexed!(View);
indexed!(ViewMut);

impl<T, const D: usize> IndexMut<[usize; D]> for ViewMut<'_, T, D> {
    #[inline(always)]
    fn index_mut(&mut self, index: [usize; D]) -> &mut T {
        // SAFETY: the element is one of those that the view borrows.
        unsafe { exclusive(self.raw.checked_element(index)) }
    }
}

//! The view that every work-item may write anywhere.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::Relaxed};

use bytemuck::{Pod, Zeroable};

use super::raw::{Raw, exclusive, shared};
use crate::Shape;

/// What a kernel sees of [`Buffer::scatter`](crate::Buffer::scatter).
///
/// Work-items that race on an element read some value: for an element wider than its alignment,
/// possibly parts of several.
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

/// Runs `$body` for each of the widest aligned words of a `T`, with `$word` its index.
macro_rules! each_word {
    (|$word:ident: $Word:ident as $Atomic:ident| $body:expr) => {
        match const { align_of::<T>() } {
            1 => each_word!(u8, AtomicU8, $word, $Word, $Atomic, $body),
            2 => each_word!(u16, AtomicU16, $word, $Word, $Atomic, $body),
            4 => each_word!(u32, AtomicU32, $word, $Word, $Atomic, $body),
            _ => each_word!(u64, AtomicU64, $word, $Word, $Atomic, $body),
        }
    };
    ($plain:ty, $atomic:ty, $word:ident, $Word:ident, $Atomic:ident, $body:expr) => {{
        type $Word = $plain;
        type $Atomic = $atomic;
        let mut $word = 0;
        while $word < const { size_of::<T>() / size_of::<$Word>() } {
            $body;
            $word = $word.wrapping_add(1);
        }
    }};
}

/// Reads an element that other work-items may be writing.
///
/// # Safety
/// It is live, and used only through this and [`store`].
#[inline(always)]
pub(super) unsafe fn load<T: Pod>(element: *mut T) -> T {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: the words lie within the element and the value, and any bytes are a `T`.
    unsafe {
        each_word!(|word: Word as Atomic| {
            let bits = shared(element.cast::<Atomic>().wrapping_add(word)).load(Relaxed);
            exclusive(value.as_mut_ptr().cast::<MaybeUninit<Word>>().wrapping_add(word)).write(bits)
        });
        value.assume_init()
    }
}

/// # Safety
/// As for [`load`].
#[inline(always)]
pub(super) unsafe fn store<T: Pod>(element: *mut T, value: T) {
    // SAFETY: the words lie within the element and the value, which has no padding.
    unsafe {
        each_word!(|word: Word as Atomic| {
            let bits = *shared((&raw const value).cast::<Word>().wrapping_add(word));
            shared(element.cast::<Atomic>().wrapping_add(word)).store(bits, Relaxed)
        });
    }
}

impl<T: Pod, const D: usize> ScatterView<'_, T, D> {
    /// # Safety
    /// For the view's lifetime the elements are live, and used only through such views.
    #[inline(always)]
    pub(crate) unsafe fn new(raw: Raw<D>) -> Self {
        Self {
            raw,
            by_bytes: false,
            elements: PhantomData,
        }
    }

    /// The same view, for bytes that other work-items may use through types of other alignments.
    /// Rust does not define a race between atomics of two sizes. An image has no such rule.
    #[inline(always)]
    pub(crate) fn among_other_types(self) -> Self {
        Self {
            by_bytes: !falx_device::intrinsics::in_image(),
            ..self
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
        let element = self.raw.checked_element::<T>(index.axes());
        match self.by_bytes {
            // SAFETY: the element is one of the view's.
            true => unsafe { load(element.cast::<Bytes<T>>()) }.0,
            // SAFETY: as above.
            false => unsafe { load(element) },
        }
    }

    /// Writes an element.
    ///
    /// # Panics
    /// If `index` is out of range.
    #[inline(always)]
    #[track_caller]
    pub fn set(&self, index: impl Shape<D>, value: T) {
        let element = self.raw.checked_element::<T>(index.axes());
        match self.by_bytes {
            // SAFETY: the element is one of the view's.
            true => unsafe { store(element.cast(), Bytes(value)) },
            // SAFETY: as above.
            false => unsafe { store(element, value) },
        }
    }
}

impl<T> ScatterView<'_, T> {
    /// The first byte.
    #[inline(always)]
    pub(crate) fn start(&self) -> *mut u8 {
        self.raw.start
    }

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

//! The elements that a buffer or an accessor stands for, with their type forgotten.

use std::alloc::Layout;
use std::fmt;
use std::sync::Arc;

use falx_device::memory::device_alignment;

use crate::backend::{Block, Memory};
use crate::error::error;
use crate::graph::Area;
use crate::kernel::range::{padded, volume};
use crate::kernel::raw::{Raw, unit};
use crate::runtime::Storage;
use crate::{Bounds, Result};

#[derive(Clone)]
pub(crate) struct Window<const D: usize> {
    pub storage: Arc<Storage>,
    pub area: Area,
    pub shape: [usize; D],
    pub element_size: usize,
}

impl<const D: usize> Window<D> {
    /// The whole of a new buffer. Without `contents` it holds zeros.
    pub fn new(shape: [usize; D], element: Layout, contents: Option<Memory>) -> Result<Self> {
        let [planes, rows, columns] = padded(shape, 1);
        let layout = volume(&shape)
            .and(volume(&[planes, rows, columns, element.size()]))
            .and_then(|bytes| Layout::from_size_align(bytes, element.align()).ok())
            .ok_or_else(|| {
                let size = element.size();
                error!(
                    LimitExceeded,
                    "the size of a buffer of {shape:?} elements of {size} bytes overflows"
                )
            })?;
        let size = [planes, rows, columns * element.size()];
        Ok(Self {
            storage: Storage::new(size, layout, contents),
            area: Area::whole(size),
            shape,
            element_size: element.size(),
        })
    }

    /// The same elements, [where they are now](Storage::current).
    #[inline]
    pub fn current(self) -> Self {
        let storage = self.storage.current();
        Self { storage, ..self }
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The least memory that a device needs for it. A few columns take far more than their elements do.
    #[inline]
    pub fn bytes_on_device(&self) -> usize {
        match self.is_whole() {
            true => self.area.bytes(),
            false => self.storage.least_shard(&self.area).bytes(),
        }
    }

    /// Whether it covers all of its storage.
    pub fn is_whole(&self) -> bool {
        self.area == Area::whole(self.storage.size)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.storage, &other.storage)
            && !self.area.intersection(&other.area).is_empty()
    }

    pub fn narrow(mut self, bounds: impl Bounds<D>) -> Result<Self> {
        let ranges = bounds.resolve(self.shape);
        let mut axes = ranges.iter().zip(self.shape);
        if axes.any(|(range, len)| range.start > range.end || range.end > len as u128) {
            let ranges = Axes(&ranges);
            return Err(error!(
                InvalidRange,
                "the range {ranges} is not within {self}"
            ));
        }
        for (axis, range) in ranges.into_iter().enumerate() {
            let (start, end) = (range.start as usize, range.end as usize);
            let unit = if axis == D - 1 { self.element_size } else { 1 };
            let padded_axis = 3 - D + axis;
            let origin = self.area.start[padded_axis];
            self.area.start[padded_axis] = origin + start * unit;
            self.area.end[padded_axis] = origin + end * unit;
            self.shape[axis] = end - start;
        }
        Ok(self)
    }

    /// The elements that are in `area`, which is a box of whole elements within it, or else empty. Also returns
    /// the index of the first of them.
    pub fn part(self, area: Area) -> (Self, [usize; D]) {
        if self.element_size == 0 {
            return (self, [0; D]);
        }
        let unit = |axis: usize| if axis == D - 1 { self.element_size } else { 1 };
        let along = |axis: usize, bytes: [usize; 3]| bytes[3 - D + axis] / unit(axis);
        let offset =
            std::array::from_fn(|axis| area.start[axis].saturating_sub(self.area.start[axis]));
        let first = std::array::from_fn(|axis| along(axis, offset));
        let shape = std::array::from_fn(|axis| along(axis, area.size()));
        (
            Self {
                area,
                shape,
                ..self
            },
            first,
        )
    }

    /// The same bytes, with each row made of other elements.
    pub fn reinterpret(mut self, element: Layout, name: &str) -> Result<Self> {
        let (size, bytes) = (element.size(), self.area.size()[2]);
        if size == 0 || !bytes.is_multiple_of(size) {
            return Err(error!(
                InvalidRange,
                "{self} cannot be reinterpreted as `{name}`: {bytes} bytes are not a whole number \
                 of elements of {size}"
            ));
        }
        // Device code assumes more alignment than the type asks for, to load elements whole.
        let align = device_alignment(size).max(element.align());
        let (offset, pitch) = (self.area.start[2], self.storage.size[2]);
        if !offset.is_multiple_of(align)
            || (D > 1 && !pitch.is_multiple_of(align))
            || !self.storage.is_aligned_to(element.align())
        {
            return Err(error!(
                InvalidRange,
                "{self} cannot be reinterpreted as `{name}`: it starts at byte {offset} of rows of \
                 {pitch}, and it and its memory have to be aligned to {align}"
            ));
        }
        self.shape[D - 1] = bytes / size;
        self.element_size = size;
        Ok(self)
    }

    /// The argument for a kernel whose device has these elements in `block`.
    pub fn raw(&self, block: &Block) -> Raw<D> {
        let pitch = [block.pitch[0], block.pitch[1], self.element_size];
        Raw {
            start: block.address as *mut u8,
            shape: self.shape,
            pitch: std::array::from_fn(|axis| pitch[3 - D + axis] / unit(self.element_size)),
        }
    }
}

impl<const D: usize> fmt::Display for Window<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.is_whole() {
            f.write_str("a part of ")?;
        }
        write!(
            f,
            "buffer {} with {} elements",
            self.storage.id,
            Axes(&self.shape)
        )
    }
}

impl<const D: usize> fmt::Debug for Window<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Shows one axis alone, and several in brackets.
pub(crate) struct Axes<'a, T>(pub &'a [T]);

impl<T: fmt::Debug> fmt::Display for Axes<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            [only] => write!(f, "{only:?}"),
            axes => write!(f, "{axes:?}"),
        }
    }
}

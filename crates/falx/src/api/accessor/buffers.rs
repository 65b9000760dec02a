//! The accessors of one buffer.

use std::marker::PhantomData;
use std::ptr::slice_from_raw_parts_mut;

use bytemuck::Pod;
use falx_device::memory;

use super::binder::Sharing;
use super::{Accessors, Binder, cut, sealed};
use crate::api::buffer::Invariant;
use crate::api::window::{Axes, Window};
use crate::error::error;
use crate::graph::Mode;
use crate::kernel::position::Position;
use crate::kernel::raw::{Raw, exclusive, slice};
use crate::{AtomicElement, AtomicView};
use crate::{Bounds, Buffer, DeviceCopy, Range, Result, ScatterView, SingleTask, View, ViewMut};

/// What every accessor holds. A bad range is kept as an error until submission.
#[derive(Clone, Debug)]
pub(super) struct Access<const D: usize> {
    pub window: Result<Window<D>>,
    pub mode: Mode,
}

macro_rules! accessor {
    ($(#[$doc:meta])* $name:ident, $mode:ident $(, $extra:ident: $Extra:ty = $default:expr)?) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[must_use = "an accessor does nothing until it is given to a command"]
        pub struct $name<T, const D: usize = 1> {
            pub(super) access: Access<D>,
            $($extra: $Extra,)?
            elements: Invariant<T>,
        }

        impl<T, const D: usize> sealed::Sealed for $name<T, D> {}

        impl<T, const D: usize> $name<T, D> {
            pub(crate) fn new(buffer: &Buffer<T, D>) -> Self {
                Self {
                    access: Access {
                        window: Ok(buffer.window.clone()),
                        mode: Mode::$mode,
                    },
                    $($extra: $default,)?
                    elements: PhantomData,
                }
            }

            /// Narrows the accessor, so that only these elements are ordered and copied. The
            /// kernel's index zero is the first of them. Submission refuses a range that is not
            /// within the buffer.
            pub fn range(mut self, bounds: impl Bounds<D>) -> Self {
                self.access.window = self.access.window.and_then(|window| window.narrow(bounds));
                self
            }
        }
    };
}

accessor! {
    /// Made by [`Buffer::read`].
    ///
    /// ```
    /// # let q = falx::Queue::new()?;
    /// let data = falx::Buffer::from_vec(vec![1, 2, 3]);
    /// q.host_task(data.read().range(1..), |rest| assert_eq!(rest, [2, 3]))?.wait()?;
    /// # Ok::<(), falx::Error>(())
    /// ```
    Read, Read
}
accessor! {
    /// Made by [`Buffer::write`].
    ///
    /// ```
    /// # let q = falx::Queue::new()?;
    /// let data = falx::Buffer::from_vec(vec![1, 2, 3]);
    /// q.host_task(data.write().range(1..).discard(), |rest| rest.fill(0))?;
    /// assert_eq!(data.to_vec()?, [1, 0, 0]);
    /// # Ok::<(), falx::Error>(())
    /// ```
    Write, Write
}
accessor! {
    /// Made by [`Buffer::write_chunks`].
    ///
    /// ```
    /// # let q = falx::Queue::new()?;
    /// let data = falx::Buffer::from_vec(vec![9; 5]);
    /// q.parallel_for(2, data.write_chunks(2).range(1..).discard(), |i, pair| pair.fill(i))?;
    /// assert_eq!(data.to_vec()?, [9, 0, 0, 1, 1]);
    /// # Ok::<(), falx::Error>(())
    /// ```
    WriteChunks, Write, chunk_len: usize = 1
}
accessor! {
    /// Made by [`Buffer::scatter`].
    ///
    /// ```
    /// # let q = falx::Queue::new()?;
    /// let data = falx::Buffer::from_vec(vec![1, 2, 3]);
    /// q.host_task(data.scatter().range(2..).discard(), |last| last.set(0, 7))?;
    /// assert_eq!(data.to_vec()?, [1, 2, 7]);
    /// # Ok::<(), falx::Error>(())
    /// ```
    Scatter, Write, is_racy: bool = false
}
accessor! {
    /// Made by [`Buffer::write_padded`].
    ///
    /// ```
    /// # let q = falx::Queue::new()?;
    /// let data = falx::Buffer::from_vec(vec![9; 4]);
    /// q.parallel_for(8, data.write_padded().range(..3).discard(), |i, x| {
    ///     if let Some(x) = x {
    ///         *x = i;
    ///     }
    /// })?;
    /// assert_eq!(data.to_vec()?, [0, 1, 2, 9]);
    /// # Ok::<(), falx::Error>(())
    /// ```
    WritePadded, Write
}
accessor! {
    /// Made by [`Buffer::atomic`].
    ///
    /// ```
    /// use std::sync::atomic::Ordering::Relaxed;
    /// # let q = falx::Queue::new()?;
    /// let counts = falx::Buffer::from_vec(vec![1u32, 2]);
    /// q.host_task(counts.atomic().range(1..).discard(), |last| last.at(0).store(7, Relaxed))?;
    /// assert_eq!(counts.to_vec()?, [1, 7]);
    /// # Ok::<(), falx::Error>(())
    /// ```
    Atomic, Write
}

macro_rules! discarding {
    ($($name:ident),+) => {$(
        impl<T: Pod, const D: usize> $name<T, D> {
            /// Says that the old contents are not needed, so they are not copied to the device, and
            /// a failure that they hold is forgotten. The elements start with arbitrary values.
            pub fn discard(mut self) -> Self {
                self.access.mode = Mode::Discard;
                self
            }
        }
    )+};
}

discarding!(Write, WriteChunks, WritePadded, Scatter, Atomic);

impl<T, const D: usize> Scatter<T, D> {
    /// Says that work-items race on purpose, so that `sim` does not fail the kernel for it.
    ///
    /// ```
    /// # let q = falx::Queue::new()?;
    /// let winner = falx::Buffer::from_vec(vec![0]);
    /// q.parallel_for(100, winner.scatter().racy(), |i, winner| winner.set(0, i + 1))?;
    /// assert!((1..=100).contains(&winner.to_vec()?[0]));
    /// # Ok::<(), falx::Error>(())
    /// ```
    pub fn racy(self) -> Self {
        Self {
            is_racy: true,
            ..self
        }
    }

    /// The size of an element if `sim` is to look for races, and otherwise zero.
    pub(super) fn watched(&self, binder: &Binder) -> usize {
        if !self.is_racy && binder.is_simulated() {
            size_of::<T>()
        } else {
            0
        }
    }
}

impl<T> WriteChunks<T> {
    pub(crate) fn with_chunk_len(self, chunk_len: usize) -> Self {
        Self { chunk_len, ..self }
    }
}

impl<const D: usize> Access<D> {
    #[inline]
    pub fn bytes(&self) -> usize {
        self.window
            .as_ref()
            .map_or(0, |window| window.bytes_on_device())
    }

    fn bind(self, binder: &mut Binder, sharing: Sharing) -> Result<Raw<D>> {
        binder.window(self.window?, self.mode, sharing)
    }

    /// Binds an access that gives each work-item `each` elements of its own.
    fn bind_per_item(self, binder: &mut Binder, each: usize) -> Result<Raw<D>> {
        let (window, range) = (self.window?, binder.range);
        let items: usize = range.iter().product();
        let fits = match D {
            1 => items.checked_mul(each) == Some(window.len()),
            _ => window.shape == range,
        };
        if fits {
            return binder.own(window, self.mode, each);
        }
        if let Some(own) = at_ids(&window, binder, each) {
            return binder.own(own, self.mode, each);
        }
        let (range, elements) = (Axes(range), if each == 1 { "element" } else { "elements" });
        let from = (binder.start).map_or_else(String::new, |start| {
            format!(", from id {},", Axes(&start[3 - range.0.len()..]))
        });
        Err(error!(
            InvalidRange,
            "it has {range} work-items{from} that write {each} {elements} each, but was given {window}. \
             Make the two match, with `range` on the accessor if need be, or use `scatter`"
        ))
    }

    /// Binds an access that has a work-item for each element, and perhaps more.
    fn bind_padded(self, binder: &mut Binder) -> Result<Raw<D>> {
        let (window, range) = (self.window?, binder.range);
        if binder.start.is_some_and(|start| start != [0; 3]) {
            return Err(error!(
                InvalidRange,
                "its ids do not start at zero, which `write_padded` needs; use `write`"
            ));
        }
        let fits = match D {
            1 => window.len() <= range.iter().product(),
            _ => {
                range.len() == D
                    && window
                        .shape
                        .iter()
                        .zip(range)
                        .all(|(len, items)| len <= items)
            }
        };
        if fits {
            return binder.own(window, self.mode, 1);
        }
        Err(error!(
            InvalidRange,
            "its {} work-items do not cover {window}; `NdRange::covering` makes a range that does",
            Axes(range)
        ))
    }
}

/// In a launch over `a..b`, the part of `window` that is at the work-items' ids, if it reaches that far.
fn at_ids<const D: usize>(window: &Window<D>, binder: &Binder, each: usize) -> Option<Window<D>> {
    let start = binder.start.filter(|_| binder.range.len() == D)?;
    let bounds: [_; D] = std::array::from_fn(|axis| match binder.range.contains(&0) {
        true => 0..0,
        false => {
            let first = start[3 - D + axis];
            first.saturating_mul(each)..(first + binder.range[axis]).saturating_mul(each)
        }
    });
    window.clone().narrow(bounds).ok()
}

/// The parts of [`Accessors`] that are the same for every accessor of one buffer.
macro_rules! plumbing {
    ($D:tt, $promise:ident, |$this:ident, $binder:ident| $bind:expr) => {
        type Raw = Raw<$D>;
        type Carried = ();

        fn bind(self, $binder: &mut Binder) -> Result<Raw<$D>> {
            let $this = self.access;
            $bind
        }

        #[inline(always)]
        fn declare(raw: Raw<$D>) -> Raw<$D> {
            raw.starting_at(memory::$promise(raw.start, const { size_of::<T>() }))
        }
    };
}

impl<R, T: DeviceCopy> Accessors<R> for Read<T> {
    type View<'a> = &'a [T];
    cut!(Allowed, |it| it.access.bytes());
    plumbing!(1, read_only, |access, binder| access
        .bind(binder, Sharing::Readers));

    #[inline(always)]
    unsafe fn view<'a>(raw: &mut Raw<1>, _: &Position) -> &'a [T] {
        // SAFETY: nothing writes the elements while the command runs.
        unsafe { slice(raw.start.cast(), raw.shape[0]) }
    }
}

impl<R: Range, T: DeviceCopy, const D: usize> Accessors<R> for Write<T, D> {
    type View<'a> = &'a mut T;
    cut!(Useful, |it| it.access.bytes());
    plumbing!(D, exclusive, |access, binder| access
        .bind_per_item(binder, 1));

    #[inline(always)]
    unsafe fn view<'a>(raw: &mut Raw<D>, position: &Position) -> &'a mut T {
        // SAFETY: the elements match the launch, so this one is in range and this work-item's own.
        unsafe { exclusive(raw.element(position.element())) }
    }
}

impl<R: Range, T: DeviceCopy, const D: usize> Accessors<R> for WritePadded<T, D> {
    type View<'a> = Option<&'a mut T>;
    cut!(Useful, |it| it.access.bytes());
    plumbing!(D, exclusive, |access, binder| access.bind_padded(binder));

    #[inline(always)]
    unsafe fn view<'a>(raw: &mut Raw<D>, position: &Position) -> Option<&'a mut T> {
        let index = position.element();
        if !raw.contains(index) {
            return None;
        }
        // SAFETY: the element is in range, and at this work-item's id.
        Some(unsafe { exclusive(raw.element(index)) })
    }
}

impl<T: DeviceCopy> Accessors<SingleTask> for Write<T> {
    type View<'a> = &'a mut [T];
    plumbing!(1, exclusive, |access, binder| access
        .bind(binder, Sharing::Nobody));

    #[inline(always)]
    unsafe fn view<'a>(raw: &mut Raw<1>, _: &Position) -> &'a mut [T] {
        // SAFETY: nothing else uses the elements while the command runs.
        unsafe { exclusive(slice_from_raw_parts_mut(raw.start.cast(), raw.shape[0])) }
    }
}

macro_rules! shaped {
    ($($D:tt),+) => {$(
        impl<R, T: DeviceCopy> Accessors<R> for Read<T, $D> {
            type View<'a> = View<'a, T, $D>;
            cut!(Allowed, |it| it.access.bytes());
            plumbing!($D, read_only, |access, binder| access.bind(binder, Sharing::Readers));

            #[inline(always)]
            unsafe fn view<'a>(raw: &mut Raw<$D>, _: &Position) -> Self::View<'a> {
                // SAFETY: nothing writes the elements while the command runs.
                unsafe { View::new(*raw) }
            }
        }

        impl<T: DeviceCopy> Accessors<SingleTask> for Write<T, $D> {
            type View<'a> = ViewMut<'a, T, $D>;
            plumbing!($D, exclusive, |access, binder| access.bind(binder, Sharing::Nobody));

            #[inline(always)]
            unsafe fn view<'a>(raw: &mut Raw<$D>, _: &Position) -> Self::View<'a> {
                // SAFETY: nothing else uses the elements while the command runs.
                unsafe { ViewMut::new(*raw) }
            }
        }
    )+};
}

shaped!(2, 3);

impl<R: Range, T: DeviceCopy> Accessors<R> for WriteChunks<T> {
    type View<'a> = &'a mut [T];
    /// Its shape is that of one chunk.
    type Raw = Raw<1>;
    type Carried = ();
    cut!(Useful, |it| it.access.bytes());

    fn bind(self, binder: &mut Binder) -> Result<Raw<1>> {
        let mut raw = self.access.bind_per_item(binder, self.chunk_len)?;
        raw.shape = [self.chunk_len];
        Ok(raw)
    }

    #[inline(always)]
    fn declare(raw: Raw<1>) -> Raw<1> {
        <Write<T> as Accessors<R>>::declare(raw)
    }

    #[inline(always)]
    unsafe fn view<'a>(raw: &mut Raw<1>, position: &Position) -> &'a mut [T] {
        let [len] = raw.shape;
        let first = raw.element([position.index.wrapping_mul(len)]);
        // SAFETY: there is one chunk for each work-item, so this one is in range and its own.
        unsafe { exclusive(slice_from_raw_parts_mut(first, len)) }
    }
}

impl<R, T: DeviceCopy + Pod, const D: usize> Accessors<R> for Scatter<T, D> {
    type View<'a> = ScatterView<'a, T, D>;
    /// The second is what [`Scatter::watched`] says.
    type Raw = (Raw<D>, usize);
    type Carried = ();

    fn bind(self, binder: &mut Binder) -> Result<Self::Raw> {
        let watched = self.watched(binder);
        let sharing = Sharing::Scatterers(align_of::<T>().min(8));
        let raw = self.access.bind(binder, sharing)?;
        Ok((raw, watched))
    }

    #[inline(always)]
    fn declare((raw, watched): Self::Raw) -> Self::Raw {
        let start = memory::shared(raw.start, const { size_of::<T>() });
        (raw.starting_at(start), watched)
    }

    #[inline(always)]
    unsafe fn view<'a>((raw, watched): &mut Self::Raw, position: &Position) -> Self::View<'a> {
        // SAFETY: only scatter views use the elements while the command runs.
        unsafe { ScatterView::new(*raw) }.watched(position.index, *watched)
    }
}

impl<R, T: AtomicElement, const D: usize> Accessors<R> for Atomic<T, D> {
    type View<'a> = AtomicView<'a, T, D>;
    plumbing!(D, atomic, |access, binder| access
        .bind(binder, Sharing::Nobody));

    #[inline(always)]
    unsafe fn view<'a>(raw: &mut Raw<D>, _: &Position) -> Self::View<'a> {
        // SAFETY: only atomic views use the elements while the command runs.
        unsafe { AtomicView::new(*raw) }
    }
}

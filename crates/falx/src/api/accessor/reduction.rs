//! Reductions. The kernel leaves a partial result for each of its threads, and more kernels, which
//! are submitted with it, combine those in a fixed order.

use std::iter;
use std::ops::Add;

use falx_device::memory;

use super::unchecked::{Unchecked, UncheckedView};
use super::{Accessors, Binder, sealed};
use crate::error::error;
use crate::graph::Mode;
use crate::kernel::entry::Position;
use crate::kernel::fold::Fold;
use crate::kernel::raw::{Raw, exclusive};
use crate::kernel::reducer::{Max, Min, Number, Operation, Partial, Reducer, Sum};
use crate::{Buffer, DeviceCopy, NdItem, NdRange, Range, Result};

/// How many partial results one work-item combines in a pass.
const FAN_IN: usize = 64;
/// The work-items of a group that combines on a GPU, and how many go on after its first barrier.
const GROUP: usize = 256;
const FINALISTS: usize = 16;

/// An accessor that combines values from every work-item with the one element of a buffer. Made by
/// [`Buffer::sum`], [`min`](Buffer::min), [`max`](Buffer::max) and [`reduce`](Buffer::reduce).
///
/// The order is the same on every run on one device, so floats give the same bits.
///
/// ```
/// # use falx::Buffer;
/// # let q = falx::Queue::new()?;
/// let (total, peak) = (Buffer::from_vec(vec![0]), Buffer::from_vec(vec![0]));
/// q.parallel_for(100, (total.sum(), peak.max()), |i, (total, peak)| {
///     *total += i;
///     peak.combine(i % 7);
/// })?;
/// assert_eq!((total.to_vec()?[0], peak.to_vec()?[0]), (4950, 6));
/// # Ok::<(), falx::Error>(())
/// ```
#[must_use = "an accessor does nothing until it is given to a command"]
#[derive(Debug)]
pub struct Reduction<T, O> {
    target: Buffer<T>,
    /// Holds the identity.
    empty: Partial<T, O>,
    discards: bool,
}

impl<T: DeviceCopy> Buffer<T> {
    /// Combines what the work-items give with the buffer's one element, through a [`Reducer`].
    /// `operation` has to be associative and commutative, and to leave a value alone when the
    /// other is `identity`.
    pub fn reduce<F>(&self, identity: T, operation: F) -> Reduction<T, F>
    where
        F: Fn(T, T) -> T + Copy + Send + Sync + 'static,
    {
        Reduction::new(self, identity, operation)
    }

    /// [`reduce`](Self::reduce) with `+`. The kernel may write `*total += value`.
    pub fn sum(&self) -> Reduction<T, Sum>
    where
        T: Add<Output = T> + iter::Sum,
    {
        Reduction::new(self, iter::empty().sum(), Sum)
    }

    /// [`reduce`](Self::reduce) to the least value. A NaN is ignored.
    pub fn min(&self) -> Reduction<T, Min>
    where
        T: Number,
    {
        Reduction::new(self, T::GREATEST, Min)
    }

    /// [`reduce`](Self::reduce) to the greatest value. A NaN is ignored.
    pub fn max(&self) -> Reduction<T, Max>
    where
        T: Number,
    {
        Reduction::new(self, T::LEAST, Max)
    }
}

impl<T: DeviceCopy, O> Reduction<T, O> {
    fn new(target: &Buffer<T>, value: T, operation: O) -> Self {
        Self {
            target: target.clone(),
            empty: Partial { value, operation },
            discards: false,
        }
    }

    /// Leaves the element's old value out of the result, and forgets a failure that it holds.
    pub fn discard(self) -> Self {
        Self {
            discards: true,
            ..self
        }
    }
}

impl<T, O> sealed::Sealed for Reduction<T, O> {}

impl<R: Range, T: DeviceCopy, O: Operation<T>> Accessors<R> for Reduction<T, O> {
    type View<'a> = &'a mut Reducer<T, O>;
    /// The running thread's result so far, and where those of all threads go.
    type Raw = (Partial<T, O>, Raw<1>);
    const REDUCES: bool = true;

    fn bind(self, binder: &mut Binder) -> Result<Self::Raw> {
        let Self {
            target,
            empty,
            discards,
        } = self;
        if target.len() != 1 {
            return Err(error!(
                InvalidRange,
                "a reduction needs exactly one element, but was given {}; use `sub_buffer`",
                target.window
            ));
        }
        binder.claim(&target.window)?;
        let mut len = binder.threads();
        let partials = Buffer::<T>::uninitialized(len)?;
        let raw = Accessors::<R>::bind(Unchecked::new(&partials, Mode::Discard), binder)?;
        let group = if binder.is_like_gpu() { GROUP } else { 1 };
        let mode = if discards { Mode::Discard } else { Mode::Write };
        loop {
            let is_last = len <= GROUP * FAN_IN;
            let width = if is_last {
                group
            } else {
                (len / FAN_IN).next_multiple_of(group)
            };
            let result = target.sub_buffer(..usize::from(is_last))?;
            let accessors = (
                Unchecked::new(&partials, Mode::Write),
                Unchecked::new(&result, mode),
            );
            binder.then(
                NdRange::new(width, group),
                accessors,
                move |item, (partials, result)| {
                    // SAFETY: the launch before this one wrote `len` partial results.
                    unsafe { combine(item, empty, partials, len, result, discards) }
                },
            )?;
            if is_last {
                return Ok((empty, raw));
            }
            len = width;
        }
    }

    #[inline(always)]
    fn declare((reducer, raw): Self::Raw) -> Self::Raw {
        (
            reducer,
            raw.starting_at(memory::exclusive(raw.start, const { size_of::<T>() })),
        )
    }

    #[inline(always)]
    unsafe fn view<'a>(raw: &mut Self::Raw, _: &Position) -> Self::View<'a> {
        // SAFETY: a `Reducer` is transparent. It ends with the work-item, before the thread runs another.
        unsafe { exclusive(&raw mut raw.0 as *mut Reducer<T, O>) }
    }

    #[inline(always)]
    unsafe fn finish((reducer, raw): &Self::Raw, thread: usize) {
        // SAFETY: there is an element for each thread, and any bytes are a `MaybeUninit`.
        unsafe { exclusive(raw.element::<std::mem::MaybeUninit<T>>([thread])) }
            .write(reducer.value);
    }
}

/// Folds the first `len` partial results into one for each work-item. If `result` has an element,
/// there is one group, which goes on to fold them into that.
///
/// # Safety
/// Those partial results have been written.
#[inline(always)]
unsafe fn combine<T: DeviceCopy, O: Operation<T>>(
    item: NdItem,
    empty: Partial<T, O>,
    partials: UncheckedView<T>,
    len: usize,
    result: UncheckedView<T>,
    discards: bool,
) {
    let (me, width) = (item.global_id(), item.global_range());
    let fold = |mut reducer: Partial<T, O>, len: usize, step: usize| {
        let mut next = me;
        while next < len {
            // SAFETY: between barriers, an element belongs to the work-item at its index modulo `step`.
            reducer.combine(unsafe { partials.get(next) });
            next = next.wrapping_add(step);
        }
        reducer.value
    };
    let narrow = |len: usize, width: usize| {
        if me < width.min(len) {
            // SAFETY: as above.
            unsafe { partials.set(me, fold(empty, len, width)) };
        }
        width.min(len)
    };
    let len = narrow(len, width);
    if result.len() == 0 {
        return;
    }
    item.barrier();
    let len = narrow(len, FINALISTS);
    item.barrier();
    if me == 0 {
        // SAFETY: only this work-item uses the result, which holds a value unless it is discarded.
        unsafe {
            let value = if discards { empty.value } else { result.get(0) };
            result.set(0, fold(Partial { value, ..empty }, len, 1));
        }
    }
}

/// Stands among the accessors of a launch whose threads each run several work-items.
pub(crate) struct Folding;

impl sealed::Sealed for Folding {}

impl<R> Accessors<R> for Folding {
    type View<'a> = ();
    type Raw = Fold;

    fn bind(self, binder: &mut Binder) -> Result<Fold> {
        Ok(binder.fold.expect("a launch with reductions is folded"))
    }

    fn declare(raw: Fold) -> Fold {
        raw
    }

    unsafe fn view<'a>(_: &mut Fold, _: &Position) -> Self::View<'a> {}
}

//! Turns a call on a queue into a checked command.

use std::marker::PhantomData;

use falx_image::sections;

use super::accessor::Binder;
use super::draft::Draft;
use super::entry::{Instance, may_be_cut};
use super::event::Event;
use super::options::LaunchOption;
use super::options::sealed::{Config, Plain};
use super::pieces::Runners;
use crate::backend::{Fill, Op, Transfer};
use crate::error::error;
use crate::graph::{Mode, Place};
use crate::kernel::position::Position;
use crate::kernel::range::Extent;
use crate::runtime::{SCHEDULER, Work};
use crate::{
    Accessors, Buffer, DeviceCopy, IntoRange, KernelResult, Queue, Range, Result, SingleTask,
};

/// One command's options, made by [`Queue::with`]. Its methods are the queue's own.
///
/// ```
/// use falx::{Buffer, options::Name};
/// # let q = falx::Queue::new()?;
/// let (x, y) = (Buffer::from_vec(vec![0; 2]), Buffer::from_vec(vec![0; 2]));
/// let loaded = q.with(Name("load")).host_task((), |()| println!("loading"))?;
/// q.with(&loaded).with(Name("sevens")).fill(&x, 7)?;
/// q.with(Name("back up")).copy(&x, &y)?.wait()?;
/// assert!(loaded.is_complete() && y.to_vec()? == [7, 7]);
/// # Ok::<(), falx::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing is submitted until a command such as `parallel_for` is called"]
pub struct Submission<'q, C = Plain> {
    pub(super) draft: Draft<'q>,
    config: PhantomData<C>,
}

impl<'q> Submission<'q> {
    pub(super) fn new(queue: &'q Queue) -> Self {
        Self {
            draft: Draft::plain(queue),
            config: PhantomData,
        }
    }
}

impl<'q, C: Config> Submission<'q, C> {
    /// Adds another option. Events add up, and otherwise the last of a kind counts.
    pub fn with<O: LaunchOption<C>>(mut self, option: O) -> Submission<'q, O::Config> {
        option.apply(&mut self.draft.settings);
        Submission {
            draft: self.draft,
            config: PhantomData,
        }
    }

    /// See [`Queue::parallel_for`].
    #[track_caller]
    pub fn parallel_for<R, A, F, O>(self, range: R, accessors: A, kernel: F) -> Result<Event>
    where
        R: IntoRange,
        A: Accessors<R::Range>,
        F: for<'a> Fn(<R::Range as Range>::Item<'a>, A::View<'a>) -> O,
        F: Copy + Send + Sync + 'static, // Write `move`. Put other data in a Buffer or a Resident.
        O: KernelResult,
    {
        if const { may_be_cut::<R, A>() } && self.draft.may_cut(accessors.bytes()) {
            let label = self.draft.label("kernel");
            return self
                .draft
                .submit_in_pieces(&label, Runners::Devices, &mut |launcher| {
                    launcher.parallel::<C, R, A, F, O>(range.clone(), accessors.duplicate(), kernel)
                });
        }
        (self.draft).launch(|launcher| launcher.parallel::<C, R, A, F, O>(range, accessors, kernel))
    }

    /// See [`Queue::single_task`].
    #[track_caller]
    pub fn single_task<A, F, O>(self, accessors: A, kernel: F) -> Result<Event>
    where
        A: Accessors<SingleTask>,
        F: for<'a> Fn(A::View<'a>) -> O,
        F: Copy + Send + Sync + 'static, // Write `move`. Put other data in a Buffer or a Resident.
        O: KernelResult,
    {
        let descriptor = sections::kernel::<Instance<F, SingleTask, A, C, O>>();
        (self.draft)
            .launch(|launcher| launcher.prepare(descriptor, Extent::of([1; 3]), accessors, kernel))
    }

    /// See [`Queue::host_task`].
    #[track_caller]
    pub fn host_task<A, F, O>(self, accessors: A, task: F) -> Result<Event>
    where
        A: Accessors<SingleTask>,
        F: for<'a> FnOnce(A::View<'a>) -> O + Send + 'static,
        O: KernelResult,
    {
        let label = self.draft.label("host task");
        let mut binder = Binder::new(None, &[]);
        let mut raw = accessors
            .bind(&mut binder)
            .map_err(|error| label.refusal(error))?;
        let (guests, name) = (std::mem::take(&mut binder.guests), label.clone());
        let own = label.clone();
        let task = move || {
            // SAFETY: the scheduler runs this once, while the command has the elements on the host.
            let returned = task(unsafe { A::view(&mut raw, &Position::ONLY) });
            let mut result = Ok(());
            returned
                .or_fail(|it| result = Err(error!(Returned, "the {own} returned an error: {it}")));
            result
        };
        let task =
            move || SCHEDULER.with_phases(&name, Place::HOST, |it| guests.on_host(&name, it, task));
        self.draft
            .submit(label, Work::Task(Box::new(task)), Place::HOST, binder)
    }

    /// See [`Queue::fill`].
    #[track_caller]
    pub fn fill<T: DeviceCopy, const D: usize>(
        self,
        buffer: &Buffer<T, D>,
        value: T,
    ) -> Result<Event> {
        let bytes = buffer.window.bytes_on_device();
        self.draft
            .operate_on_each("fill", &buffer.shape(), bytes, &|binder| {
                Ok(Op::Fill(Fill::new(
                    binder.block(&buffer.window, Mode::Discard)?,
                    &value,
                )))
            })
    }

    /// See [`Queue::copy`].
    #[track_caller]
    pub fn copy<T: DeviceCopy, const D: usize>(
        self,
        from: &Buffer<T, D>,
        to: &Buffer<T, D>,
    ) -> Result<Event> {
        let (from, to) = (&from.window, &to.window);
        let bytes = from.bytes_on_device().saturating_add(to.bytes_on_device());
        self.draft
            .operate_on_each("copy", &to.shape, bytes, &|binder| {
                if from.shape != to.shape {
                    return Err(error!(
                        InvalidRange,
                        "it is from {from} to {to}; use `sub_buffer` to make them match"
                    ));
                }
                let from = binder.block(from, Mode::Read)?;
                Ok(Op::Copy(Transfer::new(
                    from,
                    binder.block(to, Mode::Discard)?,
                )))
            })
    }
}

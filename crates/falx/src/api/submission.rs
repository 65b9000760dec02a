//! Turns a call on a queue into a checked command.

use std::alloc::Layout;
use std::marker::PhantomData;
use std::sync::Arc;

use falx_image::descriptor;

use super::accessor::Binder;
use super::event::Event;
use super::options::sealed::{Config, Settings};
use super::options::{LaunchOption, Strict};
use super::range::volume;
use super::window::Axes;
use crate::backend::{self, Call, Fill, Kernel, Label, Limits, Op, Transfer};
use crate::error::error;
use crate::graph::{Mode, Place};
use crate::kernel::entry::{Arguments, Instance, Position};
use crate::runtime::{Command, SCHEDULER, Work};
use crate::{Accessors, Buffer, DeviceCopy, Queue, Range, Result, SingleTask};

/// One command's options, made by [`Queue::with`]. Its methods are the queue's own.
#[derive(Clone, Debug)]
#[must_use = "nothing is submitted until a command such as `parallel_for` is called"]
pub struct Submission<'q, C = Strict> {
    pub(super) draft: Draft<'q>,
    config: PhantomData<C>,
}

impl<'q> Submission<'q> {
    pub(super) fn new(queue: &'q Queue) -> Self {
        let settings = Settings::default();
        Self {
            draft: Draft { queue, settings },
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
    pub fn parallel_for<R, A, F>(self, range: R, accessors: A, kernel: F) -> Result<Event>
    where
        R: Range,
        A: Accessors<R>,
        F: for<'a> Fn(R::Item, A::View<'a>) + Copy + Send + Sync + 'static,
    {
        let descriptor = Instance::<F, R, A, C>::PARALLEL;
        self.draft
            .launch(descriptor, range.padded(), accessors, kernel)
    }

    /// See [`Queue::single_task`].
    #[track_caller]
    pub fn single_task<A, F>(self, accessors: A, kernel: F) -> Result<Event>
    where
        A: Accessors<SingleTask>,
        F: for<'a> Fn(A::View<'a>) + Copy + Send + Sync + 'static,
    {
        let descriptor = Instance::<F, SingleTask, A, C>::SINGLE;
        self.draft.launch(descriptor, [1; 3], accessors, kernel)
    }

    /// See [`Queue::host_task`].
    #[track_caller]
    pub fn host_task<A, F>(self, accessors: A, task: F) -> Result<Event>
    where
        A: Accessors<SingleTask>,
        F: for<'a> FnOnce(A::View<'a>) + Send + 'static,
    {
        let label = self.draft.label("host task");
        let mut binder = Binder::new(None, &[]);
        let raw = accessors
            .bind(&mut binder)
            .map_err(|error| refused(&label, error))?;
        // SAFETY: the scheduler runs this once, while the command has the elements on the host.
        let task = move || task(unsafe { A::view(&raw, &Position::ONLY) });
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
        self.draft.operate("fill", |binder| {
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
        self.draft.operate("copy", |binder| {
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

/// The part of a [`Submission`] that does not depend on types, and so is compiled once.
#[derive(Clone, Debug)]
pub(super) struct Draft<'q> {
    queue: &'q Queue,
    settings: Settings,
}

fn refused(label: &Label, error: crate::Error) -> crate::Error {
    error.reword(|reason| format!("the {label} was refused: {reason}"))
}

impl Draft<'_> {
    #[track_caller]
    pub fn label(&self, what: &'static str) -> Label {
        Label {
            name: self.settings.name.clone(),
            ..Label::here(what)
        }
    }

    #[track_caller]
    fn launch<R, A: Accessors<R>, F: Copy>(
        self,
        descriptor: &'static descriptor::Kernel,
        range: [usize; 3],
        accessors: A,
        closure: F,
    ) -> Result<Event> {
        let mut accessors = Some(accessors);
        self.launch_erased(descriptor, range, &mut |binder| {
            let raw = accessors
                .take()
                .expect("accessors are bound once")
                .bind(binder)?;
            let arguments = Arguments { closure, raw };
            let layout = Layout::new::<Arguments<F, A::Raw>>();
            // SAFETY: that is the value's layout.
            Ok(unsafe { backend::Arguments::copy((&raw const arguments).cast(), layout) })
        })
    }

    #[track_caller]
    fn launch_erased(
        self,
        descriptor: &'static descriptor::Kernel,
        range: [usize; 3],
        bind: &mut dyn FnMut(&mut Binder) -> Result<backend::Arguments>,
    ) -> Result<Event> {
        let label = self.label("kernel");
        let backend = &self.queue.shared.backend;
        let axes = &range[3 - descriptor.dimensions..];
        let mut binder = Binder::new(Some(backend), axes);
        let mut prepare = || {
            let items = volume(axes).ok_or_else(|| {
                error!(
                    LimitExceeded,
                    "the number of work-items in {} overflows",
                    Axes(axes)
                )
            })?;
            check_arguments(descriptor)?;
            let (kernel, sizes) = (Kernel::of(descriptor)?, self.settings.sizes);
            let code = backend.prepare(kernel, &sizes)?;
            let arguments = bind(&mut binder)?;
            if items == 0 {
                return Ok(Work::Nothing);
            }
            let call = Call {
                label: label.clone(),
                kernel,
                code,
                range,
                arguments,
                sizes,
            };
            Ok(Work::Op(Arc::clone(backend), Op::Kernel(call)))
        };
        let work = prepare().map_err(|error| refused(&label, error))?;
        self.submit(label, work, backend.place(), binder)
    }

    /// Submits the operation that `bind` makes, other than a kernel.
    #[track_caller]
    pub fn operate(
        self,
        what: &'static str,
        bind: impl FnOnce(&mut Binder) -> Result<Op>,
    ) -> Result<Event> {
        let label = self.label(what);
        let backend = &self.queue.shared.backend;
        let mut binder = Binder::new(Some(backend), &[]);
        let work = match bind(&mut binder).map_err(|error| refused(&label, error))? {
            op if op.is_empty() => Work::Nothing,
            op => Work::Op(Arc::clone(backend), op),
        };
        self.submit(label, work, backend.place(), binder)
    }

    fn submit(self, label: Label, work: Work, place: Place, binder: Binder) -> Result<Event> {
        self.submit_command(Command {
            label,
            work,
            place,
            uses: binder.finish(),
            after: Vec::new(),
            queue: None,
        })
    }

    /// Submits or records a command, with the events that it waits for.
    #[inline]
    pub fn submit_command(self, mut command: Command) -> Result<Event> {
        let recorder = self.queue.recorder.as_ref();
        for event in &self.settings.after {
            // Recorded commands run in order, so among them events have nothing to add.
            if recorder.is_none() || event.0.is_some() {
                let outcome = event
                    .outcome()
                    .map_err(|error| refused(&command.label, error))?;
                command.after.push(Arc::clone(outcome));
            }
        }
        command.queue = Some(self.queue.shared.id);
        match recorder {
            Some(recorder) => recorder.add(command).map(|()| Event(None)),
            None => Ok(Event(Some(SCHEDULER.submit(command)))),
        }
    }

    pub fn queue(&self) -> &Queue {
        self.queue
    }
}

fn check_arguments(descriptor: &descriptor::Kernel) -> Result<()> {
    // Alignment beyond that of the launch context wastes the bytes between the two.
    let size = descriptor.arguments_size + descriptor.arguments_align.saturating_sub(256);
    if size <= Limits::ARGUMENT_SIZE {
        return Ok(());
    }
    Err(error!(
        LimitExceeded,
        "its captures and accessors take {size} bytes, and the limit is {}; put the data in a buffer",
        Limits::ARGUMENT_SIZE
    ))
}

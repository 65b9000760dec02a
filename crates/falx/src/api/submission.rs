//! Turns a call on a queue into a checked command.

use std::iter;
use std::marker::PhantomData;
use std::sync::Arc;

use falx_image::sections;

use super::accessor::Binder;
use super::event::Event;
use super::launch::{Commands, Launcher};
use super::options::LaunchOption;
use super::options::sealed::{Config, Plain, Settings};
use super::range::Extent;
use crate::backend::{Fill, Label, Op, Transfer};
use crate::error::error;
use crate::graph::{Mode, Place};
use crate::kernel::entry::{Instance, Position};
use crate::runtime::{Command, SCHEDULER, Work};
use crate::{Accessors, Buffer, DeviceCopy, Queue, Range, Result, SingleTask};

/// One command's options, made by [`Queue::with`]. Its methods are the queue's own.
#[derive(Clone, Debug)]
#[must_use = "nothing is submitted until a command such as `parallel_for` is called"]
pub struct Submission<'q, C = Plain> {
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
        F: for<'a> Fn(R::Item<'a>, A::View<'a>) + Copy + Send + Sync + 'static,
    {
        (self.draft).launch(|launcher| launcher.parallel::<C, R, A, F>(range, accessors, kernel))
    }

    /// See [`Queue::single_task`].
    #[track_caller]
    pub fn single_task<A, F>(self, accessors: A, kernel: F) -> Result<Event>
    where
        A: Accessors<SingleTask>,
        F: for<'a> Fn(A::View<'a>) + Copy + Send + Sync + 'static,
    {
        let descriptor = sections::kernel::<Instance<F, SingleTask, A, C>>();
        (self.draft)
            .launch(|launcher| launcher.prepare(descriptor, Extent::of([1; 3]), accessors, kernel))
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
        let mut raw = accessors
            .bind(&mut binder)
            .map_err(|error| refused(&label, error))?;
        let task = move || {
            // SAFETY: the scheduler runs this once, while the command has the elements on the host.
            task(unsafe { A::view(&mut raw, &Position::ONLY) });
            Ok(())
        };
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

pub(super) fn refused(label: &Label, error: crate::Error) -> crate::Error {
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

    /// Submits the commands that `prepare` makes for a kernel, or none of them.
    #[track_caller]
    fn launch(self, prepare: impl FnOnce(Launcher) -> Result<Commands>) -> Result<Event> {
        let (label, queue) = (&self.label("kernel"), self.queue);
        let sizes = self.settings.sizes;
        let (first, sequels) = prepare(Launcher {
            queue,
            label,
            sizes,
            bundle: self.settings.bundle.as_ref(),
        })
        .map_err(|error| refused(label, error))?;
        self.submit_chain(first, sequels)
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

    pub fn submit(self, label: Label, work: Work, place: Place, binder: Binder) -> Result<Event> {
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
    pub fn submit_command(self, command: Command) -> Result<Event> {
        self.submit_chain(command, Vec::new())
    }

    /// The same for a command with sequels, each of which depends on the one before it. No other
    /// thread's command comes between them.
    #[inline]
    pub fn submit_chain(self, mut first: Command, mut sequels: Vec<Command>) -> Result<Event> {
        let Queue {
            shared,
            recorder,
            batch,
        } = self.queue;
        let is_deferred = recorder.is_some() || batch.is_some();
        // Deferred commands run in order, so among them events have nothing to add.
        for event in (self.settings.after.iter()).filter(|event| !is_deferred || event.0.is_some())
        {
            let outcome = (event.outcome()).map_err(|error| refused(&first.label, error))?;
            first.after.push(Arc::clone(outcome));
        }
        for command in iter::once(&mut first).chain(&mut sequels) {
            command.queue = Some(shared.id);
        }
        match (batch, recorder) {
            (Some(batch), _) => batch.lock().extend(iter::once(first).chain(sequels)),
            (None, Some(recorder)) => recorder.add(first, sequels)?,
            (None, None) => return Ok(Event(Some(SCHEDULER.submit_chain(first, sequels)))),
        }
        Ok(Event(None))
    }

    pub fn queue(&self) -> &Queue {
        self.queue
    }
}

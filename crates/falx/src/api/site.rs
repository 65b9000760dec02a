//! Launches the kernel of a parallel iterator, which borrows, and waits for it.

use std::alloc::Layout;
use std::ops::Range;
use std::sync::Arc;

use falx_image::descriptor;
use falx_image::inputs::Inputs;
use falx_image::output::{self, Printed};
use parking_lot::Mutex;

use super::accessor::Binder;
use super::borrowing::Lease;
use super::draft::Draft;
use super::member::Member;
use crate::backend::{
    Arguments, Block, Budget, Call, Kernel, Label, Occasion, Op, Route, Sizes, Transfer,
};
use crate::error::error;
use crate::mirror::{Guests, Phases, Program, Terms};
use crate::runtime::{SCHEDULER, Work, room};
use crate::{Aspect, Error, ErrorKind, Queue, Result};

/// A work-item's stack grows to no more than this. A GPU reserves it for every thread that it can run.
const MOST_STACK: usize = 128 << 10;

/// How much memory of each kind a site is given. It grows when a launch runs out.
#[derive(Clone, Copy)]
pub(crate) struct Room(Sizes);

impl Default for Room {
    fn default() -> Self {
        Self(Sizes {
            heap: Terms::ARENA,
            ..Sizes::default()
        })
    }
}

impl Room {
    /// Returns whether a launch that ended with `error` may now succeed.
    fn grow(&mut self, error: &Error, printed: &[Printed], memory: usize) -> bool {
        let Sizes {
            stack,
            heap,
            output,
            ..
        } = &mut self.0;
        let needed = printed.iter().filter_map(|it| it.size_needed).max();
        match (error.kind(), stack.unwrap_or(Sizes::DEVICE_STACK), needed) {
            (ErrorKind::StackOverflow, size @ ..MOST_STACK, _) => *stack = Some(4 * size),
            (ErrorKind::HeapExhausted, ..) if *heap < memory => *heap *= 8,
            (ErrorKind::LimitExceeded, _, Some(needed)) if *output < output::MAX_SIZE => {
                *output = 2 * needed as usize
            }
            _ => return false,
        }
        true
    }
}

/// One run of a site on a device.
pub(crate) struct SiteLaunch<'a> {
    pub label: &'a Label,
    pub kernel: &'static Kernel,
    pub threads: usize,
    /// How often the kernel runs.
    pub rounds: usize,
    /// Makes its arguments, given the device's address for its results, and the round.
    pub arguments: &'a dyn Fn(usize, usize) -> Arguments,
    /// That of all its results.
    pub layout: Layout,
    /// Some of their bytes, each with the host's address for them.
    pub results: &'a [(Range<usize>, usize)],
    /// Whether a failure is to leave no trace, not even what was printed.
    pub is_tentative: bool,
    /// As [`Terms::hasher`].
    pub hasher: &'static descriptor::Kernel,
}

impl Queue {
    /// The seconds that [`load_site`](Self::load_site) may take, if they can be very many.
    pub(crate) fn time_to_compile(&self, kernel: &'static Kernel) -> f64 {
        self.shared.backend.time_to_compile(kernel)
    }

    /// Loads a site's code, so that its first launch does not have to.
    pub(crate) fn load_site(&self, kernel: &'static Kernel) -> Result<()> {
        kernel.check(self.device().id(), self.device().aspects())?;
        let occasion = Occasion::Ahead { is_guarded: true };
        (self
            .shared
            .backend
            .prepare(kernel, &Sizes::default(), occasion))
        .map(drop)
    }

    /// Runs a site. After an error, the host's data is as it was.
    ///
    /// # Safety
    /// What the arguments borrow is live, and so is the room for the results. The members are those of
    /// the site's plan. If any lends, nothing that the kernel leaves on the host can hold an address.
    pub(crate) unsafe fn run_site(
        &self,
        launch: &SiteLaunch,
        members: &[*mut (dyn Member + 'static)],
        room: &mut Room,
    ) -> Result<()> {
        let (label, backend) = (launch.label, &self.shared.backend);
        self.check_runs_now("parallel iterator")?;
        let mut binder = Binder::new(Some(backend), &[]);
        let mut is_written = false;
        for &member in members {
            // SAFETY: nothing else is using the plan.
            let member = unsafe { &mut *member };
            is_written |= member.is_written();
            member
                .bind(&mut binder)
                .map_err(|error| label.refusal(error))?;
        }
        let (frames, printed) = (falx_heap::stacks::frames(), Arc::default());
        let attempt = Attempt {
            queue: self,
            launch,
            frames: &frames,
            printed: &printed,
        };
        let mut guests = std::mem::take(&mut binder.guests);
        let mut work = |phases: &mut Phases| loop {
            let is_repeatable = !is_written && guests.0.is_empty();
            // SAFETY: by the caller's promise.
            let result =
                unsafe { attempt.run(room.0, std::mem::take(&mut guests), is_repeatable, phases) };
            let memory = self.device().memory();
            match result {
                Err(error) if is_repeatable && room.grow(&error, &printed.lock(), memory) => {}
                result => return result,
            }
        };
        let result = match members {
            [] => SCHEDULER.with_phases(label, backend.place(), work),
            _ => self.in_turn(label, binder, &mut work),
        };
        if result.is_ok() || !launch.is_tentative {
            let printed = std::mem::take(&mut *printed.lock());
            printed
                .iter()
                .for_each(|it| crate::backend::show(it, label, room.0.output));
        }
        result
    }

    /// Does `work` as a command that has the binder's requirements, and waits for it.
    fn in_turn(
        &self,
        label: &Label,
        binder: Binder,
        mut work: &mut dyn FnMut(&mut Phases) -> Result<()>,
    ) -> Result<()> {
        let (address, lease, backend) = (
            &raw mut work as usize,
            Lease::default(),
            &self.shared.backend,
        );
        // SAFETY: the lease ends before this function does.
        let job = lease.guard(Box::new(move |_, phases| unsafe {
            (*(address as *mut &mut dyn FnMut(&mut Phases) -> Result<()>))(phases)
        }));
        let command = Work::Attended(Arc::clone(backend), job);
        Draft::plain(self)
            .submit(label.clone(), command, backend.place(), binder)?
            .wait()
    }
}

struct Attempt<'a> {
    queue: &'a Queue,
    launch: &'a SiteLaunch<'a>,
    frames: &'a Range<usize>,
    printed: &'a Arc<Mutex<Vec<Printed>>>,
}

impl Attempt<'_> {
    /// # Safety
    /// As [`Queue::run_site`]. The members' turn has come.
    unsafe fn run(
        &self,
        sizes: Sizes,
        guests: Guests,
        is_repeatable: bool,
        phases: &mut Phases,
    ) -> Result<()> {
        let (launch, device) = (self.launch, self.queue.device());
        let (backend, refusal) = (&*self.queue.shared.backend, |error| {
            launch.label.refusal(error)
        });
        let allocate = || Budget::allocate(backend, launch.layout);
        let memory = (launch.layout.size() != 0).then(|| room::make(backend, allocate));
        let memory = memory.transpose().map_err(|error| {
            refusal(error.reword(|reason| format!("its results do not fit: {reason}")))
        })?;
        let start = memory
            .as_ref()
            .map_or(launch.layout.align(), |it| it.address());
        let results =
            (launch.results.iter()).map(|(from, to)| (start + from.start..start + from.end, *to));
        let results = Vec::from_iter(results.filter(|it| !it.0.is_empty()));
        let calls = || {
            self.printed.lock().clear();
            let calls =
                (0..launch.rounds).map(|round| self.call((launch.arguments)(start, round), sizes));
            calls.collect::<Result<Vec<_>>>().map_err(refusal)
        };
        let mut first = Some(calls()?);
        let mirrored = launch.kernel.images().and_then(|it| it.mirrored.as_ref());
        // `sim` runs other kernels as closures, but a closure would not see the mirror.
        let mirrored = mirrored.ok_or_else(|| {
            error!(
                KernelNotSupported,
                "the program holds no code for it on {device}; build it with `cargo falx`"
            )
        });
        let program = mirrored.and_then(Program::of).map_err(refusal)?;

        if let Some(call) = first
            .as_mut()
            .filter(|_| !guests.0.is_empty())
            .and_then(Vec::pop)
        {
            // SAFETY: by the caller's promise.
            return unsafe {
                (device.mirror()?).launch(
                    program,
                    call,
                    guests,
                    self.frames,
                    phases,
                    room::clear,
                )?;
                results.into_iter().try_for_each(|(from, to)| {
                    let [from, to] = [from.start, to].map(|it| Block::linear(it, from.len()));
                    backend.run(&Op::Copy(Transfer::new(from, to).along(Route::Down)))
                })
            };
        }
        let has_lost_lines = || {
            self.printed
                .lock()
                .iter()
                .any(|it| it.size_needed.is_some())
        };
        let terms = Terms {
            frames: self.frames,
            arena: sizes.heap,
            hasher: launch.hasher,
            results: &results,
            accept: &|| match is_repeatable && has_lost_lines() {
                true => Err(error!(
                    LimitExceeded,
                    "it printed more than its buffer holds"
                )),
                false => Ok(()),
            },
        };
        let mirror = device.mirror_for_sites()?;
        // SAFETY: by the caller's promise.
        room::make(backend, || unsafe {
            mirror.transact(
                program,
                first.take().map_or_else(calls, Ok)?,
                &terms,
                phases,
            )
        })
    }

    fn call(&self, arguments: Arguments, sizes: Sizes) -> Result<Call> {
        let SiteLaunch {
            label,
            kernel,
            threads,
            ..
        } = *self.launch;
        let (device, backend) = (self.queue.device(), &*self.queue.shared.backend);
        kernel.check(device.id(), device.aspects())?;
        let inputs = Inputs {
            arguments: arguments.bytes(),
            range: [1, 1, threads],
            group_size: [1; 3],
        };
        let code = room::make(backend, || {
            backend.prepare(kernel, &sizes, Occasion::Launch(inputs))
        })?;
        Ok(Call {
            missing_aspects: Aspect::missing_from(device.aspects()),
            withheld: Some(Arc::clone(self.printed)),
            ..Call::new(label, kernel, code, inputs.range, arguments, sizes)
        })
    }
}

//! Decides when each command starts, and on which thread.
//!
//! All state is behind one lock, which is never held while a kernel or the program's code runs. A
//! command goes through these files in order:
//!
//! - [`submit`] adds it to the graph, with the moves that it needs, perhaps as one of [`crowds`].
//! - [`nodes`] counts down what it waits for, and in the end retires it.
//! - [`lanes`] runs it on a host thread, or [`pipelines`] hands it to a device's own queues.
//! - [`waits`] blocks the program until then, unless [`deadlocks`] finds that it would be for ever.
//! - [`queues`] reports a failure that no wait took.

mod bursts;
mod crowds;
mod deadlocks;
mod lanes;
mod nodes;
mod pipelines;
mod queues;
mod submit;
mod waits;

use std::mem;
use std::ops::{Deref, DerefMut};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use rustc_hash::FxHashMap;
use slab::Slab;
use smallvec::SmallVec;

use super::sync::{self, Condvar, Mutex, MutexGuard, ThreadId};
use crate::graph::NodeId;
use crate::runtime::trace::Trace;
use crate::runtime::{Command, QueueId};
use crowds::Crowd;
use lanes::{LANES, Lane};
use nodes::Node;
use pipelines::Pipeline;
use queues::Queue;
use waits::Waiter;

pub(crate) struct Scheduler {
    state: Mutex<State>,
    /// Wakes threads whose wait is over.
    progress: Condvar,
    /// Cuts short the nap of a thread of each lane.
    alarms: [Condvar; LANES],
    /// Set when a thread of the program has polled the devices, so that the poller need not.
    polled: AtomicBool,
    /// How many threads are disposing of [`Leftover`]s.
    freeing: AtomicUsize,
}

#[derive(Default)]
struct State {
    /// Every command that has not been retired.
    nodes: Slab<Box<Node>>,
    /// How many commands and queues there have been.
    serial: u64,
    queues: FxHashMap<QueueId, Queue>,
    crowds: Vec<Crowd>,
    lanes: [Lane; LANES],
    pipelines: Vec<Pipeline>,
    has_poller: bool,
    waiters: Slab<Waiter>,
    /// Whether a wait has ended since the waiters were last woken.
    wait_ended: bool,
    /// Host accessors and running host tasks, with the threads that alone can finish them.
    holders: Vec<(ThreadId, NodeId)>,
    /// Nodes that have something to do next, kept here so that long chains need no recursion.
    agenda: Vec<NodeId>,
    leftovers: SmallVec<[Leftover; 2]>,
    trace: Trace,
}

/// What has to wait until the lock is free, because it is slow or runs the program's code.
enum Leftover {
    /// A retired node, which may be the last owner of a buffer.
    Node(Box<Node>),
    Call(Box<dyn FnOnce() + Send>),
}

impl Scheduler {
    pub(super) fn new(trace: Trace) -> Self {
        Self {
            state: Mutex::new(State {
                trace,
                ..State::default()
            }),
            progress: Condvar::new(),
            alarms: [(); LANES].map(|()| Condvar::new()),
            polled: AtomicBool::new(false),
            freeing: AtomicUsize::new(0),
        }
    }

    /// Waits, for a moment at most, until commands that have been seen to finish have let go of
    /// their buffers. The thread that retires one does that only after it has given up the lock.
    pub fn let_memory_settle(&'static self) {
        drop(self.lock());
        let start = std::time::Instant::now();
        while self.freeing.load(Acquire) > 0 && start.elapsed() < Duration::from_secs(1) {
            std::thread::yield_now();
        }
    }

    fn lock(&'static self) -> Locked {
        Locked {
            scheduler: self,
            state: Some(sync::lock(&self.state)),
        }
    }
}

/// The locked state. Whoever changes it need wake nobody: that happens as the lock is given up, by
/// which time the thread has often taken the new work itself.
struct Locked {
    scheduler: &'static Scheduler,
    state: Option<MutexGuard<'static, State>>,
}

impl Locked {
    fn wake_others(&mut self) {
        if mem::take(&mut self.wait_ended) {
            self.scheduler.progress.notify_all();
        }
        self.staff_lanes();
        self.staff_pipelines();
    }

    /// Gives up the lock while `body` runs.
    fn unlocked<T>(self, body: impl FnOnce() -> T) -> (Self, T) {
        let scheduler = self.scheduler;
        drop(self);
        let value = body();
        (scheduler.lock(), value)
    }

    /// Gives up the lock until `condition` is signalled or `limit` has passed, or less.
    fn sleep(mut self, condition: &Condvar, limit: Option<Duration>) -> Self {
        if !self.leftovers.is_empty() {
            return self.unlocked(|| ()).0;
        }
        self.wake_others();
        self.state = (self.state.take()).map(|state| sync::wait(condition, state, limit));
        self
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        self.wake_others();
        let leftovers = mem::take(&mut self.leftovers);
        if leftovers.is_empty() {
            return;
        }
        self.scheduler.freeing.fetch_add(1, Relaxed);
        self.state = None;
        for leftover in leftovers {
            // The hook has printed a panic in a handler, a waker or a destructor. It must not take
            // a thread of the scheduler with it.
            _ = catch_unwind(AssertUnwindSafe(|| match leftover {
                Leftover::Node(node) => drop(node),
                Leftover::Call(call) => call(),
            }));
        }
        self.scheduler.freeing.fetch_sub(1, Release);
    }
}

impl Deref for Locked {
    type Target = State;

    fn deref(&self) -> &State {
        self.state.as_ref().expect("the lock is held")
    }
}

impl DerefMut for Locked {
    fn deref_mut(&mut self) -> &mut State {
        self.state.as_mut().expect("the lock is held")
    }
}

impl State {
    fn command(&self, node: NodeId) -> &Command {
        &self.nodes[node.0].command
    }

    fn later(&mut self, call: impl FnOnce() + Send + 'static) {
        self.leftovers.push(Leftover::Call(Box::new(call)));
    }
}

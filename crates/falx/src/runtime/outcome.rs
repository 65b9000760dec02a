//! What became of a command.

use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use super::{QueueId, process};
use crate::backend::Span;
use crate::graph::NodeId;
use crate::{Error, Result};

/// All that is left of a command once it is retired, and only while an event refers to it.
#[derive(Debug)]
pub(crate) struct Outcome {
    /// Names the command only until `end` is set.
    pub node: NodeId,
    /// Counts commands in the order of their submission.
    pub serial: u64,
    pub timed: Option<Box<Timed>>,
    /// Set under the scheduler's lock.
    pub end: OnceLock<End>,
}

/// The times of a command whose queue is timed.
#[derive(Debug)]
pub(crate) struct Timed {
    pub submitted: Instant,
    /// Set before the command's end, if it ran.
    pub span: OnceLock<Span>,
    /// If the command is the last of a batch, the others. They have all ended when it has.
    pub earlier: OnceLock<Vec<Arc<Outcome>>>,
}

#[derive(Debug)]
pub(crate) struct End {
    pub fault: Option<Fault>,
}

impl Outcome {
    pub fn has_ended(&self) -> bool {
        self.end.get().is_some()
    }

    /// Hands the program the command's result, if it has finished.
    pub fn result(&self) -> Option<Result<()>> {
        let fault = self.end.get()?.fault.as_ref();
        Some(fault.map_or(Ok(()), |fault| Err(fault.deliver())))
    }
}

impl Timed {
    pub fn now() -> Box<Self> {
        Box::new(Self {
            submitted: Instant::now(),
            span: OnceLock::new(),
            earlier: OnceLock::new(),
        })
    }

    /// The times of each command of the batch that this one ends, in order.
    pub fn batch(&self) -> impl Iterator<Item = &Self> + Clone {
        let earlier = self.earlier.get().into_iter().flatten();
        (earlier.filter_map(|outcome| outcome.timed.as_deref())).chain([self])
    }
}

/// A failure that a queue has to report. The commands of that queue which it stops share it, so it
/// is reported once however far it spreads.
#[derive(Clone, Debug)]
pub(crate) struct Fault(Arc<Report>);

#[derive(Debug)]
struct Report {
    error: Error,
    queue: Option<QueueId>,
    delivered: AtomicBool,
    /// [`UNSEEN`], [`PRINTED`] or [`SEEN`]. Every queue that the failure spreads to shares this.
    notice: Arc<AtomicU8>,
}

const UNSEEN: u8 = 0;
/// Only standard error has had the failure.
const PRINTED: u8 = 1;
/// A wait, a read or a handler has given the program the failure.
const SEEN: u8 = 2;

/// How many failures are [`PRINTED`].
static UNHANDLED: AtomicUsize = AtomicUsize::new(0);

/// How many failures have been printed, and never given to the program.
pub(super) fn unhandled() -> usize {
    UNHANDLED.load(Relaxed)
}

pub(super) fn forget_unhandled() {
    UNHANDLED.store(0, Relaxed);
}

impl Fault {
    /// A failure that no queue has yet.
    pub fn new(error: Error) -> Self {
        Self::with(error, None, Arc::new(AtomicU8::new(UNSEEN)))
    }

    /// The same failure, for `queue` to report.
    pub fn for_queue(&self, queue: Option<QueueId>) -> Self {
        Self::with(self.0.error.clone(), queue, Arc::clone(&self.0.notice))
    }

    fn with(error: Error, queue: Option<QueueId>, notice: Arc<AtomicU8>) -> Self {
        Self(Arc::new(Report {
            error,
            queue,
            delivered: AtomicBool::new(false),
            notice,
        }))
    }

    pub fn error(&self) -> &Error {
        &self.0.error
    }

    pub fn queue(&self) -> Option<QueueId> {
        self.0.queue
    }

    pub fn is_delivered(&self) -> bool {
        self.0.delivered.load(Relaxed)
    }

    /// Whether a wait, a read or a handler has given the program the failure.
    pub fn is_seen(&self) -> bool {
        self.0.notice.load(Relaxed) == SEEN
    }

    /// The error, which the program is about to be given.
    pub fn deliver(&self) -> Error {
        self.0.delivered.store(true, Relaxed);
        if self.0.notice.swap(SEEN, Relaxed) == PRINTED {
            // A forked child does not count what its parent printed.
            _ = UNHANDLED.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
        }
        self.0.error.clone()
    }

    /// Prints the failure. The process then fails, unless the program is given the error after all.
    /// `thread` made the queue. Under a test harness, its name is the test's.
    pub fn print(&self, thread: Option<&str>) {
        self.0.delivered.store(true, Relaxed);
        // Counting first keeps a delivery on another thread from finding nothing to take back.
        UNHANDLED.fetch_add(1, Relaxed);
        if (self
            .0
            .notice
            .compare_exchange(UNSEEN, PRINTED, Relaxed, Relaxed))
        .is_err()
        {
            UNHANDLED.fetch_sub(1, Relaxed);
        }
        let place = thread.map(|name| format!(" on a queue of thread '{name}'"));
        let (place, error) = (place.unwrap_or_default(), self.error());
        process::announce(format_args!(
            "nothing waited for this failure{place}: {error}"
        ));
    }

    /// The fault of a new command that depends on this one. If the program has already been told of
    /// the failure, it is news that more work was lost to it.
    pub fn renewed(self) -> Self {
        match (self.is_delivered(), self.0.notice.load(Relaxed)) {
            (false, _) => self,
            (true, SEEN) => Self::new(self.0.error.clone()),
            (true, _) => self.for_queue(None),
        }
    }
}

impl PartialEq for Fault {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

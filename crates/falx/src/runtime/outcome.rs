//! What became of a command.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use super::QueueId;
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
    /// Set if the command is timed.
    pub submitted: Option<Instant>,
    /// Set under the scheduler's lock.
    pub end: OnceLock<End>,
}

#[derive(Debug)]
pub(crate) struct End {
    pub fault: Option<Fault>,
    pub span: Option<Span>,
}

impl Outcome {
    /// Hands the program the command's result, if it has finished.
    pub fn result(&self) -> Option<Result<()>> {
        let fault = self.end.get()?.fault.as_ref();
        Some(fault.map_or(Ok(()), |fault| Err(fault.deliver())))
    }
}

/// A failure that a queue owes the program a report of. The commands of that queue which it stops
/// share it, so it is reported once however far it spreads.
#[derive(Clone, Debug)]
pub(crate) struct Fault(Arc<Debt>);

#[derive(Debug)]
struct Debt {
    error: Error,
    queue: Option<QueueId>,
    delivered: AtomicBool,
}

impl Fault {
    pub fn new(error: Error, queue: Option<QueueId>) -> Self {
        Self(Arc::new(Debt {
            error,
            queue,
            delivered: AtomicBool::new(false),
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

    /// The error, which the program is about to be given.
    pub fn deliver(&self) -> Error {
        self.0.delivered.store(true, Relaxed);
        self.0.error.clone()
    }

    /// The fault of a new command that depends on this one. If the program has already been told of
    /// the failure, it is news that more work was lost to it.
    pub fn renewed(self) -> Self {
        if self.is_delivered() {
            Self::new(self.0.error.clone(), None)
        } else {
            self
        }
    }
}

impl PartialEq for Fault {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

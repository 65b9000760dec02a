//! Runs the task graph: owns buffers' memory, and starts each command when its turn comes.

mod command;
mod outcome;
mod process;
mod scheduler;
mod storage;
mod sync;
#[cfg(test)]
pub(crate) mod tests;
mod trace;

use std::sync::LazyLock;

pub(crate) use command::{Command, Job, QueueId, QueueSettings, Use, Uses, Work};
pub(crate) use outcome::{Fault, Outcome};
pub(crate) use process::finish_at_exit;
pub(crate) use storage::Storage;

use scheduler::Scheduler;

/// One graph orders every queue and device of the process, because any of them may share a buffer.
pub(crate) static SCHEDULER: LazyLock<Scheduler> = LazyLock::new(|| {
    crate::backend::host::panics::install_hook();
    process::watch_forks();
    Scheduler::new(trace::Trace::from_environment())
});

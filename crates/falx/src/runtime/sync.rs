//! Every primitive that the scheduler synchronises with, so that tests can swap in a model checker's.

use std::thread;
pub(super) use std::thread::{ThreadId, sleep};
use std::time::Duration;

pub(super) use parking_lot::{Condvar, Mutex, MutexGuard};

/// How many naps a thread with nothing to do takes before it ends.
pub(super) const NAPS: u32 = 100;

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock()
}

pub(super) fn wait<'a, T>(
    condition: &Condvar,
    mut guard: MutexGuard<'a, T>,
    limit: Option<Duration>,
) -> MutexGuard<'a, T> {
    match limit {
        Some(limit) => _ = condition.wait_for(&mut guard, limit),
        None => condition.wait(&mut guard),
    }
    guard
}

pub(super) fn current() -> ThreadId {
    thread_local!(static ID: ThreadId = thread::current().id());
    ID.with(|id| *id)
}

/// Starts a thread, and says whether the system allowed it.
pub(super) fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> bool {
    let builder = thread::Builder::new().name(name.into()).stack_size(8 << 20);
    builder.spawn(body).is_ok()
}

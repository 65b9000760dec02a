//! Shares a long pass over memory among the cores.

use std::sync::{LazyLock, Mutex};
use std::thread;

/// A thread is worth starting for this many bytes.
pub(crate) const BYTES_PER_THREAD: usize = 2 << 20;

static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

/// Calls `work` for each of `items`, which stand for `bytes` of memory in all.
pub fn for_each<T: Send>(items: &mut [T], bytes: usize, work: impl Fn(&mut T) + Sync) {
    let threads = (bytes / BYTES_PER_THREAD).clamp(1, *CORES);
    let part = items.len().div_ceil(4 * threads).max(1);
    let parts = Mutex::new(items.chunks_mut(part));
    let next = || parts.lock().ok()?.next();
    let run = || std::iter::from_fn(next).flatten().for_each(&work);
    on_threads(threads, &run);
}

/// This is not generic, because starting a thread is much code.
fn on_threads(threads: usize, run: &(dyn Fn() + Sync)) {
    thread::scope(|scope| {
        for _ in 1..threads {
            // If no thread can be started, this one does all the work.
            _ = thread::Builder::new().spawn_scoped(scope, run);
        }
        run();
    });
}

//! The end of the process. Dropping a queue never blocks, so this is where work that nobody waited
//! for gets to finish, and to report its failures.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::{process, thread};

use super::SCHEDULER;

unsafe extern "C" {
    safe fn atexit(callback: extern "C" fn()) -> c_int;
}

/// The process that owns the work. A forked child has its parent's graph but none of its threads.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// Call after opening a device. Exit handlers run last first, so one is added `again` after a
/// driver has added its own.
pub(crate) fn finish_at_exit(again: bool) {
    extern "C" fn finish() {
        if OWNER.swap(0, Relaxed) == process::id() {
            // The exiting thread has lost its thread-locals by now.
            _ = thread::Builder::new()
                .spawn(|| SCHEDULER.shut_down())
                .map(thread::JoinHandle::join);
        }
    }
    if OWNER.swap(process::id(), Relaxed) == 0 || again {
        atexit(finish);
    }
}

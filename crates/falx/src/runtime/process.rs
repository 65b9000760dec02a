//! Hooks into the end of the process, and into forks.
//!
//! Dropping a queue never blocks, so the end of the process is where work that nobody waited for gets
//! to finish, and where a lost failure becomes a failing exit status.

use std::ffi::c_int;
use std::io::{self, Write};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::{fmt, process, thread};

use parking_lot::Mutex;

use super::scheduler::Caller;
use super::{SCHEDULER, outcome};

/// The exit status of a Rust program that panics.
const FAILED: c_int = 101;

/// The process that answers for the work. A forked child does so only once it has used falx.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// Writes a line on standard error, where a test harness cannot capture and then discard it.
pub(super) fn announce(line: fmt::Arguments) {
    _ = io::stderr().write_all(format!("falx: {line}\n").as_bytes());
}

/// Call after opening a device. Exit handlers run last first, so one is added `again` after a
/// driver has added its own.
pub(crate) fn finish_at_exit(again: bool) {
    if OWNER.swap(process::id(), Relaxed) == 0 || again {
        add_exit_handler();
    }
}

/// Threads that are inside a driver for no command, each with its process.
static ERRANDS: Mutex<Vec<(u32, thread::JoinHandle<()>)>> = Mutex::new(Vec::new());

/// Does `work` on a thread of its own. The process waits for that before it ends, since a driver cannot be
/// unloaded under it.
pub(crate) fn start_errand(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    finish_at_exit(false);
    let thread = thread::Builder::new()
        .name("falx-loader".into())
        .spawn(work)?;
    let mut errands = ERRANDS.lock();
    errands.retain(|it| it.0 != process::id() || !it.1.is_finished());
    errands.push((process::id(), thread));
    Ok(())
}

/// On the main thread, moves that wait before every exit handler. A driver that is still starting or compiling may
/// have added one that would otherwise come first.
pub(crate) fn await_errands_early() {
    if thread::current().name() == Some("main") {
        await_errands_with_thread();
    }
}

extern "C" fn await_errands_with_thread() {
    struct Guard;
    impl Drop for Guard {
        fn drop(&mut self) {
            await_errands();
        }
    }
    thread_local!(static GUARD: Guard = const { Guard });
    _ = GUARD.try_with(|_| ());
}

/// The main thread runs this before `main`, so that it waits even if only other threads use falx.
#[cfg(target_os = "linux")]
#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = await_errands_with_thread;

/// Whether the process is ending, and the system has already killed every other thread. Windows runs
/// destructors and a library's exit handlers only then, and they must wait for nothing.
pub(super) fn is_alone() -> bool {
    #[cfg(windows)]
    {
        #[link(name = "ntdll", kind = "raw-dylib")]
        unsafe extern "system" {
            safe fn RtlDllShutdownInProgress() -> u8;
        }
        RtlDllShutdownInProgress() != 0
    }
    #[cfg(not(windows))]
    false
}

fn await_errands() {
    if is_alone() {
        return;
    }
    let errands = std::mem::take(&mut *ERRANDS.lock());
    for (owner, thread) in errands {
        match owner == process::id() {
            true => _ = thread.join(),
            false => std::mem::forget(thread),
        }
    }
}

/// Makes a forked child answer for its own work, and for none of its parent's failures.
pub(super) fn start_afresh() {
    outcome::forget_unhandled();
    finish_at_exit(false);
}

/// Lets the work end, and says whether the program has lost a failure or a command.
fn finish() -> bool {
    if OWNER.swap(0, Relaxed) != process::id() || is_alone() {
        return false;
    }
    await_errands();
    // The exiting thread has lost its thread-locals by now, and drivers may need theirs.
    let exiting = Caller::current();
    let helper = thread::Builder::new().spawn(move || SCHEDULER.shut_down(exiting));
    let abandoned = match helper {
        Ok(helper) => helper.join().unwrap_or(true),
        Err(_) => SCHEDULER.shut_down(exiting),
    };
    let unhandled = outcome::unhandled();
    if unhandled > 0 {
        let plural = if unhandled == 1 { "" } else { "s" };
        announce(format_args!(
            "the program has failed, because nothing handled {unhandled} failure{plural} above. \
             Wait for the work, or give its queue an `on_failure` handler"
        ));
    }
    abandoned || unhandled > 0
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
unsafe extern "C" {
    safe fn on_exit(handler: extern "C" fn(c_int, usize), argument: usize) -> c_int;
}

/// glibc tells a handler the status, and lets it call `exit` again, which runs the other handlers.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn add_exit_handler() {
    extern "C" fn handler(status: c_int, _: usize) {
        if finish() && status == 0 {
            // SAFETY: glibc supports a call from an exit handler.
            unsafe { libc::exit(FAILED) };
        }
    }
    on_exit(handler, 0);
}

/// Has a forked child end without the exit handlers that it has inherited.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn skip_inherited_handlers() {
    extern "C" fn handler(status: c_int, _: usize) {
        let status = if finish() && status == 0 {
            FAILED
        } else {
            status
        };
        // SAFETY: a null stream means all of them.
        unsafe {
            libc::fflush(std::ptr::null_mut());
            libc::_exit(status)
        }
    }
    on_exit(handler, 0);
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn add_exit_handler() {
    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> c_int;
        safe fn _exit(status: c_int) -> !;
    }
    extern "C" fn handler() {
        if finish() {
            _exit(FAILED);
        }
    }
    atexit(handler);
    // A library that was unloaded would run the handler under the loader's lock, which threads need to end.
    #[cfg(windows)]
    {
        use windows_sys::Win32::System::LibraryLoader as loader;
        let flags =
            loader::GET_MODULE_HANDLE_EX_FLAG_PIN | loader::GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS;
        // SAFETY: with these flags, the name is any address in the library.
        unsafe {
            loader::GetModuleHandleExW(flags, handler as *const u16, &mut std::ptr::null_mut())
        };
    }
}

/// Holds the scheduler's lock across every fork, so that the child gets a graph that is whole.
pub(super) fn watch_forks() {
    #[cfg(unix)]
    {
        use std::cell::Cell;
        use std::mem::ManuallyDrop;

        use super::scheduler::Fork;

        // With no destructor, it can be used by a thread that is ending too.
        thread_local!(static FORK: Cell<Option<ManuallyDrop<Fork>>> = const { Cell::new(None) });
        fn take() -> Option<Fork> {
            FORK.take().map(ManuallyDrop::into_inner)
        }
        extern "C" fn before() {
            FORK.set(SCHEDULER.begin_fork().map(ManuallyDrop::new));
        }
        extern "C" fn in_parent() {
            drop(take());
        }
        extern "C" fn in_child() {
            crate::backend::host::FORK_DEPTH.fetch_add(1, Relaxed);
            if let Some(fork) = take() {
                fork.end_in_child();
            }
            #[cfg(all(target_os = "linux", target_env = "gnu"))]
            if crate::backend::host::EXIT_HANGS_FORKS.load(Relaxed) {
                skip_inherited_handlers();
            }
        }
        // SAFETY: the handlers only take and release a lock, and the child's uses nothing that glibc has not reset.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
    }
}

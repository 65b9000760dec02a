//! Turns errors and panics into a status and a message.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use falx::ErrorKind;

/// How a call ended. After a failure, `falx_last_error` says more. Later versions may add values.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// It succeeded.
    Ok = 0,
    /// A host pointer is null, or a copy's two sides overlap.
    InvalidArgument = 1,
    /// A virtual pointer is null, misaligned, or outside every live block.
    InvalidPointer = 2,
    /// A size overflows, or there are too many blocks.
    LimitExceeded = 3,
    /// The host or the device has no room.
    OutOfMemory = 4,
    /// A kernel, or other Rust code, panicked.
    Panic = 5,
    /// Anything else, such as a device that cannot be used.
    Failed = 6,
}

/// What [`guard`] reports. `?` makes one of a [`falx::Error`].
#[derive(Debug)]
pub struct Failure(Status, String);

impl Failure {
    pub(crate) fn null(argument: &str) -> Self {
        let message = format!("the argument `{argument}` is null");
        Self(Status::InvalidArgument, message)
    }

    pub(crate) fn too_long(bytes: usize) -> Self {
        let message = format!("no array on the host has {bytes} bytes");
        Self(Status::LimitExceeded, message)
    }
}

impl From<falx::Error> for Failure {
    fn from(error: falx::Error) -> Self {
        let status = match error.kind() {
            ErrorKind::OverlappingAccess => Status::InvalidArgument,
            ErrorKind::InvalidPointer => Status::InvalidPointer,
            ErrorKind::LimitExceeded => Status::LimitExceeded,
            ErrorKind::OutOfMemory => Status::OutOfMemory,
            ErrorKind::Panic => Status::Panic,
            _ => Status::Failed,
        };
        Self(status, error.to_string())
    }
}

thread_local! {
    static MESSAGE: RefCell<CString> = RefCell::default();
}

/// Runs the body of a function that C calls, so that no panic leaves it, and keeps the message of a
/// failure for [`falx_last_error`].
pub fn guard(body: impl FnOnce() -> Result<(), Failure>) -> Status {
    let result = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied());
        let message = format!("Rust code panicked: {}", text.unwrap_or("no message"));
        Err(Failure(Status::Panic, message))
    });
    let Err(Failure(status, message)) = result else {
        return Status::Ok;
    };
    // A thread that is ending has nowhere to keep it.
    _ = MESSAGE.try_with(|last| {
        last.replace(CString::new(message.replace('\0', " ")).unwrap_or_default())
    });
    status
}

/// The message of this thread's latest failure, which is valid until its next. It is never null.
#[unsafe(no_mangle)]
pub extern "C" fn falx_last_error() -> *const c_char {
    (MESSAGE.try_with(|last| last.borrow().as_ptr())).unwrap_or(c"".as_ptr())
}

//! LLVM's C API, from the Rust toolchain's own library, which always matches its bitcode.
//! `version.rs` hides the differences between LLVM's versions.
//!
//! Handles borrow their [`Context`], so none outlives it. Two of LLVM's rules are left to the
//! passes: a method that names a kind of value is called only on that kind, and a handle is not used
//! once its value has been erased, its module dropped, or a pipeline run over it.

/// Calls a function of the C API, with the signature that `llvm-sys` declares for it.
macro_rules! llvm {
    ($name:ident($($argument:expr),* $(,)?)) => {{
        static ADDRESS: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
        let address = $crate::llvm::exports::remembered(&ADDRESS, stringify!($name));
        // The branch that is never taken supplies the type, and leaves no symbol to be linked.
        let function = if false {
            let declared: unsafe extern "C" fn($(llvm!(@infer $argument)),*) -> _ = $crate::llvm::sys::$name;
            declared
        } else {
            // SAFETY: the signature is the same in every supported version. Those that differ are
            // called from `version.rs`.
            unsafe { $crate::llvm::exports::function(address) }
        };
        #[allow(clippy::macro_metavars_in_unsafe, unused_unsafe)]
        // SAFETY: handles are live and of the right kind, by the rules of this module.
        unsafe { function($($argument),*) }
    }};
    (@infer $argument:expr) => { _ };
}

/// Declares a copyable handle that borrows a context.
macro_rules! handle {
    ($(#[$doc:meta])* $name:ident($raw:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(transparent)]
        pub struct $name<'c>(pub(super) $raw, std::marker::PhantomData<&'c super::Context>);

        impl $name<'_> {
            pub(super) fn new(raw: $raw) -> Self {
                Self(raw, std::marker::PhantomData)
            }

            #[allow(dead_code, reason = "not every kind of handle can be absent")]
            pub(super) fn maybe(raw: $raw) -> Option<Self> {
                (!raw.is_null()).then(|| Self::new(raw))
            }
        }
    };
}

mod anatomy;
mod attribute;
mod builder;
mod constant;
mod context;
mod debug;
mod exports;
mod function;
mod instruction;
mod library;
mod machine;
mod module;
mod search;
#[cfg(test)]
pub mod testing;
mod types;
mod value;
mod vector;
mod version;

use std::ffi::{CStr, CString, c_char};

pub use anatomy::{Form, Term};
pub use attribute::Place;
pub use builder::Builder;
pub use context::Context;
pub use debug::{LineTable, Metadata};
pub use function::Block;
#[cfg(test)]
pub use library::load_for_tests;
pub use library::{Unloaded, VARIABLE, identity, isolate, load};
pub use llvm_sys::{LLVMAtomicOrdering as Ordering, LLVMOpcode as Opcode, LLVMValueKind as Kind};
pub use llvm_sys::{LLVMIntPredicate as Predicate, LLVMRealPredicate as RealPredicate};
pub use machine::{Emit, Machine};
pub use module::Module;
pub use types::Type;
pub use value::{Exposure, Value};

mod sys {
    pub use llvm_sys::analysis::*;
    pub use llvm_sys::bit_reader::*;
    pub use llvm_sys::bit_writer::*;
    pub use llvm_sys::core::*;
    pub use llvm_sys::debuginfo::*;
    pub use llvm_sys::error::*;
    pub use llvm_sys::error_handling::*;
    pub use llvm_sys::ir_reader::*;
    pub use llvm_sys::linker::*;
    pub use llvm_sys::prelude::*;
    pub use llvm_sys::support::*;
    pub use llvm_sys::target::*;
    pub use llvm_sys::target_machine::*;
    pub use llvm_sys::transforms::pass_builder::*;
    pub use llvm_sys::*;
}

/// What LLVM said when it failed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

pub type Result<T> = std::result::Result<T, Error>;

/// The name of an instruction that needs none.
const UNNAMED: *const c_char = c"".as_ptr();

fn c_string(text: &str) -> CString {
    CString::new(text).expect("names and options hold no NUL")
}

/// Bytes that LLVM owns.
fn bytes<'a>(start: *const c_char, len: usize) -> &'a [u8] {
    if len == 0 {
        return &[];
    }
    // SAFETY: LLVM returned this pair, for an object that the caller borrows.
    unsafe { std::slice::from_raw_parts(start.cast(), len) }
}

/// Copies text that LLVM owns.
fn text(start: *const c_char, len: usize) -> String {
    String::from_utf8_lossy(bytes(start, len)).into_owned()
}

/// Copies a C string.
fn c_text(start: *const c_char) -> String {
    // SAFETY: LLVM passed a terminated string.
    let text = unsafe { CStr::from_ptr(start) };
    text.to_string_lossy().trim_end().to_owned()
}

/// Copies and frees a message.
fn take_message(message: *mut c_char) -> String {
    let text = c_text(message);
    llvm!(LLVMDisposeMessage(message));
    text
}

/// Copies and frees a buffer.
fn take_buffer(buffer: sys::LLVMMemoryBufferRef) -> Vec<u8> {
    let start = llvm!(LLVMGetBufferStart(buffer));
    let copy = bytes(start, llvm!(LLVMGetBufferSize(buffer))).to_vec();
    llvm!(LLVMDisposeMemoryBuffer(buffer));
    copy
}

/// A slice of handles as the array that the C API reads.
fn raw<Handle, Raw>(handles: &[Handle]) -> *mut *mut Raw {
    const { assert!(size_of::<Handle>() == size_of::<*mut Raw>()) };
    handles.as_ptr().cast_mut().cast()
}

//! The owner of types, constants and modules.

use std::cell::RefCell;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr;

use super::{Error, Result, sys, take_message};

/// An LLVM context. It and its handles stay on one thread.
pub struct Context {
    pub(super) raw: sys::LLVMContextRef,
    /// Boxed, because LLVM holds its address.
    errors: Box<RefCell<Vec<String>>>,
    _local: PhantomData<*mut ()>,
}

impl Context {
    pub fn new() -> Self {
        let raw = llvm!(LLVMContextCreate());
        let errors: Box<RefCell<Vec<String>>> = Box::default();
        let sink = ptr::from_ref(&*errors).cast_mut().cast();
        llvm!(LLVMContextSetDiagnosticHandler(
            raw,
            Some(on_diagnostic),
            sink
        ));
        Self {
            raw,
            errors,
            _local: PhantomData,
        }
    }

    /// Forgets the names of local values, which makes reading bitcode faster and text impossible.
    pub fn discard_names(&self) {
        llvm!(LLVMContextSetDiscardValueNames(self.raw, 1));
    }

    /// Fails with the errors that LLVM has reported since the last check, if there are any.
    pub(super) fn check(&self) -> Result<()> {
        match self.errors.take() {
            errors if errors.is_empty() => Ok(()),
            errors => Err(Error(errors.join("; "))),
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        llvm!(LLVMContextDispose(self.raw));
    }
}

extern "C" fn on_diagnostic(info: sys::LLVMDiagnosticInfoRef, sink: *mut c_void) {
    if llvm!(LLVMGetDiagInfoSeverity(info)) == sys::LLVMDiagnosticSeverity::LLVMDSError {
        // SAFETY: `sink` is the `errors` of the context that reports, which is alive.
        let errors = unsafe { &*sink.cast::<RefCell<Vec<String>>>() };
        (errors.borrow_mut()).push(take_message(llvm!(LLVMGetDiagInfoDescription(info))));
    }
}

//! Finding the functions of the library that has been opened.

use std::ptr;
use std::sync::OnceLock;

use libloading::Library;

pub(super) static LIBRARY: OnceLock<Library> = OnceLock::new();

pub(super) fn symbol(name: &str) -> usize {
    let library = LIBRARY.get().expect("LLVM is loaded before it is called");
    // SAFETY: only the address is taken here.
    let symbol = unsafe { library.get::<*const ()>(name.as_bytes()) };
    symbol.expect("LLVM exports its C API").expose_provenance()
}

/// The [`symbol`] `name`, which is kept in `address`. A closure at each call would be compiled hundreds of times.
pub(super) fn remembered(address: &OnceLock<usize>, name: &str) -> usize {
    *address.get_or_init(|| symbol(name))
}

/// # Safety
/// `F` is the type of the function at `address`.
pub(super) unsafe fn function<F: Copy>(address: usize) -> F {
    // SAFETY: by the caller's promise.
    unsafe { std::mem::transmute_copy(&ptr::with_exposed_provenance::<()>(address)) }
}

//! What every target needs done about the intrinsics of work-groups.

use crate::library::{CONVERGENT, OBSERVE};
use crate::llvm::{Module, Value};

/// Keeps the optimizer from copying a barrier, or any call that may lead to one. It takes the mark
/// off again wherever it finds none below.
pub fn mark_convergent(module: &Module<'_>) {
    if !is_convergent(module) {
        return;
    }
    for function in module.definitions() {
        module.context.mark(function, &["convergent"]);
        for call in function.calls() {
            if !call.callee().is_function() {
                module.context.mark(call, &["convergent"]);
            }
        }
    }
}

/// Whether the kernel's work-items ever wait for each other.
pub fn is_convergent(module: &Module<'_>) -> bool {
    (CONVERGENT.iter()).any(|name| !module.calls_to(name).is_empty())
}

/// Drops the announcements of accesses to local memory, which only `sim` checks.
pub fn unobserve(module: &Module<'_>) {
    module.calls_to(OBSERVE).into_iter().for_each(Value::erase);
}

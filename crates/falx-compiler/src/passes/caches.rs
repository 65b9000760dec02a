//! Making caches of the processor's features always miss.
//!
//! Detection itself is a constant "no" on a device. Without the cache in between, LLVM sees that,
//! and removes the code for processors that have more.

use crate::llvm::{Module, Opcode, Ordering, Value};

/// The only mutable statics that `collect` lets through are such caches, and std's own counters.
/// Returns whether any went.
pub fn forget(module: &Module<'_>) -> bool {
    let mut any = false;
    for variable in module.variables() {
        let (false, Some(contents)) = (variable.is_read_only(), variable.initializer()) else {
            continue;
        };
        let Some(accesses) = atomic_accesses(variable) else {
            continue;
        };
        let initial = module.add_constant("initial", contents);
        initial.set_alignment(variable.alignment());
        for access in accesses {
            match access.is(Opcode::LLVMStore) {
                true => access.erase(),
                false => access.set_ordering(Ordering::LLVMAtomicOrderingNotAtomic),
            }
        }
        variable.replace(initial);
        any = true;
    }
    any
}

/// The uses of `address`, if all are atomic loads from it and stores to it.
fn atomic_accesses(address: Value<'_>) -> Option<Vec<Value<'_>>> {
    let mut accesses = Vec::new();
    for user in address.users() {
        match user.opcode()? {
            Opcode::LLVMGetElementPtr => accesses.extend(atomic_accesses(user)?),
            Opcode::LLVMLoad | Opcode::LLVMStore
                if user.is_atomic() && user.address() == Some(address) =>
            {
                accesses.push(user);
            }
            _ => return None,
        }
    }
    Some(accesses)
}

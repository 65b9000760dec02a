//! Showing LLVM what the caches of the processor's features hold.
//!
//! Detection itself is a constant "no" on a device. Once LLVM can see that through the cache in
//! between, it removes the code for processors that have more.

use crate::library;
use crate::llvm::{Module, Opcode, Ordering, Value};

/// The name of a cache that has been dealt with, before its own.
const SETTLED: &str = "falx.settled.";

/// The only mutable statics that an image has of its own are such caches, and std's own counters.
/// Returns whether it found out more about any, and then it may do so again after simplification.
pub fn forget(module: &Module<'_>) -> bool {
    let mut any = false;
    for variable in module.variables() {
        let is_own = !variable.name().starts_with(library::mirror::STATIC);
        let is_open = is_own && !variable.is_read_only() && !variable.name().starts_with(SETTLED);
        let (true, Some(contents)) = (is_open, variable.initializer()) else {
            continue;
        };
        let Some(accesses) = atomic_accesses(variable) else {
            continue;
        };
        let (stores, loads): (Vec<_>, Vec<_>) =
            (accesses.iter().copied()).partition(|it| it.is(Opcode::LLVMStore));
        let stored = stores.first().map(|store| store.operand(0));
        let is_simple = |stored: Value<'_>| {
            stored.is_constant()
                && stores.iter().all(|it| it.operand(0) == stored)
                && loads.iter().all(|it| it.ty() == stored.ty())
                && accesses.iter().all(|it| it.address() == Some(variable))
        };
        if !stored.is_none_or(is_simple) {
            continue;
        }
        let initial = module.add_constant("initial", contents);
        initial.set_alignment(variable.alignment());
        match stored {
            Some(stored) => {
                (loads.into_iter()).for_each(|load| narrow(module, load, stored, initial));
                variable.set_name(&format!("{SETTLED}{}", variable.name()));
            }
            None => {
                (loads.iter())
                    .for_each(|it| it.set_ordering(Ordering::LLVMAtomicOrderingNotAtomic));
                variable.replace(initial);
            }
        }
        any = true;
    }
    any
}

/// Makes the result of `load` a choice between the only two values that it can be. The stores stay,
/// since code may read back what it has just stored.
fn narrow<'c>(module: &Module<'c>, load: Value<'c>, stored: Value<'c>, initial: Value<'c>) {
    let builder = module.context.before(load);
    let loaded = builder.copy(load, &[]);
    let first = builder.load(load.ty(), initial, load.alignment());
    load.replace(builder.select(builder.equal(loaded, stored), stored, first));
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

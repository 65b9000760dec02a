//! Leading all the work-items of a work-group through the same barriers in the code.

use rustc_hash::FxHashSet;

use super::intrinsics::{GROUP_ID, GROUP_SIZE, IS_STOPPED, LOCAL_MEMORY};
use crate::analysis::flow::in_order;
use crate::analysis::graph::closure;
use crate::analysis::lockstep::{self, Lockstep};
use crate::legalize::{barriers, irreducible};
use crate::library::{BARRIER, SUB_GROUP_SIZE};
use crate::llvm::{Block, Module, Opcode, Place, Result, Value};

/// The intrinsics that give all of a work-group the same result.
const SHARED: [&str; 5] = [
    IS_STOPPED,
    GROUP_ID,
    GROUP_SIZE,
    LOCAL_MEMORY,
    SUB_GROUP_SIZE,
];

/// The attribute of a kernel whose barriers have become one.
const IS_LOOP: &str = "falx-one-barrier";

/// Changes `kernel` so that [`lockstep`] succeeds. Its barriers stay where they are if the device
/// `shares_branches` and the work-items are in step already. Otherwise they become one, in a loop.
pub fn bring_into_step<'c>(
    module: &Module<'c>,
    kernel: Value<'c>,
    shares_branches: bool,
) -> Result<()> {
    let waits = kernel.calls().iter().any(|it| it.is_call_to(BARRIER));
    if !waits || kernel.attribute_text(IS_LOOP).is_some() {
        return Ok(());
    }
    if shares_branches {
        module.run_on(kernel, lockstep::NORMALIZE)?;
        if lockstep(module, kernel, true).is_some() {
            return Ok(());
        }
    }
    barriers::into_loop(module, kernel)?;
    kernel.add_attribute(
        Place::Function,
        module.context.text_attribute(IS_LOOP, "true"),
    );
    irreducible::untangle(module, kernel)?;
    module.run_on(kernel, lockstep::NORMALIZE)
}

/// Moves what is the same for a whole work-group to the kernel's start, if it goes into a phi.
///
/// LLVM may compute such a value on each way of a branch. Where the ways meet, it would then seem to depend on which
/// was taken.
pub fn hoist_shared<'c>(module: &Module<'c>, kernel: Value<'c>) -> Result<()> {
    let code = Vec::from_iter(in_order(kernel).into_iter().flat_map(Block::instructions));
    let mut fixed = FxHashSet::default();
    for &it in &code {
        let is_there = |operand: Value<'c>| {
            operand.opcode().is_none() || operand.is_constant() || fixed.contains(&operand)
        };
        let can_move = it.next().is_some() && !it.is(Opcode::LLVMPHI) && !it.is_call_to(IS_STOPPED);
        if can_move && is_shared(it) && it.operands().all(is_there) {
            fixed.insert(it);
        }
    }
    let is_choice =
        |phi: &&Value<'c>| phi.is(Opcode::LLVMPHI) && phi.operands().all(|it| fixed.contains(&it));
    let chosen = code.iter().filter(is_choice).flat_map(|phi| phi.operands());
    let wanted = closure(chosen, |it| it.operands().filter(|it| fixed.contains(it)));
    let start = module.context.before(kernel.blocks()[0].terminator());
    let moved = code
        .iter()
        .filter(|it| wanted.contains(*it) && it.block() != kernel.blocks()[0]);
    Vec::from_iter(moved)
        .into_iter()
        .for_each(|&it| start.take(it));
    module.run_on(kernel, "early-cse")
}

/// Whether an instruction gives a whole work-group one result if its operands agree.
pub fn is_shared(instruction: Value<'_>) -> bool {
    lockstep::is_shared(instruction) || SHARED.iter().any(|name| instruction.is_call_to(name))
}

/// Unless the device `shares_branches`, every choice is taken to differ between work-items, so that
/// one that has ended goes straight to the next barrier.
pub fn lockstep<'m, 'c>(
    module: &'m Module<'c>,
    kernel: Value<'c>,
    shares_branches: bool,
) -> Option<Lockstep<'m, 'c>> {
    let is_shared = |it: Value<'c>| match shares_branches {
        true => is_shared(it),
        false => it.is(Opcode::LLVMBr),
    };
    Lockstep::find(module, kernel, |it| it.is_call_to(BARRIER), is_shared)
}

//! Which of a launch's inputs are worth giving to the driver as constants.
//!
//! With a constant, the driver turns a division into a product, unrolls a loop wholly, and merges the loads of a tile.

use falx_image::inputs::Input;

use super::checks::Checks;
use super::flow::{Flow, Loop};
use super::graph::closure;
use super::{accessors, effects, ranges};
use crate::llvm::{Opcode, Value};

/// Each read of such an input in `entry`, which has 32 or 64 bits. `other` finds the inputs that are not in
/// memory, and `is_local` says whether an address starts in local memory.
pub fn worth_fixing<'c>(
    entry: Value<'c>,
    other: impl Fn(Value<'c>) -> Option<Input>,
    is_local: impl Fn(Value<'c>) -> bool,
) -> Vec<(Value<'c>, Input)> {
    let (flow, checks) = (Flow::of(entry), Checks::of(entry));
    let worthy = |read: Value<'c>| {
        let in_memory = || ranges::input(read, entry.parameter(0), entry.parameter(1));
        let input = other(read).or_else(in_memory)?;
        (matches!(read.ty().scalar_bits(), Some(32 | 64))
            && matters(read, &flow, &checks, &is_local))
        .then_some((read, input))
    };
    entry
        .instructions()
        .into_iter()
        .filter_map(worthy)
        .collect()
}

/// Whether arithmetic on `read` leads to a divisor, to the end of a loop, or to an address in local
/// memory. Anything else costs no more as a parameter than as a constant.
fn matters<'c>(
    read: Value<'c>,
    flow: &Flow<'c>,
    checks: &Checks<'c>,
    is_local: impl Fn(Value<'c>) -> bool,
) -> bool {
    use Opcode::*;
    let carries = |it: &Value<'c>| {
        let is_number = !it.ty().is_pointer() && !it.ty().is_float();
        is_number
            && (effects::is_harmless(*it) || it.is(LLVMPHI) || it.is(LLVMUDiv))
            && !checks.is_doomed(it.block())
    };
    let derived = closure([read], |it| it.users().into_iter().filter(carries));
    derived.into_iter().any(|value| {
        value.users().into_iter().any(|user| match user.opcode() {
            Some(LLVMUDiv | LLVMSDiv | LLVMURem | LLVMSRem) => user.operand(1) == value,
            Some(LLVMBr) => {
                let block = user.block();
                let ends = |around: &Loop<'c>| {
                    block
                        .successors()
                        .iter()
                        .any(|it| !around.blocks.contains(it))
                };
                checks.at(block).is_none() && flow.loops_around(block).last().is_some_and(ends)
            }
            Some(LLVMGetElementPtr) => accessors::origins(user).into_iter().all(&is_local),
            _ => false,
        })
    })
}

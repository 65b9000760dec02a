//! A function's variables, and their places on the explicit stack.

use super::intrinsics::STACK_ALIGNMENT;
use crate::llvm::{Error, Module, Opcode, Result, Value};

/// The `alloca`s of a function.
pub fn all(function: Value<'_>) -> impl Iterator<Item = Value<'_>> {
    let instructions = function.instructions().into_iter();
    instructions.filter(|it| it.is(Opcode::LLVMAlloca))
}

/// The bytes of an `alloca`.
pub fn size<'c>(module: &Module<'c>, variable: Value<'c>) -> Result<u64> {
    let count = (variable.operand(0).as_int())
        .ok_or_else(|| Error("falx has no SPIR-V for a variable of unknown size".into()))?;
    Ok(count * module.size_of(variable.allocated_type()))
}

/// What a recursive function pushes.
pub struct Frame<'c> {
    pub size: u64,
    pub places: Vec<(Value<'c>, Place)>,
}

/// How a variable's address follows from the top of the stack.
#[derive(Clone, Copy)]
pub struct Place {
    /// What is added to the top, and wraps.
    pub offset: u64,
    /// The bits of the sum to keep, if the stack is not aligned well enough.
    pub mask: Option<u64>,
}

impl<'c> Frame<'c> {
    pub fn of(module: &Module<'c>, function: Value<'c>) -> Result<Self> {
        let (mut depth, mut places) = (0, Vec::new());
        for variable in all(function) {
            let alignment = u64::from(variable.alignment());
            let end = depth + size(module, variable)?;
            let end = end.next_multiple_of(alignment.min(STACK_ALIGNMENT));
            let place = Place {
                offset: end.wrapping_neg(),
                mask: (alignment > STACK_ALIGNMENT).then(|| alignment.wrapping_neg()),
            };
            places.push((variable, place));
            depth = end + alignment.saturating_sub(STACK_ALIGNMENT);
        }
        let size = depth.next_multiple_of(STACK_ALIGNMENT);
        Ok(Self { size, places })
    }
}

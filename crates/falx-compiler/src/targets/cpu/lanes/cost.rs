//! Choosing the width, and estimating whether vectors pay. The unit is one simple instruction.

use super::form::{Form, accessed_type};
use crate::analysis::order::Refusal;
use crate::analysis::uniformity::{Divergence, Shape};
use crate::library::BARRIER;
use crate::llvm::{Opcode, Value};

/// How often a loop is taken to go round.
const TRIPS: f32 = 16.0;
/// The estimate is rough, so vectors must seem this much faster.
const MARGIN: f32 = 1.4;
/// The margin for a kernel without loops, which LLVM's own vectorizer may still take.
const FLAT_MARGIN: f32 = 2.0;
/// A branch that depends on the work-item is sometimes mispredicted, and with lanes it makes masks.
const DIVERGENT_BRANCH: f32 = 8.0;
/// Moving a lane's operands out of vectors, and its result in.
const UNPACKING: f32 = 3.0;

/// What makes vectors slow, for telling the user.
#[derive(Clone, Copy)]
enum Cause {
    Memory,
    Scalars,
    Divergence,
}

const CAUSES: [&str; 3] = [
    "neighbouring work-items use memory that is not adjacent",
    "its operations have no vector instructions",
    "neighbouring work-items take different branches",
];

/// What the user is told if vectors would be faster, but not by the margin.
const NO_CAUSE: &str = "vectors would gain too little";

/// The number of lanes, if every instruction has a form and together they are faster than a loop.
pub fn width(divergence: &Divergence<'_, '_>, vector_bits: u32) -> Result<u32, Refusal> {
    let order = &divergence.order;
    let mut doomed = order.doomed.iter().flat_map(|block| block.instructions());
    if doomed.any(|it| it.is_call_to(BARRIER)) {
        return Err("it has a barrier from which it never returns".into());
    }
    let mut all = Vec::new();
    for (place, block) in order.blocks.iter().enumerate() {
        for instruction in block.instructions() {
            all.push((place, instruction, divergence.form(instruction, place)?));
        }
    }
    // Enough lanes to fill a vector with the widest elements that it streams, or with words.
    let streamed = all.iter().filter(|(.., form)| *form == Form::Consecutive);
    let widest = streamed
        .filter_map(|&(_, it, _)| accessed_type(it).scalar_bits())
        .max();
    let width = vector_bits / widest.unwrap_or(32).min(32);
    let lanes = width as f32;

    let (mut as_loop, mut as_vectors, mut blame) = (0.0, 0.0, [0.0; CAUSES.len()]);
    for (place, instruction, form) in all {
        let weight = TRIPS.powi(order.depth(place).min(8) as i32);
        let active = share(divergence, place);
        let is_masked = divergence.is_masked(place);
        let one = scalar(instruction, form);
        let (one, all, cause) = match form {
            Form::Omitted if instruction.is(Opcode::LLVMBr) && divergence.is_divergent(place) => {
                (DIVERGENT_BRANCH, DIVERGENT_BRANCH, Cause::Divergence)
            }
            Form::Omitted | Form::Variable => continue,
            // A plain loop over work-items would also do these once, before it starts.
            Form::Once if place == 0 => continue,
            Form::Once | Form::First => (one, one, Cause::Divergence),
            Form::Consecutive if is_masked => (one, 4.0, Cause::Divergence),
            Form::Consecutive => (
                one,
                registers(instruction, width, vector_bits),
                Cause::Memory,
            ),
            Form::Scattered | Form::EachLane => {
                let overhead = match (
                    is_masked,
                    instruction.address().map(|it| divergence.shape(it)),
                ) {
                    (true, _) => 2.0 * UNPACKING * active,
                    (false, Some(Shape::Linear(_))) => 1.0,
                    (false, _) => UNPACKING,
                };
                let cause = instruction
                    .address()
                    .map_or(Cause::Scalars, |_| Cause::Memory);
                (one, lanes * (one * active + overhead), cause)
            }
            Form::Vector | Form::Intrinsic(_) if is_emulated(instruction) => {
                (one, lanes * (one + UNPACKING), Cause::Scalars)
            }
            Form::Vector | Form::Intrinsic(_) => {
                let parts = registers(instruction, width, vector_bits);
                match instruction.is(Opcode::LLVMMul) && bits(instruction) == 64 {
                    true => (one, parts * 6.0, Cause::Scalars),
                    false => (one, parts * one.max(0.5), Cause::Divergence),
                }
            }
        };
        as_loop += weight * active * lanes * one;
        as_vectors += weight * all;
        blame[cause as usize] += weight * (all - active * lanes * one / MARGIN).max(0.0);
    }
    let margin = if order.loops.is_empty() {
        FLAT_MARGIN
    } else {
        MARGIN
    };
    if as_vectors * margin <= as_loop {
        return Ok(width);
    }
    let worst = (blame.iter().zip(CAUSES)).max_by(|a, b| a.0.total_cmp(b.0));
    let worst = worst.filter(|it| *it.0 > 0.0);
    Err(worst.map_or(NO_CAUSE, |it| it.1).into())
}

/// The share of lanes that run a block: the more places they may be waiting at, the smaller. All
/// that is after the block's loop counts as one place.
fn share(divergence: &Divergence<'_, '_>, place: usize) -> f32 {
    let latch = divergence.order.latches(place).min().unwrap_or(usize::MAX);
    let waiting = &divergence.waiting[place];
    let near = waiting.range(..=latch).count();
    1.0 / (1 + near + usize::from(near < waiting.len())) as f32
}

fn scalar(instruction: Value<'_>, form: Form) -> f32 {
    use Opcode::*;
    match instruction.opcode() {
        Some(LLVMGetElementPtr | LLVMBitCast | LLVMFreeze | LLVMExtractValue | LLVMInsertValue) => {
            0.0
        }
        Some(LLVMTrunc | LLVMZExt | LLVMPtrToInt | LLVMIntToPtr) => 0.0,
        Some(LLVMFDiv | LLVMUDiv | LLVMSDiv | LLVMURem | LLVMSRem) => 8.0,
        Some(LLVMFRem | LLVMAtomicRMW | LLVMAtomicCmpXchg) => 30.0,
        Some(LLVMCall) if instruction.callee().name().starts_with("llvm.mem") => 2.0,
        Some(LLVMCall) if form == Form::EachLane || instruction.is_call_to(BARRIER) => 30.0,
        Some(LLVMCall) if instruction.callee().name().starts_with("llvm.sqrt") => 8.0,
        Some(LLVMCall) if instruction.callee().name().starts_with("llvm.fpto") => 5.0,
        _ => 1.0,
    }
}

/// The bits of the widest scalar that an instruction computes with.
fn bits(instruction: Value<'_>) -> u32 {
    let values = instruction.operands().chain([instruction]);
    let types = values.map(Value::ty).filter(|ty| !ty.is_pointer());
    types.filter_map(|ty| ty.scalar_bits()).max().unwrap_or(64)
}

fn registers(instruction: Value<'_>, width: u32, vector_bits: u32) -> f32 {
    (bits(instruction) * width).div_ceil(vector_bits) as f32
}

/// Whether the code generator takes the vectors of this operation apart.
fn is_emulated(instruction: Value<'_>) -> bool {
    use Opcode::*;
    let bits = bits(instruction);
    let is_long = |value: Value<'_>| value.ty().scalar_bits() == Some(64);
    match instruction.opcode() {
        _ if bits > 64 => true,
        Some(LLVMUDiv | LLVMSDiv | LLVMURem | LLVMSRem) => {
            bits == 64 || !instruction.operand(1).is_constant()
        }
        Some(LLVMSIToFP | LLVMUIToFP) => is_long(instruction.operand(0)),
        Some(LLVMFPToSI | LLVMFPToUI) => is_long(instruction),
        Some(LLVMFRem) => true,
        Some(LLVMCall) => {
            let name = instruction.callee().name();
            (name.starts_with("llvm.fpto") && is_long(instruction))
                || (bits == 64 && name.contains("mul.with.overflow"))
        }
        _ => false,
    }
}

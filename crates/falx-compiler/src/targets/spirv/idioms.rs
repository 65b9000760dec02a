//! Where NVIDIA's driver might find an idiom that it then gets wrong.
//!
//! Whether it does depends on the pipeline's constants, so all such places are
//! [disguised](falx_image::vulkan::Setting::Disguises).

use std::iter::successors;

use rustc_hash::FxHashSet;

use crate::analysis::flow::Flow;
use crate::analysis::graph::closure;
use crate::library::CONVERGENT;
use crate::llvm::{Block, Module, Opcode, Value};

/// The branches whose conditions have to be disguised, and the other instructions whose results have to be.
pub fn of<'c>(module: &Module<'c>) -> FxHashSet<Value<'c>> {
    let code = module.instructions();
    let factors = origins(code.iter().flat_map(|&it| factors(module, it)));
    let indices = origins(code.iter().flat_map(|&it| indices_into_variable(it)));
    let branches = module.definitions().into_iter().flat_map(choices);
    (branches.map(Block::terminator))
        .chain(factors.filter(|&it| may_be_lowest_bit(it)))
        .chain(indices.filter(|&it| is_wide_choice(it)))
        .collect()
}

/// The integers that `values` are computed from without a load, themselves included. With the right constants, any
/// step between may vanish.
fn origins<'c>(values: impl Iterator<Item = Value<'c>>) -> impl Iterator<Item = Value<'c>> {
    let is_computed =
        |it: &Value<'c>| !it.is_constant() && it.opcode().is_some() && it.ty().int_bits() > Some(1);
    closure(values.filter(is_computed), |it| {
        // What a vote or a shuffle gives comes from other work-items.
        let is_own = !CONVERGENT.iter().any(|name| it.is_call_to(name));
        it.operands().filter(move |it| is_own && is_computed(it))
    })
    .into_iter()
}

/// The driver makes a choice of a product with the lowest bit of a number, and misreads that bit if the number has 64.
fn may_be_lowest_bit(it: Value<'_>) -> bool {
    match it.opcode() {
        Some(Opcode::LLVMAnd) => !it.operand(1).is_constant() || it.operand(1).as_int() == Some(1),
        Some(Opcode::LLVMURem | Opcode::LLVMSRem) => !it.operand(1).is_constant(),
        // This is a remainder too, if the product has a quotient.
        Some(Opcode::LLVMSub) => it.operand(1).is(Opcode::LLVMMul),
        _ => false,
    }
}

/// The operands that a shader may multiply by, as it does by an index and by the byte that it fills memory with.
fn factors<'c>(module: &Module<'c>, it: Value<'c>) -> impl Iterator<Item = Value<'c>> {
    let multiplies = match it.opcode() {
        Some(Opcode::LLVMGetElementPtr) => {
            it.operands().len() > 2 || !module.size_of(it.indexed_type()).is_power_of_two()
        }
        Some(Opcode::LLVMCall) => {
            let callee = it.callee();
            callee.name().starts_with("llvm.memset")
                || callee.name().contains("mul.")
                || !callee.is_declaration() && !callee.has_attribute("noreturn")
        }
        other => other == Some(Opcode::LLVMMul),
    };
    it.operands().filter(move |_| multiplies)
}

/// Such a choice has a disguised condition, so the driver also sees the values that it cannot have. If one of those is
/// a negative index into an array in registers, it writes the wrong element.
fn is_wide_choice(it: Value<'_>) -> bool {
    let is_intrinsic = it.is(Opcode::LLVMCall) && it.callee().is_llvm_intrinsic();
    it.ty().int_bits() == Some(64) && (it.is(Opcode::LLVMSelect) || is_intrinsic)
}

fn indices_into_variable(it: Value<'_>) -> impl Iterator<Item = Value<'_>> {
    let mut starts = successors(Some(it), |it| {
        it.is(Opcode::LLVMGetElementPtr).then(|| it.operand(0))
    });
    let is_index = it.is(Opcode::LLVMGetElementPtr) && starts.any(|it| it.is(Opcode::LLVMAlloca));
    it.operands().skip(1).filter(move |_| is_index)
}

/// The blocks whose branches may become choices between 64-bit values, and then saturating subtractions. Those that
/// leave a loop or lead to a failure cannot.
fn choices(function: Value<'_>) -> FxHashSet<Block<'_>> {
    let (flow, mut found) = (Flow::of(function), FxHashSet::default());
    let is_wide = |phi: Value<'_>| phi.ty().scalar().int_bits() >= Some(64);
    for &join in &flow.blocks {
        if !join.phis().into_iter().any(is_wide) || flow.loop_at(join).is_some() {
            continue;
        }
        let end = flow.dominator(join).and_then(|it| flow.dominator(it));
        for last in join.predecessors() {
            let way = successors(Some(last), |&it| flow.dominator(it));
            found.extend(way.take_while(|&it| Some(it) != end));
        }
    }
    found.retain(|&block| {
        let (ways, innermost) = (block.successors(), flow.loops_around(block).last());
        let goes_on = |it: &Block<'_>| {
            !it.terminator().is(Opcode::LLVMUnreachable)
                && innermost.is_none_or(|around| around.blocks.contains(it))
        };
        ways.len() == 2 && ways.iter().all(goes_on)
    });
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::llvm::testing::{value, with_module};

    const KERNEL: &str = "
        define i64 @kernel(i64 %a, i64 %b, i1 %first, i1 %fails) {
        entry:
          br i1 %first, label %loop, label %end
        loop:
          %count = phi i64 [0, %entry], [%next, %join]
          %is_more = icmp ugt i64 %a, %count
          br i1 %is_more, label %check, label %join
        check:
          br i1 %fails, label %failure, label %more
        more:
          %rest = sub i64 %a, %count
          br label %join
        join:
          %chosen = phi i64 [%rest, %more], [0, %loop]
          %next = add i64 %count, %chosen
          %again = icmp ult i64 %next, %b
          br i1 %again, label %loop, label %end
        failure:
          unreachable
        end:
          ret i64 %a
        }";

    #[test]
    fn only_the_branch_that_chooses_is_found() {
        with_module(KERNEL, |module| {
            let kernel = module.function("kernel").unwrap();
            let expected = value(kernel, "is_more").block().terminator();
            assert!(of(module).into_iter().eq([expected]));
        });
    }

    #[test]
    fn only_factors_that_may_be_one_bit_and_chosen_indices_are_found() {
        let text = "
            declare i64 @llvm.umin.i64(i64, i64)
            define void @kernel(i64 %id, i64 %len, i32 %stride, ptr %start) {
              %rest = urem i64 %id, %len
              %least = call i64 @llvm.umin.i64(i64 %rest, i64 15)
              %small = trunc i64 %least to i32
              %row = mul i32 %small, %stride
              %odd = and i64 %id, 1
              %triple = getelementptr [3 x float], ptr %start, i64 %odd
              %wrapped = urem i64 %len, %id
              %single = getelementptr float, ptr %start, i64 %wrapped
              %low = and i64 %id, 3
              %product = mul i64 %low, %len
              %array = alloca [8 x i32]
              %clamped = call i64 @llvm.umin.i64(i64 %id, i64 7)
              %element = getelementptr i32, ptr %array, i64 %clamped
              ret void
            }";
        with_module(text, |module| {
            let expected =
                ["rest", "odd", "clamped"].map(|it| value(module.function("kernel").unwrap(), it));
            assert!(of(module) == FxHashSet::from_iter(expected));
        });
    }
}

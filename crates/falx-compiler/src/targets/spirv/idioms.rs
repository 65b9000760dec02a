//! Where NVIDIA's driver might find an idiom that it then gets wrong.
//!
//! Whether it does depends on the pipeline's constants, so all such places are
//! [disguised](falx_image::vulkan::Setting::Disguises).

use std::iter::successors;

use rustc_hash::FxHashSet;

use crate::analysis::flow::Flow;
use crate::analysis::graph::closure;
use crate::llvm::{Block, Module, Opcode, Value};

/// The branches whose conditions have to be disguised, and the other instructions whose results have to be.
pub fn of<'c>(module: &Module<'c>) -> FxHashSet<Value<'c>> {
    let factors = module
        .instructions()
        .into_iter()
        .filter(|&it| may_be_lowest_bit(it) && is_factor(module, it));
    let branches = module
        .definitions()
        .into_iter()
        .flat_map(choices)
        .map(Block::terminator);
    branches.chain(factors).collect()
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

/// Whether a shader may multiply by `value`, as it does by an index and by the byte that it fills memory with.
fn is_factor<'c>(module: &Module<'c>, value: Value<'c>) -> bool {
    use Opcode::*;
    let is_cast = |it: &Value<'_>| {
        matches!(
            it.opcode(),
            Some(LLVMTrunc | LLVMZExt | LLVMSExt | LLVMFreeze)
        )
    };
    let copies = closure([value], |it| it.users().into_iter().filter(is_cast));
    let multiplies = |user: Value<'c>| match user.opcode() {
        Some(LLVMGetElementPtr) => {
            user.operands().len() > 2 || !module.size_of(user.indexed_type()).is_power_of_two()
        }
        Some(LLVMCall) => {
            user.callee().name().starts_with("llvm.memset") || user.callee().name().contains("mul.")
        }
        other => other == Some(LLVMMul),
    };
    value.ty().int_bits() > Some(1) && copies.into_iter().flat_map(Value::users).any(multiplies)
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
    fn only_a_factor_that_may_be_one_bit_is_found() {
        let text = "
            define void @kernel(i64 %id, i64 %len, i32 %stride, ptr %start) {
              %rest = urem i64 %id, %len
              %small = trunc i64 %rest to i32
              %row = mul i32 %small, %stride
              %odd = and i64 %id, 1
              %triple = getelementptr [3 x float], ptr %start, i64 %odd
              %wrapped = urem i64 %len, %id
              %single = getelementptr float, ptr %start, i64 %wrapped
              %low = and i64 %id, 3
              %product = mul i64 %low, %len
              ret void
            }";
        with_module(text, |module| {
            let expected = ["rest", "odd"].map(|it| value(module.function("kernel").unwrap(), it));
            assert!(of(module) == FxHashSet::from_iter(expected));
        });
    }
}

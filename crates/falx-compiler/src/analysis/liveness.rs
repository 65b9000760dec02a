//! Which values are still needed after a call.

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::flow::in_order;
use crate::llvm::{Block, Kind, Opcode, Value};

type Live<'c> = IndexSet<Value<'c>, FxBuildHasher>;

/// For each call in `function` that is `wanted`, the earlier values that are used after it.
/// Variables are left out, since their addresses can be found again.
pub fn across<'c>(
    function: Value<'c>,
    wanted: impl Fn(Value<'c>) -> bool,
) -> IndexMap<Value<'c>, Vec<Value<'c>>> {
    let wanted = |it: Value<'c>| it.is(Opcode::LLVMCall) && wanted(it);
    let blocks = in_order(function);
    let mut at_start: FxHashMap<Block<'c>, Live<'c>> = FxHashMap::default();
    let mut calls = IndexMap::new();
    let mut has_grown = function.instructions().into_iter().any(wanted);
    while std::mem::take(&mut has_grown) {
        for &block in blocks.iter().rev() {
            let successors = block.successors();
            let mut live: Live<'c> = successors
                .iter()
                .filter_map(|next| at_start.get(next))
                .flatten()
                .copied()
                .collect();
            live.extend(
                handed_over(block)
                    .into_iter()
                    .map(|(value, _)| value)
                    .filter(|&it| is_computed(it)),
            );
            for instruction in Vec::from_iter(block.instructions()).into_iter().rev() {
                live.swap_remove(&instruction);
                if wanted(instruction) {
                    calls.insert(instruction, live.iter().copied().collect());
                }
                if !instruction.is(Opcode::LLVMPHI) {
                    live.extend(instruction.operands().filter(|&it| is_computed(it)));
                }
            }
            let count = live.len();
            has_grown |= at_start
                .insert(block, live)
                .is_none_or(|old| old.len() < count);
        }
    }
    calls
}

fn is_computed(value: Value<'_>) -> bool {
    matches!(
        value.kind(),
        Kind::LLVMArgumentValueKind | Kind::LLVMInstructionValueKind
    ) && !value.is(Opcode::LLVMAlloca)
}

/// The values that `block` gives to the phis after it, each with its phi.
pub fn handed_over(block: Block<'_>) -> Vec<(Value<'_>, Value<'_>)> {
    let successors = IndexSet::<_>::from_iter(block.successors());
    let phis = successors.into_iter().flat_map(Block::phis);
    phis.map(|phi| (phi.incoming_from(block), phi)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::llvm::testing::{value, with_module};

    const LOOP: &str = "
        declare void @pause()
        define void @count(i32 %end, i32 %start) {
        entry:
          %variable = alloca i32
          br label %loop
        loop:
          %count = phi i32 [%start, %entry], [%next, %loop]
          %next = add i32 %count, 1
          %is_last = icmp eq i32 %next, %end
          call void @pause()
          store i32 0, ptr %variable
          br i1 %is_last, label %done, label %loop
        done:
          ret void
        }";

    #[test]
    fn what_the_next_round_needs_outlives_a_call() {
        with_module(LOOP, |module| {
            let function = module.function("count").unwrap();
            let live = across(function, |_| true).swap_remove_index(0).unwrap().1;
            let [next, is_last] = ["next", "is_last"].map(|name| value(function, name));
            let expected = IndexSet::from([function.parameter(0), next, is_last]);
            assert_eq!(IndexSet::<_>::from_iter(live), expected);
        });
    }
}

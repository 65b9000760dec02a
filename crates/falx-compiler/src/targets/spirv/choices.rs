//! Which branches a driver might turn into a choice between 64-bit values.
//!
//! NVIDIA's driver would then make a saturating subtraction of some, and get it wrong. Whether it does depends on the
//! pipeline's constants, so the conditions of all of them are [disguised](falx_image::vulkan::Setting::Disguises).

use std::iter::successors;

use rustc_hash::FxHashSet;

use crate::analysis::flow::Flow;
use crate::llvm::{Block, Opcode, Value};

/// The blocks of `function` that end in such a branch. Those that leave a loop or lead to a failure cannot be one.
pub fn of(function: Value<'_>) -> FxHashSet<Block<'_>> {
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
            let expected = value(kernel, "is_more").block();
            assert!(of(kernel).into_iter().eq([expected]));
        });
    }
}

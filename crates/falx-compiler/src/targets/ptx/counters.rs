//! Keeping a loop's counter and its next value in different registers while an inner loop runs.
//!
//! In `for i in 0..n { for j in i + 1..i + k {..} }`, LLVM writes `i + 1` to the counter's own register
//! and keeps `i` in a copy. ptxas 13 then takes both for one value. If `k` is a constant, it unrolls
//! the inner loop for one round too many.

use crate::analysis::flow::{Flow, Loop};
use crate::llvm::{Module, Value};

/// Passes each such next value through a `mov` at the end of the round, which LLVM cannot remove.
pub fn separate(module: &Module<'_>) {
    for function in module.definitions() {
        let flow = Flow::of(function);
        for around in &flow.loops {
            for phi in around.header.phis() {
                separate_counter(module, &flow, around, phi);
            }
        }
    }
}

fn separate_counter<'c>(module: &Module<'c>, flow: &Flow<'c>, around: &Loop<'c>, phi: Value<'c>) {
    let (bits, register) = match phi.ty().int_bits() {
        Some(16) => (16, 'h'),
        Some(32) => (32, 'r'),
        Some(64) => (64, 'l'),
        _ => return,
    };
    let is_early = |next: Value<'c>| {
        let mut inner = (flow.loops.iter())
            .filter(|it| it.header != around.header && around.blocks.contains(&it.header));
        around.defines(next)
            && inner.any(|it| !it.defines(next) && flow.dominates(next.block(), it.header))
    };
    for &latch in &around.latches {
        let next = phi.incoming_from(latch);
        if !is_early(next) {
            continue;
        }
        let moved = module.context.before(latch.terminator()).assembly(
            phi.ty(),
            &format!("mov.b{bits} $0, $1;"),
            &format!("={register},{register}"),
            &[next],
        );
        for (edge, (_, from)) in phi.incoming().into_iter().enumerate() {
            if from == latch {
                phi.set_operand(edge, moved);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::llvm::testing::after;

    #[test]
    fn only_a_value_from_before_an_inner_loop_is_moved() {
        let text = "define void @f(i1 %more) {
            entry: br label %outer
            outer:
              %i = phi i32 [0, %entry], [%early, %latch]
              %k = phi i64 [0, %entry], [%late, %latch]
              %early = add i32 %i, 1
              br label %inner
            inner:
              %j = phi i32 [%early, %outer], [%next, %inner]
              %next = add i32 %j, 1
              br i1 %more, label %inner, label %latch
            latch:
              %late = add i64 %k, 1
              br i1 %more, label %outer, label %done
            done: ret void
            }";
        let code = after(text, separate);
        assert_eq!(code.matches("asm").count(), 1, "{code}");
        assert!(code.contains("(i32 %early)") && !code.contains("[ %early, %latch ]"));
    }
}

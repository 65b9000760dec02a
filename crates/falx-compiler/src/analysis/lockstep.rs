//! Whether work-items reach the same *meetings*, such as barriers, in the same order.
//!
//! Blocks are of three sorts. From a *tail*, no meeting can be reached. A *divergent* block is run
//! by some work-items and not others, on their way to one *join* with no meeting in between. The
//! rest are *common*: their branches depend only on values that all the work-items share, or lead a
//! work-item into a tail. So one that has ended can still follow them.

use indexmap::IndexSet;
use rustc_hash::FxHashSet;

use super::effects::{is_harmless, is_load_from};
use super::flow::in_order_from;
use super::order::Order;
use super::uniformity::Divergence;
use crate::llvm::{Block, Module, Opcode, Value};

/// LLVM's passes that a kernel must have been through. They give each loop one latch, and phis for
/// the values that leave it.
pub const NORMALIZE: &str = "loop-simplify,lcssa";

pub struct Lockstep<'m, 'c> {
    divergence: Divergence<'m, 'c>,
    meetings: IndexSet<Value<'c>>,
}

/// Whether an instruction of a kernel gives all work-items one result if its operands agree, and can
/// be run even by those that have ended. What the kernel's parameters point at must never change.
pub fn is_shared(instruction: Value<'_>) -> bool {
    instruction.is(Opcode::LLVMPHI)
        || instruction.next().is_none()
        || is_harmless(instruction)
        || is_load_from(instruction, &instruction.block().function().parameters())
}

impl<'m, 'c> Lockstep<'m, 'c> {
    /// `None` if work-items may part ways and go to different meetings. The kernel's parameters are
    /// the same for all of them. `is_shared` is [`is_shared`], and the target's own intrinsics.
    pub fn find(
        module: &'m Module<'c>,
        kernel: Value<'c>,
        is_meeting: impl Fn(Value<'c>) -> bool,
        is_shared: impl Fn(Value<'c>) -> bool,
    ) -> Option<Self> {
        let meetings = IndexSet::from_iter(kernel.calls().into_iter().filter(|&it| is_meeting(it)));
        let order = Order::toward(kernel, meetings.iter().map(|it| it.block())).ok()?;
        // Work-items that skip a block do not have its values.
        let is_same = |instruction, is_masked: bool| !is_masked && is_shared(instruction);
        let plan = Self {
            divergence: Divergence::of(module, order, None, is_same),
            meetings,
        };
        (!plan.meetings.iter().any(|it| plan.is_divergent(it.block()))).then_some(plan)
    }

    /// Whether work-items may disagree on a value, or must not compute it once they have ended.
    pub fn varies(&self, value: Value<'c>) -> bool {
        !self.divergence.is_uniform(value)
    }

    pub fn is_tail(&self, block: Block<'c>) -> bool {
        self.divergence.order.place_of(block).is_none()
    }

    pub fn is_divergent(&self, block: Block<'c>) -> bool {
        self.join(block) != block
    }

    /// Whether a block is in a loop.
    pub fn is_repeated(&self, block: Block<'c>) -> bool {
        let order = &self.divergence.order;
        order.place_of(block).is_some_and(|it| order.depth(it) > 0)
    }

    /// The join of a divergent block, and otherwise the block itself.
    pub fn join(&self, block: Block<'c>) -> Block<'c> {
        let Divergence { order, waiting, .. } = &self.divergence;
        let furthest = |&place: &usize| waiting[place].last().copied();
        let last = std::iter::successors(order.place_of(block), furthest).last();
        last.map_or(block, |place| order.blocks[place])
    }

    /// The tails that some work-items may enter from `block` while others do not.
    fn ways_out(&self, block: Block<'c>) -> impl Iterator<Item = Block<'c>> {
        let varies = self.varies(block.terminator());
        (block.successors().into_iter()).filter(move |&it| varies && self.is_tail(it))
    }

    /// Whether a work-item can return, without failing, while others go on to a meeting.
    pub fn has_early_returns(&self) -> bool {
        let order = &self.divergence.order;
        (0..order.blocks.len())
            .filter(|&place| !order.successors(place).is_empty())
            .flat_map(|place| self.ways_out(order.blocks[place]))
            .flat_map(in_order_from)
            .any(|it| it.terminator().is(Opcode::LLVMRet))
    }

    /// Whether a work-item can end between the last meeting and this one, by a branch or by a call
    /// of a function that `may_exit`.
    pub fn may_follow_failure(&self, meeting: Value<'c>, may_exit: &IndexSet<Value<'c>>) -> bool {
        let (mut waiting, mut seen) = (vec![meeting], FxHashSet::default());
        'ways: while let Some(last) = waiting.pop() {
            for it in std::iter::successors(last.previous(), |it| it.previous()) {
                if self.meetings.contains(&it) {
                    continue 'ways;
                } else if it.is(Opcode::LLVMCall) && may_exit.contains(&it.callee()) {
                    return true;
                }
            }
            for earlier in last.block().predecessors() {
                if self.ways_out(earlier).next().is_some() {
                    return true;
                }
                waiting.extend(seen.insert(earlier).then(|| earlier.terminator()));
            }
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::llvm::testing::{block, value, with_module};

    /// Calls `check` with the plan of a kernel whose blocks after the first are `body`.
    fn plan(body: &str, check: impl for<'c> FnOnce(Value<'c>, Option<Lockstep<'_, 'c>>)) {
        let text = format!(
            "declare void @meet() convergent
            declare i32 @id()
            define void @kernel(ptr %arguments) {{
            entry:
              %own = call i32 @id()
              %shared = load i32, ptr %arguments
              {body}
            }}"
        );
        with_module(&text, |module| {
            let kernel = module.function("kernel").unwrap();
            module.run_on(kernel, NORMALIZE).unwrap();
            let is_meeting = |call: Value<'_>| call.is_call_to("meet");
            check(
                kernel,
                Lockstep::find(module, kernel, is_meeting, is_shared),
            );
        });
    }

    #[test]
    fn work_items_that_part_at_a_switch_join_before_the_meeting() {
        let body = "switch i32 %own, label %join [i32 0, label %one
                                                  i32 1, label %two
                                                  i32 2, label %fail]
            one: br label %join
            two: br label %join
            fail: unreachable
            join:
              %which = phi i32 [0, %entry], [1, %one], [2, %two]
              call void @meet()
              ret void";
        plan(body, |kernel, plan| {
            let (plan, join) = (plan.unwrap(), block(kernel, "join"));
            assert_eq!(plan.join(block(kernel, "one")), join);
            assert_eq!(plan.join(block(kernel, "two")), join);
            assert!(plan.is_tail(block(kernel, "fail")) && !plan.is_divergent(join));
            assert!(plan.varies(value(kernel, "which")) && !plan.varies(value(kernel, "shared")));
            assert!(!plan.has_early_returns());
            assert!(plan.may_follow_failure(plan.meetings[0], &IndexSet::new()));
        });
    }

    #[test]
    fn a_vote_is_shared_whatever_each_work_item_passes() {
        let text = "declare void @meet() convergent
            declare i1 @vote(i32) convergent
            declare i32 @id()
            define void @kernel() {
            entry:
              %own = call i32 @id()
              %any = call i1 @vote(i32 %own)
              br i1 %any, label %extra, label %all
            extra:
              call void @meet()
              br label %all
            all:
              call void @meet()
              ret void
            }";
        with_module(text, |module| {
            let kernel = module.function("kernel").unwrap();
            for counts in [false, true] {
                let is_shared = |it: Value<'_>| is_shared(it) || counts && it.is_call_to("vote");
                let plan = Lockstep::find(module, kernel, |it| it.is_call_to("meet"), is_shared);
                assert_eq!(plan.is_some(), counts);
            }
        });
    }

    #[test]
    fn a_meeting_may_be_under_a_shared_branch_only() {
        for (tested, is_in_step) in [("%shared", true), ("%own", false)] {
            let body = format!(
                "%test = icmp eq i32 {tested}, 0
                  br i1 %test, label %extra, label %all
                extra:
                  call void @meet()
                  br label %all
                all:
                  call void @meet()
                  ret void"
            );
            plan(&body, |_, plan| assert_eq!(plan.is_some(), is_in_step));
        }
    }

    #[test]
    fn the_count_of_a_loop_that_work_items_leave_at_different_times_varies() {
        let body = "br label %loop
            loop:
              %count = phi i32 [0, %entry], [%next, %loop]
              %next = add i32 %count, 1
              %is_last = icmp eq i32 %next, %own
              br i1 %is_last, label %after, label %loop
            after:
              %is_short = icmp ult i32 %next, 5
              br i1 %is_short, label %done, label %again
            again:
              call void @meet()
              br label %again
            done: ret void";
        plan(body, |kernel, plan| {
            let plan = plan.unwrap();
            assert_eq!(plan.join(block(kernel, "loop")), block(kernel, "after"));
            assert!(plan.varies(value(kernel, "is_short")) && plan.has_early_returns());
            assert!(plan.is_repeated(block(kernel, "again")));
        });
    }
}

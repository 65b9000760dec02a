//! Replacing a switch of tiny cases with selects.
//!
//! When neighbouring work-items take different cases, a GPU runs the cases one after another and a
//! CPU mispredicts. If all of them together are a few instructions, computing every one is cheaper.
//! LLVM does this only for a branch of two.

use crate::analysis::effects::is_harmless;
use crate::llvm::{Block, Module, Opcode, Value};

/// The most instructions that the cases of one switch may have in all, comparisons included.
const BUDGET: usize = 28;

pub fn switches(module: &Module<'_>) {
    // Flattening deletes calls, so the switches are found before it starts.
    let mut all = module.instructions();
    all.retain(|it| it.is(Opcode::LLVMSwitch));
    for switch in all {
        if let Some(shape) = Shape::of(switch) {
            shape.flatten(module, switch);
        }
    }
}

/// A switch whose cases are cheap blocks that all go on to `join`.
struct Shape<'c> {
    cases: Vec<(Value<'c>, Block<'c>)>,
    default: Block<'c>,
    /// Whether the default is such a block too. If not, it never comes back.
    default_joins: bool,
    join: Block<'c>,
}

/// Whether an instruction is quick, and harmless when its result is not wanted.
fn is_cheap(instruction: Value<'_>) -> bool {
    use Opcode::*;
    let is_slow = match instruction.opcode() {
        // What computes with floats may be a long routine. Taking the sign off is not.
        Some(LLVMCall) => {
            instruction.ty().is_float() && !instruction.callee().name().starts_with("llvm.fabs")
        }
        opcode => matches!(opcode, Some(LLVMUDiv | LLVMURem | LLVMFDiv)),
    };
    is_harmless(instruction) && !is_slow
}

/// The instructions of `block` before its terminator.
fn body(block: Block<'_>) -> Vec<Value<'_>> {
    block
        .instructions()
        .filter(|it| it.next().is_some())
        .collect()
}

impl<'c> Shape<'c> {
    fn of(switch: Value<'c>) -> Option<Self> {
        let (default, cases) = (switch.block().successors()[0], switch.cases());
        let [join] = cases.first()?.1.successors()[..] else {
            return None;
        };
        let joins = |block: Block<'c>| {
            block.successors() == [join]
                && block.as_value().users() == [switch]
                && body(block).into_iter().all(is_cheap)
        };
        let default_joins = joins(default);
        let fails = default.terminator().is(Opcode::LLVMUnreachable)
            && !default.instructions().any(|it| it.is(Opcode::LLVMPHI));
        let blocks = cases
            .iter()
            .map(|&(_, block)| block)
            .chain(default_joins.then_some(default));
        let cost: usize = blocks
            .clone()
            .map(|block| body(block).len() + 1 + join.phis().len())
            .sum();
        let is_worth_it = blocks.clone().count() > 2 && cost <= BUDGET;
        (is_worth_it && (default_joins || fails) && blocks.clone().all(joins)).then_some(())?;
        Some(Self {
            cases,
            default,
            default_joins,
            join,
        })
    }

    fn flatten(mut self, module: &Module<'c>, switch: Value<'c>) {
        let (context, subject) = (module.context, switch.operand(0));
        let builder = context.before(switch);
        let tests: Vec<_> = self
            .cases
            .iter()
            .map(|&(value, _)| builder.equal(subject, value))
            .collect();
        // Every value reaches `join` through this block, as it stands when no test holds.
        let last = match self.default_joins {
            true => self.default,
            false => self.cases.pop().expect("there are several cases").1,
        };
        for block in self.cases.iter().map(|&(_, block)| block).chain([last]) {
            for instruction in body(block) {
                if instruction.is(Opcode::LLVMCall) {
                    // Its attributes may promise what held only in its own case.
                    instruction
                        .replace(builder.call(instruction.callee(), &instruction.arguments()));
                } else {
                    builder.take(instruction);
                }
            }
        }
        for phi in self.join.phis() {
            let incoming = phi.incoming();
            let position = |block| {
                incoming
                    .iter()
                    .position(|&(_, from)| from == block)
                    .expect("it joins")
            };
            let chosen = (self.cases.iter().zip(&tests)).fold(
                phi.operand(position(last)),
                |rest, (&(_, block), &test)| {
                    builder.select(test, phi.operand(position(block)), rest)
                },
            );
            phi.set_operand(position(last), chosen);
        }
        match self.default_joins {
            true => _ = builder.jump(last),
            false => {
                // At most one holds. LLVM would turn a chain of `or` back into a switch.
                let is_known = tests.into_iter().reduce(|any, test| builder.xor(any, test));
                builder.branch(
                    is_known.expect("there are several cases"),
                    last,
                    self.default,
                );
            }
        }
        switch.erase();
    }
}

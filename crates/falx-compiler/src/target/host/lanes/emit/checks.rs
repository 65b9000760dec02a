//! Branches of which one side can only fail. Most are bounds checks.

use super::super::divergence::Shape;
use super::Emitter;
use crate::llvm::{Block, Opcode, Predicate, Value};

/// The test that an index, which rises from lane to lane, is below a bound that all lanes share.
struct Bound<'c> {
    index: Value<'c>,
    stride: u64,
    limit: Value<'c>,
    /// Whether the index may also equal the limit.
    is_inclusive: bool,
}

impl<'c> Emitter<'_, 'c> {
    /// Goes on if `condition` is `passes` in every active lane, and otherwise to `doomed`.
    pub(super) fn check(
        &mut self,
        from: Block<'c>,
        condition: Value<'c>,
        passes: bool,
        doomed: Block<'c>,
    ) {
        let [passed, failed] = [self.new_block(), self.new_block()];
        let mut is_decided = false;
        if let Some(bound) = self.bound(condition, passes) {
            let (unsure, flag) = (self.new_block(), self.context.int(1));
            let is_safe = self.is_safe(&bound);
            let likely = self.intrinsic("llvm.expect", &[flag], &[is_safe, flag.constant(1)]);
            self.to.branch(likely, passed, unsure);
            self.enter(unsure);
            // Steps of one cannot pass over the first index that fails, if there is one.
            let can_fail =
                !bound.is_inclusive || bound.limit.as_int().is_some_and(|it| it < 1 << 31);
            is_decided = self.mask.is_none() && bound.stride == 1 && can_fail;
        }
        let failing = self.lanes_where(condition, !passes);
        let failing = self.bits(failing);
        match is_decided {
            true => _ = self.to.jump(failed),
            false => self.branch_on_any(failing, failed, passed),
        }
        self.enter(failed);
        self.fail(from, doomed, failing);
        self.enter(passed);
    }

    fn bound(&self, condition: Value<'c>, passes: bool) -> Option<Bound<'c>> {
        use Predicate::*;
        let test = match condition.opcode()? {
            Opcode::LLVMFreeze => return self.bound(condition.operand(0), passes),
            Opcode::LLVMICmp => condition.comparison(),
            _ => return None,
        };
        let (side, is_inclusive) = match (test, passes) {
            (LLVMIntULT, true) | (LLVMIntUGE, false) => (0, false),
            (LLVMIntULE, true) | (LLVMIntUGT, false) => (0, true),
            (LLVMIntUGT, true) | (LLVMIntULE, false) => (1, false),
            (LLVMIntUGE, true) | (LLVMIntULT, false) => (1, true),
            _ => return None,
        };
        let (index, limit) = (condition.operand(side), condition.operand(1 - side));
        let Shape::Linear(stride @ 1..0x10000) = self.divergence.shape(index) else {
            return None;
        };
        let is_wide = !index.ty().is_pointer() && index.ty().scalar_bits() >= Some(32);
        (is_wide && self.divergence.is_uniform(limit)).then_some(Bound {
            index,
            stride: stride as u64,
            limit,
            is_inclusive,
        })
    }

    /// One scalar test, which holds only if all lanes are within the bound.
    fn is_safe(&mut self, bound: &Bound<'c>) -> Value<'c> {
        let ty = bound.index.ty();
        let span = bound.stride * u64::from(self.width - 1) - u64::from(bound.is_inclusive);
        let (first, limit) = (self.value(bound.index), self.value(bound.limit));
        let limit = self.intrinsic("llvm.usub.sat", &[ty], &[limit, ty.constant(span)]);
        self.to.test(Predicate::LLVMIntULT, first, limit)
    }
}

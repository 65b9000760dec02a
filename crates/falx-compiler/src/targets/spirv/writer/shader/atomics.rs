//! Atomics in a shader.

use falx_image::spirv::Features;
use rspirv::dr::Operand;
use rspirv::spirv::{Capability, MemoryAccess, Op, Scope};

use super::super::{Access, INT, Kind, Scalar, WORD, Writer};
use super::memory::Space;
use crate::llvm::Ordering::{self, *};

impl Writer {
    /// A relaxed atomic, between the fences that give it its ordering.
    pub(in super::super) fn shader_atomic(
        &self,
        op: Op,
        kind: Kind,
        mut access: Access,
        orderings: &[Ordering],
        values: &[Scalar],
    ) -> Scalar {
        // An atomic in a work-item's own memory has become a plain access.
        (access.reach.own, access.reach.frame) = (None, false);
        let is_local = access.reach.spaces() == [Space::Local];
        let scope = self.scope(if is_local {
            Scope::Workgroup
        } else {
            Scope::Device
        });
        let fence = |side: Ordering| {
            let asks = |ordering| orderings.contains(&ordering);
            let ordering = match asks(LLVMAtomicOrderingSequentiallyConsistent) {
                true => LLVMAtomicOrderingAcquireRelease,
                false if asks(side) || asks(LLVMAtomicOrderingAcquireRelease) => side,
                false => return,
            };
            let semantics = self.shader_semantics(ordering, true);
            self.statement(Op::MemoryBarrier, vec![scope.into(), semantics.into()]);
        };
        fence(LLVMAtomicOrderingRelease);
        let results = self.in_each_space(access, |space| {
            Vec::from_iter(self.relaxed(op, kind, space, access, orderings.len(), values))
        });
        fence(LLVMAtomicOrderingAcquire);
        *results
            .first()
            .or(values.first())
            .expect("a store has a value")
    }

    fn relaxed(
        &self,
        op: Op,
        kind: Kind,
        space: Space,
        access: Access,
        orderings: usize,
        values: &[Scalar],
    ) -> Option<Scalar> {
        let scope = self.scope(match space {
            Space::Local => Scope::Workgroup,
            _ => Scope::Device,
        });
        let mut operands = vec![self.typed_pointer(space, kind, self.hidden(kind, access))];
        let values = values.iter().map(|&it| Operand::from(it));
        let op = if kind == WORD && !self.has(Capability::Int64Atomics) {
            let (op, coherence) = match op {
                Op::AtomicLoad => (Op::Load, MemoryAccess::MAKE_POINTER_VISIBLE),
                _ => (Op::Store, MemoryAccess::MAKE_POINTER_AVAILABLE),
            };
            let access = Access {
                is_volatile: true,
                ..access
            };
            operands.extend(values.chain(self.flags(space, access, coherence)));
            operands.push(scope.into());
            op
        } else {
            self.rely_on(Features::LOCAL_ATOMIC64.when(kind == WORD && space == Space::Local));
            operands.push(scope.into());
            operands.extend(vec![self.constant(INT, 0).into(); orderings]);
            operands.extend(values);
            op
        };
        if matches!(op, Op::Store | Op::AtomicStore) {
            self.statement(op, operands);
            return None;
        }
        Some(self.instruction(op, kind, operands))
    }
}

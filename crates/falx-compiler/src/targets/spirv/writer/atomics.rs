//! Atomics. SPIR-V has them only for integers of 32 and 64 bits, so the rest are loops on those.

use falx_image::spirv::Features;
use rspirv::dr::Operand;
use rspirv::spirv::{Capability, MemorySemantics, Op, Scope, StorageClass};

use super::{Access, BYTE, INT, Kind, Scalar, WORD, Writer};
use crate::llvm::Ordering::{self, *};

impl Writer {
    /// The operand for an ordering of the whole device, which not every device has.
    fn semantics(&self, ordering: Ordering) -> Scalar {
        let needed = match ordering {
            LLVMAtomicOrderingUnordered | LLVMAtomicOrderingMonotonic => Features::NONE,
            LLVMAtomicOrderingSequentiallyConsistent => Features::SEQ_CST,
            _ => Features::ACQ_REL,
        };
        self.rely_on(needed.when(!self.is_shader()));
        self.unchecked_semantics(ordering)
    }

    /// Whether an address is in a work-item's own memory. A CPU's driver, for which all memory is
    /// alike, may find every address to be of every class. So this asks that it be of no other.
    pub fn is_private(&self, access: Access) -> Scalar {
        if self.is_shader() {
            return self.is_own(access);
        }
        let [global, local] =
            [StorageClass::CrossWorkgroup, StorageClass::Workgroup].map(|class| {
                let (ty, operands) = (
                    self.type_in(BYTE, Some(class)),
                    vec![access.address.into(), class.into()],
                );
                let cast = self.typed(Op::GenericCastToPtrExplicit, ty, operands);
                self.instruction(Op::ConvertPtrToU, WORD, vec![Operand::IdRef(cast)])
            });
        self.equal(self.or(global, local), self.constant(WORD, 0))
    }

    fn unchecked_semantics(&self, ordering: Ordering) -> Scalar {
        if self.is_shader() {
            return self.shader_semantics(ordering, true);
        }
        let order = match ordering {
            LLVMAtomicOrderingAcquire => MemorySemantics::ACQUIRE,
            LLVMAtomicOrderingRelease => MemorySemantics::RELEASE,
            LLVMAtomicOrderingAcquireRelease => MemorySemantics::ACQUIRE_RELEASE,
            LLVMAtomicOrderingSequentiallyConsistent => MemorySemantics::SEQUENTIALLY_CONSISTENT,
            _ => MemorySemantics::empty(),
        };
        let memory = MemorySemantics::WORKGROUP_MEMORY | MemorySemantics::CROSS_WORKGROUP_MEMORY;
        self.constant(INT, (order | memory).bits().into())
    }

    pub(super) fn scope(&self, scope: Scope) -> Scalar {
        self.constant(INT, scope as u64)
    }

    pub fn fence(&self, ordering: Ordering) {
        self.statement(
            Op::MemoryBarrier,
            vec![
                self.scope(Scope::Device).into(),
                self.semantics(ordering).into(),
            ],
        );
    }

    /// Waits for the work-group, and orders its accesses to local memory, and to global memory if it `is_global`.
    /// Every device can.
    pub fn barrier(&self, is_global: bool) {
        let (group, both) = (
            self.scope(Scope::Workgroup),
            LLVMAtomicOrderingAcquireRelease,
        );
        let order = match self.is_shader() {
            true => self.shader_semantics(both, is_global),
            false => self.unchecked_semantics(both),
        };
        self.statement(
            Op::ControlBarrier,
            vec![group.into(), group.into(), order.into()],
        );
    }

    /// One of SPIR-V's own atomic instructions. The host never races with a kernel.
    pub fn atomic(
        &self,
        op: Op,
        kind: Kind,
        access: Access,
        orderings: &[Ordering],
        values: &[Scalar],
    ) -> Scalar {
        if self.is_shader() {
            return self.shader_atomic(op, kind, access, orderings, values);
        }
        if kind == WORD {
            self.require(Capability::Int64Atomics);
        }
        let mut operands = vec![
            self.pointer_to(kind, access.address),
            self.scope(Scope::Device).into(),
        ];
        let semantics = orderings.iter().map(|&ordering| self.semantics(ordering));
        operands.extend(semantics.chain(values.iter().copied()).map(Into::into));
        if op == Op::AtomicStore {
            self.statement(op, operands);
            return values[0];
        }
        self.instruction(op, kind, operands)
    }

    /// The aligned word that holds the `bits` at `access`: how it is reached, its kind, and their place.
    fn surroundings(&self, access: Access, bits: u32) -> (Access, Kind, Scalar) {
        if bits >= 32 {
            return (access, Kind::Int(bits), self.constant(Kind::Int(bits), 0));
        }
        let byte = self.and(
            self.resize(self.as_int(access.address), 32, false),
            self.constant(INT, 3),
        );
        (
            Access::new(
                self.mask_address(access.address, self.constant(WORD, !3)),
                4,
            )
            .within(access.reach),
            INT,
            self.shl_by(byte, 3),
        )
    }

    fn part_of(&self, word: Scalar, place: Scalar, kind: Kind) -> Scalar {
        self.reinterpret(
            self.resize(self.lshr(word, place), kind.bits(), false),
            kind,
        )
    }

    pub fn atomic_load(&self, kind: Kind, access: Access, ordering: Ordering) -> Scalar {
        let (access, whole, place) = self.surroundings(access, kind.bits());
        self.part_of(
            self.atomic(Op::AtomicLoad, whole, access, &[ordering], &[]),
            place,
            kind,
        )
    }

    /// Replaces a value with what `change` makes of it, and returns the old one.
    pub fn atomic_update(
        &self,
        kind: Kind,
        access: Access,
        orderings: [Ordering; 2],
        change: impl FnOnce(Scalar) -> Scalar,
    ) -> Scalar {
        let (access, whole, place) = self.surroundings(access, kind.bits());
        let (guess, again, done) = (self.slot(&[whole]), self.label(), self.label());
        self.set(
            &guess,
            &[self.atomic_load(whole, access, LLVMAtomicOrderingMonotonic)],
        );
        self.jump(again);
        self.begin(again);
        let expected = self.get(&guess)[0];
        let old = self.part_of(expected, place, kind);
        let difference = self.xor(self.as_int(old), self.as_int(change(old)));
        let new = self.xor(
            expected,
            self.shl(self.resize(difference, whole.bits(), false), place),
        );
        let found = self.atomic(
            Op::AtomicCompareExchange,
            whole,
            access,
            &orderings,
            &[new, expected],
        );
        self.set(&guess, &[found]);
        self.branch(self.equal(found, expected), done, again);
        self.begin(done);
        old
    }
}

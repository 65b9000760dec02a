//! The instructions that touch memory.

use llvm_sys::LLVMAtomicRMWBinOp::*;
use llvm_sys::LLVMIntPredicate::{LLVMIntSGT, LLVMIntSLT, LLVMIntUGT, LLVMIntULT};
use rspirv::spirv::Op;

use super::{Body, unsupported};
use crate::analysis::integers::known_factor;
use crate::llvm::{Form, Ordering, Place, Result, Type, Value};
use crate::targets::spirv::writer::{Access, BOOL, INT, Kind, Library, Scalar, WORD, Writer};

/// Blocks up to this size are set and moved a word at a time, so that they can stay in registers.
const UNROLLED_SIZE: u64 = 256;

/// Whether `ty` is a vector whose lanes are not where those of an array would be.
fn is_packed(ty: Type<'_>) -> bool {
    matches!(ty.form(), Form::Vector(lane, _) if matches!(lane.form(), Form::Int(bits) if bits < 8 || !bits.is_power_of_two()))
}

impl<'c> Body<'_, 'c> {
    fn access(&self, it: Value<'c>) -> Result<Access> {
        let address = it.address().expect("it is an access");
        let mut access = self.access_through(address, it.alignment().into())?;
        access.is_volatile = it.is_volatile_access();
        if (self.program.module.context.attached(it, "invariant.load")).is_some() {
            // Only global memory can hold something that the launch never writes.
            let reach = &mut access.reach;
            (reach.is_fixed, reach.local, reach.own) = (true, false, None);
        }
        Ok(access)
    }

    pub fn access_through(&self, address: Value<'c>, alignment: u64) -> Result<Access> {
        Ok(Access::new(self.scalar(address)?, alignment).within(self.reach(address)))
    }

    pub fn load(&self, it: Value<'c>) -> Result<Vec<Scalar>> {
        let (w, access, layout) = (self.w, self.access(it)?, self.program.layout(it.ty())?);
        Ok(if it.is_atomic() {
            vec![w.atomic_load(atomic_kind(layout[0].0)?, access, it.ordering())]
        } else if is_packed(it.ty()) {
            let lane = layout[0].0;
            w.regroup(
                &[w.load(Kind::Int(lane.bits() * layout.len() as u32), access)],
                lane,
            )
        } else if it.ty().is_vector() && layout[0].0.bits() <= 64 {
            w.load_lanes(layout[0].0, layout.len(), access)
        } else {
            layout
                .into_iter()
                .map(|(kind, at)| w.load(kind, w.further(access, at)))
                .collect()
        })
    }

    pub fn store(&self, it: Value<'c>) -> Result<()> {
        let (w, access, value) = (self.w, self.access(it)?, it.operand(0));
        let scalars = self.value(value)?;
        if it.is_atomic() {
            let (new, ordering) = (w.as_int(scalars[0]), it.ordering());
            match atomic_kind(new.kind)? {
                INT | WORD => w.atomic(Op::AtomicStore, new.kind, access, &[ordering], &[new]),
                _ => w.atomic_update(new.kind, access, retrying(ordering), |_| new),
            };
        } else if is_packed(value.ty()) {
            let whole = Kind::Int(scalars[0].bits() * scalars.len() as u32);
            w.store(w.regroup(&scalars, whole)[0], access);
        } else if value.ty().is_vector() && scalars[0].bits() <= 64 {
            w.store_lanes(&scalars, access);
        } else {
            for (scalar, (_, at)) in scalars.into_iter().zip(self.program.layout(value.ty())?) {
                w.store(scalar, w.further(access, at));
            }
        }
        Ok(())
    }

    pub fn compare_exchange(&self, it: Value<'c>) -> Result<Vec<Scalar>> {
        let (w, operands) = (self.w, self.all(it.operands())?);
        let (address, expected, new) = (
            self.access(it)?,
            w.as_int(operands[1]),
            w.as_int(operands[2]),
        );
        // OpenCL lets a failure be no stronger than a success.
        let orderings = match it.orderings() {
            relaxed @ [_, Ordering::LLVMAtomicOrderingMonotonic] => relaxed,
            [_, both @ Ordering::LLVMAtomicOrderingSequentiallyConsistent] => [both; 2],
            [
                Ordering::LLVMAtomicOrderingMonotonic | Ordering::LLVMAtomicOrderingRelease,
                failure,
            ] => [Ordering::LLVMAtomicOrderingAcquireRelease, failure],
            ordered => ordered,
        };
        let old = match atomic_kind(new.kind)? {
            INT | WORD => w.atomic(
                Op::AtomicCompareExchange,
                new.kind,
                address,
                &orderings,
                &[new, expected],
            ),
            _ => w.atomic_update(new.kind, address, orderings, |old| {
                w.select(w.equal(old, expected), new, old)
            }),
        };
        Ok(vec![
            w.reinterpret(old, operands[1].kind),
            w.equal(old, expected),
        ])
    }

    pub fn update(&self, it: Value<'c>) -> Result<Scalar> {
        type Change = fn(&Writer, Scalar, Scalar) -> Scalar;
        let (op, change): (Option<Op>, Change) = match it.update_operation() {
            LLVMAtomicRMWBinOpXchg => (Some(Op::AtomicExchange), |_, _, x| x),
            LLVMAtomicRMWBinOpAdd => (Some(Op::AtomicIAdd), Writer::add),
            LLVMAtomicRMWBinOpSub => (Some(Op::AtomicISub), Writer::sub),
            LLVMAtomicRMWBinOpAnd => (Some(Op::AtomicAnd), Writer::and),
            LLVMAtomicRMWBinOpOr => (Some(Op::AtomicOr), Writer::or),
            LLVMAtomicRMWBinOpXor => (Some(Op::AtomicXor), Writer::xor),
            LLVMAtomicRMWBinOpNand => (None, |w, a, b| w.not(w.and(a, b))),
            LLVMAtomicRMWBinOpMax => (Some(Op::AtomicSMax), |w, a, b| w.extreme(LLVMIntSGT, a, b)),
            LLVMAtomicRMWBinOpMin => (Some(Op::AtomicSMin), |w, a, b| w.extreme(LLVMIntSLT, a, b)),
            LLVMAtomicRMWBinOpUMax => (Some(Op::AtomicUMax), |w, a, b| w.extreme(LLVMIntUGT, a, b)),
            LLVMAtomicRMWBinOpUMin => (Some(Op::AtomicUMin), |w, a, b| w.extreme(LLVMIntULT, a, b)),
            LLVMAtomicRMWBinOpFAdd => (None, |w, a, b| w.op(Op::FAdd, a.kind, &[a, b])),
            LLVMAtomicRMWBinOpFSub => (None, |w, a, b| w.op(Op::FSub, a.kind, &[a, b])),
            LLVMAtomicRMWBinOpFMax => (None, |w, a, b| w.library(Library::fmax, &[a, b])),
            LLVMAtomicRMWBinOpFMin => (None, |w, a, b| w.library(Library::fmin, &[a, b])),
            other => return Err(unsupported(&format!("{other:?}"))),
        };
        let (w, address, x) = (self.w, self.access(it)?, self.scalar(it.operand(1))?);
        Ok(match (op, atomic_kind(x.kind)?) {
            (Some(op), INT | WORD) => w.atomic(op, x.kind, address, &[it.ordering()], &[x]),
            _ => w.atomic_update(x.kind, address, retrying(it.ordering()), |old| {
                change(w, old, x)
            }),
        })
    }

    /// A call of `llvm.memcpy`, `llvm.memmove` or `llvm.memset`.
    pub fn block_operation(&self, name: &str, call: Value<'c>) -> Result<()> {
        let (w, mut operands) = (self.w, self.all(call.arguments())?);
        let access = |index| {
            let alignment = call.attribute_number(Place::Parameter(index), "align");
            self.access_through(call.operand(index), alignment.unwrap_or(1))
        };
        let (to, from, size) = (access(0)?, access(1)?, w.resize(operands[2], 64, false));
        let byte = operands[1];
        let factor = w.known(size).unwrap_or(known_factor(call.operand(2)));
        let repeated = |kind: Kind| {
            w.mul(
                w.resize(byte, kind.bits(), false),
                w.constant(kind, u64::MAX / 0xff),
            )
        };
        let is_of_words = |size: u64| w.is_shader() && size.is_multiple_of(4);
        match (name, w.known(size)) {
            (_, Some(0)) => {}
            ("memcpy", _) if !w.is_shader() => w.copy(to, from, size),
            ("memset", Some(size @ ..=UNROLLED_SIZE)) if is_of_words(size) => {
                w.store_lanes(&vec![repeated(INT); size as usize / 4], to)
            }
            (_, Some(size @ ..=UNROLLED_SIZE)) if is_of_words(size) => {
                w.store_lanes(&w.load_lanes(INT, size as usize / 4, from), to)
            }
            ("memset", Some(size @ ..=UNROLLED_SIZE)) => {
                w.store_bytes(size, to, |_, kind| repeated(kind))
            }
            (_, Some(size @ ..=UNROLLED_SIZE)) => {
                let mut offset = 0;
                for word in w.load_bytes(size, from) {
                    w.store(word, w.further(to, offset));
                    offset += u64::from(word.bits() / 8);
                }
            }
            ("memset", _) if w.is_shader() => {
                w.store_in_loop(to, size, factor, w.constant(BOOL, 0), |_, kind| {
                    repeated(kind)
                })
            }
            _ if w.is_shader() => {
                let backwards = match name {
                    "memmove" => w.compare(LLVMIntUGT, to.address, from.address),
                    _ => w.constant(BOOL, 0),
                };
                let alignment = to.alignment.min(from.alignment);
                w.store_in_loop(
                    Access { alignment, ..to },
                    size,
                    factor,
                    backwards,
                    |at, kind| w.load(kind, at(from)),
                );
            }
            _ => {
                operands[2] = size;
                self.call_support(&format!("falx.spirv.{name}"), &operands[..3])?;
            }
        }
        Ok(())
    }
}

fn atomic_kind(kind: Kind) -> Result<Kind> {
    (kind.bits() <= 64)
        .then_some(kind)
        .ok_or_else(|| unsupported("atomics of 128 bits"))
}

/// The orderings of an exchange that is tried until it succeeds.
fn retrying(ordering: Ordering) -> [Ordering; 2] {
    [ordering, Ordering::LLVMAtomicOrderingMonotonic]
}

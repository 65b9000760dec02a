//! The instructions that make one scalar of others.

use llvm_sys::{LLVMFastMathAllowContract, LLVMFastMathAllowReciprocal};
use rspirv::spirv::Op;

use super::{Body, unsupported};
use crate::llvm::Opcode::{self, *};
use crate::llvm::{Result, Term, Value};
use crate::targets::spirv::writer::{BOOL, Kind, Library, Scalar};

impl<'c> Body<'_, 'c> {
    /// One lane of `it`, which has this kind.
    pub fn arithmetic(&self, it: Value<'c>, kind: Kind, operands: &[Scalar]) -> Result<Scalar> {
        let (w, opcode) = (self.w, it.opcode().expect("it is an operation"));
        let widest = operands[0].bits().max(kind.bits());
        let limit = match opcode {
            LLVMUDiv | LLVMSDiv | LLVMURem | LLVMSRem => 128,
            // The library converts 128 bits.
            LLVMUIToFP | LLVMSIToFP | LLVMFPToUI | LLVMFPToSI => 64,
            _ => u32::MAX,
        };
        if widest > limit {
            return Err(unsupported(&format!("{opcode:?} on {widest} bits")));
        }
        Ok(match (opcode, operands) {
            (LLVMAdd, &[a, b]) => w.add(a, b),
            (LLVMSub, &[a, b]) => w.sub(a, b),
            (LLVMMul, &[a, b]) => w.mul(a, b),
            (LLVMUDiv | LLVMSDiv | LLVMURem | LLVMSRem, &[a, b]) if widest > 64 => {
                self.divide_wide(opcode, a, b)?
            }
            (LLVMUDiv, &[a, b]) => w.divide(Op::UDiv, a, b),
            (LLVMSDiv, &[a, b]) => w.divide(Op::SDiv, a, b),
            (LLVMURem, &[a, b]) => w.divide(Op::UMod, a, b),
            (LLVMSRem, &[a, b]) => w.divide(Op::SRem, a, b),
            (LLVMShl, &[x, by]) => w.shl(x, by),
            (LLVMLShr, &[x, by]) => w.lshr(x, by),
            (LLVMAShr, &[x, by]) => w.ashr(x, by),
            (LLVMAnd, &[a, b]) => w.and(a, b),
            (LLVMOr, &[a, b]) => w.or(a, b),
            (LLVMXor, &[a, b]) => w.xor(a, b),
            (LLVMICmp, &[a, b]) => w.compare(it.int_predicate(), a, b),
            (LLVMFCmp, &[a, b]) => w.compare_floats(it.float_predicate(), a, b),
            (LLVMSelect, &[condition, a, b]) => w.select(condition, a, b),

            (LLVMFAdd | LLVMFSub, &[a, b]) => self.sum(it, [a, b])?,
            (LLVMFMul, _) => w.op(Op::FMul, kind, operands),
            (LLVMFDiv, &[a, b]) => w.quotient(a, b, it.has_fast_math(LLVMFastMathAllowReciprocal)),
            (LLVMFRem, _) if !w.is_shader() => w.library(Library::fmod, operands),
            (LLVMFNeg, _) => w.op(Op::FNegate, kind, operands),

            (LLVMTrunc | LLVMZExt | LLVMSExt, &[x]) => w.resize(x, kind.bits(), opcode == LLVMSExt),
            (LLVMPtrToInt | LLVMPtrToAddr, &[x]) => w.resize(w.as_int(x), kind.bits(), false),
            (LLVMIntToPtr, &[x]) => w.reinterpret(w.resize(x, 64, false), kind),
            (LLVMFPTrunc | LLVMFPExt, _) => w.op(Op::FConvert, kind, operands),
            (LLVMUIToFP | LLVMSIToFP, &[x]) => w.int_to_float(x, kind, opcode == LLVMSIToFP),
            (LLVMFPToUI | LLVMFPToSI, &[x]) => w.float_to_int(x, kind.bits(), opcode == LLVMFPToSI),
            (LLVMGetElementPtr, _) => self.address(it, operands),
            _ => return Err(unsupported(&format!("the instruction {opcode:?}"))),
        })
    }

    fn divide_wide(&self, opcode: Opcode, a: Scalar, b: Scalar) -> Result<Scalar> {
        let (w, signed) = (self.w, matches!(opcode, LLVMSDiv | LLVMSRem));
        let signs = [a, b].map(|x| {
            if signed {
                w.is_negative(x)
            } else {
                w.constant(BOOL, 0)
            }
        });
        let sizes = [(a, signs[0]), (b, signs[1])]
            .map(|(x, sign)| w.negate_if(sign, w.resize(x, 128, signed)));
        let both = self.call_support("falx.spirv.divide", &sizes)?;
        let result = match opcode {
            LLVMUDiv | LLVMSDiv => w.negate_if(w.xor(signs[0], signs[1]), both[0]),
            _ => w.negate_if(signs[0], both[1]),
        };
        Ok(w.resize(result, a.bits(), false))
    }

    /// Contraction is off for the whole module, so that the math library keeps its exact steps.
    fn sum(&self, it: Value<'c>, terms: [Scalar; 2]) -> Result<Scalar> {
        let (w, kind, subtracts) = (self.w, terms[0].kind, it.is(LLVMFSub));
        let fuses = |term: Value<'c>| {
            term.is(LLVMFMul)
                && !term.ty().is_vector()
                && [it, term]
                    .iter()
                    .all(|it| it.has_fast_math(LLVMFastMathAllowContract))
                && self.is_just_computed(term, it)
        };
        let Some(side) = (0..2).find(|&side| fuses(it.operand(side))) else {
            return Ok(w.op(if subtracts { Op::FSub } else { Op::FAdd }, kind, &terms));
        };
        let factors = self.all(it.operand(side).operands())?;
        let signed = |x, side| {
            if subtracts && side == 1 {
                w.op(Op::FNegate, kind, &[x])
            } else {
                x
            }
        };
        Ok(w.multiply_add(&[
            signed(factors[0], side),
            factors[1],
            signed(terms[1 - side], 1 - side),
        ]))
    }

    /// The result of a `getelementptr`.
    fn address(&self, it: Value<'c>, operands: &[Scalar]) -> Scalar {
        let (w, terms) = (self.w, self.program.module.terms(it));
        let add = |address, (term, &index)| match term {
            Term::Offset(offset) => w.offset(address, offset),
            Term::Stride(size) => w.element(address, w.resize(index, 64, true), size),
        };
        terms.into_iter().zip(&operands[1..]).fold(operands[0], add)
    }
}

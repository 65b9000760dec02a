//! Comparing and converting floats.

use llvm_sys::LLVMIntPredicate::LLVMIntULT;
use llvm_sys::LLVMRealPredicate::{self, *};
use rspirv::spirv::{Decoration, FPFastMathMode, Op};

use super::{BOOL, Kind, Library, Scalar, Writer};

impl Writer {
    pub fn float(&self, kind: Kind, value: f64) -> Scalar {
        match kind.bits() {
            32 => self.constant(kind, (value as f32).to_bits().into()),
            _ => self.constant(kind, value.to_bits()),
        }
    }

    /// If it `may_invert`, a driver can multiply by an estimate of the reciprocal.
    pub fn quotient(&self, a: Scalar, b: Scalar, may_invert: bool) -> Scalar {
        // Vulkan's quotient of 64-bit floats may have only the precision of 32 bits.
        if self.is_shader() && !(may_invert && a.bits() == 32) {
            return self.shader_quotient(a, b);
        }
        let quotient = self.op(Op::FDiv, a.kind, &[a, b]);
        if may_invert && !self.is_shader() {
            let mode = [FPFastMathMode::ALLOW_RECIP.into()];
            self.builder()
                .decorate(quotient.id, Decoration::FPFastMathMode, mode);
        }
        quotient
    }

    pub fn compare_floats(&self, predicate: LLVMRealPredicate, a: Scalar, b: Scalar) -> Scalar {
        let op = match predicate {
            LLVMRealPredicateFalse => return self.constant(BOOL, 0),
            LLVMRealPredicateTrue => return self.constant(BOOL, 1),
            LLVMRealORD => return self.not(self.compare_floats(LLVMRealUNO, a, b)),
            LLVMRealUNO => return self.or(self.is_nan(a), self.is_nan(b)),
            LLVMRealOEQ => Op::FOrdEqual,
            LLVMRealOGT => Op::FOrdGreaterThan,
            LLVMRealOGE => Op::FOrdGreaterThanEqual,
            LLVMRealOLT => Op::FOrdLessThan,
            LLVMRealOLE => Op::FOrdLessThanEqual,
            LLVMRealONE => Op::FOrdNotEqual,
            LLVMRealUEQ => Op::FUnordEqual,
            LLVMRealUGT => Op::FUnordGreaterThan,
            LLVMRealUGE => Op::FUnordGreaterThanEqual,
            LLVMRealULT => Op::FUnordLessThan,
            LLVMRealULE => Op::FUnordLessThanEqual,
            LLVMRealUNE => Op::FUnordNotEqual,
        };
        self.op(op, BOOL, &[a, b])
    }

    fn is_nan(&self, x: Scalar) -> Scalar {
        self.compare_floats(LLVMRealUNE, x, x)
    }

    /// Whether `x` is in one of the classes of `llvm.is.fpclass` that `mask` has.
    pub fn is_in_class(&self, x: Scalar, mask: u64) -> Scalar {
        // NVIDIA's driver would test for zero with a comparison of floats, which flushes.
        let (number, sign, normal) = (
            self.disguise(self.as_int(x)),
            1 << (x.bits() - 1),
            1 << if x.bits() == 32 { 23 } else { 52 },
        );
        let (infinity, size) = (sign - normal, self.and(number, self.like(number, sign - 1)));
        let quiet = infinity + normal / 2;
        let magnitudes = [0..1, 1..normal, normal..infinity, infinity..infinity + 1];
        let negative = magnitudes
            .clone()
            .map(|range| (number, sign + range.start..sign + range.end));
        let classes = [(size, infinity + 1..quiet), (size, quiet..sign)].into_iter();
        let classes = classes
            .chain(negative.into_iter().rev())
            .chain(magnitudes.map(|range| (number, range)));
        let wanted = classes.enumerate().filter(|(bit, _)| mask >> bit & 1 == 1);
        wanted.fold(self.constant(BOOL, 0), |any, (_, (x, range))| {
            let offset = self.sub(x, self.like(x, range.start));
            self.or(
                any,
                self.compare(LLVMIntULT, offset, self.like(x, range.end - range.start)),
            )
        })
    }

    /// The smaller or the larger, with `-0` below `+0`. A NaN wins if it `spreads`, and else loses.
    pub fn ordered_extreme(&self, is_min: bool, spreads: bool, a: Scalar, b: Scalar) -> Scalar {
        let plain = self.library(if is_min { Library::fmin } else { Library::fmax }, &[a, b]);
        let is_first = self.xor(
            self.is_negative(self.as_int(a)),
            self.constant(BOOL, (!is_min).into()),
        );
        let result = self.select(
            self.compare_floats(LLVMRealOEQ, a, b),
            self.select(is_first, a, b),
            plain,
        );
        match spreads {
            true => self.select(
                self.compare_floats(LLVMRealUNO, a, b),
                self.float(a.kind, f64::NAN),
                result,
            ),
            false => result,
        }
    }

    /// Converts an integer that is not wide.
    pub fn int_to_float(&self, x: Scalar, kind: Kind, signed: bool) -> Scalar {
        let x = self.resize(x, x.kind.container().bits().max(32), signed);
        self.op(
            if signed {
                Op::ConvertSToF
            } else {
                Op::ConvertUToF
            },
            kind,
            &[x],
        )
    }

    /// Converts to an integer that is not wide, and can hold the result.
    pub fn float_to_int(&self, x: Scalar, bits: u32, signed: bool) -> Scalar {
        let op = if signed {
            Op::ConvertFToS
        } else {
            Op::ConvertFToU
        };
        let kind = Kind::Int(Kind::Int(bits).container().bits().max(32));
        self.resize(self.op(op, kind, &[x]), bits, false)
    }

    /// Converts as Rust's `as` does.
    pub fn float_to_int_saturating(&self, x: Scalar, bits: u32, signed: bool) -> Scalar {
        let limit = 2f64.powi((bits - u32::from(signed)) as i32);
        let (floor, lowest) = match signed {
            true => (-limit, self.sign_bit(bits)),
            false => (0.0, self.constant(Kind::Int(bits), 0)),
        };
        let is_above = self.compare_floats(LLVMRealOGE, x, self.float(x.kind, limit));
        let is_below = self.compare_floats(LLVMRealOLT, x, self.float(x.kind, floor));
        let is_outside = self.or(self.or(is_above, is_below), self.is_nan(x));
        let plain = self.float_to_int(self.select(is_outside, self.like(x, 0), x), bits, signed);
        self.select(
            is_above,
            self.not(lowest),
            self.select(is_below, lowest, plain),
        )
    }
}

//! The functions of OpenCL's library, and the instructions that Vulkan restricts, in what a shader has.

use falx_image::vulkan::{Fault, Setting};
use rspirv::spirv::{Decoration, GlslStd450Op as Glsl, Op};

use super::super::{BOOL, INT, Kind, Library, Scalar, WORD, Writer};
use super::soft::Routine;

/// What a GPU computes roughly, with one instruction.
#[derive(Clone, Copy)]
pub enum Estimate {
    Reciprocal,
    Function(Glsl),
}

impl Estimate {
    /// The one for a function of `falx_device::approx`.
    pub fn named(name: &str) -> Option<Self> {
        Some(Self::Function(match name {
            "recip" => return Some(Self::Reciprocal),
            "exp2" => Glsl::Exp2,
            "log2" => Glsl::Log2,
            "rsqrt" => Glsl::InverseSqrt,
            "sin" => Glsl::Sin,
            "cos" => Glsl::Cos,
            _ => return None,
        }))
    }
}

impl Writer {
    /// Whether a setting that is 0 or 1 is 1.
    pub(super) fn is_set(&self, which: Setting) -> Scalar {
        let setting = self.setting(which);
        self.equal(setting, self.like(setting, 1))
    }

    /// The device's estimate at `x` if it is fine enough, and else `otherwise`.
    pub fn estimate(
        &self,
        which: Estimate,
        x: Scalar,
        otherwise: impl FnOnce() -> Scalar,
    ) -> Scalar {
        let own = || match which {
            Estimate::Reciprocal => self.plain_op(Op::FDiv, x.kind, &[self.float(x.kind, 1.0), x]),
            Estimate::Function(function) => self.glsl(function, &[x]),
        };
        self.either(
            self.is_set(Setting::HasFineEstimates),
            || vec![own()],
            || vec![otherwise()],
        )[0]
    }

    /// Writes an instruction on scalars, or what stands for it.
    pub(in super::super) fn shader_op(&self, op: Op, kind: Kind, operands: &[Scalar]) -> Scalar {
        use Op::*;
        let routine = match (op, operands) {
            // Vulkan leaves the remainder of a negative number undefined.
            (SRem, &[a, b]) => return self.sub(a, self.mul(self.op(SDiv, kind, operands), b)),
            (UDiv | UMod | SDiv, &[a, b]) if kind == WORD => return self.divide_words(op, a, b),
            // Any choice between words may become a saturating subtraction once the pipeline's constants are known.
            (Select, &[test, a, b])
                if kind == WORD && self.known(a).and(self.known(b)).is_none() =>
            {
                return self.plain_op(op, kind, &[self.disguise(test), a, b]);
            }
            (BitCount, &[x]) if kind != INT => {
                let halves = self.regroup(&[self.resize(x, x.bits().max(32), false)], INT);
                let counts = halves.into_iter().map(|it| self.op(op, INT, &[it]));
                let total = counts.fold(self.constant(INT, 0), |a, b| self.add(a, b));
                return self.resize(total, kind.bits(), false);
            }
            (FAdd, _) => Routine::Add,
            (FSub, _) => Routine::Subtract,
            (FMul, _) => Routine::Multiply,
            (FNegate, _) => Routine::Negate,
            (FConvert, _) if kind.bits() == 64 => Routine::Widen,
            (FConvert, _) => Routine::Narrow,
            _ if (FOrdEqual as u32..=FUnordGreaterThanEqual as u32).contains(&(op as u32)) => {
                Routine::Compare(op)
            }
            _ => return self.plain_op(op, kind, operands),
        };
        let result = self.plain_op(op, kind, operands);
        if matches!(op, FAdd | FSub | FMul) {
            self.forbid_contraction(result);
        }
        // Beside a number that is not tiny, a subnormal is as good as zero. Nor is one ever a NaN.
        let is_safe = match (routine, operands) {
            (Routine::Compare(_), [a, b]) if a == b => true,
            (Routine::Add | Routine::Subtract, _) => {
                operands.iter().any(|&it| self.is_known_to_be_large(it))
            }
            _ => false,
        };
        let width = match op {
            FConvert => Kind::Float(32),
            _ => operands[0].kind,
        };
        if !is_safe {
            self.mend_flushing(result, routine, width);
        }
        result
    }

    fn forbid_contraction(&self, result: Scalar) {
        (self.builder()).decorate(result.id, Decoration::NoContraction, []);
    }

    /// Calls a function of GLSL's, whose result is like its first operand.
    pub(super) fn glsl(&self, function: Glsl, operands: &[Scalar]) -> Scalar {
        let result = self.extended_op(function as u32, operands);
        // Mesa rounds by adding and subtracting a large number, which it would otherwise simplify.
        if matches!(function, Glsl::Fma | Glsl::RoundEven) {
            self.forbid_contraction(result);
        }
        result
    }

    /// `a * b + c`, rounded once or twice as the device prefers.
    pub fn multiply_add(&self, operands: &[Scalar]) -> Scalar {
        if !self.is_shader() {
            return self.library(Library::fma, operands);
        }
        self.mended(Glsl::Fma, Routine::MultiplyAdd, operands)
    }

    fn mended(&self, function: Glsl, routine: Routine, operands: &[Scalar]) -> Scalar {
        let result = self.glsl(function, operands);
        self.mend_flushing(result, routine, result.kind);
        result
    }

    pub(in super::super) fn shader_quotient(&self, a: Scalar, b: Scalar) -> Scalar {
        let corrected = || {
            let result = self.call_routine(Routine::Divide, &[a, b]);
            self.substitute(result, Fault::RoundsTwice, Routine::SoftDivide, a.kind);
            vec![result]
        };
        let plain = || vec![self.plain_op(Op::FDiv, a.kind, &[a, b])];
        self.either(self.is_set(Setting::DividesExactly), plain, corrected)[0]
    }

    pub(in super::super) fn standard(&self, function: Library, operands: &[Scalar]) -> Scalar {
        let x = operands[0];
        let size = || self.glsl(Glsl::FAbs, &[x]);
        match function {
            Library::ceil => self.mended(Glsl::Ceil, Routine::Ceil, operands),
            Library::floor => self.mended(Glsl::Floor, Routine::Floor, operands),
            Library::fabs => self.mended(Glsl::FAbs, Routine::Absolute, operands),
            Library::fmax => self.mended(Glsl::NMax, Routine::Max, operands),
            Library::fmin => self.mended(Glsl::NMin, Routine::Min, operands),
            // On some processors, lavapipe gets these two wrong for doubles.
            Library::rint if x.bits() == 64 => self.with_sign_of(self.nearest_whole(size()), x),
            Library::trunc if x.bits() == 64 => {
                self.with_sign_of(self.glsl(Glsl::Floor, &[size()]), x)
            }
            Library::rint => self.with_sign_of(self.glsl(Glsl::RoundEven, operands), x),
            Library::trunc => self.with_sign_of(self.glsl(Glsl::Trunc, operands), x),
            Library::copysign => self.with_sign_of(x, operands[1]),
            Library::round => {
                let below_half = self
                    .known(self.float(x.kind, 0.5))
                    .expect("it is a constant")
                    - 1;
                let nudge = self.with_sign_of(self.like(x, below_half), x);
                let sum = self.plain_op(Op::FAdd, x.kind, &[x, nudge]);
                self.forbid_contraction(sum);
                self.standard(Library::trunc, &[sum])
            }
            Library::fma => {
                let routine = match self.is_known_to_be_middling(operands[2]) {
                    true => Routine::FmaOntoLarge,
                    false => Routine::Fma,
                };
                let result = self.mended(Glsl::Fma, routine, operands);
                self.substitute(result, Fault::RoundsTwice, Routine::SoftFma, x.kind);
                result
            }
            Library::sqrt => {
                let result = self.call_routine(Routine::Root, operands);
                self.mend_flushing(result, Routine::RootByParts, x.kind);
                self.substitute(result, Fault::RoundsTwice, Routine::SoftRoot, x.kind);
                result
            }
            Library::cbrt => self.call_routine(Routine::CubeRoot, operands),
            Library::clz => self.shader_leading_zeros(x),
            Library::rotate => {
                let back = self.sub(self.like(x, 0), operands[1]);
                self.or(self.shl(x, operands[1]), self.lshr(x, back))
            }
            Library::u_mul_hi => self.high_product(x, operands[1]),
            _ => unreachable!("the translator does not ask a shader for `{function:?}`"),
        }
    }

    /// Rounds a double that is not negative, with ties to even. From 2⁵² on, doubles have no fraction.
    fn nearest_whole(&self, x: Scalar) -> Scalar {
        let large = self.float(x.kind, (1u64 << 52) as f64);
        let rounded = [Op::FAdd, Op::FSub].into_iter().fold(x, |x, op| {
            let result = self.plain_op(op, x.kind, &[x, large]);
            self.forbid_contraction(result);
            result
        });
        self.select(
            self.plain_op(Op::FOrdLessThan, BOOL, &[x, large]),
            rounded,
            x,
        )
    }

    /// A square root as the device estimates it.
    pub fn rough_root(&self, x: Scalar) -> Scalar {
        self.glsl(Glsl::Sqrt, &[x])
    }

    fn with_sign_of(&self, size: Scalar, sign: Scalar) -> Scalar {
        let bit = self.sign_bit(size.bits());
        let bits = self.or(
            self.and(self.as_int(size), self.not(bit)),
            self.and(self.as_int(sign), bit),
        );
        self.reinterpret(bits, size.kind)
    }

    fn shader_leading_zeros(&self, x: Scalar) -> Scalar {
        // The highest bit of zero is -1.
        let of = |x: Scalar, bits: u32| {
            let highest = self.glsl(Glsl::FindUMsb, &[self.resize(x, 32, false)]);
            self.sub(self.like(highest, (bits - 1).into()), highest)
        };
        let zeros = match x.kind {
            WORD => {
                let high = self.field(x, 32, 32);
                let is_low = self.equal(high, self.like(high, 0));
                self.select(is_low, of(x, 64), of(high, 32))
            }
            _ => of(x, x.bits()),
        };
        self.resize(zeros, x.bits(), false)
    }

    /// The high half of the product of two 64-bit numbers.
    pub(super) fn high_product(&self, a: Scalar, b: Scalar) -> Scalar {
        let halves = |x| {
            [
                self.and(x, self.like(x, u32::MAX.into())),
                self.lshr_by(x, 32),
            ]
        };
        let ([a0, a1], [b0, b1]) = (halves(a), halves(b));
        let [low, high] = halves(self.add(self.mul(a1, b0), self.lshr_by(self.mul(a0, b0), 32)));
        let carry = self.lshr_by(self.add(self.mul(a0, b1), low), 32);
        self.add(self.add(self.mul(a1, b1), high), carry)
    }
}

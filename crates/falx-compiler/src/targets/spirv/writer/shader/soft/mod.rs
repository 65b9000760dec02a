//! Rust's floating point on a device that is less exact.
//!
//! Vulkan's quotients and roots are estimates, its `Fma` may round twice, and subnormals may be taken for zero.
//! Each *routine* here is a function of the module. Those for quotients and roots are always called. The rest are
//! [substitutes](falx_image::vulkan::Substitute), which only a device with that fault calls. No routine lets the
//! device's own arithmetic see or make a subnormal, except those for a device whose sums and products keep them.

mod estimates;
mod integers;
mod subnormals;

use falx_image::vulkan::Fault;
use llvm_sys::LLVMIntPredicate::LLVMIntULT;
use rspirv::spirv::{FunctionControl, GlslStd450Op as Glsl, Op};

use super::super::{BOOL, Function, INT, Kind, Scalar, Writer};

const SINGLE: Kind = Kind::Float(32);
const DOUBLE: Kind = Kind::Float(64);

/// Those whose names start with `Soft` compute with integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Routine {
    Add,
    Subtract,
    Multiply,
    /// A product and a sum that may be fused.
    MultiplyAdd,
    Unfused,
    Fma,
    /// Its addend is far from the subnormals.
    FmaOntoLarge,
    SoftFma,
    Divide,
    SoftDivide,
    Root,
    RootByParts,
    SoftRoot,
    CubeRoot,
    Negate,
    Absolute,
    Floor,
    Ceil,
    Min,
    Max,
    Compare(Op),
    MinByDifference,
    MaxByDifference,
    CompareByDifference(Op),
    Widen,
    Narrow,
}

impl Routine {
    /// Its parameters and its result, for floats of `kind`.
    fn signature(self, kind: Kind) -> (Vec<Kind>, Kind) {
        use Routine::*;
        match self {
            MultiplyAdd | Unfused | Fma | FmaOntoLarge | SoftFma => (vec![kind; 3], kind),
            Add | Subtract | Multiply | Divide | SoftDivide | Min | Max | MinByDifference
            | MaxByDifference => (vec![kind; 2], kind),
            Root | RootByParts | SoftRoot | CubeRoot | Negate | Absolute | Floor | Ceil => {
                (vec![kind], kind)
            }
            Compare(_) | CompareByDifference(_) => (vec![kind; 2], BOOL),
            Widen => (vec![SINGLE], DOUBLE),
            Narrow => (vec![DOUBLE], SINGLE),
        }
    }
}

impl Writer {
    /// A routine, which is written later if this is its first use.
    fn routine(&self, routine: Routine, kind: Kind) -> Function {
        if let Some(known) = self.shader().routines.get(&(routine, kind)) {
            return known.clone();
        }
        let name = format!("{routine:?}{}", kind.bits()).replace(['(', ')'], "");
        let function = self.declare(&name, vec![routine.signature(kind).1]);
        (self.shader().routines).insert((routine, kind), function.clone());
        function
    }

    pub(super) fn call_routine(&self, routine: Routine, operands: &[Scalar]) -> Scalar {
        self.call(&self.routine(routine, operands[0].kind), operands)[0]
    }

    /// Has a device with `fault` in its floats of `kind` get `result` from `routine`.
    pub(super) fn substitute(&self, result: Scalar, fault: Fault, routine: Routine, kind: Kind) {
        let substitute = (self.routine(routine, kind).id, kind, fault);
        let shader = &mut *self.shader();
        (shader.substitutes.entry(result.id).or_default()).push(substitute);
    }

    /// Has a device that flushes get `result` from `routine`, or in a quicker way if its sums and products do not flush.
    pub(super) fn mend_flushing(&self, result: Scalar, routine: Routine, kind: Kind) {
        use Routine::*;
        if self.shader().may_flush {
            return;
        }
        let quicker = match routine {
            FmaOntoLarge => {
                self.substitute(result, Fault::Flushes, routine, kind);
                return self.substitute(result, Fault::FlushesSums, Fma, kind);
            }
            Add | Subtract | Multiply | RootByParts => None,
            MultiplyAdd => Some(Unfused),
            Min => Some(MinByDifference),
            Max => Some(MaxByDifference),
            Compare(op) => Some(CompareByDifference(op)),
            _ => return self.substitute(result, Fault::Flushes, routine, kind),
        };
        quicker.inspect(|&it| self.substitute(result, Fault::Flushes, it, kind));
        self.substitute(result, Fault::FlushesSums, routine, kind);
    }

    /// Whether `x` is a constant that is not [tiny](Format::are_tiny).
    pub(super) fn is_known_to_be_large(&self, x: Scalar) -> bool {
        let format = Format::new(self, x.kind);
        (self.known(x)).is_some_and(|bits| bits & !format.sign >= format.least_large())
    }

    /// Whether `x` is a constant whose sum with any product is zero or normal.
    pub(super) fn is_known_to_be_middling(&self, x: Scalar) -> bool {
        let format = Format::new(self, x.kind);
        let least = (format.bias / 2) as u64 * format.normal;
        (self.known(x)).is_some_and(|bits| bits & !format.sign >= least)
    }

    pub(super) fn write_routines(&self) {
        self.shader().may_flush = true;
        let waiting = |index| {
            let shader = self.shader();
            (shader.routines.get_index(index)).map(|(&key, function)| (key, function.clone()))
        };
        for ((routine, kind), function) in (0..).map_while(waiting) {
            let parameters = routine.signature(kind).0;
            let operands = self.define(&function, FunctionControl::NONE, &parameters);
            self.return_with(&[Format::new(self, kind).compute(routine, &operands)]);
            self.end_function();
        }
    }
}

/// Writes code for floats of one width.
struct Format<'w> {
    w: &'w Writer,
    kind: Kind,
    bits: u32,
    /// The bits of a significand, with its leading one.
    precision: u32,
    bias: i32,
    sign: u64,
    /// The bits of the least normal number, and of infinity.
    normal: u64,
    infinity: u64,
}

/// The size of a finite number other than zero: `significand` times two to the power of `exponent`.
#[derive(Clone, Copy)]
struct Parts {
    significand: Scalar,
    exponent: Scalar,
}

impl<'w> Format<'w> {
    fn new(w: &'w Writer, kind: Kind) -> Self {
        let (precision, bias) = if kind == SINGLE {
            (24, 127)
        } else {
            (53, 1023)
        };
        let (sign, normal) = (1 << (kind.bits() - 1), 1 << (precision - 1));
        Self {
            w,
            kind,
            bits: kind.bits(),
            precision,
            bias,
            sign,
            normal,
            infinity: sign - normal,
        }
    }

    fn compute(&self, routine: Routine, operands: &[Scalar]) -> Scalar {
        let (w, a) = (self.w, operands[0]);
        let b = operands.get(1).copied().unwrap_or(a);
        match routine {
            Routine::Add => self.add(a, b),
            Routine::Subtract => self.add(a, self.negated(b)),
            Routine::Multiply => self.multiply(a, b),
            Routine::Unfused => w.op(Op::FAdd, self.kind, &[self.times(a, b), operands[2]]),
            Routine::MultiplyAdd | Routine::Fma => self.checked_fma(a, b, operands[2]),
            Routine::FmaOntoLarge => self.fma_onto_large(a, b, operands[2]),
            Routine::SoftFma => self.soft_fma(a, b, operands[2]),
            Routine::Divide => self.either(
                w.and(
                    self.is_middling(w.glsl(Glsl::FAbs, &[a])),
                    self.is_middling(w.glsl(Glsl::FAbs, &[b])),
                ),
                || self.divide(a, b),
                || w.call_routine(Routine::SoftDivide, operands),
            ),
            Routine::SoftDivide => self.soft_divide(a, b),
            Routine::Root => self.scaled_root(a),
            Routine::RootByParts => self.root_by_parts(a),
            Routine::SoftRoot => self.soft_root(a),
            Routine::CubeRoot => w.select(self.is_ordinary(a), self.cube_root(a), a),
            Routine::Negate => self.of_bits(w.xor(w.as_int(a), w.disguise(self.int(self.sign)))),
            Routine::Absolute => self.of_bits(w.and(w.as_int(a), w.disguise(self.int(!self.sign)))),
            Routine::Floor => w.glsl(Glsl::Floor, &[self.lifted(a)]),
            Routine::Ceil => w.glsl(Glsl::Ceil, &[self.lifted(a)]),
            Routine::Compare(op) => self.compare(op, a, b),
            Routine::CompareByDifference(op) => self.compare_by_difference(op, a, b),
            Routine::Min => self.extreme(self.compare(Op::FOrdLessThan, b, a), a, b),
            Routine::Max => self.extreme(self.compare(Op::FOrdLessThan, a, b), a, b),
            Routine::MinByDifference => {
                self.extreme(self.compare_by_difference(Op::FOrdLessThan, b, a), a, b)
            }
            Routine::MaxByDifference => {
                self.extreme(self.compare_by_difference(Op::FOrdLessThan, a, b), a, b)
            }
            Routine::Widen => {
                let wide = Format::new(w, DOUBLE);
                let units = w.int_to_float(self.size(a), DOUBLE, false);
                let small = wide.times(units, wide.power(self.least_exponent()));
                let sign = w.shl_by(w.resize(self.sign_of(a), 64, false), 32);
                let usual = w.op(Op::FConvert, DOUBLE, &[a]);
                w.select(
                    self.is_subnormal(a),
                    wide.signed(sign, w.as_int(small)),
                    usual,
                )
            }
            Routine::Narrow => {
                let wide = Format::new(w, DOUBLE);
                let limit = w.as_int(wide.power(1 - self.bias));
                let is_small = w.compare(LLVMIntULT, wide.size(a), limit);
                let size = w.select(is_small, wide.of_bits(wide.size(a)), wide.like(0));
                let units = wide.times(size, wide.power(-self.least_exponent()));
                // The last place of this sum is a unit.
                let sum = w.op(Op::FAdd, DOUBLE, &[units, wide.power(52)]);
                let units = w.resize(w.as_int(sum), 32, false);
                let small = self.signed(w.field(wide.sign_of(a), 32, 32), units);
                w.select(is_small, small, w.op(Op::FConvert, SINGLE, &[a]))
            }
        }
    }

    fn either(
        &self,
        test: Scalar,
        then: impl FnOnce() -> Scalar,
        otherwise: impl FnOnce() -> Scalar,
    ) -> Scalar {
        self.w.either(test, || vec![then()], || vec![otherwise()])[0]
    }

    fn int(&self, bits: u64) -> Scalar {
        self.w.constant(Kind::Int(self.bits), bits)
    }

    fn like(&self, bits: u64) -> Scalar {
        self.w.constant(self.kind, bits)
    }

    /// A 32-bit constant, as exponents are.
    fn count(&self, number: i32) -> Scalar {
        self.w.constant(INT, number as u64)
    }

    fn power(&self, exponent: i32) -> Scalar {
        self.like((exponent + self.bias) as u64 * self.normal)
    }

    /// The least subnormal is two to this power.
    fn least_exponent(&self) -> i32 {
        2 - self.bias - self.precision as i32
    }

    fn of_bits(&self, bits: Scalar) -> Scalar {
        self.w.reinterpret(bits, self.kind)
    }

    /// The bits of `x` without its sign.
    fn size(&self, x: Scalar) -> Scalar {
        self.w.and(self.w.as_int(x), self.int(!self.sign))
    }

    fn sign_of(&self, x: Scalar) -> Scalar {
        self.w.and(self.w.as_int(x), self.int(self.sign))
    }

    fn signed(&self, sign: Scalar, size: Scalar) -> Scalar {
        self.of_bits(self.w.or(sign, size))
    }

    fn negated(&self, x: Scalar) -> Scalar {
        self.of_bits(self.w.xor(self.w.as_int(x), self.int(self.sign)))
    }

    fn is_between(&self, bits: Scalar, start: u64, end: u64) -> Scalar {
        let offset = self.w.sub(bits, self.int(start));
        self.w.compare(LLVMIntULT, offset, self.int(end - start))
    }

    fn is_subnormal(&self, x: Scalar) -> Scalar {
        self.is_between(self.size(x), 1, self.normal)
    }

    /// Whether `x` is finite and not zero.
    fn is_ordinary(&self, x: Scalar) -> Scalar {
        self.is_between(self.size(x), 1, self.infinity)
    }

    /// The exponent at which numbers cease to be [middling](Self::is_middling).
    fn middling_edge(&self) -> i32 {
        self.bias / 2 - 1
    }

    /// Whether `x` is positive, and so far from both ends of the range that no quotient or residual leaves it.
    fn is_middling(&self, x: Scalar) -> Scalar {
        let (w, edge) = (self.w, self.middling_edge());
        w.and(
            w.op(Op::FOrdGreaterThanEqual, BOOL, &[x, self.power(-edge)]),
            w.op(Op::FOrdLessThan, BOOL, &[x, self.power(edge)]),
        )
    }

    /// The bits of a number from which on adding a subnormal changes nothing. They are a power of two.
    fn least_large(&self) -> u64 {
        u64::from(self.bits) * self.normal
    }

    fn times(&self, a: Scalar, b: Scalar) -> Scalar {
        self.w.op(Op::FMul, self.kind, &[a, b])
    }

    fn fma(&self, a: Scalar, b: Scalar, c: Scalar) -> Scalar {
        self.w.glsl(Glsl::Fma, &[a, b, c])
    }

    /// `x`, but one in place of an ordinary number. That is all that counts beside a zero, an infinity or a NaN.
    fn unit(&self, x: Scalar) -> Scalar {
        let one = self.signed(self.sign_of(x), self.w.as_int(self.power(0)));
        self.w.select(self.is_ordinary(x), one, x)
    }
}

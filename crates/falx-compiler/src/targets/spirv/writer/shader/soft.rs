//! Rust's floating point on a device that is less exact.
//!
//! Vulkan's quotients and roots are estimates, its `Fma` may round twice, and subnormals may be taken for zero.
//! Each *routine* here is a function of the module. Those for quotients and roots are always called. The rest are
//! [substitutes](falx_image::vulkan::Substitute), which only a device with that fault calls. No routine lets the
//! device's own arithmetic see or make a subnormal, except those for a device whose sums and products keep them.

use falx_image::vulkan::{Fault, Setting};
use llvm_sys::LLVMIntPredicate::{
    LLVMIntNE, LLVMIntSGT, LLVMIntSLT, LLVMIntUGE, LLVMIntUGT, LLVMIntULT,
};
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
            Root | SoftRoot | CubeRoot | Negate | Absolute | Floor | Ceil => (vec![kind], kind),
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
            Add | Subtract | Multiply => None,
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
            Routine::Root => self.either(
                self.is_middling(a),
                || match self.kind {
                    SINGLE => self.either(
                        w.is_set(Setting::HasFineEstimates),
                        || self.near_root(a),
                        || self.root(a),
                    ),
                    _ => self.root(a),
                },
                || w.call_routine(Routine::SoftRoot, operands),
            ),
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

    /// Whether `x` is positive, and so far from both ends of the range that no quotient or residual leaves it.
    fn is_middling(&self, x: Scalar) -> Scalar {
        let (w, edge) = (self.w, self.bias / 2 - 1);
        w.and(
            w.op(Op::FOrdGreaterThanEqual, BOOL, &[x, self.power(-edge)]),
            w.op(Op::FOrdLessThan, BOOL, &[x, self.power(edge)]),
        )
    }

    /// The bits of a number from which on adding a subnormal changes nothing. They are a power of two.
    fn least_large(&self) -> u64 {
        u64::from(self.bits) * self.normal
    }

    fn are_below(&self, a: Scalar, b: Scalar, limit: u64) -> Scalar {
        let either = self.size(self.w.or(self.w.as_int(a), self.w.as_int(b)));
        self.w.compare(LLVMIntULT, either, self.int(limit))
    }

    fn are_tiny(&self, a: Scalar, b: Scalar) -> Scalar {
        self.are_below(a, b, self.least_large())
    }

    fn times(&self, a: Scalar, b: Scalar) -> Scalar {
        self.w.op(Op::FMul, self.kind, &[a, b])
    }

    fn fma(&self, a: Scalar, b: Scalar, c: Scalar) -> Scalar {
        self.w.glsl(Glsl::Fma, &[a, b, c])
    }

    /// `whole - a * b`, rounded once.
    fn residual(&self, whole: Scalar, a: Scalar, b: Scalar) -> Scalar {
        self.fma(self.w.op(Op::FNegate, self.kind, &[a]), b, whole)
    }

    /// `x`, but a subnormal becomes a normal number below one. Their order stays.
    fn lifted(&self, x: Scalar) -> Scalar {
        let normal = self.signed(self.w.as_int(x), self.int(self.normal));
        self.w.select(self.is_subnormal(x), normal, x)
    }

    /// `x`, but one in place of an ordinary number. That is all that counts beside a zero, an infinity or a NaN.
    fn unit(&self, x: Scalar) -> Scalar {
        let one = self.signed(self.sign_of(x), self.w.as_int(self.power(0)));
        self.w.select(self.is_ordinary(x), one, x)
    }

    fn compare(&self, op: Op, a: Scalar, b: Scalar) -> Scalar {
        // Beside a large number that is not needed. But a driver that saw `a` and `b` compared and then
        // chosen between would take their minimum or maximum, and so flush them.
        let is_large = |x| {
            self.w
                .compare(LLVMIntUGE, self.size(x), self.int(2 * self.normal))
        };
        let lifts = self.w.or(
            self.are_below(a, b, self.normal),
            self.w.or(is_large(a), is_large(b)),
        );
        let operands = [a, b].map(|x| self.w.select(lifts, self.lifted(x), x));
        self.w.op(op, BOOL, &operands)
    }

    /// An exact difference is zero only if its terms are equal, and a product makes a subnormal one normal.
    fn compare_by_difference(&self, op: Op, a: Scalar, b: Scalar) -> Scalar {
        use Op::*;
        let (w, difference) = (self.w, self.w.op(FSub, self.kind, &[a, b]));
        let scaled = self.times(difference, self.power(self.precision as i32));
        let with_zero = |op| w.op(op, BOOL, &[scaled, self.like(0)]);
        // Equal infinities have no difference. These six need to tell that from a NaN.
        let plain = || w.op(op, BOOL, &[a, b]);
        match op {
            FOrdEqual => w.and(plain(), with_zero(FUnordEqual)),
            FOrdLessThanEqual => w.and(plain(), with_zero(FUnordLessThanEqual)),
            FOrdGreaterThanEqual => w.and(plain(), with_zero(FUnordGreaterThanEqual)),
            FUnordNotEqual => w.or(plain(), with_zero(FOrdNotEqual)),
            FUnordLessThan => w.or(plain(), with_zero(FOrdLessThan)),
            FUnordGreaterThan => w.or(plain(), with_zero(FOrdGreaterThan)),
            _ => with_zero(op),
        }
    }

    /// `b` if it `wins` or `a` is a NaN, and else `a`.
    fn extreme(&self, wins: Scalar, a: Scalar, b: Scalar) -> Scalar {
        let is_nan = self
            .w
            .compare(LLVMIntUGT, self.size(a), self.int(self.infinity));
        self.w.select(self.w.or(wins, is_nan), b, a)
    }

    /// A flushed factor leaves the addend or a NaN, and a flushed result is zero. So few results need a closer look.
    fn checked_fma(&self, a: Scalar, b: Scalar, c: Scalar) -> Scalar {
        let (w, usual) = (self.w, self.fma(a, b, c));
        let is = |x| w.op(Op::FUnordEqual, BOOL, &[usual, x]);
        let is_odd = w.or(is(self.like(0)), self.is_subnormal(c));
        let closer = || {
            self.either(
                w.or(is_odd, w.or(self.is_subnormal(a), self.is_subnormal(b))),
                || w.call_routine(Routine::SoftFma, &[a, b, c]),
                || usual,
            )
        };
        self.either(w.or(is_odd, is(c)), closer, || usual)
    }

    /// The result cannot be subnormal, and a factor that is becomes normal at the expense of the other.
    fn fma_onto_large(&self, a: Scalar, b: Scalar, c: Scalar) -> Scalar {
        let (w, usual, scale) = (self.w, self.fma(a, b, c), self.precision as i32);
        let balanced = || {
            let [up, down] = [scale, -scale].map(|it| self.power(it));
            let is_first = w.compare(LLVMIntULT, self.size(a), self.size(b));
            let [small, large] = [w.select(is_first, a, b), w.select(is_first, b, a)];
            let again = self.fma(self.times(small, up), self.times(large, down), c);
            w.select(self.is_subnormal(small), again, usual)
        };
        self.either(w.op(Op::FUnordEqual, BOOL, &[usual, c]), balanced, || usual)
    }

    /// Tiny numbers are added at a larger scale. A subnormal sum is exact, so scaling it back does not round.
    fn add(&self, a: Scalar, b: Scalar) -> Scalar {
        let (w, scale) = (self.w, self.bits as i32);
        let up = |x| {
            let is_low = w.compare(LLVMIntULT, self.size(x), self.int(self.normal));
            let units = w.int_to_float(self.size(x), self.kind, false);
            let size = self.times(units, self.power(self.least_exponent() + scale));
            let small = self.signed(self.sign_of(x), w.as_int(size));
            w.select(is_low, small, self.times(x, self.power(scale)))
        };
        let scaled = || {
            let sum = w.op(Op::FAdd, self.kind, &[up(a), up(b)]);
            let limit = w.as_int(self.power(1 - self.bias + scale));
            let is_low = w.compare(LLVMIntULT, self.size(sum), limit);
            let size = self.of_bits(w.select(is_low, self.size(sum), self.int(0)));
            let units = self.times(size, self.power(-self.least_exponent() - scale));
            let small = self.signed(self.sign_of(sum), w.float_to_int(units, self.bits, false));
            w.select(is_low, small, self.times(sum, self.power(-scale)))
        };
        self.either(self.are_tiny(a, b), scaled, || {
            w.op(Op::FAdd, self.kind, &[a, b])
        })
    }

    /// A product that is not zero and not a NaN had nothing flushed.
    fn multiply(&self, a: Scalar, b: Scalar) -> Scalar {
        let (w, usual) = (self.w, self.times(a, b));
        let soft = || {
            let sign = w.xor(self.sign_of(a), self.sign_of(b));
            self.either(
                w.and(self.is_ordinary(a), self.is_ordinary(b)),
                || self.signed(sign, self.rounded(self.product(a, b))),
                || self.times(self.unit(a), self.unit(b)),
            )
        };
        self.either(
            w.op(Op::FUnordEqual, BOOL, &[usual, self.like(0)]),
            soft,
            || usual,
        )
    }

    /// How many steps take an estimate, which Vulkan promises to 22 bits, to within one unit of the last place.
    fn steps(&self) -> std::ops::Range<u32> {
        0..self.bits / 32
    }

    /// Of the two numbers around the quotient, the one with the smaller residual is the nearer.
    fn divide(&self, a: Scalar, b: Scalar) -> Scalar {
        let w = self.w;
        let inverse = w.op(Op::FDiv, self.kind, &[self.power(0), b]);
        let near = self.steps().fold(self.times(a, inverse), |near, _| {
            self.fma(self.residual(a, near, b), inverse, near)
        });
        let left = self.residual(a, near, b);
        let differ = w.xor(w.as_int(left), w.as_int(a));
        let step = w.or(
            w.ashr(differ, self.int((self.bits - 1).into())),
            self.int(1),
        );
        let other = self.of_bits(w.add(w.as_int(near), step));
        let sizes = [self.residual(a, other, b), left].map(|it| w.glsl(Glsl::FAbs, &[it]));
        w.select(w.op(Op::FOrdLessThan, BOOL, &sizes), other, near)
    }

    /// A root within one unit of the last place. With a fine estimate, it is rounded correctly.
    fn near_root(&self, x: Scalar) -> Scalar {
        let inverse = self.w.glsl(Glsl::InverseSqrt, &[x]);
        let half = self.times(inverse, self.power(-1));
        self.steps().fold(self.times(x, inverse), |near, _| {
            self.fma(self.residual(x, near, near), half, near)
        })
    }

    /// A root is rounded to the nearest if `x` is between its products with its two neighbours.
    fn root(&self, x: Scalar) -> Scalar {
        let (w, near) = (self.w, self.near_root(x));
        let [below, above] =
            [u64::MAX, 1].map(|it| self.of_bits(w.add(w.as_int(near), self.int(it))));
        let exceeds = |it| {
            w.op(
                Op::FOrdGreaterThan,
                BOOL,
                &[self.residual(x, it, near), self.like(0)],
            )
        };
        w.select(exceeds(above), above, w.select(exceeds(below), near, below))
    }

    /// One step of Newton's from an estimate, for a significand between 1 and 8.
    fn cube_root(&self, x: Scalar) -> Scalar {
        let (
            w,
            Parts {
                significand,
                exponent,
            },
        ) = (self.w, self.parts(x));
        // This is positive, and more than the exponent of the leading bit by three times `bias`.
        let raised = w.add(
            exponent,
            self.count(self.precision as i32 - 1 + 3 * self.bias),
        );
        let [third, rest] = [Op::UDiv, Op::UMod].map(|op| w.divide(op, raised, self.count(3)));
        let field = |it| w.shl_by(w.resize(it, self.bits, false), self.precision - 1);
        let scaled =
            self.of_bits(w.add(field(w.add(rest, self.count(self.bias - 1))), significand));
        let logarithm = self.times(w.glsl(Glsl::Log2, &[scaled]), w.float(self.kind, 1.0 / 3.0));
        let near = w.glsl(Glsl::Exp2, &[logarithm]);
        let square = self.times(near, near);
        let slope = self.times(square, w.float(self.kind, 3.0));
        let step = w.op(
            Op::FDiv,
            self.kind,
            &[self.residual(scaled, square, near), slope],
        );
        let root = w.op(Op::FAdd, self.kind, &[near, step]);
        self.times(root, self.signed(self.sign_of(x), field(third)))
    }

    /// The significand has exactly `precision` bits, unless `x` is zero.
    fn parts(&self, x: Scalar) -> Parts {
        let (w, size) = (self.w, self.size(x));
        let field = w.extreme(LLVMIntUGT, w.lshr_by(size, self.precision - 1), self.int(1));
        let significand = w.sub(
            size,
            w.shl_by(w.sub(field, self.int(1)), self.precision - 1),
        );
        let spare = self.int((self.bits - self.precision).into());
        let shift = w.sub(w.leading_zeros(significand), spare);
        let exponent = w.resize(w.sub(field, shift), 32, false);
        Parts {
            significand: w.shl(significand, shift),
            exponent: w.add(exponent, self.count(self.least_exponent() - 1)),
        }
    }

    /// Its significand is twice as wide as a float.
    fn product(&self, a: Scalar, b: Scalar) -> Parts {
        let (w, [a, b]) = (self.w, [a, b].map(|x| self.parts(x)));
        let wide = |it: Parts| w.resize(it.significand, 2 * self.bits, false);
        Parts {
            significand: w.mul(wide(a), wide(b)),
            exponent: w.add(a.exponent, b.exponent),
        }
    }

    /// `x`, with its lowest bit set if `lost` is not zero.
    fn sticky(&self, x: Scalar, lost: Scalar) -> Scalar {
        let is_inexact = self.w.compare(LLVMIntNE, lost, self.w.like(lost, 0));
        self.w.or(x, self.w.resize(is_inexact, x.bits(), false))
    }

    /// Shifts right by a 32-bit count, and keeps in the lowest bit whether any were lost.
    fn shifted(&self, x: Scalar, by: Scalar) -> Scalar {
        let w = self.w;
        let by = w.extreme(LLVMIntSGT, by, self.count(0));
        let by = w.extreme(LLVMIntSLT, by, self.count(x.bits() as i32 - 1));
        let by = w.resize(by, x.bits(), false);
        let kept = w.lshr(x, by);
        self.sticky(kept, w.xor(w.shl(kept, by), x))
    }

    /// The bits of the nearest float.
    fn rounded(
        &self,
        Parts {
            significand,
            exponent,
        }: Parts,
    ) -> Scalar {
        let (w, width) = (self.w, significand.bits());
        let zeros = w.leading_zeros(significand);
        let mut top = w.shl(significand, zeros);
        if width > self.bits {
            top = self.sticky(
                w.field(top, self.bits, self.bits),
                w.resize(top, self.bits, false),
            );
        }
        // One less than the exponent's field, to which the leading bit then adds one.
        let field = w.sub(exponent, w.resize(zeros, 32, false));
        let field = w.add(field, self.count(width as i32 - 2 + self.bias));
        let top = self.shifted(top, w.sub(self.count(0), field));
        let spare = self.bits - self.precision;
        let (kept, lost) = (
            w.lshr_by(top, spare),
            w.and(top, self.int((1 << spare) - 1)),
        );
        let tipped = w.add(lost, w.and(kept, self.int(1)));
        let is_up = w.compare(LLVMIntUGT, tipped, self.int(1 << (spare - 1)));
        let start = w.resize(
            w.extreme(LLVMIntSGT, field, self.count(0)),
            self.bits,
            false,
        );
        let start = w.shl_by(start, self.precision - 1);
        let size = w.add(w.add(start, kept), w.resize(is_up, self.bits, false));
        let is_finite = w.compare(LLVMIntSLT, field, self.count(2 * self.bias));
        w.select(is_finite, size, self.int(self.infinity))
    }

    fn soft_fma(&self, a: Scalar, b: Scalar, c: Scalar) -> Scalar {
        let (w, width) = (self.w, 2 * self.bits);
        let is_finite = w.compare(LLVMIntULT, self.size(c), self.int(self.infinity));
        let special = || {
            let product = self.times(self.unit(a), self.unit(b));
            let is_c = w.and(
                w.equal(self.size(product), self.int(0)),
                self.is_ordinary(c),
            );
            w.select(is_c, c, w.op(Op::FAdd, self.kind, &[product, self.unit(c)]))
        };
        let ordinary = || {
            // Both terms are moved up to just below the two highest bits, which a carry and a sign need.
            let raise = |Parts {
                             significand,
                             exponent,
                         },
                         bits: u32| {
                let by = width - 2 - bits;
                let significand = w.shl_by(w.resize(significand, width, false), by);
                (significand, w.sub(exponent, self.count(by as i32)))
            };
            let (product, first) = raise(self.product(a, b), 2 * self.precision);
            let (addend, second) = raise(self.parts(c), self.precision);
            let second = w.select(self.is_ordinary(c), second, first);
            let exponent = w.extreme(LLVMIntSGT, first, second);
            let product = self.shifted(product, w.sub(exponent, first));
            let addend = self.shifted(addend, w.sub(exponent, second));
            let sign = w.xor(self.sign_of(a), self.sign_of(b));
            let differs = w.compare(LLVMIntNE, sign, self.sign_of(c));
            let sum = w.add(product, w.negate_if(differs, addend));
            let is_negative = w.is_negative(sum);
            let significand = w.negate_if(is_negative, sum);
            let sign = w.select(is_negative, self.sign_of(c), sign);
            let result = self.signed(
                sign,
                self.rounded(Parts {
                    significand,
                    exponent,
                }),
            );
            w.select(w.equal(sum, w.like(sum, 0)), self.like(0), result)
        };
        let are_ordinary = w.and(self.is_ordinary(a), self.is_ordinary(b));
        self.either(w.and(are_ordinary, is_finite), ordinary, special)
    }

    /// Finds a result one bit at a time, from that of `first` down. `trial` gives what a bit takes of the remainder,
    /// from the result so far and the bit. The result's new lowest bit says whether anything remains.
    fn digits(
        &self,
        remainder: Scalar,
        first: u32,
        trial: impl Fn(Scalar, Scalar) -> Scalar,
    ) -> Scalar {
        let (w, [round, after]) = (self.w, [self.w.label(), self.w.label()]);
        let state = w.slot(&[remainder.kind; 3]);
        w.set(&state, &[remainder, self.int(0), self.int(1 << first)]);
        w.jump(round);
        w.begin(round);
        let [left, found, bit] = w.get(&state)[..] else {
            unreachable!("the state has three parts");
        };
        let taken = trial(found, bit);
        let fits = w.compare(LLVMIntUGE, left, taken);
        let left = w.select(fits, w.sub(left, taken), left);
        let found = w.select(fits, w.or(found, bit), found);
        w.set(&state, &[w.shl_by(left, 1), found, w.lshr_by(bit, 1)]);
        w.branch(w.equal(bit, self.int(1)), after, round);
        w.begin(after);
        self.sticky(w.shl_by(found, 1), left)
    }

    fn soft_divide(&self, a: Scalar, b: Scalar) -> Scalar {
        let w = self.w;
        let special = || {
            // Zero and infinity change places.
            let (unit, infinity) = (self.unit(b), self.int(self.infinity));
            let is_end = |end| w.equal(self.size(b), end);
            let swaps = w.or(is_end(self.int(0)), is_end(infinity));
            let inverse = w.select(swaps, self.of_bits(w.xor(w.as_int(b), infinity)), unit);
            self.times(self.unit(a), inverse)
        };
        let ordinary = || {
            let ([top, bottom], first) = ([a, b].map(|x| self.parts(x)), self.precision + 2);
            let exponent = w.sub(top.exponent, bottom.exponent);
            let size = self.rounded(Parts {
                significand: self.digits(top.significand, first, |_, _| bottom.significand),
                exponent: w.sub(exponent, self.count(first as i32 + 1)),
            });
            self.signed(w.xor(self.sign_of(a), self.sign_of(b)), size)
        };
        self.either(
            w.and(self.is_ordinary(a), self.is_ordinary(b)),
            ordinary,
            special,
        )
    }

    fn soft_root(&self, x: Scalar) -> Scalar {
        let (w, bits) = (self.w, self.w.as_int(x));
        let special = || {
            let is_negative = w.compare(LLVMIntUGT, bits, self.int(self.sign));
            w.select(is_negative, w.float(self.kind, f64::NAN), x)
        };
        let ordinary = || {
            let (
                Parts {
                    significand,
                    exponent,
                },
                first,
            ) = (self.parts(x), self.precision + 1);
            let leading = w.add(exponent, self.count(self.precision as i32 - 1));
            let odd = w.resize(w.and(leading, self.count(1)), self.bits, false);
            let start = w.shl(significand, w.add(odd, self.int(2)));
            self.of_bits(self.rounded(Parts {
                significand: self.digits(start, first, |found, bit| w.add(w.shl_by(found, 1), bit)),
                exponent: w.sub(w.ashr(leading, self.count(1)), self.count(first as i32 + 1)),
            }))
        };
        self.either(self.is_between(bits, 1, self.infinity), ordinary, special)
    }
}

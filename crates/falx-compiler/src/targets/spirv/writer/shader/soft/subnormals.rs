//! Computing with subnormals on a device that takes them for zero.

use llvm_sys::LLVMIntPredicate::{LLVMIntUGE, LLVMIntUGT, LLVMIntULT};
use rspirv::spirv::Op;

use super::{Format, Routine};
use crate::targets::spirv::writer::{BOOL, Scalar};

impl Format<'_> {
    fn are_below(&self, a: Scalar, b: Scalar, limit: u64) -> Scalar {
        let either = self.size(self.w.or(self.w.as_int(a), self.w.as_int(b)));
        self.w.compare(LLVMIntULT, either, self.int(limit))
    }

    fn are_tiny(&self, a: Scalar, b: Scalar) -> Scalar {
        self.are_below(a, b, self.least_large())
    }

    /// `x`, but a subnormal becomes a normal number below one. Their order stays.
    pub(super) fn lifted(&self, x: Scalar) -> Scalar {
        let normal = self.signed(self.w.as_int(x), self.int(self.normal));
        self.w.select(self.is_subnormal(x), normal, x)
    }

    pub(super) fn compare(&self, op: Op, a: Scalar, b: Scalar) -> Scalar {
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
    pub(super) fn compare_by_difference(&self, op: Op, a: Scalar, b: Scalar) -> Scalar {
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
    pub(super) fn extreme(&self, wins: Scalar, a: Scalar, b: Scalar) -> Scalar {
        let is_nan = self
            .w
            .compare(LLVMIntUGT, self.size(a), self.int(self.infinity));
        self.w.select(self.w.or(wins, is_nan), b, a)
    }

    /// A flushed factor leaves the addend or a NaN, and a flushed result is zero. So few results need a closer look.
    pub(super) fn checked_fma(&self, a: Scalar, b: Scalar, c: Scalar) -> Scalar {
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
    pub(super) fn fma_onto_large(&self, a: Scalar, b: Scalar, c: Scalar) -> Scalar {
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
    pub(super) fn add(&self, a: Scalar, b: Scalar) -> Scalar {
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
    pub(super) fn multiply(&self, a: Scalar, b: Scalar) -> Scalar {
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
}

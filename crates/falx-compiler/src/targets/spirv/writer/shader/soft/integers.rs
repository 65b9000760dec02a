//! Computing with floats in integers alone.

use llvm_sys::LLVMIntPredicate::{
    LLVMIntNE, LLVMIntSGT, LLVMIntSLT, LLVMIntUGE, LLVMIntUGT, LLVMIntULT,
};
use rspirv::spirv::Op;

use super::{Format, Parts};
use crate::targets::spirv::writer::Scalar;

impl Format<'_> {
    /// The significand has exactly `precision` bits, unless `x` is zero.
    pub(super) fn parts(&self, x: Scalar) -> Parts {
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
    pub(super) fn product(&self, a: Scalar, b: Scalar) -> Parts {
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
    pub(super) fn rounded(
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

    pub(super) fn soft_fma(&self, a: Scalar, b: Scalar, c: Scalar) -> Scalar {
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

    pub(super) fn soft_divide(&self, a: Scalar, b: Scalar) -> Scalar {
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

    /// The root of a zero, an infinity, a NaN or a negative number.
    pub(super) fn special_root(&self, x: Scalar) -> Scalar {
        let is_negative = (self.w).compare(LLVMIntUGT, self.w.as_int(x), self.int(self.sign));
        (self.w).select(is_negative, self.w.float(self.kind, f64::NAN), x)
    }

    pub(super) fn soft_root(&self, x: Scalar) -> Scalar {
        let (w, bits) = (self.w, self.w.as_int(x));
        let special = || self.special_root(x);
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

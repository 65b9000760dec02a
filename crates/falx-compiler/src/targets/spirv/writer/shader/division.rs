//! Dividing integers of 64 bits.
//!
//! No GPU has an instruction for it. NVIDIA's driver calls a routine, even for a constant divisor, and can take the
//! result of one such call for that of the next.

use llvm_sys::LLVMIntPredicate::LLVMIntUGE;
use rspirv::spirv::Op;

use super::super::{INT, Kind, Scalar, WORD, Writer};

impl Writer {
    /// `OpUDiv`, `OpUMod` or `OpSDiv`. Most numbers fit in 32 bits, where it is much quicker.
    pub(super) fn divide_words(&self, op: Op, a: Scalar, b: Scalar) -> Scalar {
        if op == Op::SDiv {
            let [a_size, b_size] = [a, b].map(|it| self.negate_if(self.is_negative(it), it));
            let size = self.divide_words(Op::UDiv, a_size, b_size);
            return self.negate_if(self.is_negative(self.xor(a, b)), size);
        }
        let narrow = || {
            let operands = [a, b].map(|it| self.resize(it, 32, false));
            vec![self.resize(self.plain_op(op, INT, &operands), 64, false)]
        };
        let wide = || vec![self.quotient_and_remainder(a, b)[usize::from(op == Op::UMod)]];
        if self.known(b).is_some_and(|it| it > u32::MAX.into()) {
            return wide()[0];
        }
        let high = self.field(self.or(a, b), 32, 32);
        self.either(self.equal(high, self.like(high, 0)), narrow, wide)[0]
    }

    /// The product with the reciprocal is at most two too small.
    fn quotient_and_remainder(&self, a: Scalar, b: Scalar) -> [Scalar; 2] {
        let quotient = self.high_product(a, self.reciprocal(b));
        let first = [quotient, self.sub(a, self.mul(quotient, b))];
        (0..2).fold(first, |[quotient, left], _| {
            let fits = self.compare(LLVMIntUGE, left, b);
            [
                self.add(quotient, self.resize(fits, 64, false)),
                self.select(fits, self.sub(left, b), left),
            ]
        })
    }

    /// A number that is less than `2⁶⁴ / x` by at most a little over one.
    fn reciprocal(&self, x: Scalar) -> Scalar {
        const SINGLE: Kind = Kind::Float(32);
        if let Some(known @ 1..) = self.known(x) {
            return self.like(x, u64::MAX / known);
        }
        // The estimate is lowered by more than its error, and each of Newton's steps then stays below.
        let top = self.float(SINGLE, 2f64.powi(64) - 2f64.powi(44));
        let estimate = self.plain_op(
            Op::FDiv,
            SINGLE,
            &[top, self.int_to_float(x, SINGLE, false)],
        );
        let negative = self.sub(self.constant(WORD, 0), x);
        (0..2).fold(self.float_to_int(estimate, 64, false), |near, _| {
            self.add(near, self.high_product(near, self.mul(negative, near)))
        })
    }
}

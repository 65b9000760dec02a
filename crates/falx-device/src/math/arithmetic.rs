//! Steps that the functions share, in both precisions.

/// A float type.
pub(super) trait Float: Copy {
    /// The polynomial with these coefficients, lowest degree first.
    fn polynomial<const N: usize>(self, coefficients: [Self; N]) -> Self;

    /// The integer nearest to `self * factor`, as a float and as an integer. The product must be
    /// below `2^22` for `f32` and `2^31` for `f64`.
    fn round_product(self, factor: Self) -> (Self, i32);

    /// `2^n`, which must be a normal number.
    fn power_of_two(n: i32) -> Self;

    /// `self * 2^n`, for `self` near 1 and up to twice the exponents of [`Float::power_of_two`].
    fn scale(self, n: i32) -> Self;

    /// `-self` if the lowest bit of `flag` is set.
    fn negate_if_odd(self, flag: i32) -> Self;
}

macro_rules! float {
    ($float:ident, $bits:ident) => {
        impl Float for $float {
            #[inline(always)]
            fn polynomial<const N: usize>(self, coefficients: [Self; N]) -> Self {
                let [ref lower @ .., mut sum] = coefficients[..] else {
                    return 0.0;
                };
                for &coefficient in lower.iter().rev() {
                    sum = sum.mul_add(self, coefficient);
                }
                sum
            }

            #[inline(always)]
            fn round_product(self, factor: Self) -> (Self, i32) {
                // At this size an ulp is 1, so the sum is rounded and its low bits are the integer.
                // Conversion instructions would be several times slower on a GPU.
                const SHIFT: $float = 1.5 / $float::EPSILON;
                let sum = self.mul_add(factor, SHIFT);
                let integer = sum.to_bits().wrapping_sub(SHIFT.to_bits());
                (sum - SHIFT, integer as i32)
            }

            #[inline(always)]
            fn power_of_two(n: i32) -> Self {
                let biased = n.wrapping_add(Self::MAX_EXP - 1) as $bits;
                Self::from_bits(biased << (Self::MANTISSA_DIGITS - 1))
            }

            #[inline(always)]
            fn scale(self, n: i32) -> Self {
                let half = n >> 1;
                self * Self::power_of_two(half) * Self::power_of_two(n.wrapping_sub(half))
            }

            #[inline(always)]
            fn negate_if_odd(self, flag: i32) -> Self {
                Self::from_bits(self.to_bits() ^ ((flag as $bits) << ($bits::BITS - 1)))
            }
        }
    };
}

float!(f32, u32);
float!(f64, u64);

/// `x` moved into `low..=high`. Unlike `clamp` this is two instructions, and turns NaN into a number.
#[inline(always)]
pub(super) fn limit(x: f32, low: f32, high: f32) -> f32 {
    x.max(low).min(high)
}

//! Casts between floats and 128-bit integers, under the names of the run-time library that LLVM
//! expects to have them. Those to integers saturate.

use super::arithmetic::Float;

macro_rules! casts {
    ($float:ident, $unsigned:ident, $signed:ident, $from_unsigned:ident, $from_signed:ident) => {
        #[inline(always)]
        pub(super) fn $unsigned(x: $float) -> u128 {
            const WORD: $float = (1u128 << 64) as $float;

            if x >= u128::MAX as $float {
                return u128::MAX;
            }
            // Each step is exact. A negative number or NaN gives two zeros.
            let high = (x * (1.0 / WORD)) as u64;
            let low = (x - high as $float * WORD) as u64;
            u128::from(high) << 64 | u128::from(low)
        }

        #[inline(always)]
        pub(super) fn $signed(x: $float) -> i128 {
            let magnitude = $unsigned(x.abs());
            if x < 0.0 {
                0i128.saturating_sub_unsigned(magnitude)
            } else {
                0i128.saturating_add_unsigned(magnitude)
            }
        }

        #[inline(always)]
        pub(super) fn $from_unsigned(x: u128) -> $float {
            // Of the bits below the top 64, rounding needs to know only whether any is set.
            let shift = 64 - ((x >> 64) as u64).leading_zeros();
            let top = (x >> shift) as u64 | u64::from(x >> shift << shift != x);
            top as $float * $float::power_of_two(shift as i32)
        }

        #[inline(always)]
        pub(super) fn $from_signed(x: i128) -> $float {
            $from_unsigned(x.unsigned_abs()).negate_if_odd((x < 0).into())
        }
    };
}

casts!(f32, fixunssfti, fixsfti, floatuntisf, floattisf);
casts!(f64, fixunsdfti, fixdfti, floatuntidf, floattidf);

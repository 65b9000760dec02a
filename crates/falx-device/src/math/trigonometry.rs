//! Sine, cosine and tangent. Both polynomials are always evaluated, so that neighbouring
//! work-items never part ways and the sine and cosine of one angle share their work.

use super::arithmetic::Float;
use super::quadrant::{reduce, reducef};
use crate::approx;

// `(sin(x) - x) / x^3`, `(cos(x) - 1) / x^2` and `(tan(x) - x) / x^3` in terms of `x^2`,
// for `|x| <= 0.79`.
const SINF: [f32; 3] = [-0.16666654, 0.008332106, -0.00019507846];
const COSF: [f32; 4] = [-0.5, 0.041666646, -0.0013887304, 2.4431201e-5];
const TANF: [f32; 6] = [
    0.33333135,
    0.13339384,
    0.05336221,
    0.024607416,
    0.0028324479,
    0.009557228,
];
const SIN: [f64; 6] = [
    -0.16666666666666627,
    0.008333333333321128,
    -0.00019841269828771617,
    2.7557313329907426e-6,
    -2.505070102631728e-8,
    1.5893462855275928e-10,
];
const COS: [f64; 7] = [
    -0.5,
    0.04166666666666659,
    -0.0013888888888872167,
    2.480158728827483e-5,
    -2.7557314007400075e-7,
    2.0875676847386357e-9,
    -1.1357264849290445e-11,
];

macro_rules! sine_and_cosine {
    ($float:ty, $sin:ident, $cos:ident, $reduced:ident, $reduce:ident, $SIN:ident, $COS:ident) => {
        #[inline(always)]
        pub(crate) fn $sin(x: $float) -> $float {
            let (quadrant, rest) = $reduce(x);
            $reduced(quadrant, rest).negate_if_odd(x.is_sign_negative().into())
        }

        #[inline(always)]
        pub(crate) fn $cos(x: $float) -> $float {
            let (quadrant, rest) = $reduce(x);
            $reduced(quadrant.wrapping_add(1), rest)
        }

        /// The sine of `quadrant * π/2 + rest`.
        #[inline(always)]
        fn $reduced(quadrant: i32, rest: $float) -> $float {
            let square = rest * rest;
            let sin = (rest * square).mul_add(square.polynomial($SIN), rest);
            let cos = square.mul_add(square.polynomial($COS), 1.0);
            if quadrant & 1 == 0 { sin } else { cos }.negate_if_odd(quadrant >> 1)
        }
    };
}

sine_and_cosine!(f32, sinf, cosf, reduced_sinf, reducef, SINF, COSF);
sine_and_cosine!(f64, sin, cos, reduced_sin, reduce, SIN, COS);

#[inline(always)]
pub(super) fn tanf(x: f32) -> f32 {
    let (quadrant, rest) = reducef(x);
    let square = rest * rest;
    let tan = (rest * square).mul_add(square.polynomial(TANF), rest);
    let tan = if quadrant & 1 == 0 {
        tan
    } else {
        approx::recip(-tan)
    };
    tan.negate_if_odd(x.is_sign_negative().into())
}

#[inline(always)]
pub(super) fn tan(x: f64) -> f64 {
    let (quadrant, rest) = reduce(x);
    let tan = reduced_sin(quadrant, rest) / reduced_sin(quadrant.wrapping_add(1), rest);
    tan.negate_if_odd(x.is_sign_negative().into())
}

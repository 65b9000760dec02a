//! Reduces an angle to the nearest multiple of `π/2` and a rest between `-π/4` and `π/4`.
//!
//! Ordinary angles subtract the multiple in three parts (Cody and Waite). Huge ones are multiplied,
//! as integers, by just those bits of `2/π` that matter modulo 4 (Payne and Hanek).

use super::arithmetic::Float;

/// `2/π` in binary, after one word for the integer part.
const TWO_OVER_PI: &[u64] = &[
    0,
    0xa2f9836e4e441529,
    0xfc2757d1f534ddc0,
    0xdb6295993c439041,
    0xfe5163abdebbc561,
    0xb7246e3a424dd2e0,
    0x06492eea09d1921c,
    0xfe1deb1cb129a73e,
    0xe88235f52ebb4484,
    0xe99c7026b45f7e41,
    0x3991d639835339f4,
    0x9c845f8bbdf9283b,
    0x1ff897ffde05980f,
    0xef2f118b5a0a6d1f,
    0x6d367ecf27cb09b7,
    0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b,
    0x3d0739f78a5292ea,
    0x6bfb5fb11f8d5d08,
    0x56033046fc7b6bab,
];

/// The multiple, of which only the two lowest bits are right, and the rest, of `|x|`.
#[inline(always)]
pub(super) fn reducef(x: f32) -> (i32, f32) {
    use std::f32::consts::{FRAC_2_PI, FRAC_PI_2};

    let x = x.abs();
    if x >= 65536.0 {
        return reduce_hugef(x);
    }
    let (multiple, quadrant) = x.round_product(FRAC_2_PI);
    let rest = multiple.mul_add(4.371139e-8, multiple.mul_add(-FRAC_PI_2, x));
    (quadrant, multiple.mul_add(1.7151245e-15, rest))
}

/// [`reducef`] in double precision.
#[inline(always)]
pub(super) fn reduce(x: f64) -> (i32, f64) {
    use std::f64::consts::{FRAC_2_PI, FRAC_PI_2};

    let x = x.abs();
    if x >= 2147483648.0 {
        return reduce_huge(x);
    }
    let (multiple, quadrant) = x.round_product(FRAC_2_PI);
    let rest = multiple.mul_add(-6.123233995736766e-17, multiple.mul_add(-FRAC_PI_2, x));
    (quadrant, multiple.mul_add(1.4973849048591698e-33, rest))
}

#[cold]
#[inline(never)]
fn reduce_hugef(x: f32) -> (i32, f32) {
    /// `π/2` with 30 bits after the point.
    const FRAC_PI_2: i64 = 0x6487_ed51;

    if x.is_infinite() {
        return (0, f32::NAN);
    }
    let mantissa = u64::from(x.to_bits() & 0x7f_ffff | 0x80_0000);
    let exponent = (x.to_bits() >> 23) as i32 - 150;
    let carried = (mantissa * (window(exponent, 1) >> 32)) >> 32;
    let quarters = mantissa
        .wrapping_mul(window(exponent, 0))
        .wrapping_add(carried);

    let fraction = (quarters << 2) as i64;
    let rest = (fraction >> 32) * FRAC_PI_2 + (((fraction & 0xffff_ffff) * FRAC_PI_2) >> 32);
    (nearest(quarters), rest as f32 * f32::power_of_two(-62))
}

#[cold]
#[inline(never)]
fn reduce_huge(x: f64) -> (i32, f64) {
    use std::f64::consts::FRAC_PI_2;

    if x.is_infinite() {
        return (0, f64::NAN);
    }
    let mantissa = x.to_bits() & ((1 << 52) - 1) | 1 << 52;
    let exponent = (x.to_bits() >> 52) as i32 - 1075;
    let product = |word| u128::from(mantissa) * u128::from(window(exponent, word));
    let quarters = (product(0) << 64)
        .wrapping_add(product(1))
        .wrapping_add(product(2) >> 64);

    // Up to 62 leading bits of the fraction cancel. Each of these parts converts exactly.
    let fraction = (quarters << 2) as i128;
    let high = (fraction >> 76) as i64 as f64 * f64::power_of_two(-52);
    let middle = ((fraction >> 24) as i64 & ((1 << 52) - 1)) as f64 * f64::power_of_two(-104);
    let low = (fraction as i32 & 0xff_ffff) as f64 * f64::power_of_two(-128);
    let sum = high + middle;
    let error = middle - (sum - high) + low;
    let small = sum.mul_add(6.123233995736766e-17, error * FRAC_PI_2);
    (
        nearest((quarters >> 64) as u64),
        sum.mul_add(FRAC_PI_2, small),
    )
}

/// Word number `word` of `2^exponent * 2/π` modulo 4. The first has two bits before the point.
#[inline(always)]
fn window(exponent: i32, word: usize) -> u64 {
    let start = (exponent + 62) as u32;
    let (index, shift) = ((start / 64) as usize + word, start % 64);
    let at = |index: usize| TWO_OVER_PI.get(index).copied().unwrap_or(0);
    at(index) << shift | at(index + 1) >> 1 >> (63 - shift)
}

/// The integer nearest to a number with two bits before the point, modulo 4.
#[inline(always)]
fn nearest(quarters: u64) -> i32 {
    (quarters.wrapping_add(1 << 61) >> 62) as i32
}

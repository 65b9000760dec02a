//! What fast math uses in place of the function of the same name: the hardware's approximation,
//! with the errors given in [`approx`] and no care for subnormals or large angles.

use std::f32::consts::{LN_2, LOG2_10, LOG2_E, LOG10_2};

use crate::approx;

/// `sin(x)`.
#[inline(never)]
pub fn sinf(x: f32) -> f32 {
    approx::sin(x)
}

/// `cos(x)`.
#[inline(never)]
pub fn cosf(x: f32) -> f32 {
    approx::cos(x)
}

/// `tan(x)`.
#[inline(never)]
pub fn tanf(x: f32) -> f32 {
    approx::sin(x) * approx::recip(approx::cos(x))
}

/// `e^x`.
#[inline(never)]
pub fn expf(x: f32) -> f32 {
    approx::exp2(x * LOG2_E)
}

/// `2^x`.
#[inline(never)]
pub fn exp2f(x: f32) -> f32 {
    approx::exp2(x)
}

/// `10^x`.
#[inline(never)]
pub fn exp10f(x: f32) -> f32 {
    approx::exp2(x * LOG2_10)
}

/// `ln(x)`.
#[inline(never)]
pub fn logf(x: f32) -> f32 {
    approx::log2(x) * LN_2
}

/// `log2(x)`.
#[inline(never)]
pub fn log2f(x: f32) -> f32 {
    approx::log2(x)
}

/// `log10(x)`.
#[inline(never)]
pub fn log10f(x: f32) -> f32 {
    approx::log2(x) * LOG10_2
}

/// `x^y`, which is NaN for a negative `x`.
#[inline(never)]
pub fn powf(x: f32, y: f32) -> f32 {
    approx::exp2(y * approx::log2(x))
}

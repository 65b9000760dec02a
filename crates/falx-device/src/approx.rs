//! Intrinsics for the approximations that GPUs have in hardware.
//!
//! A target may replace each body by an instruction. Callers must therefore allow for the error
//! stated here, and for subnormal arguments and results being taken as zero.

use crate::math::{exponential, logarithm, trigonometry};

/// `2^x`, within 2 ulps.
#[inline(never)]
pub fn exp2(x: f32) -> f32 {
    if x.is_nan() {
        return x;
    }
    exponential::exp2_of_product(x, 1.0, 0.0)
}

/// `log2(x)`, within `2^-22` between 0.5 and 2, and within 2 ulps elsewhere.
#[inline(never)]
pub fn log2(x: f32) -> f32 {
    logarithm::log2f(x)
}

/// `1 / x`, within 1 ulp.
#[inline(never)]
pub fn recip(x: f32) -> f32 {
    1.0 / x
}

/// `1 / sqrt(x)`, within 2 ulps.
#[inline(never)]
pub fn rsqrt(x: f32) -> f32 {
    1.0 / x.sqrt()
}

/// `sin(x)`, within `2^-21` between `-π` and `π`. The error grows with `x` beyond that.
#[inline(never)]
pub fn sin(x: f32) -> f32 {
    trigonometry::sinf(x)
}

/// `cos(x)`, within `2^-21` between `-π` and `π`. The error grows with `x` beyond that.
#[inline(never)]
pub fn cos(x: f32) -> f32 {
    trigonometry::cosf(x)
}

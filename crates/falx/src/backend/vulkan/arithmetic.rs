//! Finds out how a device computes with floats, so that a module can be fitted to it.

use ash::vk::{self, ShaderFloatControlsIndependence as Independence};
use falx_image::spirv::Image;
use falx_image::vulkan::{Arithmetic, Floats};

use super::as_if::{AsIf, Pretence};
use super::{Device, probe};
use crate::Result;

/// The execution modes that a device has. Whether anything must be mended is left to the probe.
pub(super) fn declared(
    properties: &vk::PhysicalDeviceVulkan12Properties,
    as_if: &AsIf,
) -> Arithmetic {
    // On some devices a mode holds for every width or for none.
    let both = |independence, [single, double]: [vk::Bool32; 2]| match independence {
        Independence::NONE => [single & double != vk::FALSE; 2],
        _ => [single != vk::FALSE, double != vk::FALSE],
    };
    let denorms = both(
        properties.denorm_behavior_independence,
        [
            properties.shader_denorm_preserve_float32,
            properties.shader_denorm_preserve_float64,
        ],
    );
    let nans = both(
        Independence::ALL,
        [
            properties.shader_signed_zero_inf_nan_preserve_float32,
            properties.shader_signed_zero_inf_nan_preserve_float64,
        ],
    );
    let rounding = both(
        properties.rounding_mode_independence,
        [
            properties.shader_rounding_mode_rte_float32,
            properties.shader_rounding_mode_rte_float64,
        ],
    );
    let [single, double] = [0, 1].map(|width| Floats {
        has_denorm_preserve: denorms[width] && !as_if.has(Pretence::Flushes),
        has_nan_preserve: nans[width],
        has_round_to_even: rounding[width],
        mends_subnormals: false,
        mends_sums: false,
        divides_exactly: false,
        mends_fma: false,
    });
    Arithmetic { single, double }
}

/// What to fit an image to. With `may_flush`, subnormals are left to the hardware. If it `is_fast`, so is rounding.
pub(super) fn for_image(
    device: &Device,
    image: &Image,
    may_flush: bool,
    is_fast: bool,
) -> Result<Arithmetic> {
    let description = device.description();
    if image.substitutes.is_empty() && !is_fast {
        return Ok(description.arithmetic);
    }
    let pretends = |it| description.as_if.has(it);
    let mut found = match device.probed.get() {
        _ if pretends(Pretence::ExactFloats) => description.arithmetic,
        Some(found) => *found,
        None => {
            let found = probe::run(device).map_err(|error| {
                error.reword(|why| {
                    format!(
                        "falx's test of the floats of {} failed: {why}",
                        description.id
                    )
                })
            })?;
            *device.probed.get_or_init(|| found)
        }
    };
    let may_flush = may_flush || pretends(Pretence::MayFlush);
    for floats in [&mut found.single, &mut found.double] {
        floats.mends_subnormals =
            (floats.mends_subnormals || pretends(Pretence::Flushes)) && !may_flush;
        floats.mends_sums = (floats.mends_sums || pretends(Pretence::Flushes)) && !may_flush;
        floats.mends_fma |= pretends(Pretence::RoundsTwice);
        // A few quotients cannot show that all are right. NVIDIA's come from the code that CUDA's do.
        floats.divides_exactly &= description.has_nvidias_driver && !pretends(Pretence::Flushes);
    }
    // NVIDIA's GPUs round to even anyway, and with the mode they make even an estimated quotient exact.
    if is_fast && found.single.divides_exactly {
        (found.single.has_round_to_even, found.single.divides_exactly) = (false, false);
    }
    Ok(found)
}

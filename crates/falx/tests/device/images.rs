//! Where a kernel has no image, `cpu` runs its closure, and a test of it would show nothing about
//! the compiler.

use falx_image::catalog::Aspect;
use falx_image::spirv::Features;

use crate::support::{catalog, compiled_queue, images};

/// The modules and tests whose kernels are meant to be refused by some device.
const EXEMPT: &[&str] = &[
    "deadlocks",
    "host_only",
    "carried",
    "closure_groups",
    "captures_have_a_limit",
    "the_cpu_uses_every_core",
    "other_statics_beside_feature_detection_stay_the_hosts",
    "only_instructions_that_detection_guards_are_known_to_be_out_of_reach",
];

#[test]
fn the_suites_kernels_have_images_for_every_device() {
    let Some(_) = compiled_queue() else { return };
    let targets = catalog().targets;
    assert_ne!(images().count(), 0);

    let mut missing = Vec::new();
    for kernel in images() {
        // falx's own kernels for a reduction of `carried` have the operation's type in their names.
        let is_carried = kernel.name.contains("<u32, fn(");
        if !is_carried
            && !EXEMPT
                .iter()
                .any(|name| kernel.name.contains(&format!("::{name}::")))
        {
            // OpenCL has no barrier in a recursive function.
            let recurses = kernel.name.contains("meet_in_a_recursive_function");
            let images = (kernel.images.iter()).filter(|it| !recurses || it.backend != "opencl");
            let reasons = images.filter_map(|it| it.code.as_ref().err());
            missing.extend(reasons.map(|reason| format!("{}: {reason}", kernel.name)));
            for backend in ["cpu", "cuda", "opencl", "sim", "vulkan"] {
                assert_eq!(kernel.of(backend).count() > 0, targets.contains(backend));
            }
        }
    }
    assert!(missing.is_empty(), "{missing:#?}");
}

#[test]
fn no_image_has_a_jump_table_for_the_driver_to_crash_on() {
    let Some(_) = compiled_queue() else { return };
    for kernel in images() {
        let has_table = (kernel
            .of("cuda")
            .filter_map(|it| it.code.as_ref().ok()?.ptx()))
        .any(|ptx| ptx.text.contains("brx.idx"));
        assert!(!has_table, "{}", kernel.name);
    }
}

#[test]
fn a_kernel_that_needs_no_aspect_has_spirv_for_the_poorest_device() {
    let Some(_) = compiled_queue() else { return };
    // A device that lacks an ordering refuses only the kernels that use it, which `spirv` tests.
    let poorest = Features::ACQ_REL | Features::SEQ_CST;
    let mut refused = Vec::from_iter(images());
    refused.retain(|kernel| {
        let needs_fp64 = (kernel.requirements.iter()).any(|it| it.aspect == Aspect::Fp64);
        !needs_fp64
            && (kernel.general("opencl"))
                .is_ok_and(|it| it.spirv().unwrap().choose(poorest).is_none())
    });
    let names = Vec::from_iter(refused.iter().map(|it| &it.name));
    assert!(names.is_empty(), "{names:#?}");
}

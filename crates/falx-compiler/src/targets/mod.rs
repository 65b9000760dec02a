//! One folder for each back end, with its entry point, its intrinsics and its emitter.

mod cpu;
mod ptx;
mod sim;
mod spirv;

pub use self::spirv::interpreter::limit as shader_limit;
use crate::host::Host;
use crate::passes::target::Target;

/// Makes a target for the programs of a host.
type Make = fn(Host) -> Box<dyn Target>;

/// Every target. One that makes a better image for its back end comes before the others for it, and
/// the slowest to compile comes first.
pub const ALL: &[Make] = &[
    cpu::target,
    |_| ptx::target(),
    |_| spirv::vulkan::target(),
    |_| spirv::opencl::with_pointers(),
    |_| spirv::opencl::with_switches(),
    sim::target,
];

//! OpenCL and Vulkan devices, which take two dialects of SPIR-V.
//!
//! The toolchain's LLVM has no SPIR-V target, so `translate` walks the IR and `writer` spells each
//! scalar operation in what the dialect's drivers accept.

mod flow;
mod idioms;
pub mod interpreter;
mod intrinsics;
mod kernel;
mod linked;
mod meetings;
pub mod opencl;
mod paths;
mod spaces;
#[cfg(test)]
mod tests;
mod translate;
mod variables;
pub mod vulkan;
mod writer;

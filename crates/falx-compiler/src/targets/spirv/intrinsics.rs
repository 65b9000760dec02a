//! The names of what the IR files of this folder declare, and leave to the translator.

/// The top of the running function's stack.
pub const STACK: &str = "falx.spirv.stack";
/// What that is always a multiple of.
pub const STACK_ALIGNMENT: u64 = 16;
/// What the name of each [interpreter](super::interpreter) starts with.
pub const INTERPRET: &str = "falx.spirv.interpret";
/// Whether the device lacks 64-bit floats, which it does only if it is given a twin.
pub const LACKS_FP64: &str = "falx.spirv.lacks_fp64";
/// Whether a gate has failed.
pub const IS_STOPPED: &str = "falx.spirv.is_stopped";
/// The function of `support.ll` that answers that.
pub const CHECK_GATES: &str = "falx.spirv.check_gates";
/// Whether an address is in the work-item's own memory.
pub const IS_PRIVATE: &str = "falx.spirv.is_private";
pub const LOCAL_MEMORY: &str = "falx_device::intrinsics::local_memory";
/// Each takes an axis.
pub const GLOBAL_ID: &str = "falx.spirv.global_id";
pub const LOCAL_ID: &str = "falx.spirv.local_id";
pub const GROUP_ID: &str = "falx.spirv.group_id";
pub const GROUP_SIZE: &str = "falx.spirv.group_size";
/// The dialect's function for `f32`.
pub const CUBE_ROOT: &str = "falx.spirv.cbrt";

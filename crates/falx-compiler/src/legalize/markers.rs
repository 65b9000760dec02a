//! Replacing each accessor's [marker](crate::analysis::accessors) with what a target may assume of
//! the address.

use crate::analysis::accessors::alignment;
use crate::library::{LOCAL, MARKERS, READ_ONLY};
use crate::llvm::{Module, Opcode, Value};

/// The metadata on a load of a buffer's start that is a multiple of 16.
pub const IS_ALIGNED: &str = "falx.aligned";

/// NVPTX's number for the global address space.
const GLOBAL_SPACE: u32 = 1;

/// What is known of a buffer's address.
#[derive(Clone, Copy)]
pub enum Memory {
    /// It is the host's, and so only aligned as its elements are.
    Host,
    /// falx allocated it for a device.
    Device,
    /// As `Device`, and the intrinsic of this name says that it is in the global address space.
    Global(&'static str),
}

pub fn lower<'c>(module: &Module<'c>, memory: Memory) {
    let context = module.context;
    for marker in MARKERS.iter().flat_map(|name| module.calls_to(name)) {
        let (start, builder): (Value<'c>, _) = (marker.operand(0), context.before(marker));
        if !matches!(memory, Memory::Host) {
            builder.assume_aligned(module, start, alignment(marker));
            if alignment(marker) >= 16 && start.is(Opcode::LLVMLoad) {
                context.attach(start, IS_ALIGNED, Some(context.tuple(&[])));
            }
        }
        if let (Memory::Global(test), false) = (memory, marker.is_call_to(LOCAL)) {
            let test = module.declare(test, context.int(1).function(&[start.ty()]));
            let assume = module.overload("llvm.assume", &[]);
            builder.call(assume, &[builder.call(test, &[start])]);
        }
        // The optimizer drops that assumption, and can infer it again only for a parameter.
        let is_computed = start.is(Opcode::LLVMIntToPtr) && start.operand(0).is(Opcode::LLVMAdd);
        if is_computed && matches!(memory, Memory::Global(_)) && marker.is_call_to(READ_ONLY) {
            let global = context.pointer_in(GLOBAL_SPACE);
            let global = builder.convert(Opcode::LLVMIntToPtr, start.operand(0), global);
            marker.replace(builder.convert(Opcode::LLVMAddrSpaceCast, global, start.ty()));
        } else {
            marker.replace(start);
        }
    }
}

//! What a Vulkan shader is given, and how its module is fitted to a device.
//!
//! A module is SPIR-V 1.5 for Vulkan 1.2, with one compute entry point named [`ENTRY`]. Every module needs
//! these features: `bufferDeviceAddress`, `shaderInt64`, `shaderInt16`, `shaderInt8`, `storageBuffer16BitAccess`,
//! `storageBuffer8BitAccess`, `vulkanMemoryModel` and `vulkanMemoryModelDeviceScope`. It needs basic, ballot and
//! shuffle operations on sub-groups too. Its [features](crate::spirv::Features) say what else it needs.
//!
//! Its only resource is a uniform buffer of [`UNIFORM_SIZE`] bytes, at binding 0 of set 0, which starts with a [`Frame`].
//! Every other address is a buffer's device address, and each buffer starts at a multiple of 256.
//!
//! Vulkan's `x`, `y` and `z` are dimensions 2, 1 and 0, and a thread's id is `origin + block * shape + thread`, as for
//! [PTX](crate::launch::PTX_ENTRY). Threads past [`Launch::extent`] do nothing, and a single task is one thread.
//! [`Status::failed`](crate::launch::Status::failed) must be a random number, whose low 32 bits the word does not hold yet.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CStr;

use serde::{Deserialize, Serialize};

use crate::launch::Launch;
use crate::spirv::{Features, Image};

/// The name of the entry point.
pub const ENTRY: &CStr = c"falx_kernel";

/// The range of the uniform buffer, which every device allows.
pub const UNIFORM_SIZE: usize = 16 << 10;

/// How far after the start of the [`Frame`] the kernel's arguments are. They may go on beyond the uniform buffer.
pub const ARGUMENTS: usize = 512;

/// The bytes of local memory that a shader with work-groups has beyond [`Group::local_bytes`](crate::group::Group::local_bytes).
pub const LOCAL_EXTRA: usize = crate::group::LOCAL_ALIGN;

/// What one dispatch is given.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    /// The device address of this frame, which is a multiple of 256 and of the arguments' alignment.
    pub address: u64,
    /// The address of the image's [constants](crate::spirv::Form::constants).
    pub constants: u64,
    /// For an image that recurses, the address of a stack for each thread of the dispatch's blocks.
    pub stacks: u64,
    /// The size of one of those, a multiple of 16.
    pub stack_size: u64,
    /// The context of the launch.
    pub launch: Launch,
}

const _: () = assert!(size_of::<Frame>() <= ARGUMENTS);

/// The ids of a module's specialization constants. Each is a `u32`, and all must be given.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Setting {
    /// The threads of a block. To Vulkan a block is one row, so that sub-groups are runs of neighbours.
    Threads,
    /// The block's shape, whose product is `Threads`.
    ShapeX,
    /// See `ShapeX`.
    ShapeY,
    /// See `ShapeX`.
    ShapeZ,
    /// The bytes of local memory with [`LOCAL_EXTRA`], rounded up to a multiple of 16.
    LocalBytes,
    /// The size of the device's sub-groups in this pipeline, up to 64. It must be the launch's too. With 1, the
    /// shader does not use them.
    SubGroupSize,
    /// 1 for lavapipe, and otherwise 0. It loads from an address that a whole sub-group shares even in code that none of
    /// it runs. With 1, each address has a term that is zero, but that the driver takes to differ between threads.
    HidesUniformity,
    /// 255 for NVIDIA's driver, and otherwise 0. That driver turns some idioms into LLVM's intrinsics, and then fails on
    /// those or gets them wrong: comparisons with three results, products that overflow, arithmetic that saturates,
    /// products with one bit, and a float's sign and class. These bits of the frame's address, which are zero, are mixed
    /// into each.
    Disguises,
    /// 1 if the device's quotients of floats are Rust's, and otherwise 0.
    DividesExactly,
    /// 1 if the device's estimates of powers, logarithms, sines, reciprocals and roots are those of NVIDIA's GPUs, and
    /// otherwise 0. Vulkan promises far less, so any other device computes them in software.
    HasFineEstimates,
    /// The 32-bit words that are added to a work-item's arrays of middling size, and never used. NVIDIA's driver would
    /// otherwise keep such an array in registers even if its index varies, and test that against every element.
    Padding,
    /// Not a setting, but the first id that none has. See [`fixing`].
    End,
}

/// The id of the first of the three constants that follow the [settings](Setting) for an image's `hole`. They are 1
/// if its input is fixed and otherwise 0, and then the low and the high half of the value.
pub const fn fixing(hole: usize) -> u32 {
    Setting::End as u32 + 3 * hole as u32
}

/// How a device computes with floats of one width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Floats {
    /// Whether it has the execution mode `DenormPreserve`.
    pub has_denorm_preserve: bool,
    /// Whether it has `SignedZeroInfNanPreserve`.
    pub has_nan_preserve: bool,
    /// Whether it has `RoundingModeRTE`.
    pub has_round_to_even: bool,
    /// Whether any of its instructions takes subnormals for zero even so, and software has to compute with them.
    pub mends_subnormals: bool,
    /// Whether those for sums and products are among them.
    pub mends_sums: bool,
    /// Whether its quotients are Rust's, also where subnormals are involved.
    pub divides_exactly: bool,
    /// Whether `Fma` rounds twice, so that software has to fuse, divide and take roots.
    pub mends_fma: bool,
}

/// How a device computes with each width of floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Arithmetic {
    /// With `f32`.
    pub single: Floats,
    /// With `f64`.
    pub double: Floats,
}

/// An instruction that some devices get wrong, and a function of the module that has its operands and its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Substitute {
    /// Where the instruction starts, in words.
    pub at: u32,
    /// The function's id.
    pub function: u32,
    /// Whether the fault is with `f64`, and not `f32`.
    pub is_double: bool,
    /// Which devices call the function.
    pub fault: Fault,
}

/// A way in which a device's floats differ from Rust's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Fault {
    /// See [`Floats::mends_subnormals`].
    Flushes,
    /// See [`Floats::mends_sums`].
    FlushesSums,
    /// See [`Floats::mends_fma`].
    RoundsTwice,
}

const OP_EXTENSION: u32 = 10;
const OP_EXT_INST_IMPORT: u32 = 11;
const OP_EXT_INST: u32 = 12;
const OP_ENTRY_POINT: u32 = 15;
const OP_EXECUTION_MODE: u32 = 16;
const OP_CAPABILITY: u32 = 17;
const OP_FUNCTION_CALL: u32 = 57;
const OP_LOOP_MERGE: u32 = 246;
const DONT_UNROLL: u32 = 2;
/// Two capabilities.
const BALLOT_AND_SHUFFLE: [u32; 2] = [64, 65];
/// An extension, padded to whole words, and its execution mode.
const RECONVERGENCE: &[u8; 32] = b"SPV_KHR_maximal_reconvergence\0\0\0";
const MAXIMALLY_RECONVERGES: u32 = 6023;
/// The words before a module's first instruction.
const HEADER: usize = 5;

impl Floats {
    /// The capability and the number of each execution mode that it has.
    fn modes(self) -> impl Iterator<Item = [u32; 2]> {
        let all = [
            (self.has_denorm_preserve, [4464, 4459]),
            (self.has_nan_preserve, [4466, 4461]),
            (self.has_round_to_even, [4467, 4462]),
        ];
        all.into_iter().filter(|it| it.0).map(|it| it.1)
    }

    fn has(self, fault: Fault) -> bool {
        match fault {
            Fault::Flushes => self.mends_subnormals,
            Fault::FlushesSums => self.mends_sums,
            Fault::RoundsTwice => self.mends_fma,
        }
    }
}

/// The words of an image's module, with the execution modes and the substitutes of a device that has this `arithmetic`.
///
/// If the device `reconverges`, with `VK_KHR_shader_maximal_reconvergence`, a module that uses its sub-groups asks for
/// that. Any other device is trusted to bring a sub-group together where the ways of a branch meet.
///
/// If the device's `features` lack [`Features::DEEP_NESTING`], no loop is unrolled, since Mesa nests each round in the last.
pub fn fit(
    image: &Image,
    arithmetic: Arithmetic,
    features: Features,
    reconverges: bool,
) -> Vec<u32> {
    let words = image.module.as_chunks().0.iter();
    let words = Vec::from_iter(words.copied().map(u32::from_le_bytes));
    let mut widths = vec![(32, arithmetic.single)];
    widths.extend((image.features.contains(Features::FP64)).then_some((64, arithmetic.double)));
    let modes = (widths.iter()).flat_map(|&(width, it)| it.modes().map(move |mode| (mode, width)));
    let modes = Vec::from_iter(modes);
    let is_needed = |it: &&Substitute| match it.is_double {
        true => arithmetic.double.has(it.fault),
        false => arithmetic.single.has(it.fault),
    };
    // Of several substitutes for one instruction, a later one also mends the faults of those before it.
    let needed = image.substitutes.iter().filter(is_needed);
    let functions = BTreeMap::from_iter(needed.map(|it| (it.at as usize, it.function)));

    let (mut fitted, mut at) = (words[..HEADER].to_vec(), HEADER);
    let mut write = |op: u32, operands: &[u32]| {
        fitted.push((operands.len() as u32 + 1) << 16 | op);
        fitted.extend(operands);
    };
    for capability in BTreeSet::from_iter(modes.iter().map(|([it, _], _)| *it)) {
        write(OP_CAPABILITY, &[capability]);
    }
    let mut uses_sub_groups = false;
    while let Some(&first) = words.get(at) {
        let (op, operands) = (first & 0xffff, &words[at + 1..at + (first >> 16) as usize]);
        uses_sub_groups |= op == OP_CAPABILITY && BALLOT_AND_SHUFFLE.contains(&operands[0]);
        if op == OP_EXT_INST_IMPORT && reconverges && uses_sub_groups {
            let name = RECONVERGENCE
                .as_chunks()
                .0
                .iter()
                .copied()
                .map(u32::from_le_bytes);
            write(OP_EXTENSION, &Vec::from_iter(name));
        }
        match functions.get(&at) {
            Some(&function) => {
                // The result's type and id come first, and then whatever says which function it was.
                let arguments = match op {
                    OP_EXT_INST => 4,
                    OP_FUNCTION_CALL => 3,
                    _ => 2,
                };
                let call = [&operands[..2], &[function], &operands[arguments..]];
                write(OP_FUNCTION_CALL, &call.concat());
            }
            None if op == OP_LOOP_MERGE && !features.contains(Features::DEEP_NESTING) => {
                write(op, &[operands[0], operands[1], DONT_UNROLL])
            }
            None => write(op, operands),
        }
        if op == OP_ENTRY_POINT {
            for &([_, mode], width) in &modes {
                write(OP_EXECUTION_MODE, &[operands[1], mode, width]);
            }
            if reconverges && uses_sub_groups {
                write(OP_EXECUTION_MODE, &[operands[1], MAXIMALLY_RECONVERGES]);
            }
        }
        at += 1 + operands.len();
    }
    fitted
}

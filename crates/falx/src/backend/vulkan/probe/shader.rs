//! Writes the probe's SPIR-V.

use std::mem::offset_of;

use falx_image::vulkan::{Arithmetic, ENTRY};
use spirv::{Capability, Decoration, ExecutionMode, GlslStd450Op, Op, StorageClass};

use super::{Row, Trial};

/// The sections of a module, in their order.
#[derive(Clone, Copy)]
enum Section {
    Capabilities,
    Head,
    Decorations,
    Globals,
    Code,
}

#[derive(Default)]
struct Writer {
    sections: [Vec<u32>; 5],
    last_id: u32,
}

impl Writer {
    fn id(&mut self) -> u32 {
        self.last_id += 1;
        self.last_id
    }

    fn add(&mut self, section: Section, op: Op, operands: &[u32]) {
        let words = &mut self.sections[section as usize];
        words.push((operands.len() as u32 + 1) << 16 | op as u32);
        words.extend(operands);
    }

    fn ty(&mut self, op: Op, operands: &[u32]) -> u32 {
        let id = self.id();
        self.add(Section::Globals, op, &[&[id], operands].concat());
        id
    }

    fn value(&mut self, section: Section, op: Op, ty: u32, operands: &[u32]) -> u32 {
        let id = self.id();
        self.add(section, op, &[&[ty, id], operands].concat());
        id
    }

    fn code(&mut self, op: Op, ty: u32, operands: &[u32]) -> u32 {
        self.value(Section::Code, op, ty, operands)
    }

    fn decorate(&mut self, id: u32, decoration: Decoration, operands: &[u32]) {
        let operands = [&[id, decoration as u32], operands].concat();
        self.add(Section::Decorations, Op::Decorate, &operands);
    }

    fn variable(&mut self, class: StorageClass, ty: u32) -> u32 {
        let pointer = self.ty(Op::TypePointer, &[class as u32, ty]);
        self.value(Section::Globals, Op::Variable, pointer, &[class as u32])
    }
}

/// A string, with a zero after it, as words.
fn text(bytes: &[u8]) -> Vec<u32> {
    let mut words = vec![0; bytes.len() / 4 + 1];
    bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
    words
}

/// A type of float, and that of a pointer to one.
#[derive(Clone, Copy)]
struct Float {
    ty: u32,
    pointer: u32,
}

/// Reads and writes the running block's row, at offsets.
struct RowAccess {
    long: u32,
    address: u32,
}

impl RowAccess {
    const ALIGNED: [u32; 2] = [spirv::MemoryAccess::ALIGNED.bits(), 8];

    fn pointer(&self, w: &mut Writer, float: Float, offset: usize) -> u32 {
        let offset = w.value(
            Section::Globals,
            Op::Constant,
            self.long,
            &[offset as u32, 0],
        );
        let address = w.code(Op::IAdd, self.long, &[self.address, offset]);
        w.code(Op::ConvertUToPtr, float.pointer, &[address])
    }

    fn load(&self, w: &mut Writer, float: Float, offset: usize) -> u32 {
        let pointer = self.pointer(w, float, offset);
        w.code(
            Op::Load,
            float.ty,
            &[&[pointer], &Self::ALIGNED[..]].concat(),
        )
    }

    fn store(&self, w: &mut Writer, float: Float, offset: usize, value: u32) {
        let pointer = self.pointer(w, float, offset);
        w.add(
            Section::Code,
            Op::Store,
            &[[pointer, value], Self::ALIGNED].concat(),
        );
    }
}

/// Starts the entry point, whose uniform buffer holds the address of the rows. It also returns the id of
/// the extended instructions, and the entry point's.
fn begin(w: &mut Writer) -> (RowAccess, [u32; 2]) {
    use Section::*;
    let capabilities = [
        Capability::Shader,
        Capability::Int64,
        Capability::VulkanMemoryModel,
        Capability::PhysicalStorageBufferAddresses,
    ];
    for capability in capabilities {
        w.add(Capabilities, Op::Capability, &[capability as u32]);
    }
    let (void, int, long) = (
        w.ty(Op::TypeVoid, &[]),
        w.ty(Op::TypeInt, &[32, 0]),
        w.ty(Op::TypeInt, &[64, 0]),
    );
    let (ids, frame) = (
        w.ty(Op::TypeVector, &[int, 3]),
        w.ty(Op::TypeStruct, &[long]),
    );
    let (block, uniform) = (
        w.variable(StorageClass::Input, ids),
        w.variable(StorageClass::Uniform, frame),
    );
    w.decorate(
        block,
        Decoration::BuiltIn,
        &[spirv::BuiltIn::GlobalInvocationId as u32],
    );
    w.decorate(frame, Decoration::Block, &[]);
    w.add(
        Decorations,
        Op::MemberDecorate,
        &[frame, 0, Decoration::Offset as u32, 0],
    );
    w.decorate(uniform, Decoration::DescriptorSet, &[0]);
    w.decorate(uniform, Decoration::Binding, &[0]);

    let signature = w.ty(Op::TypeFunction, &[void]);
    let (entry, extended, label) = (w.code(Op::Function, void, &[0, signature]), w.id(), w.id());
    w.add(
        Head,
        Op::ExtInstImport,
        &[vec![extended], text(b"GLSL.std.450")].concat(),
    );
    let model = [
        spirv::AddressingModel::PhysicalStorageBuffer64 as u32,
        spirv::MemoryModel::Vulkan as u32,
    ];
    w.add(Head, Op::MemoryModel, &model);
    let compute = spirv::ExecutionModel::GLCompute as u32;
    w.add(
        Head,
        Op::EntryPoint,
        &[
            vec![compute, entry],
            text(ENTRY.to_bytes()),
            vec![block, uniform],
        ]
        .concat(),
    );
    w.add(
        Head,
        Op::ExecutionMode,
        &[entry, ExecutionMode::LocalSize as u32, 1, 1, 1],
    );

    w.add(Code, Op::Label, &[label]);
    let (ids, frame) = (
        w.code(Op::Load, ids, &[block]),
        w.code(Op::Load, frame, &[uniform]),
    );
    let (index, rows) = (
        w.code(Op::CompositeExtract, int, &[ids, 0]),
        w.code(Op::CompositeExtract, long, &[frame, 0]),
    );
    let index = w.code(Op::UConvert, long, &[index]);
    let size = w.value(Globals, Op::Constant, long, &[size_of::<Row>() as u32, 0]);
    let offset = w.code(Op::IMul, long, &[index, size]);
    let address = w.code(Op::IAdd, long, &[rows, offset]);
    (RowAccess { long, address }, [extended, entry])
}

/// The shader, with each execution mode that `arithmetic` has.
pub(super) fn words(arithmetic: Arithmetic, has_doubles: bool) -> Vec<u32> {
    const SLOT: usize = size_of::<u64>();
    let w = &mut Writer::default();
    let (row, [extended, entry]) = begin(w);
    let (boolean, mut floats) = (w.ty(Op::TypeBool, &[]), Vec::new());
    let widths = [(32, arithmetic.single), (64, arithmetic.double)].into_iter();
    for (index, (bits, has)) in widths.enumerate().take(1 + usize::from(has_doubles)) {
        let modes = [
            (
                has.has_denorm_preserve,
                Capability::DenormPreserve,
                ExecutionMode::DenormPreserve,
            ),
            (
                has.has_nan_preserve,
                Capability::SignedZeroInfNanPreserve,
                ExecutionMode::SignedZeroInfNanPreserve,
            ),
            (
                has.has_round_to_even,
                Capability::RoundingModeRTE,
                ExecutionMode::RoundingModeRTE,
            ),
        ];
        for (_, capability, mode) in modes.into_iter().filter(|it| it.0) {
            w.add(Section::Capabilities, Op::Capability, &[capability as u32]);
            w.add(
                Section::Head,
                Op::ExecutionMode,
                &[entry, mode as u32, bits],
            );
        }
        let ty = w.ty(Op::TypeFloat, &[bits]);
        let pointer = w.ty(
            Op::TypePointer,
            &[StorageClass::PhysicalStorageBuffer as u32, ty],
        );
        let (float, trial) = (Float { ty, pointer }, index * size_of::<Trial>());
        let [a, b, c] = [0, 1, 2].map(|slot| row.load(w, float, trial + slot * SLOT));
        let is_less = w.code(Op::FOrdLessThan, boolean, &[a, b]);
        let results = [
            w.code(Op::FAdd, ty, &[a, b]),
            w.code(Op::FMul, ty, &[a, b]),
            w.code(
                Op::ExtInst,
                ty,
                &[extended, GlslStd450Op::NMin as u32, a, b],
            ),
            w.code(Op::Select, ty, &[is_less, a, b]),
            w.code(
                Op::ExtInst,
                ty,
                &[extended, GlslStd450Op::Fma as u32, a, b, c],
            ),
            w.code(Op::FDiv, ty, &[a, b]),
        ];
        for exact in [results[0], results[1], results[4]] {
            w.decorate(exact, Decoration::NoContraction, &[]);
        }
        for (slot, result) in results.into_iter().enumerate() {
            row.store(
                w,
                float,
                trial + offset_of!(Trial, results) + slot * SLOT,
                result,
            );
        }
        floats.push(float);
    }
    if let [single, double] = floats[..] {
        w.add(
            Section::Capabilities,
            Op::Capability,
            &[Capability::Float64 as u32],
        );
        let conversions = [(single, 0, double), (double, offset_of!(Row, wide), single)];
        for (slot, (from, offset, to)) in conversions.into_iter().enumerate() {
            let operand = row.load(w, from, offset);
            let result = w.code(Op::FConvert, to.ty, &[operand]);
            row.store(w, to, offset_of!(Row, conversions) + slot * SLOT, result);
        }
    }
    w.add(Section::Code, Op::Return, &[]);
    w.add(Section::Code, Op::FunctionEnd, &[]);
    let header = [spirv::MAGIC_NUMBER, 0x0001_0500, 0, w.last_id + 1, 0];
    [&header[..], &w.sections.concat()].concat()
}

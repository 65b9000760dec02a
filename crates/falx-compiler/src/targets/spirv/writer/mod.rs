//! Writes SPIR-V in terms of LLVM's scalars: integers of any width, floats and untyped pointers.
//!
//! An integer of an odd width is kept zero-extended in the next width that SPIR-V has, and one of
//! more than 64 bits is a list of 64-bit limbs. For OpenCL every pointer is a generic pointer to bytes.
//! `shader` has all that differs for Vulkan.

mod atomics;
mod bits;
mod floats;
mod flow;
mod integers;
mod linkage;
mod memory;
mod shader;

use std::cell::{RefCell, RefMut};

use falx_image::spirv::Features;
use falx_image::vulkan::Substitute;
use rspirv::binary::Assemble;
use rspirv::dr::{self, Builder, Operand};
use rspirv::spirv::{self, Capability, Op, StorageClass, Word};
use rustc_hash::FxHashMap;

pub use flow::{Function, Label, Slot};
pub use memory::Access;
pub use rspirv::spirv::OpenclStd100Op as Library;
pub use shader::{Array, Estimate, Reach};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Int(u32),
    Float(u32),
    Pointer,
}

pub const BOOL: Kind = Kind::Int(1);
pub const BYTE: Kind = Kind::Int(8);
pub const INT: Kind = Kind::Int(32);
pub const WORD: Kind = Kind::Int(64);

impl Kind {
    pub fn bits(self) -> u32 {
        match self {
            Self::Int(bits) | Self::Float(bits) => bits,
            Self::Pointer => 64,
        }
    }

    fn is_wide(self) -> bool {
        self.bits() > 64
    }

    /// The type that holds each of its pieces.
    fn container(self) -> Self {
        match self {
            Self::Int(bits @ 2..) => Self::Int(bits.next_power_of_two().clamp(8, 64)),
            other => other,
        }
    }

    /// The types of the SPIR-V values that one of these is made of.
    fn pieces(self) -> impl Iterator<Item = Self> {
        std::iter::repeat_n(self.container(), self.bits().div_ceil(64) as usize)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scalar {
    pub kind: Kind,
    /// For a wide integer, this is only the key of its limbs.
    id: Word,
}

impl Scalar {
    pub fn bits(self) -> u32 {
        self.kind.bits()
    }

    /// The same value under another name for its type.
    fn seen_as(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }
}

impl From<Scalar> for Operand {
    fn from(scalar: Scalar) -> Self {
        Self::IdRef(scalar.id)
    }
}

/// A module that has been written.
pub struct Finished {
    pub module: Vec<u8>,
    pub features: Features,
    pub substitutes: Vec<Substitute>,
    /// How many blocks it has.
    pub blocks: usize,
}

impl Finished {
    fn new(module: &dr::Module, words: Vec<u32>, features: Features) -> Self {
        Self {
            module: words.into_iter().flat_map(u32::to_le_bytes).collect(),
            features,
            substitutes: Vec::new(),
            blocks: module.functions.iter().map(|it| it.blocks.len()).sum(),
        }
    }
}

/// A module in the making. Its methods take `&self`, so that expressions nest.
pub struct Writer(RefCell<State>);

struct State {
    builder: Builder,
    /// The id of the dialect's instruction set.
    library: Word,
    types: FxHashMap<(Kind, Option<StorageClass>), Word>,
    constants: FxHashMap<(Kind, u64), Word>,
    /// The value of each integer constant.
    known: FxHashMap<Word, u64>,
    limbs: FxHashMap<Word, Vec<Scalar>>,
    /// The variables that the device fills in.
    inputs: Vec<(spirv::BuiltIn, Word)>,
    /// The function being written.
    function: dr::Function,
    /// The parameters through which it gives results.
    outputs: Vec<Word>,
    /// The stores that set its variables to zero, which go at the end of its first block.
    clearing: Vec<dr::Instruction>,
    /// What the module has come to rely on.
    features: Features,
    shader: Option<shader::Shader>,
}

impl Writer {
    pub fn for_opencl() -> Self {
        let mut builder = Builder::new();
        builder.set_version(1, 2);
        for capability in [
            Capability::Addresses,
            Capability::Kernel,
            Capability::GenericPointer,
            Capability::Int8,
            Capability::Int16,
            Capability::Int64,
        ] {
            builder.capability(capability);
        }
        let library = builder.ext_inst_import("OpenCL.std");
        builder.memory_model(
            spirv::AddressingModel::Physical64,
            spirv::MemoryModel::OpenCL,
        );
        // Drivers choose the built-in functions of generic pointers by the source language.
        builder.source(
            spirv::SourceLanguage::OpenCL_CPP,
            100_000,
            None,
            None::<String>,
        );
        Self::with(builder, library, None)
    }

    fn with(builder: Builder, library: Word, shader: Option<shader::Shader>) -> Self {
        Self(RefCell::new(State {
            builder,
            library,
            types: FxHashMap::default(),
            constants: FxHashMap::default(),
            known: FxHashMap::default(),
            limbs: FxHashMap::default(),
            inputs: Vec::new(),
            function: dr::Function::new(),
            outputs: Vec::new(),
            clearing: Vec::new(),
            features: Features::NONE,
            shader,
        }))
    }

    pub fn rely_on(&self, features: Features) {
        let known = &mut self.0.borrow_mut().features;
        *known = *known | features;
    }

    pub fn features(&self) -> Features {
        let fp64 = Features::FP64.when(self.has(Capability::Float64));
        self.0.borrow().features | fp64
    }

    /// Asks a CPU's driver not to vectorize across work-items, by saying that `kernel` has vectors.
    pub fn discourage_vectors(&self, kernel: &Function) {
        const FLOAT4: u32 = 4 << 16 | 5;
        self.builder()
            .execution_mode(kernel.id, spirv::ExecutionMode::VecTypeHint, [FLOAT4]);
    }

    /// The finished module, with `kernel` as its entry point.
    pub fn finish(self, kernel: &Function, name: &str) -> Finished {
        let features = self.features();
        let State {
            mut builder,
            inputs,
            ..
        } = self.0.into_inner();
        let inputs = Vec::from_iter(inputs.into_iter().map(|(_, variable)| variable));
        builder.entry_point(spirv::ExecutionModel::Kernel, kernel.id, name, inputs);
        builder.execution_mode(kernel.id, spirv::ExecutionMode::ContractionOff, []);
        let module = builder.module();
        Finished::new(&module, module.assemble(), features)
    }

    fn builder(&self) -> RefMut<'_, Builder> {
        RefMut::map(self.0.borrow_mut(), |state| &mut state.builder)
    }

    fn has(&self, capability: Capability) -> bool {
        let wanted = [Operand::Capability(capability)];
        self.builder()
            .module_ref()
            .capabilities
            .iter()
            .any(|it| it.operands == wanted)
    }

    fn require(&self, capability: Capability) {
        if !self.has(capability) {
            self.builder().capability(capability);
        }
    }

    fn ty(&self, kind: Kind) -> Word {
        self.type_in(kind, None)
    }

    /// The type of `kind`, or of a pointer to one in `class`.
    fn type_in(&self, kind: Kind, class: Option<StorageClass>) -> Word {
        let key = (kind.container(), class);
        if let Some(&known) = self.0.borrow().types.get(&key) {
            return known;
        }
        let id = match key {
            (kind, Some(class)) => {
                let pointee = self.ty(kind);
                self.builder().type_pointer(None, class, pointee)
            }
            (Kind::Pointer, None) if self.is_shader() => self.ty(WORD),
            (Kind::Pointer, None) => self.type_in(BYTE, Some(StorageClass::Generic)),
            (BOOL, None) => self.builder().type_bool(),
            (Kind::Int(bits), None) => self.builder().type_int(bits, 0),
            (Kind::Float(bits), None) => {
                if bits == 64 {
                    self.require(Capability::Float64);
                }
                self.builder().type_float(bits, None)
            }
        };
        self.0.borrow_mut().types.insert(key, id);
        id
    }

    /// The constant with these low bits, and zeros above them.
    pub fn constant(&self, kind: Kind, bits: u64) -> Scalar {
        if kind.is_wide() {
            return self.resize(self.constant(WORD, bits), kind.bits(), false);
        }
        if kind == Kind::Pointer && self.is_shader() {
            return self.constant(WORD, bits).seen_as(kind);
        }
        let bits = bits & u64::MAX >> (64 - kind.bits());
        let key = (kind.container(), bits);
        if let Some(&id) = self.0.borrow().constants.get(&key) {
            return Scalar { kind, id };
        }
        let ty = self.ty(kind);
        let id = match key {
            (Kind::Pointer, 0) => self.builder().constant_null(ty),
            (Kind::Pointer, _) => return self.reinterpret(self.constant(WORD, bits), kind),
            (BOOL, 0) => self.builder().constant_false(ty),
            (BOOL, _) => self.builder().constant_true(ty),
            (WORD | Kind::Float(64), _) => self.builder().constant_bit64(ty, bits),
            _ => self.builder().constant_bit32(ty, bits as u32),
        };
        let mut state = self.0.borrow_mut();
        state.constants.insert(key, id);
        state.known.insert(id, bits);
        Scalar { kind, id }
    }

    /// The bits of a constant that is not wide.
    pub fn known(&self, scalar: Scalar) -> Option<u64> {
        self.0.borrow().known.get(&scalar.id).copied()
    }

    /// The SPIR-V values that `scalar` is made of, the lowest first.
    fn pieces(&self, scalar: Scalar) -> Vec<Scalar> {
        match scalar.kind.is_wide() {
            true => self.0.borrow().limbs[&scalar.id].clone(),
            false => vec![scalar.seen_as(scalar.kind.container())],
        }
    }

    /// Makes a scalar of the next few `pieces`, which have no bits beyond its width.
    pub fn assemble(&self, kind: Kind, pieces: &mut impl Iterator<Item = Scalar>) -> Scalar {
        let limbs: Vec<Scalar> = pieces.take(kind.pieces().count()).collect();
        if !kind.is_wide() {
            return limbs[0].seen_as(kind);
        }
        let id = self.builder().id();
        self.0.borrow_mut().limbs.insert(id, limbs);
        Scalar { kind, id }
    }

    fn push(&self, instruction: dr::Instruction) {
        let mut state = self.0.borrow_mut();
        let block = state.function.blocks.last_mut().expect("a block is open");
        block.instructions.push(instruction);
    }

    /// Writes an instruction that has no result.
    fn statement(&self, op: Op, operands: Vec<Operand>) {
        self.push(dr::Instruction::new(op, None, None, operands));
    }

    /// Writes an instruction whose result has the type `ty`.
    fn typed(&self, op: Op, ty: Word, operands: Vec<Operand>) -> Word {
        let id = self.builder().id();
        self.push(dr::Instruction::new(op, Some(ty), Some(id), operands));
        id
    }

    fn instruction(&self, op: Op, kind: Kind, operands: Vec<Operand>) -> Scalar {
        Scalar {
            kind,
            id: self.typed(op, self.ty(kind), operands),
        }
    }

    /// Writes an instruction on scalars that SPIR-V has.
    pub fn op(&self, op: Op, kind: Kind, operands: &[Scalar]) -> Scalar {
        match self.is_shader() {
            true => self.shader_op(op, kind, operands),
            false => self.plain_op(op, kind, operands),
        }
    }

    fn plain_op(&self, op: Op, kind: Kind, operands: &[Scalar]) -> Scalar {
        self.instruction(op, kind, operands.iter().map(|&it| it.into()).collect())
    }

    /// Calls a function of OpenCL's, whose result is like its first operand.
    pub fn library(&self, function: Library, operands: &[Scalar]) -> Scalar {
        match self.is_shader() {
            true => self.standard(function, operands),
            false => self.extended_op(function as u32, operands),
        }
    }

    fn extended_op(&self, function: u32, operands: &[Scalar]) -> Scalar {
        let library = Operand::IdRef(self.0.borrow().library);
        let start = [library, Operand::LiteralExtInstInteger(function)];
        let all = start
            .into_iter()
            .chain(operands.iter().map(|&it| it.into()));
        self.instruction(Op::ExtInst, operands[0].kind, all.collect())
    }

    /// One axis of an id or a size of the grid.
    pub fn grid(&self, which: spirv::BuiltIn, axis: u32) -> Scalar {
        if self.is_shader() {
            return self.resize(self.shader_grid(which, axis), 64, false);
        }
        let word = self.ty(WORD);
        let vector = self.builder().type_vector(word, 3);
        let known = self
            .0
            .borrow()
            .inputs
            .iter()
            .find(|it| it.0 == which)
            .copied();
        let (_, variable) = known.unwrap_or_else(|| {
            let mut state = self.0.borrow_mut();
            let builder = &mut state.builder;
            let pointer = builder.type_pointer(None, StorageClass::Input, vector);
            let variable = builder.variable(pointer, None, StorageClass::Input, None);
            builder.decorate(variable, spirv::Decoration::BuiltIn, [which.into()]);
            builder.decorate(variable, spirv::Decoration::Constant, []);
            builder.name(variable, format!("__spirv_BuiltIn{which:?}"));
            state.inputs.push((which, variable));
            (which, variable)
        });
        let all = self.typed(Op::Load, vector, vec![Operand::IdRef(variable)]);
        self.instruction(
            Op::CompositeExtract,
            WORD,
            vec![Operand::IdRef(all), Operand::LiteralBit32(axis)],
        )
    }
}

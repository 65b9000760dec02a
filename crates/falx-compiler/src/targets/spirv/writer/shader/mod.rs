//! Vulkan's dialect.
//!
//! A pointer is a 64-bit number, which `memory` turns into an access of whichever space it is in. `standard` has
//! the functions that OpenCL's library would supply, and `soft` the exact arithmetic that Vulkan does not promise.
//! `structure` nests each finished function's branches, as shaders must.

mod atomics;
mod disguises;
mod division;
mod memory;
mod soft;
mod standard;
mod structure;

use std::cell::RefMut;
use std::mem::offset_of;

use falx_image::inputs::Input;
use falx_image::spirv::Features;
use falx_image::vulkan::{ARGUMENTS, ENTRY, Fault, Frame, Setting, Substitute, fixing};
use indexmap::IndexMap;
use rspirv::binary::Assemble;
use rspirv::dr::{self, Builder, Operand};
use rspirv::spirv::{
    self, BuiltIn, Capability, Decoration, MemorySemantics, Op, Scope, StorageClass, Word,
};
use rustc_hash::FxHashMap;

pub use self::memory::{Array, Reach};
use self::soft::Routine;
pub use self::standard::Estimate;
use self::structure::depth;
use super::{Finished, Function, INT, Kind, Scalar, WORD, Writer};
use crate::llvm::Ordering::{self, *};

/// What only this dialect has to remember.
#[derive(Default)]
pub struct Shader {
    /// Whether the code that is being written may take subnormals for zero.
    may_flush: bool,
    globals: IndexMap<Global, Word>,
    /// How each address was made: of a start, an index and the size of an element.
    steps: FxHashMap<Word, (Scalar, Scalar, u64)>,
    /// The kernel's copy of the frame's address.
    frame: Option<Scalar>,
    /// What the open function adds to each address that it loads from. See [`Setting::HidesUniformity`].
    zero: Option<Scalar>,
    /// For each word of the frame that a pipeline can fix, the ids of the constants that say whether and to what.
    holes: FxHashMap<u64, [u32; 2]>,
    /// How many arrays of a work-item's own there are.
    arrays: u32,
    routines: IndexMap<(Routine, Kind), Function>,
    /// By the id of the instruction's result.
    substitutes: FxHashMap<Word, Vec<(Word, Kind, Fault)>>,
    /// The variables of the open function whose values last only from a branch to its target.
    pub(super) brief: Vec<Word>,
    /// The functions that have been written, and have yet to be nested.
    written: IndexMap<Word, structure::Written>,
}

/// Something that a module declares once.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Global {
    /// A specialization constant, by its id.
    Setting(u32),
    Input(BuiltIn),
    Uniform,
    /// Local memory, as an array of these.
    Local(Kind),
    /// The type of a pointer to one of these that is never written.
    ReadOnly(Kind),
    /// The type of a pointer to one of these in memory.
    Pointer(Kind, StorageClass),
    Undefined(Word),
}

/// See [`Shader::holes`].
fn words_of(holes: &[Input]) -> FxHashMap<u64, [u32; 2]> {
    let mut words = FxHashMap::default();
    for (hole, &input) in holes.iter().enumerate() {
        let (start, size) = match input {
            Input::Argument { offset, size } => (ARGUMENTS + offset as usize, size.into()),
            Input::Range(axis) => (offset_of!(Frame, launch.range) + 8 * usize::from(axis), 8),
            // It is a setting.
            Input::GroupSize(_) => continue,
        };
        for half in (0..size / 4).filter(|_| start.is_multiple_of(4)) {
            words.insert(
                start as u64 / 4 + u64::from(half),
                [fixing(hole), fixing(hole) + 1 + half],
            );
        }
    }
    words
}

impl Writer {
    /// A module for Vulkan. If it `may_flush`, its floats are left as the device has them.
    pub fn for_vulkan(may_flush: bool, holes: &[Input]) -> Self {
        let mut builder = Builder::new();
        builder.set_version(1, 5);
        for capability in [
            Capability::Shader,
            Capability::GroupNonUniform,
            Capability::Int8,
            Capability::Int16,
            Capability::Int64,
            Capability::StorageBuffer8BitAccess,
            Capability::StorageBuffer16BitAccess,
            Capability::PhysicalStorageBufferAddresses,
            Capability::VulkanMemoryModel,
            Capability::VulkanMemoryModelDeviceScope,
        ] {
            builder.capability(capability);
        }
        let library = builder.ext_inst_import("GLSL.std.450");
        builder.memory_model(
            spirv::AddressingModel::PhysicalStorageBuffer64,
            spirv::MemoryModel::Vulkan,
        );
        let shader = Shader {
            may_flush,
            holes: words_of(holes),
            ..Shader::default()
        };
        Self::with(builder, library, Some(shader))
    }

    pub fn is_shader(&self) -> bool {
        self.0.borrow().shader.is_some()
    }

    pub(super) fn shader(&self) -> RefMut<'_, Shader> {
        RefMut::map(self.0.borrow_mut(), |state| {
            state.shader.as_mut().expect("the dialect is Vulkan's")
        })
    }

    /// The finished module, with `kernel` as its entry point. If it `may_share`, other functions may move into that.
    pub fn finish_shader(self, kernel: &Function, may_share: bool) -> Finished {
        self.structure_all(may_share.then_some(kernel.id));
        // These are in hot code, which is best left to be inlined.
        self.write_routines();
        self.structure_all(None);
        let (vector, one) = (self.vector(3), self.constant(INT, 1).id);
        let size = [self.setting(Setting::Threads).id, one, one];
        let substitutes = std::mem::take(&mut self.shader().substitutes);
        let features = self.features();
        let mut builder = self.0.into_inner().builder;
        let size = builder.spec_constant_composite(vector, size);
        builder.decorate(size, Decoration::BuiltIn, [BuiltIn::WorkgroupSize.into()]);
        let globals = builder.module_ref().types_global_values.iter();
        let variables = globals.filter(|it| it.class.opcode == Op::Variable);
        let variables = Vec::from_iter(variables.filter_map(|it| it.result_id));
        let name = ENTRY.to_string_lossy();
        builder.entry_point(spirv::ExecutionModel::GLCompute, kernel.id, name, variables);

        let (module, mut words, mut found) = (builder.module(), Vec::new(), Vec::new());
        (module.header.iter()).for_each(|it| it.assemble_into(&mut words));
        for instruction in module.all_inst_iter() {
            let own = instruction.result_id.and_then(|id| substitutes.get(&id));
            found.extend(
                own.into_iter()
                    .flatten()
                    .map(|&(function, kind, fault)| Substitute {
                        at: words.len() as u32,
                        function,
                        is_double: kind.bits() == 64,
                        fault,
                    }),
            );
            instruction.assemble_into(&mut words);
        }
        let instead =
            |id| Vec::from_iter(substitutes.get(&id).into_iter().flatten().map(|it| it.0));
        let depth = depth::of(&module, kernel.id, &instead);
        let features = features | Features::DEEP_NESTING.when(depth > depth::SHALLOW);
        Finished {
            substitutes: found,
            ..Finished::new(&module, words, features)
        }
    }

    fn global(&self, which: Global, declare: impl FnOnce() -> Word) -> Word {
        if let Some(&known) = self.shader().globals.get(&which) {
            return known;
        }
        let id = declare();
        self.shader().globals.insert(which, id);
        id
    }

    /// Adds a constant that the builder has no method for.
    fn declare_value(&self, op: Op, ty: Word, operands: Vec<Operand>) -> Word {
        let builder = &mut *self.builder();
        let id = builder.id();
        let constant = dr::Instruction::new(op, Some(ty), Some(id), operands);
        builder.module_mut().types_global_values.push(constant);
        id
    }

    /// A new variable of the whole module.
    pub(super) fn declare_variable(&self, ty: Word, class: StorageClass) -> Word {
        let builder = &mut *self.builder();
        let pointer = builder.type_pointer(None, class, ty);
        builder.variable(pointer, None, class, None)
    }

    /// The type of a vector of 32-bit integers.
    fn vector(&self, len: u32) -> Word {
        let int = self.ty(INT);
        self.builder().type_vector(int, len)
    }

    fn component(&self, vector: Word, index: u32) -> Scalar {
        let operands = vec![Operand::IdRef(vector), Operand::LiteralBit32(index)];
        self.instruction(Op::CompositeExtract, INT, operands)
    }

    pub fn setting(&self, which: Setting) -> Scalar {
        self.specialized(
            which as u32,
            if which == Setting::LocalBytes { 16 } else { 1 },
        )
    }

    /// The specialization constant with the id `number`.
    fn specialized(&self, number: u32, usual: u32) -> Scalar {
        let id = self.global(Global::Setting(number), || {
            let (int, builder) = (self.ty(INT), &mut *self.builder());
            let id = builder.spec_constant_bit32(int, usual);
            builder.decorate(id, Decoration::SpecId, [Operand::LiteralBit32(number)]);
            id
        });
        Scalar { kind: INT, id }
    }

    /// The word of the frame at `index`, which has been `loaded` and which the pipeline may have fixed.
    fn unless_fixed(&self, index: Scalar, loaded: Scalar) -> Scalar {
        let hole = (self.known(index)).and_then(|it| self.shader().holes.get(&it).copied());
        hole.map_or(loaded, |ids| {
            let [is_fixed, value] = ids.map(|it| self.specialized(it, 0));
            self.select(self.equal(is_fixed, self.like(is_fixed, 0)), loaded, value)
        })
    }

    fn input(&self, which: BuiltIn, axis: u32) -> Scalar {
        self.component(self.built_in(which, self.vector(3)), axis)
    }

    fn lane(&self) -> Scalar {
        let id = self.built_in(BuiltIn::SubgroupLocalInvocationId, self.ty(INT));
        Scalar { kind: INT, id }
    }

    fn built_in(&self, which: BuiltIn, ty: Word) -> Word {
        let variable = self.global(Global::Input(which), || {
            let variable = self.declare_variable(ty, StorageClass::Input);
            (self.builder()).decorate(variable, Decoration::BuiltIn, [which.into()]);
            variable
        });
        self.typed(Op::Load, ty, vec![Operand::IdRef(variable)])
    }

    /// [`Writer::grid`], in 32 bits. To Vulkan a block is one row, which is folded into its shape here.
    pub(super) fn shader_grid(&self, which: BuiltIn, axis: u32) -> Scalar {
        let shape = |axis: u32| {
            self.setting([Setting::ShapeX, Setting::ShapeY, Setting::ShapeZ][axis as usize])
        };
        match which {
            BuiltIn::WorkgroupSize => shape(axis),
            BuiltIn::GlobalSize => self.mul(self.input(BuiltIn::NumWorkgroups, axis), shape(axis)),
            BuiltIn::LocalInvocationId => {
                let place = self.input(which, 0);
                let row = (0..axis).fold(place, |it, axis| self.divide(Op::UDiv, it, shape(axis)));
                self.divide(Op::UMod, row, shape(axis))
            }
            BuiltIn::GlobalInvocationId => self.add(
                self.mul(self.input(BuiltIn::WorkgroupId, axis), shape(axis)),
                self.shader_grid(BuiltIn::LocalInvocationId, axis),
            ),
            _ => self.input(which, axis),
        }
    }

    /// `alone` if the pipeline does not use the device's sub-groups, and otherwise `together`.
    fn in_sub_group(&self, together: Scalar, alone: Scalar) -> Scalar {
        let size = self.setting(Setting::SubGroupSize);
        // The driver sees the choice vanish, so it needs no disguise.
        let operands = [self.equal(size, self.like(size, 1)), alone, together];
        self.plain_op(Op::Select, together.kind, &operands)
    }

    pub fn shuffle(&self, word: Scalar, lane: Scalar) -> Scalar {
        self.require(Capability::GroupNonUniformShuffle);
        let operands = [self.scope(Scope::Subgroup), word, lane];
        self.in_sub_group(self.op(Op::GroupNonUniformShuffle, INT, &operands), word)
    }

    pub fn ballot(&self, vote: Scalar) -> Scalar {
        self.require(Capability::GroupNonUniformBallot);
        let operands = vec![self.scope(Scope::Subgroup).into(), vote.into()];
        let all = self.typed(Op::GroupNonUniformBallot, self.vector(4), operands);
        let votes = self.join(&[self.component(all, 0), self.component(all, 1)]);
        self.in_sub_group(votes, self.resize(vote, WORD.bits(), false))
    }

    /// The operand for an ordering of local memory, and of global memory if it `is_global`. Vulkan has nothing stronger
    /// than acquiring and releasing.
    pub(super) fn shader_semantics(&self, ordering: Ordering, is_global: bool) -> Scalar {
        use MemorySemantics as Semantics;
        let order = match ordering {
            LLVMAtomicOrderingAcquire => Semantics::ACQUIRE | Semantics::MAKE_VISIBLE,
            LLVMAtomicOrderingRelease => Semantics::RELEASE | Semantics::MAKE_AVAILABLE,
            _ => Semantics::ACQUIRE_RELEASE | Semantics::MAKE_VISIBLE | Semantics::MAKE_AVAILABLE,
        };
        let mut memory = Semantics::WORKGROUP_MEMORY;
        memory.set(Semantics::UNIFORM_MEMORY, is_global);
        self.constant(INT, (order | memory).bits().into())
    }

    /// Says that the module needs atomics of 64 bits. Until then, a load or a store of one is a coherent access.
    pub fn rely_on_wide_atomics(&self) {
        self.require(Capability::Int64Atomics);
        self.rely_on(Features::ATOMIC64);
    }
}

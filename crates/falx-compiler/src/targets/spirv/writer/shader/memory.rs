//! Loads and stores in a shader.
//!
//! Only global memory has addresses. Local memory and a work-item's own variables are arrays, so a pointer into
//! one is an offset, with the array's *tag* as its high half. No device has such addresses. An access that may be
//! in several spaces tests the tag.

use std::mem::offset_of;
use std::ops::RangeInclusive;

use falx_image::vulkan::{Frame, Setting, UNIFORM_SIZE};
use llvm_sys::LLVMIntPredicate::LLVMIntULT;
use rspirv::dr::Operand;
use rspirv::spirv::{Capability, Decoration, MemoryAccess, Op, StorageClass, Word};

use super::super::{Access, INT, Kind, Scalar, WORD, Writer};
use super::Global;

/// The tag of local memory. Those of a work-item's arrays follow it.
const LOCAL_TAG: u32 = 1 << 30;

/// The sizes of the arrays that get [`Setting::Padding`]. Smaller ones are best in registers, and larger ones are never there.
const PADDED_SIZES: RangeInclusive<u64> = 65..=1024;

/// The widest access. In memory it is a vector of four 32-bit words.
const QUAD: Kind = Kind::Int(128);

/// Memory of a work-item's own, in 32-bit words.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Array {
    variable: Word,
    class: StorageClass,
    tag: u32,
}

/// Where an address may lead. With none of these, it leads to global memory.
#[derive(Clone, Copy, Default)]
pub struct Reach {
    pub global: bool,
    /// The launch's frame, which is in global memory too.
    pub frame: bool,
    pub local: bool,
    pub own: Option<Array>,
    /// Whether nothing writes there during the launch.
    pub is_fixed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Space {
    Global,
    Frame,
    Local,
    Own(Array),
}

impl Reach {
    pub fn local() -> Self {
        Self {
            local: true,
            ..Self::default()
        }
    }

    pub fn frame() -> Self {
        Self {
            frame: true,
            ..Self::default()
        }
    }

    /// The spaces that have a tag come first.
    pub(super) fn spaces(self) -> Vec<Space> {
        let mut all = Vec::from_iter(self.own.map(Space::Own));
        all.extend(self.local.then_some(Space::Local));
        if self.global || self.frame || all.is_empty() {
            let is_frame = self.frame && !self.global;
            all.push(if is_frame {
                Space::Frame
            } else {
                Space::Global
            });
        }
        all
    }
}

impl Writer {
    /// A new array of `size` bytes, rounded up to the widest access. It is the open function's, unless all functions `share` it.
    pub fn array(&self, size: u64, share: bool) -> Array {
        let len = self.constant(INT, 4 * size.div_ceil(16).max(1));
        let padded = || {
            let sum = Operand::LiteralSpecConstantOpInteger(Op::IAdd);
            let operands = vec![sum, len.into(), self.setting(Setting::Padding).into()];
            self.declare_value(Op::SpecConstantOp, self.ty(INT), operands)
        };
        let (int, is_padded) = (self.ty(INT), PADDED_SIZES.contains(&size));
        let len = if is_padded { padded() } else { len.id };
        let ty = self.builder().type_array(int, len);
        let (variable, class) = match share {
            true => (
                self.declare_variable(ty, StorageClass::Private),
                StorageClass::Private,
            ),
            false => {
                let pointer = (self.builder()).type_pointer(None, StorageClass::Function, ty);
                (self.variable(pointer), StorageClass::Function)
            }
        };
        self.shader().arrays += 1;
        Array {
            variable,
            class,
            tag: LOCAL_TAG + self.shader().arrays,
        }
    }

    pub fn start_of(&self, array: Array) -> Scalar {
        self.constant(Kind::Pointer, u64::from(array.tag) << 32)
    }

    pub fn local_memory(&self) -> Scalar {
        self.constant(Kind::Pointer, u64::from(LOCAL_TAG) << 32)
    }

    /// The address of the launch's frame, for the kernel's own code.
    pub fn frame(&self) -> Scalar {
        let address = self.join(&[0, 1].map(|it| self.half_of_frame(it)));
        *self.shader().frame.insert(address.seen_as(Kind::Pointer))
    }

    /// The low or the high half of the frame's address.
    pub(super) fn half_of_frame(&self, half: u64) -> Scalar {
        let index = offset_of!(Frame, address) as u64 / 4 + half;
        self.load_word(Space::Frame, self.constant(INT, index))
    }

    pub(in super::super) fn shader_element(
        &self,
        start: Scalar,
        index: Scalar,
        size: u64,
    ) -> Scalar {
        let bytes = self.mul(index, self.constant(WORD, size));
        let address = self.add(self.as_int(start), bytes).seen_as(Kind::Pointer);
        if ![start.id, bytes.id].contains(&address.id) && self.known(address).is_none() {
            self.shader().steps.insert(address.id, (start, index, size));
        }
        address
    }

    /// The index of `address` in an array of elements of `size` bytes.
    ///
    /// Steps of whole elements are added after the division, so that a driver sees which accesses are neighbours.
    fn index_in(&self, space: Space, mut address: Scalar, size: u64) -> Scalar {
        let (mut whole, int) = (Vec::new(), |it| self.resize(it, 32, false));
        let step_to = |address: Scalar| self.shader().steps.get(&address.id).copied();
        while let Some((start, index, step)) = step_to(address) {
            let (index, step) = match self.known(index) {
                Some(index) => (self.like(address, 1), index.wrapping_mul(step)),
                None => (index, step),
            };
            if !step.is_multiple_of(size) {
                break;
            }
            whole.push(self.mul(int(self.as_int(index)), self.constant(INT, step / size)));
            address = start;
        }
        let offset = match space {
            Space::Frame if self.shader().frame == Some(address) => self.constant(INT, 0),
            Space::Frame => self.sub(int(self.as_int(address)), self.half_of_frame(0)),
            _ => int(self.as_int(address)),
        };
        // The start may be before the array's, if later steps come back.
        let first = match self.known(offset) {
            Some(known) => self.like(offset, (known as i32 >> size.ilog2()) as u64),
            None => self.ashr(offset, self.like(offset, size.ilog2().into())),
        };
        (whole.into_iter().rev()).fold(first, |sum, it| self.add(sum, it))
    }

    /// A block whose only member is `member`.
    fn block_of(&self, member: Word) -> Word {
        let builder = &mut *self.builder();
        let block = builder.type_struct([member]);
        builder.decorate(block, Decoration::Block, []);
        builder.member_decorate(block, 0, Decoration::Offset, [Operand::LiteralBit32(0)]);
        block
    }

    /// A variable that is a block of `len` elements of `size` bytes.
    fn laid_out(&self, element: Word, size: u32, len: Word, class: StorageClass) -> Word {
        let array = self.builder().type_array(element, len);
        let stride = [Operand::LiteralBit32(size)];
        (self.builder()).decorate(array, Decoration::ArrayStride, stride);
        self.declare_variable(self.block_of(array), class)
    }

    fn uniform(&self) -> Word {
        self.global(Global::Uniform, || {
            let len = self.constant(INT, UNIFORM_SIZE as u64 / 16).id;
            let variable = self.laid_out(self.vector(4), 16, len, StorageClass::Uniform);
            for decoration in [Decoration::DescriptorSet, Decoration::Binding] {
                (self.builder()).decorate(variable, decoration, [Operand::LiteralBit32(0)]);
            }
            variable
        })
    }

    /// The type that memory has where a `kind` is loaded or stored.
    fn stored(&self, kind: Kind) -> Word {
        match kind {
            QUAD => self.vector(4),
            _ => self.ty(kind),
        }
    }

    fn pointer_in(&self, kind: Kind, class: StorageClass) -> Word {
        self.global(Global::Pointer(kind, class), || {
            let pointee = self.stored(kind);
            self.builder().type_pointer(None, class, pointee)
        })
    }

    /// All of local memory, as an array of `kind`.
    fn local_array(&self, kind: Kind) -> Word {
        self.global(Global::Local(kind), || {
            if !self.has(Capability::WorkgroupMemoryExplicitLayoutKHR) {
                (self.builder()).extension("SPV_KHR_workgroup_memory_explicit_layout");
                self.require(Capability::WorkgroupMemoryExplicitLayoutKHR);
                self.require(Capability::WorkgroupMemoryExplicitLayout8BitAccessKHR);
                self.require(Capability::WorkgroupMemoryExplicitLayout16BitAccessKHR);
            }
            let size = kind.bits() / 8;
            let division = vec![
                Operand::LiteralSpecConstantOpInteger(Op::UDiv),
                self.setting(Setting::LocalBytes).into(),
                self.constant(INT, size.into()).into(),
            ];
            let len = self.declare_value(Op::SpecConstantOp, self.ty(INT), division);
            let variable = self.laid_out(self.stored(kind), size, len, StorageClass::Workgroup);
            self.builder().decorate(variable, Decoration::Aliased, []);
            variable
        })
    }

    fn chain(&self, kind: Kind, class: StorageClass, base: Word, path: &[Scalar]) -> Operand {
        let operands = [Operand::IdRef(base)].into_iter();
        let operands = operands.chain(path.iter().map(|&it| it.into())).collect();
        let ty = self.pointer_in(kind, class);
        Operand::IdRef(self.typed(Op::AccessChain, ty, operands))
    }

    /// A pointer to a `kind` in global or local memory.
    pub(super) fn typed_pointer(&self, space: Space, kind: Kind, access: Access) -> Operand {
        let (zero, global) = (self.constant(INT, 0), StorageClass::PhysicalStorageBuffer);
        let convert = |ty| self.typed(Op::ConvertUToPtr, ty, vec![access.address.into()]);
        match space {
            Space::Local => {
                let index = self.index_in(space, access.address, (kind.bits() / 8).into());
                let array = self.local_array(kind);
                self.chain(kind, StorageClass::Workgroup, array, &[zero, index])
            }
            _ if access.reach.is_fixed => {
                let pointer = self.global(Global::ReadOnly(kind), || {
                    let (block, builder) = (self.block_of(self.stored(kind)), &mut *self.builder());
                    builder.member_decorate(block, 0, Decoration::NonWritable, []);
                    builder.type_pointer(None, global, block)
                });
                self.chain(kind, global, convert(pointer), &[zero])
            }
            _ => Operand::IdRef(convert(self.pointer_in(kind, global))),
        }
    }

    /// A pointer to a word of the frame, or of a work-item's array.
    fn word_at(&self, space: Space, index: Scalar) -> Operand {
        if let Space::Own(array) = space {
            return self.chain(INT, array.class, array.variable, &[index]);
        }
        let path = match self.known(index) {
            Some(index) => [0, index / 4, index % 4].map(|it| self.constant(INT, it)),
            None => [
                self.like(index, 0),
                self.lshr_by(index, 2),
                self.and(index, self.like(index, 3)),
            ],
        };
        self.chain(INT, StorageClass::Uniform, self.uniform(), &path)
    }

    fn load_word(&self, space: Space, index: Scalar) -> Scalar {
        let loaded = self.instruction(Op::Load, INT, vec![self.word_at(space, index)]);
        match space {
            Space::Frame => self.unless_fixed(index, loaded),
            _ => loaded,
        }
    }

    /// The index of the word that holds `bits` bits at `address`, and their place in it.
    fn word_and_place(&self, space: Space, address: Scalar, bits: u32) -> (Scalar, Scalar) {
        if bits >= 32 {
            return (self.index_in(space, address, 4), self.constant(INT, 0));
        }
        let byte = self.index_in(space, address, 1);
        let place = self.shl_by(self.and(byte, self.like(byte, 3)), 3);
        (self.lshr_by(byte, 2), place)
    }

    /// Writes `each` for every space that `access` may be in, under a test of its tag.
    pub(super) fn in_each_space(
        &self,
        access: Access,
        each: impl Fn(Space) -> Vec<Scalar>,
    ) -> Vec<Scalar> {
        self.in_one_of(&access.reach.spaces(), access.address, &each)
    }

    fn in_one_of(
        &self,
        spaces: &[Space],
        address: Scalar,
        each: &dyn Fn(Space) -> Vec<Scalar>,
    ) -> Vec<Scalar> {
        match *spaces {
            [first, _, ..] => self.either(
                self.is_in(first, address),
                || each(first),
                || self.in_one_of(&spaces[1..], address, each),
            ),
            _ => each(spaces[0]),
        }
    }

    fn is_in(&self, space: Space, address: Scalar) -> Scalar {
        let tag = match space {
            Space::Own(array) => array.tag,
            _ => LOCAL_TAG,
        };
        let high = self.field(self.as_int(address), 32, 32);
        self.equal(high, self.like(high, tag.into()))
    }

    /// Whether an address is in a work-item's own memory.
    pub(in super::super) fn is_own(&self, access: Access) -> Scalar {
        let test = |array| self.is_in(Space::Own(array), access.address);
        (access.reach.own).map_or_else(|| self.constant(Kind::Int(1), 0), test)
    }

    pub(super) fn flags(
        &self,
        space: Space,
        access: Access,
        mut flags: MemoryAccess,
    ) -> Vec<Operand> {
        flags.set(MemoryAccess::NON_PRIVATE_POINTER, !access.reach.is_fixed);
        flags.set(MemoryAccess::VOLATILE, access.is_volatile);
        flags.set(MemoryAccess::ALIGNED, space == Space::Global);
        let alignment = Operand::LiteralBit32(access.alignment.min(16) as u32);
        let mut operands = vec![flags.into()];
        operands.extend((space == Space::Global).then_some(alignment));
        operands
    }

    /// The parts of a `kind` that are each aligned to their size, if it is not one.
    fn parts(&self, kind: Kind, access: Access) -> Option<(Kind, Vec<Access>)> {
        let size = u64::from(kind.bits() / 8);
        let offsets = (0..size).step_by(access.alignment as usize);
        (access.alignment < size).then(|| {
            let parts = offsets.map(|offset| self.further(access, offset));
            (Kind::Int(8 * access.alignment as u32), parts.collect())
        })
    }

    pub(in super::super) fn shader_load(&self, kind: Kind, access: Access) -> Scalar {
        let int = Kind::Int(kind.bits());
        let loaded = self.in_each_space(access, |space| {
            vec![match self.parts(kind, access) {
                Some((part, all)) => self.join(&Vec::from_iter(
                    all.into_iter().map(|it| self.load_from(space, part, it)),
                )),
                None => self.load_from(space, int, access),
            }]
        });
        self.reinterpret(loaded[0], kind)
    }

    /// Loads four 32-bit words, which are aligned to their total size.
    pub(in super::super) fn load_quad(&self, access: Access) -> Vec<Scalar> {
        self.in_each_space(access, |space| {
            if !matches!(space, Space::Global | Space::Local) {
                let word = |at| self.load_from(space, INT, self.further(access, at));
                return [0, 4, 8, 12].map(word).into();
            }
            let all = self.load_whole(space, QUAD, access);
            (0..4).map(|index| self.component(all, index)).collect()
        })
    }

    /// Stores four such words.
    pub(in super::super) fn store_quad(&self, words: &[Scalar], mut access: Access) {
        access.reach.frame = false;
        self.in_each_space(access, |space| {
            if matches!(space, Space::Global | Space::Local) {
                let parts = words.iter().map(|&it| it.into()).collect();
                let all = self.typed(Op::CompositeConstruct, self.stored(QUAD), parts);
                self.store_whole(space, QUAD, all, access);
            } else {
                for (at, &word) in (0..).step_by(4).zip(words) {
                    self.store_in(space, word, self.further(access, at));
                }
            }
            Vec::new()
        });
    }

    /// One load from global or local memory.
    fn load_whole(&self, space: Space, kind: Kind, access: Access) -> Word {
        let mut operands = vec![self.typed_pointer(space, kind, self.hidden(kind, access))];
        operands.extend(self.flags(space, access, MemoryAccess::NONE));
        self.typed(Op::Load, self.stored(kind), operands)
    }

    /// One store there.
    fn store_whole(&self, space: Space, kind: Kind, value: Word, access: Access) {
        let mut operands = vec![
            self.typed_pointer(space, kind, access),
            Operand::IdRef(value),
        ];
        operands.extend(self.flags(space, access, MemoryAccess::NONE));
        self.statement(Op::Store, operands);
    }

    fn load_from(&self, space: Space, kind: Kind, access: Access) -> Scalar {
        if matches!(space, Space::Global | Space::Local) {
            let id = self.load_whole(space, kind, access);
            return Scalar { kind, id };
        }
        let (index, place) = self.word_and_place(space, access.address, kind.bits());
        let low = self.load_word(space, index);
        match kind {
            WORD => {
                let high = self.load_word(space, self.add(index, self.like(index, 1)));
                self.join(&[low, high])
            }
            _ => self.resize(self.lshr(low, place), kind.bits(), false),
        }
    }

    pub(in super::super) fn shader_store(&self, value: Scalar, mut access: Access) {
        // Nothing writes to the frame.
        access.reach.frame = false;
        let value = self.as_int(value);
        self.in_each_space(access, |space| {
            match self.parts(value.kind, access) {
                Some((part, all)) => (self.regroup(&[value], part).into_iter().zip(all))
                    .for_each(|(value, access)| self.store_in(space, value, access)),
                None => self.store_in(space, value, access),
            }
            Vec::new()
        });
    }

    fn store_in(&self, space: Space, value: Scalar, access: Access) {
        if matches!(space, Space::Global | Space::Local) {
            return self.store_whole(space, value.kind, value.id, access);
        }
        let (index, place) = self.word_and_place(space, access.address, value.bits());
        let words = match value.bits() {
            32.. => self.regroup(&[value], INT),
            bits => {
                let placed = |it| self.shl(self.resize(it, 32, false), place);
                let others = self.not(placed(self.ones(bits)));
                vec![self.or(
                    self.and(self.load_word(space, index), others),
                    placed(value),
                )]
            }
        };
        for (offset, word) in (0..).zip(words) {
            let pointer = self.word_at(space, self.add(index, self.like(index, offset)));
            self.statement(Op::Store, vec![pointer, word.into()]);
        }
    }

    /// Sets `size` bytes to what `word` gives for each offset and kind, from the last if it goes `backwards`. The size is
    /// a multiple of `factor`.
    pub fn store_in_loop(
        &self,
        to: Access,
        size: Scalar,
        factor: u64,
        backwards: Scalar,
        word: impl Fn(&dyn Fn(Access) -> Access, Kind) -> Scalar,
    ) {
        // Words are used only where they make up the whole, so that one loop serves either way.
        let whole = factor | to.alignment | 8;
        let unit = 1 << whole.trailing_zeros();
        let count = self.lshr_by(size, whole.trailing_zeros());
        let (done, one) = (self.slot(&[WORD]), self.constant(WORD, 1));
        let [test, round, after] = [(); 3].map(|()| self.label());
        self.set(&done, &[self.like(one, 0)]);
        self.jump(test);
        self.begin(test);
        let first = self.get(&done)[0];
        self.branch(self.compare(LLVMIntULT, first, count), round, after);
        self.begin(round);
        let next = self.add(first, one);
        let index = self.select(backwards, self.sub(count, next), first);
        let at = |access: Access| Access {
            address: self.element(access.address, index, unit),
            alignment: unit,
            ..access
        };
        self.store(word(&at, Kind::Int(8 * unit as u32)), at(to));
        self.set(&done, &[next]);
        self.jump(test);
        self.begin(after);
    }
}

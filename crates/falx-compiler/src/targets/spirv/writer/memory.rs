//! Addresses, loads and stores.

use std::ops::Range;

use rspirv::dr::Operand;
use rspirv::spirv::{Decoration, MemoryAccess, Op, StorageClass, Word};

use super::{BYTE, INT, Kind, Reach, Scalar, WORD, Writer};

/// How memory is reached.
#[derive(Clone, Copy)]
pub struct Access {
    pub address: Scalar,
    pub alignment: u64,
    pub is_volatile: bool,
    /// Only a shader needs to know this.
    pub reach: Reach,
}

impl Access {
    pub fn new(address: Scalar, alignment: u64) -> Self {
        Self {
            address,
            alignment,
            is_volatile: false,
            reach: Reach::default(),
        }
    }

    pub fn within(self, reach: Reach) -> Self {
        Self { reach, ..self }
    }

    fn operands(self) -> [Operand; 2] {
        let mut flags = MemoryAccess::ALIGNED;
        flags.set(MemoryAccess::VOLATILE, self.is_volatile);
        [flags.into(), Operand::LiteralBit32(self.alignment as u32)]
    }
}

/// The offsets and widths, in bytes, of the fewest machine words that make up `size` bytes.
fn words(size: u64) -> impl Iterator<Item = (u64, u32)> {
    let at =
        move |offset: u64| (offset < size).then(|| (offset, 1 << (size - offset).min(8).ilog2()));
    std::iter::successors(at(0), move |&(offset, width)| at(offset + u64::from(width)))
}

/// Whether SPIR-V can load and store `kind` as it is.
fn is_plain(kind: Kind) -> bool {
    kind.bits() >= 8 && kind == kind.container()
}

impl Writer {
    /// Memory of the running function's own.
    pub fn reserve(&self, size: u64, alignment: u64) -> Scalar {
        let unit = alignment.min(8);
        let (element, len) = (
            self.ty(Kind::Int(8 * unit as u32)),
            self.constant(WORD, size.div_ceil(unit).max(1)),
        );
        let array = self.builder().type_array(element, len.id);
        let pointer = self
            .builder()
            .type_pointer(None, StorageClass::Function, array);
        let variable = self.variable(pointer);
        self.builder().decorate(
            variable,
            Decoration::Alignment,
            [Operand::LiteralBit32(alignment as u32)],
        );
        let bytes = self.type_in(BYTE, Some(StorageClass::Function));
        let start = self.typed(Op::Bitcast, bytes, vec![Operand::IdRef(variable)]);
        self.instruction(
            Op::PtrCastToGeneric,
            Kind::Pointer,
            vec![Operand::IdRef(start)],
        )
    }

    /// The address `index` elements of `size` bytes from `start`.
    pub fn element(&self, start: Scalar, index: Scalar, size: u64) -> Scalar {
        if self.is_shader() {
            return self.shader_element(start, index, size);
        }
        // Intel's CPU runtime sees that neighbours are adjacent only through a type of that size.
        if matches!(size, 2 | 4 | 8) && self.known(index).is_none() {
            let kind = Kind::Int(8 * size as u32);
            let ty = self.type_in(kind, Some(StorageClass::Generic));
            let operands = vec![self.pointer_to(kind, start), index.into()];
            let address = Operand::IdRef(self.typed(Op::PtrAccessChain, ty, operands));
            return self.instruction(Op::Bitcast, Kind::Pointer, vec![address]);
        }
        let bytes = self.mul(index, self.constant(WORD, size));
        match self.known(bytes) {
            Some(0) => start,
            _ => self.op(Op::PtrAccessChain, Kind::Pointer, &[start, bytes]),
        }
    }

    pub fn offset(&self, start: Scalar, bytes: u64) -> Scalar {
        self.element(start, self.constant(WORD, bytes), 1)
    }

    /// The same access, some bytes on.
    pub fn further(&self, access: Access, bytes: u64) -> Access {
        Access {
            address: self.offset(access.address, bytes),
            alignment: 1 << (access.alignment | bytes).trailing_zeros(),
            ..access
        }
    }

    /// `address`, with the bits that `mask` lacks cleared.
    pub fn mask_address(&self, address: Scalar, mask: Scalar) -> Scalar {
        let number = self.as_int(address);
        if self.is_shader() {
            return self.and(number, mask).seen_as(Kind::Pointer);
        }
        self.element(address, self.sub(self.and(number, mask), number), 1)
    }

    /// `address` as a pointer to `kind`.
    pub(super) fn pointer_to(&self, kind: Kind, address: Scalar) -> Operand {
        let ty: Word = self.type_in(kind, Some(StorageClass::Generic));
        match kind {
            BYTE => address.into(),
            _ => Operand::IdRef(self.typed(Op::Bitcast, ty, vec![address.into()])),
        }
    }

    pub fn load(&self, kind: Kind, access: Access) -> Scalar {
        if is_plain(kind) && self.is_shader() {
            return self.shader_load(kind, access);
        } else if is_plain(kind) {
            let mut operands = vec![self.pointer_to(kind, access.address)];
            operands.extend(access.operands());
            return self.instruction(Op::Load, kind, operands);
        }
        let parts = self.load_bytes(kind.bits().div_ceil(8).into(), access);
        self.resize(self.join(&parts), kind.bits(), false)
    }

    /// Cuts `count` neighbouring lanes into the runs that one instruction can reach. Gives the access and the lanes of each.
    fn runs(&self, lane: Kind, count: usize, access: Access) -> Vec<(Access, Range<usize>)> {
        let size = lane.bits() as usize / 8;
        let widest = if self.is_shader() { 16 } else { size };
        let (mut runs, mut done) = (Vec::new(), 0);
        while done < count {
            let access = self.further(access, (done * size) as u64);
            let bytes = widest
                .min(access.alignment as usize)
                .min((count - done) * size);
            let end = done + ((1 << bytes.ilog2()) / size).max(1);
            runs.push((access, done..end));
            done = end;
        }
        runs
    }

    /// Loads neighbouring lanes, each of 1, 2, 4 or 8 bytes.
    pub fn load_lanes(&self, lane: Kind, count: usize, access: Access) -> Vec<Scalar> {
        let load = |(access, run): (Access, Range<usize>)| match run.len() as u32 * lane.bits() {
            _ if run.len() == 1 => vec![self.load(lane, access)],
            128 => self.regroup(&self.load_quad(access), lane),
            bits => self.regroup(&[self.load(Kind::Int(bits), access)], lane),
        };
        self.runs(lane, count, access)
            .into_iter()
            .flat_map(load)
            .collect()
    }

    /// Stores such lanes.
    pub fn store_lanes(&self, lanes: &[Scalar], access: Access) {
        for (access, run) in self.runs(lanes[0].kind, lanes.len(), access) {
            match &lanes[run] {
                &[only] => self.store(only, access),
                run if run.len() as u32 * run[0].bits() == 128 => {
                    self.store_quad(&self.regroup(run, INT), access)
                }
                run => self.store(self.join(run), access),
            }
        }
    }

    /// Loads `size` bytes as machine words.
    pub fn load_bytes(&self, size: u64, access: Access) -> Vec<Scalar> {
        let load = |(offset, width)| self.load(Kind::Int(8 * width), self.further(access, offset));
        words(size).map(load).collect()
    }

    /// Stores `size` bytes, asking `word` for each machine word by its offset and kind.
    pub fn store_bytes(&self, size: u64, access: Access, word: impl Fn(u64, Kind) -> Scalar) {
        for (offset, width) in words(size) {
            self.store(
                word(offset, Kind::Int(8 * width)),
                self.further(access, offset),
            );
        }
    }

    pub fn store(&self, value: Scalar, access: Access) {
        if is_plain(value.kind) && self.is_shader() {
            return self.shader_store(value, access);
        } else if is_plain(value.kind) {
            let mut operands = vec![self.pointer_to(value.kind, access.address), value.into()];
            operands.extend(access.operands());
            return self.statement(Op::Store, operands);
        }
        let word = |offset, kind: Kind| self.field(value, 8 * offset as u32, kind.bits());
        self.store_bytes(value.bits().div_ceil(8).into(), access, word);
    }

    /// Copies between blocks that do not overlap.
    pub fn copy(&self, to: Access, from: Access, size: Scalar) {
        let alignment = to.alignment.min(from.alignment);
        let mut operands = vec![to.address.into(), from.address.into(), size.into()];
        operands.extend(Access { alignment, ..to }.operands());
        self.statement(Op::CopyMemorySized, operands);
    }
}

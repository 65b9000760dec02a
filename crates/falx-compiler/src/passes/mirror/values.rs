//! Giving a pointer the value that it must have wherever its origin is not seen.
//!
//! One of the device's own gets its tag. The address of a constant becomes that of the host's copy, and
//! that of a function or a static becomes the host's.

use falx_image::constants::Constants;
use falx_image::mirror::{Import, ImportKind, Preamble, TAG};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::Functions;
use super::accesses::dereferenced;
use crate::analysis::accessors::is_marker;
use crate::analysis::provenance::{Provenance, is_imported, without_steps};
use crate::legalize::constants::Pool;
use crate::library::{self, item, mirror};
use crate::llvm::{Builder, Module, Opcode, Result, Value};
use crate::symbols::stem;

fn has_address(constant: Value<'_>) -> bool {
    constant.is_variable() || constant.is_compound() && constant.operands().any(has_address)
}

struct Converter<'a, 'c> {
    module: &'a Module<'c>,
    provenance: &'a Provenance<'c>,
    pool: Pool<'c>,
    /// The word of the pool that has each import's address.
    words: FxHashMap<Value<'c>, u64>,
}

/// Converts the operands that need it, and returns the kernel's constants and what they import.
pub fn convert<'c>(
    module: &Module<'c>,
    provenance: &Provenance<'c>,
    functions: &Functions,
) -> Result<(Constants, Vec<Import>)> {
    let mut converter = Converter {
        module,
        provenance,
        pool: Pool::importing(is_imported),
        words: FxHashMap::default(),
    };
    converter.pool.add(&[0; size_of::<Preamble>() / 8]);
    let arguments = library::item(module)?.parameter(item::ARGUMENTS);
    for instruction in Vec::from_iter(provenance.functions.iter().flat_map(|it| it.instructions()))
    {
        if is_marker(instruction) {
            converter.untag_marked(instruction, arguments);
        } else {
            converter.convert_operands(instruction)?;
        }
    }
    for call in module.calls_to(mirror::ON_DEVICE) {
        let builder = module.context.before(call);
        let pointer = builder.convert(Opcode::LLVMIntToPtr, call.operand(0), call.ty());
        call.replace(converter.untagged(&builder, pointer));
    }
    for call in [mirror::FROZEN, mirror::THAWED]
        .into_iter()
        .flat_map(|it| module.calls_to(it))
    {
        let builder = module.context.before(call);
        call.replace(builder.convert(Opcode::LLVMIntToPtr, call.operand(0), call.ty()));
    }
    converter.finish(functions)
}

impl<'c> Converter<'_, 'c> {
    /// A marker is given an address on the device. One that has been through memory may have its tag.
    fn untag_marked(&self, marker: Value<'c>, arguments: Value<'c>) {
        let start = marker.operand(0);
        let is_argument =
            start.is(Opcode::LLVMLoad) && without_steps(start.operand(0)) == arguments;
        if !is_argument && !self.provenance.is_own(start) {
            marker.set_operand(0, self.untagged(&self.module.context.before(marker), start));
        }
    }

    /// As [`falx_image::mirror::is_tagged`] tests it.
    fn untagged(&self, builder: &Builder<'c>, pointer: Value<'c>) -> Value<'c> {
        let word = self.module.context.int(64);
        let address = builder.pointer_to_int(pointer, word);
        let doubled = builder.operate(Opcode::LLVMShl, address, word.constant(1));
        let tag = builder.operate(
            Opcode::LLVMAnd,
            builder.xor(address, doubled),
            word.constant(TAG as u64),
        );
        let untagged = builder.operate(Opcode::LLVMSub, address, tag);
        builder.convert(Opcode::LLVMIntToPtr, untagged, pointer.ty())
    }

    fn convert_operands(&mut self, instruction: Value<'c>) -> Result<()> {
        let context = self.module.context;
        let used = dereferenced(self.module, self.provenance, instruction);
        // A phi has one value for each block, however many edges come from it.
        let mut by_block = FxHashMap::default();
        for (index, operand) in Vec::from_iter(instruction.operands().enumerate()) {
            let is_own = operand.ty().is_pointer() && self.provenance.is_own(operand);
            if !is_own && !has_address(operand)
                || used.iter().any(|it| it.0 == index)
                || self.takes_own(instruction, index, is_own)
            {
                continue;
            }
            let place = match instruction.is(Opcode::LLVMPHI) {
                true => instruction.incoming()[index].1.terminator(),
                false => instruction,
            };
            let converted = match by_block.get(&(place, operand)) {
                Some(&converted) => converted,
                None if is_own => self.tagged(&context.before(place), operand),
                None => self.on_host(&context.before(place), operand)?,
            };
            by_block.insert((place, operand), converted);
            instruction.set_operand(index, converted);
        }
        Ok(())
    }

    /// Whether an instruction takes its operand at `index` as an address on the device.
    fn takes_own(&self, instruction: Value<'c>, index: usize, is_own: bool) -> bool {
        let provenance = self.provenance;
        match instruction.opcode() {
            Some(Opcode::LLVMGetElementPtr | Opcode::LLVMPHI | Opcode::LLVMSelect) => {
                provenance.is_own(instruction)
            }
            Some(Opcode::LLVMICmp) => {
                (instruction.operands()).all(|it| provenance.is_own(it) || it.is_blank())
            }
            Some(Opcode::LLVMCall) if provenance.functions.contains(&instruction.callee()) => {
                index < instruction.arguments().len()
                    && provenance.is_own(instruction.callee().parameter(index))
            }
            Some(Opcode::LLVMCall) => {
                let hints = ["llvm.lifetime.", "llvm.assume", "llvm.invariant."];
                is_own
                    && hints
                        .iter()
                        .any(|it| instruction.callee().name().starts_with(it))
            }
            _ => false,
        }
    }

    /// The sum goes through an integer, so that nothing takes it for a step within the same memory.
    fn tagged(&self, builder: &Builder<'c>, pointer: Value<'c>) -> Value<'c> {
        let word = self.module.context.int(64);
        let address = builder.freeze(builder.pointer_to_int(pointer, word));
        let tagged = builder.operate(Opcode::LLVMAdd, address, word.constant(TAG as u64));
        builder.convert(Opcode::LLVMIntToPtr, tagged, pointer.ty())
    }

    /// What a constant that holds addresses is on the host.
    fn on_host(&mut self, builder: &Builder<'c>, constant: Value<'c>) -> Result<Value<'c>> {
        let (module, word) = (self.module, self.module.context.int(64));
        let call =
            |name, arguments: &[Value<'c>]| library::call(module, builder, (name, word), arguments);
        let pointer = |base, offset: u64| {
            let address = builder.operate(Opcode::LLVMAdd, base, word.constant(offset));
            builder.convert(Opcode::LLVMIntToPtr, address, module.context.pointer())
        };
        let (base, offset) = constant.base_and_offset();
        if base.is_variable() && is_imported(base) {
            let at = *self.words.entry(base).or_insert_with(|| {
                let at = self.pool.add(&[0]);
                self.pool.imports.push((base, at as usize));
                at
            });
            return Ok(pointer(
                call(mirror::CONSTANT, &[word.constant(at)]),
                offset,
            ));
        }
        if base.is_variable() && !self.provenance.is_own(base) {
            let at = self.pool.offset_of(module, base)?;
            return Ok(pointer(
                call(mirror::CONSTANTS, &[]),
                at.wrapping_add(offset),
            ));
        }
        if base.is_variable() {
            return Ok(self.tagged(builder, constant));
        }
        let mut parts = Vec::new();
        for part in constant.operands() {
            parts.push(if has_address(part) {
                self.on_host(builder, part)?
            } else {
                part
            });
        }
        builder.rebuild(constant, &parts)
    }

    /// Adds a stand-in for each import, which may import more.
    fn finish(mut self, functions: &Functions) -> Result<(Constants, Vec<Import>)> {
        let mut imports: IndexMap<Value<'c>, Import> = IndexMap::new();
        let callees = functions
            .symbols()
            .map(|it| library::host_function(self.module, it));
        let mut pending = Vec::from_iter(callees.map(|it| (it, None)));
        loop {
            pending.extend(
                self.pool
                    .imports
                    .drain(..)
                    .map(|(it, word)| (it, Some(word))),
            );
            let Some((variable, word)) = pending.pop() else {
                return Ok((self.pool.constants, imports.into_values().collect()));
            };
            if !imports.contains_key(&variable) {
                imports.insert(variable, self.import(variable, functions)?);
            }
            imports[&variable].words.extend(word);
        }
    }

    fn import(&mut self, variable: Value<'c>, functions: &Functions) -> Result<Import> {
        let name = variable.name();
        let (symbol, kind, stand_in) = match name.strip_prefix(mirror::FUNCTION) {
            Some(symbol) => (symbol, functions.kind(symbol), self.pool.add(&[0])),
            None => {
                let size = self.module.size_of(variable.value_type()) as usize;
                let (name, kind) = match name.strip_prefix(mirror::STATIC) {
                    Some(name) => (name, ImportKind::Static(size)),
                    None => (name, ImportKind::Constant),
                };
                (
                    stem(name),
                    kind,
                    self.pool.offset_of(self.module, variable)?,
                )
            }
        };
        Ok(Import {
            symbol: symbol.to_owned(),
            kind,
            words: Vec::new(),
            stand_in: stand_in as usize,
        })
    }
}

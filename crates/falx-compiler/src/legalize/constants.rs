//! Constant data, as one block that the host relocates.
//!
//! SPIR-V needs this because a generic pointer cannot point at OpenCL's constant memory, and global
//! variables are optional. A mirrored kernel needs it so that its literals have addresses on the host.

use falx_image::constants::Constants;
use rustc_hash::FxHashMap;

use crate::llvm::{Error, Module, Opcode, Result, Value};

#[derive(Default)]
pub struct Pool<'c> {
    pub constants: Constants,
    offsets: FxHashMap<Value<'c>, u64>,
    /// Picks the variables whose addresses only the runtime knows.
    is_imported: Option<fn(Value<'_>) -> bool>,
    /// The words that such a variable's address has to be added to.
    pub imports: Vec<(Value<'c>, usize)>,
}

impl<'c> Pool<'c> {
    /// An empty block that leaves the addresses of some variables to the runtime.
    pub fn importing(is_imported: fn(Value<'_>) -> bool) -> Self {
        Self {
            is_imported: Some(is_imported),
            ..Self::default()
        }
    }

    /// Where a variable is in the block. The first call adds it, and all that it points at.
    pub fn offset_of(&mut self, module: &Module<'c>, variable: Value<'c>) -> Result<u64> {
        if let Some(&offset) = self.offsets.get(&variable) {
            return Ok(offset);
        }
        let contents = (variable.initializer())
            .ok_or_else(|| Error(format!("`{}` has no contents", variable.name())))?;
        let Constants {
            bytes, alignment, ..
        } = &mut self.constants;
        // Without a stated alignment, a variable has that of its type.
        let wanted = Some(variable.alignment() as usize)
            .filter(|&it| it > 0)
            .unwrap_or(16);
        *alignment = wanted.max(*alignment);
        let offset = bytes.len().next_multiple_of(wanted);
        bytes.resize(offset + module.size_of(contents.ty()).max(1) as usize, 0);
        self.offsets.insert(variable, offset as u64);
        self.write(module, contents, offset)?;
        Ok(offset as u64)
    }

    /// Adds words that no variable holds, and returns where they are.
    pub fn add(&mut self, words: &[u64]) -> u64 {
        let Constants {
            bytes, alignment, ..
        } = &mut self.constants;
        let offset = bytes.len().next_multiple_of(8);
        *alignment = 8.max(*alignment);
        bytes.resize(offset, 0);
        bytes.extend(words.iter().flat_map(|word| word.to_le_bytes()));
        offset as u64
    }

    fn write(&mut self, module: &Module<'c>, constant: Value<'c>, at: usize) -> Result<()> {
        let ty = constant.ty();
        if constant.is_blank() {
            return Ok(());
        }
        let bytes = if let Some(bytes) = constant.as_bytes() {
            bytes.to_vec()
        } else if module.member(ty, 0).is_some() {
            let members = (0..)
                .map_while(|index| Some((constant.member(index)?, module.member(ty, index)?.1)));
            for (member, offset) in members {
                self.write(module, member, at + offset as usize)?;
            }
            return Ok(());
        } else {
            let words = match module.words_of(constant) {
                Some(words) => words,
                None => vec![self.address(module, constant, at)?],
            };
            words
                .into_iter()
                .flat_map(u64::to_le_bytes)
                .take(module.size_of(ty) as usize)
                .collect()
        };
        self.constants.bytes[at..][..bytes.len()].copy_from_slice(&bytes);
        Ok(())
    }

    /// What to store for an address that is kept `at` this offset.
    fn address(&mut self, module: &Module<'c>, constant: Value<'c>, at: usize) -> Result<u64> {
        let (base, offset) = constant.base_and_offset();
        let base = match base.opcode() {
            Some(Opcode::LLVMIntToPtr | Opcode::LLVMPtrToInt) => {
                self.address(module, base.operand(0), at)?
            }
            _ if base.is_variable() && self.is_imported.is_some_and(|picks| picks(base)) => {
                self.imports.push((base, at));
                0
            }
            _ if base.is_variable() => {
                self.constants.addresses.push(at);
                self.offset_of(module, base)?
            }
            _ if base.is_blank() => 0,
            _ => base
                .as_int()
                .ok_or_else(|| Error("it has a constant that is computed from addresses".into()))?,
        };
        Ok(base.wrapping_add(offset))
    }
}

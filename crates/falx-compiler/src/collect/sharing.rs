//! What a mirrored kernel does in place of code that would be wrong on a copy of the host's memory.
//!
//! rustc has often inlined that code, so it is known by the functions in its debug location. Code that
//! is not recognized keeps its atomic operation, which then fails on the host's memory.

use super::Collector;
use crate::library::{self, mirror};
use crate::llvm::{Builder, Opcode, Result, Value};
use crate::symbols::{demangle, stem};
use crate::toolchain::assumptions::{self, Role};

/// What an instruction does with its first operand.
#[derive(Clone, Copy)]
pub(super) enum Sharing {
    Increment,
    Decrement,
    Destroy,
    IsComplete,
    /// It turns an address into a pointer, in the library's function with this path.
    Point(&'static str),
}

impl<'c> Collector<'_, 'c> {
    /// What `instruction`, which is in one of the program's functions, is to be replaced for.
    pub(super) fn sharing(&mut self, instruction: Value<'c>) -> Result<Option<Sharing>> {
        if instruction.is(Opcode::LLVMIntToPtr) {
            let frames = Vec::from_iter(self.frames(instruction).take(1));
            let is_in = |name: &&str| frames.iter().any(|it| it.starts_with(name));
            return Ok(mirror::POINTERS.into_iter().find(is_in).map(Sharing::Point));
        }
        // std's own code is already optimized, and its functions may have other signatures.
        let function = instruction.block().function();
        if self.symbols.home(function).is_none_or(|it| it.is_standard) {
            return Ok(None);
        }
        if self.calls(instruction, Role::Destroy) {
            return Ok(Some(Sharing::Destroy));
        }
        let is_atomic = instruction.address().is_some() && instruction.is_atomic()
            || self.calls(instruction, Role::Atomics) && instruction.operand(0).ty().is_pointer();
        if !is_atomic || instruction.ty().int_bits().is_none() {
            return Ok(None);
        }
        let owner = (self.frames(instruction)).find(|it| !assumptions::has(Role::Atomics, it));
        Ok(match owner.and_then(|it| assumptions::roles(&it).next()) {
            Some(Role::Increment) => Some(Sharing::Increment),
            Some(Role::IsComplete) => Some(Sharing::IsComplete),
            // It says that the count was one, so the call that follows must be replaced too.
            Some(Role::Decrement) => (function.instructions().into_iter())
                .any(|it| self.calls(it, Role::Destroy))
                .then_some(Sharing::Decrement),
            _ => None,
        })
    }

    /// The paths of the functions that an instruction is written in, the innermost first.
    fn frames(&self, instruction: Value<'c>) -> impl Iterator<Item = String> + use<'c> {
        let context = self.module.context;
        let frames = instruction
            .location()
            .into_iter()
            .flat_map(|it| it.frames());
        frames.filter_map(|it| {
            Some(demangle(
                &context.symbol_of(context.subprogram_of(it.scope())?),
            ))
        })
    }

    fn calls(&mut self, instruction: Value<'c>, role: Role) -> bool {
        (instruction.is(Opcode::LLVMCall) || instruction.is(Opcode::LLVMInvoke))
            && instruction.callee().is_function()
            && assumptions::has(role, &self.symbols.path(instruction.callee()))
    }

    /// Writes what replaces `instruction`. `operand` is the counterpart of its first.
    pub(super) fn share(
        &mut self,
        sharing: Sharing,
        instruction: Value<'c>,
        operand: Value<'c>,
        builder: &Builder<'c>,
    ) -> Result<Value<'c>> {
        let no_site = self.module.context.int(64).zero();
        let (name, arguments) = match sharing {
            Sharing::Increment => (mirror::INCREMENT, vec![operand]),
            Sharing::Decrement => (mirror::DECREMENT, vec![operand]),
            Sharing::IsComplete => (mirror::ONCE, vec![operand, no_site]),
            Sharing::Point(name) => (name, vec![operand]),
            Sharing::Destroy => {
                return Ok(builder.call(self.destroy(instruction.callee())?, &[operand]));
            }
        };
        Ok(library::call(
            self.module,
            builder,
            (name, instruction.ty()),
            &arguments,
        ))
    }

    /// A function that calls `original` for an `Arc` that a kernel made, and leaves any other to the host.
    fn destroy(&mut self, original: Value<'c>) -> Result<Value<'c>> {
        let (module, context) = (self.module, self.module.context);
        let own = self.function(original, true)?;
        let definition = self.symbols.resolve(original)?.value;
        definition.materialize();
        let is_second_word = |it: &Value<'c>| {
            it.is(Opcode::LLVMLoad)
                && it.operand(0).base_and_offset() == (definition.parameter(0), 8)
        };
        let is_wide = definition.instructions().iter().any(is_second_word);

        let function = module.add_inlined("falx.destroy", own.value_type());
        let [entry, here, end] = [(); 3].map(|()| context.append_block(function));
        let (builder, arc, word) = (
            context.at_end(entry),
            function.parameter(0),
            context.int(64),
        );
        let metadata = match is_wide {
            true => builder.load(word, builder.index(word, arc, word.constant(1)), 8),
            false => word.zero(),
        };
        let on_host = library::host_function(module, stem(definition.name()));
        let arguments = [builder.load(context.pointer(), arc, 8), metadata, on_host];
        let callee = (mirror::LEAVE_TO_HOST, context.int(1));
        builder.branch(
            library::call(module, &builder, callee, &arguments),
            end,
            here,
        );
        let builder = context.at_end(here);
        let call = builder.call(own, &[arc]);
        builder.jump(end);
        context.at_end(end).finish(call);
        Ok(function)
    }

    /// The counterpart of a function whose address is taken. In a mirrored kernel its name has the host's
    /// symbol, even if a stand-in does its work, because the host may come to call that address.
    pub(super) fn address_of(&mut self, mention: Value<'c>, is_direct: bool) -> Result<Value<'c>> {
        let (copy, symbol) = (self.function(mention, is_direct)?, stem(mention.name()));
        if !self.is_mirrored || !copy.name().starts_with("falx") {
            return Ok(copy);
        }
        let (name, context) = (format!("{}{symbol}", mirror::TWIN), self.module.context);
        Ok(self.module.function(&name).unwrap_or_else(|| {
            let twin = self.module.add_inlined(&name, copy.value_type());
            let builder = context.at_end(context.append_block(twin));
            builder.finish(builder.call(copy, &twin.parameters()));
            twin
        }))
    }
}

//! Leaving the formatting of numbers to the host.
//!
//! `core::fmt` is large, slow to load and hungry for registers, and every bounds check mentions it.
//! Where a message's template and argument types can be read off the call, it is written as text and
//! raw values instead. Anything else, such as a struct's `Debug`, is formatted on the device.

use std::ops::Range;

use falx_image::message::{NO_PRECISION, Style};

use super::template::{self, ARGUMENT_SIZE, Formatter, Piece};
use crate::library;
use crate::llvm::{Builder, Module, Opcode, Value};
use crate::symbols::demangle;

enum Part<'c> {
    Text(Range<usize>),
    /// An argument's address, how to read it, and its precision.
    Value(Value<'c>, Formatter, u8),
}

pub fn defer(module: &Module<'_>) {
    for call in module.calls_to(library::WRITE) {
        // A message with no placeholders has its length where others have their arguments.
        if call.operand(2).is(Opcode::LLVMIntToPtr) {
            call.set_callee(library::declare(
                module,
                library::LITERAL,
                call.callee_type(),
            ));
        } else if let Some(parts) = parts(module, call) {
            let builder = module.context.before(call);
            for part in parts {
                write(module, &builder, call, part);
            }
            call.erase();
        }
    }
}

fn parts<'c>(module: &Module<'c>, call: Value<'c>) -> Option<Vec<Part<'c>>> {
    let template = Some(call.operand(1)).filter(|it| it.is_variable() && it.is_read_only())?;
    let pieces = template::parse(&module.bytes_of(template.initializer()?))?;
    let part = |piece| match piece {
        Piece::Text(range) => Some(Part::Text(range)),
        Piece::Placeholder {
            argument,
            precision,
        } => {
            let start = u64::from(argument) * ARGUMENT_SIZE;
            let function = stored(call, start + 8).filter(|it| it.is_function())?;
            let formatter = Formatter::parse(&demangle(function.name()))?;
            (formatter.number.is_some() || precision == NO_PRECISION).then_some(())?;
            Some(Part::Value(stored(call, start)?, formatter, precision))
        }
    };
    pieces.into_iter().map(part).collect()
}

/// The pointer last stored at `offset` in the arguments of `call`, on the one way there.
fn stored(call: Value<'_>, offset: u64) -> Option<Value<'_>> {
    let (arguments, start) = call.operand(2).base_and_offset();
    arguments.is(Opcode::LLVMAlloca).then_some(())?;
    let earlier = std::iter::successors(Some(call), |instruction| {
        instruction
            .previous()
            .or_else(|| match instruction.block().as_value().users()[..] {
                [only] => Some(only),
                _ => None,
            })
    });
    earlier
        .filter(|it| it.is(Opcode::LLVMStore))
        .find(|store| store.operand(1).base_and_offset() == (arguments, start + offset))
        .map(|store| store.operand(0))
        .filter(|value| value.ty().is_pointer())
}

fn write<'c>(module: &Module<'c>, builder: &Builder<'c>, call: Value<'c>, part: Part<'c>) {
    let context = module.context;
    let (byte, word, pointer, sink) = (
        context.int(8),
        context.int(64),
        context.pointer(),
        call.operand(0),
    );
    let emit = |name: &str, arguments: &[Value<'c>]| {
        let types: Vec<_> = arguments.iter().map(|argument| argument.ty()).collect();
        builder.call(
            library::declare(module, name, context.void().function(&types)),
            arguments,
        );
    };
    match part {
        Part::Text(range) => {
            let start = builder.index(byte, call.operand(1), word.constant(range.start as u64));
            emit(
                library::PLAIN,
                &[sink, start, word.constant(range.len() as u64)],
            );
        }
        Part::Value(address, formatter, precision) => {
            let address =
                (0..formatter.references).fold(address, |it, _| builder.load(pointer, it, 8));
            let Some((style, bits)) = formatter.number else {
                let len = builder.load(word, builder.index(word, address, word.constant(1)), 8);
                return emit(
                    library::PLAIN,
                    &[sink, builder.load(pointer, address, 8), len],
                );
            };
            let value = builder.load(context.int(bits), address, bits / 8);
            let value = builder.resize(value, word, style == Style::Signed);
            let (style, precision) = (byte.constant(style as u64), byte.constant(precision.into()));
            emit(library::VALUE, &[sink, style, precision, value]);
        }
    }
}

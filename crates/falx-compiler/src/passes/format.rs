//! Leaving the formatting of numbers to the host.
//!
//! `core::fmt` is large, slow to load and hungry for registers, and every bounds check mentions it.
//! Where a message's template and argument types can be read off the call, it is written as text and
//! raw values instead. Most panics, those of bounds checks among them, become one call with a constant
//! message and two values. Anything else, such as a struct's `Debug`, is formatted on the device.

use std::ops::Range;

use falx_image::failure::SLOTS;
use falx_image::message::{self, NO_PRECISION, Style};
use falx_image::output::Sink;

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
    for call in module.calls_to(library::PANIC) {
        panic(module, call);
        call.erase();
    }
    for call in module.calls_to(library::WRITE) {
        if is_literal(call) {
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

/// Whether a kernel that has just been collected can print.
pub fn prints(module: &Module<'_>) -> bool {
    (library::PRINTING.iter()).any(|it| module.function(it).is_some())
}

/// For a kernel that cannot. It would seem to, because the writer of its panics takes any [`Sink`].
pub fn forget_output(module: &Module<'_>) {
    let copies = module
        .functions()
        .into_iter()
        .filter(|it| it.name().starts_with(library::TO_OUTPUT));
    copies.flat_map(Value::callers).for_each(Value::erase);
}

/// Whether the message has no placeholders. It then has twice its length, plus one, where others
/// have the address of their arguments.
fn is_literal(call: Value<'_>) -> bool {
    call.operand(2).opcode() == Some(Opcode::LLVMIntToPtr)
}

/// Writes what replaces a call of the library's `panic`.
fn panic<'c>(module: &Module<'c>, call: Value<'c>) {
    let (context, location) = (module.context, call.operand(0));
    let builder = context.before(call);
    if let Some(message) = encode(module, &builder, call) {
        let mut arguments = [vec![location], message].concat();
        arguments.resize(3 + SLOTS, context.int(64).zero());
        return call_library(module, &builder, library::REPORT, &arguments);
    }
    let sink = context.int(32).constant(Sink::Panic as u64);
    call_library(module, &builder, library::BEGIN_PANIC, &[location]);
    let arguments = [sink, call.operand(1), call.operand(2)];
    call_library(module, &builder, library::WRITE, &arguments);
    call_library(module, &builder, library::EXIT, &[]);
}

/// The address and the length of a message that is one piece of text, and then the bits of its slots.
fn encode<'c>(
    module: &Module<'c>,
    builder: &Builder<'c>,
    call: Value<'c>,
) -> Option<Vec<Value<'c>>> {
    let word = module.context.int(64);
    if is_literal(call) {
        let len = builder.operate(
            Opcode::LLVMLShr,
            call.operand(2).operand(0),
            word.constant(1),
        );
        return Some(vec![call.operand(1), len]);
    }
    let parts = parts(module, call)?;
    if let [Part::Value(address, ref formatter, _)] = parts[..]
        && formatter.number.is_none()
    {
        return Some(read(module, builder, address, formatter));
    }
    let template = module.bytes_of(call.operand(1).initializer()?);
    let (mut text, mut slots) = (Vec::new(), Vec::new());
    for part in &parts {
        match part {
            Part::Text(range) => text.extend(&template[range.clone()]),
            Part::Value(address, formatter, precision) => {
                text.extend(message::slot(formatter.number?.0, *precision));
                slots.push((*address, formatter));
            }
        }
    }
    (slots.len() <= SLOTS).then(|| {
        let constant = module.add_constant("message", module.context.byte_array(&text));
        let bits = (slots.into_iter()).flat_map(|it| read(module, builder, it.0, it.1));
        Vec::from_iter(
            [constant, word.constant(text.len() as u64)]
                .into_iter()
                .chain(bits),
        )
    })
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
    let (byte, word) = (module.context.int(8), module.context.int(64));
    let (name, arguments) = match part {
        Part::Text(range) => {
            let start = builder.index(byte, call.operand(1), word.constant(range.start as u64));
            let len = word.constant(range.len() as u64);
            (library::PLAIN, vec![start, len])
        }
        Part::Value(address, formatter, precision) => {
            let value = read(module, builder, address, &formatter);
            match formatter.number {
                None => (library::PLAIN, value),
                Some((style, _)) => {
                    let options = [style as u8, precision].map(|it| byte.constant(it.into()));
                    (library::VALUE, [&options[..], &value].concat())
                }
            }
        }
    };
    let arguments = [vec![call.operand(0)], arguments].concat();
    call_library(module, builder, name, &arguments);
}

/// Loads an argument: the 64 bits of a number, or the address and the length of a `str`.
fn read<'c>(
    module: &Module<'c>,
    builder: &Builder<'c>,
    address: Value<'c>,
    formatter: &Formatter,
) -> Vec<Value<'c>> {
    let context = module.context;
    let (word, pointer) = (context.int(64), context.pointer());
    let address = (0..formatter.references).fold(address, |it, _| builder.load(pointer, it, 8));
    let Some((style, bits)) = formatter.number else {
        let len = builder.load(word, builder.index(word, address, word.constant(1)), 8);
        return vec![builder.load(pointer, address, 8), len];
    };
    let value = builder.load(context.int(bits), address, bits / 8);
    vec![builder.resize(value, word, style == Style::Signed)]
}

/// Calls a function of the library that has no result.
fn call_library<'c>(
    module: &Module<'c>,
    builder: &Builder<'c>,
    name: &str,
    arguments: &[Value<'c>],
) {
    library::call(module, builder, (name, module.context.void()), arguments);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::llvm::testing::with_module;

    /// What a kernel calls, once a panic with this template of one `i32` has been deferred.
    fn deferred(template: &str, len: usize) -> (Vec<String>, Option<Vec<u8>>) {
        let text = format!(
            r#"@template = constant [{len} x i8] c"{template}"
            declare i1 @"<i32 as core::fmt::Display>::fmt"(ptr, ptr)
            declare void @"falx_device::fail::panic"(ptr, ptr, ptr)
            define void @kernel(ptr %location, ptr %value) {{
              %arguments = alloca [16 x i8]
              store ptr %value, ptr %arguments
              %second = getelementptr i8, ptr %arguments, i64 8
              store ptr @"<i32 as core::fmt::Display>::fmt", ptr %second
              call void @"falx_device::fail::panic"(ptr %location, ptr @template, ptr %arguments)
              unreachable
            }}"#
        );
        with_module(&text, |module| {
            defer(module);
            let calls = module.function("kernel").unwrap().calls();
            let report = calls.iter().find(|it| it.is_call_to(library::REPORT));
            (
                Vec::from_iter(calls.iter().map(|it| it.callee().name().to_owned())),
                report.map(|it| module.bytes_of(it.operand(1).initializer().unwrap())),
            )
        })
    }

    #[test]
    fn a_panic_with_few_numbers_is_one_call_with_a_constant_message() {
        let (calls, text) = deferred(r"\03is \C0\00", 6);
        assert_eq!(calls, [library::REPORT]);
        assert_eq!(message::render(&text.unwrap(), &[u64::MAX]), "is -1");
    }

    #[test]
    fn a_panic_with_more_numbers_writes_them_one_by_one() {
        use library::{BEGIN_PANIC, EXIT, VALUE};
        let (calls, _) = deferred(r"\C0\C8\00\00\C8\00\00\00", 8);
        assert_eq!(calls, [BEGIN_PANIC, VALUE, VALUE, VALUE, EXIT]);
    }
}

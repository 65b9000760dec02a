//! Values as lists of 64-bit words.
//!
//! A struct or an array has the words of its members. Any other value has its bits, the lowest first, and then zeros.

use std::ops::Range;

use crate::llvm::{Builder, Form, Module, Opcode, Type, Value};

/// The types of the members of a struct or an array. `void` is a struct without any.
pub fn members(ty: Type<'_>) -> Option<Vec<Type<'_>>> {
    match ty.form() {
        Form::Struct(fields) => Some(fields),
        Form::Array(element, len) => Some(vec![element; len]),
        Form::Void => Some(Vec::new()),
        _ => None,
    }
}

/// The bits of a type that has no members.
pub fn bits<'c>(module: &Module<'c>, ty: Type<'c>) -> u32 {
    match ty.form() {
        Form::Int(bits) => bits,
        Form::Vector(lane, len) => bits(module, lane) * len as u32,
        _ => 8 * module.size_of(ty) as u32,
    }
}

pub fn count<'c>(module: &Module<'c>, ty: Type<'c>) -> usize {
    match members(ty) {
        Some(all) => all.into_iter().map(|it| count(module, it)).sum(),
        None => bits(module, ty).div_ceil(64) as usize,
    }
}

/// Which words of its first operand an `extractvalue` or an `insertvalue` is about.
pub fn member_range<'c>(module: &Module<'c>, instruction: Value<'c>) -> Range<usize> {
    let (earlier, ty) = module.up_to_member(instruction);
    let start = earlier.into_iter().map(|it| count(module, it)).sum();
    start..start + count(module, ty)
}

/// `ty`, with integers in place of pointers.
fn without_pointers<'c>(module: &Module<'c>, ty: Type<'c>) -> Type<'c> {
    match ty.form() {
        Form::Pointer => module.context.int(64),
        Form::Vector(lane, len) => without_pointers(module, lane).vector(len as u32),
        _ => ty,
    }
}

pub fn split<'c>(module: &Module<'c>, to: &Builder<'c>, mut value: Value<'c>) -> Vec<Value<'c>> {
    let (context, ty) = (module.context, value.ty());
    if let Some(all) = members(ty) {
        let fields = (0..all.len() as u32).map(|index| to.get_field(value, index));
        return fields.flat_map(|it| split(module, to, it)).collect();
    }
    if ty.scalar().is_pointer() {
        value = to.pointer_to_int(value, without_pointers(module, ty));
    }
    let whole = to.bitcast(value, context.int(bits(module, ty)));
    let word = |first: u32| {
        let shifted = to.operate(Opcode::LLVMLShr, whole, whole.ty().constant(first.into()));
        to.resize(shifted, context.int(64), false)
    };
    (0..bits(module, ty)).step_by(64).map(word).collect()
}

/// Makes a `ty`, which is not `void`, of as many `words` as it needs.
pub fn join<'c>(
    module: &Module<'c>,
    to: &Builder<'c>,
    ty: Type<'c>,
    words: &mut dyn Iterator<Item = Value<'c>>,
) -> Value<'c> {
    if let Some(all) = members(ty) {
        return (0..).zip(all).fold(ty.poison(), |whole, (index, member)| {
            to.set_field(whole, index, join(module, to, member, words))
        });
    }
    let int = module.context.int(bits(module, ty));
    let placed = (0..bits(module, ty)).step_by(64).zip(words);
    let placed = placed.map(|(first, word)| {
        let by = int.constant(first.into());
        to.operate(Opcode::LLVMShl, to.resize(word, int, false), by)
    });
    let whole = placed.reduce(|low, high| to.operate(Opcode::LLVMOr, low, high));
    let plain = to.bitcast(whole.expect("it has bits"), without_pointers(module, ty));
    match ty.scalar().is_pointer() {
        true => to.convert(Opcode::LLVMIntToPtr, plain, ty),
        false => plain,
    }
}

/// The words of a constant number, or of a vector of those.
pub fn of_number<'c>(module: &Module<'c>, constant: Value<'c>) -> Option<Vec<u64>> {
    let mut words = vec![0; count(module, constant.ty())];
    match constant.ty().form() {
        _ if constant.is_blank() => {}
        Form::Vector(lane, len) => {
            let width = bits(module, lane) as usize;
            for index in 0..len {
                let own = of_number(module, constant.member(index)?)?;
                for (from, to) in (index * width..).take(width).enumerate() {
                    words[to / 64] |= (own[from / 64] >> (from % 64) & 1) << (to % 64);
                }
            }
        }
        _ => return module.words_of(constant),
    }
    Some(words)
}

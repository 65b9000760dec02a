//! Math functions and x86 instructions, which only a CPU has, and their stand-ins in the library.
//!
//! The shared passes link the stand-ins and leave the calls alone. A target that needs them calls
//! [`bind`].

use crate::llvm::{Context, Module, Opcode, Result, Type};
use crate::stand_ins::{Flavor, find, mark_pure, paths};
use crate::symbols::Symbols;

/// The stand-ins for what `module` declares.
pub fn needed<'c>(
    symbols: &mut Symbols<'c>,
    module: &Module<'c>,
    flavor: Flavor,
) -> Result<Vec<String>> {
    call_for_instructions(module);
    let mut names = Vec::new();
    for function in module
        .functions()
        .into_iter()
        .filter(|it| it.is_declaration())
    {
        names.extend(find(symbols, function.name(), flavor)?);
    }
    Ok(names)
}

/// The instructions that are calls on the host: each with its operands' type, its own, and its function.
fn calls(context: &Context) -> [(Opcode, Type<'_>, Type<'_>, &'static str); 10] {
    let (f32, f64, i128) = (context.f32(), context.f64(), context.int(128));
    [
        (Opcode::LLVMFRem, f32, f32, "fmodf"),
        (Opcode::LLVMFRem, f64, f64, "fmod"),
        (Opcode::LLVMSIToFP, i128, f32, "__floattisf"),
        (Opcode::LLVMSIToFP, i128, f64, "__floattidf"),
        (Opcode::LLVMUIToFP, i128, f32, "__floatuntisf"),
        (Opcode::LLVMUIToFP, i128, f64, "__floatuntidf"),
        (Opcode::LLVMFPToSI, f32, i128, "__fixsfti"),
        (Opcode::LLVMFPToSI, f64, i128, "__fixdfti"),
        (Opcode::LLVMFPToUI, f32, i128, "__fixunssfti"),
        (Opcode::LLVMFPToUI, f64, i128, "__fixunsdfti"),
    ]
}

/// Turns instructions into the calls that they would be on the host. NVPTX's own `frem` is not
/// exact, and it has no casts between floats and 128-bit integers.
fn call_for_instructions(module: &Module<'_>) {
    let (context, calls) = (module.context, calls(module.context));
    for instruction in module.instructions() {
        let (opcode, result) = (instruction.opcode(), instruction.ty());
        let call = calls.iter().find(|&&(kind, from, to, _)| {
            opcode == Some(kind) && result == to && instruction.operand(0).ty() == from
        });
        if let Some(&(_, from, to, name)) = call {
            let operands: Vec<_> = instruction.operands().collect();
            let function = module.declare(name, to.function(&vec![from; operands.len()]));
            mark_pure(module, function);
            instruction.replace(context.before(instruction).call(function, &operands));
        }
    }
}

/// Turns the calls for casts back into instructions. Windows passes these functions their 128-bit
/// integers in a way that LLVM uses only for calls of its own making.
pub fn restore_casts(module: &Module<'_>) {
    let casts = calls(module.context).into_iter();
    for (cast, _, to, name) in casts.filter(|it| it.0 != Opcode::LLVMFRem) {
        for call in module.calls_to(name) {
            let builder = module.context.before(call);
            call.replace(builder.convert(cast, call.operand(0), to));
        }
    }
}

/// Makes every call that has a stand-in call it.
pub fn bind(module: &Module<'_>, flavor: Flavor) {
    for function in module
        .functions()
        .into_iter()
        .filter(|it| it.is_declaration())
    {
        let linked = |path: String| module.function(&path).filter(|it| !it.is_internal());
        let Some(stand_in) = paths(function.name(), flavor).find_map(linked) else {
            continue;
        };
        for call in function.callers() {
            // Rust has one type for all vectors of integers.
            let builder = module.context.before(call);
            let arguments: Vec<_> = (call.arguments().into_iter().zip(stand_in.parameters()))
                .map(|(argument, parameter)| builder.bitcast(argument, parameter.ty()))
                .collect();
            call.replace(builder.bitcast(builder.call(stand_in, &arguments), call.ty()));
        }
    }
}

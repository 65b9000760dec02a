//! Math functions and x86 instructions, which only a CPU has, and their stand-ins in the library.
//!
//! The shared passes link the stand-ins and leave the calls alone. A target that needs them calls
//! [`bind`].

use falx_image::descriptor::FloatMode;

use crate::library::PREFIX;
use crate::llvm::{Module, Opcode, Result, Value};
use crate::symbols::Symbols;

/// The path that a stand-in for the function `name` would have, in the module `math`.
fn path_of(name: &str, math: &str) -> Option<String> {
    if let Some(instruction) = name.strip_prefix("llvm.x86.") {
        return Some(format!("{PREFIX}x86::{}", instruction.replace('.', "_")));
    }
    let Some(intrinsic) = name.strip_prefix("llvm.") else {
        let is_c = name.bytes().all(|byte| byte.is_ascii_alphanumeric());
        return is_c.then(|| format!("{PREFIX}{math}::{name}"));
    };
    match intrinsic.split('.').collect::<Vec<_>>()[..] {
        [function, "f32", ..] => Some(format!("{PREFIX}{math}::{function}f")),
        [function, "f64", ..] => Some(format!("{PREFIX}{math}::{function}")),
        _ => None,
    }
}

/// The paths that a stand-in may have, the best first.
fn paths(name: &str, mode: FloatMode) -> impl Iterator<Item = String> {
    let fast = path_of(name, "math::fast").filter(|_| mode == FloatMode::Fast);
    fast.into_iter().chain(path_of(name, "math"))
}

fn find(symbols: &mut Symbols<'_>, name: &str, mode: FloatMode) -> Result<Option<String>> {
    for path in paths(name, mode) {
        if symbols.library(&path)?.is_some() {
            return Ok(Some(path));
        }
    }
    Ok(None)
}

pub fn has_stand_in(symbols: &mut Symbols<'_>, name: &str) -> Result<bool> {
    Ok(find(symbols, name, FloatMode::Strict)?.is_some())
}

/// Says that a C math function only computes. Rust never reads `errno` after one.
pub fn mark_pure<'c>(module: &Module<'c>, function: Value<'c>) {
    if !function.parameters().iter().any(|it| it.ty().is_pointer()) {
        module
            .context
            .mark(function, &["memory", "willreturn", "nounwind"]);
    }
}

/// The stand-ins for what `module` declares.
pub fn needed<'c>(
    symbols: &mut Symbols<'c>,
    module: &Module<'c>,
    mode: FloatMode,
) -> Result<Vec<String>> {
    call_for_remainders(module);
    let mut names = Vec::new();
    for function in module
        .functions()
        .into_iter()
        .filter(|it| it.is_declaration())
    {
        names.extend(find(symbols, function.name(), mode)?);
    }
    Ok(names)
}

/// NVPTX's own `frem` is not exact.
fn call_for_remainders(module: &Module<'_>) {
    let context = module.context;
    for remainder in module
        .instructions()
        .into_iter()
        .filter(|it| it.is(Opcode::LLVMFRem))
    {
        let ty = remainder.ty();
        let names = [(context.f32(), "fmodf"), (context.f64(), "fmod")];
        if let Some((_, name)) = names.into_iter().find(|&(scalar, _)| scalar == ty) {
            let function = module.declare(name, ty.function(&[ty, ty]));
            mark_pure(module, function);
            let operands: Vec<_> = remainder.operands().collect();
            remainder.replace(context.before(remainder).call(function, &operands));
        }
    }
}

/// Makes every call that has a stand-in call it.
pub fn bind(module: &Module<'_>, mode: FloatMode) {
    for function in module
        .functions()
        .into_iter()
        .filter(|it| it.is_declaration())
    {
        let linked = |path: String| module.function(&path).filter(|it| !it.is_internal());
        let Some(stand_in) = paths(function.name(), mode).find_map(linked) else {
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

//! Casts, in the forms that the hardware is fastest at.
//!
//! PTX's conversions from floats to integers are almost Rust's. They saturate as Rust does, and a NaN
//! becomes zero unless the float or the integer has 64 bits. LLVM would test for both ends itself.

use crate::llvm::{Module, Opcode, RealPredicate, Value};

pub fn use_hardware(module: &Module<'_>) {
    for instruction in module.instructions() {
        if let Some(better) = from_word(module, instruction) {
            instruction.replace(better);
        }
    }
    for call in module.instructions() {
        let name = call.is(Opcode::LLVMCall).then(|| call.callee().name());
        let parts = Vec::from_iter(name.unwrap_or_default().split('.'));
        if let [
            "llvm",
            kind @ ("fptoui" | "fptosi"),
            "sat",
            to @ ("i8" | "i16" | "i32" | "i64"),
            from @ ("f32" | "f64"),
        ] = parts[..]
        {
            call.replace(convert(
                module,
                call,
                kind == "fptosi",
                from == "f64",
                to == "i64",
            ));
        }
    }
}

/// Converts an integer of 8 or 16 bits to a float by way of 32 bits. The driver then converts a
/// byte straight from its word, where LLVM's 16-bit registers would each take a shift and a mask.
fn from_word<'c>(module: &Module<'c>, cast: Value<'c>) -> Option<Value<'c>> {
    let is_signed = cast.is(Opcode::LLVMSIToFP);
    let integer = (is_signed || cast.is(Opcode::LLVMUIToFP)).then(|| cast.operand(0))?;
    matches!(integer.ty().int_bits(), Some(8 | 16)).then(|| {
        let builder = module.context.before(cast);
        let word = builder.resize(integer, module.context.int(32), is_signed);
        builder.repeat(cast, &[word], cast.ty())
    })
}

fn convert<'c>(
    module: &Module<'c>,
    call: Value<'c>,
    is_signed: bool,
    from_wide: bool,
    to_wide: bool,
) -> Value<'c> {
    let (builder, float) = (module.context.before(call), call.operand(0));
    let whole = module.context.int(if to_wide { 64 } else { 32 });
    let name = format!(
        "llvm.nvvm.{}2{}{}.rz",
        if from_wide { "d" } else { "f" },
        if is_signed { "" } else { "u" },
        if to_wide { "ll" } else { "i" },
    );
    let mut result = builder.call(
        module.declare(&name, whole.function(&[float.ty()])),
        &[float],
    );
    if from_wide || to_wide {
        let is_number = builder.test_reals(RealPredicate::LLVMRealORD, float, float);
        result = builder.select(is_number, result, whole.zero());
    }
    if let Some(bits @ ..32) = call.ty().int_bits() {
        let mut limit = |name, end: i64| {
            let end = whole.constant(u64::from(end as u32));
            result = builder.call(module.overload(name, &[whole]), &[result, end]);
        };
        match is_signed {
            true => {
                limit("llvm.smin", (1 << (bits - 1)) - 1);
                limit("llvm.smax", -(1 << (bits - 1)));
            }
            false => limit("llvm.umin", (1 << bits) - 1),
        }
    }
    builder.resize(result, call.ty(), false)
}

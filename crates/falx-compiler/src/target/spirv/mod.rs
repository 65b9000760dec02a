//! OpenCL devices.
//!
//! The toolchain's LLVM has no SPIR-V target, so `translate` walks the IR and `writer` spells each
//! scalar operation in what OpenCL drivers accept. A driver optimizes what it is given, so little of
//! that is done here.

mod constants;
mod translate;
mod writer;

use falx_image::catalog::{Aspect, Spirv};
use falx_image::launch::{Launch, SPIRV_ENTRY};

use self::translate::Barriers;
use crate::descriptors::Signature;
use crate::library;
use crate::llvm::{Error, Machine, Module, Opcode, Result, Value};
use crate::passes::{groups, portable};

const PIPELINE: &str = "always-inline,cgscc(inline,function(sroa,early-cse<memssa>,\
    instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(licm),adce,simplifycfg)),deadargelim,globaldce";

/// The costs multiply this by 11. The shared passes have inlined what pays.
const INLINE_THRESHOLD: i32 = 15;

/// The intrinsic that gives the top of the running function's stack.
const STACK: &str = "falx.spirv.stack";

pub fn compile(module: &Module<'_>, signature: Signature) -> Result<Spirv> {
    let original = (!checks_for_fp64(module).is_empty()).then(|| module.bitcode());
    let mut image = compile_one(module, signature)?;
    if let Some(original) = original.filter(|_| image.fp64) {
        // A driver rejects a module that so much as names a type that its device lacks.
        let twin = module.context.read(&original)?;
        for check in checks_for_fp64(&twin) {
            check.replace(check.ty().constant(1));
        }
        twin.run("function(simplifycfg)", None)?;
        image.twin = Some(Box::new(compile_one(&twin, signature)?)).filter(|it| !it.fp64);
    }
    Ok(image)
}

/// The tests, each before a method that needs 64-bit floats, of whether the device lacks them.
fn checks_for_fp64<'c>(module: &Module<'c>) -> Vec<Value<'c>> {
    let mut checks = module.calls_to(library::LACKS);
    checks.retain(|it| {
        it.arguments().first().and_then(|it| it.as_int()) == Some(Aspect::Fp64.bit().into())
    });
    checks
}

fn compile_one(module: &Module<'_>, signature: Signature) -> Result<Spirv> {
    // Only its costs are used, which are those of a GPU.
    let machine = Machine::new("nvptx64-nvidia-cuda", "sm_70", "")?;
    machine.adopt(module);
    module.strip_debug_info();
    portable::bind(module, signature.float_mode);
    groups::set_partners(module, 1)?;
    module.link_text(&super::fill(
        include_str!("entry.ll"),
        &[
            ("$ENTRY", &SPIRV_ENTRY),
            ("$GRID", &signature.grid()),
            ("$LAUNCH_SIZE", &size_of::<Launch>()),
            ("$ARGUMENTS_SIZE", &signature.arguments_size.max(1)),
            ("$ARGUMENTS_ALIGN", &signature.arguments_align),
            ("$DIMENSIONS", &signature.dimensions),
        ],
    ))?;
    if signature.is_grouped {
        groups::unobserve(module);
        module.link_text(include_str!("groups.ll"))?;
        inline_barriers(module);
    }
    measure_explicit_stack(module);
    // Left as calls, these would get the arguments and the ids through memory.
    for function in [library::ITEM, library::KERNEL].map(|name| module.function(name)) {
        function.into_iter().for_each(|it| inline(module, it));
    }
    let needs = super::optimize(module, &machine, SPIRV_ENTRY, PIPELINE, INLINE_THRESHOLD)?;
    module.link_text(include_str!("support.ll"))?;
    let mut image = translate::kernel(
        module,
        needs,
        signature.is_grouped.then_some(Barriers::InPlace),
    )?;
    if !module.calls_to(library::BARRIER).is_empty() {
        let other = translate::kernel(module, needs, Some(Barriers::One))?;
        image.one_barrier = (other != image).then(|| Box::new(other));
    }
    Ok(image)
}

/// Has every barrier end up in the kernel itself, unless it is in a recursive function.
fn inline_barriers(module: &Module<'_>) {
    for function in translate::reaching(module, library::BARRIER)
        .into_iter()
        .skip(1)
    {
        inline(module, function);
    }
}

fn inline<'c>(module: &Module<'c>, function: Value<'c>) {
    for it in function.callers().into_iter().chain([function]) {
        it.remove_attribute("noinline");
    }
    module.context.mark(function, &["alwaysinline"]);
}

/// Makes the check for overflow look at the stack that recursion is given here.
fn measure_explicit_stack(module: &Module<'_>) {
    let (Some(check), Some(stack)) = (
        module.function(library::CHECK_STACK),
        module.function(STACK),
    ) else {
        return;
    };
    for instruction in check.instructions() {
        if instruction.is(Opcode::LLVMPtrToInt) && instruction.operand(0).is(Opcode::LLVMAlloca) {
            instruction.set_operand(0, module.context.before(instruction).call(stack, &[]));
        }
    }
}

fn unsupported(what: &str) -> Error {
    Error(format!("falx has no SPIR-V for {what}"))
}

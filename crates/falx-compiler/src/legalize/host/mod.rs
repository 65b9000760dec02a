//! What code for the host's processor needs, whichever back end runs it.

use std::mem::offset_of;

use falx_image::group::Fibers;
use falx_image::launch::{Launch, Work};

use super::implicit::forget_effects;
use super::math;
use crate::analysis::stack;
use crate::descriptors::Signature;
use crate::host::Host;
use crate::llvm::{Error, Machine, Module, Opcode, Place, Result, Value};

/// Links a template that describes the three parameters of an entry.
pub fn link_with_parameters(
    module: &Module<'_>,
    template: &str,
    signature: Signature,
) -> Result<()> {
    module.link_template(
        template,
        &[
            ("$ARGUMENTS_SIZE", &signature.arguments_size.max(1)),
            ("$ARGUMENTS_ALIGN", &signature.arguments_align),
            ("$LAUNCH_SIZE", &size_of::<Launch>()),
            ("$WORK_SIZE", &size_of::<Work>()),
        ],
    )
}

/// Defines the entry `symbol`, which calls the device library's function `run`.
pub fn link_entry(
    host: Host,
    module: &Module<'_>,
    signature: Signature,
    symbol: &str,
    run: &str,
) -> Result<()> {
    module.strip_debug_info();
    let escape = host.processor().escape();
    let template = (include_str!("entry.ll").replace("$ENTRY", symbol))
        .replace("$RUN", run)
        .replace("$DECLARATIONS", escape.declarations)
        .replace("$MARK", escape.mark)
        .replace("$JUMP", escape.jump);
    link_with_parameters(module, &template, signature)?;
    // A large frame must not step over the guard page of the stack.
    if host.asks_for_stack_probes() {
        let probes = module.context.text_attribute("probe-stack", "inline-asm");
        (module.definitions().into_iter()).for_each(|it| it.add_attribute(Place::Function, probes));
    }
    Ok(())
}

/// Defines the intrinsics of work-groups for an image that runs one work-item on a fiber. Each
/// calls the runtime.
pub fn link_fibers(module: &Module<'_>) -> Result<()> {
    // What was inferred while the intrinsics were only declared no longer holds.
    module.definitions().into_iter().for_each(forget_effects);
    module.link_template(
        include_str!("fibers.ll"),
        &[
            ("$FIBERS", &offset_of!(Launch, group.fibers)),
            ("$SUB_GROUP_SIZE", &offset_of!(Launch, group.sub_group_size)),
            ("$BARRIER", &offset_of!(Fibers, barrier)),
            ("$SHUFFLE", &offset_of!(Fibers, shuffle)),
            ("$BALLOT", &offset_of!(Fibers, ballot)),
            ("$OBSERVE", &offset_of!(Fibers, observe)),
        ],
    )
}

/// An object file, and the [depth](stack::depth_with) of its stack by the frames that it really has.
pub fn emit<'c>(host: Host, machine: &Machine, module: &Module<'c>) -> Result<(Vec<u8>, usize)> {
    /// What LLVM does not count in a frame: the return address, and the 128 bytes past the stack
    /// pointer that a function may use on x86 Linux.
    const UNCOUNTED: u64 = 8 + 128;
    /// That of the widest vector, which may be spilled.
    const LEAST_ALIGNMENT: u32 = 64;
    // The executable's own functions and statics are found by their symbols, which these copies would share.
    for copy in [module.definitions(), module.variables()].concat() {
        if copy.is_internal() && copy.name().starts_with("_R") {
            copy.set_name(&format!("{}.image", copy.name()));
        }
    }
    math::restore_casts(module);
    module.set_assembly(host.processor().escape().assembly);
    let (object, frames) = machine.emit_with_frames(module)?;
    // The entry always has one.
    if frames.is_empty() {
        return Err(Error("this LLVM does not report the size of frames".into()));
    }
    let frame = |function: Value<'c>| {
        let variables =
            (function.instructions().into_iter()).filter(|it| it.is(Opcode::LLVMAlloca));
        let alignment = variables
            .map(Value::alignment)
            .fold(LEAST_ALIGNMENT, u32::max);
        // Arguments may be pushed after the frame has been set up.
        let pushed = |call: Value<'c>| -> u64 {
            let sizes = call
                .arguments()
                .into_iter()
                .map(|it| module.size_of(it.ty()));
            sizes.map(|size| size.next_multiple_of(16)).sum()
        };
        let calls = (function.calls().into_iter()).filter(|it| !it.callee().is_llvm_intrinsic());
        frames.get(function.name()).unwrap_or(&0)
            + calls.map(pushed).max().unwrap_or(0)
            + u64::from(alignment)
            + UNCOUNTED
    };
    Ok((object, stack::depth_with(module, frame)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::llvm::testing::with_module;

    #[test]
    fn a_call_for_a_wide_cast_is_made_as_llvm_would_make_it() {
        let object = |cast: &str| {
            let text = format!(
                "declare float @__floattisf(i128)
                define float @convert(i128 %wide) {{
                  %float = {cast}
                  ret float %float
                }}"
            );
            with_module(&text, |module| {
                let machine = Host::Windows.hasty_machine().unwrap();
                machine.adopt(module);
                emit(Host::Windows, &machine, module).unwrap().0
            })
        };
        let called = object("call float @__floattisf(i128 %wide)");
        assert!(called == object("sitofp i128 %wide to float"));
    }

    #[test]
    fn the_depth_counts_what_is_spilled() {
        // The value is in no variable, and no register holds it across the call.
        let text = "declare void @other()
            define void @spills(ptr %address) {
              %value = load volatile <1024 x i64>, ptr %address, align 8
              call void @other()
              store volatile <1024 x i64> %value, ptr %address, align 8
              ret void
            }";
        for host in Host::ALL {
            with_module(text, |module| {
                let machine = host.hasty_machine().unwrap();
                machine.adopt(module);
                let (_, depth) = emit(host, &machine, module).unwrap();
                assert!((8192..9216).contains(&depth), "{host:?}: {depth}");
            });
        }
    }
}

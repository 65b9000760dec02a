//! Vulkan devices. Their drivers optimize less than OpenCL's, so a shader gets all that PTX does.

use std::mem::offset_of;

use falx_image::catalog::Needs;
use falx_image::descriptor::FloatMode;
use falx_image::group::MAX_ITEMS;
use falx_image::image::Code;
use falx_image::launch::{Launch, SPIRV_ENTRY};
use falx_image::spirv::{Features, Form, Spirv};
use falx_image::vulkan::{ARGUMENTS, UNIFORM_SIZE};
use indexmap::IndexSet;

use super::interpreter::{self, Extent, Interpreted};
use super::intrinsics::{GLOBAL_ID, GROUP_ID, GROUP_SIZE, IS_PRIVATE, LOCAL_ID, LOCAL_MEMORY};
use super::spaces::Spaces;
use super::translate::{self, Dialect, Shared};
use super::{idioms, kernel, meetings, paths};
use crate::analysis::inputs::worth_fixing;
use crate::descriptors::Signature;
use crate::legalize::atomics;
use crate::legalize::markers::{self, Memory};
use crate::library;
use crate::llvm::{Kind, Machine, Module, Opcode, Place, Result};
use crate::passes::target::{Abilities, Emitted, Kernel, Target};
use crate::stand_ins::Flavor;

/// With more instructions than this, once all calls are inlined, a driver takes too long to compile a kernel twice.
const MOST_FOR_HOLES: u64 = 2000;

/// How many times as much a kernel costs if it has become a loop around its meetings. All its values then go round
/// that loop, which drivers are slow to compile.
const LOOP_COST: u64 = 3;

pub fn target() -> Box<dyn Target> {
    Box::new(Vulkan)
}

struct Vulkan;

impl Target for Vulkan {
    fn backend(&self) -> &'static str {
        "vulkan"
    }

    fn abilities(&self, _: Signature) -> Abilities {
        Abilities {
            has_every_aspect: false,
            runs_in_lockstep: true,
            ..Abilities::GPU
        }
    }

    fn machine(&self) -> Result<Machine> {
        Machine::gpu()
    }

    fn enter(&mut self, module: &Module<'_>, kernel: &Kernel) -> Result<String> {
        markers::lower(module, Memory::Device);
        let extent = offset_of!(Launch, extent);
        module.link_template(include_str!("vulkan.ll"), &[("$EXTENT", &extent)])?;
        claim_by_halves(module);
        // The translator has to find the calls of these, to offer the device's own estimates instead.
        for function in module.definitions() {
            if function.name().starts_with(library::APPROX) && may_estimate(kernel.signature) {
                module.context.mark(function, &["noinline"]);
            }
        }
        kernel::enter(module, kernel.signature, kernel.signature.dimensions)?;
        meetings::prepare(module, kernel.signature)?;
        bound_ids(module);
        Ok(SPIRV_ENTRY.into())
    }

    fn emit(
        &mut self,
        module: &Module<'_>,
        kernel: &Kernel,
        needs: Needs,
    ) -> Result<Option<Emitted>> {
        if (module.instructions().iter()).any(|it| it.is(Opcode::LLVMAlloca)) {
            atomics::spare_the_stack(module, IS_PRIVATE)?;
        }
        kernel::link_support(module)?;
        let limit = interpreter::limit()?;
        let make = |it: &Module<'_>| forms(it, needs, kernel.signature, limit);
        let forms = kernel::with_twins(module, make)?;
        Ok(Some(Code::Spirv(Spirv(forms)).into()))
    }
}

/// Makes a shader that is about within the [`limit`](interpreter::limit), by interpreting the rest. If that nests too
/// deep for some devices, a wholly interpreted one follows it.
pub(super) fn forms(
    module: &Module<'_>,
    needs: Needs,
    signature: Signature,
    limit: u64,
) -> Result<Vec<Form>> {
    let extents = Extent::all(module, kernel::entry(module)?, limit);
    // An attempt changes its module, so each later one reads a copy.
    let (original, mut unchanged) = (module.bitcode(), Some(module));
    let mut attempt = |extent| match unchanged.take() {
        Some(module) => attempt(module, needs, signature, extent, limit),
        None => attempt(
            &module.context.read(&original)?,
            needs,
            signature,
            extent,
            limit,
        ),
    };
    for (extent, most) in extents {
        let (form, cost) = attempt(extent)?;
        if cost <= most {
            let is_deep = |it: &Form| it.images[0].features.contains(Features::DEEP_NESTING);
            let mut forms = vec![form];
            if is_deep(&forms[0]) && extent != Extent::Nothing {
                // A kernel that cannot be interpreted still runs on the devices that take the first.
                let second = attempt(Extent::Nothing).ok().map(|it| it.0);
                forms.extend(second.filter(|it| !is_deep(it)));
            }
            return Ok(forms);
        }
    }
    unreachable!("the last extent has no limit")
}

/// Returns a shader, and its [cost](interpreter::cost).
fn attempt(
    module: &Module<'_>,
    needs: Needs,
    signature: Signature,
    extent: Extent,
    limit: u64,
) -> Result<(Form, u64)> {
    let entry = kernel::entry(module)?;
    let reads = match paths::weight(module) <= MOST_FOR_HOLES {
        true => worth_fixing(entry, |_| None, |it| it.is_call_to(LOCAL_MEMORY)),
        false => Vec::new(),
    };
    let holes = Vec::from_iter(IndexSet::<_>::from_iter(reads.into_iter().map(|it| it.1)));
    let kernel_only = [&meetings::ALL[..], &[LOCAL_MEMORY]].concat();
    let interpreted = Interpreted::of(module, entry, &kernel_only, extent, limit)?;
    merge_accesses(module)?;
    // An interpreter does not keep a sub-group in step.
    let is_in_step = signature.is_built_in && extent != Extent::Nothing;
    let arranged = meetings::arrange(module, entry, is_in_step)?;
    let are_in_frame = ARGUMENTS + signature.arguments_size as usize <= UNIFORM_SIZE;
    let dialect = Dialect::Vulkan {
        spaces: &Spaces::of(module, entry, are_in_frame),
        disguised: &idioms::of(module),
        may_flush: signature.float_mode == FloatMode::Fast,
        may_share: arranged.may_share,
        may_estimate: may_estimate(signature),
        holes: &holes,
    };
    let shared = Shared::new(module, needs, Features::SHARED_BRANCHES, dialect);
    shared.largest_push.set(interpreted.largest_push);
    let image = translate::kernel(&shared, signature.is_grouped)?;
    let cost = interpreter::cost(image.module.len(), shared.blocks.get())
        * if arranged.is_loop { LOOP_COST } else { 1 };
    let form = Form {
        interpreted: interpreted.entries,
        ..shared.form(vec![image])
    };
    Ok((form, cost))
}

/// A site has to get the bits that the host gets from the library's own bodies.
fn may_estimate(signature: Signature) -> bool {
    signature.math() != Flavor::Site
}

/// Makes one access of neighbouring ones, as LLVM does when it generates PTX.
fn merge_accesses(module: &Module<'_>) -> Result<()> {
    const FIXED: &str = "invariant.load";
    let context = module.context;
    module.run("function(load-store-vectorizer)", Some(&Machine::gpu()?))?;
    // LLVM masks the gaps of a load. All memory is made of whole aligned pieces, so the gaps can be loaded too.
    for call in module.instructions() {
        if !call.is(Opcode::LLVMCall) || !call.callee().name().starts_with("llvm.masked.load") {
            continue;
        }
        let alignment = call
            .attribute_number(Place::Parameter(0), "align")
            .unwrap_or(1);
        if call.operand(2).kind() == Kind::LLVMPoisonValueKind
            && module.size_of(call.ty()) <= alignment.min(16)
        {
            let load = context
                .before(call)
                .load(call.ty(), call.operand(0), alignment as u32);
            context.attach(load, FIXED, context.attached(call, FIXED));
            call.replace(load);
        }
    }
    Ok(())
}

/// Replaces the library's exchange of the launch's status.
fn claim_by_halves(module: &Module<'_>) {
    let claim = module.function("falx.spirv.claim").expect("it was linked");
    let failing = module.definitions().into_iter();
    let failing = failing.filter(|it| it.name().starts_with(library::FAIL));
    for swap in failing
        .flat_map(|it| it.instructions())
        .filter(|it| it.is(Opcode::LLVMAtomicRMW))
    {
        swap.replace((module.context.before(swap)).call(claim, &Vec::from_iter(swap.operands())));
    }
}

/// Tells the optimizer how small ids and sizes are, so that it can compute with them in 32 bits.
fn bound_ids(module: &Module<'_>) {
    let (context, items) = (module.context, MAX_ITEMS as u64);
    for (name, end) in [
        (GLOBAL_ID, 1 << 31),
        (GROUP_ID, 1 << 31),
        (LOCAL_ID, items),
        (GROUP_SIZE, items + 1),
        (library::SUB_GROUP_SIZE, 65),
    ] {
        for call in module.calls_to(name) {
            context.bound(call, end);
        }
    }
}

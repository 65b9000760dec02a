//! The passes that run once for each kernel, whatever the target, in their order.

use std::sync::Arc;

use falx_image::catalog::Frame;
use falx_image::mirror::Mirrored;

use super::dump::Runner;
use super::{aliasing, caches, cold, direct_only, dispatch, float_mode, floats, format};
use super::{clamps, counters, folding, latches, unroll};
use super::{mirror, obstacles, options, stack, tables};
use crate::collect::link;
use crate::descriptors::Signature;
use crate::legalize::{groups, math};
use crate::library;
use crate::llvm::{Exposure, Module, Place, Result};
use crate::symbols::Symbols;

/// Inlining is what turns views into addresses and dispatch into switches, so it is generous.
pub const INLINE_THRESHOLD: i32 = 1200;

/// Removes what only a lowered call used, assumptions about it included.
const CLEAN_UP: &str =
    "function(drop-unnecessary-assumes,instcombine<no-verify-fixpoint>,dse,sroa,adce),globaldce";

/// Gives a new module a layout that every host's types fit, and a triple that makes LLVM assume no C library.
pub fn prepare(module: &Module<'_>) {
    module.set_target(
        "nvptx64-nvidia-cuda",
        "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128",
    );
}

/// LLVM's inlining and scalar optimizations, without what depends on the target.
fn simplify(module: &Module<'_>) -> Result<()> {
    optimize(module, "thinlto-pre-link<O2>,cgscc(argpromotion),globaldce")
}

/// [`simplify`], for a module that has just been given switches for its indirect calls. A loop that
/// calls one object is then copied for each class, and so dispatches once. Elsewhere such copies
/// only hide checks, and make a warp run a loop twice.
fn specialize(module: &Module<'_>) -> Result<()> {
    optimize(module, "thinlto-pre-link<O3>,globaldce")
}

fn optimize(module: &Module<'_>, pipeline: &str) -> Result<()> {
    groups::mark_convergent(module);
    latches::merge(module);
    module.verify()?;
    module.run_with_inlining(pipeline, None, INLINE_THRESHOLD)
}

/// Whether a function is linked before the first simplification. The allocator is not, because LLVM
/// removes many calls of it while it is only declared. Nor is formatting, which `format` mostly removes.
fn is_early(name: &str) -> bool {
    name.starts_with(library::PREFIX) && !is_untranslated(name) && !formats(name)
}

fn is_untranslated(name: &str) -> bool {
    (library::UNTRANSLATED.iter()).any(|it| name.starts_with(it))
}

fn formats(name: &str) -> bool {
    library::FORMATTING.contains(&name)
}

/// What lowering found out about a kernel.
pub struct Lowered {
    /// The numbers of the obstacles that remain, which failure records index.
    pub obstacles: Vec<usize>,
    /// Whether it is a site that can reach `catch_unwind`.
    pub catches: bool,
    /// An indirect call that it promised not to make.
    pub breach: Option<Frame>,
    pub mirrored: Option<Mirrored>,
    pub bitcode: Arc<[u8]>,
    /// The module with its indirect calls as [`tables`], if it asks for function pointers.
    pub with_tables: Option<Arc<[u8]>>,
}

/// Lowers a collected kernel until it has only direct calls, and declares only intrinsics and math.
pub fn run<'c>(
    runner: &Runner,
    symbols: &mut Symbols<'c>,
    module: &Module<'c>,
    signature: Signature,
) -> Result<Lowered> {
    let simplify = || runner.try_run(module, "simplify", simplify);
    let specialize = || runner.try_run(module, "specialize", specialize);
    let by_pointer = signature.is_by_pointer;
    let prints = format::prints(module);
    // First, so that it touches the user's arithmetic and not the library's.
    runner.run(module, "float_mode", |it| {
        float_mode::apply(it, signature.float_mode)
    })?;

    let entries = [
        library::ITEM,
        signature.grid(),
        signature.strided_grid(),
        library::RUN,
        signature.steps(),
        library::LANE,
        library::MISMATCH,
    ];
    keep(symbols, module, &entries.map(str::to_owned), &is_early)?;
    describe_arguments(module, signature)?;
    if let Some(kernel) = module.function(library::KERNEL) {
        // Left as a call, it would get the ids through memory.
        kernel.set_exposure(Exposure::Internal);
        kernel.force_inline(module.context);
    }
    simplify()?;
    if signature.is_site {
        let host = symbols.sources.host;
        while runner.try_run(module, "folding", |it| folding::fold_as_host(it, host))? {
            simplify()?;
        }
        folding::stop(module);
    }
    if signature.is_mirrored && runner.run(module, "once", mirror::trust_static_onces)? {
        simplify()?;
    }
    let breach = (signature
        .is_direct_only
        .then(|| direct_only::breach(module)))
    .flatten();

    // Inlining a method can show more calls on objects.
    while runner.run(module, "caches", caches::forget)?
        | runner.try_run(module, "classes", |it| dispatch::on_classes(it, by_pointer))?
    {
        link(symbols, module, &is_early)?;
        specialize()?;
        dispatch::end_preloads(module);
    }

    // What takes the host's addresses as they are must not be translated with the rest.
    let is_due = |name: &str| !(signature.is_mirrored && is_untranslated(name));
    let is_ready = |name: &str| is_due(name) && !formats(name) && !options::is_held_back(name);

    // What is linked now may panic in its turn, or call more math.
    loop {
        runner.run(module, "format", format::defer)?;
        module.run(CLEAN_UP, None)?;
        let names = math::needed(symbols, module, signature.math())?;
        let is_wanted = |name: &str| is_ready(name) && !floats::is_formatter(name);
        if !keep(symbols, module, &names, &is_wanted)? {
            // Only now is all the code there that can show where floats are formatted to.
            runner.run(module, "floats", floats::defer)?;
            if !link(symbols, module, &is_ready)? {
                break;
            }
        }
        if (library::FORMATTING.iter()).any(|name| !module.calls_to(name).is_empty()) {
            simplify()?;
        }
    }
    // The library's own messages have no options.
    let asked = options::asked(module);
    link(symbols, module, &|name| {
        is_due(name) && !options::pads(name)
    })?;
    runner.try_run(module, "options", |it| options::drop_others(it, asked))?;
    link(symbols, module, &is_due)?;
    if !prints {
        runner.run(module, "output", format::forget_output)?;
    }

    let mut hosted = signature.is_mirrored.then(mirror::Functions::default);
    if runner.try_run(module, "addresses", |it| {
        dispatch::on_addresses(it, by_pointer, hosted.as_mut())
    })? {
        mirror::forget_host_callees(module);
        link(symbols, module, &is_due)?;
        specialize()?;
    }
    let mut mirrored = None;
    if let Some(hosted) = hosted {
        // In what was linked last, every pointer still goes through memory and so seems to be the host's.
        simplify()?;
        mirrored = Some(runner.try_run(module, "mirror", |it| mirror::translate(it, hosted))?);
        link(symbols, module, &|name| !formats(name))?;
        runner.run(module, "lookups", mirror::inline)?;
        simplify()?;
    }
    let catches = obstacles::take_catches(module);
    let obstacles = runner.run(module, "obstacles", obstacles::define)?;
    runner.run(module, "stack", stack::guard_recursion)?;
    link(symbols, module, &|_| true)?;
    // A target may have another stack for it to measure.
    expose(module, library::CHECK_STACK, Exposure::Opaque);
    module.run(
        "cgscc(inline),function(sroa,early-cse,simplifycfg),globaldce",
        None,
    )?;

    let mut with_tables = None;
    if !tables::all(module).is_empty() {
        with_tables = Some(finish(runner, &module.context.read(&module.bitcode())?)?);
        runner.run(module, "tables", tables::inline)?;
        specialize()?;
    }
    Ok(Lowered {
        obstacles,
        catches,
        breach,
        mirrored,
        bitcode: finish(runner, module)?,
        with_tables,
    })
}

/// Lets the optimizer read the kernel's arguments wherever that suits it.
fn describe_arguments(module: &Module<'_>, signature: Signature) -> Result<()> {
    let promises = [
        ("noalias", 0),
        ("readonly", 0),
        ("align", signature.arguments_align),
        ("dereferenceable", signature.arguments_size.max(1)),
    ];
    let (item, place) = (
        library::item(module)?,
        Place::Parameter(library::item::ARGUMENTS),
    );
    for (name, number) in promises {
        item.add_attribute(place, module.context.number_attribute(name, number));
    }
    Ok(())
}

/// Improves loops, and adds what is known of the kernel's memory and of its rare paths.
fn finish(runner: &Runner, module: &Module<'_>) -> Result<Arc<[u8]>> {
    runner.try_run(module, "counters", counters::simplify)?;
    runner.run(module, "clamps", clamps::simplify)?;
    runner.try_run(module, "arrays", unroll::to_free_arrays)?;
    runner.run(module, "latches", latches::merge)?;
    groups::scope_atomics(module);
    runner.run(module, "aliasing", aliasing::annotate)?;
    runner.run(module, "cold", cold::shrink)?;
    module.verify().map(|()| module.bitcode().into())
}

/// The numbers of the obstacles that optimization leaves in a collected function.
pub fn reachable_obstacles<'c>(
    symbols: &mut Symbols<'c>,
    module: &Module<'c>,
) -> Result<Vec<usize>> {
    link(symbols, module, &is_early)?;
    simplify(module)?;
    while caches::forget(module) {
        simplify(module)?;
    }
    Ok(obstacles::define(module))
}

/// Links the library's functions `names` for the targets to call, and what else `wanted` accepts.
/// Returns whether anything was linked.
fn keep<'c>(
    symbols: &mut Symbols<'c>,
    module: &Module<'c>,
    names: &[String],
    wanted: &dyn Fn(&str) -> bool,
) -> Result<bool> {
    for name in names {
        let original = (symbols.library(name)?).ok_or_else(|| library::lacking(name))?;
        library::declare(module, name, original.value_type());
    }
    let any = link(symbols, module, wanted)?;
    for name in names {
        expose(module, name, Exposure::Kept);
    }
    // A target gives `item`'s parameters their meaning, and may replace the others.
    for function in module.definitions() {
        let name = function.name();
        let is_replaceable = [library::APPROX, library::ATOMICS]
            .iter()
            .any(|it| name.starts_with(it));
        if is_replaceable || [library::ITEM, library::LACKS].contains(&name) {
            function.set_exposure(Exposure::Opaque);
        }
    }
    Ok(any)
}

fn expose(module: &Module<'_>, name: &str, exposure: Exposure) {
    if let Some(function) = module.function(name) {
        function.set_exposure(exposure);
    }
}

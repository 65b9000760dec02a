//! The passes that every target shares, in their order.

mod aliasing;
mod caches;
mod callees;
mod cold;
mod direct_only;
mod dispatch;
pub mod flatten;
mod float_mode;
mod format;
pub mod groups;
pub mod implicit;
mod obstacles;
pub mod portable;
pub mod stack;
pub mod tables;
mod template;

use falx_image::catalog::Frame;

use crate::collect::link;
use crate::descriptors::Signature;
use crate::library;
use crate::llvm::{Error, Exposure, Module, Result, Value};
use crate::symbols::Symbols;

/// Inlining is what turns views into addresses and dispatch into switches, so it is generous.
const INLINE_THRESHOLD: i32 = 1200;

/// Removes what only a lowered call used, assumptions about it included.
const CLEAN_UP: &str =
    "function(drop-unnecessary-assumes,instcombine<no-verify-fixpoint>,dse,sroa,adce),globaldce";

/// Gives a new module the host's layout, and a triple that makes LLVM assume no C library.
pub fn prepare(module: &Module<'_>) {
    module.set_target(
        "nvptx64-nvidia-cuda",
        "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128",
    );
}

/// LLVM's inlining and scalar optimizations, without what depends on the target.
fn simplify(module: &Module<'_>) -> Result<()> {
    groups::mark_convergent(module);
    module.verify()?;
    module.run_with_inlining("thinlto-pre-link<O3>,globaldce", None, INLINE_THRESHOLD)
}

/// The allocator and formatting wait: LLVM removes many calls of the one while it is a known
/// declaration, and `format` most calls of the other.
fn is_early(name: &str) -> bool {
    name.starts_with(library::PREFIX) && !name.starts_with(library::HEAP) && name != library::WRITE
}

/// What lowering found out about a kernel.
pub struct Lowered {
    /// The numbers of the obstacles that remain, which failure records index.
    pub obstacles: Vec<usize>,
    /// An indirect call that it promised not to make.
    pub breach: Option<Frame>,
    /// The module with its indirect calls as [`tables`], if it asks for function pointers.
    pub with_tables: Option<Vec<u8>>,
}

/// Lowers a collected kernel until it has only direct calls, and declares only intrinsics and math.
pub fn lower<'c>(
    symbols: &mut Symbols<'c>,
    module: &Module<'c>,
    signature: Signature,
) -> Result<Lowered> {
    // First, so that it touches the user's arithmetic and not the library's.
    float_mode::apply(module, signature.float_mode);

    let entries = [
        library::ITEM,
        signature.grid(),
        library::RUN,
        signature.batches(),
        library::LANE,
    ]
    .map(str::to_owned);
    keep(symbols, module, &entries, &is_early)?;
    expose(module, library::KERNEL, Exposure::Internal);
    simplify(module)?;
    let breach = signature
        .is_direct_only
        .then(|| direct_only::breach(module))
        .flatten();

    // Inlining a method can show more calls on objects.
    while caches::forget(module) | dispatch::on_classes(module, signature.is_by_pointer)? {
        link(symbols, module, &is_early)?;
        simplify(module)?;
        dispatch::end_preloads(module);
    }

    // What is linked now may panic in its turn, or call more math.
    loop {
        format::defer(module);
        module.run(CLEAN_UP, None)?;
        let names = portable::needed(symbols, module, signature.float_mode)?;
        if !keep(symbols, module, &names, &|name| name != library::WRITE)? {
            break;
        }
        if !module.calls_to(library::WRITE).is_empty() {
            simplify(module)?;
        }
    }
    link(symbols, module, &|_| true)?;

    if dispatch::on_addresses(module, signature.is_by_pointer)? {
        link(symbols, module, &|_| true)?;
        simplify(module)?;
    }
    let obstacles = obstacles::define(module);
    stack::guard_recursion(module);
    link(symbols, module, &|_| true)?;
    // A target may have another stack for it to measure.
    expose(module, library::CHECK_STACK, Exposure::Opaque);
    module.run(
        "cgscc(inline),function(sroa,early-cse,simplifycfg),globaldce",
        None,
    )?;
    let with_tables = (!tables::all(module).is_empty()).then(|| module.bitcode());
    if with_tables.is_some() {
        tables::inline(module);
        simplify(module)?;
    }
    annotate(module)?;
    Ok(Lowered {
        obstacles,
        breach,
        with_tables,
    })
}

/// The last steps of lowering, which `with_tables` has yet to go through.
pub fn annotate(module: &Module<'_>) -> Result<()> {
    groups::scope_atomics(module);
    aliasing::annotate(module);
    cold::shrink(module);
    module.verify()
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

/// Has the next inliner remove every call of `function`.
pub fn force_inline<'c>(module: &Module<'c>, function: Value<'c>) {
    function.remove_attribute("optnone");
    for it in function.callers().into_iter().chain([function]) {
        it.remove_attribute("noinline");
    }
    module.context.mark(function, &["alwaysinline"]);
}

/// Removes the checks for aspects, for a target that has them all.
pub fn assume_aspects(module: &Module<'_>) -> Result<()> {
    let checks = module.calls_to(library::LACKS);
    if checks.is_empty() {
        return Ok(());
    }
    checks
        .into_iter()
        .for_each(|check| check.replace(check.ty().zero()));
    module.run("function(simplifycfg)", None)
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
        let original = (symbols.library(name)?)
            .ok_or_else(|| Error(format!("the device library has no `{name}`")))?;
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

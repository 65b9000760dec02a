//! The passes that every target shares, in their order.

mod aliasing;
mod caches;
mod callees;
mod cold;
mod dispatch;
pub mod flatten;
mod float_mode;
mod format;
pub mod groups;
pub mod implicit;
mod obstacles;
pub mod portable;
pub mod stack;
mod template;

use crate::collect::link;
use crate::descriptors::Signature;
use crate::library;
use crate::llvm::{Error, Exposure, Module, Result};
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

/// Lowers a collected kernel until it has only direct calls, and declares only intrinsics and math.
/// Returns the numbers of the obstacles that remain, which failure records index.
pub fn lower<'c>(
    symbols: &mut Symbols<'c>,
    module: &Module<'c>,
    signature: Signature,
) -> Result<Vec<usize>> {
    // First, so that it touches the user's arithmetic and not the library's.
    float_mode::apply(module, signature.float_mode);

    // The allocator and formatting wait: LLVM removes many calls of the one while it is a known
    // declaration, and `format` most calls of the other.
    let is_early = |name: &str| {
        name.starts_with(library::PREFIX)
            && !name.starts_with(library::HEAP)
            && name != library::WRITE
    };
    let entries = [library::ITEM, signature.grid(), library::RUN].map(str::to_owned);
    keep(symbols, module, &entries, &is_early)?;
    expose(module, library::KERNEL, Exposure::Internal);
    simplify(module)?;

    // Inlining a method can show more calls on objects.
    while caches::forget(module) | dispatch::on_classes(module)? {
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

    if dispatch::on_addresses(module)? {
        link(symbols, module, &|_| true)?;
        simplify(module)?;
    }
    let obstacles = obstacles::define(module);
    stack::guard_recursion(module);
    link(symbols, module, &|_| true)?;
    module.run(
        "cgscc(inline),function(sroa,early-cse,simplifycfg),globaldce",
        None,
    )?;
    groups::scope_atomics(module);
    aliasing::annotate(module);
    cold::shrink(module);
    module.verify()?;
    Ok(obstacles)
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
    // A target gives `item`'s parameters their meaning, and may replace an approximation or an atomic.
    for function in module.definitions() {
        if function.name() == library::ITEM
            || [library::APPROX, library::ATOMICS]
                .iter()
                .any(|it| function.name().starts_with(it))
        {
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

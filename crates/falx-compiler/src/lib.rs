//! Turns the bitcode that rustc made for the host into device images. `cargo falx` calls it when a
//! program is linked; nothing here is a stable interface.
//!
//! 1. `descriptors` finds the program's kernels and classes.
//! 2. `collect` copies what one kernel reaches into a module of its own, whose hash keys the `cache`.
//! 3. `passes::lower` lowers that module in ways that suit every target.
//! 4. `passes::pipeline` makes each image of it, with the hooks of one of the `targets`.
//! 5. `embed` writes the catalog that the runtime reads.

mod analysis;
mod borrows;
mod cache;
mod captures;
mod collect;
mod descriptors;
mod embed;
mod error;
pub mod executable;
mod host;
mod job;
mod kernel;
mod legalize;
mod library;
mod llvm;
mod passes;
mod program;
mod promises;
mod report;
mod sets;
mod sites;
mod sources;
mod stand_ins;
mod symbols;
mod targets;
pub mod toolchain;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use falx_image::catalog::Images;
use rayon::prelude::*;

use crate::cache::Cache;
pub use crate::error::Error;
pub use crate::host::{Host, System};
use crate::kernel::{Built, Collected};
pub use crate::passes::dump::VARIABLE as DUMP_VARIABLE;
pub use crate::program::{Crate, Kind, Program};
use crate::sites::wrappers;
use crate::sources::Sources;

/// What to add to the link.
#[derive(Clone, Debug)]
pub struct Output {
    /// Object files in the cache.
    pub objects: Vec<PathBuf>,
    /// The C functions whose calls the linker has to send to their wrappers in those objects.
    pub wrapped: Vec<String>,
    /// If any kernel is mirrored, the symbols whose addresses [`executable`] has to find.
    pub imports: Option<Vec<String>>,
    /// For the user, in rustc's style.
    pub warnings: Vec<String>,
    /// How many kernels were compiled.
    pub compiled: usize,
    /// How many were in the cache.
    pub reused: usize,
}

/// A step of [`compile`].
#[derive(Clone, Copy, Debug)]
pub enum Progress {
    /// A kernel is not in the cache, and is about to be compiled.
    Missed,
    /// This many of the kernels are ready.
    Ready {
        /// Those that have been compiled, reused or refused.
        done: usize,
        /// All of them.
        total: usize,
    },
}

/// Loads the LLVM of the toolchain at `sysroot`, or says why it cannot compile kernels.
pub fn open_toolchain(sysroot: &Path) -> Result<(), Error> {
    llvm::load(sysroot).map_err(toolchain::without_llvm)
}

/// The size beyond which a part of a Vulkan shader is interpreted, or why the user's setting of it cannot be used.
pub fn shader_limit() -> Result<u64, Error> {
    Ok(targets::shader_limit()?)
}

/// Compiles the kernels of `program` for its targets.
pub fn compile(program: &Program, progress: &(dyn Fn(Progress) + Sync)) -> Result<Output, Error> {
    open_toolchain(&program.sysroot)?;
    let sources = Arc::new(Sources::open(program)?);
    let cache = Cache::open(&program.cache, &sources, shader_limit()?)?;

    let shared = Arc::clone(&sources);
    let collected: Vec<Collected> = llvm::isolate(move || kernel::collect_all(&shared))?;
    let (done, total) = (AtomicUsize::new(0), collected.len());
    let kernels: Vec<Built> = (collected.into_par_iter().with_max_len(1))
        .map(|kernel| {
            let missed = || progress(Progress::Missed);
            let built = kernel.build(&sources, &cache, program.targets, &missed);
            let done = done.fetch_add(1, Relaxed) + 1;
            progress(Progress::Ready { done, total });
            built
        })
        .collect::<Result<_, Error>>()?;

    let mut objects: Vec<PathBuf> = (kernels.iter())
        .flat_map(|kernel| &kernel.symbols)
        .map(|symbol| cache.path(symbol, job::OBJECT))
        .collect();
    objects.sort();
    objects.dedup();
    objects.push(cache.store(
        &embed::object(program.host, program.targets, &kernels)?,
        "catalog.o",
    )?);
    let can_move = |it: &Images| it.is_site && it.images.iter().any(|it| it.code.is_ok());
    let mut wrapped = Vec::new();
    if program.kind != Kind::StaticLibrary && kernels.iter().any(|it| can_move(&it.images)) {
        objects.push(wrappers::object(&sources, &cache, program.kind)?);
        wrapped = wrappers::names(program.host);
    }
    let compiled = kernels.iter().filter(|kernel| kernel.is_new).count();
    let mirrored = || kernels.iter().filter_map(|it| it.images.mirrored.as_ref());
    let imports = mirrored()
        .flat_map(|it| &it.imports)
        .map(|it| it.symbol.clone());
    Ok(Output {
        objects,
        wrapped,
        imports: mirrored().next().map(|_| imports.collect()),
        warnings: report::warnings(kernels.iter().map(|kernel| &kernel.images)),
        compiled,
        reused: kernels.len() - compiled,
    })
}

/// The LLVM IR of a kernel in the cache, after the passes that all targets share.
pub fn ir(sysroot: &Path, cache: &Path, cache_key: &str) -> Result<String, Error> {
    open_toolchain(sysroot)?;
    let path = cache::path(cache, cache_key, cache::IR);
    let bitcode = std::fs::read(&path).map_err(Error::file(&path))?;
    let context = llvm::Context::new();
    let module = context.read(&bitcode)?;
    module.strip_debug_info();
    Ok(module.text())
}

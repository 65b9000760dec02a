//! What the compiler is given.

use std::path::PathBuf;

use falx_image::targets::Targets;
use serde::{Deserialize, Serialize};

use crate::host::Host;

/// Everything that goes into one link.
#[derive(Clone, Debug)]
pub struct Program {
    /// The toolchain, for its LLVM and the bitcode of its standard library.
    pub sysroot: PathBuf,
    /// What it will run on.
    pub host: Host,
    /// The crate being linked and all that it depends on, less the standard library.
    pub crates: Vec<Crate>,
    /// A folder for compiled kernels, which links may share, also at the same time.
    pub cache: PathBuf,
    /// The back ends to compile for.
    pub targets: Targets,
    /// What is being linked.
    pub kind: Kind,
}

/// The kinds of file that hold images.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// A program, a test or a doctest.
    Executable,
    /// A `cdylib`.
    SharedLibrary,
    /// A `staticlib`, whose final link is not falx's.
    StaticLibrary,
}

/// One crate's bitcode.
#[derive(Clone, Debug)]
pub struct Crate {
    /// Its name, as in symbols.
    pub name: String,
    /// Its codegen units, unoptimized and with v0 symbols.
    pub units: Vec<PathBuf>,
    /// Whether it can hold kernels. If so, and unless it is `falx`, its units have full debug information.
    pub uses_falx: bool,
}

//! What the parts of one build share, handed down through Cargo's environment.

use std::env;
use std::ffi::OsStr;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{ErrorKind, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, RawFd};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use falx_image::targets::Targets;
use fs_err as fs;
use serde::{Deserialize, Serialize};

/// The one target whose bitcode the compiler reads.
const TARGET: &str = "x86_64-unknown-linux-gnu";

const VARIABLE: &str = "FALX_SESSION";
/// A variable that Cargo sets for build scripts alone.
pub const IN_BUILD_SCRIPT: &str = "CARGO_CFG_TARGET_ARCH";

const CACHE: &str = "cache";
const TOOLS: &str = ".tools";

/// Refuses a target that falx cannot compile kernels from.
pub fn check_target(target: &str) -> Result<()> {
    ensure!(
        target == TARGET || target == "host-tuple",
        "`cargo falx` builds only for {TARGET}, not for {target}; \
         use plain `cargo`, which builds kernels for the CPU alone"
    );
    Ok(())
}

/// A tool that this executable stands in for.
#[derive(Clone, Copy)]
pub enum Role {
    Rustc,
    Rustdoc,
    Linker,
}

impl Role {
    /// The role of a path that [`Session::stand_in`] made.
    pub fn of(program: &Path) -> Option<Self> {
        let folder = program.parent()?.file_name()?;
        [Self::Rustc, Self::Rustdoc, Self::Linker]
            .into_iter()
            .find(|role| folder == role.folder())
    }

    fn folder(self) -> &'static str {
        match self {
            Self::Rustc => "falx-rustc",
            Self::Rustdoc => "falx-rustdoc",
            Self::Linker => "falx-linker",
        }
    }
}

/// One run of Cargo.
#[derive(Serialize, Deserialize)]
pub struct Session {
    /// Cargo's build directory.
    root: PathBuf,
    /// The user's rustdoc.
    pub rustdoc: PathBuf,
    /// The back ends to compile kernels for.
    pub targets: Targets,
    /// Under `--verbose`, the user's standard error. Cargo would save what is written to rustc's,
    /// and repeat it in builds that compile nothing.
    log: Option<RawFd>,
}

impl Session {
    pub fn new(root: PathBuf, targets: Targets, verbose: bool) -> Self {
        let rustdoc = match env::var_os("RUSTDOC").map(PathBuf::from) {
            // Under another `cargo falx`, the variable names its stand-in.
            Some(path) if Role::of(&path).is_some() => Self::current().ok().map(|s| s.rustdoc),
            path => path,
        };
        Self {
            root,
            targets,
            rustdoc: rustdoc.unwrap_or_else(|| "rustdoc".into()),
            // SAFETY: `dup` touches no memory. Unlike std's copies, its result is inherited.
            log: verbose
                .then(|| unsafe { libc::dup(libc::STDERR_FILENO) })
                .filter(|&fd| fd >= 0),
        }
    }

    /// The session that this process runs in.
    pub fn current() -> Result<Self> {
        let json = env::var(VARIABLE).context("this program is only for `cargo falx` to call")?;
        Ok(serde_json::from_str(&json)?)
    }

    /// Makes this the session of `command`.
    pub fn export(&self, command: &mut Command) -> Result<()> {
        command.env(VARIABLE, serde_json::to_string(self)?);
        Ok(())
    }

    /// Whether Cargo builds into `folder` for this session. Build scripts and tests inherit the
    /// stand-ins, and what they compile is their own affair.
    pub fn owns(&self, folder: &Path) -> bool {
        folder.starts_with(&self.root)
            && !folder.starts_with(self.root.join("tmp"))
            && env::var_os(IN_BUILD_SCRIPT).is_none()
    }

    /// The compiler's cache.
    pub fn cache(&self) -> PathBuf {
        self.root.join(CACHE)
    }

    /// A path that ends in `name` and runs this executable in `role`.
    pub fn stand_in(&self, role: Role, name: impl AsRef<OsStr>) -> Result<PathBuf> {
        let executable = env::current_exe()?;
        let tools = self.root.join(TOOLS).join(digest(&executable));
        let folder = tools.join(role.folder());
        fs::create_dir_all(&folder)?;
        let link = folder.join(name.as_ref());
        match fs::os::unix::fs::symlink(executable, &link) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error.into()),
            _ => Ok(link),
        }
    }

    /// Shows a line under `--verbose`.
    pub fn log(&self, line: &str) -> Result<()> {
        if let Some(fd) = self.log {
            // SAFETY: this process inherited the descriptor, and never closes it.
            let mut file = ManuallyDrop::new(unsafe { File::from_raw_fd(fd) });
            file.write_all(format!("{line}\n").as_bytes())?;
        }
        Ok(())
    }
}

/// The compiler's cache in the build directory that holds `file`, if one does.
pub fn cache_above(file: &Path) -> Option<PathBuf> {
    let root = file
        .ancestors()
        .find(|folder| folder.join(TOOLS).is_dir())?;
    Some(root.join(CACHE))
}

/// A short name for `value`.
pub fn digest(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

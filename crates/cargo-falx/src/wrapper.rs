//! Stands in for rustc: adds the flags that device code needs, and keeps each crate's bitcode.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use falx_compiler::{Host, System, toolchain};
use fs_err as fs;

use crate::compatibility::{self, Toolchain};
use crate::dialect::Dialect;
use crate::images::{self, Goal, Kind, Report};
use crate::invocation::{DebugInfo, Invocation};
use crate::linker::{Job, Linked};
use crate::session::Session;
use crate::store::{Entry, Record};
use crate::{archive, cargo, temporaries};

/// Identifies this executable, its LLVM and its targets. Crates that hold images depend on it, so a
/// change to any of those relinks them.
pub const TOOL_VARIABLE: &str = "FALX_TOOL";
/// Holds [`FORMAT`](crate::store::FORMAT). Every crate with bitcode depends on it.
pub const FORMAT_VARIABLE: &str = "FALX_BITCODE_FORMAT";
/// Identifies what the tool asks of the library and of std. `falx` depends on it, so that a tool
/// that asks something else checks again.
pub const VERSION_VARIABLE: &str = "FALX_TOOL_VERSION";

/// Leave bitcode behind, with symbols that spell out their generic arguments.
///
/// The runtime finds the host's functions by those symbols, and calls some. So a function that is merged
/// with another keeps its symbol, and none has its reference parameters turned into values.
/// It also copies statics whole, so none is split into its fields or stored in fewer bytes.
pub const BITCODE_FLAGS: [&str; 4] = [
    "-Csave-temps",
    "-Csymbol-mangling-version=v0",
    "-Cllvm-args=-mergefunc-preserve-debug-info",
    "-Cllvm-args=-opt-disable=argpromotion,globalopt",
];
/// For crates that can hold kernels: the compiler reads what closures capture from debug types.
pub const KERNEL_FLAG: &str = "-Cdebuginfo=2";
/// For the other crates, whose lines are in diagnostics.
const LINES_FLAG: &str = "-Cdebuginfo=line-tables-only";
/// Drops the types once the bitcode is saved, so that the host's code is not generated with them.
const DROP_TYPES_FLAG: &str = "-Cpasses=strip-nonlinetable-debuginfo";

/// The crates that the compiler builds into images on its own account, in place of a C library, and
/// the one that stands in for C's allocator.
const DEVICE_LIBRARIES: [&str; 4] = ["falx_device", "falx_heap", "falx_image", "libm"];
const DEVICE_LIBRARY_FLAGS: [&str; 3] = [
    "-Copt-level=3",
    "-Cdebug-assertions=off",
    "-Coverflow-checks=off",
];

pub fn run(args: Vec<OsString>) -> Result<ExitCode> {
    let (program, args) = args.split_first().context("expected the path of rustc")?;
    let rustc = || {
        let mut command = Command::new(program);
        command.args(args);
        command
    };
    let session = Session::current()?;
    let invocation = Invocation::new(args)?;
    let out_dir = invocation.value("--out-dir").map(Path::new);
    let Some(out_dir) = out_dir.filter(|folder| session.owns(folder)) else {
        return cargo::replace_process(&mut rustc());
    };
    if !can_hold_kernels(&invocation) {
        return temporaries::sweeping(out_dir, || cargo::status(&mut rustc()));
    }
    temporaries::sweeping(out_dir, || {
        let host = match session.host(&invocation) {
            Ok(host) => host,
            Err(reason) => return without_images(&invocation, out_dir, rustc(), &reason),
        };
        match Crate::new(&session, &invocation, out_dir, host)? {
            Some(krate) => {
                if krate.record.name == "falx" && !invocation.has("--test") {
                    // A workspace wrapper, such as clippy's, comes before rustc.
                    let wraps =
                        env::var_os("RUSTC_WORKSPACE_WRAPPER").is_some_and(|it| it == *program);
                    let sysroot = Toolchain::of(rustc())?.sysroot;
                    let plain = if wraps { &args[0] } else { program };
                    check_fit(&session, plain, &invocation, &sysroot, host)?;
                }
                krate.compile(&session, &invocation, rustc)
            }
            None => cargo::status(&mut rustc()),
        }
    })
}

/// Whether rustc is to generate code that a program could run.
fn can_hold_kernels(invocation: &Invocation) -> bool {
    let types = invocation.list("--crate-type");
    let build_script = types.contains(&"bin")
        && (invocation.value("--crate-name")).is_some_and(|it| it.starts_with("build_script_"))
        && env::var_os("CARGO_BIN_NAME").is_none();
    !build_script && !types.contains(&"proc-macro") && invocation.list("--emit").contains(&"link")
}

/// Where a crate's outputs are.
fn entry(invocation: &Invocation, out_dir: &Path) -> Entry {
    let name = invocation.value("--crate-name").unwrap_or_default();
    let extra = invocation.codegen("extra-filename").unwrap_or_default();
    Entry {
        out_dir: out_dir.into(),
        stem: format!("{name}{extra}"),
    }
}

/// Builds a crate as plain Cargo would. Each program gives the same warning, which Cargo shows once.
fn without_images(
    invocation: &Invocation,
    out_dir: &Path,
    mut rustc: Command,
    reason: &str,
) -> Result<ExitCode> {
    let code = cargo::status(&mut rustc)?;
    if code == ExitCode::SUCCESS {
        let types = invocation.list("--crate-type");
        if types.is_empty() || types.iter().any(|it| !["lib", "rlib"].contains(it)) {
            images::diagnose("warning", &compatibility::without_images(reason));
        }
        depend_on(&entry(invocation, out_dir), &[FORMAT_VARIABLE])?;
    }
    Ok(code)
}

/// The entries of the libraries that a crate names.
pub fn dependencies(session: &Session, invocation: &Invocation) -> Vec<Entry> {
    let externs = invocation.externs().filter(|file| session.owns(file));
    externs.filter_map(Entry::of_library).collect()
}

/// Whether any of these crates is `falx` or depends on it.
pub fn any_uses_falx(crates: &[Entry]) -> Result<bool> {
    (crates.iter()).try_fold(false, |any, entry| Ok(any || entry.record()?.uses_falx))
}

/// A crate whose code a kernel could reach.
struct Crate {
    entry: Entry,
    record: Record,
    /// Whether rustc links something that needs images.
    links: bool,
    /// Whether it makes a static library that needs them.
    archives: bool,
    /// What it makes. Of several kinds, this is the one that can do least.
    kind: Kind,
    host: Host,
}

impl Crate {
    fn new(
        session: &Session,
        invocation: &Invocation,
        out_dir: &Path,
        host: Host,
    ) -> Result<Option<Self>> {
        let name = invocation.value("--crate-name").unwrap_or_default();
        let types = invocation.list("--crate-type");
        let is = |kind| types.contains(&kind);
        let dependencies = dependencies(session, invocation);
        let uses_falx = name == "falx" || any_uses_falx(&dependencies)?;
        if !(uses_falx || is("lib") || is("rlib")) {
            return Ok(None);
        }
        ensure!(
            !(uses_falx && is("dylib")),
            "`{name}` uses falx, so it cannot be a Rust `dylib`, whose generic kernels would be \
             split between two files; make it a `lib` or a `cdylib`"
        );
        ensure!(
            !(uses_falx && is("staticlib") && host.system() == System::Windows),
            "`{name}` uses falx, so on Windows it cannot be a `staticlib`; make it a `cdylib`"
        );

        // After link-time optimization the objects no longer tell which units are current.
        let reuses_units = invocation.codegen("incremental").is_some() && !invocation.runs_lto();
        let metadata = invocation.codegen("metadata").unwrap_or_default();
        Ok(Some(Self {
            host,
            entry: entry(invocation, out_dir),
            record: Record {
                name: name.into(),
                uses_falx,
                dependencies,
                incremental: reuses_units.then(|| metadata.into()),
            },
            // Cargo gives tests and benchmarks no type.
            links: uses_falx && (types.is_empty() || is("bin") || is("cdylib")),
            archives: uses_falx && is("staticlib"),
            kind: match (is("staticlib"), is("cdylib")) {
                (true, _) => Kind::StaticLibrary,
                (_, true) => Kind::SharedLibrary,
                _ => Kind::Executable,
            },
        }))
    }

    fn compile(
        &self,
        session: &Session,
        invocation: &Invocation,
        rustc: impl Fn() -> Command,
    ) -> Result<ExitCode> {
        let Self { entry, record, .. } = self;
        let mut command = rustc();
        self.add_flags(invocation, &mut command);
        let toolchain = (self.links || self.archives).then(|| Toolchain::of(rustc()));
        let goal = toolchain.transpose()?.map(|it| Goal {
            sysroot: it.sysroot,
            host: self.host,
            kind: self.kind,
        });
        let linker = Dialect(self.host.system()).linker(invocation.codegen("linker"));
        if let Some(goal) = goal.clone().filter(|_| self.links) {
            let job = Job {
                linker: linker.clone(),
                linked: Linked::Crate(entry.clone()),
                goal,
            };
            job.intercept(session, &mut command)?;
        }

        entry.begin(record)?;
        let code = cargo::status(&mut command)?;
        if code != ExitCode::SUCCESS {
            return Ok(code);
        }
        entry.commit()?;
        entry.remove_temporaries()?;

        let mut variables = vec![FORMAT_VARIABLE];
        if record.name == "falx" {
            variables.push(VERSION_VARIABLE);
        }
        if let Some(goal) = goal {
            variables.push(TOOL_VARIABLE);
            let report = if self.links {
                Report::load(entry)?
            } else {
                images::compile_crate(session, goal, entry)?
            };
            let Some(objects) = report.show(session, &record.name) else {
                return Ok(ExitCode::FAILURE);
            };
            if self.archives {
                archive::add(entry, &linker, &objects)?;
            }
        }
        depend_on(entry, &variables)?;
        Ok(ExitCode::SUCCESS)
    }

    /// These come after the user's flags, and the last of a name wins.
    fn add_flags(&self, invocation: &Invocation, rustc: &mut Command) {
        rustc.args(BITCODE_FLAGS);
        let wanted = invocation.debug_info();
        if self.record.name == "falx" && !invocation.has("--test") {
            // Its kernels are all generic, and its lines are left out of diagnostics. But unless it is
            // optimized, other crates use its instances of generic functions.
            let shares_instances = !matches!(invocation.codegen("opt-level"), Some("2" | "3"));
            if shares_instances && wanted == DebugInfo::None {
                rustc.arg(LINES_FLAG);
            }
        } else if self.record.uses_falx {
            rustc.arg(KERNEL_FLAG);
            if wanted != DebugInfo::More {
                rustc.arg(DROP_TYPES_FLAG);
            }
        } else if wanted == DebugInfo::None {
            rustc.arg(LINES_FLAG);
        }
        if DEVICE_LIBRARIES.contains(&&*self.record.name) && !invocation.has("--test") {
            rustc.args(DEVICE_LIBRARY_FLAGS);
        }
        if invocation.codegen("incremental").is_some() {
            let cache = self.entry.path("incremental");
            rustc.arg(format!("-Cincremental={}", cache.display()));
        }
    }
}

/// Has Cargo rebuild a crate when one of these variables changes, as if it had used `env!`.
fn depend_on(Entry { out_dir, stem }: &Entry, variables: &[&str]) -> Result<()> {
    let dep_info = out_dir.join(format!("{stem}.d"));
    let mut dep_info = fs::OpenOptions::new().append(true).open(dep_info)?;
    for variable in variables {
        writeln!(dep_info, "# env-dep:{variable}={}", env::var(variable)?)?;
    }
    Ok(())
}

/// Checks the library and the toolchain's std. Cargo compiles `falx` again whenever the one, the
/// other or the checks are new, so that is when this runs.
fn check_fit(
    session: &Session,
    rustc: &OsStr,
    invocation: &Invocation,
    sysroot: &Path,
    host: Host,
) -> Result<()> {
    let package = env::var_os("CARGO_MANIFEST_DIR").context("Cargo named no package")?;
    compatibility::check_library(Path::new(&package), &env::var("CARGO_PKG_VERSION")?)?;
    // The std of any other machine has layouts of its own, which say nothing of the host's.
    if let Some(own) = Host::of(&session.own_triple) {
        let mut rustc = Command::new(rustc);
        let linker = invocation.codegen("linker").filter(|_| own == host);
        rustc.args(linker.map(|it| format!("-Clinker={it}")));
        toolchain::check_layouts(rustc)?;
    }
    if let Some(warning) = toolchain::check_paths(Command::new(rustc), sysroot, host)? {
        images::diagnose("warning", &warning);
    }
    Ok(())
}

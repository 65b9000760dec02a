//! Starts Cargo with falx in place of rustc and rustdoc.

use std::env;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{self, Command, ExitCode, Stdio};

use anyhow::{Context, Result, anyhow};
use falx_compiler::DUMP_VARIABLE;
use falx_compiler::toolchain::{self, LLVM_VARIABLE};
use falx_image::targets::Targets;
use fs_err as fs;
use serde::Deserialize;

use crate::arguments::Arguments;
use crate::compatibility::{self, Toolchain};
use crate::console::Console;
use crate::session::{self, Role, Session};
use crate::{store, system, wrapper};

/// The part of `cargo metadata` that says where Cargo builds.
#[derive(Deserialize)]
struct Directories {
    target_directory: PathBuf,
    build_directory: PathBuf,
}

/// `cargo NAME ARGUMENTS`, with device code compiled in.
pub fn command(name: &str, mut arguments: Arguments) -> Result<(Command, Session)> {
    let mut command = plain(name);
    let toolchain = Toolchain::of(compatibility::rustc())?;
    let mut triples = arguments.values("--target")?;
    if triples.is_empty() {
        triples.extend(env::var_os("CARGO_BUILD_TARGET"));
    }
    let no_llvm = match name {
        "clean" => None,
        _ => toolchain.check_llvm(&triples)?,
    };

    // Cargo does not count a wrapper among a crate's inputs: in a shared directory it would take
    // crates without bitcode for fresh.
    let usual = directories(&mut arguments)?;
    let target = subdirectory(&usual.target_directory)?;
    let build = subdirectory(&usual.build_directory)?;
    command.arg("--target-dir").arg(&target);
    if build != target {
        // A JSON string is a TOML string too.
        let setting = format!("build.build-dir={}", serde_json::to_string(&build)?);
        arguments.set_last("--config", setting);
    }
    command.args(arguments.as_slice());

    let targets = env::var_os(Targets::VARIABLE).unwrap_or_default();
    let targets: Targets = targets.to_string_lossy().parse()?;
    // Crates that were built without bitcode, for want of LLVM, are built again once there is one.
    let format = if no_llvm.is_some() {
        "none"
    } else {
        store::FORMAT
    };
    let console = Console::new(&arguments)?;
    let session = Session::new(build, targets, toolchain.triple, no_llvm, console)?;
    session.export(&mut command)?;
    let mut tools = vec![env::current_exe()?];
    if let Some(llvm) = env::var_os(LLVM_VARIABLE).filter(|path| !path.is_empty()) {
        // Cargo runs rustc in other folders, where a relative path would mean something else.
        let llvm =
            fs::canonicalize(llvm).with_context(|| format!("{LLVM_VARIABLE} cannot be used"))?;
        command.env(LLVM_VARIABLE, &llvm);
        tools.push(llvm);
    }
    let stamp = |file: &PathBuf| fs::metadata(file).and_then(|it| Ok((it.len(), it.modified()?)));
    let stamps = tools.iter().map(stamp).collect::<Result<Vec<_>, _>>()?;
    // A dump is written while kernels are compiled, so asking for one links the program again.
    let dump = env::var_os(DUMP_VARIABLE).filter(|folder| !folder.is_empty());
    let dump = dump.map(std::path::absolute).transpose()?;
    command.envs(dump.iter().map(|folder| (DUMP_VARIABLE, folder)));
    let tool = session::digest((stamps, targets, dump, falx_compiler::shader_limit()?));
    let version = session::digest((
        crate::VERSION,
        compatibility::FINGERPRINT,
        toolchain::checks(),
    ));
    command
        // This displaces a compiler cache, which would restore a crate without its bitcode.
        .env("RUSTC_WRAPPER", session.stand_in(Role::Rustc, "wrapper")?)
        .env("RUSTDOC", session.stand_in(Role::Rustdoc, "wrapper")?)
        .env(wrapper::TOOL_VARIABLE, tool)
        .env(wrapper::FORMAT_VARIABLE, format)
        .env(wrapper::VERSION_VARIABLE, version)
        .env_remove(session::IN_BUILD_SCRIPT);
    Ok((command, session))
}

/// Runs `cargo NAME ARGUMENTS`, with device code compiled in.
pub fn run(name: &str, arguments: Arguments) -> Result<ExitCode> {
    if arguments.asks_for_help() {
        // This needs no package.
        return replace_process(plain(name).args(arguments.as_slice()));
    }
    replace_process(&mut command(name, arguments)?.0)
}

/// Becomes `command`, as far as the system allows.
pub fn replace_process(command: &mut Command) -> Result<ExitCode> {
    let error = system::replace_process(command);
    Err(cannot_run(command, error))
}

/// Runs `command`, and returns its exit status.
pub fn status(command: &mut Command) -> Result<ExitCode> {
    let status = command.status();
    let status = status.map_err(|error| cannot_run(command, error))?;
    Ok(system::exit_code(status).into())
}

/// Runs `command`, and returns its standard output. If it fails, this process ends as it did: it
/// has already said why.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.map_err(|error| cannot_run(command, error))?;
    if !output.status.success() {
        process::exit(system::exit_code(output.status).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

fn cannot_run(command: &Command, error: std::io::Error) -> anyhow::Error {
    let program = command.get_program().display();
    match error.kind() {
        ErrorKind::NotFound => {
            anyhow!("cannot find `{program}`; install it, or add its folder to PATH")
        }
        _ => anyhow!("cannot run `{program}`: {error}"),
    }
}

/// `cargo NAME`, as it is.
pub fn plain(name: &str) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.arg(name);
    command
}

/// Where plain Cargo would build. Takes `--target-dir` out of the arguments.
fn directories(arguments: &mut Arguments) -> Result<Directories> {
    let mut metadata = plain("metadata");
    metadata.args(["--format-version=1", "--no-deps", "--quiet"]);
    for option in ["--manifest-path", "--config"] {
        for value in arguments.values(option)? {
            metadata.arg(option).arg(value);
        }
    }
    if let Some(directory) = arguments.take_value("--target-dir")? {
        metadata.env("CARGO_TARGET_DIR", directory);
    }
    serde_json::from_str(&output(&mut metadata)?).context("cannot read `cargo metadata`")
}

/// Creates falx's part of one of Cargo's directories.
fn subdirectory(parent: &Path) -> Result<PathBuf> {
    let directory = parent.join("falx");
    // Cargo marks its directories as caches only when it creates them itself.
    for folder in [parent, &directory] {
        if !folder.exists() {
            fs::create_dir_all(folder)?;
            let signature = "Signature: 8a477f597d28d172789f06886806bc55\n";
            fs::write(folder.join("CACHEDIR.TAG"), signature)?;
        }
    }
    Ok(system::resolve(&directory)?)
}

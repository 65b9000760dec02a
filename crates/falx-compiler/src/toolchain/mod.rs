//! Checking that a Rust toolchain is one that the compiler understands.

pub(crate) mod assumptions;

use std::fs;
use std::hash::Hash;
use std::path::Path;
use std::process::{Command, Stdio};

use object::{Object, ObjectSection, ObjectSymbol};

use self::assumptions::{LAYOUTS, PATHS, Role};
use crate::error::Error;
pub use crate::llvm::VARIABLE as LLVM_VARIABLE;
use crate::symbols::demangle;

/// The toolchain that every test has been run with. The repository's `rust-toolchain.toml` names it.
pub const TESTED: &str = "1.95.0";

const PROBE: &str = include_str!("probe.rs");

/// Compares the standard library of `rustc` with what the compiler assumes of it.
///
/// A layout that differs is an error, because kernels would be compiled wrongly. Without a path,
/// the code that uses it only counts as needing the host, so that draws the warning that is returned.
pub fn check_std(rustc: Command) -> Result<Option<String>, Error> {
    compare(rustc, PROBE, PATHS)
}

/// Everything that the result of [`check_std`] depends on, besides the toolchain.
pub fn checks() -> impl Hash {
    (
        PROBE,
        LAYOUTS,
        Vec::from_iter(PATHS.iter().map(|(_, path)| path)),
    )
}

/// The error for a toolchain that has this `fault`.
pub(crate) fn unusable(fault: String) -> Error {
    let remedy = remedy();
    Error::Toolchain { fault, remedy }
}

fn compare(rustc: Command, source: &str, paths: &[(Role, &str)]) -> Result<Option<String>, Error> {
    let folder = tempfile::tempdir().map_err(Error::file(&std::env::temp_dir()))?;
    let probe = folder.path().join("probe");
    build(rustc, source, &probe)?;

    let mut changed = String::new();
    for (name, layout) in LAYOUTS {
        let mut test = Command::new(&probe);
        let status = test.arg(name).stderr(Stdio::null()).status();
        if !status.map_err(Error::file(&probe))?.success() {
            changed += &format!("\n  = note: falx assumes that {layout}");
        }
    }
    if !changed.is_empty() {
        let fault = format!("its standard library has other layouts than falx knows{changed}");
        return Err(unusable(fault));
    }

    let present = symbols(&probe)?;
    let is_present = |listed| present.iter().any(|it| assumptions::matches(listed, it));
    let missing: String = (paths.iter().filter(|(_, listed)| !is_present(listed)))
        .map(|(_, listed)| format!("\n   = note: it has no `{listed}`"))
        .collect();
    Ok((!missing.is_empty()).then(|| {
        format!(
            "this toolchain's standard library has moved items that falx knows by name{missing}\n   \
             = note: a kernel that uses them may be slower, or fail on any device but `cpu`\n   \
             = help: {}",
            remedy()
        )
    }))
}

/// What to do about a toolchain that does not fit.
pub(crate) fn remedy() -> String {
    format!(
        "run `rustup toolchain install {TESTED} && rustup override set {TESTED}` in your package, \
         or update falx and cargo-falx"
    )
}

fn build(mut rustc: Command, source: &str, probe: &Path) -> Result<(), Error> {
    let file = probe.with_extension("rs");
    fs::write(&file, source).map_err(Error::file(&file))?;
    // Dead code stays, so that the program has all of std's symbols.
    let flags = "--edition=2024 --cap-lints=allow -Csymbol-mangling-version=v0 -Clink-dead-code -g";
    rustc.args(flags.split(' ')).arg(file).arg("-o").arg(probe);
    let output = rustc.output();
    let output = output.map_err(Error::file(Path::new(rustc.get_program())))?;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    let fault = format!("it cannot build a small program:\n{}", said.trim_end());
    Err(unusable(fault))
}

/// The paths of the functions and statics in an executable, and of the functions that were inlined.
fn symbols(program: &Path) -> Result<Vec<String>, Error> {
    let bytes = fs::read(program).map_err(Error::file(program))?;
    let file = object::File::parse(&*bytes)
        .map_err(|error| unusable(format!("its programs cannot be read: {error}")))?;
    let names = file.symbols().filter_map(|symbol| symbol.name().ok());
    let debug = file
        .section_by_name(".debug_str")
        .and_then(|it| it.data().ok());
    let debug = debug.unwrap_or_default().split(|&byte| byte == 0);
    let inlined = debug.filter_map(|it| str::from_utf8(it).ok().filter(|it| it.starts_with("_R")));
    Ok(names.chain(inlined).map(demangle).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rustc() -> Command {
        Command::new(std::env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()))
    }

    #[test]
    fn this_toolchain_is_as_the_table_says() {
        assert_eq!(check_std(rustc()).unwrap(), None);
    }

    #[test]
    fn a_path_that_std_lacks_is_named() {
        let paths = [
            (Role::Hook("hooks::wake"), "std::sys::moved::wake"),
            (Role::Hook("hooks::abort"), "std::process::abort"),
            (Role::HostOnly("files"), "std::files::"),
        ];
        let warning = compare(rustc(), PROBE, &paths).unwrap().unwrap();
        assert!(warning.contains("`std::sys::moved::wake`"), "{warning}");
        assert!(warning.contains("`std::files::`"), "{warning}");
        assert!(!warning.contains("abort"), "{warning}");
    }

    #[test]
    fn a_layout_that_differs_is_refused_by_name() {
        // To the probe, an argument's formatter now seems to come before its value.
        let swapped = PROBE.replace("[value, formatter, next, _]", "[formatter, value, _, next]");
        let error = compare(rustc(), &swapped, PATHS).unwrap_err().to_string();
        assert!(error.contains("an argument of `format_args!`"), "{error}");
        assert_eq!(error.matches("falx assumes").count(), 1, "{error}");
    }
}

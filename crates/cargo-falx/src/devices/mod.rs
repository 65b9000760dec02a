//! `cargo falx devices`: lists this machine's devices, and says why any are missing.

#[cfg(feature = "devices")]
mod listing;

use std::io::{self, Write};

use anyhow::{Result, bail};
use falx_compiler::toolchain;

use crate::arguments::Arguments;
use crate::compatibility::{self, Toolchain};

const ADVICE: &str = "\
A program built with `cargo falx` takes the best of these, and FALX_DEVICE=<name> picks another.
One built with plain `cargo` has only cpu and sim.";

pub fn run(arguments: &Arguments) -> Result<()> {
    if let Some(extra) = arguments.as_slice().first() {
        bail!(
            "`cargo falx devices` takes no arguments, but was given `{}`",
            extra.display()
        );
    }
    list()?;
    writeln!(io::stdout(), "\n{ADVICE}")?;
    match check_toolchain() {
        Ok(None) => {}
        Ok(Some(warning)) => eprintln!("warning: {warning}"),
        Err(error) => eprintln!("warning: {error:#}"),
    }
    Ok(())
}

#[cfg(feature = "devices")]
fn list() -> Result<()> {
    Ok(listing::print()?)
}

/// The repository's alias builds the tool without the runtime, so this builds that when it is wanted.
#[cfg(not(feature = "devices"))]
fn list() -> Result<()> {
    let package = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let manifest = package.join("../../dev/falx-devices/Cargo.toml");
    anyhow::ensure!(
        manifest.is_file(),
        "this cargo-falx was built without its feature `devices`; install it with its default features"
    );
    let mut cargo = crate::cargo::plain("run");
    let listing = crate::cargo::output(cargo.arg("--manifest-path").arg(manifest))?;
    Ok(write!(io::stdout(), "{listing}")?)
}

/// The warning that a build would give, if any.
fn check_toolchain() -> Result<Option<String>> {
    let own = Toolchain::of(compatibility::rustc())?;
    let host = match (compatibility::host(&own.triple), own.check_llvm(&[])?) {
        (Ok(host), None) => host,
        (Err(reason), _) | (_, Some(reason)) => {
            return Ok(Some(compatibility::without_images(&reason)));
        }
    };
    toolchain::check_layouts(compatibility::rustc())?;
    Ok(toolchain::check_paths(
        compatibility::rustc(),
        &own.sysroot,
        host,
    )?)
}

//! `cargo falx devices`: lists this machine's devices, and says why any are missing.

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
    let discovery = falx::discover();
    let mut out = io::stdout().lock();
    for device in &discovery.devices {
        let gibibytes = device.memory() as f64 / f64::from(1 << 30);
        let units = device.limits().compute_units;
        let aspects = device.aspects().iter().map(|aspect| format!("{aspect:?}"));
        writeln!(out, "{:9} {}", device.id(), device.name())?;
        let mut all = discovery.devices.iter();
        let first = all.find(|it| it.uuid().is_some() && it.uuid() == device.uuid());
        if let Some(first) = first.filter(|&it| it != device) {
            writeln!(out, "{:9} the same GPU as {}", "", first.id())?;
        }
        writeln!(out, "{:9} {gibibytes:.1} GiB, compute units: {units}", "")?;
        writeln!(
            out,
            "{:9} aspects: {}",
            "",
            Vec::from_iter(aspects).join(", ")
        )?;
    }
    for absence in &discovery.absent {
        writeln!(
            out,
            "{:9} not available: {}",
            absence.backend, absence.reason
        )?;
    }
    writeln!(out, "\n{ADVICE}")?;
    match check_toolchain() {
        Ok(None) => {}
        Ok(Some(warning)) => eprintln!("warning: {warning}"),
        Err(error) => eprintln!("warning: {error:#}"),
    }
    Ok(())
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

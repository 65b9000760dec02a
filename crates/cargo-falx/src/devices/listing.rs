//! The part of `cargo falx devices` that needs the runtime. `dev/falx-devices` shares this file.

use std::io::{self, Write};

pub fn print() -> io::Result<()> {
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
    Ok(())
}

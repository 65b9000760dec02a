//! The runtime's own cost, on kernels that do next to nothing.

use crate::bench::{Bench, Figure, Report};
use crate::inputs::{tabulate, verify};

/// Dependent kernels, submitted with no wait. Any other order would change the result.
pub fn chain(bench: &Bench) -> anyhow::Result<Report> {
    const LENGTH: u32 = 10_000;
    fn step(value: u32, k: u32) -> u32 {
        value.wrapping_mul(31).wrapping_add(k)
    }

    let cell = tabulate(1, |_| 0);
    let seconds = bench.median_seconds(|q| {
        q.single_task(cell.write(), |cell| cell[0] = 0)?;
        for k in 0..LENGTH {
            q.single_task(cell.write(), move |cell| cell[0] = step(cell[0], k))?;
        }
        Ok(())
    })?;

    let cell = cell.to_vec()?;
    verify(&cell, 1, |_, value| value == (0..LENGTH).fold(0, step))?;
    Ok(Report {
        figure: Figure::Latency(seconds / f64::from(LENGTH)),
        checksum: cell[0].into(),
    })
}

/// Submits an empty kernel and waits for it.
pub fn roundtrip(bench: &Bench) -> anyhow::Result<Report> {
    const TRIPS: u32 = 2000;

    let seconds = bench
        .median_seconds(|q| (0..TRIPS).try_for_each(|_| q.single_task((), |()| {})?.wait()))?;
    Ok(Report {
        figure: Figure::Latency(seconds / f64::from(TRIPS)),
        checksum: TRIPS.into(),
    })
}

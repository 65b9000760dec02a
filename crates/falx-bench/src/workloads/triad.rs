//! Memory bandwidth: STREAM's `a = b + 3 c`.

use falx::Buffer;

use crate::bench::{Bench, Figure, Report};
use crate::inputs::{lhs, rhs, tabulate, verify};

pub fn run(bench: &Bench) -> anyhow::Result<Report> {
    let n = bench.choose(1 << 27, 1 << 25);
    let a = Buffer::<f64>::zeroed(n)?;
    let b = tabulate(n, |i| f64::from(lhs(i)));
    let c = tabulate(n, |i| f64::from(rhs(i)));
    let seconds = bench.median_seconds(|q| {
        q.parallel_for(
            n,
            (a.write().discard(), b.read(), c.read()),
            |i, (a, b, c)| *a = b[i] + 3.0 * c[i],
        )
    })?;

    let a = a.to_vec()?;
    verify(&a, 1, |i, a| a == f64::from(lhs(i) + 3 * rhs(i)))?;
    Ok(Report {
        figure: Figure::BytesPerSecond((3 * n * size_of::<f64>()) as f64 / seconds),
        checksum: a.iter().map(|&a| a as u64).sum(),
    })
}

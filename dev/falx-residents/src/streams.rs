//! STREAM's triad, over vectors and over buffers.

use falx::{Buffer, Resident};

use crate::bench::{Bench, Report};
use crate::inputs::{lhs, rhs, verify};
use crate::timed;

fn inputs(bench: &Bench) -> (usize, [Vec<f64>; 3]) {
    let n = bench.choose(1 << 27, 1 << 22);
    (
        n,
        [|_| 0, lhs, rhs]
            .map(|element: fn(u32) -> u32| (0..n as u32).map(|i| element(i).into()).collect()),
    )
}

fn report(seconds: f64, a: &[f64]) -> anyhow::Result<Report> {
    verify(a, 1, |i, a| a == f64::from(lhs(i) + 3 * rhs(i)))?;
    timed(seconds, a.iter().map(|&a| a as u64).sum())
}

pub fn over_residents(bench: &Bench) -> anyhow::Result<Report> {
    let (n, vectors) = inputs(bench);
    let [a, b, c] = vectors.map(Resident::new);
    let seconds = bench.median_seconds(|q| {
        q.parallel_for(n, (a.write(), b.read(), c.read()), |i, (a, b, c)| {
            *a = b[i] + 3.0 * c[i]
        })
    })?;
    report(seconds, &a.into_inner()?)
}

pub fn over_buffers(bench: &Bench) -> anyhow::Result<Report> {
    let (n, vectors) = inputs(bench);
    let [a, b, c] = vectors.map(Buffer::from_vec);
    let seconds = bench.median_seconds(|q| {
        q.parallel_for(n, (a.write(), b.read(), c.read()), |i, (a, b, c)| {
            *a = b[i] + 3.0 * c[i]
        })
    })?;
    report(seconds, &a.to_vec()?)
}

//! What a value's first kernel costs, when that kernel does next to nothing.

use std::time::Instant;

use falx::{Buffer, Resident};

use crate::bench::{Bench, Report};
use crate::inputs::{mix, unit};
use crate::timed;

const GIB: usize = 1 << 30;

/// The median time of `work`, which is given a new value each time, and its answer. An earlier run has
/// loaded the kernel.
fn first<T, U>(
    make: impl Fn() -> T,
    work: impl Fn(&T) -> falx::Result<(u64, U)>,
) -> anyhow::Result<Report> {
    let mut runs = Vec::new();
    for _ in 0..4 {
        let (value, start) = (make(), Instant::now());
        let (answer, _dropped_later) = work(&value)?;
        runs.push((start.elapsed().as_secs_f64(), answer));
    }
    runs[1..].sort_by(|a, b| a.0.total_cmp(&b.0));
    timed(runs[2].0, runs[2].1)
}

fn names(count: u32) -> Vec<String> {
    (0..count).map(|i| format!("name {}", mix(i))).collect()
}

fn last_byte(names: &[String]) -> u64 {
    names[names.len() - 1].bytes().last().unwrap_or(0).into()
}

pub fn blocks(bench: &Bench, count: u32) -> anyhow::Result<Report> {
    first(
        || Resident::new(names(count)),
        |names| {
            let answer = Buffer::from_vec(vec![0]);
            (bench.queue).single_task((names.read(), answer.write()), |(names, answer)| {
                answer[0] = last_byte(names)
            })?;
            Ok((answer.to_vec()?[0], ()))
        },
    )
}

pub fn clone(_: &Bench, count: u32) -> anyhow::Result<Report> {
    first(
        || names(count),
        |names| {
            let copy = std::hint::black_box(names.clone());
            Ok((last_byte(&copy), copy))
        },
    )
}

fn numbers() -> Vec<f32> {
    (0..(GIB / size_of::<f32>()) as u32).map(unit).collect()
}

pub fn plain(bench: &Bench) -> anyhow::Result<Report> {
    first(
        || Resident::new(numbers()),
        |numbers| {
            let answer = Buffer::from_vec(vec![0]);
            (bench.queue).single_task((numbers.read(), answer.write()), |(numbers, answer)| {
                answer[0] = numbers[numbers.len() - 1].to_bits()
            })?;
            Ok((answer.to_vec()?[0].into(), ()))
        },
    )
}

pub fn buffer(bench: &Bench) -> anyhow::Result<Report> {
    first(
        || Buffer::from_vec(numbers()),
        |numbers| {
            let answer = Buffer::from_vec(vec![0]);
            (bench.queue).single_task((numbers.read(), answer.write()), |(numbers, answer)| {
                answer[0] = numbers[numbers.len() - 1].to_bits()
            })?;
            Ok((answer.to_vec()?[0].into(), ()))
        },
    )
}

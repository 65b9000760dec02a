//! `falx-residents WORKLOAD...` runs workloads on the device that `FALX_DEVICE` names, and prints the same
//! lines as `falx-bench`. It is a program of its own because it has falx's allocator.

#[path = "../../falx-bench/src/bench.rs"]
#[expect(dead_code, reason = "it has more figures than are used here")]
mod bench;
#[path = "../../falx-bench/src/inputs.rs"]
#[expect(dead_code, reason = "it has more inputs than are used here")]
mod inputs;

mod lookups;
mod model;
mod streams;
mod uploads;

use anyhow::Context;

use crate::bench::{Bench, Figure, Report};

#[global_allocator]
static HEAP: falx::Heap = falx::Heap::new();

fn run(name: &str, bench: &Bench) -> anyhow::Result<Report> {
    match name {
        "box_tree" => lookups::on_device::<lookups::Tree>(bench),
        "hash_map" => lookups::on_device::<lookups::Hashed>(bench),
        "btree_map" => lookups::on_device::<lookups::Sorted>(bench),
        "rayon_hash_map" => lookups::with_rayon::<lookups::Hashed>(bench),
        "rayon_btree_map" => lookups::with_rayon::<lookups::Sorted>(bench),
        "boxed_calls" => lookups::calls(bench),
        "resident_triad" => streams::over_residents(bench),
        "buffer_triad" => streams::over_buffers(bench),
        "upload_blocks" => uploads::blocks(bench, 1_000_000),
        "upload_blocks_10" => uploads::blocks(bench, 10_000_000),
        "clone_blocks" => uploads::clone(bench, 1_000_000),
        "clone_blocks_10" => uploads::clone(bench, 10_000_000),
        "upload_plain" => uploads::plain(bench),
        "upload_buffer" => uploads::buffer(bench),
        "agents_light" => model::run(Some(bench), 0),
        "agents" => model::run(Some(bench), 1),
        "agents_heavy" => model::run(Some(bench), 3),
        "rayon_agents_light" => model::run(None, 0),
        "rayon_agents" => model::run(None, 1),
        "rayon_agents_heavy" => model::run(None, 3),
        _ => anyhow::bail!("there is no such workload"),
    }
}

fn main() -> anyhow::Result<()> {
    for name in std::env::args().skip(1) {
        // A driver would add to the memory that these measure.
        if !falx_churn::run(&name) {
            let report = run(&name, &Bench::new()?).with_context(|| format!("{name} failed"))?;
            println!("{name} {report}");
        }
    }
    Ok(())
}

fn timed(seconds: f64, checksum: u64) -> anyhow::Result<Report> {
    let figure = Figure::Time(seconds);
    Ok(Report { figure, checksum })
}

//! The suites that compare falx on Vulkan with falx on CUDA, on one NVIDIA GPU.

use crate::broad;
use crate::programs::Program::{Bench, CubeCl, Raytrace, Vulkan};
use crate::run::Run;
use crate::suites::{Row, Suite, Table};

const KERNELS: &str = "triad dot nbody nbody_fast matmul tree_reduce scan sort math virtual virtual_heavy \
    virtual_grouped transfer";
const WITH_FLOATS: &str = "triad dot nbody matmul math";
const CUBECL: &str = "triad matmul chain";
const LATENCIES: &str = "chain chain_replayed roundtrip";

/// The same run, as if each launch had `FlushSubnormals`.
fn flushing(run: Run) -> Run {
    run.setting("FALX_VULKAN_AS_IF", "may-flush")
}

fn row(falx: Run, peer: Run) -> Row {
    Row {
        falx,
        peer: Some(peer),
        note: "",
    }
}

fn against_cuda(run: Run) -> Row {
    row(flushing(run), run.setting("FALX_DEVICE", "cuda"))
}

pub fn suite() -> Suite {
    let bench = |names: &'static str| names.split_whitespace().map(|it| Run::new(Bench, it));
    let raytrace = Run::new(Raytrace, "raytrace").with(&["--width", "1920", "--samples", "128"]);
    let table = |name, peer, rows| Table {
        name,
        peer: Some(peer),
        rows,
    };
    let kernels = bench(KERNELS).chain([raytrace]).map(against_cuda);
    let latencies = bench(LATENCIES).map(|it| row(it, Run::new(Vulkan, it.workload)));
    let cubecl = bench(CUBECL).map(|it| row(flushing(it), Run::new(CubeCl, it.workload)));
    let defaults = bench(WITH_FLOATS)
        .chain([raytrace])
        .map(|it| row(it, flushing(it)));
    let first_launches = bench("first_launch first_launch_parser")
        .chain([Run::new(Raytrace, "first_launch_raytrace").with(&["--samples", "1"])])
        .map(against_cuda);
    Suite {
        name: "vulkan",
        device: "vulkan",
        tables: vec![
            table("kernels", "`cuda`", kernels.collect()),
            table("latency", "hand-written Vulkan", latencies.collect()),
            table("cubecl", "CubeCL on wgpu", cubecl.collect()),
            table("default", "`FlushSubnormals`", defaults.collect()),
            table("first", "`cuda`", first_launches.collect()),
        ],
        has_summary: false,
    }
}

pub fn broad() -> Suite {
    let mut suite = broad::on_nvidia();
    for table in &mut suite.tables {
        table.peer = Some("`cuda`");
        table
            .rows
            .iter_mut()
            .for_each(|it| *it = against_cuda(it.falx));
    }
    Suite {
        name: "broad-vulkan",
        device: "vulkan",
        ..suite
    }
}

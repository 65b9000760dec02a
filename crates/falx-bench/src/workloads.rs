//! The workloads, by their peers' names.

mod dispatch;
mod latency;
mod math;
mod transfer;
mod triad;

use crate::bench::{Bench, Report};

type Workload = fn(&Bench) -> anyhow::Result<Report>;

pub const ALL: &[(&str, Workload)] = &[
    ("triad", triad::run),
    ("chain", latency::chain),
    ("chain_replayed", latency::chain_replayed),
    ("roundtrip", latency::roundtrip),
    ("growth_chained", latency::growth_chained),
    ("growth_ranged", latency::growth_ranged),
    ("transfer", transfer::transfer),
    ("virtual", dispatch::by_object::<1>),
    ("switch", dispatch::by_switch::<1>),
    ("virtual_heavy", dispatch::by_object::<256>),
    ("switch_heavy", dispatch::by_switch::<256>),
    ("math", math::run),
];

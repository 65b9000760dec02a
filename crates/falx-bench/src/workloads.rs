//! The workloads, by their peers' names.

mod classes;
mod dispatch;
mod latency;
mod math;
mod pointers;
mod transfer;
mod triad;

use crate::bench::{Bench, Report};

type Workload = fn(&Bench) -> anyhow::Result<Report>;

pub const ALL: &[(&str, Workload)] = &[
    ("triad", triad::run),
    ("chain", latency::chain),
    ("chain_replayed", latency::chain_replayed),
    ("roundtrip", latency::roundtrip),
    ("first_launch", latency::first_launch),
    ("growth_chained", latency::growth_chained),
    ("growth_ranged", latency::growth_ranged),
    ("transfer", transfer::transfer),
    ("virtual", dispatch::by_object::<1>),
    ("switch", dispatch::by_switch::<1>),
    ("virtual_heavy", dispatch::by_object::<256>),
    ("switch_heavy", dispatch::by_switch::<256>),
    ("virtual_grouped", dispatch::grouped::<256>),
    ("grouping", dispatch::grouping::<256>),
    ("classes_4", classes::of_4),
    ("classes_64", classes::of_64),
    ("classes_512", classes::of_512),
    ("math", math::run),
    ("malloc", pointers::latency::<{ pointers::MALLOC }>),
    ("malloc_growth", pointers::growth::<{ pointers::MALLOC }>),
    ("free", pointers::latency::<{ pointers::FREE }>),
    ("free_growth", pointers::growth::<{ pointers::FREE }>),
    ("lookup", pointers::latency::<{ pointers::LOOKUP }>),
    ("lookup_growth", pointers::growth::<{ pointers::LOOKUP }>),
    ("bookkeeping", pointers::bookkeeping),
    ("tree_walk", pointers::tree_walk::<false>),
    ("tree_walk_mixed", pointers::tree_walk::<true>),
];

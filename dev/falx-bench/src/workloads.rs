//! The workloads, by their peers' names.

mod algorithms;
mod classes;
mod dispatch;
mod dot;
mod latency;
mod math;
mod matmul;
mod nbody;
mod parser;
mod pointers;
mod transfer;
mod tree_reduce;
mod triad;

use crate::bench::{Bench, Report};

type Workload = fn(&Bench) -> anyhow::Result<Report>;

pub const ALL: &[(&str, Workload)] = &[
    ("triad", triad::run),
    ("dot", dot::run),
    ("nbody", nbody::run),
    ("nbody_strict", nbody::strict),
    ("nbody_fast", nbody::fast),
    ("matmul", matmul::run),
    ("tree_reduce", tree_reduce::run),
    ("scan", algorithms::scan),
    ("sort", algorithms::sort),
    ("chain", latency::chain),
    ("chain_replayed", latency::chain_replayed),
    ("roundtrip", latency::roundtrip),
    ("first_launch", latency::first_launch),
    ("first_launch_parser", parser::first_launch),
    ("growth_chained", latency::growth_chained),
    ("growth_ranged", latency::growth_ranged),
    ("transfer", transfer::transfer),
    ("virtual", dispatch::by_object::<1>),
    ("virtual_pointers", dispatch::by_pointer::<1>),
    ("switch", dispatch::by_switch::<1>),
    ("virtual_heavy", dispatch::by_object::<256>),
    ("virtual_heavy_pointers", dispatch::by_pointer::<256>),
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

/// The same loops on the host with Rayon, to compare `cpu` with. They run only when named.
/// They work in buffers, so that they have the same alignment and huge pages as the kernels.
pub const WITH_RAYON: &[(&str, Workload)] = &[
    ("rayon_triad", triad::with_rayon),
    ("rayon_dot", dot::with_rayon),
    ("rayon_nbody", nbody::with_rayon),
    ("rayon_matmul", matmul::with_rayon),
    ("rayon_tree_reduce", tree_reduce::with_rayon),
    ("rayon_sort", algorithms::sort_with_rayon),
];

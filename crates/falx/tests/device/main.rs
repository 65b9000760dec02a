//! Tests that run on whichever device `FALX_DEVICE` names. They are one binary, built once and run
//! again for each device.

#[macro_use]
extern crate falx_testing;

use falx_testing::main;

mod children;
mod oracle;
mod support;

mod algorithms;
mod arm;
mod atomics;
mod barriers;
mod buffers;
mod callbacks;
mod carried;
mod closure_groups;
mod collectives;
mod constants;
mod conversions;
mod deadlocks;
mod devices;
mod drivers;
mod exit;
mod failures;
mod float_modes;
mod floats;
mod forks;
mod function_pointers;
mod grouped;
mod groups;
mod guards;
mod heap;
mod host;
mod host_only;
mod huge_ranges;
mod images;
mod indirect;
mod integers;
mod lanes;
mod launches;
mod layout;
mod linked;
mod lists;
mod mapper_model;
mod mappers;
mod objects;
mod opencl;
mod ordering;
mod panics;
mod partial_collectives;
#[cfg(target_os = "linux")]
mod pipelines;
mod printing;
mod process;
mod processor;
mod ranges;
mod recursion;
mod reductions;
mod replay;
mod replay_failures;
mod reports;
mod returned;
mod rounding;
mod scatter_races;
mod scopes;
mod sets;
mod spirv;
mod subnormal_sums;
mod timing;
mod usm;
mod waiting;

//! Tests of kernels on the host's own data, on whichever device `FALX_DEVICE` names. They are apart from
//! the device tests because they need falx's allocator.

#[macro_use]
extern crate falx_testing;

use falx_testing::main;

#[path = "../device/children.rs"]
mod children;
#[path = "../device/support.rs"]
mod support;

mod allocator;
mod captures;
mod common;
mod graph;
mod limits;
mod mixing;
mod model;
mod reading;
mod sharing;
mod statics;
mod writing;

#[global_allocator]
static HEAP: falx::Heap = falx::Heap::new();

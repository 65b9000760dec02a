//! The allocator behind `falx::Heap`, and the work on its blocks that residents need. Programs use the
//! `falx` crate instead: nothing here is a stable interface.
//!
//! `cargo falx` builds this crate optimized in every profile, so the loops over bytes are all here.
//!
//! - [`allocator`] takes blocks from mimalloc, and enters each in the `map`.
//! - `pause` holds back frees while blocks are being read.
//! - [`trace`] finds and copies the blocks that a value reaches, with the addresses that `scan` finds.
//!   Each `shard` of its pages can be worked on by one thread.
//! - [`borrows`] adds to a trace what a parallel iterator borrows from [`stacks`].
//! - [`page`] merges the changes that a device or the host has made to a copy.
//! - [`loan`] lends a range of addresses to a device, and adopts the blocks that kernels leave in it.

pub mod allocator;
pub mod borrows;
mod granule;
pub mod loan;
mod map;
pub mod page;
mod pause;
mod scan;
mod shard;
pub mod stacks;
mod system;
pub mod threads;
pub mod trace;

pub use map::{count as live_blocks, is_live};

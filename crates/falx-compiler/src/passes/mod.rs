//! The passes that all targets share.
//!
//! [`lower`] lists those that run once for a kernel. [`pipeline`] lists those that run for each of
//! its images, with the hooks of the image's [`Target`](target::Target) among them.

mod aliasing;
mod arrays;
mod batches;
mod blocks;
mod caches;
mod clamps;
mod cold;
mod counters;
mod direct_only;
mod dispatch;
pub mod dump;
mod flatten;
mod float_mode;
mod floats;
mod folding;
mod format;
mod guarded;
mod latches;
mod loads;
pub mod lower;
mod mirror;
mod obstacles;
mod options;
pub mod pipeline;
mod stack;
pub mod tables;
pub mod target;
mod template;
#[cfg(test)]
mod tests;
mod unroll;
mod waits;

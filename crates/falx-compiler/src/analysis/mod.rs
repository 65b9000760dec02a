//! Questions that passes and targets ask about a module. Nothing here changes one.

pub mod accessors;
pub mod aspects;
pub mod callees;
pub mod calls;
pub mod checks;
pub mod effects;
pub mod flow;
pub mod graph;
pub mod inputs;
pub mod integers;
pub mod liveness;
pub mod lockstep;
pub mod order;
pub mod provenance;
pub mod ranges;
pub mod stack;
#[cfg(test)]
mod tests;
pub mod uniformity;
pub mod waits;

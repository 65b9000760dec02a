//! Monte Carlo transport of neutral particles through nested solids.
//!
//! Lengths are in centimetres and energies in electronvolts.

pub mod medium;
pub mod particle;
pub mod solid;
pub mod source;
pub mod zone;

pub use glam::DVec3;

/// The generator that a particle draws from.
pub type Random = rand_pcg::Pcg32;

//! Where particles are born.

use glam::DVec3;
use rand::RngExt;

use crate::Random;
use crate::medium::{deflect, isotropic};
use crate::particle::Particle;

/// A distribution of newborn particles.
#[derive(Clone, Copy)]
pub enum Source {
    /// At the origin, in the innermost zone, heading anywhere.
    Centre,
    /// On the `z` axis at this height, on top of the innermost zone, heading straight down.
    Beam(f64),
    /// Even and isotropic light from outside, on a zone that is a sphere.
    Bath {
        /// The zone's index.
        zone: usize,
        /// Its radius.
        radius: f64,
    },
}

impl Source {
    /// Draws a particle.
    pub fn emit(self, random: &mut Random) -> Particle {
        match self {
            Self::Centre => Particle::new(DVec3::ZERO, isotropic(random), 0),
            Self::Beam(height) => Particle::new(height * DVec3::Z, DVec3::NEG_Z, 0),
            Self::Bath { zone, radius } => {
                let outward = isotropic(random);
                let direction = deflect(-outward, random.random::<f64>().sqrt(), random);
                Particle::new(radius * outward, direction, zone)
            }
        }
    }
}

//! What particles collide with.

use std::f64::consts::TAU;

use glam::DVec3;
use rand::RngExt;

use crate::Random;
use crate::particle::{Fate, Particle};

/// A uniform material.
pub trait Medium: Send + Sync {
    /// Collisions in a centimetre.
    fn cross_section(&self) -> f64;

    /// Scatters a particle, or ends its history.
    fn collide(&self, particle: &mut Particle, random: &mut Random);
}

/// A direction at the given cosine from `axis`, and at a random azimuth.
pub(crate) fn deflect(axis: DVec3, cosine: f64, random: &mut Random) -> DVec3 {
    let (u, v) = axis.any_orthonormal_pair();
    let (sin, cos) = (TAU * random.random::<f64>()).sin_cos();
    let sine = (1.0 - cosine * cosine).max(0.0).sqrt();
    (cosine * axis + sine * (cos * u + sin * v)).normalize()
}

pub(crate) fn isotropic(random: &mut Random) -> DVec3 {
    deflect(DVec3::Z, random.random_range(-1.0..1.0), random)
}

/// Scatters evenly in all directions, with no loss of energy.
#[derive(Clone, Copy)]
pub struct Grey {
    /// Collisions in a centimetre.
    pub cross_section: f64,
    /// The share of collisions that scatter. The rest absorb.
    pub albedo: f64,
}

impl Medium for Grey {
    fn cross_section(&self) -> f64 {
        self.cross_section
    }

    fn collide(&self, particle: &mut Particle, random: &mut Random) {
        if random.random::<f64>() < self.albedo {
            particle.direction = isotropic(random);
        } else {
            particle.fate = Some(Fate::Absorbed);
        }
    }
}

/// Scatters by Henyey and Greenstein's phase function, and absorbs nothing.
#[derive(Clone, Copy)]
pub struct Haze {
    /// Collisions in a centimetre.
    pub cross_section: f64,
    /// The mean cosine of the scattering angle, which is not zero.
    pub anisotropy: f64,
}

impl Medium for Haze {
    fn cross_section(&self) -> f64 {
        self.cross_section
    }

    fn collide(&self, particle: &mut Particle, random: &mut Random) {
        let g = self.anisotropy;
        let root = (1.0 - g * g) / (1.0 + g * random.random_range(-1.0..1.0));
        let cosine = (1.0 + g * g - root * root) / (2.0 * g);
        particle.direction = deflect(particle.direction, cosine, random);
    }
}

/// Protons at rest, which slow neutrons down.
#[derive(Clone, Copy)]
pub struct Hydrogen {
    /// Collisions in a centimetre.
    pub cross_section: f64,
    /// The share of collisions that scatter. The rest absorb.
    pub albedo: f64,
    /// The energy below which a neutron is no longer followed.
    pub cutoff: f64,
}

impl Medium for Hydrogen {
    fn cross_section(&self) -> f64 {
        self.cross_section
    }

    fn collide(&self, particle: &mut Particle, random: &mut Random) {
        if random.random::<f64>() >= self.albedo {
            particle.fate = Some(Fate::Absorbed);
            return;
        }
        // Between equal masses, any share of the energy is as likely to be kept.
        let kept = random.random::<f64>();
        particle.energy *= kept;
        particle.direction = deflect(particle.direction, kept.sqrt(), random);
        particle.fate = (particle.energy < self.cutoff).then_some(Fate::Thermalized);
    }
}

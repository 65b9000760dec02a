//! A particle's state between events.

use glam::DVec3;

/// How a history ends.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    /// A collision took the particle.
    Absorbed,
    /// It left the outermost zone.
    Leaked,
    /// It slowed below a moderator's cutoff.
    Thermalized,
}

/// One particle, and what it has been through.
#[derive(Clone, Copy)]
pub struct Particle {
    /// Where it is.
    pub position: DVec3,
    /// Where it is heading, of length 1.
    pub direction: DVec3,
    /// Its kinetic energy.
    pub energy: f64,
    /// The index of the zone that it is in.
    pub zone: usize,
    /// How far it has flown.
    pub path: f64,
    /// How often it has collided.
    pub collisions: u32,
    /// `None` while it flies.
    pub fate: Option<Fate>,
}

impl Particle {
    /// The energy at which particles are born.
    pub const BIRTH_ENERGY: f64 = 2e6;

    /// A newborn particle.
    pub fn new(position: DVec3, direction: DVec3, zone: usize) -> Self {
        Self {
            position,
            direction,
            energy: Self::BIRTH_ENERGY,
            zone,
            path: 0.0,
            collisions: 0,
            fate: None,
        }
    }

    pub(crate) fn fly(&mut self, distance: f64) {
        self.position += distance * self.direction;
        self.path += distance;
    }
}

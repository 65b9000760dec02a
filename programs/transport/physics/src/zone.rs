//! Moves particles through zones that lie one inside the next.

use rand::RngExt;

use crate::Random;
use crate::medium::Medium;
use crate::particle::{Fate, Particle};
use crate::solid::Solid;

/// A medium that fills a solid, except for the zone before it in the list.
pub struct Zone {
    /// Its outer boundary.
    solid: Box<dyn Solid>,
    medium: Box<dyn Medium>,
}

impl Zone {
    /// A zone of any classes.
    pub fn new(solid: impl Solid + 'static, medium: impl Medium + 'static) -> Self {
        let (solid, medium) = (Box::new(solid), Box::new(medium));
        Self { solid, medium }
    }
}

/// Takes a particle that still flies to its next collision or boundary.
fn step(zones: &[Zone], particle: &mut Particle, random: &mut Random) {
    let (here, medium) = (particle.zone, &zones[particle.zone].medium);
    let span = |zone: usize| {
        zones[zone]
            .solid
            .span(particle.position, particle.direction)
    };
    // The middle of a span tells a solid ahead from one just left, whatever the rounding.
    let inner =
        (here.checked_sub(1).map(span)).filter(|it| !it.is_empty() && it.start + it.end > 0.0);
    let (boundary, beyond) = match inner {
        Some(inner) => (inner.start, here - 1),
        None => (span(here).end, here + 1),
    };

    let flight = -(1.0 - random.random::<f64>()).ln() / medium.cross_section();
    if flight < boundary {
        particle.fly(flight);
        particle.collisions += 1;
        medium.collide(particle, random);
    } else {
        particle.fly(boundary);
        particle.zone = beyond;
        particle.fate = (beyond == zones.len()).then_some(Fate::Leaked);
    }
}

/// Follows a particle to the end of its history.
pub fn follow(zones: &[Zone], particle: &mut Particle, random: &mut Random) {
    while particle.fate.is_none() {
        step(zones, particle, random);
    }
}

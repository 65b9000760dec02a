//! Problems whose answers are known.

use std::f64::consts::{FRAC_PI_2, PI};

use physics::DVec3;
use physics::medium::{Grey, Haze, Hydrogen};
use physics::particle::{Fate, Particle};
use physics::solid::{Cuboid, Sphere};
use physics::source::Source;
use physics::zone::Zone;

pub struct Problem {
    pub name: &'static str,
    pub zones: Vec<Zone>,
    pub source: Source,
    /// What a finished history counts for.
    pub score: fn(&Particle) -> f64,
    /// The mean score.
    pub exact: f64,
}

pub fn all() -> [Problem; 4] {
    [shield(), albedo(), moderation(), mean_path()]
}

fn grey(cross_section: f64, albedo: f64) -> Grey {
    Grey {
        cross_section,
        albedo,
    }
}

/// The share of particles that pass through shells of absorbers.
fn shield() -> Problem {
    let shell = |radius, cross_section| Zone::new(Sphere { radius }, grey(cross_section, 0.0));
    Problem {
        name: "shield",
        zones: vec![shell(1.0, 0.3), shell(3.0, 0.05), shell(3.5, 1.2)],
        source: Source::Centre,
        score: |it| f64::from(it.fate == Some(Fate::Leaked)),
        exact: f64::exp(-(1.0 * 0.3 + 2.0 * 0.05 + 0.5 * 1.2)),
    }
}

/// The share of a beam that a half-space reflects, by Chandrasekhar's H-function.
fn albedo() -> Problem {
    const ALBEDO: f64 = 0.9;
    const DEPTH: f64 = 1e3;
    const NODES: u32 = 1000;

    let width = FRAC_PI_2 / f64::from(NODES);
    let angles = (0..NODES).map(|node| (f64::from(node) + 0.5) * width);
    let integral: f64 = angles
        .map(|t| (1.0 - ALBEDO * t / t.tan()).ln() * width)
        .sum();
    let half_size = DVec3::INFINITY.with_z(DEPTH);
    Problem {
        name: "albedo",
        zones: vec![Zone::new(Cuboid { half_size }, grey(1.0, ALBEDO))],
        source: Source::Beam(DEPTH),
        score: |it| f64::from(it.fate == Some(Fate::Leaked)),
        exact: 1.0 - (-integral / PI).exp() * (1.0 - ALBEDO).sqrt(),
    }
}

/// The share of fast neutrons that slow to 1 eV in endless hydrogen before it absorbs them.
fn moderation() -> Problem {
    let (cross_section, albedo, cutoff) = (1.4, 0.95, 1.0);
    let (half_size, hydrogen) = (
        DVec3::INFINITY,
        Hydrogen {
            cross_section,
            albedo,
            cutoff,
        },
    );
    Problem {
        name: "moderation",
        zones: vec![Zone::new(Cuboid { half_size }, hydrogen)],
        source: Source::Centre,
        score: |it| f64::from(it.fate == Some(Fate::Thermalized)),
        exact: albedo * (cutoff / Particle::BIRTH_ENERGY).powf(1.0 - albedo),
    }
}

/// The mean path through a body in even light. It is four times the volume over the area, however
/// the inside scatters.
fn mean_path() -> Problem {
    let (radius, half_size) = (3.0, DVec3::new(1.0, 1.3, 1.7));
    let haze = |cross_section, anisotropy| Haze {
        cross_section,
        anisotropy,
    };
    Problem {
        name: "mean_path",
        zones: vec![
            Zone::new(Sphere { radius: 0.8 }, haze(3.0, -0.4)),
            Zone::new(Cuboid { half_size }, grey(1.5, 1.0)),
            Zone::new(Sphere { radius }, haze(0.8, 0.7)),
        ],
        source: Source::Bath { zone: 2, radius },
        score: |it| it.path,
        exact: 4.0 * radius / 3.0,
    }
}

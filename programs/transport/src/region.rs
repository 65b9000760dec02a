//! Lets a buffer hold the physics crate's solids and media.

use std::ops::Range;

use falx::{DeviceCopy, Object};
use physics::medium::Medium;
use physics::particle::Particle;
use physics::solid::Solid;
use physics::zone::Zone;
use physics::{DVec3, Random};

/// A zone whose classes are chosen at run time.
#[derive(Clone, Copy, DeviceCopy)]
pub struct Region {
    solid: Object<dyn Solid>,
    medium: Object<dyn Medium>,
}

impl Region {
    pub fn new(solid: impl Solid + Numbers, medium: impl Medium + Numbers) -> Self {
        Self {
            solid: falx::object!(Foreign(solid) => Solid),
            medium: falx::object!(Foreign(medium) => Medium),
        }
    }
}

impl Zone for Region {
    fn solid(&self) -> &dyn Solid {
        &*self.solid
    }

    fn medium(&self) -> &dyn Medium {
        &*self.medium
    }
}

/// The physics crate's types that are known to hold only numbers.
pub trait Numbers: Copy + Send + Sync + 'static {}

impl Numbers for physics::solid::Sphere {}
impl Numbers for physics::solid::Cuboid {}
impl Numbers for physics::medium::Grey {}
impl Numbers for physics::medium::Haze {}
impl Numbers for physics::medium::Hydrogen {}

/// The orphan rule lets only a type of this crate's be `DeviceCopy`.
#[derive(Clone, Copy, DeviceCopy)]
struct Foreign<T: Numbers>(#[device_copy(unsafe)] T);

impl<T: Solid + Numbers> Solid for Foreign<T> {
    fn span(&self, from: DVec3, direction: DVec3) -> Range<f64> {
        self.0.span(from, direction)
    }
}

impl<T: Medium + Numbers> Medium for Foreign<T> {
    fn cross_section(&self) -> f64 {
        self.0.cross_section()
    }

    fn collide(&self, particle: &mut Particle, random: &mut Random) {
        self.0.collide(particle, random);
    }
}

//! Convex solids about the origin.

use std::ops::Range;

use glam::DVec3;

/// A convex solid.
pub trait Solid: Send + Sync {
    /// The distances between which a line is inside. The range is empty if it misses.
    fn span(&self, from: DVec3, direction: DVec3) -> Range<f64>;
}

/// A ball.
#[derive(Clone, Copy)]
pub struct Sphere {
    /// Its radius.
    pub radius: f64,
}

impl Solid for Sphere {
    fn span(&self, from: DVec3, direction: DVec3) -> Range<f64> {
        let middle = -from.dot(direction);
        let square = self.radius.powi(2) - (from + middle * direction).length_squared();
        let half = square.max(0.0).sqrt();
        middle - half..middle + half
    }
}

/// A box along the axes.
#[derive(Clone, Copy)]
pub struct Cuboid {
    /// Half of each side, which may be infinite.
    pub half_size: DVec3,
}

impl Solid for Cuboid {
    fn span(&self, from: DVec3, direction: DVec3) -> Range<f64> {
        let [a, b] = [-self.half_size, self.half_size].map(|corner| (corner - from) / direction);
        a.min(b).max_element()..a.max(b).min_element()
    }
}

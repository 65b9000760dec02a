//! The first of four crates in one test: a trait that knows none of its classes.

/// A value that changes with time.
#[falx::polymorphic]
pub trait Signal {
    /// The value at `time`.
    fn at(&self, time: u32) -> u32;
}

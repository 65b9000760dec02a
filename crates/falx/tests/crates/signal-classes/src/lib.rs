//! The second of four crates in one test: classes, and no kernel.

use falx::DeviceCopy;
use signal_trait::Signal;

/// Rises by this much at each step.
#[derive(Clone, Copy, DeviceCopy)]
pub struct Ramp(pub u32);

/// Is one at multiples of this period.
#[derive(Clone, Copy, DeviceCopy)]
pub struct Pulse(pub u32);

impl Signal for Ramp {
    fn at(&self, time: u32) -> u32 {
        self.0 * time
    }
}

impl Signal for Pulse {
    #[falx::indirectly_callable]
    fn at(&self, time: u32) -> u32 {
        time.is_multiple_of(self.0).into()
    }
}

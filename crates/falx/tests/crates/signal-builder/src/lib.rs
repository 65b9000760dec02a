//! The third of four crates in one test: a kernel that constructs objects and calls none.

use falx::{Buffer, Object, Queue};
use signal_classes::{Pulse, Ramp};
use signal_trait::Signal;

/// Ramps and pulses by turns, each of its index plus one.
pub fn build(q: &Queue, len: usize) -> falx::Result<Buffer<Option<Object<dyn Signal>>>> {
    let signals = Buffer::from_vec(vec![None; len]);
    q.parallel_for(len, signals.write(), |i, signal| {
        *signal = Some(match i % 2 {
            0 => Object::new(Ramp(i as u32 + 1)),
            _ => Object::new(Pulse(i as u32 + 1)),
        });
    })?;
    Ok(signals)
}

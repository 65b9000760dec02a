//! Keeps a thread that submits in a tight loop, and the threads that run its commands, out of each
//! other's way.
//!
//! Two cores that take turns with the graph for every small command spend longer passing its cache
//! lines than one core takes to do both jobs. So during a burst they take long turns instead.

use std::time::{Duration, Instant};

use super::Locked;
use super::lanes::{COMPUTE, NAP};

/// Commands that arrive more closely than this are a burst. It allows for a submitter that is
/// already being slowed by the workers.
const SPACING: Duration = Duration::from_micros(25);
/// Commands that take less than this are brief.
pub(super) const BRIEF: Duration = Duration::from_micros(4);
/// The clock is read once in this many commands.
pub(super) const SAMPLE: u64 = 16;
/// The most nodes that a burst builds up: about 10 MiB, and 10 ms of submission.
const BACKLOG: usize = 1 << 14;

/// A worker's view of how fast its lane's commands come and go.
pub(super) struct Pace {
    arrivals: u64,
    since: Instant,
    finished: Option<u64>,
}

impl Pace {
    pub fn new(arrivals: u64) -> Self {
        Self {
            arrivals,
            since: Instant::now(),
            finished: None,
        }
    }

    /// Whether the worker should nap, and leave the graph to another thread.
    pub fn should_yield(&mut self, state: &Locked) -> bool {
        let lane = &state.lanes[COMPUTE];
        // A thread that is getting through brief commands would only be slowed down by help.
        let progressed = self.finished.replace(lane.finished) != Some(lane.finished);
        if lane.is_brisk() && progressed && !lane.ready.is_empty() {
            return true;
        }
        let count = lane.arrivals - self.arrivals;
        if count < SAMPLE {
            return false;
        }
        let earlier = std::mem::replace(&mut self.since, Instant::now());
        self.arrivals = lane.arrivals;
        self.since - earlier < SPACING.saturating_mul(count as u32)
            && state.nodes.len() < BACKLOG
            && !state.is_awaited()
    }
}

impl Locked {
    /// Now and then, leaves a full backlog to the workers for as long as they clear it about as fast
    /// as it was submitted. This never waits for a kernel: one that is slow ends it after two naps.
    pub(super) fn yield_to_workers(mut self) {
        if self.nodes.len() < BACKLOG || !self.serial.is_multiple_of(1024) {
            return;
        }
        let (progress, mut before) = (&self.scheduler.progress, usize::MAX);
        while self.lanes[COMPUTE].has_work()
            && before.saturating_sub(self.nodes.len()) >= SAMPLE as usize
        {
            before = self.nodes.len();
            self = self.sleep(progress, Some(2 * NAP));
        }
    }
}

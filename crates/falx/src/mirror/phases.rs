//! The steps of a command with residents, for the timeline.

use std::time::Instant;

/// What was done besides the command's own work, each with its start and end.
#[derive(Default)]
pub(crate) struct Phases(pub Vec<(&'static str, Instant, Instant)>);

impl Phases {
    pub(super) fn time<T>(&mut self, what: &'static str, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let result = work();
        self.0.push((what, start, Instant::now()));
        result
    }
}

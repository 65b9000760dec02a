//! Lets a test break the scheduler on purpose, for its own thread's submissions, to show that the
//! model test notices.

use std::cell::Cell;

use crate::graph::Reason;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sabotage {
    Copies,
    Edges(Reason),
}

thread_local! {
    pub(crate) static SABOTAGE: Cell<Option<Sabotage>> = const { Cell::new(None) };
}

pub(crate) fn drops_copy() -> bool {
    SABOTAGE.get() == Some(Sabotage::Copies)
}

pub(crate) fn drops_edge(reason: Reason) -> bool {
    SABOTAGE.get() == Some(Sabotage::Edges(reason))
}

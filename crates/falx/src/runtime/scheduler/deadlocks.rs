//! Finds the waits that could never end, because the waiting thread itself holds their work back.

use rustc_hash::FxHashSet;

use super::nodes::Node;
use super::{State, sync};
use crate::backend::Label;
use crate::error::error;
use crate::graph::Edges;
use crate::runtime::{Command, Use};
use crate::{Error, Result};

pub(super) fn deadlock(blocked: &Label, blocker: &Label) -> Error {
    error!(
        Deadlock,
        "waiting for the {blocked} would never end: this thread's own {blocker} holds it back. \
         Let that end first"
    )
}

impl State {
    /// Refuses a host accessor whose turn would never come. That has to happen before it is
    /// submitted, since the graph then counts on it to write what it discards.
    pub(super) fn check_turn(&self, command: &Command) -> Result<()> {
        if self.holders.is_empty() {
            return Ok(());
        }
        let mut edges = Edges::default();
        for Use {
            storage,
            area,
            mode,
        } in &command.uses
        {
            (storage.history()).depend(area, *mode, command.place, &mut edges);
        }
        let earlier = FxHashSet::from_iter(edges.distinct().iter().map(|edge| edge.from));
        match self.held_back(|node| earlier.contains(&node.outcome.node)) {
            Some((_, blocker)) => Err(deadlock(&command.label, blocker)),
            None => Ok(()),
        }
    }

    /// Follows everything that this thread holds back: along edges, and through other threads that
    /// are waiting for any of it. Names a node among that which is `needed`, and what holds it.
    pub(super) fn held_back(&self, needed: impl Fn(&Node) -> bool) -> Option<(&Label, &Label)> {
        let held_by = |thread| {
            let held = self.holders.iter().filter(move |it| it.0 == thread);
            held.map(|&(_, id)| id)
        };
        let mut seen = FxHashSet::default();
        for root in held_by(sync::current()) {
            let mut stack = vec![root];
            while let Some(id) = stack.pop() {
                if !seen.insert(id) {
                    continue;
                }
                let node = &self.nodes[id.0];
                if needed(node) {
                    return Some((&node.command.label, &self.command(root).label));
                }
                stack.extend(node.successors.iter().map(|link| link.to));
                for (_, waiter) in &self.waiters {
                    if waiter.remaining > 0 && waiter.goal.includes(node) {
                        stack.extend(held_by(waiter.thread));
                    }
                }
            }
        }
        None
    }
}

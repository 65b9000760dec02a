//! Adds commands to the graph.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use falx_image::launch::GATES;

use super::crowds::MANY_EDGES;
use super::nodes::{Link, Node, Stage};
use super::{Scheduler, State, lanes};
use crate::backend::Prior;
use crate::graph::{Edges, Mode, Move, NodeId, Reason};
use crate::runtime::{Command, Fault, Outcome, Use};

impl Scheduler {
    /// Orders `first` after the earlier commands that it conflicts with, and makes each of `sequels`
    /// depend on the one before it. It never waits for them. The outcome is the last one's.
    #[inline]
    pub fn submit_chain(&'static self, first: Command, sequels: Vec<Command>) -> Arc<Outcome> {
        let mut state = self.lock();
        let mut outcome = state.submit(first);
        for mut command in sequels {
            state.poll_now_and_then();
            command.after.push(outcome);
            outcome = state.submit(command);
        }
        state.poll_now_and_then();
        state.yield_to_workers();
        outcome
    }
}

impl State {
    pub(super) fn submit(&mut self, mut command: Command) -> Arc<Outcome> {
        let mut joined = self.join_crowds(&mut command);
        let place = command.place;
        for Use { storage, area, .. } in command.uses.iter().filter(|access| access.mode.reads()) {
            let moves = storage.history().moves(area, place);
            for step in &moves {
                #[cfg(test)]
                if crate::runtime::tests::sabotage::drops_copy() {
                    continue;
                }
                let mut edges = Edges::default();
                storage
                    .history()
                    .record_move(self.next_id(), step, &mut edges);
                self.insert(
                    Command::moving(storage, step, &command.label),
                    Some(step),
                    edges,
                    None,
                );
            }
        }

        let id = self.next_id();
        let (mut edges, mut fault) = (Edges::default(), joined.fault.take());
        let mut crowded = Vec::new();
        for access in &command.uses {
            let (history, before) = (access.storage.history(), edges.len());
            fault = fault.or(history.depend(&access.area, access.mode, place, &mut edges));
            if edges.len() - before > MANY_EDGES
                && access.mode == Mode::Read
                && self.may_crowd(&command)
            {
                crowded.push((access.clone(), command.label.clone()));
            }
        }
        for Use {
            storage,
            area,
            mode,
        } in &command.uses
        {
            storage.history().record(id, area, *mode, place);
        }
        for event in &command.after {
            match event.end.get() {
                Some(end) => fault = fault.or_else(|| end.fault.clone()),
                None => edges.add([event.node], Reason::Event),
            }
        }
        if let Some(queue) = command.queue {
            edges.add(self.queue(queue).join(id), Reason::InOrder);
        }
        let outcome = self.insert(command, None, edges, fault.map(Fault::renewed));
        self.hold_exits(id, &joined);
        for (read, label) in crowded {
            self.open_crowd(read, place, &label);
        }
        outcome
    }

    fn next_id(&self) -> NodeId {
        NodeId(self.nodes.vacant_key())
    }

    fn insert(
        &mut self,
        command: Command,
        step: Option<&Move>,
        mut edges: Edges,
        fault: Option<Fault>,
    ) -> Arc<Outcome> {
        self.serial += 1;
        let settings = command.queue.map(|queue| &self.queues[&queue].settings);
        if let Some(graph) = &mut self.trace.graph {
            graph.add(
                self.serial,
                &command,
                step,
                settings.is_some_and(|s| s.in_order),
            );
        }
        let timed = self.trace.timeline.is_some() || settings.is_some_and(|s| s.timed);
        let id = self.next_id();
        let outcome = Arc::new(Outcome {
            node: id,
            serial: self.serial,
            submitted: timed.then(Instant::now),
            end: OnceLock::new(),
        });
        let mut node = Node::new(command, Arc::clone(&outcome), fault);
        if node.streams.is_none()
            && let Some(lane) = lanes::lane_of(&node.command.work)
        {
            self.lanes[lane].arrivals += 1;
        }

        let mut gates = 0;
        for edge in edges.distinct() {
            #[cfg(test)]
            if crate::runtime::tests::sabotage::drops_edge(edge.reason) {
                continue;
            }
            let earlier = &mut self.nodes[edge.from.0];
            let carries_failure = edge.reason.carries_failure();
            // A device can order two of its own operations. If the first is a kernel whose failure
            // must stop the second, the second has to be a kernel too, and check for itself.
            let gate = carries_failure && earlier.command.work.is_kernel();
            let on_device = matches!(
                (earlier.streams, node.streams),
                (Some(first), Some(second)) if std::ptr::addr_eq(first, second)
            ) && (!gate || (node.command.work.is_kernel() && gates < GATES));
            gates += usize::from(on_device && gate);
            earlier.successors.push(Link {
                to: id,
                carries_failure,
                on_device: on_device.then_some(gate),
            });
            node.unretired += 1;
            match earlier.stage {
                Stage::Issued(ticket) | Stage::Finished(Some(ticket)) if on_device => {
                    node.priors.push(Prior { ticket, gate });
                }
                _ => node.blockers += 1,
            }
        }
        self.nodes.insert(node);
        self.advance(id);
        outcome
    }
}

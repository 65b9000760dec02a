//! Commands on their way through a device's streams.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{mem, ptr};

use super::nodes::Stage;
use super::pools::NAP;
use super::{Locked, Scheduler, State, sync};
use crate::backend::{Op, Prior, Streams};
use crate::graph::NodeId;
use crate::runtime::Work;

const LONGEST_NAP: Duration = Duration::from_millis(1);
/// A submitting thread polls once in this many commands.
const POLL_EVERY: u64 = 64;

pub(super) struct Pipeline {
    streams: &'static dyn Streams,
    /// Ready nodes that the device has no room for. Giving them to the driver would block.
    backlog: VecDeque<NodeId>,
    in_flight: usize,
}

fn op_of(work: &Work) -> &Op {
    match work {
        Work::Op(_, op) => op,
        _ => unreachable!("only operations have streams"),
    }
}

impl State {
    fn pipeline(&mut self, streams: &'static dyn Streams) -> &mut Pipeline {
        let known = (self.pipelines.iter()).position(|known| ptr::addr_eq(known.streams, streams));
        let index = known.unwrap_or_else(|| {
            self.pipelines.push(Pipeline {
                streams,
                backlog: VecDeque::new(),
                in_flight: 0,
            });
            self.pipelines.len() - 1
        });
        &mut self.pipelines[index]
    }

    /// Issues a ready node as soon as its device has room.
    pub(super) fn offer(&mut self, streams: &'static dyn Streams, id: NodeId) {
        let backlog = &mut self.pipeline(streams).backlog;
        if backlog.is_empty() && streams.has_room() {
            return self.issue(streams, id);
        }
        backlog.push_back(id);
        self.drain_backlog(streams);
    }

    pub(super) fn drain_backlog(&mut self, streams: &'static dyn Streams) {
        while !self.pipeline(streams).backlog.is_empty()
            && streams.has_room()
            && let Some(id) = self.pipeline(streams).backlog.pop_front()
        {
            self.issue(streams, id);
        }
    }

    fn issue(&mut self, streams: &'static dyn Streams, id: NodeId) {
        let node = &mut self.nodes[id.0];
        let issued = match &node.fault {
            Some(fault) => Err(fault.error().clone()),
            // SAFETY: each earlier node is retired or among the priors, and the command keeps its
            // buffers alive, and its boxed operation in place, until it is retired.
            None => unsafe {
                streams.issue(id, op_of(&node.command.work), &node.priors, node.is_timed())
            },
        };
        let ticket = match issued {
            Ok(ticket) => ticket,
            Err(error) => {
                node.conclude(Err(error), None);
                return self.agenda.push(id);
            }
        };
        node.stage = Stage::Issued(ticket);
        let successors = mem::take(&mut node.successors);
        for link in &successors {
            if let Some(gate) = link.on_device {
                let later = &mut self.nodes[link.to.0];
                later.priors.push(Prior { ticket, gate });
                later.blockers -= 1;
                self.agenda.push(link.to);
            }
        }
        self.nodes[id.0].successors = successors;
        self.pipeline(streams).in_flight += 1;
    }

    pub(super) fn devices_are_busy(&self) -> bool {
        self.pipelines.iter().any(|pipeline| pipeline.in_flight > 0)
    }

    /// What the first busy device would have a waiting thread do between polls.
    pub(super) fn pause(&self, is_needed: &dyn Fn(NodeId) -> bool) -> Option<Box<dyn FnOnce()>> {
        let busy = self.pipelines.iter().find(|it| it.in_flight > 0)?;
        busy.streams.pause(is_needed)
    }

    /// Retires what the devices have finished, and says whether there was any.
    fn poll_devices(&mut self) -> bool {
        let mut finished = mem::take(&mut self.agenda);
        for pipeline in self
            .pipelines
            .iter_mut()
            .filter(|pipeline| pipeline.in_flight > 0)
        {
            let before = finished.len();
            pipeline.streams.poll(&mut finished);
            pipeline.in_flight -= finished.len() - before;
            for id in &finished[before..] {
                let node = &mut self.nodes[id.0];
                if let Stage::Issued(ticket) = node.stage {
                    let result = pipeline.streams.result(ticket, op_of(&node.command.work));
                    node.conclude(result, Some(ticket));
                }
            }
        }
        let any = !finished.is_empty();
        self.agenda = finished;
        self.work_through_agenda();
        any
    }
}

impl Locked {
    /// [`State::poll_devices`], for a thread of the program. It tells the poller to keep away.
    pub(super) fn poll_in_passing(&mut self) -> bool {
        self.scheduler.polled.store(true, Relaxed);
        self.poll_devices()
    }

    /// Lets a thread that keeps submitting retire its own commands, while they are in its cache.
    pub(super) fn poll_now_and_then(&mut self) {
        if self.serial.is_multiple_of(POLL_EVERY) && self.devices_are_busy() {
            self.poll_in_passing();
        }
    }

    /// Sees that the devices are polled even if no thread waits.
    pub(super) fn staff_pipelines(&mut self) {
        if !self.has_poller && self.devices_are_busy() {
            let scheduler = self.scheduler;
            self.has_poller = sync::spawn("falx-poller", move || scheduler.poll());
            assert!(self.has_poller, "the system lets falx start no thread");
        }
    }
}

impl Scheduler {
    /// The body of the polling thread. Its naps grow while nothing finishes.
    fn poll(&'static self) {
        let (mut naps, mut serial) = (0u32, 0);
        loop {
            sync::sleep((NAP * (naps / sync::NAPS + 1)).min(LONGEST_NAP));
            // Asking for the lock would stall a thread that is launching or polling in a loop.
            while self.polled.swap(false, Relaxed) {
                sync::sleep(LONGEST_NAP);
            }
            let mut state = self.lock();
            let submitted = mem::replace(&mut serial, state.serial) != state.serial;
            naps = if state.poll_devices() || submitted {
                0
            } else {
                naps.saturating_add(1)
            };
            if naps >= sync::NAPS && !state.devices_are_busy() {
                state.has_poller = false;
                return;
            }
        }
    }
}

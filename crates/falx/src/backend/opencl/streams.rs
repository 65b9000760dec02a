//! Operations that no thread waits for, with the graph's edges as events and gates.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use opencl3::error_codes::ClError;
use opencl3::event::{CL_COMPLETE, Event};
use parking_lot::Mutex;

use super::chain::Chain;
use super::frame::Frame;
use super::grid::{self, Plan, Reachable};
use super::{Device, failed};
use crate::backend::{Fill, Op, Prior, Span, Streams, Ticket, Transfer};
use crate::graph::NodeId;
use crate::{Error, Result};

/// The most operations in flight. Each is a track in traces.
const SLOTS: usize = 64;
/// Each row of a block is a command, and the scheduler stands still while they are enqueued.
const MOST_ROWS: usize = 16;
/// How long a thread sleeps when nothing in flight is known to be what it waits for.
const NAP: Duration = Duration::from_micros(50);

pub(super) struct Slots(Mutex<State>);

struct State {
    slots: Vec<Slot>,
    free: Vec<usize>,
    /// Slots of failed kernels. Kernels in flight may have yet to check their status, so they are
    /// not used again until the device has drained.
    failed: Vec<usize>,
    /// The slots that have not been seen to finish, the oldest first.
    pending: Vec<(usize, NodeId)>,
    serial: u64,
}

#[derive(Default)]
struct Slot {
    /// That of its ticket, or zero when it is free.
    serial: u64,
    /// Made when it first holds a kernel.
    frame: Option<Frame>,
    /// Those of its commands, in order.
    events: Vec<Arc<Event>>,
    reachable: Reachable,
    /// When it was issued, if it is timed.
    issued: Option<Instant>,
    /// Set if the driver gave up on it.
    error: Option<Error>,
}

impl Default for Slots {
    fn default() -> Self {
        Self(Mutex::new(State {
            slots: (0..SLOTS).map(|_| Slot::default()).collect(),
            free: (0..SLOTS).rev().collect(),
            failed: Vec::new(),
            pending: Vec::new(),
            serial: 0,
        }))
    }
}

impl Slot {
    fn last(&self) -> &Arc<Event> {
        self.events.last().expect("no operation is empty")
    }

    fn has_finished(&mut self) -> bool {
        match self.last().command_execution_status().map(|it| it.0) {
            Ok(stage) if stage >= CL_COMPLETE => return stage == CL_COMPLETE,
            Ok(status) | Err(ClError(status)) => self.error = Some(failed("command")(status)),
        }
        true
    }

    /// The device's clock is placed on the host's by when the first command was enqueued.
    fn span(&self, issued: Instant, track: usize) -> Result<Span, ClError> {
        let queued = self.events[0].profiling_command_queued()?;
        let at = |time: u64| issued + Duration::from_nanos(time.saturating_sub(queued));
        Ok(Span {
            start: at(self.events[0].profiling_command_start()?),
            end: at(self.last().profiling_command_end()?),
            track,
        })
    }
}

impl Streams for Device {
    fn accepts(&self, op: &Op) -> bool {
        match op {
            Op::Kernel(call) => {
                let needs = call.code.needs;
                // SAFETY: a command's call was prepared on its device.
                let plan = unsafe { Plan::new(self, call) };
                let is_simple = |plan: Plan| plan.stride == 0 && plan.geometry.grids().count() == 1;
                !needs.heap && !needs.output && plan.is_ok_and(is_simple)
            }
            Op::Copy(Transfer { to, .. }) | Op::Fill(Fill { to, .. }) => {
                to.size[0] * to.size[1] <= MOST_ROWS
            }
            Op::Prefetch { .. } => false,
        }
    }

    fn has_room(&self) -> bool {
        !self.slots.0.lock().free.is_empty()
    }

    unsafe fn issue(&self, node: NodeId, op: &Op, priors: &[Prior], timed: bool) -> Result<Ticket> {
        let state = &mut *self.slots.0.lock();
        let index = *state.free.last().expect("the scheduler checks for room");
        if matches!(op, Op::Kernel(_)) && state.slots[index].frame.is_none() {
            state.slots[index].frame = Some(Frame::new(self)?);
        }
        let unreleased = priors.iter().filter_map(|prior| {
            let slot = &state.slots[prior.ticket.slot];
            (slot.serial == prior.ticket.serial).then_some((slot, prior.gate))
        });
        let queue = if timed {
            &self.timed_queue
        } else {
            &self.queue
        };
        let mut chain = Chain::new(queue, unreleased.clone().map(|(it, _)| &**it.last()));
        let (mut reachable, issued) = (Reachable::new(), timed.then(Instant::now));
        // SAFETY: the chain follows the priors, the frame is this slot's, and the caller vouches for
        // the rest.
        let enqueued = unsafe {
            super::enqueue(&mut chain, op, |chain, call| {
                let mut plan = Plan::new(self, call)?;
                let gates = unreleased.filter_map(|(it, gate)| it.frame.as_ref().filter(|_| gate));
                for (gate, frame) in plan.gates.iter_mut().zip(gates) {
                    *gate = frame.status();
                }
                let frame = state.slots[index].frame.as_ref().expect("it was just made");
                (plan.geometry.grids())
                    .try_for_each(|grid| plan.enqueue(chain, frame, &mut reachable, grid))
            })
        };
        if let Err(error) = enqueued.and_then(|()| chain.flush()) {
            // A part of it may be on the queue, and its memory is about to be given up.
            _ = chain.wait();
            return Err(error);
        }
        let events = chain.into_events().map(Arc::new).collect();
        state.serial += 1;
        state.free.pop();
        state.pending.push((index, node));
        let slot = &mut state.slots[index];
        (slot.serial, slot.events) = (state.serial, events);
        (slot.reachable, slot.issued) = (reachable, issued);
        Ok(Ticket {
            slot: index,
            serial: state.serial,
        })
    }

    fn poll(&self, finished: &mut Vec<NodeId>) {
        let State { slots, pending, .. } = &mut *self.slots.0.lock();
        // The newest first, so that none is seen to finish without those that it follows.
        let done = Vec::from_iter(pending.iter().rev().map(|it| slots[it.0].has_finished()));
        let mut done = done.into_iter().rev();
        let removed = pending.extract_if(.., |_| done.next() == Some(true));
        finished.extend(removed.map(|(_, node)| node));
    }

    fn pause(&self, is_needed: &dyn Fn(NodeId) -> bool) -> Option<Box<dyn FnOnce()>> {
        let state = self.slots.0.lock();
        let needed = state.pending.iter().rfind(|&&(_, node)| is_needed(node));
        let event = needed.map(|&(index, _)| Arc::clone(state.slots[index].last()));
        Some(Box::new(move || match event {
            // The next poll finds what went wrong.
            Some(event) => _ = event.wait(),
            None => thread::sleep(NAP),
        }))
    }

    fn result(&self, ticket: Ticket, op: &Op) -> Result<Option<Span>> {
        let slot = &self.slots.0.lock().slots[ticket.slot];
        if let Some(error) = &slot.error {
            return Err(error.clone());
        }
        if let (Op::Kernel(call), Some(frame)) = (op, &slot.frame) {
            // SAFETY: the frame is this operation's, which has finished.
            unsafe { grid::outcome(call, frame) }?;
        }
        let span = slot.issued.map(|issued| slot.span(issued, ticket.slot));
        span.transpose().map_err(failed("clGetEventProfilingInfo"))
    }

    fn release(&self, ticket: Ticket, failed: bool) {
        let state = &mut *self.slots.0.lock();
        let slot = &mut state.slots[ticket.slot];
        *slot = Slot {
            frame: slot.frame.take(),
            ..Slot::default()
        };
        match failed {
            true => state.failed.push(ticket.slot),
            false => state.free.push(ticket.slot),
        }
        if state.free.len() + state.failed.len() == SLOTS {
            state.free.append(&mut state.failed);
        }
    }
}

//! Spreads operations over streams, with the graph's edges as stream order, events and gates.

use std::alloc::Layout;

use falx_image::failure::Failure;
use falx_image::launch::Status;
use parking_lot::Mutex;

use super::copies;
use super::driver::Context;
use super::launch::{self, Geometry};
use super::memory::Pool;
use super::timer::{Stopwatch, Timer};
use super::track::Track;
use crate::backend::{Memory, MemoryKind, Op, Prior, Span, Streams, Ticket};
use crate::graph::NodeId;
use crate::{Error, Result};

/// The driver has eight queues to the hardware by default.
const TRACKS: usize = 6;
/// The most operations in flight. With their events they fit the driver's own queue, so issuing
/// one does not block.
const SLOTS: usize = 384;
/// A kernel with no more work-items than this cannot fill the device, and is probably brief.
const SMALL: usize = 4096;

pub(super) struct Queues {
    context: Context,
    /// A status word for each slot, on the device, where gates are cheap to check.
    words: Memory,
    /// A failure record for each slot, on the host, where they are cheap to check.
    records: Memory,
    state: Mutex<State>,
}

struct State {
    tracks: Vec<Track>,
    slots: Vec<Slot>,
    free: Vec<usize>,
    /// Slots of failed kernels. Kernels in flight may have yet to check their status words, so they
    /// are not used again until the device has drained.
    failed: Vec<usize>,
    serial: u64,
    timer: Timer,
    /// Set if the context has been lost, which fails everything in flight.
    lost: Option<Error>,
}

#[derive(Default)]
struct Slot {
    /// That of its ticket, or zero when it is free.
    serial: u64,
    track: usize,
    stopwatch: Option<Stopwatch>,
}

impl Queues {
    pub fn new(context: Context, pool: &Pool) -> Result<Self> {
        let words = pool.allocate(Layout::new::<[u64; SLOTS]>(), MemoryKind::Device)?;
        let records = pool.allocate(Layout::new::<[Failure; SLOTS]>(), MemoryKind::Host)?;
        let tracks: Vec<_> = (0..TRACKS).map(|_| Track::new()).collect::<Result<_>>()?;
        // SAFETY: both were just allocated, with these sizes.
        unsafe {
            (records.address() as *mut Failure).write_bytes(0, SLOTS);
            copies::zero(words.address(), size_of::<[u64; SLOTS]>(), tracks[0].stream)?;
        }
        tracks[0].stream.synchronize()?;
        let state = State {
            tracks,
            slots: (0..SLOTS).map(|_| Slot::default()).collect(),
            free: (0..SLOTS).collect(),
            failed: Vec::new(),
            serial: 0,
            timer: Timer::new()?,
            lost: None,
        };
        Ok(Self {
            context,
            words,
            records,
            state: Mutex::new(state),
        })
    }

    fn status(&self, ticket: Ticket) -> Status {
        Status {
            word: (self.words.address() as *mut u64).wrapping_add(ticket.slot),
            failed: ticket.serial,
        }
    }

    fn record(&self, ticket: Ticket) -> *mut Failure {
        (self.records.address() as *mut Failure).wrapping_add(ticket.slot)
    }

    fn free_slot(&self, state: &mut State, ticket: Ticket, failed: bool) {
        if let Some(stopwatch) = std::mem::take(&mut state.slots[ticket.slot]).stopwatch {
            state.timer.give_back(stopwatch);
        }
        if failed {
            // SAFETY: the record is this operation's, which has finished.
            unsafe { (*self.record(ticket)).cause = 0 };
            state.failed.push(ticket.slot);
        } else {
            state.free.push(ticket.slot);
        }
        if state.free.len() + state.failed.len() == SLOTS {
            state.free.append(&mut state.failed);
        }
    }
}

impl State {
    /// The track of an operation that has not been released.
    fn track_of(&self, ticket: Ticket) -> Option<usize> {
        let slot = &self.slots[ticket.slot];
        (slot.serial == ticket.serial).then_some(slot.track)
    }

    /// Continues the stream of a prior if nothing has yet, or else takes the one that is likely to
    /// be free first. Then makes it wait for the priors on the others.
    fn place(&mut self, priors: &[Prior]) -> Result<usize> {
        let continued = priors.iter().rev().find_map(|&Prior { ticket, .. }| {
            (self.track_of(ticket))
                .filter(|&track| self.tracks[track].tail() == Some(ticket.serial))
        });
        let freest = || (0..TRACKS).min_by_key(|&track| self.tracks[track].tail());
        let chosen = continued.or_else(freest).unwrap_or_default();
        let mut latest = [None; TRACKS];
        for &Prior { ticket, .. } in priors {
            if let Some(track) = self.track_of(ticket).filter(|&track| track != chosen) {
                latest[track] = latest[track].max(Some(ticket.serial));
            }
        }
        for (track, serial) in latest.into_iter().enumerate() {
            if let Some(serial) = serial.filter(|&serial| self.tracks[track].is_pending(serial)) {
                let event = self.tracks[track].mark_after(serial)?;
                self.tracks[chosen].stream.follow(event)?;
            }
        }
        Ok(chosen)
    }
}

impl Streams for Queues {
    fn accepts(&self, op: &Op) -> bool {
        match op {
            Op::Kernel(call) => {
                let needs = call.code.needs;
                !needs.heap
                    && !needs.output
                    && (call.items() <= SMALL || Geometry::of(call).grid_count() <= 4)
            }
            Op::Fill(fill) => copies::is_memset(fill),
            Op::Copy(_) | Op::Prefetch { .. } => true,
        }
    }

    fn has_room(&self) -> bool {
        !self.state.lock().free.is_empty()
    }

    unsafe fn issue(&self, node: NodeId, op: &Op, priors: &[Prior], timed: bool) -> Result<Ticket> {
        self.context.bind()?;
        let state = &mut *self.state.lock();
        let track = state.place(priors)?;
        state.tracks[track].separate(match op {
            Op::Kernel(call) if call.items() <= SMALL => Some(call.code.handle),
            _ => None,
        })?;
        let stream = state.tracks[track].stream;
        let stopwatch = timed.then(|| state.timer.take()).transpose()?;
        state.serial += 1;
        let ticket = Ticket {
            slot: state.free.pop().expect("the scheduler checks for room"),
            serial: state.serial,
        };

        let context = |call: &_| {
            let mut launch = launch::context(call, self.status(ticket), self.record(ticket));
            let gates = priors
                .iter()
                .filter(|prior| prior.gate && state.track_of(prior.ticket).is_some());
            for (gate, prior) in launch.gates.iter_mut().zip(gates) {
                *gate = self.status(prior.ticket);
            }
            Ok(launch)
        };
        let click =
            |event: fn(&Stopwatch) -> _| stopwatch.iter().try_for_each(|s| stream.record(event(s)));
        let enqueued = click(|stopwatch| stopwatch.start)
            // SAFETY: the stream waits for the priors, and the caller vouches for the rest.
            .and_then(|()| unsafe { super::enqueue(self.context, op, stream, context) })
            .and_then(|()| click(|stopwatch| stopwatch.end));
        state.slots[ticket.slot] = Slot {
            serial: ticket.serial,
            track,
            stopwatch,
        };
        if let Err(error) = enqueued {
            // A part of it may be on the stream, and its memory is about to be given up.
            _ = stream.synchronize();
            self.free_slot(state, ticket, true);
            return Err(error);
        }
        state.tracks[track].push(ticket.serial, node);
        Ok(ticket)
    }

    fn poll(&self, finished: &mut Vec<NodeId>) {
        let bound = self.context.bind();
        let state = &mut *self.state.lock();
        for track in &mut state.tracks {
            if let Err(error) = track.poll(finished).and(bound.clone()) {
                state.lost.get_or_insert(error);
            }
        }
    }

    fn result(&self, ticket: Ticket, op: &Op) -> Result<Option<Span>> {
        let state = self.state.lock();
        if let Some(error) = &state.lost {
            return Err(error.clone());
        }
        // SAFETY: the record is this operation's, which has finished.
        if let (Op::Kernel(call), Some(report)) = (op, unsafe { &*self.record(ticket) }.report()) {
            return Err(call.error(&report, launch::stack_size(call)));
        }
        let slot = &state.slots[ticket.slot];
        slot.stopwatch
            .as_ref()
            .map(|stopwatch| state.timer.read(stopwatch, slot.track))
            .transpose()
    }

    fn release(&self, ticket: Ticket, failed: bool) {
        self.free_slot(&mut self.state.lock(), ticket, failed);
    }
}

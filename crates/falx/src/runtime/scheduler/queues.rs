//! What the scheduler keeps for each queue: its order, and the failures that it has yet to report.

use std::collections::VecDeque;

use super::{Scheduler, State};
use crate::graph::NodeId;
use crate::runtime::{Fault, QueueId, QueueSettings};

/// How many failures are kept for a wait that may never come. Older ones go to the handler.
const MOST_OWED: usize = 64;

pub(super) struct Queue {
    pub settings: QueueSettings,
    pub unretired: usize,
    /// The latest command of an in-order queue, until it is retired.
    last: Option<NodeId>,
    owed: VecDeque<Fault>,
    /// Whether the program has dropped its last handle.
    closed: bool,
}

impl Queue {
    /// Counts a new command, and returns the one that it has to follow.
    pub fn join(&mut self, id: NodeId) -> Option<NodeId> {
        self.unretired += 1;
        self.settings.in_order.then(|| self.last.replace(id))?
    }

    /// The oldest failure that the program has not been given.
    pub fn take_owed(&mut self) -> Option<Fault> {
        self.owed.retain(|fault| !fault.is_delivered());
        self.owed.pop_front()
    }
}

impl Scheduler {
    pub fn open_queue(&'static self, settings: QueueSettings) -> QueueId {
        let mut state = self.lock();
        state.serial += 1;
        let id = QueueId(state.serial);
        let queue = Queue {
            settings,
            unretired: 0,
            last: None,
            owed: VecDeque::new(),
            closed: false,
        };
        state.queues.insert(id, queue);
        id
    }

    /// The queue's commands still run, and their failures are still reported.
    pub fn close_queue(&'static self, id: QueueId) {
        let mut state = self.lock();
        state.queue(id).closed = true;
        state.forget_if_done(id);
    }
}

impl State {
    pub(super) fn queue(&mut self, id: QueueId) -> &mut Queue {
        (self.queues.get_mut(&id)).expect("a queue outlives its handles and its commands")
    }

    /// Takes a retired command off its queue, and makes its failure that queue's to report.
    pub(super) fn leave_queue(
        &mut self,
        id: QueueId,
        node: NodeId,
        fault: Option<Fault>,
    ) -> Option<Fault> {
        let queue = self.queue(id);
        queue.unretired -= 1;
        queue.last.take_if(|last| *last == node);
        let fault = fault.map(|fault| {
            if fault.queue() == Some(id) {
                return fault;
            }
            queue.owed.retain(|owed| !owed.is_delivered());
            let known = queue
                .owed
                .iter()
                .find(|owed| owed.error().is(fault.error()));
            known.cloned().unwrap_or_else(|| {
                let own = Fault::new(fault.error().clone(), Some(id));
                queue.owed.push_back(own.clone());
                own
            })
        });
        let (overflowing, closed) = (queue.owed.len() > MOST_OWED, queue.closed);
        if overflowing {
            self.report(id, 1);
        }
        if closed {
            self.forget_if_done(id);
        }
        fault
    }

    fn forget_if_done(&mut self, id: QueueId) {
        if self.queue(id).unretired == 0 {
            self.report(id, usize::MAX);
            let settings = self.queues.remove(&id).map(|queue| queue.settings);
            self.later(|| drop(settings));
        }
    }

    /// Gives the queue's handler its oldest failures, up to `most` of them.
    pub(super) fn report(&mut self, id: QueueId, most: usize) {
        for _ in 0..most {
            let queue = self.queue(id);
            let Some(fault) = queue.take_owed() else {
                return;
            };
            let (error, handler) = (fault.deliver(), queue.settings.handler.clone());
            self.later(move || match handler {
                Some(handler) => handler(error),
                None => eprintln!("falx: nothing waited for this failure: {error}"),
            });
        }
    }
}

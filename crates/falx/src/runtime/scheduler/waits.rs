//! Threads that wait for commands, and host accessors, which commands wait for.

use std::hint::spin_loop;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use super::deadlocks::deadlock;
use super::lanes::COMPUTE;
use super::nodes::{Node, Stage};
use super::sync::{self, ThreadId};
use super::{Locked, Scheduler, State};
use crate::Result;
use crate::graph::NodeId;
use crate::runtime::{Command, Outcome, QueueId, Storage, Work};

/// How long a waiting thread polls a busy device itself before it leaves that to the poller.
const POLL_FOR: Duration = Duration::from_millis(50);
/// How long the end of the process waits with no command finishing.
const EXIT_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub(super) enum Goal {
    /// The node is retired or, if it is a host accessor, granted.
    Node(NodeId),
    /// The queue's commands up to this serial number are retired.
    Queue(QueueId, u64),
}

impl Goal {
    pub fn includes(self, node: &Node) -> bool {
        match self {
            Self::Node(id) => node.outcome.node == id,
            Self::Queue(id, last) => node.command.queue == Some(id) && node.outcome.serial <= last,
        }
    }
}

pub(super) struct Waiter {
    pub thread: ThreadId,
    pub goal: Goal,
    /// How many of the goal's nodes are left.
    pub remaining: usize,
}

impl Scheduler {
    /// Waits for a command, and returns its failure.
    pub fn wait(&'static self, outcome: &Outcome) -> Result<()> {
        if outcome.end.get().is_none() {
            let state = self.lock();
            if outcome.end.get().is_none() {
                state.wait(Goal::Node(outcome.node), 1).1?;
            }
        }
        outcome.result().unwrap_or(Ok(()))
    }

    /// Waits for the commands that a queue has now. Returns the first failure that the program has
    /// not been given, and hands the queue's handler any others.
    pub fn wait_for_queue(&'static self, id: QueueId) -> Result<()> {
        let mut state = self.lock();
        let (goal, remaining) = (Goal::Queue(id, state.serial), state.queue(id).unretired);
        let (mut state, waited) = state.wait(goal, remaining);
        waited?;
        let first = state.queue(id).take_owed().map(|fault| fault.deliver());
        state.report(id, usize::MAX);
        first.map_or(Ok(()), Err)
    }

    /// The command's result, or else a promise to call `waker` when there is one.
    pub fn poll_outcome(&'static self, outcome: &Outcome, waker: &Waker) -> Poll<Result<()>> {
        let waker = waker.clone();
        let mut state = self.lock();
        if let Some(result) = outcome.result() {
            return Poll::Ready(result);
        }
        let wakers = &mut state.nodes[outcome.node.0].wakers;
        if !wakers.iter().any(|known| known.will_wake(&waker)) {
            wakers.push(waker);
        }
        Poll::Pending
    }

    /// Submits a host accessor and waits for its turn. It then holds back conflicting commands
    /// until [`Self::release`]. It takes over from `earlier` with no command in between.
    pub fn acquire(
        &'static self,
        command: Command,
        earlier: Option<&Outcome>,
    ) -> Result<Arc<Outcome>> {
        let mut state = self.lock();
        // What it takes over from is not in its way.
        let earlier = earlier.map(|earlier| earlier.node);
        state.holders.retain(|&(_, held)| Some(held) != earlier);
        let outcome = state.check_turn(&command).map(|()| state.submit(command));
        if let Some(earlier) = earlier {
            state.release(earlier);
        }
        let outcome = outcome?;
        let id = outcome.node;
        let pending =
            outcome.end.get().is_none() && !matches!(state.nodes[id.0].stage, Stage::Held);
        let mut state = state.block(Goal::Node(id), usize::from(pending));
        outcome.result().transpose()?;
        state.holders.push((sync::current(), id));
        Ok(outcome)
    }

    pub fn release(&'static self, outcome: &Outcome) {
        self.lock().release(outcome.node);
    }

    /// Releases the scoped host accessors of `storage`, which by now can only be leaked ones.
    pub fn release_scoped(&'static self, storage: &Arc<Storage>) {
        let mut state = self.lock();
        for (_, id) in state.holders.clone() {
            let Command { work, uses, .. } = state.command(id);
            if matches!(work, Work::Hold { scoped: true }) && Arc::ptr_eq(&uses[0].storage, storage)
            {
                state.release(id);
            }
        }
    }

    /// Lets unfinished work end, reports the failures that are left, and closes the trace files.
    pub fn shut_down(&'static self) {
        let mut state = self.lock();
        let (mut left, mut since) = (state.nodes.len(), Instant::now());
        // A host accessor or task that is holding work back may belong to the thread that is exiting.
        while state.has_started_work() && since.elapsed() < EXIT_PATIENCE {
            state = state.sleep(&self.progress, Some(Duration::from_millis(1)));
            if state.nodes.len() < left {
                (left, since) = (state.nodes.len(), Instant::now());
            }
        }
        let unfinished: usize = state.queues.values().map(|queue| queue.unretired).sum();
        if unfinished > 0 {
            state.later(move || {
                eprintln!("falx: the program ended with {unfinished} unfinished commands")
            });
        }
        for id in Vec::from_iter(state.queues.keys().copied()) {
            state.report(id, usize::MAX);
        }
        state.trace.close();
    }
}

impl Locked {
    fn wait(self, goal: Goal, remaining: usize) -> (Self, Result<()>) {
        match self.held_back(|node| goal.includes(node)) {
            Some((blocked, blocker)) => {
                let error = deadlock(blocked, blocker);
                (self, Err(error))
            }
            None => (self.block(goal, remaining), Ok(())),
        }
    }

    /// Waits for a goal that this thread does not hold back.
    fn block(mut self, goal: Goal, remaining: usize) -> Self {
        if remaining == 0 {
            return self;
        }
        let key = self.waiters.insert(Waiter {
            thread: sync::current(),
            goal,
            remaining,
        });
        let mut polling_since = None;
        while self.waiters[key].remaining > 0 {
            if let Some(id) = self.take_for(goal) {
                self = self.run(COMPUTE, id);
            } else if self.devices_are_busy()
                && polling_since.get_or_insert_with(Instant::now).elapsed() < POLL_FOR
            {
                if self.poll_in_passing() {
                    polling_since = None;
                } else if let Some(pause) = self.pause(&|id| self.plainly_needs(goal, id)) {
                    self = self.unlocked(pause).0;
                } else {
                    self = self.unlocked(|| (0..8).for_each(|_| spin_loop())).0;
                }
            } else {
                let progress = &self.scheduler.progress;
                self = self.sleep(progress, None);
            }
        }
        self.waiters.remove(key);
        self
    }
}

impl State {
    /// Whether any thread is waiting for a command.
    pub(super) fn is_awaited(&self) -> bool {
        !self.waiters.is_empty() && self.waiters.iter().any(|(_, waiter)| waiter.remaining > 0)
    }

    fn has_started_work(&self) -> bool {
        (self.nodes.iter()).any(|(_, node)| matches!(node.stage, Stage::Started | Stage::Issued(_)))
    }

    fn plainly_needs(&self, goal: Goal, id: NodeId) -> bool {
        let node = &self.nodes[id.0];
        let next = node.successors.last().map(|link| &self.nodes[link.to.0]);
        goal.includes(node) || next.is_some_and(|next| goal.includes(next))
    }

    /// A ready command that the goal plainly needs. Any other could make the wait longer.
    fn take_for(&mut self, goal: Goal) -> Option<NodeId> {
        let needed = |&id: &NodeId| self.plainly_needs(goal, id);
        let position = self.lanes[COMPUTE].ready.iter().take(4).position(needed)?;
        self.lanes[COMPUTE].ready.remove(position)
    }

    fn release(&mut self, id: NodeId) {
        self.holders.retain(|&(_, held)| held != id);
        self.nodes[id.0].conclude(Ok(None), None);
        self.advance(id);
    }

    pub(super) fn note_granted(&mut self, id: NodeId) {
        self.count_down(|goal| matches!(goal, Goal::Node(node) if node == id));
    }

    pub(super) fn note_retired(&mut self, node: &Node) {
        self.count_down(|goal| goal.includes(node));
    }

    fn count_down(&mut self, reached: impl Fn(Goal) -> bool) {
        for (_, waiter) in &mut self.waiters {
            if waiter.remaining > 0 && reached(waiter.goal) {
                waiter.remaining -= 1;
                self.wait_ended |= waiter.remaining == 0;
            }
        }
    }
}

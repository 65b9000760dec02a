//! Commands that are submitted once and run many times.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;

use super::options::sealed::Config;
use crate::backend::{Op, Replay};
use crate::error::error;
use crate::graph::{Mode, Summary};
use crate::runtime::{Command, Outcome, Storage, Use, Work};
use crate::{Device, Event, Queue, Result, Submission};

/// Collects commands until the recording ends, and is empty after that.
pub(super) struct Recorder(Mutex<Option<Tape>>);

#[derive(Default)]
struct Tape {
    ops: Vec<Op>,
    /// What the commands need of each buffer, taken together, by the buffer's id.
    buffers: std::collections::BTreeMap<u64, (Arc<Storage>, Summary)>,
    after: Vec<Arc<Outcome>>,
}

impl Recorder {
    pub fn add(&self, command: Command) -> Result<()> {
        let refused = |reason| {
            error!(
                InvalidUse,
                "the {} cannot be recorded: {reason}", command.label
            )
        };
        let mut tape = self.0.lock();
        let tape = tape
            .as_mut()
            .ok_or_else(|| refused("the recording has ended"))?;
        match command.work {
            Work::Op(_, op) => tape.ops.push(op),
            Work::Nothing => {}
            _ => return Err(refused("only kernels, copies and fills can be")),
        }
        for Use {
            storage,
            area,
            mode,
        } in command.uses
        {
            let (id, size) = (storage.id, storage.size);
            let entry = tape
                .buffers
                .entry(id)
                .or_insert_with(|| (storage, Summary::new(size)));
            entry.1.add(&area, mode);
        }
        tape.after.extend(command.after);
        Ok(())
    }
}

/// Commands that [`Queue::record`] has checked and prepared, for [`Queue::replay`].
///
/// It keeps its buffers alive, and the values that its kernels captured.
#[derive(Clone)]
pub struct Recording {
    device: Device,
    replay: Arc<dyn Replay>,
    uses: SmallVec<[Use; 1]>,
    after: Vec<Arc<Outcome>>,
}

impl Queue {
    /// Records the kernels, copies and fills that `body` submits to the queue that it is lent.
    /// None of them runs until [`replay`](Self::replay).
    ///
    /// ```
    /// # let q = falx::Queue::new()?;
    /// let cell = falx::Buffer::from_vec(vec![1]);
    /// let times_eight = q.record(|q| {
    ///     (0..3).try_for_each(|_| q.single_task(cell.write(), |cell| cell[0] *= 2).map(drop))
    /// })?;
    /// q.replay(&times_eight)?;
    /// q.replay(&times_eight)?;
    /// assert_eq!(cell.to_vec()?, [64]);
    /// # Ok::<(), falx::Error>(())
    /// ```
    ///
    /// # Errors
    /// That of `body`. Host tasks, replays and waits are refused within it.
    pub fn record<T>(&self, body: impl FnOnce(&Queue) -> Result<T>) -> Result<Recording> {
        let recorder = Arc::new(Recorder(Mutex::new(Some(Tape::default()))));
        let result = body(&Queue {
            shared: Arc::clone(&self.shared),
            recorder: Some(Arc::clone(&recorder)),
        });
        let tape = recorder.0.lock().take().unwrap_or_default();
        result?;
        let mut uses = SmallVec::new();
        for (storage, summary) in tape.buffers.values() {
            summary.visit(|area, mode: Mode| {
                let storage = Arc::clone(storage);
                uses.push(Use {
                    storage,
                    area,
                    mode,
                });
            });
        }
        Ok(Recording {
            device: self.device().clone(),
            replay: Arc::clone(&self.shared.backend).record(tape.ops)?,
            uses,
            after: tape.after,
        })
    }

    /// Runs a recording's commands, in their order, as one command that has all their accessors.
    /// If one of them fails, the whole does.
    ///
    /// # Errors
    /// If it was recorded for another device.
    #[track_caller]
    pub fn replay(&self, recording: &Recording) -> Result<Event> {
        Submission::new(self).replay(recording)
    }
}

impl<C: Config> Submission<'_, C> {
    /// See [`Queue::replay`].
    #[track_caller]
    pub fn replay(self, recording: &Recording) -> Result<Event> {
        let (label, queue) = (self.draft.label("replay"), self.draft.queue());
        if *queue.device() != recording.device {
            return Err(error!(
                InvalidUse,
                "the {label} is on {}, but was recorded for another device, {}",
                queue.device(),
                recording.device
            ));
        }
        let backend = &queue.shared.backend;
        let command = Command {
            label,
            work: Work::Replay(Arc::clone(backend), Arc::clone(&recording.replay)),
            place: backend.place(),
            uses: recording.uses.clone(),
            after: recording.after.clone(),
            queue: None,
        };
        self.draft.submit_command(command)
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Recording for {}", self.device)
    }
}

//! What the two back ends that run on the host's processor, `cpu` and `sim`, have in common.

mod fibers;
mod groups;
mod launch;
pub(super) mod machine;
pub(crate) mod panics;
mod races;
pub(crate) mod running;
mod scatter_races;
mod threads;
mod turns;

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize};

pub(super) use launch::{Run, closure, image};

use super::{Backend, Call, Fill, Op, Replay, Transfer};
use crate::Result;

/// How many forks lie between the program's first process and this one. No thread survives a fork.
pub(crate) static FORK_DEPTH: AtomicUsize = AtomicUsize::new(0);

/// Whether a driver has been loaded whose exit handlers wait for its threads, which a forked child does not have.
pub(crate) static EXIT_HANGS_FORKS: AtomicBool = AtomicBool::new(false);

/// Stands for what nothing has written. Repeated, it is NaN in every float type, and near the greatest
/// value of every signed integer of 16 bits or more.
pub(super) const POISON: u32 = 0x7ffa_7ffa;

/// Does one operation, with `launch` for a kernel.
///
/// # Safety
/// As [`Backend::run`].
pub(super) unsafe fn run(op: &Op, launch: impl FnOnce(&Call) -> Result<()>) -> Result<()> {
    match op {
        Op::Kernel(call) => return launch(call),
        // SAFETY: the caller vouches for the operation's memory.
        Op::Copy(transfer) => unsafe { copy(transfer) },
        // SAFETY: as above.
        Op::Fill(pattern) => unsafe { fill(pattern) },
        Op::Prefetch { .. } => {}
    }
    Ok(())
}

/// # Safety
/// As [`Backend::run`].
pub(crate) unsafe fn copy(Transfer { from, to, .. }: &Transfer) {
    for (source, target) in from.rows().zip(to.rows()) {
        // SAFETY: the rows are live, disjoint and of this length.
        unsafe { ptr::copy_nonoverlapping(source as *const u8, target as *mut u8, to.size[2]) };
    }
}

/// # Safety
/// As [`Backend::run`].
unsafe fn fill(Fill { to, pattern }: &Fill) {
    // Doubling stops at a size that stays in the cache.
    let most = 16384usize.next_multiple_of(pattern.len());
    for row in to.rows() {
        // SAFETY: the row is live, and ours alone.
        let row = unsafe { std::slice::from_raw_parts_mut(row as *mut _, to.size[2]) };
        row[..pattern.len()].copy_from_slice(pattern);
        let mut done = pattern.len();
        while done < row.len() {
            let more = done.min(most).min(row.len() - done);
            row.copy_within(..more, done);
            done += more;
        }
    }
}

/// A recording that is replayed by running each operation in turn.
pub(super) struct Sequence {
    pub backend: Arc<dyn Backend>,
    pub ops: Vec<Op>,
}

impl Replay for Sequence {
    unsafe fn run(&self) -> Result<()> {
        // SAFETY: the caller vouches for every operation.
        (self.ops.iter()).try_for_each(|op| unsafe { self.backend.run(op) })
    }
}

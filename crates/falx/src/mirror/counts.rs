//! The changes that a launch has made to the counts of the host's `Arc`s.

use std::mem::{offset_of, transmute};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicUsize, fence};

use falx_image::mirror::{Count, Counts};

use super::link::Link;
use crate::Result;
use crate::backend::Memory;

const LEAST_CAPACITY: usize = 256;

/// The table that kernels note those changes in. It is empty between launches.
pub(super) struct Ledger {
    memory: Memory,
    capacity: usize,
}

impl Ledger {
    /// Gives `ledger` room for the counts of this many blocks, and returns its address.
    pub fn reserve(ledger: &mut Option<Self>, link: &Link, blocks: usize) -> Result<usize> {
        let capacity = (2 * blocks).next_power_of_two().max(LEAST_CAPACITY);
        let kept = match ledger.take().filter(|it| it.capacity >= capacity) {
            Some(kept) => kept,
            None => {
                let memory = link.zeroed(size_of::<Counts>() + capacity * size_of::<Count>())?;
                link.write_slice(memory.address() + offset_of!(Counts, capacity), &[capacity])?;
                Self { memory, capacity }
            }
        };
        Ok(ledger.insert(kept).memory.address())
    }

    /// Empties the table.
    pub fn drain(&self, link: &Link) -> Result<Changes> {
        let extent = self.memory.address() + offset_of!(Counts, extent);
        let slots = self.memory.address() + size_of::<Counts>();
        let len = link.read_slice::<usize>(extent, 1)?[0];
        let mut counts = link.read_slice::<Count>(slots, len)?;
        if len != 0 {
            link.clear(extent, slots - extent + len * size_of::<Count>())?;
        }
        counts.retain(|it| it.change != 0);
        Ok(Changes(counts))
    }
}

#[derive(Default)]
pub(super) struct Changes(Vec<Count>);

impl Changes {
    fn each(&self, is_increase: bool) -> impl Iterator<Item = (&Count, &AtomicUsize)> {
        let counts = self
            .0
            .iter()
            .filter(move |it| (it.change > 0) == is_increase);
        // SAFETY: the kernel had an `Arc` with this count, and that is counted until `decrease` is past it.
        let count = |it: &Count| unsafe { AtomicUsize::from_ptr(it.address as *mut usize) };
        counts.map(move |it| (it, count(it)))
    }

    /// Counts the clones that the kernel has kept.
    pub fn increase(&self) {
        for (slot, count) in self.each(true) {
            count.fetch_add(slot.change as usize, Relaxed);
        }
    }

    /// Drops what the kernel has dropped, which runs the program's destructors.
    ///
    /// # Safety
    /// The launch succeeded, and [`Self::increase`] has been called.
    pub unsafe fn decrease(self) {
        for (slot, count) in self.each(false) {
            let drops = slot.change.unsigned_abs() as usize;
            if count.fetch_sub(drops, Release) == drops {
                fence(Acquire);
                // SAFETY: this is the function that the host's own last drop calls, and these are the
                // words of the `Arc` that it takes.
                unsafe {
                    let destroy = transmute::<usize, fn(&mut [u64; 2])>(slot.destroy as usize);
                    destroy(&mut [slot.address, slot.metadata]);
                }
            }
        }
    }
}

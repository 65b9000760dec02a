//! Shared virtual memory.

use std::alloc::Layout;
use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use opencl3::context::Context;
use opencl3::memory::{CL_MEM_READ_WRITE, CL_MEM_SVM_FINE_GRAIN_BUFFER, svm_alloc, svm_free};
use parking_lot::Mutex;
use slab::Slab;

use super::discovery::Description;
use crate::Result;
use crate::backend::{Memory, MemoryKind, no_room};
use crate::error::error;

/// A device's live allocations.
pub(super) struct Pool {
    context: &'static Context,
    device: Description,
    live: Mutex<Slab<Weak<Allocation>>>,
    /// In bytes. Drivers promise more than they have, and fail only when it is touched.
    used: AtomicUsize,
}

pub(super) struct Allocation {
    pool: &'static Pool,
    pub start: usize,
    size: usize,
    key: usize,
}

impl Pool {
    pub fn new(context: &'static Context, device: &Description) -> Self {
        Self {
            context,
            device: device.clone(),
            live: Mutex::default(),
            used: AtomicUsize::new(0),
        }
    }

    /// Every allocation, none of which is freed while the list lives.
    pub fn all(&self) -> Vec<Arc<Allocation>> {
        let live = self.live.lock();
        live.iter().filter_map(|(_, it)| it.upgrade()).collect()
    }

    pub fn allocate(&'static self, layout: Layout, kind: MemoryKind) -> Result<Memory> {
        let (id, total) = (&self.device.id, self.device.memory);
        let (wanted, largest) = (layout.size(), self.device.largest_allocation);
        // A driver need not align to more than its widest vector.
        let align = layout.align().max(Memory::ALIGN);
        let size = wanted.saturating_add(align);
        if size > largest && size <= total {
            return Err(error!(
                OutOfMemory,
                "{id} has no room for {wanted} bytes in one piece: its driver allows {largest}. \
                 Split the data over several buffers"
            ));
        }
        let refused = |used: usize| no_room(id, wanted, total - used, total);
        let charge = |used: usize| used.checked_add(size).filter(|&used| used <= total);
        let used = (self.used.fetch_update(Relaxed, Relaxed, charge)).map_err(refused)?;
        let sharing = match kind {
            MemoryKind::Device => 0,
            MemoryKind::Host | MemoryKind::Shared => CL_MEM_SVM_FINE_GRAIN_BUFFER,
        };
        let flags = CL_MEM_READ_WRITE | sharing;
        // SAFETY: the context is open.
        let Ok(start) = (unsafe { svm_alloc(self.context.get(), flags, size, 0) }) else {
            self.used.fetch_sub(size, Relaxed);
            return Err(refused(used));
        };
        let allocation = Arc::new_cyclic(|it| Allocation {
            pool: self,
            start: start as usize,
            size,
            key: self.live.lock().insert(it.clone()),
        });
        let address = allocation.start.next_multiple_of(align);
        Ok(Memory::new(address, || drop(allocation)))
    }

    /// The size of the largest allocation that there is room for.
    pub fn free(&self) -> usize {
        (self.device.memory - self.used.load(Relaxed)).min(self.device.largest_allocation)
    }

    /// Device memory for the back end's own use.
    pub fn bytes(&'static self, size: usize, align: usize) -> Result<Memory> {
        let layout = Layout::from_size_align(size, align.max(1))
            .map_err(|_| error!(OutOfMemory, "no device has room for {size} bytes"))?;
        self.allocate(layout, MemoryKind::Device)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.pool.live.lock().remove(self.key);
        // SAFETY: its owner has let it go, and so has every launch that named it to the driver.
        _ = unsafe { svm_free(self.pool.context.get(), self.start as *mut c_void) };
        self.pool.used.fetch_sub(self.size, Relaxed);
    }
}

//! What the runtime asks of a device, and the devices that answer.
//!
//! Everything that reaches a back end has been checked, and is in the device's own addresses.
//!
//! A back end is a module with a [`Provider`], whose devices open as a [`Backend`]. To add one, declare
//! its module here and list it in [`PROVIDERS`].

#![cfg_attr(
    not(all(
        feature = "cuda",
        feature = "opencl",
        feature = "sim",
        feature = "vulkan"
    )),
    allow(
        dead_code,
        reason = "each back end uses only a part of what they share"
    )
)]

mod arguments;
mod budget;
#[cfg(any(feature = "cuda", feature = "opencl", feature = "vulkan"))]
mod cache;
mod console;
pub(crate) mod cpu;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;
mod grids;
pub(crate) mod host;
mod info;
mod kernel;
mod loss;
mod memory;
mod op;
#[cfg(feature = "opencl")]
mod opencl;
mod report;
pub(crate) mod seed;
#[cfg(feature = "sim")]
pub(crate) mod sim;
mod sizes;
mod slots;
mod streams;
#[cfg(any(feature = "cuda", feature = "vulkan"))]
mod variants;
#[cfg(feature = "vulkan")]
pub(crate) mod vulkan;
mod watchdog;

use std::alloc::Layout;
use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

pub(crate) use arguments::Arguments;
pub(crate) use budget::Budget;
pub(crate) use console::Console;
pub use info::{Aspect, DeviceKind, Limits};
pub(crate) use info::{Chip, Found, Info, Provider, Survey};
pub(crate) use kernel::{Code, Kernel, Occasion};
pub(crate) use memory::{Memory, MemoryKind};
pub(crate) use op::{Block, Call, Fill, Label, Op, Route, Transfer};
pub(crate) use report::show;
pub(crate) use sizes::{Groups, Sizes};
pub(crate) use streams::{Prior, Span, Streams, Ticket, lost_to_fork};

use crate::Result;
use crate::graph::Place;

/// Every back end of this build, with the one to prefer first.
pub(crate) const PROVIDERS: &[Provider] = &[
    #[cfg(feature = "cuda")]
    cuda::PROVIDER,
    #[cfg(feature = "vulkan")]
    vulkan::PROVIDER,
    #[cfg(feature = "opencl")]
    opencl::PROVIDER,
    cpu::PROVIDER,
    #[cfg(feature = "sim")]
    sim::PROVIDER,
];

/// One open device.
pub(crate) trait Backend: Any + Send + Sync {
    /// Which memory its kernels work in: the host's, or its own.
    fn place(&self) -> Place;

    /// Allocates memory with arbitrary contents.
    fn allocate(&self, layout: Layout, kind: MemoryKind) -> Result<Memory>;

    /// The same for most of the device's own memory, little of which may ever be touched.
    fn allocate_vast(&self, layout: Layout) -> Result<Memory> {
        self.allocate(layout, MemoryKind::Device)
    }

    /// Roughly how many seconds its driver takes to compile a kernel, if that can be very many.
    fn time_to_compile(&self, _: &'static Kernel) -> f64 {
        0.0
    }

    /// The most bytes that its driver allows in one allocation, however much is free.
    fn largest_allocation(&self) -> usize {
        usize::MAX
    }

    /// The size of the largest allocation that there is room for in the device's own memory.
    fn free_memory(&self) -> Result<usize> {
        Ok(0)
    }

    /// Finds or loads a kernel's code, ready for a launch with these sizes.
    fn prepare(
        &self,
        kernel: &'static Kernel,
        sizes: &Sizes,
        occasion: Occasion<'_>,
    ) -> Result<Code>;

    /// How many neighbouring work-items of the kernel one of the host's cores runs at once.
    fn lanes(&self, _kernel: &'static Kernel) -> usize {
        1
    }

    /// In a reduction without work-groups, how many neighbouring threads combine their values before
    /// one of them stores a partial result.
    fn partners(&self) -> usize {
        1
    }

    /// Does one operation, and returns when it has finished.
    ///
    /// # Safety
    /// The memory that `op` names is live, and nothing else uses it in a way that conflicts.
    unsafe fn run(&self, op: &Op) -> Result<()>;

    /// The device's own streams, if it can take operations without a thread waiting for each.
    fn streams(&self) -> Option<&'static dyn Streams> {
        None
    }

    /// Makes transfers of this host memory faster while the result lives, if the device can.
    fn pin(&self, _address: usize, _size: usize) -> Option<Memory> {
        None
    }

    /// Lets its copies read the memory of another device, and says whether they now can.
    fn connect(&self, _source: &dyn Backend) -> bool {
        false
    }

    /// Gives the device back the freed memory that is being kept for reuse.
    fn trim(&self) -> Result<()> {
        Ok(())
    }

    /// Readies operations to be run in order, many times.
    fn record(self: Arc<Self>, ops: Vec<Op>) -> Result<Arc<dyn Replay>>;

    /// Whether ready commands should run in a shuffled order, to expose missing edges.
    fn shuffles(&self) -> bool {
        false
    }
}

/// Recorded operations.
pub(crate) trait Replay: Send + Sync {
    /// Runs them up to the first that fails.
    ///
    /// # Safety
    /// As [`Backend::run`], for each of them.
    unsafe fn run(&self) -> Result<()>;
}

/// A new [`Place`], for a device that has memory of its own.
fn new_place() -> Place {
    static NEXT: AtomicU32 = AtomicU32::new(Place::HOST.0 + 1);
    Place(NEXT.fetch_add(1, Ordering::Relaxed))
}

fn no_room(device: &str, size: usize, free: usize, total: usize) -> crate::Error {
    crate::error::error!(
        OutOfMemory,
        "{device} has no room for {size} bytes: {free} of its {total} are free. A buffer's memory \
         is freed once it has been dropped and its commands have finished"
    )
}

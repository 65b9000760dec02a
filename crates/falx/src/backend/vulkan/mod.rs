//! Vulkan devices, through the system's loader, which is opened at run time.
//!
//! Most operations go through [`streams`], where no thread waits for them. Those that need the host
//! before or after are [`attended`], and so is the replay of a [`recording`]. Each of the three
//! writes [`commands`], and submits them to a [`timeline`].

mod answers;
mod arithmetic;
mod as_if;
mod attended;
mod chunk;
mod clock;
mod commands;
mod copies;
mod description;
mod discovery;
mod driver;
mod heaps;
mod launch;
mod memory;
mod pipelines;
mod probe;
mod progress;
mod recording;
mod shapes;
mod sharing;
mod staging;
mod streams;
mod timeline;

use std::alloc::Layout;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use falx_image::vulkan::Arithmetic;
use parking_lot::Mutex;

pub(crate) use sharing::{Handle, Part, Sharer};

use super::watchdog::Watchdog;
use super::{
    Backend, Code, Kernel, Memory, MemoryKind, Occasion, Op, Provider, Replay, Sizes, Streams,
};
use crate::Result;
use crate::graph::Place;
use description::Description;
use driver::Driver;
use heaps::Purpose;
use memory::Pool;
use pipelines::Pipelines;
use recording::Recording;
use streams::InFlight;
use timeline::Timeline;

pub(super) const PROVIDER: Provider = Provider {
    name: "vulkan",
    has_driver: true,
    survey: discovery::find,
};

/// The most threads that one compute unit of a GPU holds.
const THREADS_PER_UNIT: usize = 2048;

/// An open device. It stays open for the rest of the process.
struct Device {
    place: Place,
    driver: &'static Driver,
    pool: &'static Pool,
    /// The first runs kernels. A second, if there is one, copies to and from the host meanwhile.
    timelines: &'static [Timeline],
    pipelines: Pipelines,
    /// What the [`probe`] has found.
    probed: OnceLock<Arithmetic>,
    in_flight: InFlight,
    watchdog: Option<Watchdog>,
    /// Whether buffers now get memory that a renderer can import.
    is_sharing: AtomicBool,
}

/// The devices that have been opened.
static OPEN: Mutex<Vec<&Device>> = Mutex::new(Vec::new());

impl Device {
    fn open(description: Description) -> Result<&'static Self> {
        let driver: &'static Driver = Box::leak(Box::new(Driver::open(description)?));
        let (description, pool) = (&driver.description, Box::leak(Box::new(Pool::new(driver))));
        let wave = description.limits.compute_units * THREADS_PER_UNIT;
        let device = Box::leak(Box::new(Self {
            place: super::new_place(),
            driver,
            pool,
            timelines: Timeline::all(driver, pool)?.leak(),
            pipelines: Pipelines::default(),
            probed: OnceLock::new(),
            in_flight: InFlight::new(driver, pool)?,
            watchdog: description.has_watchdog.then(|| Watchdog::new(wave)),
            is_sharing: AtomicBool::new(false),
        }));
        OPEN.lock().push(device);
        Ok(device)
    }

    fn description(&self) -> &'static Description {
        &self.driver.description
    }

    /// The timeline for kernels, and for copies and fills within the device.
    fn compute(&self) -> &'static Timeline {
        &self.timelines[0]
    }

    /// The timeline for copies to and from the host.
    fn transfers(&self) -> &'static Timeline {
        &self.timelines[self.timelines.len() - 1]
    }
}

impl Backend for &'static Device {
    fn place(&self) -> Place {
        self.place
    }

    fn allocate(&self, layout: Layout, kind: MemoryKind) -> Result<Memory> {
        let purpose = match kind {
            MemoryKind::Device if self.is_sharing.load(Relaxed) => Purpose::Exported,
            MemoryKind::Device => Purpose::Device,
            MemoryKind::Host | MemoryKind::Shared => Purpose::Host,
        };
        self.pool.allocate(layout.size(), layout.align(), purpose)
    }

    fn time_to_compile(&self, kernel: &'static Kernel) -> f64 {
        pipelines::time_to_compile(self, kernel)
    }

    fn largest_allocation(&self) -> usize {
        self.pool.largest(Memory::ALIGN)
    }

    fn free_memory(&self) -> Result<usize> {
        self.pool.free()
    }

    fn prepare(
        &self,
        kernel: &'static Kernel,
        sizes: &Sizes,
        occasion: Occasion<'_>,
    ) -> Result<Code> {
        self.driver.check()?;
        pipelines::prepare(self, kernel, sizes, occasion)
    }

    unsafe fn run(&self, op: &Op) -> Result<()> {
        // SAFETY: the caller vouches for the operation's memory.
        unsafe { attended::run(self, op) }
    }

    fn streams(&self) -> Option<&'static dyn Streams> {
        Some(*self)
    }

    fn pin(&self, address: usize, size: usize) -> Option<Memory> {
        self.pool.pin(address, size)
    }

    fn trim(&self) -> Result<()> {
        self.pool.free().map(drop)
    }

    fn record(self: Arc<Self>, ops: Vec<Op>) -> Result<Arc<dyn Replay>> {
        Ok(Arc::new(Recording::new(*self, ops)))
    }
}

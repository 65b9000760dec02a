//! NVIDIA GPUs, through the driver's own interface, which is loaded at run time.
//!
//! Most operations go through [`streams`], where no thread waits for them. Those that need the host
//! before or after are [`attended`], and so is the replay of a [`graph`].

mod attended;
mod copies;
mod discovery;
mod driver;
mod frames;
mod geometry;
mod graph;
mod launch;
mod memory;
mod modules;
mod progress;
mod relay;
mod streams;
mod sys;
mod timer;

use std::alloc::Layout;
use std::any::Any;
use std::slice;
use std::sync::Arc;

use parking_lot::Mutex;

pub(crate) use driver::SavedContext;

use super::watchdog::Watchdog;
use super::{
    Backend, Call, Code, Kernel, Memory, MemoryKind, Occasion, Op, Provider, Replay, Sizes, Streams,
};
use crate::Result;
use crate::graph::Place;
use attended::Workspace;
use discovery::Traits;
use driver::{Context, Stream};
use graph::Recording;
use memory::Pool;
use modules::{Function, Modules};
use streams::InFlight;

pub(super) const PROVIDER: Provider = Provider {
    name: "cuda",
    has_driver: true,
    survey: discovery::find,
};

/// An open GPU. It stays open for the rest of the process.
struct Gpu {
    place: Place,
    context: Context,
    pool: Pool,
    modules: Modules,
    in_flight: InFlight,
    watchdog: Option<Watchdog>,
    /// Streams for threads that wait for their own operations.
    spare_streams: Mutex<Vec<Stream>>,
}

impl Gpu {
    fn open(id: &str, device: sys::CUdevice, traits: Traits) -> Result<Arc<dyn Backend>> {
        let context = Context::retain(device)?;
        let _saved = context.enter()?;
        let pool = Pool::new(id, context, traits.has_pools)?;
        let gpu: &'static Self = Box::leak(Box::new(Self {
            place: super::new_place(),
            context,
            in_flight: InFlight::new(&pool)?,
            watchdog: (traits.has_watchdog).then(|| Watchdog::new(traits.resident_threads)),
            pool,
            modules: Modules::new(id, context),
            spare_streams: Mutex::default(),
        }));
        Ok(Arc::new(gpu))
    }

    /// The GPU's watchdog, if it has one that `call` has to mind. An image that strides has no loop or
    /// call of its own, so it is brief, and one of its grids covers the whole range whatever its size.
    fn watchdog_for(&self, call: &Call) -> Option<&Watchdog> {
        (self.watchdog.as_ref()).filter(|it| it.concerns(call) && !Function::of(call.code).strides)
    }

    /// Lends `enqueue` an idle stream, and waits for what it put there, even if it then failed.
    fn on_stream<T>(&self, enqueue: impl FnOnce(Stream) -> Result<T>) -> Result<T> {
        let _saved = self.context.enter()?;
        let spare = self.spare_streams.lock().pop();
        let stream = spare.map_or_else(Stream::new, Ok)?;
        let result = enqueue(stream);
        stream.synchronize()?;
        self.spare_streams.lock().push(stream);
        result
    }
}

impl Backend for &'static Gpu {
    fn place(&self) -> Place {
        self.place
    }

    fn allocate(&self, layout: Layout, kind: MemoryKind) -> Result<Memory> {
        self.pool.allocate(layout, kind)
    }

    fn allocate_vast(&self, layout: Layout) -> Result<Memory> {
        self.pool.allocate_vast(layout)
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
        let _saved = SavedContext::new()?;
        self.modules.prepare(kernel, sizes, occasion)
    }

    fn partners(&self) -> usize {
        falx_image::group::PTX_PARTNERS
    }

    unsafe fn run(&self, op: &Op) -> Result<()> {
        let ops = slice::from_ref(op);
        let workspace = Workspace::new(self, ops)?;
        // SAFETY: the caller vouches for the operation's memory.
        workspace.run(ops, |stream| unsafe {
            workspace.enqueue(ops, stream, |call, launch| match self.watchdog_for(call) {
                Some(watchdog) => launch::run_in_slices(watchdog, call, launch, stream),
                None => launch::enqueue(self, call, launch, stream),
            })
        })
    }

    fn streams(&self) -> Option<&'static dyn Streams> {
        Some(*self)
    }

    fn trim(&self) -> Result<()> {
        self.pool.free().map(drop)
    }

    fn pin(&self, address: usize, size: usize) -> Option<Memory> {
        // Without this the copies are only slower.
        memory::pin(self.context, address, size).ok()
    }

    fn connect(&self, source: &dyn Backend) -> bool {
        // Without this the copies only take longer, by way of the host.
        let source = (source as &dyn Any).downcast_ref::<Self>();
        source.is_some_and(|source| source.pool.open_to(self.context).unwrap_or(false))
    }

    fn record(self: Arc<Self>, ops: Vec<Op>) -> Result<Arc<dyn Replay>> {
        Ok(Arc::new(Recording::capture(*self, ops)?))
    }
}

/// Puts an operation on a stream. If it is a kernel, `kernel` does that.
///
/// # Safety
/// As [`Backend::run`], until the stream has done it.
unsafe fn enqueue(
    context: Context,
    op: &Op,
    stream: Stream,
    kernel: impl FnOnce(&Call) -> Result<()>,
) -> Result<()> {
    // SAFETY: the caller vouches for the operation's memory.
    unsafe {
        match op {
            Op::Kernel(call) => kernel(call),
            Op::Copy(transfer) => copies::copy(transfer, stream),
            Op::Fill(fill) => copies::fill(fill, stream),
            &Op::Prefetch { address, size } => {
                copies::prefetch(context, address, size, stream);
                Ok(())
            }
        }
    }
}

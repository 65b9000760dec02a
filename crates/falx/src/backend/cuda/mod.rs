//! NVIDIA GPUs, through the driver's own interface, which is loaded at run time.
//!
//! Most operations go through [`streams`], where no thread waits for them. Those that need the host
//! before or after, and replays, are a [`batch`].

mod batch;
mod copies;
mod discovery;
mod driver;
mod launch;
mod memory;
mod modules;
mod streams;
mod sys;
mod timer;
mod track;

use std::alloc::Layout;
use std::slice;
use std::sync::Arc;

use falx_image::launch::Launch;
use parking_lot::Mutex;

pub(crate) use discovery::find;

use super::{Backend, Call, Code, Kernel, Memory, MemoryKind, Op, Replay, Sizes, Streams};
use crate::Result;
use crate::graph::Place;
use batch::{Batch, Graph};
use driver::{Context, Stream};
use memory::Pool;
use modules::Modules;
use streams::Queues;

/// An open GPU. It stays open for the rest of the process.
struct Gpu {
    place: Place,
    context: Context,
    pool: Pool,
    modules: Modules,
    queues: Queues,
    /// Streams for threads that wait for their own operations.
    spare_streams: Mutex<Vec<Stream>>,
}

impl Gpu {
    fn open(id: &str, device: sys::CUdevice) -> Result<Arc<dyn Backend>> {
        let context = Context::retain(device)?;
        let pool = Pool::new(id, context)?;
        let gpu: &'static Self = Box::leak(Box::new(Self {
            place: super::new_place(),
            context,
            queues: Queues::new(context, &pool)?,
            pool,
            modules: Modules::new(id, context),
            spare_streams: Mutex::default(),
        }));
        Ok(Arc::new(gpu))
    }

    /// Lends `enqueue` an idle stream, and waits for what it put there, even if it then failed.
    fn on_stream<T>(&self, enqueue: impl FnOnce(Stream) -> Result<T>) -> Result<T> {
        self.context.bind()?;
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

    fn prepare(&self, kernel: &'static Kernel, sizes: &Sizes) -> Result<Code> {
        self.modules.prepare(kernel, sizes)
    }

    fn partners(&self) -> usize {
        falx_image::group::PTX_PARTNERS
    }

    unsafe fn run(&self, op: &Op) -> Result<()> {
        let ops = slice::from_ref(op);
        let batch = Batch::new(self, ops)?;
        // SAFETY: the caller vouches for the operation's memory.
        batch.run(ops, |stream| unsafe { batch.enqueue(ops, stream) })
    }

    fn streams(&self) -> Option<&'static dyn Streams> {
        Some(&self.queues)
    }

    fn trim(&self) -> Result<()> {
        self.context.bind()?;
        self.pool.free().map(drop)
    }

    fn pin(&self, address: usize, size: usize) -> Option<Memory> {
        // Without this the copies are only slower.
        memory::pin(self.context, address, size).ok()
    }

    fn record(self: Arc<Self>, ops: Vec<Op>) -> Result<Arc<dyn Replay>> {
        Ok(Arc::new(Graph::capture(*self, ops)?))
    }
}

/// Puts an operation on a stream. If it is a kernel, `launch` gives its context.
///
/// # Safety
/// As [`Backend::run`], until the stream has done it.
unsafe fn enqueue(
    context: Context,
    op: &Op,
    stream: Stream,
    launch: impl FnOnce(&Call) -> Result<Launch>,
) -> Result<()> {
    // SAFETY: the caller vouches for the operation's memory.
    unsafe {
        match op {
            Op::Kernel(call) => launch::enqueue(call, launch(call)?, stream),
            Op::Copy(transfer) => copies::copy(transfer, stream),
            Op::Fill(fill) => copies::fill(fill, stream),
            &Op::Prefetch { address, size } => {
                copies::prefetch(context, address, size, stream);
                Ok(())
            }
        }
    }
}

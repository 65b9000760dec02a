//! OpenCL devices that take SPIR-V, through the system's loader, which is opened at run time.
//!
//! A kernel's arguments are bytes that hold addresses, so all memory is shared virtual memory. Most
//! operations go through [`streams`], where no thread waits for them. A kernel that needs the host
//! before or after is [`attended`].

mod attended;
mod build;
mod chain;
mod discovery;
mod frame;
mod geometry;
mod grid;
mod memory;
mod programs;
mod streams;

use std::alloc::Layout;
use std::sync::Arc;

use opencl3::command_queue::{CL_QUEUE_PROFILING_ENABLE, CommandQueue};
use opencl3::context::Context;
use opencl3::error_codes::{CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY, ClError};
use parking_lot::Mutex;

use super::host::Sequence;
use super::loss::Loss;
use super::{
    Backend, Call, Code, Kernel, Memory, MemoryKind, Occasion, Op, Provider, Replay, Sizes, Streams,
};
use crate::error::error;
use crate::graph::Place;
use crate::{Error, Result};
use attended::Workspace;
use chain::Chain;
use discovery::Description;
use memory::Pool;
use programs::{Loaded, Programs};
use streams::InFlight;

pub(super) const PROVIDER: Provider = Provider {
    name: "opencl",
    has_driver: true,
    survey: discovery::find,
};

/// An open device. It stays open for the rest of the process.
struct Device {
    place: Place,
    description: Description,
    context: &'static Context,
    /// Out of order, if the device can be.
    queue: CommandQueue,
    /// The same for commands that are timed, which makes them slower.
    timed_queue: CommandQueue,
    pool: &'static Pool,
    programs: Programs,
    in_flight: InFlight,
    loss: &'static Loss,
    spare_workspaces: Mutex<Vec<Workspace>>,
}

/// Turns the status of a call of the driver's into an error.
fn failed<E: Into<ClError>>(call: &'static str) -> impl Fn(E) -> Error {
    move |status| match status.into() {
        status @ ClError(CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY) => {
            error!(OutOfMemory, "OpenCL's {call} failed with {status}")
        }
        status => error!(Driver, "OpenCL's {call} failed with {status}"),
    }
}

impl Device {
    fn open(description: Description) -> Result<Arc<dyn Backend>> {
        let context = Context::from_device(&description.handle);
        let context = &*Box::leak(Box::new(context.map_err(failed("clCreateContext"))?));
        let queue = |more| {
            CommandQueue::create_default_with_properties(context, description.order | more, 0)
                .map_err(failed("clCreateCommandQueueWithProperties"))
        };
        let device: &'static Self = Box::leak(Box::new(Self {
            place: super::new_place(),
            queue: queue(0)?,
            timed_queue: queue(CL_QUEUE_PROFILING_ENABLE)?,
            context,
            pool: Box::leak(Box::new(Pool::new(context, &description))),
            loss: Box::leak(Box::new(Loss::new(&description.id))),
            description,
            programs: Programs::default(),
            in_flight: InFlight::default(),
            spare_workspaces: Mutex::default(),
        }));
        Ok(Arc::new(device))
    }

    /// Waits for the commands that `enqueue` makes, even if it then fails.
    fn complete(&self, enqueue: impl FnOnce(&mut Chain) -> Result<()>) -> Result<()> {
        self.loss.check()?;
        let mut chain = Chain::new(&self.queue, []);
        let result = enqueue(&mut chain);
        (chain.wait().map_err(|cause| self.loss.record(cause))).and(result)
    }

    /// Lends `work` an idle workspace.
    fn in_workspace(&'static self, work: impl FnOnce(&mut Workspace) -> Result<()>) -> Result<()> {
        let spare = self.spare_workspaces.lock().pop();
        let mut workspace = spare.map_or_else(|| Workspace::new(self), Ok)?;
        let result = work(&mut workspace);
        self.spare_workspaces.lock().push(workspace);
        result
    }
}

impl Backend for &'static Device {
    fn place(&self) -> Place {
        self.place
    }

    fn allocate(&self, layout: Layout, kind: MemoryKind) -> Result<Memory> {
        self.pool.allocate(layout, kind)
    }

    fn largest_allocation(&self) -> usize {
        self.description.largest_allocation
    }

    fn free_memory(&self) -> Result<usize> {
        Ok(self.pool.free())
    }

    fn prepare(
        &self,
        kernel: &'static Kernel,
        sizes: &Sizes,
        occasion: Occasion<'_>,
    ) -> Result<Code> {
        let code = programs::prepare(self, kernel, sizes, occasion)?;
        // SAFETY: it has just been prepared.
        grid::check(&self.description, unsafe { Loaded::of(code) }, sizes)?;
        Ok(code)
    }

    fn lanes(&self, _: &'static Kernel) -> usize {
        self.description.lanes
    }

    unsafe fn run(&self, op: &Op) -> Result<()> {
        // SAFETY: the caller vouches for the operation's memory.
        self.complete(|chain| unsafe {
            enqueue(chain, op, |_, call| self.in_workspace(|it| it.run(call)))
        })
    }

    fn streams(&self) -> Option<&'static dyn Streams> {
        Some(*self)
    }

    fn trim(&self) -> Result<()> {
        self.spare_workspaces.lock().clear();
        Ok(())
    }

    fn record(self: Arc<Self>, ops: Vec<Op>) -> Result<Arc<dyn Replay>> {
        Ok(Arc::new(Sequence { backend: self, ops }))
    }
}

/// Puts an operation on a chain, or calls `launch` if it is a kernel.
///
/// # Safety
/// As [`Backend::run`], until the chain has finished.
unsafe fn enqueue<'a>(
    chain: &mut Chain<'a>,
    op: &Op,
    launch: impl FnOnce(&mut Chain<'a>, &Call) -> Result<()>,
) -> Result<()> {
    match op {
        Op::Kernel(call) => launch(chain, call),
        // SAFETY: the caller vouches for the operation's memory.
        Op::Copy(transfer) => unsafe { chain.transfer(transfer) },
        // SAFETY: as above.
        Op::Fill(fill) => unsafe { chain.fill(fill) },
        Op::Prefetch { .. } => Ok(()),
    }
}

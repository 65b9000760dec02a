//! Operations that a host thread sees through: it clears their scratch memory, waits for them, and
//! reads back what they printed and how they failed.

use std::alloc::Layout;

use falx_image::failure::Failure;
use falx_image::launch::{Heap, Status};
use falx_image::output::{COUNT_SIZE, Output};
use parking_lot::Mutex;

use super::driver::{Stream, call, get, thread_safe};
use super::sys::{self, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL};
use super::{Gpu, copies, launch};
use crate::Result;
use crate::backend::{Call, Memory, MemoryKind, Op, Replay};
use crate::error::error;

/// Where the failure records start, after the status word.
const RECORDS: usize = size_of::<u64>();

/// The device memory that a list of operations needs beyond its buffers.
pub(super) struct Batch {
    gpu: &'static Gpu,
    /// One status word, which each kernel sets and the later ones check, then a record for each.
    /// `None` if there is no kernel.
    failures: Option<Memory>,
    /// The kernels run one after another, so they share the largest.
    heap: Option<Memory>,
    /// For each kernel that prints.
    outputs: Vec<Memory>,
}

fn calls(ops: &[Op]) -> impl Iterator<Item = &Call> {
    ops.iter().filter_map(|op| match op {
        Op::Kernel(call) => Some(call),
        _ => None,
    })
}

fn printers(ops: &[Op]) -> impl Iterator<Item = &Call> {
    calls(ops).filter(|call| call.code.needs.output)
}

fn output_size(call: &Call) -> usize {
    call.sizes.output.max(COUNT_SIZE)
}

/// Copies from the device, once the stream has done all before.
///
/// # Safety
/// The device's bytes are live, and are valid `T`s.
unsafe fn read<T>(address: usize, into: &mut [T], stream: Stream) -> Result<()> {
    // SAFETY: the slice is borrowed until the copy has finished.
    unsafe {
        call!(cuMemcpyDtoHAsync_v2(
            into.as_mut_ptr().cast(),
            address as u64,
            size_of_val(into),
            stream.0
        ))
    }?;
    stream.synchronize()
}

impl Batch {
    pub fn new(gpu: &'static Gpu, ops: &[Op]) -> Result<Self> {
        let allocate = |size| {
            let layout = Layout::array::<u8>(size)
                .map_err(|_| error!(OutOfMemory, "no device has room for {size} bytes"))?;
            gpu.pool.allocate(layout, MemoryKind::Device)
        };
        let kernels = calls(ops).count();
        let heaps = calls(ops).filter(|call| call.code.needs.heap);
        Ok(Self {
            gpu,
            failures: (kernels > 0)
                .then(|| allocate(Self::failures_size(kernels)))
                .transpose()?,
            heap: heaps
                .map(|call| call.sizes.heap)
                .max()
                .map(allocate)
                .transpose()?,
            outputs: printers(ops)
                .map(output_size)
                .map(allocate)
                .collect::<Result<_>>()?,
        })
    }

    fn failures_size(kernels: usize) -> usize {
        RECORDS + kernels * size_of::<Failure>()
    }

    /// # Safety
    /// `ops` are those that the batch was made for. As [`Backend::run`](crate::backend::Backend::run)
    /// for each, whenever what is enqueued here runs.
    pub unsafe fn enqueue(&self, ops: &[Op], stream: Stream) -> Result<()> {
        let failures = self.failures.as_ref().map_or(0, Memory::address);
        let status = Status {
            word: failures as *mut u64,
            failed: 1,
        };
        // SAFETY: the scratch memory is this batch's own.
        let zero = |address, size| unsafe { copies::zero(address, size, stream) };
        if self.failures.is_some() {
            zero(failures, Self::failures_size(calls(ops).count()))?;
        }
        let (mut kernels, mut outputs) = (0, self.outputs.iter());
        let mut context = |call: &Call| {
            let record = ((failures + RECORDS) as *mut Failure).wrapping_add(kernels);
            let mut launch = launch::context(call, status, record);
            if kernels > 0 {
                launch.gates[0] = status;
            }
            kernels += 1;
            if let Some(heap) = self.heap.as_ref().filter(|_| call.code.needs.heap) {
                let (base, size) = (heap.address() as *mut u8, call.sizes.heap);
                launch.heap = Heap { base, size };
                zero(heap.address(), launch.heap.map_size().max(1))?;
            }
            if let Some(output) = call.code.needs.output.then(|| outputs.next()).flatten() {
                let (base, size) = (output.address() as *mut u8, output_size(call));
                launch.output = Output { base, size };
                zero(output.address(), COUNT_SIZE)?;
            }
            Ok(launch)
        };
        // SAFETY: the caller vouches for the operations' memory.
        (ops.iter()).try_for_each(|op| unsafe {
            super::enqueue(self.gpu.context, op, stream, &mut context)
        })
    }

    /// Lets `start` put the operations on a stream, and deals with their results.
    pub fn run(&self, ops: &[Op], start: impl FnOnce(Stream) -> Result<()>) -> Result<()> {
        self.gpu.on_stream(|stream| {
            start(stream)?;
            for (call, output) in printers(ops).zip(&self.outputs) {
                print(call, output, stream)?;
            }
            match &self.failures {
                Some(failures) => check(ops, failures, stream),
                None => Ok(()),
            }
        })
    }
}

fn print(call: &Call, output: &Memory, stream: Stream) -> Result<()> {
    let mut count = [0usize];
    // SAFETY: the buffer starts with its count, and has this size.
    unsafe {
        read(output.address(), &mut count, stream)?;
        let mut buffer = vec![0u8; output_size(call).min(count[0].saturating_add(COUNT_SIZE))];
        read(output.address(), &mut buffer, stream)?;
        call.print(&buffer);
    }
    Ok(())
}

fn check(ops: &[Op], failures: &Memory, stream: Stream) -> Result<()> {
    let mut status = [0u64];
    // SAFETY: the memory starts with the status word.
    unsafe { read(failures.address(), &mut status, stream) }?;
    if status == [0] {
        return Ok(());
    }
    let mut records = vec![Failure::CLEAR; calls(ops).count()];
    // SAFETY: a record for each kernel follows, and any bytes are one.
    unsafe { read(failures.address() + RECORDS, &mut records, stream) }?;
    let failed = calls(ops)
        .zip(&records)
        .find_map(|(call, record)| Some((call, record.report()?)));
    Err(match failed {
        Some((call, report)) => call.error(&report, launch::stack_size(call)),
        None => error!(Driver, "a kernel failed and left no record"),
    })
}

/// A recording, as a CUDA graph.
pub(super) struct Graph {
    handle: sys::CUgraphExec,
    ops: Vec<Op>,
    /// Replays take turns with the scratch memory.
    batch: Mutex<Batch>,
}

thread_safe!(Graph);

impl Graph {
    pub fn capture(gpu: &'static Gpu, mut ops: Vec<Op>) -> Result<Self> {
        // Graphs have no such node, and it is only a hint.
        ops.retain(|op| !matches!(op, Op::Prefetch { .. }));
        let batch = Batch::new(gpu, &ops)?;
        // SAFETY: nothing runs during a capture, and the graph is destroyed once, after its last use.
        let handle = gpu.on_stream(|stream| unsafe {
            call!(cuStreamBeginCapture_v2(
                stream.0,
                CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
            ))?;
            let enqueued = batch.enqueue(&ops, stream);
            let mut graph = std::ptr::null_mut();
            let captured = enqueued.and(call!(cuStreamEndCapture(stream.0, &mut graph)));
            let handle = captured.and_then(|()| get!(cuGraphInstantiateWithFlags(_, graph, 0)));
            if !graph.is_null() {
                call!(cuGraphDestroy(graph))?;
            }
            handle
        })?;
        Ok(Self {
            handle,
            ops,
            batch: Mutex::new(batch),
        })
    }
}

impl Replay for Graph {
    unsafe fn run(&self) -> Result<()> {
        // SAFETY: the caller vouches for the operations' memory.
        let start = |stream: Stream| unsafe { call!(cuGraphLaunch(self.handle, stream.0)) };
        self.batch.lock().run(&self.ops, start)
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        let context = self.batch.get_mut().gpu.context;
        // SAFETY: no replay is running. If this fails, the context is lost anyway.
        _ = context
            .bind()
            .and_then(|()| unsafe { call!(cuGraphExecDestroy(self.handle)) });
    }
}

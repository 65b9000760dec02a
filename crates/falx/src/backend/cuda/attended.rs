//! Operations that a host thread attends to: it clears their workspace, waits for them, and
//! reads back what they printed and how they failed.

use std::alloc::Layout;

use falx_image::failure::Failure;
use falx_image::launch::{Heap, Launch, Status};
use falx_image::output::{COUNT_SIZE, Output};

use super::driver::{Stream, call};
use super::{Gpu, copies, launch};
use crate::Result;
use crate::backend::{Budget, Call, Memory, MemoryKind, Op};
use crate::error::error;

/// Where the failure records start, after the status word.
const RECORDS: usize = size_of::<u64>();

/// The device memory that a list of operations needs beyond its buffers.
pub(super) struct Workspace {
    gpu: &'static Gpu,
    /// One status word, which each kernel sets and the later ones check, then a record for each.
    /// `None` if there is no kernel.
    failures: Option<Memory>,
    /// The kernels run one after another, so they share the largest.
    heap: Option<Memory>,
    /// For each kernel that prints. Any of them is large enough for any of those kernels.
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

impl Workspace {
    pub fn new(gpu: &'static Gpu, ops: &[Op]) -> Result<Self> {
        let allocate = |size| {
            let layout = Layout::array::<u8>(size)
                .map_err(|_| error!(OutOfMemory, "no device has room for {size} bytes"))?;
            Budget::evicting(gpu.place, || gpu.pool.allocate(layout, MemoryKind::Device))
        };
        let kernels = calls(ops).count();
        let heaps = calls(ops).filter(|call| call.code.needs.heap);
        let largest_output = printers(ops).map(Call::output_size).max();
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
                .map(|_| allocate(largest_output.unwrap_or_default()))
                .collect::<Result<_>>()?,
        })
    }

    fn failures_size(kernels: usize) -> usize {
        RECORDS + kernels * size_of::<Failure>()
    }

    /// Puts operations on a stream. For a kernel, `start` does that.
    ///
    /// # Safety
    /// `ops` are some of those that the workspace was made for. As
    /// [`Backend::run`](crate::backend::Backend::run) for each, whenever what is enqueued here runs.
    pub unsafe fn enqueue(
        &self,
        ops: &[Op],
        stream: Stream,
        start: impl Fn(&Call, Launch) -> Result<()>,
    ) -> Result<()> {
        let failures = self.failures.as_ref().map_or(0, Memory::address);
        let status = Status {
            word: failures as *mut u64,
            failed: 1,
        };
        // SAFETY: the memory is this workspace's own.
        let zero = |address, size| unsafe { copies::zero(address, size, stream) };
        if self.failures.is_some() {
            zero(failures, Self::failures_size(calls(ops).count()))?;
        }
        let (mut kernels, mut outputs) = (0, self.outputs.iter());
        let mut kernel = |call: &Call| {
            let record = ((failures + RECORDS) as *mut Failure).wrapping_add(kernels);
            let mut launch = call.launch(status, record, launch::stack_size(call));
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
                let (base, size) = (output.address() as *mut u8, call.output_size());
                launch.output = Output { base, size };
                zero(output.address(), COUNT_SIZE)?;
            }
            start(call, launch)
        };
        // SAFETY: the caller vouches for the operations' memory.
        (ops.iter())
            .try_for_each(|op| unsafe { super::enqueue(self.gpu.context, op, stream, &mut kernel) })
    }

    /// Lets `start` put the operations on a stream, and deals with their results.
    pub fn run(&self, ops: &[Op], start: impl FnOnce(Stream) -> Result<()>) -> Result<()> {
        self.gpu.on_stream(|stream| {
            start(stream)?;
            for (call, output) in printers(ops).zip(&self.outputs) {
                // SAFETY: no more is read than the buffer has.
                call.read_and_print(|to| unsafe { read(output.address(), to, stream) })?;
            }
            match &self.failures {
                Some(failures) => check(ops, failures, stream),
                None => Ok(()),
            }
        })
    }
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

//! Operations that a host thread attends to: it prepares their memory, waits for them, and reads back
//! what they printed and how they failed.

use falx_image::failure::Failure;
use falx_image::launch::Heap;
use falx_image::output::{COUNT_SIZE, Output};

use super::heaps::Purpose;
use super::launch::{self, Plan};
use super::{Device, copies, staging};
use crate::Result;
use crate::backend::grids::Grid;
use crate::backend::{Block, Budget, Call, Memory, Op, Route, Transfer};

/// # Safety
/// As [`Backend::run`](crate::backend::Backend::run).
pub(super) unsafe fn run(device: &Device, op: &Op) -> Result<()> {
    device.driver.check()?;
    let pool = device.pool;
    // SAFETY: the caller vouches for the operation's memory.
    unsafe {
        match op {
            Op::Kernel(call) => run_kernel(device, call),
            Op::Copy(transfer) if transfer.route == Route::Within => {
                device.compute().complete(|it| it.operate(pool, op))
            }
            Op::Copy(_) if copies::is_direct(pool, op) => {
                device.transfers().complete(|it| it.operate(pool, op))
            }
            Op::Copy(transfer) => staging::copy(device, transfer),
            Op::Fill(_) if copies::is_direct(pool, op) => {
                device.compute().complete(|it| it.operate(pool, op))
            }
            Op::Fill(fill) => staging::fill(device, fill),
            Op::Prefetch { .. } => Ok(()),
        }
    }
}

/// # Safety
/// As [`run`].
unsafe fn run_kernel(device: &Device, call: &Call) -> Result<()> {
    // SAFETY: a command's call was prepared on its device.
    let plan = unsafe { Plan::new(device, call) }?;
    let (pool, needs) = (device.pool, call.code.needs);
    let allocate =
        |size| Budget::evicting(device.place, || pool.allocate(size, 1, Purpose::Device));
    let scratch = |is_needed: bool, size| is_needed.then(|| allocate(size)).transpose();
    let word = allocate(size_of::<u64>())?;
    let record = pool.allocate(size_of::<Failure>(), 1, Purpose::Host)?;
    let heap = scratch(needs.heap, call.sizes.heap)?;
    let output = scratch(needs.output, call.output_size())?;
    let blocks = plan.geometry.blocks.iter().chain(&plan.geometry.block);
    let threads = blocks.fold(1, |all: usize, &it| all.saturating_mul(it));
    let stacks = scratch(
        needs.recursion,
        threads.min(plan.most_threads) * plan.stride,
    )?;

    // SAFETY: the record has just been allocated.
    unsafe { (record.on_host() as *mut Failure).write(Failure::CLEAR) };
    let mut context = plan.context(launch::status(word.address()), record.address());
    let mut to_clear = vec![(word.address(), size_of::<u64>())];
    if let Some(heap) = &heap {
        let (base, size) = (heap.address() as *mut u8, call.sizes.heap);
        context.heap = Heap { base, size };
        to_clear.push((heap.address(), context.heap.map_size()));
    }
    if let Some(output) = &output {
        let (base, size) = (output.address() as *mut u8, call.output_size());
        context.output = Output { base, size };
        to_clear.push((output.address(), COUNT_SIZE));
    }
    let stacks_at = stacks.as_ref().map_or(0, Memory::address);
    // SAFETY: the scratch memory is this launch's and outlives each wait. The caller vouches for the rest.
    let complete = |grid: Grid| unsafe {
        device.compute().complete(|commands| {
            for &(address, size) in &to_clear {
                commands.clear(pool, address, size)?;
            }
            commands.barrier();
            plan.dispatch(commands, context, stacks_at, grid)
        })?;
        to_clear.clear();
        launch::outcome(call, record.on_host())
    };
    let result = match plan.watchdog {
        Some(watchdog) => watchdog.run(call, plan.geometry.clone(), plan.most_threads, complete),
        None => plan.grids(usize::MAX).try_for_each(complete),
    };
    // A launch that never started has not cleared its print buffer.
    let output = output.filter(|_| to_clear.is_empty());
    result.and(output.map_or(Ok(()), |it| print(device, call, &it)))
}

/// Prints what a finished kernel left in its buffer.
fn print(device: &Device, call: &Call, output: &Memory) -> Result<()> {
    device.driver.check()?;
    call.read_and_print(|to| {
        let [from, to] =
            [output.address(), to.as_mut_ptr() as usize].map(|it| Block::linear(it, to.len()));
        // SAFETY: no more is read than the buffer has.
        unsafe { staging::copy(device, &Transfer::new(from, to).along(Route::Down)) }
    })
}

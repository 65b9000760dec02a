//! Launches that a host thread has to prepare and wait for: those with a heap, printing, stacks or many grids.

use falx_image::launch::Heap;
use falx_image::output::{COUNT_SIZE, Output};

use super::Device;
use super::frame::Frame;
use super::grid::{self, Plan, Reachable, STACK_ALIGN};
use crate::Result;
use crate::backend::{Call, Memory};

/// The memory of one such launch, which is kept for the next.
pub(super) struct Workspace {
    device: &'static Device,
    frame: Frame,
    heap: Scratch,
    output: Scratch,
    stacks: Scratch,
}

impl Workspace {
    pub fn new(device: &'static Device) -> Result<Self> {
        Ok(Self {
            device,
            frame: Frame::new(device)?,
            heap: Scratch::default(),
            output: Scratch::default(),
            stacks: Scratch::default(),
        })
    }

    /// # Safety
    /// As [`Backend::run`](crate::backend::Backend::run), for a call that was prepared on its device.
    pub unsafe fn run(&mut self, call: &Call) -> Result<()> {
        // SAFETY: by the caller's promise.
        let mut plan = unsafe { Plan::new(self.device, call) }?;
        self.provide(&mut plan, call)?;
        let result = plan.geometry.grids().try_for_each(|grid| {
            let mut reachable = Reachable::new();
            // SAFETY: the scratch memory is this workspace's, and all that is named outlives the wait.
            unsafe {
                (self.device)
                    .complete(|chain| plan.enqueue(chain, &self.frame, &mut reachable, grid))?;
                grid::outcome(call, &self.frame)
            }
        });
        let printed = match call.code.needs.output {
            true => self.print(call, plan.output),
            false => Ok(()),
        };
        result.and(printed)
    }

    /// Gives a plan its stacks, an empty heap and an empty print buffer, as it needs them.
    fn provide(&mut self, plan: &mut Plan, call: &Call) -> Result<()> {
        let (device, needs, sizes) = (self.device, call.code.needs, &call.sizes);
        // SAFETY: each is this workspace's, and has at least the size that is cleared.
        let clear =
            |start, size| device.complete(|chain| unsafe { chain.repeat(start, &[0], size) });
        if plan.stride != 0 {
            let size = plan.stride * plan.geometry.grid.iter().product::<usize>();
            plan.stacks = self.stacks.reserve(device, size)?;
        }
        if needs.heap {
            plan.heap = Heap {
                base: self.heap.reserve(device, sizes.heap.max(1))? as *mut u8,
                size: sizes.heap,
            };
            clear(plan.heap.base as usize, plan.heap.map_size().max(1))?;
        }
        if needs.output {
            let size = call.output_size();
            plan.output = Output {
                base: self.output.reserve(device, size)? as *mut u8,
                size,
            };
            clear(plan.output.base as usize, COUNT_SIZE)?;
        }
        Ok(())
    }

    /// Prints what a finished kernel left in this workspace's buffer.
    fn print(&self, call: &Call, output: Output) -> Result<()> {
        call.read_and_print(|to| {
            let (start, size) = (to.as_mut_ptr() as usize, to.len());
            // SAFETY: no more is read than the buffer has.
            (self.device).complete(|chain| unsafe { chain.copy(start, output.base as usize, size) })
        })
    }
}

/// Device memory that is kept for the next launch, with its size.
#[derive(Default)]
struct Scratch(Option<(usize, Memory)>);

impl Scratch {
    /// The address of `size` bytes, with arbitrary contents.
    fn reserve(&mut self, device: &Device, size: usize) -> Result<usize> {
        const SLACK: usize = 64 << 20;
        let suits = |(kept, _): &(usize, _)| (size..=size.saturating_add(SLACK)).contains(kept);
        let scratch = match self.0.take().filter(suits) {
            Some(kept) => kept,
            None => (size, device.pool.bytes(size, STACK_ALIGN)?),
        };
        Ok(self.0.insert(scratch).1.address())
    }
}

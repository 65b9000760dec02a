//! Commands that follow one another on a queue that is otherwise out of order.

use std::ffi::c_void;

use opencl3::command_queue::CommandQueue;
use opencl3::error_codes::ClError;
use opencl3::event::Event;
use opencl3::types::{CL_NON_BLOCKING, cl_event};
use smallvec::{SmallVec, smallvec};

use super::failed;
use crate::Result;
use crate::backend::{Fill, Transfer};

/// The longest pattern that OpenCL repeats by itself.
const LONGEST_PATTERN: usize = 128;

/// The unsafe methods of a chain enqueue a command and return at once. The memory that they name must
/// stay live, and free of conflicts, until the last command of the chain has finished.
pub(super) struct Chain<'a> {
    queue: &'a CommandQueue,
    /// What the next command waits for.
    after: SmallVec<[cl_event; 4]>,
    /// One for each command.
    events: Vec<Event>,
}

impl<'a> Chain<'a> {
    pub fn new(queue: &'a CommandQueue, after: impl IntoIterator<Item = &'a Event>) -> Self {
        Self {
            queue,
            after: after.into_iter().map(Event::get).collect(),
            events: Vec::new(),
        }
    }

    /// Adds the command that the driver's function `name` makes, given the events to wait for.
    pub fn push(
        &mut self,
        name: &'static str,
        enqueue: impl FnOnce(&CommandQueue, &[cl_event]) -> Result<Event, ClError>,
    ) -> Result<()> {
        let event = enqueue(self.queue, &self.after).map_err(failed(name))?;
        self.after = smallvec![event.get()];
        self.events.push(event);
        Ok(())
    }

    pub fn into_events(self) -> impl Iterator<Item = Event> + use<> {
        self.events.into_iter()
    }

    /// Sends the commands to the device.
    pub fn flush(&self) -> Result<()> {
        self.queue.flush().map_err(failed("clFlush"))
    }

    pub fn wait(&self) -> Result<()> {
        (self.events.last().map_or(Ok(()), Event::wait)).map_err(failed("clWaitForEvents"))
    }

    /// Either address may be the host's.
    pub unsafe fn copy(&mut self, to: usize, from: usize, size: usize) -> Result<()> {
        let (to, from) = (to as *mut c_void, from as *const c_void);
        // SAFETY: by the caller's promise.
        self.push("clEnqueueSVMMemcpy", |queue, after| unsafe {
            queue.enqueue_svm_mem_cpy(CL_NON_BLOCKING, to, from, size, after)
        })
    }

    /// The pattern's length is a power of two that divides `to` and `size`.
    pub unsafe fn repeat(&mut self, to: usize, pattern: &[u8], size: usize) -> Result<()> {
        // SAFETY: by the caller's promise.
        self.push("clEnqueueSVMMemFill", |queue, after| unsafe {
            queue.enqueue_svm_mem_fill(to as *mut c_void, pattern, size, after)
        })
    }

    pub unsafe fn transfer(&mut self, Transfer { from, to, .. }: &Transfer) -> Result<()> {
        // SAFETY: by the caller's promise.
        (to.rows().zip(from.rows()))
            .try_for_each(|(target, source)| unsafe { self.copy(target, source, to.size[2]) })
    }

    pub unsafe fn fill(&mut self, Fill { to, pattern }: &Fill) -> Result<()> {
        let (first, size, len) = (to.address, to.size[2], pattern.len());
        // SAFETY: by the caller's promise. Every copy is between disjoint parts of the block.
        unsafe {
            if len.is_power_of_two() && len <= LONGEST_PATTERN && first.is_multiple_of(len) {
                self.repeat(first, pattern, size)?;
            } else {
                self.copy(first, pattern.as_ptr() as usize, len)?;
                let mut done = len;
                while done < size {
                    self.copy(first + done, first, done.min(size - done))?;
                    done *= 2;
                }
            }
            to.rows()
                .skip(1)
                .try_for_each(|row| self.copy(row, first, size))
        }
    }
}

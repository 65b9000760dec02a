//! Copies between the host and a mirror's memory.
//!
//! Every device address that is given here is within an allocation of the mirror's, and no kernel uses
//! those while the mirror is locked.

use std::alloc::Layout;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use falx_heap::threads;
use falx_image::mirror::PAGE;

use crate::Result;
use crate::backend::{Backend, Block, Budget, Fill, Memory, Op, Route, Transfer};
use crate::error::error;

/// The size of the *stage*, the host's memory in which scattered parts are gathered, and of one copy.
const STAGE: usize = 32 << 20;
const BATCH: usize = 2 << 20;
/// Smaller copies gain less from pinned memory than pinning costs.
const WORTH_PINNING: usize = 8 << 20;

/// Copies a batch of items through a part of the stage.
type CopyBatch<'a, T> = dyn Fn(&Link, &mut [(usize, T)], &mut [u8]) -> Result<()> + Sync + 'a;

pub(super) struct Link {
    pub backend: Arc<dyn Backend>,
    /// How many bytes [`Self::write`] and [`Self::read`] have copied.
    pub copied: u64,
    /// Set once pinning has been tried. It has to be dropped before `stage`.
    pin: Option<Option<Memory>>,
    stage: Memory,
}

/// The layout of `size` bytes that start on a page.
pub(super) fn pages(size: usize) -> Result<Layout> {
    Layout::from_size_align(size, PAGE)
        .map_err(|_| error!(OutOfMemory, "no device has room for {size} bytes"))
}

impl Link {
    pub fn new(backend: &Arc<dyn Backend>) -> Result<Self> {
        Ok(Self {
            backend: Arc::clone(backend),
            copied: 0,
            pin: None,
            stage: Memory::zeroed(pages(STAGE)?)?,
        })
    }

    /// Device memory that starts on a page.
    pub fn allocate(&self, size: usize) -> Result<Memory> {
        Budget::allocate(&*self.backend, pages(size)?)
    }

    pub fn zeroed(&self, size: usize) -> Result<Memory> {
        let memory = self.allocate(size)?;
        self.clear(memory.address(), size).map(|()| memory)
    }

    pub fn clear(&self, address: usize, size: usize) -> Result<()> {
        self.run(&Op::Fill(Fill::new(Block::linear(address, size), &0u8)))
    }

    /// Makes copies, each of some bytes to an address. Those that continue each other become one.
    pub fn copy(
        &self,
        route: Route,
        copies: impl IntoIterator<Item = (Range<usize>, usize)>,
    ) -> Result<()> {
        self.copy_all(route, &mut copies.into_iter())
    }

    fn copy_all(
        &self,
        route: Route,
        copies: &mut dyn Iterator<Item = (Range<usize>, usize)>,
    ) -> Result<()> {
        let mut copies = copies.peekable();
        while let Some((mut from, to)) = copies.next() {
            while let Some((more, _)) =
                copies.next_if(|(next, at)| (next.start, *at) == (from.end, to + from.len()))
            {
                from.end = more.end;
            }
            let [from, to] = [from.start, to].map(|start| Block::linear(start, from.len()));
            self.run(&Op::Copy(Transfer::new(from, to).along(route)))?;
        }
        Ok(())
    }

    pub fn run(&self, op: &Op) -> Result<()> {
        match op.is_empty() {
            true => Ok(()),
            // SAFETY: the device's bytes are the mirror's, and the host's are borrowed by the caller.
            false => unsafe { self.backend.run(op) },
        }
    }

    pub fn write_slice<T: Pod>(&self, address: usize, values: &[T]) -> Result<()> {
        let bytes = cast_slice::<_, u8>(values).as_ptr_range();
        self.copy(
            Route::Up,
            [(bytes.start as usize..bytes.end as usize, address)],
        )
    }

    pub fn read_slice<T: Pod>(&self, address: usize, len: usize) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); len];
        let bytes = cast_slice_mut::<_, u8>(&mut values);
        self.copy(
            Route::Down,
            [(address..address + bytes.len(), bytes.as_mut_ptr() as usize)],
        )?;
        Ok(values)
    }

    /// Writes `size` bytes for each of `items`, at the address beside it. `fill` makes them.
    pub fn write<T: Send>(
        &mut self,
        items: &mut [(usize, T)],
        size: usize,
        fill: impl Fn(&mut T, &mut [u8]) + Sync,
    ) -> Result<()> {
        self.in_batches(items, size, &|link, batch, stage| {
            let parts = batch.iter_mut().zip(stage.chunks_mut(size));
            parts.for_each(|((_, item), bytes)| fill(item, bytes));
            let staged = (stage.as_ptr() as usize..).step_by(size);
            link.copy(
                Route::Up,
                staged.zip(batch).map(|(at, it)| (at..at + size, it.0)),
            )
        })
    }

    /// Reads `size` bytes for each of `items`, from the address beside it. `take` is given them.
    pub fn read<T: Send>(
        &mut self,
        items: &mut [(usize, T)],
        size: usize,
        take: impl Fn(&mut T, &[u8]) + Sync,
    ) -> Result<()> {
        self.in_batches(items, size, &|link, batch, stage| {
            let staged = (stage.as_mut_ptr() as usize..).step_by(size);
            link.copy(
                Route::Down,
                staged.zip(&*batch).map(|(at, it)| (it.0..it.0 + size, at)),
            )?;
            let parts = batch.iter_mut().zip(stage.chunks(size));
            parts.for_each(|((_, item), bytes)| take(item, bytes));
            Ok(())
        })
    }

    /// Copies some of the device's bytes, which need not be the mirror's, to `to`.
    ///
    /// # Safety
    /// They are live, and `to` has room for them.
    pub unsafe fn download(&mut self, from: Range<usize>, to: usize) -> Result<()> {
        // The stage pays only for what several threads can share.
        let whole = if from.len() < WORTH_PINNING {
            0
        } else {
            from.len() / PAGE * PAGE
        };
        let pages = (0..whole).step_by(PAGE);
        let mut pages = Vec::from_iter(pages.map(|at| (from.start + at, to + at)));
        // SAFETY: by the caller's promise.
        self.read(&mut pages, PAGE, |to, bytes| unsafe {
            (*to as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), PAGE)
        })?;
        self.copied += (from.len() - whole) as u64;
        self.copy(Route::Down, [(from.start + whole..from.end, to + whole)])
    }

    /// Calls `copy` for batches of the items, each with a part of the stage that has room for it. Several
    /// threads do that, so that some gather bytes while others copy them.
    fn in_batches<T: Send>(
        &mut self,
        items: &mut [(usize, T)],
        size: usize,
        copy: &CopyBatch<T>,
    ) -> Result<()> {
        let bytes = items.len() * size;
        if bytes >= WORTH_PINNING && self.pin.is_none() {
            self.pin = Some(self.backend.pin(self.stage.address(), STAGE));
        }
        self.copied += bytes as u64;
        items.sort_unstable_by_key(|it| it.0);
        // SAFETY: the stage has this size, and only this function uses it.
        let stage = unsafe { std::slice::from_raw_parts_mut(self.stage.address() as _, STAGE) };
        let share = items.len().div_ceil(STAGE / BATCH).max(BATCH / size);
        let shares = items.chunks_mut(share).zip(stage.chunks_mut(BATCH));
        let mut shares = Vec::from_iter(shares.map(|it| (it, Ok(()))));
        threads::for_each(&mut shares, bytes, |((items, stage), result)| {
            *result = (items.chunks_mut(BATCH / size)).try_for_each(|it| copy(self, it, stage));
        });
        shares.into_iter().try_for_each(|it| it.1)
    }
}

//! The memory that kernels allocate from when they write residents.
//!
//! It stands for a [loan](falx_heap::loan) of the host's addresses, so a block has the same address
//! before and after it comes home.

use std::mem::offset_of;
use std::ops::Range;

use falx_heap::loan::{Arrival, Loan, Maps, WORD};
use falx_image::mirror::{self, Header, PAGE};
use parking_lot::Mutex;

use super::link::{self, Link};
use super::pages::Pages;
use crate::Result;
use crate::backend::{Budget, Memory};
use crate::error::error;

/// The arena leaves one part in this many of the device's free memory to buffers and stacks.
const LEFT_FREE: usize = 8;

/// The loans that no device is using, each with its [extents](mirror::Arena::extents). They may still
/// have blocks that the host has adopted.
static IDLE: Mutex<Vec<(&Loan, [u32; 2])>> = Mutex::new(Vec::new());

pub(super) struct Arena {
    pub loan: &'static Loan,
    /// The loan's pages, and then the three maps.
    memory: Memory,
    /// What the device's header had when the arena last came home.
    header: mirror::Arena,
    /// How many blocks the host had adopted by then.
    pub blocks: usize,
    /// The most bytes that it was asked to have.
    pub limit: usize,
}

/// The size of one map of `size` bytes.
fn map_size(size: usize) -> usize {
    size / WORD * size_of::<u64>()
}

/// A loan of at most `size` bytes, and of not much less.
fn borrow(size: usize) -> Option<(&'static Loan, [u32; 2])> {
    let mut idle = IDLE.lock();
    match (idle.iter()).position(|(loan, _)| (size / 10 * 7..=size).contains(&loan.size)) {
        Some(index) => Some(idle.swap_remove(index)),
        None => Some((Loan::new(size)?, [0; 2])),
    }
}

impl Arena {
    /// Takes most of the device's free memory, or `limit` bytes if that is less.
    pub fn attach(link: &Link, pages: &mut Pages, limit: usize) -> Result<Self> {
        let free = Budget::free_memory(&*link.backend)?;
        let mut size = (free - free / LEFT_FREE) / (WORD + 3 * size_of::<u64>()) * WORD;
        size = size.min(limit);
        // The host may lack the addresses, and another process may take some of the memory first.
        let mut arena = loop {
            if size < PAGE {
                return Err(error!(
                    OutOfMemory,
                    "there is no room for what it allocates: {free} bytes of the device are free"
                ));
            }
            match Self::reserve(link, size / PAGE * PAGE) {
                Some(arena) => break arena,
                None => size /= 2,
            }
        };
        arena.limit = limit;
        let (loan, start) = (arena.loan, arena.memory.address());
        link.clear(start + loan.size, 3 * map_size(loan.size))?;
        [arena.header.used, arena.header.starts, arena.header.adopted] =
            arena.maps().map(|it| pages.tables.place(it));
        let maps = Vec::from_iter(arena.extents().map(|words| loan.maps(words)));
        arena.write(link, pages, &maps)?;
        pages.attach(
            link,
            loan.start / PAGE..(loan.start + loan.size) / PAGE,
            start,
        )?;
        Ok(arena)
    }

    fn reserve(link: &Link, size: usize) -> Option<Self> {
        let (loan, extents) = borrow(size)?;
        let layout = link::pages(loan.size + 3 * map_size(loan.size));
        let memory = layout.and_then(|it| Budget::allocate_vast(&*link.backend, it));
        Some(Self {
            loan,
            memory: (memory.inspect_err(|_| IDLE.lock().push((loan, extents)))).ok()?,
            header: mirror::Arena {
                start: loan.start,
                size: loan.size,
                extents,
                ..Default::default()
            },
            blocks: 0,
            limit: size,
        })
    }

    /// The addresses of the maps of what is used, of what starts a block, and of what is adopted.
    fn maps(&self) -> [usize; 3] {
        let size = self.loan.size;
        [0, 1, 2].map(|index| self.memory.address() + size + index * map_size(size))
    }

    /// The words of the maps that have ever been used, at the bottom and at the top, in whole pages.
    fn extents(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let words = self.loan.size / WORD;
        let [bottom, top] =
            (self.header.extents).map(|it| (it as usize).next_multiple_of(PAGE / WORD));
        let ranges = match bottom + top < words {
            true => [0..bottom, words - top..words],
            false => [0..words, words..words],
        };
        ranges.into_iter()
    }

    fn write(&mut self, link: &Link, pages: &Pages, extents: &[Maps]) -> Result<()> {
        self.blocks = 0;
        for (end, maps) in extents.iter().enumerate() {
            for (address, words) in
                self.maps()
                    .into_iter()
                    .zip([&maps.used, &maps.starts, &maps.adopted])
            {
                link.write_slice(address + maps.first * size_of::<u64>(), words)?;
            }
            let (used, blocks) = maps.counts();
            self.header.loads[end] = used as u32;
            self.blocks += blocks;
        }
        link.write_slice(
            pages.tables.header() + offset_of!(Header, arena),
            &[self.header],
        )
    }

    /// Makes the host and the device agree on which blocks are live, and returns the pages of the new ones.
    pub fn settle(&mut self, link: &Link, pages: &Pages) -> Result<Vec<Arrival>> {
        self.header = link.read_slice(pages.tables.header() + offset_of!(Header, arena), 1)?[0];
        let mut extents = Vec::new();
        for words in self.extents() {
            let read = |map| link.read_slice(map + words.start * size_of::<u64>(), words.len());
            let [used, starts, adopted] = self.maps().map(read);
            extents.push(Maps {
                first: words.start,
                used: used?,
                starts: starts?,
                adopted: adopted?,
            });
        }
        let arrivals = (self.loan.settle(&mut extents)).ok_or_else(|| {
            error!(
                OutOfMemory,
                "the host has no room for what kernels allocated"
            )
        })?;
        self.write(link, pages, &extents).map(|()| arrivals)
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        IDLE.lock().push((self.loan, self.header.extents));
    }
}

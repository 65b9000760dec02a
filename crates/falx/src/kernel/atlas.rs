//! How a kernel finds what a virtual pointer points at.
//!
//! Addresses are divided into zones. The longest [`Chain`] of like blocks, which is most of a tree
//! or a list, is checked by arithmetic alone and costs one small load. Next comes the longest
//! [`Run`] in the address's zone, then its largest block, and then its directory. Every record names
//! its own addresses, so the tables are indexed by the low bits of a zone's number, and any address
//! may be looked up in them.

use std::any::TypeId;
use std::hint::cold_path;

use bytemuck::{Pod, Zeroable};
use falx_device::memory::{on_device, read_only};
use falx_image::descriptor::key;

use super::raw::shared;
use crate::DeviceCopy;

/// Blocks start at multiples of this.
pub(crate) const GRANULE: u64 = 16;
/// The bytes of addresses in a zone.
pub(crate) const ZONE: u64 = 1 << 20;
/// A larger block has a buffer of its own.
pub(crate) const LARGEST_SMALL: u64 = 32 << 10;
/// Stores are aligned to this, so no block can be to more.
pub(crate) const MOST_ALIGNMENT: u64 = 256;

/// Fails the build for a type that no block can hold.
pub(crate) const fn check_element<T>() {
    assert!(size_of::<T>() != 0, "a block's elements need a size");
    assert!(
        align_of::<T>() as u64 <= MOST_ALIGNMENT,
        "a block's elements may be aligned to at most 256 bytes"
    );
}

/// The tag of a block whose bytes may be taken for any `Pod` type.
pub(crate) const PLAIN: u64 = 0;

/// The tag of a block of `T`s.
#[inline(always)]
pub(crate) fn tag<T: DeviceCopy>() -> u64 {
    match T::IS_POD {
        true => PLAIN,
        false => key(TypeId::of::<T>()) as u64,
    }
}

/// The tag of a block that is an object of the trait `D`: its value, and then its class's id.
#[inline(always)]
pub(crate) fn object_tag<D: ?Sized + 'static>() -> u64 {
    key(TypeId::of::<Box<D>>()) as u64
}

/// Blocks of one tag and size that follow each other, in addresses and in memory.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Run {
    pub start: u64,
    pub span: u64,
    /// Made by [`Run::key`].
    pub key: u64,
    /// Where `start` is on the device.
    pub memory: u64,
}

impl Run {
    #[inline(always)]
    pub fn key(tag: u64, size: u64) -> u64 {
        tag.wrapping_add(size)
    }
}

/// Blocks of one tag and size that follow each other in addresses, through any number of zones.
/// Each is as far from its address as the run of the zone that it starts in.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Chain {
    pub start: u64,
    /// Under 4 GiB, so that offsets are 32 bits.
    pub span: u64,
    pub key: u64,
}

/// One block.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Entry {
    pub start: u64,
    pub size: u64,
    pub tag: u64,
    /// Indexes the atlas's stores, or is [`Entry::BESIDE_RUN`].
    pub store: u32,
    pub offset: u32,
}

impl Entry {
    /// The block is as far from its zone's run in memory as it is in addresses.
    pub const BESIDE_RUN: u32 = u32::MAX;
}

/// The rest of what is known of a zone.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Zone {
    pub largest: Entry,
    /// Where its [`Rank`]s are on the device, followed by the entries of its blocks, in order. The
    /// first entry is for a block that starts in an earlier zone.
    pub directory: u64,
    /// The number of ranks, which is even. It is zero if there is no block but the largest.
    pub ranks: u64,
}

/// Counts the blocks that start in a zone, up to each of 32 granules.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C, align(8))]
pub(crate) struct Rank {
    /// A bit for each of these granules at which a block starts.
    pub starts: u32,
    /// How many start before them.
    pub before: u32,
}

impl Rank {
    /// The rank and the bit for an address.
    #[inline(always)]
    pub fn position(address: u64) -> (usize, u32) {
        let granule = address % ZONE / GRANULE;
        ((granule / 32) as usize, (granule % 32) as u32)
    }
}

/// A table of `mask + 1` [`Run`]s, then as many [`Zone`]s, then what each run adds to an address,
/// then the address of each store.
#[derive(Clone, Copy, Debug)]
pub struct Atlas {
    pub(crate) table: *const u8,
    pub(crate) mask: usize,
    pub(crate) chain: Chain,
}

// SAFETY: it is only an address. The task graph decides who may use it.
unsafe impl Send for Atlas {}
// SAFETY: as above.
unsafe impl Sync for Atlas {}

/// Reads the `index`th `T` from `start`, which is aligned as a buffer of them would be.
///
/// # Safety
/// There is one, and nothing writes it during the kernel.
#[inline(always)]
unsafe fn record<T: Pod>(start: *const u8, index: usize) -> T {
    let record = start.cast::<T>().wrapping_add(index).cast_mut();
    // SAFETY: the caller vouches for it.
    *unsafe { shared(read_only(record.cast(), size_of::<T>()).cast()) }
}

/// # Safety
/// For all of these, the atlas is one that was bound for the running command.
impl Atlas {
    /// Where `len` elements with this tag are, from `address` on.
    #[inline(always)]
    #[track_caller]
    pub(super) unsafe fn elements<T>(self, address: u64, len: usize, tag: u64) -> *mut T {
        const { check_element::<T>() };
        if len == 0 {
            // Unlike a dangling pointer, this is in the memory that buffers are promised to be in.
            return on_device(self.table as usize & !(MOST_ALIGNMENT as usize - 1));
        }
        let size = size_of::<T>() as u64;
        let is_one_small =
            const { align_of::<T>() as u64 <= GRANULE && size_of::<T>() as u64 <= LARGEST_SMALL }
                && len == 1;
        let is_among = |start: u64, span: u64, key: u64| {
            let stride = const { size_of::<T>().next_multiple_of(GRANULE as usize) as u32 };
            let offset = address.wrapping_sub(start);
            let span = if key == Run::key(tag, size) { span } else { 0 };
            (offset < span) & (offset as u32).is_multiple_of(stride)
        };
        if is_one_small && is_among(self.chain.start, self.chain.span, self.chain.key) {
            // SAFETY: the mask keeps the index within the table.
            let shift: u64 = unsafe { record(self.shifts().cast(), self.slot(address)) };
            return on_device(address.wrapping_add(shift) as usize);
        }
        // SAFETY: the caller vouches for the atlas.
        let run = unsafe { self.run(address) };
        if is_one_small && is_among(run.start, run.span, run.key) {
            return on_device(run.memory.wrapping_add(address.wrapping_sub(run.start)) as usize);
        }

        // SAFETY: as above.
        let (block, memory) = unsafe { self.block(address, run) };
        let offset = address.wrapping_sub(block.start);
        // A registered buffer is only as aligned as its own elements.
        let is_aligned = (address | memory).is_multiple_of(align_of::<T>() as u64)
            && (tag == PLAIN || offset.is_multiple_of(size));
        if block.tag != tag {
            refuse(address, "is in a block of another type");
        }
        if !is_aligned {
            refuse(address, "is misaligned");
        }
        if len as u64 > block.size.wrapping_sub(offset) / size {
            refuse(address, "is too near the end of its block for this access");
        }
        on_device(memory as usize)
    }

    /// Where the object at `address` is, and the size of its block.
    #[inline(always)]
    #[track_caller]
    pub(super) unsafe fn object(self, address: u64, tag: u64) -> (*mut u8, usize) {
        // SAFETY: the caller vouches for the atlas.
        let (block, memory) = unsafe { self.block(address, self.run(address)) };
        if (block.tag != tag) | (block.start != address) {
            refuse(address, "is not the start of an object of this trait");
        }
        (on_device(memory as usize), block.size as usize)
    }

    #[inline(always)]
    fn slot(self, address: u64) -> usize {
        (address / ZONE) as usize & self.mask
    }

    #[inline(always)]
    fn zones(self) -> *const Zone {
        (self
            .table
            .cast::<Run>()
            .wrapping_add(self.mask.wrapping_add(1)))
        .cast()
    }

    #[inline(always)]
    fn shifts(self) -> *const u64 {
        self.zones().wrapping_add(self.mask.wrapping_add(1)).cast()
    }

    #[inline(always)]
    unsafe fn run(self, address: u64) -> Run {
        // SAFETY: the mask keeps the index within the table.
        unsafe { record(self.table, self.slot(address)) }
    }

    /// The block that `address` is in, and where that address is on the device.
    #[inline(always)]
    #[track_caller]
    unsafe fn block(self, address: u64, run: Run) -> (Entry, u64) {
        let contains = |block: &Entry| address.wrapping_sub(block.start) < block.size;
        let stores = self.shifts().wrapping_add(self.mask.wrapping_add(1));
        // SAFETY: the mask and the number of ranks keep those indices in range. Ranks count only
        // entries that exist, and entries name only stores that do.
        unsafe {
            let zone: Zone = record(self.zones().cast(), self.slot(address));
            let mut block = zone.largest;
            let (index, bit) = Rank::position(address);
            if !contains(&block) && index < zone.ranks as usize {
                let ranks = zone.directory as *const Rank;
                let Rank { starts, before } = record(ranks.cast(), index);
                let here = starts.wrapping_shl(bit ^ 31).count_ones();
                let entries = ranks.wrapping_add(zone.ranks as usize);
                block = record(entries.cast(), before.wrapping_add(here) as usize);
            }
            if !contains(&block) {
                no_block(address);
            }
            // A branch, so that a processor loads the contents while it still waits for the entry.
            if block.store == Entry::BESIDE_RUN {
                let memory = run.memory.wrapping_add(address.wrapping_sub(run.start));
                return (block, memory);
            }
            cold_path();
            let store: u64 = record(stores.cast(), block.store as usize);
            let offset = u64::from(block.offset).wrapping_add(address.wrapping_sub(block.start));
            (block, store.wrapping_add(offset))
        }
    }
}

#[cold]
#[inline(never)]
#[track_caller]
fn no_block(address: u64) -> ! {
    let reason = match address {
        0 => "is null",
        _ => "is in no live block that the kernel asked for",
    };
    refuse(address, reason)
}

#[cold]
#[inline(never)]
#[track_caller]
fn refuse(address: u64, reason: &'static str) -> ! {
    panic!("the virtual pointer 0x{address:x} {reason}")
}

//! Finds the live block that holds any address, in constant time and without a lock.
//!
//! The address space is divided into *regions*, and each region that has held a block has three
//! tables. A small block is a byte at its first granule. A larger one is an entry at each multiple of
//! 1 KiB that it covers, or for the largest at each multiple of 64 KiB. The tables take memory only
//! where they have been written.

use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicUsize};

use falx_image::mirror::{ADDRESS_BITS, GRANULE};
use memmap2::MmapOptions;

const REGION: usize = 1 << 28;
/// The size of the largest small block, and the spacing of the entries of medium ones.
const SMALL: usize = 1 << 10;
/// The size of the largest medium block, and the spacing of the entries of large ones.
const MEDIUM: usize = 1 << 16;
/// In the byte of a small block, whose other bits count its granules.
const IS_LENT: u8 = 0x80;

static REGIONS: [AtomicPtr<Region>; (1 << ADDRESS_BITS) / REGION] =
    [const { AtomicPtr::new(null_mut()) }; _];
static LOWEST: AtomicUsize = AtomicUsize::new(usize::MAX);

/// Where a block's memory came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Mimalloc,
    /// A kernel allocated it in a [loan](crate::loan).
    Loan,
    System,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub start: usize,
    /// A whole number of granules.
    pub size: usize,
    pub origin: Origin,
}

impl Block {
    /// The size and the origin as one word.
    pub fn shape(self) -> usize {
        self.size | self.origin as usize
    }

    pub fn with_shape(start: usize, shape: usize) -> Self {
        let origin = match shape % GRANULE {
            0 => Origin::Mimalloc,
            1 => Origin::Loan,
            _ => Origin::System,
        };
        let size = shape - shape % GRANULE;
        Self {
            start,
            size,
            origin,
        }
    }

    /// The addresses of its entries, unless it is small, and their spacing.
    fn entries(self) -> (impl Iterator<Item = usize>, usize) {
        let spacing = if self.size <= MEDIUM { SMALL } else { MEDIUM };
        let covered = self.start.next_multiple_of(spacing)..self.start + self.size;
        (covered.step_by(spacing), spacing)
    }
}

struct Entry {
    /// Zero if no block is here.
    start: AtomicUsize,
    shape: AtomicUsize,
}

struct Region {
    small: [AtomicU8; REGION / GRANULE],
    medium: [Entry; REGION / SMALL],
    large: [Entry; REGION / MEDIUM],
}

impl Region {
    #[inline]
    fn of(address: usize) -> Option<&'static Self> {
        // SAFETY: a region is never freed.
        unsafe { REGIONS.get(address / REGION)?.load(Acquire).as_ref() }
    }

    #[inline]
    fn of_or_new(address: usize) -> Option<&'static Self> {
        Self::of(address).or_else(|| Self::new(address))
    }

    #[cold]
    fn new(address: usize) -> Option<&'static Self> {
        let slot = REGIONS.get(address / REGION)?;
        let mut options = MmapOptions::new();
        let mut memory = (options.len(size_of::<Self>()).no_reserve_swap().map_anon()).ok()?;
        LOWEST.fetch_min(address / REGION * REGION, Relaxed);
        let zeros = memory.as_mut_ptr().cast();
        if (slot.compare_exchange(null_mut(), zeros, AcqRel, Acquire)).is_ok() {
            std::mem::forget(memory);
        }
        Self::of(address)
    }

    #[inline]
    fn byte(&self, address: usize) -> &AtomicU8 {
        &self.small[address % REGION / GRANULE]
    }

    #[inline]
    fn entry(&self, address: usize, spacing: usize) -> &Entry {
        match spacing {
            SMALL => &self.medium[address % REGION / SMALL],
            _ => &self.large[address % REGION / MEDIUM],
        }
    }
}

/// Whether any block has ever been in the region of `address`.
#[inline]
pub fn is_covered(address: usize) -> bool {
    Region::of(address).is_some()
}

/// No block has ever been below this address.
pub fn lowest() -> usize {
    LOWEST.load(Relaxed)
}

/// Makes the tables for a range of addresses, after which [`insert`] cannot fail in it.
#[must_use]
pub fn cover(start: usize, size: usize) -> bool {
    (start / REGION..=(start + size - 1) / REGION)
        .all(|it| Region::of_or_new(it * REGION).is_some())
}

/// Enters a block. It fails if there is no room for a table.
#[inline]
#[must_use]
pub fn insert(block: Block) -> bool {
    if block.size > SMALL {
        return insert_entries(block);
    }
    let lent = if block.origin == Origin::Loan {
        IS_LENT
    } else {
        0
    };
    let byte = Region::of_or_new(block.start).map(|it| it.byte(block.start));
    byte.inspect(|it| it.store((block.size / GRANULE) as u8 | lent, Release))
        .is_some()
}

fn insert_entries(block: Block) -> bool {
    if !cover(block.start, block.size) {
        return false;
    }
    let (addresses, spacing) = block.entries();
    for entry in addresses.filter_map(|it| Some(Region::of(it)?.entry(it, spacing))) {
        entry.shape.store(block.shape(), Relaxed);
        entry.start.store(block.start, Release);
    }
    true
}

#[inline]
fn small(start: usize, byte: u8) -> Block {
    Block {
        start,
        size: usize::from(byte & !IS_LENT) * GRANULE,
        origin: match byte & IS_LENT {
            0 => Origin::Mimalloc,
            _ => Origin::Loan,
        },
    }
}

/// Takes out the block at `start`. A [`Pause`](crate::pause::Pause) that begins too late for the
/// caller to see it will not find the block.
#[inline]
pub fn remove(start: usize) -> Option<Block> {
    match Region::of(start).map_or(0, |it| it.byte(start).swap(0, SeqCst)) {
        0 => remove_entries(start),
        byte => Some(small(start, byte)),
    }
}

fn remove_entries(start: usize) -> Option<Block> {
    let block = find_entry(start)?;
    let (addresses, spacing) = block.entries();
    for entry in addresses.filter_map(|it| Some(Region::of(it)?.entry(it, spacing))) {
        entry.start.store(0, Relaxed);
    }
    std::sync::atomic::fence(SeqCst);
    Some(block)
}

/// The block that holds `address`.
#[inline]
pub fn find(address: usize) -> Option<Block> {
    let start = address - address % GRANULE;
    match Region::of(start)?.byte(start).load(Acquire) {
        0 => find_entry(address).or_else(|| find_small(start)),
        byte => Some(small(start, byte)),
    }
}

/// The small block that holds the granule at `address`, and starts before it.
fn find_small(address: usize) -> Option<Block> {
    let earlier = (1..SMALL / GRANULE).filter_map(|it| address.checked_sub(it * GRANULE));
    let mut bytes = earlier.filter_map(|it| Some((it, Region::of(it)?.byte(it).load(Acquire))));
    let (start, byte) = bytes.find(|&(_, byte)| byte != 0)?;
    Some(small(start, byte)).filter(|block| address < start + block.size)
}

/// A block that is not small covers one of the two multiples of its spacing around each of its bytes.
fn find_entry(address: usize) -> Option<Block> {
    let at = |place: usize, spacing: usize| {
        let entry = Region::of(place)?.entry(place, spacing);
        let start = Some(entry.start.load(Acquire)).filter(|&it| it != 0)?;
        let block = Block::with_shape(start, entry.shape.load(Relaxed));
        (address.wrapping_sub(start) < block.size).then_some(block)
    };
    let around = |spacing| at(address, spacing).or_else(|| at(address + spacing, spacing));
    around(SMALL).or_else(|| around(MEDIUM))
}

/// Whether a live block holds `address`.
pub fn is_live(address: usize) -> bool {
    find(address).is_some()
}

/// How many blocks are live. It reads every table.
pub fn count() -> usize {
    let in_region = |(base, region): (usize, &Region)| {
        let firsts = |entries: &[Entry], spacing: usize| {
            let is_first = |(index, entry): &(usize, &Entry)| {
                let start = entry.start.load(Relaxed);
                start != 0 && start.next_multiple_of(spacing) == base + index * spacing
            };
            entries.iter().enumerate().filter(is_first).count()
        };
        let small = region.small.iter().filter(|it| it.load(Relaxed) != 0);
        small.count() + firsts(&region.medium, SMALL) + firsts(&region.large, MEDIUM)
    };
    let bases = (0..REGIONS.len()).map(|index| index * REGION);
    let regions = bases.filter_map(|base| Some((base, Region::of(base)?)));
    regions.map(in_region).sum()
}

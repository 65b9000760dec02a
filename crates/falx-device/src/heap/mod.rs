//! The allocator behind `Box` and `Vec` in a kernel.
//!
//! A map has one bit for each block, so a word of it covers a *page* of 64 blocks. A small
//! allocation takes an aligned run of bits in one word, and a large one takes whole words. There is
//! no lock or shared list for a GPU's threads to queue on: each tries places at random, in a window
//! that widens as it fails. Small allocations keep to the bottom of the heap and large ones to the
//! top. A full scan comes last, so an allocation fails only when there is no room.

pub mod arena;
mod word;

use std::ptr::null_mut;
use std::slice;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, fence};

use falx_image::launch::Heap;

pub(crate) use self::word::Word;
use crate::fail;
use crate::intrinsics::{item_index, launch};

const PAGE: usize = Heap::BLOCK * u64::BITS as usize;
/// For runs of 2, 4, ... 64 bits: the lower half of each.
const HALVES: [u64; 6] = [
    0x5555_5555_5555_5555,
    0x3333_3333_3333_3333,
    0x0f0f_0f0f_0f0f_0f0f,
    0x00ff_00ff_00ff_00ff,
    0x0000_ffff_0000_ffff,
    0x0000_0000_ffff_ffff,
];
/// Random tries after the window has reached the whole heap.
const LAST_TRIES: u32 = 16;

/// What one allocation takes.
#[derive(Clone, Copy, PartialEq)]
enum Claim {
    /// A power of two of blocks in one page.
    Blocks(u32),
    Pages(usize),
}

impl Claim {
    #[inline]
    fn of(size: usize, align: usize) -> Self {
        match size.max(align) {
            bytes @ ..=PAGE => Self::Blocks(bytes.div_ceil(Heap::BLOCK).next_power_of_two() as u32),
            _ => Self::Pages(size.div_ceil(PAGE)),
        }
    }
}

/// A heap, as one work-item sees it.
struct Pages<'a> {
    map: &'a [Word],
    start: *mut u8,
    /// The page where this work-item or a neighbour last found room, plus one.
    hint: &'a AtomicU32,
    item: u64,
}

impl Pages<'_> {
    /// # Safety
    /// `heap` is as [`Heap`] says, and outlives the result.
    #[inline]
    unsafe fn new(heap: Heap, item: u64) -> Option<Self> {
        let count = heap.map_size() / size_of::<Word>();
        // SAFETY: the map is aligned and zeroed, and is only used atomically.
        let words: &[Word] = unsafe { slice::from_raw_parts(heap.base.cast(), count) };
        let offset = (heap.base.addr() + heap.map_size()).next_multiple_of(PAGE) - heap.base.addr();
        // The words that would cover the map's own pages are free to hold hints.
        let (hints, map) = words.split_at_checked(offset.div_ceil(PAGE))?;
        Some(Self {
            map,
            start: heap.base.wrapping_add(offset),
            hint: &hints.get((item as usize / 32).checked_rem(hints.len())?)?.0[0],
            item,
        })
    }

    #[inline]
    fn address(&self, page: usize, block: u32) -> *mut u8 {
        (self.start).wrapping_add(page * PAGE + block as usize * Heap::BLOCK)
    }

    /// Takes an aligned run of `blocks` in `page`. A thread that loses a race looks elsewhere,
    /// unless it must `insist`.
    #[inline]
    fn take_blocks(&self, page: usize, blocks: u32, insist: bool) -> Option<*mut u8> {
        let word = self.map.get(page)?;
        loop {
            let free = free_runs(word.load(), blocks);
            let first = (free != 0).then_some(free.trailing_zeros())?;
            if word.take(run(first, blocks)) {
                self.hint.store((page + 1) as u32, Relaxed);
                return Some(self.address(page, first));
            }
            insist.then_some(())?;
        }
    }

    /// Takes `count` pages that end `depth` pages below the top. Fails with how many, from the
    /// highest, rule out any run that holds them all.
    #[inline]
    fn take_pages(&self, depth: usize, count: usize, align: usize) -> Result<*mut u8, usize> {
        let first = self.map.len().checked_sub(depth + count).ok_or(count)?;
        let words = self.map.get(first..first + count).ok_or(count)?;
        if self.address(first, 0).addr() & (align - 1) != 0 {
            return Err(1);
        }
        take_words(words).map(|()| self.address(first, 0))
    }

    /// `crowd` is how many work-items there are. `pause` is called often during a long search.
    #[inline]
    fn allocate(
        &self,
        size: usize,
        align: usize,
        crowd: usize,
        pause: impl Fn(),
    ) -> Option<*mut u8> {
        let (claim, hint) = (Claim::of(size, align), self.hint.load(Relaxed));
        let (stride, mut next) = match claim {
            Claim::Blocks(_) => (1, (hint as usize).checked_sub(1)),
            Claim::Pages(count) => (count, None),
        };
        let places = self.map.len().checked_div(stride)?;
        let mut random = self.item ^ u64::from(hint) << 32;
        let (mut window, mut tries_left) = (crowd.min(places / 8).max(1), LAST_TRIES);
        let mut is_scanning = false;
        // One loop serves the hint, the random tries and the scan, because every kernel that allocates has this code.
        loop {
            let place = next.take().unwrap_or_else(|| {
                random = stir(random);
                let place = below(window, random) * stride;
                tries_left -= u32::from(window >= places);
                window = (window + window.div_ceil(2)).min(places);
                place
            });
            let found = match claim {
                Claim::Blocks(blocks) => self.take_blocks(place, blocks, is_scanning).ok_or(1),
                Claim::Pages(count) => {
                    // Only varies the next search: a large allocation leaves no room behind it.
                    self.hint.store((random >> 32) as u32, Relaxed);
                    self.take_pages(place, count, align)
                }
            };
            let skip = match found {
                Ok(found) => return Some(found),
                Err(skip) => skip,
            };
            if tries_left == 0 {
                pause();
                let further = if is_scanning { place + skip } else { 0 };
                (next, is_scanning) = (Some((further < self.map.len()).then_some(further)?), true);
            }
        }
    }

    #[inline]
    fn free(&self, pointer: *mut u8, size: usize, align: usize) {
        let offset = pointer.addr() - self.start.addr();
        let words = self.map.iter().skip(offset / PAGE);
        let (count, bits) = match Claim::of(size, align) {
            Claim::Blocks(blocks) => (1, run((offset % PAGE / Heap::BLOCK) as u32, blocks)),
            Claim::Pages(count) => (count, u64::MAX),
        };
        words.take(count).for_each(|word| word.clear(bits));
    }
}

/// The first bit of each aligned run of `blocks` that has no bit of `used`.
#[inline]
fn free_runs(used: u64, blocks: u32) -> u64 {
    // Fold each run of bits into its first, and keep those that start an aligned run.
    let (mut blocked, mut starts, mut width) = (used, u64::MAX, 1);
    while width < blocks {
        blocked |= blocked >> width;
        starts &= HALVES[width.ilog2() as usize % HALVES.len()];
        width *= 2;
    }
    starts & !blocked
}

/// Takes all of these words. Fails with how many, from the highest, rule out any run that holds them all.
#[inline]
fn take_words(words: &[Word]) -> Result<(), usize> {
    if let Some(used) = words.iter().position(|word| word.load() != 0) {
        return Err(words.len() - used);
    }
    let taken = words.iter().take_while(|word| word.take(u64::MAX)).count();
    if taken < words.len() {
        (words.iter().take(taken)).for_each(|word| word.clear(u64::MAX));
        return Err(words.len() - taken);
    }
    Ok(())
}

/// The next of a work-item's random numbers.
#[inline]
fn stir(random: u64) -> u64 {
    (random ^ (random >> 29) ^ 1).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// A number below `limit`, drawn with `random`.
#[inline]
fn below(limit: usize, random: u64) -> usize {
    ((u128::from(random) * limit as u128) >> 64) as usize
}

/// `count` bits, from `first` up.
#[inline]
fn run(first: u32, count: u32) -> u64 {
    (u64::MAX >> (u64::BITS - count)) << first
}

#[inline(always)]
fn pages() -> Option<Pages<'static>> {
    // SAFETY: the runtime gives a heap to every kernel that allocates.
    unsafe { Pages::new(launch().heap, item_index()) }
}

/// `__rust_alloc`. Returns null when the heap has no room.
#[cold]
#[inline(never)]
pub fn allocate(size: usize, align: usize) -> *mut u8 {
    let crowd = launch().range.iter().product();
    let found = pages().and_then(|pages| pages.allocate(size, align, crowd, fail::exit_if_failed));
    fence(Acquire);
    found.unwrap_or(null_mut())
}

/// `__rust_alloc_zeroed`.
#[inline(never)]
pub fn allocate_zeroed(size: usize, align: usize) -> *mut u8 {
    let pointer = allocate(size, align);
    if !pointer.is_null() {
        // SAFETY: it was just allocated with this size.
        unsafe { pointer.write_bytes(0, size) };
    }
    pointer
}

/// `__rust_dealloc`.
///
/// # Safety
/// `pointer` was allocated with this size and alignment.
#[cold]
#[inline(never)]
pub unsafe fn free(pointer: *mut u8, size: usize, align: usize) {
    fence(Release);
    if let Some(pages) = pages() {
        pages.free(pointer, size, align);
    }
}

/// `__rust_realloc`.
///
/// # Safety
/// `old` was allocated with this size and alignment.
#[cold]
#[inline(never)]
pub unsafe fn reallocate(old: *mut u8, size: usize, align: usize, new_size: usize) -> *mut u8 {
    if Claim::of(size, align) == Claim::of(new_size, align) {
        return old;
    }
    let new = allocate(new_size, align);
    if !new.is_null() {
        // SAFETY: the two are distinct allocations of at least this size.
        unsafe {
            new.copy_from_nonoverlapping(old, size.min(new_size));
            free(old, size, align);
        }
    }
    new
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Clone, Copy)]
    #[repr(align(256))]
    struct Line(#[expect(dead_code)] [u8; 256]);

    fn with_heap(size: usize, test: impl FnOnce(Heap)) {
        let mut memory = vec![Line([0; 256]); size / 256];
        test(Heap {
            base: memory.as_mut_ptr().cast(),
            size,
        });
    }

    fn view(heap: Heap, item: u64) -> Pages<'static> {
        // SAFETY: `with_heap` keeps the memory for the whole test.
        unsafe { Pages::new(heap, item) }.unwrap()
    }

    #[test]
    fn allocations_are_aligned_disjoint_and_all_given_back() {
        with_heap(1 << 20, |heap| {
            let mut live = Vec::new();
            for item in 0..4000_u64 {
                let hash = (item.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize;
                let (size, align) = (1 + hash % (8 << (hash % 11)), 1 << (hash / 16 % 14));
                let pages = view(heap, item);
                let start = pages.allocate(size, align, 4000, || ()).unwrap();
                assert_eq!(start.addr() % align, 0);
                assert!(start.addr() >= heap.base.addr() + heap.map_size());
                assert!(start.addr() + size <= heap.base.addr() + heap.size);
                for &(other, len, _) in &live {
                    assert!(start.wrapping_add(size) <= other || other <= start.wrapping_sub(len));
                }
                live.push((start, size, align));
                if live.len() > 40 {
                    let (start, size, align) = live.swap_remove(hash % live.len());
                    pages.free(start, size, align);
                }
            }
            let pages = view(heap, 0);
            for (start, size, align) in live {
                pages.free(start, size, align);
            }
            assert!(pages.map.iter().all(|word| word.load() == 0));
        });
    }

    #[test]
    fn the_heap_fills_before_it_refuses() {
        for size in [32, 512, PAGE] {
            with_heap(1 << 18, |heap| {
                let pages = view(heap, 0);
                let count = std::iter::from_fn(|| pages.allocate(size, 8, 1, || ())).count();
                assert_eq!(count * size, pages.map.len() * PAGE);
                assert!(count * size > heap.size * 97 / 100);
            });
        }
        with_heap(1 << 18, |heap| {
            let pages = view(heap, 0);
            let all = pages.map.len() * PAGE;
            assert!(pages.allocate(all + 1, 8, 1, || ()).is_none());
            assert!(pages.allocate(all, 8, 1, || ()).is_some());
        });
    }
}

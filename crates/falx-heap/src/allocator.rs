//! Allocating and freeing. Every block is a whole number of granules, and starts on one.
//!
//! A trace follows any bytes that look like the address of a live block, so a block's old contents are
//! cleared wherever that is cheap. They would otherwise turn up in the unused part of the next.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr::null_mut;

use falx_image::mirror::{GRANULE, PAGE};
use libmimalloc_sys as mi;

use crate::map::{self, Block, Origin};
use crate::page::Granules;
use crate::{loan, pause};

/// Blocks of this size come from the system, which can grow them without a copy.
const HUGE: usize = 16 << 20;
/// Blocks up to this size are cleared when they are freed.
const LARGEST_CLEARED: usize = 4 << 10;
/// mimalloc keeps freed pages until it is next busy. A thread that has freed this much more than it
/// has allocated makes it give them back.
const MOST_KEPT: usize = 32 << 20;

thread_local! {
    /// By how many bytes this thread's frees are ahead of its allocations.
    static SURPLUS: Cell<usize> = const { Cell::new(0) };
}

/// What the system is asked for. A device gets whole pages, so with a page on either side nothing of
/// C's shares one with the block.
fn padded(size: usize) -> Option<Layout> {
    Layout::from_size_align(size.checked_add(2 * PAGE)?, GRANULE).ok()
}

/// As [`GlobalAlloc::alloc`], or if `is_zeroed` as [`GlobalAlloc::alloc_zeroed`].
#[inline(never)]
pub fn allocate(layout: Layout, is_zeroed: bool) -> *mut u8 {
    let (size, align) = (
        layout.size().max(1).next_multiple_of(GRANULE),
        layout.align(),
    );
    if size >= HUGE && align <= GRANULE {
        return allocate_huge(size, is_zeroed);
    }
    SURPLUS.set(SURPLUS.get().saturating_sub(size));
    // SAFETY: mimalloc takes any size, and aligns whole granules to a granule.
    let start = unsafe {
        match (align <= GRANULE, is_zeroed) {
            (true, false) => mi::mi_malloc(size),
            (true, true) => mi::mi_zalloc(size),
            (false, false) => mi::mi_malloc_aligned(size, align),
            (false, true) => mi::mi_zalloc_aligned(size, align),
        }
    };
    enter(start.cast(), size, Origin::Mimalloc)
}

#[cold]
fn allocate_huge(size: usize, is_zeroed: bool) -> *mut u8 {
    // SAFETY: the layout is not empty.
    let base = padded(size).map(|layout| unsafe {
        match is_zeroed {
            true => System.alloc_zeroed(layout),
            false => System.alloc(layout),
        }
    });
    let start = base.filter(|it| !it.is_null());
    start.map_or(null_mut(), |it| {
        enter(it.wrapping_add(PAGE), size, Origin::System)
    })
}

/// Enters new memory in the map, or else gives it back.
#[inline]
fn enter(pointer: *mut u8, size: usize, origin: Origin) -> *mut u8 {
    let block = Block {
        start: pointer as usize,
        size,
        origin,
    };
    if pointer.is_null() || map::insert(block) {
        return pointer;
    }
    // SAFETY: no one else has it.
    unsafe { release(block) };
    null_mut()
}

/// As [`GlobalAlloc::dealloc`].
///
/// # Safety
/// A live block starts at `pointer`, and nothing uses it again.
#[inline(never)]
pub unsafe fn free(pointer: *mut u8) {
    // SAFETY: by the caller's promise.
    unsafe {
        if let Some(block) = map::remove(pointer as usize)
            && !pause::hold_back(block)
        {
            release(block);
        }
    }
}

/// Frees the blocks that start at these granules of the page at `page`.
///
/// # Safety
/// As [`free`], for each.
pub unsafe fn free_all(page: usize, starts: &Granules) {
    // SAFETY: by the caller's promise.
    starts
        .offsets()
        .for_each(|at| unsafe { free((page + at) as *mut u8) });
}

/// Gives a block's memory back to where it came from.
///
/// # Safety
/// The block is not in the map, and nothing uses it again.
#[inline]
pub(crate) unsafe fn release(block: Block) {
    let pointer = block.start as *mut u8;
    // SAFETY: by the caller's promise. Each arm matches how the block was made.
    unsafe {
        match block.origin {
            Origin::Mimalloc => {
                clear(pointer, block.size);
                mi::mi_free(pointer.cast());
                SURPLUS.set(SURPLUS.get() + block.size);
                if SURPLUS.get() > MOST_KEPT {
                    SURPLUS.set(0);
                    mi::mi_collect(true);
                }
            }
            Origin::Loan => loan::take_back(block),
            Origin::System => {
                System.dealloc(pointer.sub(PAGE), padded(block.size).unwrap_unchecked());
            }
        }
    }
}

/// # Safety
/// `pointer` has room for `size` bytes, which are whole granules.
#[inline]
unsafe fn clear(pointer: *mut u8, size: usize) {
    // SAFETY: by the caller's promise. The smallest sizes are spared a call.
    unsafe {
        if size <= 2 * GRANULE {
            pointer.write_bytes(0, GRANULE);
            pointer.add(size - GRANULE).write_bytes(0, GRANULE);
        } else if size <= LARGEST_CLEARED {
            pointer.write_bytes(0, size);
        }
    }
}

/// As [`GlobalAlloc::realloc`].
///
/// # Safety
/// As that says.
#[inline(never)]
pub unsafe fn reallocate(old: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
    let size = new_size.next_multiple_of(GRANULE);
    let Some(block) = map::find(old as usize) else {
        return null_mut();
    };
    // SAFETY: by the caller's promise.
    unsafe {
        match block.origin {
            Origin::Mimalloc if size == block.size => return old,
            Origin::System if size >= HUGE => {
                if let Some(_no_pause) = pause::prevent() {
                    return resize_huge(block, size);
                }
            }
            _ => {}
        }
        let new = allocate(
            Layout::from_size_align_unchecked(size, layout.align()),
            false,
        );
        if !new.is_null() {
            let kept = layout.size().min(new_size);
            new.copy_from_nonoverlapping(old, kept);
            // The addresses in it are still those of live blocks.
            if block.origin == Origin::Mimalloc && kept > LARGEST_CLEARED {
                old.write_bytes(0, kept);
            }
            free(old);
        }
        new
    }
}

/// # Safety
/// The block is the system's and the caller's, and no pause is under way.
#[cold]
unsafe fn resize_huge(old: Block, size: usize) -> *mut u8 {
    let (Some(from), Some(to)) = (padded(old.size), padded(size)) else {
        return null_mut();
    };
    map::remove(old.start);
    // SAFETY: this is what the system gave.
    let base = unsafe { System.realloc((old.start - PAGE) as *mut u8, from, to.size()) };
    let start = base as usize + PAGE;
    let block = if base.is_null() {
        old
    } else {
        Block { start, size, ..old }
    };
    // The old block may be gone, so a null result would be a lie.
    if !map::insert(block) {
        std::alloc::handle_alloc_error(to);
    }
    if base.is_null() {
        base
    } else {
        base.wrapping_add(PAGE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pause::Pause;

    fn layout(size: usize, align: usize) -> Layout {
        Layout::from_size_align(size, align).unwrap()
    }

    #[test]
    fn every_byte_of_a_block_leads_to_it_through_growth_and_none_does_once_it_is_freed() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut size = || 1 + random.usize(..1 << 26) / (1 << random.usize(..26));
        for round in 0..300 {
            let (first, second, align) = (size(), size(), 1 << (round % 5 * (round % 4)));
            let old = allocate(layout(first, align), round % 2 == 0);
            // SAFETY: the block has these bytes, and is used as the allocator requires.
            unsafe {
                assert!(round % 2 != 0 || *old.add(first - 1) == 0);
                *old.add(first.min(second) - 1) = 7;
                let new = reallocate(old, layout(first, align), second);
                assert_eq!(
                    (*new.add(first.min(second) - 1), new.addr() % align),
                    (7, 0)
                );
                let ends = [0, second / 3, second / 2, second - 1].map(|it| new.addr() + it);
                for address in ends {
                    let block = map::find(address).unwrap();
                    let whole = second.next_multiple_of(GRANULE);
                    assert_eq!((block.start, block.size), (new.addr(), whole));
                }
                // No other test's block can take its place during a pause.
                let _pause = Pause::begin();
                free(new);
                assert!(ends.iter().all(|&it| map::find(it).is_none()));
            }
        }
    }

    #[test]
    fn a_block_that_is_freed_during_a_pause_keeps_its_bytes() {
        for size in [64, 100_000, HUGE] {
            let block = allocate(layout(size, 8), false);
            // SAFETY: the pause keeps the memory.
            unsafe {
                *block.add(size - 1) = 9;
                let _pause = Pause::begin();
                free(block);
                assert_eq!(block.add(size - 1).read_volatile(), 9);
            }
        }
    }
}

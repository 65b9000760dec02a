//! Finds and copies the blocks that a value reaches.
//!
//! The search knows no types: it follows any eight bytes that are the address of a live block or of a
//! static. So it may copy more than the value owns, and never changes what it copies.

use std::ops::Range;

use falx_image::mirror::{GRANULE, PAGE};
use rustc_hash::FxHashSet;

use crate::granule::Granule;
use crate::page::Bytes;
use crate::pause::Pause;
use crate::scan::Scanner;
pub use crate::shard::Page;
use crate::shard::{self, SHARDS, Shard};
use crate::{map, threads};

/// Larger blocks are scanned in parts of this size, on every core.
const PART: usize = 1 << 20;
/// This many addresses are worth a thread.
const MANY: usize = 4096;

/// A search, and what it has found. Until it is dropped no block is freed, and no other search begins.
pub struct Trace<'a> {
    /// The program's statics, in order.
    statics: &'a [Range<usize>],
    scanner: Scanner,
    shards: Vec<Shard>,
    /// Addresses that have yet to be followed.
    pending: Vec<usize>,
    /// The statics that were reached, and that [`Self::add_statics`] has yet to copy.
    reached_statics: Vec<Range<usize>>,
    seen_statics: FxHashSet<usize>,
    /// The starts of the large blocks of which only slices have been added.
    sliced: FxHashSet<usize>,
    /// The stacks that are borrowed from, and the addresses on them that have been found.
    stacks: Vec<Range<usize>>,
    noticed: Vec<usize>,
    _pause: Pause,
}

impl<'a> Trace<'a> {
    /// A search that has found nothing yet. `statics` are in order, and are mapped for good.
    pub fn new(statics: &'a [Range<usize>]) -> Self {
        let _pause = Pause::begin();
        Self {
            statics,
            scanner: Scanner::new(statics),
            shards: (0..SHARDS).map(|_| Shard::default()).collect(),
            pending: Vec::new(),
            reached_statics: Vec::new(),
            seen_statics: FxHashSet::default(),
            sliced: FxHashSet::default(),
            stacks: Vec::new(),
            noticed: Vec::new(),
            _pause,
        }
    }

    /// How many blocks were reached.
    pub fn blocks(&self) -> usize {
        self.shards.iter().map(|it| it.blocks).sum()
    }

    /// The size of all that was reached.
    pub fn bytes(&self) -> usize {
        self.shards.iter().map(|it| it.bytes).sum()
    }

    /// Ends the search, and returns the pages that it has found, in order.
    pub fn take_pages(&mut self) -> Vec<Page> {
        let mut pages = Vec::with_capacity(self.shards.iter().map(|it| it.pages.len()).sum());
        (self.shards.iter_mut()).for_each(|it| pages.append(&mut it.pages));
        pages.sort_by_cached_key(|it| it.number);
        pages
    }

    /// Adds the blocks that these addresses lead to. It only lists the statics that they lead to.
    pub fn follow(&mut self, addresses: &[usize]) {
        self.pending.extend(addresses);
        // Going level by level soon gives even a tree enough addresses to share among the cores.
        let mut level = Vec::new();
        while !self.pending.is_empty() {
            std::mem::swap(&mut level, &mut self.pending);
            if level.len() >= 2 * MANY {
                self.share_out(&mut level);
            }
            level.drain(..).for_each(|it| self.follow_one(it));
        }
    }

    /// Has the shards follow these addresses side by side, and leaves in `addresses` those that they cannot.
    fn share_out(&mut self, addresses: &mut Vec<usize>) {
        let (scanner, work) = (
            self.scanner,
            addresses.len() / MANY * threads::BYTES_PER_THREAD,
        );
        for run in addresses.chunk_by(|a, b| a / PAGE == b / PAGE) {
            self.shard(run[0]).inbox.extend_from_slice(run);
        }
        addresses.clear();
        // SAFETY: the pause keeps every block.
        threads::for_each(&mut self.shards, work, |it| unsafe { it.drain(scanner) });
        for shard in &mut self.shards {
            self.pending.append(&mut shard.outbox);
            addresses.append(&mut shard.left_over);
        }
    }

    #[inline]
    fn follow_one(&mut self, address: usize) {
        let Some(block) = map::find(address) else {
            return self.look_beside_heap(address);
        };
        let is_sliced = !self.sliced.is_empty() && self.sliced.remove(&block.start);
        if self.shard(block.start).enter(block.start) || is_sliced {
            // SAFETY: the pause keeps the block. It is scanned after the copy, so if the copy shows a
            // complete `Once`, the scan sees what was put in it.
            unsafe {
                self.copy(block.start..block.start + block.size);
                self.scan(block.start, block.size);
            }
        }
    }

    fn look_beside_heap(&mut self, address: usize) {
        if self.stacks.iter().any(|it| it.contains(&address)) {
            return self.noticed.push(address);
        }
        let after = self.statics.partition_point(|it| it.start <= address);
        if let Some(found) = self.statics[..after].last().filter(|it| address < it.end) {
            self.reach_static(found.clone());
        }
    }

    /// Lists a static, if it has not been listed.
    pub fn reach_static(&mut self, bytes: Range<usize>) {
        if self.seen_statics.insert(bytes.start) {
            self.reached_statics.push(bytes);
        }
    }

    /// Adds the statics that have been listed and all that they lead to, and returns the statics.
    ///
    /// # Safety
    /// Whatever was given to [`Self::reach_static`] is mapped.
    pub unsafe fn add_statics(&mut self) -> Vec<Range<usize>> {
        let mut added = Vec::new();
        while let Some(bytes) = self.reached_statics.pop() {
            // SAFETY: by the caller's promise.
            unsafe { self.add_range(bytes.clone()) };
            added.push(bytes);
        }
        added
    }

    /// Adds bytes that are no block of the heap, and all that they lead to.
    ///
    /// # Safety
    /// They are mapped.
    pub unsafe fn add_range(&mut self, bytes: Range<usize>) {
        // SAFETY: by the caller's promise.
        unsafe { self.add_plain(&bytes) };
        // The copy is scanned, since the host may replace an address at any time, and without the
        // neighbours' bytes.
        let mut own = Vec::with_capacity(bytes.len());
        let mut at = bytes.start;
        while at < bytes.end {
            let (end, page) = (bytes.end.min(at / PAGE * PAGE + PAGE), self.page(at / PAGE));
            // SAFETY: a page without a copy is wholly within the range.
            let copy = (page.bytes).get_or_insert_with(|| unsafe { Bytes::of(at / PAGE * PAGE) });
            own.extend_from_slice(&copy[at % PAGE..][..end - at]);
            at = end;
        }
        self.scan_bytes(&own);
        self.follow(&[]);
    }

    /// Notes the addresses in some bytes, for [`Self::follow`].
    pub(crate) fn scan_bytes(&mut self, bytes: &[u8]) {
        let mut granules = vec![Granule::ZERO; bytes.len().div_ceil(GRANULE)];
        bytemuck::cast_slice_mut(&mut granules)[..bytes.len()].copy_from_slice(bytes);
        // SAFETY: these are the vector's bytes.
        unsafe { self.scan(granules.as_ptr() as usize, size_of_val(&*granules)) };
    }

    /// Adds what has been read from a stack at `start`.
    pub(crate) fn add_copy(&mut self, start: usize, bytes: &[u8]) {
        let (mut at, end) = (start, start + bytes.len());
        while at < end {
            let part = at..end.min(at / PAGE * PAGE + PAGE);
            self.shard(at).bytes += part.len();
            let (page, within) = (self.page(at / PAGE), at % PAGE..at % PAGE + part.len());
            page.joins_next |= part.end < end;
            page.reached.insert(widened(&within));
            page.bytes.get_or_insert_with(Bytes::arbitrary)[within]
                .copy_from_slice(&bytes[at - start..part.end - start]);
            at = part.end;
        }
    }

    /// Adds a part of a large block, and notes the addresses in it.
    ///
    /// # Safety
    /// The block was live while this trace was.
    pub(crate) unsafe fn add_slice(&mut self, bytes: Range<usize>) {
        let whole = widened(&bytes);
        self.sliced
            .extend(map::find(bytes.start).map(|it| it.start));
        // SAFETY: the pause keeps the block.
        unsafe {
            self.copy(whole.clone());
            self.scan(whole.start, whole.len());
        }
    }

    /// From now on, lists the addresses on these stacks.
    pub(crate) fn notice(&mut self, stacks: &[Range<usize>]) {
        stacks.iter().for_each(|it| self.scanner.add_stack(it));
        self.stacks = stacks.to_vec();
    }

    pub(crate) fn take_noticed(&mut self) -> Vec<usize> {
        std::mem::take(&mut self.noticed)
    }

    /// Adds bytes that lead nowhere.
    ///
    /// # Safety
    /// They are mapped.
    pub unsafe fn add_plain(&mut self, bytes: &Range<usize>) {
        // SAFETY: by the caller's promise. No granule is mapped only in part.
        unsafe { self.copy(widened(bytes)) };
    }

    #[inline]
    fn shard(&mut self, address: usize) -> &mut Shard {
        &mut self.shards[shard::index(address)]
    }

    fn page(&mut self, number: usize) -> &mut Page {
        self.shard(number * PAGE).page(number)
    }

    /// # Safety
    /// The bytes are whole granules, and are mapped.
    #[inline]
    unsafe fn copy(&mut self, bytes: Range<usize>) {
        let mut at = bytes.start;
        while at < bytes.end {
            let end = bytes.end.min(at / PAGE * PAGE + PAGE);
            // SAFETY: by the caller's promise.
            unsafe { self.shard(at).copy(at..end, end < bytes.end) };
            at = end;
        }
    }

    /// # Safety
    /// As [`Scanner::scan`].
    #[inline]
    unsafe fn scan(&mut self, start: usize, size: usize) {
        let scanner = self.scanner;
        if size <= PART {
            // SAFETY: by the caller's promise.
            return unsafe { scanner.scan(start, size, &mut self.pending) };
        }
        let mut parts = Vec::from_iter((0..size).step_by(PART).map(|at| (at, Vec::new())));
        threads::for_each(&mut parts, size, |(at, found)| {
            // SAFETY: by the caller's promise. An address may go on into the next part.
            unsafe { scanner.scan(start + *at, (size - *at).min(PART + GRANULE), found) };
            // Numbers can look like addresses, and would take several times their own memory.
            found.retain(|it| scanner.is_beside_heap(*it) || map::is_live(*it));
            found.shrink_to_fit();
        });
        self.pending
            .reserve(parts.iter().map(|it| it.1.len()).sum());
        (parts.into_iter()).for_each(|it| self.pending.extend(it.1));
    }
}

/// The granules that hold some bytes.
fn widened(bytes: &Range<usize>) -> Range<usize> {
    bytes.start / GRANULE * GRANULE..bytes.end.next_multiple_of(GRANULE)
}

#[cfg(test)]
mod tests {
    use std::alloc::Layout;

    use super::*;
    use crate::allocator::{allocate, free};
    use crate::page::Granules;

    fn block(size: usize) -> usize {
        allocate(Layout::from_size_align(size, 1).unwrap(), true) as usize
    }

    fn store(at: usize, address: usize) {
        // SAFETY: the tests pass bytes of their own blocks.
        unsafe { (at as *mut usize).write_unaligned(address) };
    }

    #[test]
    fn interior_and_unaligned_addresses_and_cycles_are_followed_and_freed_blocks_are_not() {
        static STATIC: [usize; 2] = [1, 2];
        let sizes = [40, 3 * PART, 5000, 24, 24, 24];
        let [root, large, medium, leaf, apart, freed] = sizes.map(block);
        store(root + 3, large + PART);
        store(root + 16, freed);
        store(large + PART - 4, medium + 4999);
        store(medium + 100, leaf);
        store(leaf, root);
        store(leaf + 8, STATIC.as_ptr() as usize + 8);
        store(apart, root);

        let statics = [
            0..1,
            STATIC.as_ptr() as usize..STATIC.as_ptr_range().end as usize,
        ];
        let mut trace = Trace::new(&statics[1..]);
        // SAFETY: nothing uses it again.
        unsafe { free(freed as *mut u8) };
        trace.follow(&[root]);
        assert_eq!(
            (trace.blocks(), trace.bytes()),
            (4, 48 + 3 * PART + 5008 + 32)
        );
        assert_eq!(trace.reached_statics, statics[1..]);
        let copy = trace.page(leaf / PAGE).bytes.as_ref().unwrap();
        assert_eq!(copy[leaf % PAGE..][..8], root.to_le_bytes());
        let middle = trace.page((large + PART) / PAGE);
        assert!(middle.joins_next && middle.bytes.is_none() && *middle.reached == Granules::ALL);
    }

    #[test]
    fn a_wide_tree_is_found_whole_by_several_threads() {
        let sizes = (0..40 * MANY).map(|index| if index % 999 == 0 { 40_000 } else { 32 });
        let nodes = Vec::from_iter(sizes.map(block));
        for (index, &node) in nodes.iter().enumerate().skip(1) {
            store(nodes[(index - 1) / 2] + 8 + 8 * (index % 2), node);
            store(node, nodes[index / 3]);
        }
        let mut trace = Trace::new(&[]);
        trace.follow(&nodes[..1]);
        assert_eq!(trace.blocks(), nodes.len());
        for (index, &node) in nodes.iter().enumerate().skip(1) {
            let copy = trace.page(node / PAGE).bytes.as_ref().unwrap();
            assert_eq!(copy[node % PAGE..][..8], nodes[index / 3].to_le_bytes());
        }
    }
}

//! A share of the pages that a trace has found, which one thread can add to by itself.

use std::ops::Range;

use falx_image::mirror::{GRANULE, PAGE};
use rustc_hash::FxHashMap;

use crate::granule::Granule;
use crate::map;
use crate::page::{Bytes, Granules, copy_opaquely};
use crate::scan::{Scanner, granule};

pub(crate) const SHARDS: usize = 32;
/// How often bytes that another thread keeps changing are copied before one copy is taken as it is.
const TRIES: usize = 4;

/// What a trace found in one page.
pub struct Page {
    /// Its address, over the size of a page.
    pub number: usize,
    /// The granules that belong to what was reached.
    pub reached: Box<Granules>,
    /// A copy of those. It is `None` if all were reached, and are to be read from the page itself.
    pub bytes: Option<Bytes>,
    /// Whether something in it goes on into the next page.
    pub joins_next: bool,
}

impl Page {
    /// Fills `to` with its bytes. Those that were not reached are arbitrary.
    ///
    /// # Safety
    /// The trace that found it is alive.
    pub unsafe fn copy_to(&self, to: &mut [u8]) {
        match &self.bytes {
            Some(bytes) => to.copy_from_slice(&bytes[..]),
            // SAFETY: all of such a page was reached, and the trace's pause keeps it.
            None => unsafe { copy_opaquely(self.number * PAGE, &mut to[..PAGE]) },
        }
    }

    /// Its [bytes](Self::bytes), which are copied now if they have not been.
    ///
    /// # Safety
    /// As [`Self::copy_to`].
    pub unsafe fn contents(&mut self) -> &Bytes {
        // SAFETY: as there.
        (self.bytes).get_or_insert_with(|| unsafe { Bytes::of(self.number * PAGE) })
    }
}

/// The index of the shard that has the page of `address`.
#[inline]
pub(crate) fn index(address: usize) -> usize {
    address / PAGE % SHARDS
}

#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Shard {
    pub pages: Vec<Page>,
    places: FxHashMap<usize, usize>,
    /// The number and the place of the page that was last asked for. No page has the number zero.
    latest: (usize, usize),
    /// Addresses in its pages that have yet to be followed.
    pub inbox: Vec<usize>,
    /// Those that it has found in the pages of other shards.
    pub outbox: Vec<usize>,
    /// Those that lead to no block, or to one that does not lie in one page.
    pub left_over: Vec<usize>,
    pub blocks: usize,
    pub bytes: usize,
}

impl Shard {
    /// Follows the addresses in its inbox, and those that they lead to in its own pages.
    ///
    /// # Safety
    /// No block is freed meanwhile.
    pub unsafe fn drain(&mut self, scanner: Scanner) {
        let mut found = Vec::new();
        while let Some(address) = self.inbox.pop() {
            let block = map::find(address).filter(|it| it.start % PAGE + it.size <= PAGE);
            let Some(block) = block else {
                self.left_over.push(address);
                continue;
            };
            if !self.enter(block.start) {
                continue;
            }
            // SAFETY: by the caller's promise.
            unsafe {
                self.copy(block.start..block.start + block.size, false);
                scanner.scan(block.start, block.size, &mut found);
            }
            for next in found.drain(..) {
                match index(next) == index(address) {
                    true => self.inbox.push(next),
                    false => self.outbox.push(next),
                }
            }
        }
    }

    /// Counts the block that starts at `start`, and returns true, unless it has been reached before.
    #[inline]
    pub fn enter(&mut self, start: usize) -> bool {
        let is_new = !self.page(start / PAGE).reached.has(start % PAGE);
        self.blocks += usize::from(is_new);
        is_new
    }

    #[inline]
    pub fn page(&mut self, number: usize) -> &mut Page {
        if self.latest.0 != number {
            let place = *self.places.entry(number).or_insert_with(|| {
                self.pages.push(Page {
                    number,
                    reached: Box::new(Granules::NONE),
                    bytes: None,
                    joins_next: false,
                });
                self.pages.len() - 1
            });
            self.latest = (number, place);
        }
        &mut self.pages[self.latest.1]
    }

    /// Marks some bytes as reached, and copies them.
    ///
    /// # Safety
    /// They are whole granules of one page, and are mapped.
    #[inline]
    pub unsafe fn copy(&mut self, bytes: Range<usize>, joins_next: bool) {
        self.bytes += bytes.len();
        let (page, start) = (self.page(bytes.start / PAGE), bytes.start % PAGE);
        let is_bare = page.bytes.is_none() && (bytes.len() == PAGE || page.reached.has(0));
        page.joins_next |= joins_next;
        page.reached.insert(start..start + bytes.len());
        if !is_bare {
            let copy = page.bytes.get_or_insert_with(Bytes::arbitrary);
            // SAFETY: by the caller's promise.
            unsafe { copy_steadily(bytes.start, &mut copy[start..][..bytes.len()]) };
        }
    }
}

/// Copies until the copy matches the memory. Another thread may be completing a `Once`, and one pass
/// could take its data from before that and its state from after.
///
/// # Safety
/// As [`copy_opaquely`].
#[inline]
unsafe fn copy_steadily(from: usize, to: &mut [u8]) {
    for _ in 0..TRIES {
        // SAFETY: by the caller's promise.
        unsafe {
            copy_opaquely(from, to);
            let mut copied = to.as_chunks::<GRANULE>().0.iter().enumerate();
            if copied.all(|(index, it)| granule(from + index * GRANULE) == Granule::new(*it)) {
                return;
            }
        }
    }
}

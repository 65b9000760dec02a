//! Which of the host's pages a mirror has, and where they are on the device.

use std::ops::Range;
use std::sync::Arc;

use falx_heap::page::{Bytes, Granules};
use falx_heap::trace::Page;
use falx_image::mirror::{PAGE, Record};
use rustc_hash::{FxHashMap, FxHashSet};

use super::link::Link;
use super::table::Tables;
use crate::Result;
use crate::backend::{Memory, Route};

pub(super) const RECORD: usize = size_of::<Record>();
/// Pages that arrive together share allocations of about this many. One is freed with its last page.
const CHUNK: usize = 1024;

/// What kernels may have done to a page since it was last at home.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Dirt {
    Clean,
    Written,
    /// They may also have freed its blocks, or given them to blocks of the arena. So it comes home
    /// whenever the arena does.
    WithArena,
}

/// One page on the device.
pub(super) struct Entry {
    pub number: usize,
    pub address: usize,
    /// The address of its record, and the allocation that both are in. The arena's pages have neither.
    pub record: Option<(usize, Arc<Memory>)>,
    /// The granules that have been copied from the host.
    pub known: Granules,
    /// See [`falx_heap::page`]. A page that is not clean has one, unless the host has none of its blocks.
    pub shadow: Option<Bytes>,
    pub dirt: Dirt,
    /// Whether something in it goes on into the next page, which must then follow it on the device.
    joins_next: bool,
    /// How many holdings list it. The arena's pages are not counted.
    holders: usize,
}

pub(super) struct Pages {
    pub tables: Tables,
    entries: FxHashMap<usize, Box<Entry>>,
    /// The numbers of the arena's pages, and the address of the first.
    arena: (Range<usize>, usize),
    /// That of the arena's pages, including those without an entry.
    pub arena_dirt: Dirt,
}

impl Entry {
    fn new(number: usize, address: usize, known: Granules, dirt: Dirt) -> Box<Self> {
        Box::new(Self {
            number,
            address,
            record: None,
            known,
            shadow: None,
            dirt,
            joins_next: false,
            holders: 0,
        })
    }
}

impl Pages {
    pub fn new(link: &Link) -> Result<Self> {
        Ok(Self {
            tables: Tables::new(link)?,
            entries: FxHashMap::default(),
            arena: (0..0, 0),
            arena_dirt: Dirt::Clean,
        })
    }

    pub fn get(&self, number: usize) -> Option<&Entry> {
        self.entries.get(&number).map(Box::as_ref)
    }

    /// The numbers of the pages that pass a test.
    pub fn select(&self, passes: impl Fn(&Entry) -> bool) -> Vec<usize> {
        let entries = self.entries.values().filter(|it| passes(it));
        entries.map(|it| it.number).collect()
    }

    /// Lends `work` the entries of those of `numbers` that have one, in that order.
    pub fn with<R>(
        &mut self,
        numbers: impl IntoIterator<Item = usize>,
        work: impl FnOnce(&mut [Box<Entry>]) -> R,
    ) -> R {
        let mut lent = self.lend(&mut numbers.into_iter());
        let result = work(&mut lent);
        self.take_back(lent);
        result
    }

    #[expect(clippy::vec_box, reason = "the entries go back in their boxes")]
    fn lend(&mut self, numbers: &mut dyn Iterator<Item = usize>) -> Vec<Box<Entry>> {
        Vec::from_iter(numbers.filter_map(|it| self.entries.remove(&it)))
    }

    #[expect(clippy::vec_box, reason = "as above")]
    fn take_back(&mut self, lent: Vec<Box<Entry>>) {
        (self.entries).extend(lent.into_iter().map(|it| (it.number, it)));
    }

    pub fn is_in_arena(&self, number: usize) -> bool {
        self.arena.0.contains(&number)
    }

    /// Keeps a page until as many calls of [`Self::release`].
    pub fn hold(&mut self, number: usize) {
        self.entries.entry(number).and_modify(|it| it.holders += 1);
    }

    pub fn release(&mut self, number: usize) {
        let entry = self.entries.get_mut(&number);
        let Some(entry) = entry.filter(|it| it.record.is_some()) else {
            return;
        };
        entry.holders -= 1;
        if entry.holders == 0 {
            self.entries.remove(&number);
            (self.entries.entry(number - 1)).and_modify(|it| it.joins_next = false);
            self.tables.remove(number);
        }
    }

    /// Gives a page of the arena an entry, if it has none.
    pub fn enter_arena_page(&mut self, number: usize) {
        let (address, dirt) = (self.in_arena(number), self.arena_dirt);
        (self.entries.entry(number))
            .or_insert_with(|| Entry::new(number, address, Granules::ALL, dirt));
    }

    /// Drops the entries of the arena's pages that `is_in_use` rejects.
    pub fn sweep_arena(&mut self, is_in_use: impl Fn(usize) -> bool) {
        (self.entries).retain(|&number, it| it.record.is_some() || is_in_use(number));
    }

    fn in_arena(&self, number: usize) -> usize {
        self.arena.1 + (number - self.arena.0.start) * PAGE
    }

    /// Makes the pages with these numbers the arena's, which is at `address`, and moves there those that
    /// the mirror has already.
    pub fn attach(&mut self, link: &Link, numbers: Range<usize>, address: usize) -> Result<()> {
        self.tables.cover(link, &numbers)?;
        let mut present = self.select(|it| numbers.contains(&it.number));
        present.sort_unstable();
        let target = |number: usize| address + (number - numbers.start) * PAGE;
        self.with(present, |entries| {
            let moves = entries.iter();
            link.copy(
                Route::Within,
                moves.map(|it| (it.address..it.address + PAGE, target(it.number))),
            )?;
            for entry in entries {
                (entry.address, entry.known) = (target(entry.number), Granules::ALL);
                entry.record = None;
            }
            Ok(())
        })?;
        self.tables.set_pages(numbers.clone(), address);
        self.arena = (numbers, address);
        Ok(())
    }

    /// Gives each of `pages`, which are in order, an entry and a place. Nothing changes if there is no room.
    pub fn place(&mut self, link: &Link, pages: &[Page]) -> Result<()> {
        let (lent, own): (Vec<_>, Vec<_>) =
            pages.iter().partition(|it| self.is_in_arena(it.number));
        let mut groups: Vec<(usize, Vec<Range<usize>>)> = Vec::new();
        for chain in self.unplaced_chains(&own) {
            self.tables.cover(link, &chain)?;
            match groups.last_mut().filter(|it| it.0 + chain.len() <= CHUNK) {
                Some((count, chains)) => {
                    *count += chain.len();
                    chains.push(chain);
                }
                None => groups.push((chain.len(), vec![chain])),
            }
        }
        let chunks = groups
            .iter()
            .map(|it| link.allocate(it.0 * (PAGE + RECORD)));
        let chunks = chunks.collect::<Result<Vec<_>>>()?;
        for ((count, chains), chunk) in groups.into_iter().zip(chunks) {
            self.fill_chunk(link, Arc::new(chunk), count, chains)?;
        }
        for page in own {
            (self.entries.entry(page.number)).and_modify(|it| it.joins_next |= page.joins_next);
        }
        (lent.into_iter()).for_each(|page| self.enter_arena_page(page.number));
        Ok(())
    }

    /// The runs of joined pages that include one of `pages`, and are not yet in one piece on the device.
    fn unplaced_chains(&self, pages: &[&Page]) -> Vec<Range<usize>> {
        let joining =
            FxHashSet::from_iter(pages.iter().filter(|it| it.joins_next).map(|it| it.number));
        let joins = |it| joining.contains(&it) || self.get(it).is_some_and(|it| it.joins_next);
        let offset = |it| Some(self.get(it)?.address.wrapping_sub(it * PAGE));
        let (mut chains, mut end) = (Vec::new(), 0);
        for page in pages {
            if page.number < end {
                continue;
            }
            let mut start = page.number;
            while joins(start - 1) {
                start -= 1;
            }
            end = page.number + 1;
            while joins(end - 1) {
                end += 1;
            }
            if offset(start).is_none() || (start..end).any(|it| offset(it) != offset(start)) {
                chains.push(start..end);
            }
        }
        chains
    }

    /// Puts `count` pages in a chunk, followed by their records.
    fn fill_chunk(
        &mut self,
        link: &Link,
        chunk: Arc<Memory>,
        count: usize,
        chains: Vec<Range<usize>>,
    ) -> Result<()> {
        for (index, number) in chains.into_iter().flatten().enumerate() {
            let address = chunk.address() + index * PAGE;
            let record = chunk.address() + count * PAGE + index * RECORD;
            let entry = (self.entries.entry(number))
                .or_insert_with(|| Entry::new(number, address, Granules::NONE, Dirt::Clean));
            if let Some((old, _)) = entry.record {
                let page = entry.address..entry.address + PAGE;
                link.copy(
                    Route::Within,
                    [(page, address), (old..old + RECORD, record)],
                )?;
            }
            (entry.address, entry.record) = (address, Some((record, Arc::clone(&chunk))));
            self.tables.set_pages(number..number + 1, address);
            self.tables.set_record(number, record);
        }
        Ok(())
    }
}

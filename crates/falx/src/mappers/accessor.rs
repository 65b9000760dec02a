//! Accessors to a mapper's blocks, and what they require of the task graph.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};

use rustc_hash::FxHashMap;

use super::blocks::Block;
use super::chart::Survey;
use super::heap::Heap;
use super::store::{Role, StoreId};
use super::{MapperScatterView, MapperView};
use crate::accessor::{Binder, sealed};
use crate::kernel::atlas::{Atlas, GRANULE, ZONE};
use crate::kernel::position::Position;
use crate::{Accessors, PointerMapper, Result, VirtualPtr};

impl PointerMapper {
    /// Lets a kernel read through any pointer, with a [`MapperView`]. It sees the blocks that are
    /// live when it is submitted.
    pub fn read(&self) -> MapperRead {
        MapperRead(self.clone(), None)
    }

    /// Lets a kernel read through any pointer, and write through those into plain blocks, with a
    /// [`MapperScatterView`]. If it fails, all the plain blocks that it asked for hold its failure.
    pub fn scatter(&self) -> MapperScatter {
        MapperScatter(self.clone(), None)
    }
}

macro_rules! accessor {
    ($(#[$doc:meta])* $name:ident, $View:ident, scatter: $scatter:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[must_use = "an accessor does nothing until it is given to a command"]
        pub struct $name(PointerMapper, Option<Vec<u64>>);

        impl $name {
            /// Narrows the accessor to the blocks that these pointers are in, so that only those are
            /// ordered and copied. Further calls add blocks. Null pointers are passed over, and
            /// submission refuses any other that is in no live block.
            pub fn blocks<T: ?Sized>(
                mut self,
                pointers: impl IntoIterator<Item = VirtualPtr<T>>,
            ) -> Self {
                let addresses = pointers.into_iter().map(VirtualPtr::addr);
                (self.1.get_or_insert_default()).extend(addresses.filter(|&address| address != 0));
                self
            }
        }

        impl sealed::Sealed for $name {}

        impl<R> Accessors<R> for $name {
            type View<'a> = $View<'a>;
            type Raw = Atlas;
            type Carried = ();

            fn bind(self, binder: &mut Binder) -> Result<Atlas> {
                binder.assume_apart(true);
                let atlas = match &self.1 {
                    None => self.0.heap().bind_all($scatter, binder),
                    Some(addresses) => self.0.heap().bind_chosen(addresses, $scatter, binder),
                };
                binder.assume_apart(false);
                atlas
            }

            #[inline(always)]
            fn declare(atlas: Atlas) -> Atlas {
                atlas
            }

            #[inline(always)]
            unsafe fn view<'a>(atlas: &mut Atlas, _: &Position) -> $View<'a> {
                // SAFETY: the atlas was bound, with its blocks, as this view needs.
                unsafe { $View::new(*atlas) }
            }
        }
    };
}

accessor! {
    /// Made by [`PointerMapper::read`].
    ///
    /// ```
    /// # let q = falx::Queue::new()?;
    /// let mapper = falx::PointerMapper::new();
    /// let (wanted, _other) = (mapper.store(7)?, mapper.store(8)?);
    /// q.host_task(mapper.read().blocks([wanted]), move |memory| assert_eq!(memory[wanted], 7))?.wait()?;
    /// # Ok::<(), falx::Error>(())
    /// ```
    MapperRead, MapperView, scatter: false
}
accessor! {
    /// Made by [`PointerMapper::scatter`].
    ///
    /// ```
    /// # let q = falx::Queue::new()?;
    /// let mapper = falx::PointerMapper::new();
    /// let cell = mapper.store(7)?;
    /// q.host_task(mapper.scatter().blocks([cell]), move |memory| memory.set(cell, 8))?;
    /// assert_eq!(mapper.buffer(cell)?.to_vec()?, [8]);
    /// # Ok::<(), falx::Error>(())
    /// ```
    MapperScatter, MapperScatterView, scatter: true
}

impl Heap {
    /// Costs a step for each store and zone, and one for each block of the zones that have changed.
    fn bind_all(&mut self, scatter: bool, binder: &mut Binder) -> Result<Atlas> {
        // A failure outlives the block that it was in, so a store that holds one is taken exactly.
        let mut exact: FxHashMap<StoreId, Vec<Block>> = (self.stores.iter())
            .filter(|(_, store)| store.buffer().holds_failure())
            .map(|(id, _)| (id as StoreId, Vec::new()))
            .collect();
        if !exact.is_empty() {
            for block in self.blocks.collect(|it| exact.contains_key(&it.store)) {
                exact.entry(block.store).or_default().push(block);
            }
        }
        let ids: Vec<_> = self.stores.iter().map(|(id, _)| id).collect();
        let mut stores = vec![0; ids.last().map_or(0, |last| last + 1)];
        for id in ids {
            let ranges = match exact.get(&(id as StoreId)) {
                Some(blocks) => joined(blocks, 0),
                None => vec![0..self.stores[id].used; 1],
            };
            stores[id] = self.require(id as StoreId, ranges, scatter, binder)?;
        }

        let (mut surveys, mut zone) = (Vec::new(), 0);
        while let Some(block) = self.next_live(zone * ZONE) {
            zone = zone.max(block.start / ZONE);
            surveys.push((zone, self.survey_all(zone)));
            zone += 1;
        }
        self.published.bind(&surveys, &stores, binder)
    }

    fn survey_all(&mut self, zone: u64) -> Survey {
        if let Some(known) = self.surveys.get(&zone) {
            return known.clone();
        }
        let mut blocks = Vec::new();
        self.blocks.visit(zone * ZONE, |block| {
            if block.start / ZONE > zone {
                return ControlFlow::Break(());
            }
            blocks.extend(block.is_live().then_some(*block));
            ControlFlow::Continue(())
        });
        let survey = self.survey(zone, &blocks, |store| store);
        self.surveys.insert(zone, survey.clone());
        survey
    }

    /// Costs nothing for the blocks that are not chosen.
    fn bind_chosen(
        &mut self,
        addresses: &[u64],
        scatter: bool,
        binder: &mut Binder,
    ) -> Result<Atlas> {
        let blocks = addresses.iter().map(|&address| self.find(address));
        let mut blocks = blocks.collect::<Result<Vec<_>>>()?;
        blocks.sort_by_key(|block| (block.store, block.start));
        blocks.dedup_by_key(|block| block.start);

        let (mut ids, mut stores) = (Vec::new(), Vec::new());
        for blocks in blocks.chunk_by(|a, b| a.store == b.store) {
            let id = blocks[0].store;
            let padding = match self.stores[id as usize].buffer().holds_failure() {
                true => 0,
                false => GRANULE as usize - 1,
            };
            stores.push(self.require(id, joined(blocks, padding), scatter, binder)?);
            ids.push(id);
        }

        blocks.sort_by_key(|block| block.start);
        let mut zones: BTreeMap<u64, Vec<Block>> = BTreeMap::new();
        for block in blocks {
            for zone in block.zones() {
                zones.entry(zone).or_default().push(block);
            }
        }
        let slot = |store| ids.partition_point(|&id| id < store) as u32;
        let surveys: Vec<_> = (zones.into_iter())
            .map(|(zone, blocks)| (zone, self.survey(zone, &blocks, slot)))
            .collect();
        self.published.bind(&surveys, &stores, binder)
    }

    /// Requires parts of a store, and returns where the store starts on the device.
    fn require(
        &mut self,
        id: StoreId,
        ranges: Vec<Range<usize>>,
        scatter: bool,
        binder: &mut Binder,
    ) -> Result<u64> {
        let store = &mut self.stores[id as usize];
        if store.role == Role::Registered {
            binder.assume_apart(false);
        }
        let scatter = scatter && store.plain;
        let buffer = store.expose()?;
        (ranges.into_iter()).try_fold(0, |_, range| {
            Ok(buffer.require(range, scatter, binder)? as u64)
        })
    }
}

/// The bytes of one store's blocks, as ranges that are more than `gap` apart.
fn joined(blocks: &[Block], gap: usize) -> Vec<Range<usize>> {
    let mut ranges: Vec<_> = blocks.iter().map(Block::bytes).collect();
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let touches = next.start - last.end <= gap;
        if touches {
            last.end = next.end;
        }
        touches
    });
    ranges
}

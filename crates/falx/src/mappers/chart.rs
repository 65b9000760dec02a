//! Makes the [`Atlas`] that tells a kernel where its blocks are.

use std::ops::RangeInclusive;

use bytemuck::cast_slice;
use rustc_hash::FxHashSet;

use super::blocks::Block;
use super::heap::Heap;
use super::store::{Role, StoreId};
use crate::accessor::Binder;
use crate::kernel::atlas::{Atlas, Chain, Entry, LARGEST_SMALL, Rank, Run, ZONE, Zone};
use crate::{Accessors, Buffer, Result, SingleTask};

/// The tables of this many recent launches are kept, for when the next needs the same.
const KEPT_TABLES: usize = 4;

/// What holds for a zone on any device.
#[derive(Clone)]
pub(super) struct Survey {
    /// Its `memory` is an offset in the store `run_store`.
    run: Run,
    run_store: u32,
    /// The first of the run's blocks that starts in this zone, if they are small.
    own_start: Option<u64>,
    /// Lacks the address of `directory`.
    zone: Zone,
    directory: Option<Buffer<u64>>,
}

impl Block {
    /// The zones that it has addresses in.
    pub fn zones(&self) -> RangeInclusive<u64> {
        self.start / ZONE..=(self.end() - 1) / ZONE
    }

    /// Whether the two are as far apart in memory as they are in addresses.
    fn is_beside(&self, other: &Self) -> bool {
        let shift = |block: &Self| block.start.wrapping_sub(block.bytes().start as u64);
        self.store == other.store && shift(self) == shift(other)
    }
}

impl Heap {
    /// Surveys the blocks, at least one, that a kernel may use in a zone. `slot` gives the index
    /// that a store has in the atlas.
    pub fn survey(&self, zone: u64, blocks: &[Block], slot: impl Fn(StoreId) -> u32) -> Survey {
        let tag = |block: &Block| self.kinds[usize::from(block.kind)].tag;
        let continues = |a: &Block, b: &Block| {
            (a.end(), a.size, a.kind) == (b.start, b.size, b.kind) && a.is_beside(b)
        };
        let span = |run: &[Block]| run[run.len() - 1].end() - run[0].start;
        let runs = blocks.chunk_by(continues);
        let run = runs.max_by_key(|run| span(run)).unwrap_or(blocks);
        let first = &run[0];
        let entry = |block: &Block| Entry {
            start: block.start,
            size: block.size,
            tag: tag(block),
            store: match block.is_beside(first) {
                true => Entry::BESIDE_RUN,
                false => slot(block.store),
            },
            offset: block.bytes().start as u32,
        };

        let ranks = ranks(zone, blocks);
        let directory = (!ranks.is_empty()).then(|| {
            let none_enters = first_zone(&blocks[0]) == zone;
            let entries: Vec<_> = (none_enters.then(Entry::default).into_iter())
                .chain(blocks.iter().map(entry))
                .collect();
            Buffer::from_vec([cast_slice(&ranks), cast_slice(&entries)].concat())
        });
        let largest = blocks.iter().max_by_key(|block| block.size);
        // Kernels do not check the alignment of a run, and a registered buffer's may be poor.
        let is_registered = self.stores[first.store as usize].role == Role::Registered;
        Survey {
            run: Run {
                start: first.start,
                span: if is_registered { 0 } else { span(run) },
                key: Run::key(tag(first), first.size),
                memory: first.bytes().start as u64,
            },
            run_store: slot(first.store),
            own_start: run
                .iter()
                .find(|block| first_zone(block) == zone)
                .filter(|block| block.size <= LARGEST_SMALL && !is_registered)
                .map(|block| block.start),
            zone: Zone {
                largest: entry(largest.unwrap_or(first)),
                directory: 0,
                ranks: ranks.len() as u64,
            },
            directory,
        }
    }
}

fn first_zone(block: &Block) -> u64 {
    *block.zones().start()
}

/// The ranks up to the end of a zone's last block, or none if it has only one.
fn ranks(zone: u64, blocks: &[Block]) -> Vec<Rank> {
    let [_, .., last] = blocks else {
        return Vec::new();
    };
    let (last, _) = Rank::position(last.end().min((zone + 1) * ZONE) - 1);
    let mut ranks = vec![Rank::default(); (last + 1).next_multiple_of(2)];
    for block in blocks.iter().filter(|block| first_zone(block) == zone) {
        let (index, bit) = Rank::position(block.start);
        ranks[index].starts |= 1 << bit;
    }
    let mut before = 0;
    for rank in &mut ranks {
        rank.before = before;
        before += rank.starts.count_ones();
    }
    ranks
}

/// The tables that recent launches were given, the latest first, each with a copy of its words.
#[derive(Default)]
pub(super) struct Published(Vec<(Vec<u64>, Buffer<u64>)>);

impl Published {
    /// Binds an atlas of these zones, whose stores start at the addresses `stores` on the device.
    pub fn bind(
        &mut self,
        surveys: &[(u64, Survey)],
        stores: &[u64],
        binder: &mut Binder,
    ) -> Result<Atlas> {
        let mut bind = |buffer: &Buffer<u64>| {
            Accessors::<SingleTask>::bind(buffer.read(), binder).map(|raw| raw.start)
        };
        let mask = smallest_mask(surveys);
        let mut runs = vec![Run::default(); mask + 1];
        let mut zones = vec![Zone::default(); mask + 1];
        for (number, survey) in surveys {
            let slot = *number as usize & mask;
            (runs[slot], zones[slot]) = (survey.run, survey.zone);
            runs[slot].memory += stores[survey.run_store as usize];
            if let Some(directory) = &survey.directory {
                zones[slot].directory = bind(directory)? as u64;
            }
        }

        let shifts: Vec<_> = runs
            .iter()
            .map(|run| run.memory.wrapping_sub(run.start))
            .collect();
        let words = [cast_slice(&runs), cast_slice(&zones), &shifts, stores].concat();
        let table = match self.0.iter().position(|(known, _)| *known == words) {
            Some(index) => self.0.remove(index),
            None => (words.clone(), Buffer::from_vec(words)),
        };
        self.0.truncate(KEPT_TABLES - 1);
        self.0.insert(0, table);
        let table = bind(&self.0[0].1)?;
        Ok(Atlas {
            table,
            mask,
            chain: longest_chain(surveys),
        })
    }
}

/// Joins the runs of zones, which are in order.
fn longest_chain(surveys: &[(u64, Survey)]) -> Chain {
    let (mut longest, mut chain) = (Chain::default(), Chain::default());
    for (_, Survey { run, own_start, .. }) in surveys {
        let Some(start) = *own_start else { continue };
        let end = run.start + run.span;
        let continues = (chain.start + chain.span, chain.key) == (start, run.key);
        if !continues || end - chain.start > u32::MAX.into() {
            (chain.start, chain.key) = (start, run.key);
        }
        chain.span = end - chain.start;
        if chain.span > longest.span {
            longest = chain;
        }
    }
    longest
}

/// The fewest low bits that tell the zones apart.
fn smallest_mask(surveys: &[(u64, Survey)]) -> usize {
    let mut mask = surveys.len().next_power_of_two() - 1;
    loop {
        let mut slots = FxHashSet::default();
        if (surveys.iter()).all(|(zone, _)| slots.insert(*zone as usize & mask)) {
            return mask;
        }
        mask = 2 * mask + 1;
    }
}

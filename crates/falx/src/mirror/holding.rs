//! What one trace has brought to a mirror, which stays there for as long as it is needed.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::pages::Pages;

#[derive(Default)]
pub(super) struct Holding {
    /// The numbers of its pages, each with whether a kernel that writes it may change that page.
    pages: FxHashMap<usize, bool>,
    /// The statics that it leads to.
    pub statics: FxHashSet<Range<usize>>,
    /// At most how many of the host's blocks it leads to outside the arena.
    pub blocks: usize,
    /// Whether it may lead to blocks of the arena, in pages that it does not list.
    pub uses_arena: bool,
}

impl Holding {
    pub fn new(
        pages: &mut Pages,
        numbers: Vec<usize>,
        statics: Vec<Range<usize>>,
        blocks: usize,
    ) -> Self {
        numbers.iter().for_each(|&it| pages.hold(it));
        Self {
            uses_arena: numbers.iter().any(|&it| pages.is_in_arena(it)),
            pages: numbers.into_iter().map(|it| (it, true)).collect(),
            statics: statics.into_iter().collect(),
            blocks,
        }
    }

    pub fn release(self, pages: &mut Pages) {
        self.pages.into_keys().for_each(|it| pages.release(it));
    }

    pub fn numbers(&self) -> impl Iterator<Item = usize> {
        self.pages.keys().copied()
    }

    /// The pages that a kernel which writes it may change.
    pub fn writable(&self) -> Vec<usize> {
        (self
            .pages
            .iter()
            .filter_map(|(&number, is_own)| is_own.then_some(number)))
        .collect()
    }

    /// Adds what `other` has, since a kernel may store pointers to that in this. If the kernel
    /// `writes_other` too, it may even move blocks from there. Returns whether anything was new.
    pub fn inherit(&mut self, pages: &mut Pages, other: &Self, writes_other: bool) -> bool {
        let (mut is_changed, statics) = (false, self.statics.len());
        for (&number, &is_own) in &other.pages {
            let own = self.pages.entry(number).or_insert_with(|| {
                pages.hold(number);
                is_changed = true;
                false
            });
            is_changed |= is_own && writes_other && !std::mem::replace(own, true);
        }
        self.statics.extend(other.statics.iter().cloned());
        self.blocks = (self.blocks + other.blocks).min(self.pages.len() * MOST_BLOCKS);
        is_changed || self.statics.len() != statics
    }
}

/// How many blocks a page can have.
const MOST_BLOCKS: usize = falx_image::mirror::PAGE / falx_image::mirror::GRANULE;

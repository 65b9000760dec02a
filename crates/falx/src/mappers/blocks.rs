//! The address space: blocks in order, and the first hole that fits.
//!
//! It is a B+ tree whose branches know the largest hole below them. A hole is only the gap between
//! two blocks, so holes fuse, and vanish at the end, with no work.

use std::ops::ControlFlow;

use super::store::StoreId;
use crate::kernel::atlas::{GRANULE, MOST_ALIGNMENT};

const FANOUT: usize = 32;

/// Some addresses, and where their bytes are.
#[derive(Clone, Copy, Debug)]
pub(super) struct Block {
    pub start: u64,
    pub size: u64,
    pub store: StoreId,
    /// Where it starts in its store, in granules.
    pub granule: u16,
    /// Indexes the heap's kinds.
    pub kind: u16,
}

impl Block {
    /// Where the next block can start.
    pub fn end(&self) -> u64 {
        self.start + self.size.next_multiple_of(GRANULE)
    }

    /// The most alignment that a type in it could need and have, which it keeps wherever it is stored.
    pub fn alignment(&self) -> usize {
        let of_address = (self.start | MOST_ALIGNMENT).trailing_zeros();
        1 << of_address.min(self.size.max(GRANULE).ilog2())
    }

    /// Its bytes in its store.
    pub fn bytes(&self) -> std::ops::Range<usize> {
        let offset = usize::from(self.granule) * GRANULE as usize;
        offset..offset + self.size as usize
    }

    fn span(&self) -> Span {
        Span {
            start: self.start,
            end: self.end(),
            ..Span::default()
        }
    }
}

/// A summary of consecutive blocks.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Span {
    start: u64,
    pub end: u64,
    pub holes: usize,
    pub largest_hole: u64,
}

impl Span {
    /// This span once the part `old` has lost a block and become `new`, unless that moved its ends.
    fn widened(self, old: Self, new: Self) -> Option<Self> {
        ((old.start, old.end) == (new.start, new.end)).then(|| Self {
            holes: self.holes + new.holes - old.holes,
            largest_hole: self.largest_hole.max(new.largest_hole),
            ..self
        })
    }

    fn then(self, next: Self) -> Self {
        let gap = next.start - self.end;
        Self {
            start: self.start,
            end: next.end,
            holes: self.holes + usize::from(gap > 0) + next.holes,
            largest_hole: self.largest_hole.max(gap).max(next.largest_hole),
        }
    }
}

pub(super) struct Blocks {
    base: u64,
    root: Node,
}

/// Only the root is ever empty.
enum Node {
    Leaf(Vec<Block>),
    Branch(Vec<(Span, Node)>),
}

impl Blocks {
    pub fn new(base: u64) -> Self {
        let root = Node::Leaf(Vec::new());
        Self { base, root }
    }

    pub fn base(&self) -> u64 {
        self.base
    }

    /// Everything from the base on.
    pub fn span(&self) -> Span {
        let base = Span {
            start: self.base,
            end: self.base,
            ..Span::default()
        };
        self.root.span().map_or(base, |blocks| base.then(blocks))
    }

    /// The start of the lowest hole of at least `size` bytes, or else the end of the last block.
    pub fn first_fit(&self, size: u64) -> u64 {
        let (mut node, mut end) = (&self.root, self.base);
        loop {
            let mut has_room = |span: Span| {
                let found = span.start - end >= size || span.largest_hole >= size;
                if !found {
                    end = span.end;
                }
                found
            };
            match node {
                Node::Leaf(blocks) => _ = blocks.iter().any(|block| has_room(block.span())),
                Node::Branch(children) => {
                    if let Some((_, child)) = children.iter().find(|child| has_room(child.0)) {
                        node = child;
                        continue;
                    }
                }
            }
            return end;
        }
    }

    /// The block whose bytes include `address`.
    pub fn find(&self, address: u64) -> Option<&Block> {
        let mut node = &self.root;
        loop {
            match node {
                Node::Branch(children) => node = &children[child_at(children, address)].1,
                Node::Leaf(blocks) => {
                    let block = &blocks[rank(blocks, address, |it| it.start).checked_sub(1)?];
                    return (address - block.start < block.size).then_some(block);
                }
            }
        }
    }

    /// Visits the blocks that end after `address`, in order.
    pub fn visit<B>(
        &self,
        address: u64,
        mut visitor: impl FnMut(&Block) -> ControlFlow<B>,
    ) -> Option<B> {
        self.root.visit(address, &mut visitor).break_value()
    }

    /// The blocks that `wanted` accepts, in order.
    pub fn collect(&self, wanted: impl Fn(&Block) -> bool) -> Vec<Block> {
        let mut blocks = Vec::new();
        self.visit::<()>(0, |block| {
            blocks.extend(wanted(block).then_some(*block));
            ControlFlow::Continue(())
        });
        blocks
    }

    /// Adds a block that overlaps no other.
    pub fn insert(&mut self, block: Block) {
        if let Some(right) = self.root.insert(block) {
            let left = std::mem::replace(&mut self.root, Node::Leaf(Vec::new()));
            self.root = Node::Branch(vec![left.summarized(), right.summarized()]);
        }
    }

    /// Removes a block that is there.
    pub fn remove(&mut self, block: &Block) {
        self.root.remove(None, block.start);
        while let Node::Branch(children) = &mut self.root
            && children.len() == 1
        {
            self.root = children.remove(0).1;
        }
    }
}

/// How many of a node's items start at or before `address`.
///
/// In a large mapper the time goes to cache misses, and a search would wait for them one by one.
fn rank<T>(items: &[T], address: u64, start: impl Fn(&T) -> u64) -> usize {
    items.iter().filter(|item| start(item) <= address).count()
}

/// The last child that starts at or before `address`, or else the first.
fn child_at(children: &[(Span, Node)], address: u64) -> usize {
    rank(children, address, |child| child.0.start).saturating_sub(1)
}

/// Inserts `item`, and returns the upper part of `items` if they had to be split.
fn insert_at<T>(items: &mut Vec<T>, index: usize, item: T) -> Option<Vec<T>> {
    if items.len() < FANOUT {
        items.insert(index, item);
        return None;
    }
    // Blocks mostly come in order, so a split at the end leaves nearly all behind.
    let middle = if index == FANOUT {
        FANOUT - 2
    } else {
        FANOUT / 2
    };
    let mut upper = items.split_off(middle);
    match index.checked_sub(middle) {
        Some(index) => upper.insert(index, item),
        None => items.insert(index, item),
    }
    Some(upper)
}

/// Removes an item, and keeps `items` at least half full.
fn remove_at<T>(items: &mut Vec<T>, index: usize) -> T {
    let item = items.remove(index);
    if 2 * items.len() < items.capacity() {
        items.shrink_to(items.len() * 3 / 2);
    }
    item
}

impl Node {
    fn len(&self) -> usize {
        match self {
            Self::Leaf(blocks) => blocks.len(),
            Self::Branch(children) => children.len(),
        }
    }

    fn span(&self) -> Option<Span> {
        match self {
            Self::Leaf(blocks) => blocks.iter().map(Block::span).reduce(Span::then),
            Self::Branch(children) => children.iter().map(|child| child.0).reduce(Span::then),
        }
    }

    fn summarized(self) -> (Span, Self) {
        (self.span().unwrap_or_default(), self)
    }

    fn visit<B>(
        &self,
        address: u64,
        visitor: &mut impl FnMut(&Block) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        match self {
            Self::Leaf(blocks) => (blocks.iter())
                .filter(|block| block.end() > address)
                .try_for_each(visitor),
            Self::Branch(children) => (children[child_at(children, address)..].iter())
                .try_for_each(|(_, child)| child.visit(address, visitor)),
        }
    }

    /// Returns a new right-hand sibling, if this node had to be split.
    fn insert(&mut self, block: Block) -> Option<Self> {
        match self {
            Self::Leaf(blocks) => {
                let index = rank(blocks, block.start, |it| it.start);
                insert_at(blocks, index, block).map(Self::Leaf)
            }
            Self::Branch(children) => {
                let index = child_at(children, block.start);
                let (span, child) = &mut children[index];
                let sibling = child.insert(block);
                *span = child.span()?;
                insert_at(children, index + 1, sibling?.summarized()).map(Self::Branch)
            }
        }
    }

    /// Takes the node's `span`, and returns its new one if that is known without reading every item.
    fn remove(&mut self, span: Option<Span>, start: u64) -> Option<Span> {
        let children = match self {
            Self::Leaf(blocks) => {
                let index = rank(blocks, start, |it| it.start) - 1;
                let gone = remove_at(blocks, index).span();
                let (before, after) = (
                    blocks.get(index.checked_sub(1)?)?.span(),
                    blocks.get(index)?.span(),
                );
                return span?.widened(before.then(gone).then(after), before.then(after));
            }
            Self::Branch(children) => children,
        };
        let mut index = child_at(children, start);
        let (old, len) = (children[index].0, children.len());
        let mut new = children[index].1.remove(Some(old), start);

        // Joining small neighbours keeps the number of nodes in step with that of blocks.
        let are_small = |left: &usize| match children.get(*left..left + 2) {
            Some([(_, left), (_, right)]) => left.len() + right.len() <= FANOUT / 2,
            _ => false,
        };
        if let Some(left) = (index.saturating_sub(1)..=index).find(are_small) {
            let (_, right) = remove_at(children, left + 1);
            match (&mut children[left].1, right) {
                (Self::Leaf(left), Self::Leaf(right)) => left.extend(right),
                (Self::Branch(left), Self::Branch(right)) => left.extend(right),
                _ => unreachable!("all leaves are at one depth"),
            }
            (index, new) = (left, None);
        }
        let Some(new) = new.or_else(|| children[index].1.span()) else {
            remove_at(children, index);
            return None;
        };
        children[index].0 = new;
        span.filter(|_| children.len() == len)?.widened(old, new)
    }
}

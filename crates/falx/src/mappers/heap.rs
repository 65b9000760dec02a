//! A managed mapper's state: which address a block gets, and where its bytes go.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use slab::Slab;

use super::blocks::{Block, Blocks};
use super::chart::{Published, Survey};
use super::lookup::{self, Kind, Located};
use super::store::{Role, Store, StoreId};
use crate::api::bytes::Byte;
use crate::backend::Backend;
use crate::error::error;
use crate::kernel::atlas::{GRANULE, LARGEST_SMALL, PLAIN, ZONE};
use crate::{Buffer, Result};

/// The store of addresses that are never offered again.
const RETIRED: StoreId = StoreId::MAX;

/// What a new block starts with.
pub(super) enum Contents<'a> {
    Zeros,
    Copy(&'a [Byte]),
    Shared(Buffer<Byte>),
}

pub(super) struct Heap {
    pub blocks: Blocks,
    pub stores: Slab<Store>,
    pub kinds: Vec<Kind>,
    kind_of_tag: FxHashMap<u64, u16>,
    /// The stores that take new small blocks, by their zone, or `None` for the packed ones, and by
    /// whether they are plain.
    open: FxHashMap<(Option<u64>, bool), StoreId>,
    /// What kernels were told of the zones that have not changed since.
    pub surveys: BTreeMap<u64, Survey>,
    pub published: Published,
    /// The devices on which released stores had memory, which they may be keeping for reuse.
    pub devices: Vec<Arc<dyn Backend>>,
    pub count: usize,
    pub live_bytes: u64,
}

impl Block {
    pub fn is_live(&self) -> bool {
        self.store != RETIRED
    }

    fn padded_size(&self) -> usize {
        (self.end() - self.start) as usize
    }
}

impl Heap {
    pub fn new(base: u64) -> Self {
        Self {
            blocks: Blocks::new(base),
            stores: Slab::new(),
            kinds: Vec::new(),
            kind_of_tag: FxHashMap::default(),
            open: FxHashMap::default(),
            surveys: BTreeMap::new(),
            published: Published::default(),
            devices: Vec::new(),
            count: 0,
            live_bytes: 0,
        }
    }

    /// Makes a block of `size` bytes, and returns its address.
    pub fn allocate(&mut self, size: usize, kind: Kind, contents: Contents) -> Result<u64> {
        if size == 0 {
            return Ok(0);
        }
        let (size, align) = (lookup::checked_size(size)?, kind.align.max(GRANULE));
        let room = size.next_multiple_of(GRANULE) + (align - GRANULE);
        let hole = self.blocks.first_fit(room);
        if hole.checked_add(room + ZONE).is_none() {
            return Err(error!(
                LimitExceeded,
                "a block of {size} bytes at {hole:#x} would overflow the address space"
            ));
        }
        let mut block = Block {
            start: hole.next_multiple_of(align),
            size,
            store: RETIRED,
            granule: 0,
            kind: self.intern(kind)?,
        };
        let plain = kind.tag == PLAIN;
        let (store, offset) = match &contents {
            Contents::Shared(buffer) => {
                let store = Store::over(buffer.clone(), Role::Registered, plain);
                (self.add_store(store), 0)
            }
            _ if size > LARGEST_SMALL => {
                let store = Store::new(size as usize, Role::Large, plain)?;
                (self.add_store(store), 0)
            }
            _ => self.place(&block, plain)?,
        };
        (block.store, block.granule) = (store, (offset / GRANULE as usize) as u16);
        let copied = match contents {
            Contents::Copy(bytes) => Some(bytes),
            _ => None,
        };
        self.enter(block, copied)?;
        self.count += 1;
        self.live_bytes += size;
        Ok(block.start)
    }

    fn intern(&mut self, kind: Kind) -> Result<u16> {
        if let Some(&known) = self.kind_of_tag.get(&kind.tag) {
            return Ok(known);
        }
        let index = u16::try_from(self.kinds.len())
            .map_err(|_| error!(LimitExceeded, "a mapper records at most 65,536 types"))?;
        self.kinds.push(kind);
        self.kind_of_tag.insert(kind.tag, index);
        Ok(index)
    }

    pub fn add_store(&mut self, store: Store) -> StoreId {
        self.stores.insert(store) as StoreId
    }

    /// The store and offset for a small block. That is the place that its address names, if it can
    /// be, because kernels find those by arithmetic.
    fn place(&mut self, block: &Block, plain: bool) -> Result<(StoreId, usize)> {
        let (zone, offset) = (Some(block.start / ZONE), (block.start % ZONE) as usize);
        let home = self.open_store(zone, plain)?;
        if self.stores[home as usize].accepts(offset) {
            return Ok((home, offset));
        }
        loop {
            let packed = self.open_store(None, plain)?;
            let offset = self.stores[packed as usize]
                .used
                .next_multiple_of(block.alignment());
            if offset < ZONE as usize {
                return Ok((packed, offset));
            }
            self.open.remove(&(None, plain));
        }
    }

    fn open_store(&mut self, zone: Option<u64>, plain: bool) -> Result<StoreId> {
        if let Some(&id) = self.open.get(&(zone, plain)) {
            return Ok(id);
        }
        // There is room for a block that starts at the very end.
        let size = (ZONE + LARGEST_SMALL) as usize;
        let store = Store::new(size, zone.map_or(Role::Packed, Role::Zone), plain)?;
        let id = self.add_store(store);
        self.open.insert((zone, plain), id);
        Ok(id)
    }

    /// Adds a block to the address space and to its store.
    fn enter(&mut self, block: Block, contents: Option<&[Byte]>) -> Result<()> {
        if let Err(error) = self.stores[block.store as usize].prepare(block.bytes(), contents) {
            self.release_if_empty(block.store);
            return Err(error);
        }
        self.link(block);
        Ok(())
    }

    /// Adds a block whose bytes are ready.
    pub fn link(&mut self, block: Block) {
        let store = &mut self.stores[block.store as usize];
        store.live += block.padded_size();
        store.used = store.used.max(block.bytes().end);
        self.blocks.insert(block);
        self.forget_surveys(&block);
    }

    /// Takes a block out of the address space and out of its store.
    pub fn unlink(&mut self, block: &Block) {
        self.stores[block.store as usize].live -= block.padded_size();
        self.release_if_empty(block.store);
        self.blocks.remove(block);
        self.forget_surveys(block);
    }

    fn release_if_empty(&mut self, id: StoreId) {
        if self.stores[id as usize].live == 0 {
            self.release(id);
        }
    }

    fn release(&mut self, id: StoreId) {
        let store = self.stores.remove(id as usize);
        for device in store.buffer().backends() {
            if !self.devices.iter().any(|known| Arc::ptr_eq(known, &device)) {
                self.devices.push(device);
            }
        }
        let zone = match store.role {
            Role::Zone(zone) => Some(zone),
            _ => None,
        };
        if self.open.get(&(zone, store.plain)) == Some(&id) {
            self.open.remove(&(zone, store.plain));
        }
    }

    fn forget_surveys(&mut self, block: &Block) {
        let stale = self.surveys.extract_if(block.zones(), |_, _| true);
        stale.for_each(drop);
    }

    /// The live block whose bytes include `address`.
    pub fn find(&self, address: u64) -> Result<Block> {
        let block = self.blocks.find(address).filter(|block| block.is_live());
        block.copied().ok_or_else(|| lookup::no_block(address))
    }

    /// Frees the block that `address` is in.
    pub fn free(&mut self, address: u64) -> Result<Block> {
        let block = self.find(address)?;
        self.unlink(&block);
        self.count -= 1;
        self.live_bytes -= block.size;
        Ok(block)
    }

    /// Keeps the addresses of a freed block from being offered again.
    pub fn retire(&mut self, block: Block) {
        let (mut start, mut end) = (block.start, block.end());
        for address in [start - 1, end] {
            if let Some(&neighbour) = self.blocks.find(address).filter(|it| !it.is_live()) {
                self.blocks.remove(&neighbour);
                (start, end) = (start.min(neighbour.start), end.max(neighbour.end()));
            }
        }
        self.blocks.insert(Block {
            start,
            size: end - start,
            store: RETIRED,
            ..block
        });
    }

    /// Frees every block. Retired addresses stay retired.
    pub fn clear(&mut self) {
        let retired = self.blocks.collect(|block| !block.is_live());
        let ids: Vec<_> = self.stores.iter().map(|(id, _)| id as StoreId).collect();
        ids.into_iter().for_each(|id| self.release(id));
        *self = Self {
            devices: std::mem::take(&mut self.devices),
            ..Self::new(self.blocks.base())
        };
        for block in retired {
            self.blocks.insert(block);
        }
    }

    /// The first live block that ends after `address`.
    pub fn next_live(&self, address: u64) -> Option<Block> {
        self.blocks.visit(address, |block| match block.is_live() {
            true => ControlFlow::Break(*block),
            false => ControlFlow::Continue(()),
        })
    }

    pub fn locate(&mut self, address: u64) -> Result<Located> {
        let block = self.find(address)?;
        let store = self.stores[block.store as usize].expose()?;
        Ok(Located {
            start: block.start,
            kind: self.kinds[usize::from(block.kind)],
            bytes: store.sub_buffer(block.bytes())?,
        })
    }
}

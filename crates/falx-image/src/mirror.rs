//! What a *mirrored* kernel is given: one that follows the host's addresses.
//!
//! The *mirror* is a device's copy of some pages of the host's memory. Pointers in it keep the host's
//! values, and a kernel adds an *offset* to one wherever it dereferences it. The [`Header`] leads to
//! the offset of each page. Whatever lies in several pages has the same offset in all of them.
//!
//! The device's own addresses, of buffers and stacks, have [`TAG`] added to them wherever they could
//! be taken for the host's.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::borrows::Shape;
use crate::catalog::Source;
use crate::constants::Constants;

/// Ends a sentence about something of the host's that a kernel uses.
pub const NEEDS_HEAP: &str = "which a device can follow only if the program has these lines:\n    \
    #[global_allocator]\n    static HEAP: falx::Heap = falx::Heap::new();";

/// The host's addresses have no more bits than this. The compiler, which may run on another machine, must not use it.
pub const ADDRESS_BITS: u32 = if cfg!(target_arch = "aarch64") {
    48
} else {
    47
};
/// The unit of the mirror, in bytes.
pub const PAGE: usize = 1 << 16;
/// The blocks of the host's heap start on multiples of this, and are whole multiples of it.
pub const GRANULE: usize = 16;
/// The size in words of a bitmap of the granules of a page.
pub const GRANULE_WORDS: usize = PAGE / GRANULE / 64;
/// How many pages a [`Table`] covers.
pub const TABLE_PAGES: usize = 1 << 16;
/// How many tables cover all of the host's addresses.
pub const TABLES: usize = (1 << ADDRESS_BITS) / PAGE / TABLE_PAGES;

/// Every device's addresses have the same bits 55 and 56. This makes those differ.
pub const TAG: usize = 1 << 56;

/// Whether [`TAG`] has been added to an address.
#[inline(always)]
pub const fn is_tagged(address: usize) -> bool {
    (address ^ (address << 1)) & TAG != 0
}

/// What a mirror says about the launch that is using it. There is one at a time.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Context {
    /// The host's address of the kernel's [constants](Mirrored::constants).
    pub constants: usize,
    /// Their offset.
    pub offset: usize,
    /// The host's addresses where the executable's statics start and end.
    pub statics: [usize; 2],
    /// The place of the [`Counts`].
    pub counts: usize,
    /// Nonzero if the kernel allocates from the arena, and not from the launch's own heap.
    pub uses_arena: usize,
    /// Nonzero if the kernel's changes come home as sums, so that it may [add](Atomic::Add) to the host's atomics.
    pub takes_sums: usize,
}

/// The root of a mirror. Each *place* in it is a device's address less the header's own.
#[repr(C)]
pub struct Header {
    /// All zeros, and at place zero.
    pub empty: Table,
    /// The place of each table.
    pub tables: [usize; TABLES],
    /// That of the running launch.
    pub context: Context,
    /// Where the kernels that write residents allocate.
    pub arena: Arena,
}

/// What is known of neighbouring pages.
#[repr(C)]
pub struct Table {
    /// The offset of each, or zero if the mirror does not have it.
    pub offsets: [usize; TABLE_PAGES],
    /// The place of each one's [`Record`]. The arena's pages have none.
    pub records: [usize; TABLE_PAGES],
}

/// Bitmaps of the granules of one page.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Record {
    /// Where the blocks start that kernels have freed.
    pub freed: [u64; GRANULE_WORDS],
    /// Those that have been copied from the host.
    pub known: [u64; GRANULE_WORDS],
}

/// A heap that outlives launches, whose blocks have addresses that the host has lent.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Arena {
    /// The host's address of its start.
    pub start: usize,
    /// A whole number of pages, or zero if there is no arena.
    pub size: usize,
    /// The place of a map, with a bit for each [block](crate::launch::Heap::BLOCK) that is used.
    pub used: usize,
    /// The same, for those where an allocation starts.
    pub starts: usize,
    /// The same, for those that the host has adopted.
    pub adopted: usize,
    /// How many words of the maps have ever been used at the bottom, and at the top.
    pub extents: [u32; 2],
    /// How many blocks are in use there. These may wrap, since they only say where to look for room first.
    pub loads: [u32; 2],
}

/// A hash table of the changes that a launch has made to the counts of the host's `Arc`s. Its slots
/// follow this.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    /// How many slots there are, a power of two.
    pub capacity: u64,
    /// No slot from this one on has been used.
    pub extent: u64,
}

/// A slot of [`Counts`].
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Count {
    /// The host's address of the count, or zero in a free slot.
    pub address: u64,
    /// What is to be added to it.
    pub change: i64,
    /// If an `Arc` was dropped, the host's function that destroys its contents.
    pub destroy: u64,
    /// The second word of that `Arc`, if it has two.
    pub metadata: u64,
}

/// The start of a kernel's constants, which the runtime fills in.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Preamble {
    /// The size of the constants.
    pub size: usize,
    /// How far from their start a hash table of [`Callee`]s is, which has a free slot.
    pub callees: usize,
    /// Its capacity less one.
    pub mask: usize,
}

/// A slot in the table of the functions that a kernel's indirect calls can reach.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Callee {
    /// From [`Callee::key`], or zero in a free slot.
    pub key: u64,
    /// What the call switches on.
    pub number: u64,
}

impl Callee {
    /// The key of the function at `address`, for the calls that choose from the list with this index.
    /// Functions of different lists may have one address, if their code is the same.
    #[inline(always)]
    pub const fn key(address: usize, list: usize) -> u64 {
        (address ^ (list << ADDRESS_BITS)) as u64
    }
}

/// Spreads keys over a table of up to 2^32 slots.
#[inline(always)]
pub const fn hash(key: u64) -> u64 {
    key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32
}

/// What an atomic operation does, as far as the rules for the host's memory care.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atomic {
    /// A load, which a static allows.
    Load,
    /// A relaxed store, which a static allows.
    RelaxedStore,
    /// A relaxed addition whose result is not used, in a kernel that has no other kind and one size of them.
    /// Nothing can tell that from one which the host makes when the launch has ended.
    Add,
    /// Anything else.
    Other,
}

/// Something of the executable's that a kernel needs the address of.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Import {
    /// Its symbol.
    pub symbol: String,
    /// What it is.
    pub kind: ImportKind,
    /// The offsets of the words in the constants that its address is added to.
    pub words: Vec<usize>,
    /// The offset in the constants of what stands in for it, if the host's optimizer has removed it.
    /// The host then has no use for its address either.
    pub stand_in: usize,
}

/// What an [`Import`] is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ImportKind {
    /// A function. It has the index of each list of callees that it is in, with its number there.
    Function(Vec<(usize, u64)>),
    /// A static that never changes.
    Constant,
    /// A static of this size that may change.
    Static(usize),
}

/// What the runtime must know of a mirrored kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mirrored {
    /// The literals and vtables whose addresses the kernel may store. The runtime keeps them in the
    /// host's heap, so those addresses are valid there too. They start with a [`Preamble`].
    pub constants: Constants,
    /// What it needs of the executable.
    pub imports: Vec<Import>,
    /// The offsets in its arguments of the addresses that it may have captured.
    pub captures: Vec<usize>,
    /// For a site, the shape of its arguments and those that it names.
    pub shapes: Vec<Shape>,
    /// For a site, whether what it leaves for the host can hold an address.
    pub leaves_addresses: bool,
    /// Whether it may store to the host's memory.
    pub stores: bool,
    /// The source lines that a failure's record can name, by their indices.
    pub sites: Vec<Option<Source>>,
    /// Whether it clones or drops an `Arc`.
    pub counts: bool,
    /// The size of its smallest atomic store that may be to a static, or one.
    pub store_width: usize,
    /// The size of its [additions](Atomic::Add), if it has any.
    pub add_width: Option<usize>,
    /// Whether it asks if a `Once` is complete, other than in a static that it names.
    pub reads_once: bool,
    /// Whether it may use an atomic or a `Once` of the host's.
    pub uses_atomics: bool,
}

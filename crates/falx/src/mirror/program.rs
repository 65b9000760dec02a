//! Links a mirrored kernel to the executable: its constants get the addresses of the host's functions
//! and statics.

use std::alloc::{Layout, handle_alloc_error};
use std::hint::black_box;
use std::ops::Range;
use std::sync::LazyLock;

use bytemuck::{bytes_of, cast_slice};
use falx_heap::allocator;
use falx_image::mirror::{Callee, Import, ImportKind, Mirrored, NEEDS_HEAP, Preamble, hash};
use falx_image::sections;
use falx_image::symbols::{Found, Symbols};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::Result;
use crate::error::error;

/// A kernel that is ready to be run on any mirror.
pub(crate) struct Program {
    pub(super) mirrored: &'static Mirrored,
    pub(super) symbols: &'static Symbols,
    /// The address of its constants. They are a block of the host's heap that is never freed, since
    /// values may keep pointers into it.
    pub(super) constants: usize,
    /// The statics that it names, and that may change.
    pub(super) statics: Vec<Range<usize>>,
}

impl Program {
    pub fn of(mirrored: &'static Mirrored) -> Result<&'static Self> {
        static SYMBOLS: LazyLock<Option<Symbols>> = LazyLock::new(sections::symbols);
        static KNOWN: LazyLock<Mutex<FxHashMap<usize, &Program>>> = LazyLock::new(Mutex::default);
        let (key, mut known) = (std::ptr::from_ref(mirrored).addr(), KNOWN.lock());
        if let Some(program) = known.get(&key) {
            return Ok(program);
        }
        let probe = black_box(Box::new(0u8));
        if !falx_heap::is_live((&raw const *probe).addr()) {
            return Err(error!(
                KernelNotSupported,
                "it uses the host's data, {NEEDS_HEAP}"
            ));
        }
        let symbols = SYMBOLS.as_ref().ok_or_else(|| {
            error!(
                KernelNotSupported,
                "it uses the host's data, which a device can follow only in an executable or a \
                 shared library that `cargo falx` has linked"
            )
        })?;
        let program = &*Box::leak(Box::new(Self::link(mirrored, symbols)?));
        known.insert(key, program);
        Ok(program)
    }

    fn link(mirrored: &'static Mirrored, symbols: &'static Symbols) -> Result<Self> {
        let imports = mirrored.imports.iter();
        let found = imports.map(|it| Ok((it, locate(it, symbols)?)));
        let found = found.collect::<Result<Vec<_>>>()?;
        let callees = found
            .iter()
            .map(|(it, copies)| lists(it).len() * copies.len().max(1));
        let mut table =
            vec![Callee::default(); (2 * callees.sum::<usize>() + 1).next_power_of_two()];
        let start = mirrored
            .constants
            .bytes
            .len()
            .next_multiple_of(align_of::<Callee>());
        let preamble = Preamble {
            size: start + size_of_val(&*table),
            callees: start,
            mask: table.len() - 1,
        };

        let layout = Layout::from_size_align(preamble.size, mirrored.constants.alignment)
            .map_err(|_| error!(KernelNotSupported, "its constants are misaligned"))?;
        let block = allocator::allocate(layout, true);
        if block.is_null() {
            handle_alloc_error(layout);
        }
        let constants = block as usize;
        // SAFETY: the block is new, zeroed and of this size.
        let bytes = unsafe { std::slice::from_raw_parts_mut(block, preamble.size) };
        bytes[..mirrored.constants.bytes.len()]
            .copy_from_slice(&mirrored.constants.relocated(constants));
        let mut statics = Vec::new();
        for (import, mut copies) in found {
            match (&import.kind, copies.first()) {
                (ImportKind::Static(size), Some(&address)) => statics.push(address..address + size),
                (_, None) => copies.push(constants + import.stand_in),
                _ => {}
            }
            for &at in &import.words {
                let word = &mut bytes[at..at + size_of::<usize>()];
                let address = bytemuck::pod_read_unaligned::<usize>(word).wrapping_add(copies[0]);
                word.copy_from_slice(&address.to_ne_bytes());
            }
            for &(list, number) in lists(import) {
                for key in copies.iter().map(|&address| Callee::key(address, list)) {
                    insert(&mut table, Callee { key, number });
                }
            }
        }
        bytes[..size_of::<Preamble>()].copy_from_slice(bytes_of(&preamble));
        bytes[start..].copy_from_slice(cast_slice(&table));
        Ok(Self {
            mirrored,
            symbols,
            constants,
            statics,
        })
    }
}

/// The lists of callees that an import is in, each with its number there.
fn lists(import: &Import) -> &[(usize, u64)] {
    match &import.kind {
        ImportKind::Function(lists) => lists,
        ImportKind::Constant | ImportKind::Static(_) => &[],
    }
}

/// The addresses that an import has in the executable. A function may have several, and anything none.
fn locate(import: &Import, symbols: &Symbols) -> Result<Vec<usize>> {
    match (&import.kind, symbols.find(&import.symbol)) {
        (ImportKind::Function(_), Some(Found::Function(copies))) => Ok(copies.clone()),
        (ImportKind::Constant, Some(Found::Static(bytes))) => Ok(vec![bytes.start]),
        (ImportKind::Static(size), Some(Found::Static(bytes))) if bytes.len() == *size => {
            Ok(vec![bytes.start])
        }
        (ImportKind::Static(_), Some(_)) => Err(error!(
            KernelNotSupported,
            "the host's optimizer has taken apart the static `{}`, which it uses; \
             mark that static `#[used]`",
            import.symbol
        )),
        _ => Ok(Vec::new()),
    }
}

/// Functions that the linker has folded share an address, and any of them will do for it.
fn insert(table: &mut [Callee], callee: Callee) {
    let mask = table.len() - 1;
    let mut slot = hash(callee.key) as usize & mask;
    while ![0, callee.key].contains(&table[slot].key) {
        slot = (slot + 1) & mask;
    }
    table[slot] = callee;
}

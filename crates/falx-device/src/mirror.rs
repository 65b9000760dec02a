//! What a [mirrored](falx_image::mirror) kernel calls to follow the host's addresses.
//!
//! The compiler links these after it has translated the kernel's own pointers. So an address that they
//! are given is the host's, or is tagged, and the pointers that they make are the device's.

use std::mem::offset_of;
use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::{AtomicU32, AtomicU64};

use falx_image::failure::Cause;
use falx_image::launch::Heap;
use falx_image::mirror::{ADDRESS_BITS, GRANULE, PAGE, TABLE_PAGES, TABLES, TAG, hash, is_tagged};
use falx_image::mirror::{Arena, Atomic, Callee, Context, Header, Preamble, Record, Table};

use crate::heap::Word;
use crate::intrinsics::launch;
use crate::{fail, memory};

/// The state of std's `Once` when it is complete.
const COMPLETE: u32 = 0;

/// What is at a place of the mirror, which nothing changes during the launch.
#[inline(always)]
pub(crate) fn fixed(place: usize) -> usize {
    let header = memory::read_only(launch().mirror.cast(), size_of::<usize>());
    // SAFETY: callers pass the places that the header gives.
    unsafe { *header.wrapping_add(place).cast() }
}

/// A place of the mirror that work-items change.
#[inline(always)]
fn changing(place: usize) -> *mut u8 {
    memory::atomic(launch().mirror.cast(), size_of::<usize>()).wrapping_add(place)
}

/// The number at such a place.
#[inline(always)]
pub(crate) fn shared(place: usize) -> &'static AtomicU64 {
    // SAFETY: callers pass the places that the header gives.
    unsafe { AtomicU64::from_ptr(changing(place).cast()) }
}

/// The word of a map at such a place.
#[inline(always)]
pub(crate) fn map_word(place: usize) -> &'static Word {
    // SAFETY: as above.
    unsafe { &*changing(place).cast() }
}

/// The place of a field of the [`Arena`], or with `context` of the [`Context`].
macro_rules! place {
    (context.$field:ident) => {
        offset_of!(Header, context) + offset_of!(Context, $field)
    };
    ($field:ident) => {
        offset_of!(Header, arena) + offset_of!(Arena, $field)
    };
}
pub(crate) use place;

/// The entry for the page of `address`, in the column of its table that starts at `column`.
#[inline(always)]
fn entry(address: usize, column: usize) -> usize {
    let page = address / PAGE;
    let table = fixed(offset_of!(Header, tables) + page / TABLE_PAGES % TABLES * 8);
    fixed(table.wrapping_add(column + page % TABLE_PAGES * 8))
}

/// The place of the word, in one bitmap of the page's record, that has the bit for `address`.
#[inline(always)]
pub(crate) fn granule_bit(address: usize, bitmap: usize) -> (usize, u64) {
    let (record, granule) = (
        entry(address, offset_of!(Table, records)),
        address % PAGE / GRANULE,
    );
    (
        record.wrapping_add(bitmap + granule / 64 * 8),
        1 << (granule % 64),
    )
}

/// What to add to an address before it is dereferenced, or zero if it cannot be.
#[inline(never)]
pub fn offset(address: usize) -> usize {
    let of_page = entry(address, offset_of!(Table, offsets));
    let other = if is_tagged(address) {
        TAG.wrapping_neg()
    } else {
        0
    };
    if address >> ADDRESS_BITS == 0 {
        of_page
    } else {
        other
    }
}

/// The same for an address that is known not to be tagged.
#[inline(never)]
pub fn host_offset(address: usize) -> usize {
    entry(address, offset_of!(Table, offsets))
}

/// The device's pointer for an address that it has.
#[inline(always)]
pub(crate) fn translated<T>(address: usize) -> *mut T {
    address.wrapping_add(offset(address)) as *mut T
}

/// Fails if `size` bytes are about to be used at an address whose offset is zero.
#[inline(never)]
pub fn reach(offset: usize, size: usize, site: u64) {
    if offset == 0 && size != 0 {
        fail::with(Cause::Stray, site);
    }
}

/// Fails unless the first and the last of these bytes were brought to the device or allocated there.
/// Only `sim` keeps the calls.
#[inline(never)]
pub fn verify(address: usize, size: usize, site: u64) {
    let is_there = |address| match arena_bit(address, place!(used)) {
        Some(is_used) => is_used,
        None => {
            let (word, bit) = granule_bit(address, offset_of!(Record, known));
            offset(address) != 0 && fixed(word) & bit as usize != 0
        }
    };
    if size != 0 && !is_tagged(address) && !(is_there(address) && is_there(address + size - 1)) {
        fail::with(Cause::Stray, site);
    }
}

/// The bit for `address` in the map whose place is at `map`, if the address is in the arena.
#[inline(always)]
fn arena_bit(address: usize, map: usize) -> Option<bool> {
    let within = address.wrapping_sub(fixed(place!(start)));
    (within < fixed(place!(size))).then(|| {
        let block = within / Heap::BLOCK;
        map_word(fixed(map).wrapping_add(block / 64 * 8)).load() >> (block % 64) & 1 != 0
    })
}

/// Whether the host has this memory too, and so may be using its atomics.
#[inline(always)]
pub(crate) fn is_hosts(address: usize) -> bool {
    !is_tagged(address) && arena_bit(address, place!(adopted)).unwrap_or(true)
}

/// Fails unless an atomic operation of this kind is right on the device's copy.
#[inline(never)]
pub fn allow(address: usize, kind: u32, site: u64) {
    let is_static = || {
        let statics = fixed(place!(context.statics))..fixed(place!(context.statics) + 8);
        let within = address.wrapping_sub(constants());
        statics.contains(&address) || within < constant(offset_of!(Preamble, size))
    };
    let is_allowed = || match kind {
        _ if kind == Atomic::Add as u32 => fixed(place!(context.takes_sums)) != 0,
        _ => kind != Atomic::Other as u32 && is_static(),
    };
    if is_hosts(address) && !is_allowed() {
        fail::with(Cause::HostAtomic, site);
    }
}

/// Loads the state of a `Once`. The host may since have completed one that the copy shows as incomplete.
///
/// # Safety
/// `state` is a `Once`.
#[inline(never)]
pub unsafe fn once(state: *mut u32, site: u64) -> u32 {
    reach(offset(state.addr()), size_of::<u32>(), site);
    // SAFETY: by the caller's promise.
    let value = unsafe { AtomicU32::from_ptr(translated(state.addr())) }.load(Acquire);
    if value != COMPLETE && is_hosts(state.addr()) {
        fail::with(Cause::Incomplete, site);
    }
    value
}

/// The host's address of the kernel's constants.
#[inline(never)]
pub fn constants() -> usize {
    fixed(place!(context.constants))
}

/// Their offset.
#[inline(never)]
pub fn constants_offset() -> usize {
    fixed(place!(context.offset))
}

/// The word that is this far into the kernel's constants.
#[inline(never)]
pub fn constant(at: usize) -> usize {
    let start = constants().wrapping_add(constants_offset());
    fixed(start.wrapping_sub(launch().mirror.addr()).wrapping_add(at))
}

/// The number of the function at `address` in a list of callees. For any other address it is that
/// address, which is no function's number.
#[inline(never)]
pub fn callee(address: usize, list: usize) -> u64 {
    let (key, table) = (
        Callee::key(address, list),
        constant(offset_of!(Preamble, callees)),
    );
    let mut slot = hash(key) as usize;
    loop {
        let at = table + (slot & constant(offset_of!(Preamble, mask))) * size_of::<Callee>();
        let number = constant(at + offset_of!(Callee, number)) as u64;
        match constant(at + offset_of!(Callee, key)) as u64 {
            found if found == key => return number,
            0 => return address as u64,
            _ => slot += 1,
        }
    }
}

//! Cloning and dropping an `Arc` in a [mirrored](falx_image::mirror) kernel.
//!
//! The device's copy of a host's count may be stale, so it is never read or changed. The changes go to a
//! table instead, and the host makes them once the launch has ended. An `Arc` that a kernel made, and
//! that has not come home, is counted in the usual way.

use std::mem::offset_of;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

use falx_image::failure::Cause;
use falx_image::mirror::{Context, Count, Counts, Header, hash};

use crate::fail;
use crate::mirror::{fixed, is_hosts, place, shared, translated};

/// Most launches change few counts. Those stay in a small window at the start of the table, which is
/// all that the host then reads.
const FIRST_WINDOW: u64 = 256;
/// How many slots are tried in a window before it is doubled.
const TRIES: u64 = 2;

/// The place of the slot for a count, which this takes if the count has none.
#[inline(always)]
fn slot(address: usize) -> usize {
    let table = fixed(place!(context.counts));
    let capacity = fixed(table.wrapping_add(offset_of!(Counts, capacity))) as u64;
    let (key, mut window) = (address as u64, FIRST_WINDOW.min(capacity));
    for step in 0..capacity + TRIES * u64::from(u64::BITS) {
        let index = hash(key).wrapping_add(step) & (window - 1);
        let slot = table.wrapping_add(size_of::<Counts>() + index as usize * size_of::<Count>());
        let owner = shared(slot + offset_of!(Count, address));
        let mut found = owner.load(Relaxed);
        if found == 0 {
            shared(table.wrapping_add(offset_of!(Counts, extent))).fetch_max(window, Relaxed);
            found =
                (owner.compare_exchange(0, key, Relaxed, Relaxed)).map_or_else(|it| it, |_| key);
        }
        if found == key {
            return slot;
        }
        if step % TRIES == TRIES - 1 {
            window = (2 * window).min(capacity);
        }
    }
    fail::with(Cause::HeapExhausted, size_of::<Count>() as u64)
}

/// Adds to the strong count at `count`, and returns what it was.
///
/// # Safety
/// `count` is that of a live `Arc`.
#[inline(never)]
pub unsafe fn increment(count: *mut u64) -> u64 {
    if !is_hosts(count.addr()) {
        // SAFETY: by the caller's promise.
        return unsafe { AtomicU64::from_ptr(translated(count.addr())) }.fetch_add(1, Relaxed);
    }
    shared(slot(count.addr()) + offset_of!(Count, change)).fetch_add(1, Relaxed);
    1
}

/// Takes from the strong count at `count`, and returns what it was. For the host's it says one, so that
/// the caller goes on to [`leave_to_host`].
///
/// # Safety
/// As for [`increment`].
#[inline(never)]
pub unsafe fn decrement(count: *mut u64) -> u64 {
    match is_hosts(count.addr()) {
        true => 1,
        // SAFETY: by the caller's promise.
        false => unsafe { AtomicU64::from_ptr(translated(count.addr())) }.fetch_sub(1, Release),
    }
}

/// If the `Arc` with these words is the host's, notes that it was dropped and returns true. `destroy` is
/// the host's function for the last drop.
#[inline(never)]
pub fn leave_to_host(count: *mut u64, metadata: u64, destroy: *const ()) -> bool {
    if !is_hosts(count.addr()) {
        return false;
    }
    let slot = slot(count.addr());
    shared(slot + offset_of!(Count, change)).fetch_sub(1, Relaxed);
    // An `Arc<T>` and an `Arc<dyn Trait>` may share a count, so both words must be of one drop.
    let function = shared(slot + offset_of!(Count, destroy));
    if function.load(Relaxed) == 0
        && (function.compare_exchange(0, destroy.addr() as u64, Relaxed, Relaxed)).is_ok()
    {
        shared(slot + offset_of!(Count, metadata)).store(metadata, Relaxed);
    }
    true
}

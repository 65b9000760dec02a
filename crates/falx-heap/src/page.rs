//! Copies of pages, and the merging of changes between them.
//!
//! A *shadow* holds what the host and a device last agreed that a page contained. Either side's changes
//! are then the bytes in which it differs from the shadow, and only those are ever written to the other.

use std::alloc::{Layout, handle_alloc_error};
use std::arch::asm;
use std::ops::{Deref, DerefMut, Range};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::Relaxed};

use bytemuck::cast_slice;
use falx_image::mirror::{GRANULE, GRANULE_WORDS, PAGE};
use libmimalloc_sys as mi;

use crate::granule::Granule;
use crate::scan::granule;

/// A bit for each granule of a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Granules(pub [u64; GRANULE_WORDS]);

impl Granules {
    /// No granule.
    pub const NONE: Self = Self([0; _]);
    /// Every granule.
    pub const ALL: Self = Self([u64::MAX; _]);

    /// Whether it has the granule at this offset in the page.
    #[inline]
    pub fn has(&self, offset: usize) -> bool {
        self.0[offset / GRANULE / 64] >> (offset / GRANULE % 64) & 1 != 0
    }

    /// Adds the granules at these offsets.
    #[inline]
    pub fn insert(&mut self, offsets: Range<usize>) {
        for (word, bits) in words_of(offsets.start / GRANULE..offsets.end / GRANULE) {
            self.0[word] |= bits;
        }
    }

    /// Adds those of `other`, and returns whether any was new.
    pub fn extend(&mut self, other: &Self) -> bool {
        let before = *self;
        (self.0.iter_mut().zip(other.0)).for_each(|(word, more)| *word |= more);
        *self != before
    }

    /// Whether it has all those of `other`.
    pub fn covers(&self, other: &Self) -> bool {
        (self.0.iter().zip(other.0)).all(|(word, more)| more & !word == 0)
    }

    /// The offset of each.
    pub fn offsets(&self) -> impl Iterator<Item = usize> {
        let words = self.0.iter().enumerate();
        words.flat_map(|(index, &word)| ones(word).map(move |bit| (index * 64 + bit) * GRANULE))
    }
}

/// The places of the bits that are set.
#[inline]
pub(crate) fn ones(word: u64) -> impl Iterator<Item = usize> {
    let rest = std::iter::successors(Some(word), |it| Some(it & it.wrapping_sub(1)));
    (rest.take_while(|&it| it != 0)).map(|it| it.trailing_zeros() as usize)
}

/// The words of a bitmap that hold a range of bits, each with its share of them.
#[inline]
pub(crate) fn words_of(bits: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
    (bits.start / 64..bits.end.div_ceil(64)).map(move |word| {
        let (low, high) = (bits.start.max(word * 64), bits.end.min(word * 64 + 64));
        (word, u64::MAX >> (64 - (high - low)) << (low % 64))
    })
}

/// Room for a page. It is no block of the heap, so no trace ever reaches it.
pub struct Bytes(NonNull<[u8; PAGE]>);

// SAFETY: it owns its bytes, as a box would.
unsafe impl Send for Bytes {}
// SAFETY: as above.
unsafe impl Sync for Bytes {}

impl Bytes {
    /// A page of arbitrary bytes.
    pub fn arbitrary() -> Self {
        // SAFETY: mimalloc takes any size. For all the compiler knows, the assembly writes every byte.
        let start = unsafe {
            let start = mi::mi_malloc(PAGE);
            asm!("/* {} */", in(reg) start, options(nostack, preserves_flags));
            start
        };
        let refused = || handle_alloc_error(Layout::new::<[u8; PAGE]>());
        Self(NonNull::new(start.cast()).unwrap_or_else(refused))
    }

    /// A copy of the page at `address`.
    ///
    /// # Safety
    /// All of that page is mapped.
    pub unsafe fn of(address: usize) -> Self {
        let mut copy = Self::arbitrary();
        // SAFETY: by the caller's promise.
        unsafe { copy_opaquely(address, &mut copy[..]) };
        copy
    }
}

impl From<&[u8]> for Bytes {
    fn from(page: &[u8]) -> Self {
        let mut copy = Self::arbitrary();
        copy.copy_from_slice(page);
        copy
    }
}

impl Deref for Bytes {
    type Target = [u8; PAGE];

    fn deref(&self) -> &[u8; PAGE] {
        // SAFETY: the bytes are this value's own.
        unsafe { self.0.as_ref() }
    }
}

impl DerefMut for Bytes {
    fn deref_mut(&mut self) -> &mut [u8; PAGE] {
        // SAFETY: as above.
        unsafe { self.0.as_mut() }
    }
}

impl Drop for Bytes {
    fn drop(&mut self) {
        // SAFETY: mimalloc gave it.
        unsafe { mi::mi_free(self.0.as_ptr().cast()) };
    }
}

/// Copies memory that may hold padding, or be another thread's.
///
/// # Safety
/// `from` starts whole granules, as many as fill `to`, and they are mapped.
#[inline]
pub(crate) unsafe fn copy_opaquely(from: usize, to: &mut [u8]) {
    for (index, to) in to.as_chunks_mut::<GRANULE>().0.iter_mut().enumerate() {
        // SAFETY: by the caller's promise.
        *to = unsafe { granule(from + index * GRANULE) }.bytes();
    }
}

/// A copy of any bytes, padding and all.
///
/// # Safety
/// They are mapped.
pub(crate) unsafe fn bytes_at(bytes: Range<usize>) -> Vec<u8> {
    let (start, end) = (
        bytes.start / GRANULE * GRANULE,
        bytes.end.next_multiple_of(GRANULE),
    );
    let mut copy = vec![0; end - start];
    // SAFETY: by the caller's promise. No granule is mapped only in part.
    unsafe { copy_opaquely(start, &mut copy) };
    copy[bytes.start - start..bytes.end - start].to_vec()
}

fn granule_at(page: &[u8], offset: usize) -> Granule {
    bytemuck::pod_read_unaligned(&page[offset..offset + GRANULE])
}

/// Whether two pages differ in any of `granules`.
pub fn differ(left: &[u8], right: &[u8], granules: &Granules) -> bool {
    (granules.offsets()).any(|at| granule_at(left, at) != granule_at(right, at))
}

/// Gives `shadow` and `device` the bytes of `granules` that the host has changed.
pub fn send_changes(host: &[u8], granules: &Granules, shadow: &mut [u8], device: &mut [u8]) {
    for at in granules.offsets() {
        let new = granule_at(host, at);
        let merged = new.changes_over(granule_at(shadow, at), granule_at(device, at));
        shadow[at..at + GRANULE].copy_from_slice(&new.bytes());
        device[at..at + GRANULE].copy_from_slice(&merged.bytes());
    }
}

/// Writes the bytes that a device has changed to `shadow`, and to the page at `host`. Any other byte
/// there may be another thread's.
///
/// # Safety
/// The host's bytes that the device has changed are live, and nothing else uses them.
pub unsafe fn take_changes(device: &[u8], shadow: &mut [u8], host: usize) {
    for at in (0..PAGE).step_by(GRANULE) {
        let new = granule_at(device, at);
        let changed = !new.matches(granule_at(shadow, at));
        if changed == 0 {
            continue;
        }
        shadow[at..at + GRANULE].copy_from_slice(&new.bytes());
        if changed == u16::MAX {
            // SAFETY: by the caller's promise.
            unsafe { ((host + at) as *mut Granule).write_unaligned(new) };
            continue;
        }
        for byte in ones(changed.into()) {
            // SAFETY: by the caller's promise.
            unsafe { ((host + at + byte) as *mut u8).write(device[at + byte]) };
        }
    }
}

/// [`take_changes`] for a page of statics, which the host may be using as atomics. Each of `scalars` is
/// the offsets of a static within one word, which is written whole if at all. So is each aligned
/// run of `width` bytes.
///
/// # Safety
/// The words that the device has changed are writable.
pub unsafe fn take_stores(
    device: &[u8],
    shadow: &mut Bytes,
    host: usize,
    scalars: &[Range<usize>],
    width: usize,
) {
    let old: &[u64] = cast_slice(&shadow[..]);
    for (at, (new, &old)) in (0..).step_by(8).zip(device.as_chunks().0.iter().zip(old)) {
        let new = u64::from_le_bytes(*new);
        if new == old {
            continue;
        }
        let mut mask = (new ^ old)
            .to_le_bytes()
            .map(|it| if it == 0 { 0 } else { 0xff });
        let widen = |bytes: &mut [u8]| bytes.fill(bytes.iter().fold(0, |any, it| any | it));
        mask.chunks_mut(width).for_each(widen);
        for scalar in scalars.iter().filter(|it| it.start / 8 == at / 8) {
            widen(&mut mask[scalar.start - at..scalar.end - at]);
        }
        let mask = u64::from_le_bytes(mask);
        // SAFETY: by the caller's promise.
        let word = unsafe { AtomicU64::from_ptr((host + at) as *mut u64) };
        _ = word.fetch_update(Relaxed, Relaxed, |it| Some(it & !mask | new & mask));
    }
    shadow.copy_from_slice(device);
}

/// [`take_changes`] for a page whose words of `width` bytes may be counters, to which the host adds too. Each
/// gets the difference that the device has made. That also gives any other bytes their new values.
///
/// # Safety
/// The words that the device has changed are live.
pub unsafe fn take_sums(device: &[u8], shadow: &mut Bytes, host: usize, width: usize) {
    macro_rules! add {
        ($Word:ty, $Atomic:ty) => {{
            let words = device.as_chunks().0.iter().zip(shadow.as_chunks().0);
            for (index, (&new, &old)) in words.enumerate().filter(|(_, (new, old))| new != old) {
                let change = <$Word>::from_ne_bytes(new).wrapping_sub(<$Word>::from_ne_bytes(old));
                // SAFETY: by the caller's promise.
                unsafe { <$Atomic>::from_ptr((host as *mut $Word).add(index)) }
                    .fetch_add(change, Relaxed);
            }
        }};
    }
    match width {
        1 => add!(u8, AtomicU8),
        2 => add!(u16, AtomicU16),
        4 => add!(u32, AtomicU32),
        _ => add!(u64, AtomicU64),
    }
    shadow.copy_from_slice(device);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn zeros() -> Bytes {
        let mut page = Bytes::arbitrary();
        page.fill(0);
        page
    }

    #[test]
    fn neighbouring_bytes_that_each_side_changed_both_survive() {
        let [mut host, mut shadow, mut device] = [(); 3].map(|()| zeros());
        (host[40], host[100], device[41]) = (1, 2, 3);
        let mut granules = Granules::NONE;
        granules.insert(32..48);
        assert!(differ(&host[..], &shadow[..], &granules));
        send_changes(&host[..], &granules, &mut shadow[..], &mut device[..]);
        assert_eq!((&device[40..42], device[100]), (&[1, 3][..], 0));

        host[40] = 4;
        // SAFETY: the page is this test's.
        unsafe { take_changes(&device[..], &mut shadow[..], host.as_mut_ptr() as usize) };
        assert_eq!((&host[40..42], host[100]), (&[4, 3][..], 2));
        assert_eq!(*shadow, *device);
    }

    #[test]
    fn both_sides_additions_to_a_counter_count_and_its_neighbours_are_unharmed() {
        let [mut host, mut shadow, mut device] = [(); 3].map(|()| zeros());
        [&mut host, &mut shadow, &mut device]
            .into_iter()
            .for_each(|it| it[..8].fill(255));
        // The first word wraps round. In the second, each side has a byte of its own.
        device[..4].copy_from_slice(&4u32.to_le_bytes());
        host[0] -= 1;
        (device[5], host[4]) = (7, 9);
        let address = host.as_mut_ptr() as usize;
        // SAFETY: the page is this test's.
        unsafe { take_sums(&device[..], &mut shadow, address, 4) };
        assert_eq!(host[..8], [3, 0, 0, 0, 9, 7, 255, 255]);
    }

    #[test]
    fn a_store_to_a_static_replaces_all_of_it_and_nothing_beside_it() {
        let [mut host, mut shadow, mut device] = [(); 3].map(|()| zeros());
        (device[8], host[9], host[12]) = (1, 2, 3);
        let address = host.as_mut_ptr() as usize;
        // SAFETY: the page is this test's.
        unsafe { take_stores(&device[..], &mut shadow, address, &[8..12, 12..16], 1) };
        assert_eq!(host[8..13], [1, 0, 0, 0, 3]);

        // In an array, the kernel's stores say how large an element is.
        (device[32], host[33], host[34]) = (1, 2, 3);
        // SAFETY: as above.
        unsafe { take_stores(&device[..], &mut shadow, address, &[], 2) };
        assert_eq!(host[32..35], [1, 0, 3]);
    }
}

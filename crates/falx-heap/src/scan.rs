//! Finds the bytes that may be addresses, at any alignment.

use std::ops::Range;

use falx_image::mirror::GRANULE;
use falx_image::symbols::Symbols;

use crate::granule::Granule;
use crate::map;

/// Reads a granule that may hold padding, or be another thread's. The compiler assumes nothing of it.
///
/// # Safety
/// `address` is a multiple of a granule, and is mapped.
#[inline]
pub unsafe fn granule(address: usize) -> Granule {
    // SAFETY: by the caller's promise.
    unsafe { (address as *const Granule).read_volatile() }
}

/// Knows an address by its two top bytes, which are zero, and by those below, which are not all zero.
#[derive(Clone, Copy)]
pub struct Scanner {
    /// How many of the bytes below the top two it takes to be sure that one is not zero.
    telling_bytes: u32,
    /// Where the statics start and end.
    statics: [usize; 2],
    /// The same for the stacks that are borrowed from.
    stacks: [usize; 2],
}

impl Scanner {
    /// A scanner for the addresses of the heap's regions, and those from the first of `statics` to the last.
    pub fn new(statics: &[Range<usize>]) -> Self {
        let statics = Symbols::span(statics);
        let lowest = map::lowest().min(statics[0]);
        Self {
            telling_bytes: telling_bytes(lowest),
            statics,
            stacks: [usize::MAX, 0],
        }
    }

    /// Makes it find the addresses of a stack too.
    pub fn add_stack(&mut self, stack: &Range<usize>) {
        self.stacks = [
            self.stacks[0].min(stack.start),
            self.stacks[1].max(stack.end),
        ];
        self.telling_bytes = self.telling_bytes.max(telling_bytes(stack.start));
    }

    /// Whether an address may be that of a static, or be on a stack.
    #[inline]
    pub fn is_beside_heap(self, address: usize) -> bool {
        [self.statics, self.stacks]
            .iter()
            .any(|it| (it[0]..it[1]).contains(&address))
    }

    /// Adds to `found` each such word within `size` bytes from `start`.
    ///
    /// # Safety
    /// The bytes are whole granules, and are mapped.
    #[inline]
    pub unsafe fn scan(self, start: usize, size: usize, found: &mut Vec<usize>) {
        // A bit for each byte of the previous granule and of this one, set if the byte is zero.
        let mut zeros = 0u32;
        // No word ends in the first seven bytes.
        let mut allowed = !0 << (GRANULE + 7);
        for address in (start..start + size).step_by(GRANULE) {
            // SAFETY: by the caller's promise.
            let bytes = unsafe { granule(address) };
            zeros = zeros >> GRANULE | u32::from(bytes.matches(Granule::ZERO)) << GRANULE;
            let mut below = zeros << 2;
            for byte in 1..self.telling_bytes {
                below &= zeros << (2 + byte);
            }
            let mut ends = zeros & zeros << 1 & !below & allowed;
            allowed = !0 << GRANULE;
            while ends != 0 {
                let word = address + ends.trailing_zeros() as usize - GRANULE - 7;
                // SAFETY: the word ends in this granule, and starts at `start` or later.
                let word = unsafe { (word as *const Word).read_volatile() }.0;
                // The end of a text, and many a float, has the right zeros too.
                if map::is_covered(word) || self.is_beside_heap(word) {
                    found.push(word);
                }
                ends &= ends - 1;
            }
        }
    }
}

fn telling_bytes(lowest: usize) -> u32 {
    6 - (lowest.max(1).ilog2() / 8).min(5)
}

#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Word(usize);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_found_at_every_offset_whatever_surrounds_it() {
        for address in [0x7f12_0000_0000_usize, 0x0200_3456_7800, 0x0400_0010] {
            for (offset, filler) in (0..=40).flat_map(|it| [(it, 0), (it, 0xee)]) {
                let mut granules = [Granule::new([filler; GRANULE]); 3];
                let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut granules);
                bytes[offset..offset + 8].copy_from_slice(&address.to_le_bytes());
                let mut found = Vec::new();
                // SAFETY: these are the array's bytes.
                unsafe {
                    Scanner::new(&[address..address + 1, usize::MAX - 1..usize::MAX]).scan(
                        bytes.as_ptr() as usize,
                        48,
                        &mut found,
                    )
                };
                assert!(found.contains(&address), "{address:#x} at {offset}");
                assert!(found.len() <= 4, "{found:x?}");
            }
        }
    }
}

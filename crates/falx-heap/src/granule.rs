//! Sixteen bytes in one vector register.

use bytemuck::{Pod, Zeroable, must_cast};
use falx_image::mirror::GRANULE;

#[cfg(target_arch = "x86_64")]
type Register = std::arch::x86_64::__m128i;
#[cfg(target_arch = "aarch64")]
type Register = std::arch::aarch64::uint8x16_t;
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
type Register = u128;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct Granule(Register);

impl Granule {
    pub const ZERO: Self = Self::new([0; GRANULE]);

    #[inline]
    pub const fn new(bytes: [u8; GRANULE]) -> Self {
        must_cast(bytes)
    }

    #[inline]
    pub fn bytes(self) -> [u8; GRANULE] {
        must_cast(self)
    }

    /// A bit for each byte, set if `other` has the same there.
    #[inline]
    pub fn matches(self, other: Self) -> u16 {
        cfg_select! {
            target_arch = "x86_64" => {
                use std::arch::x86_64::{_mm_cmpeq_epi8, _mm_movemask_epi8};
                // SAFETY: every x86-64 processor has SSE2.
                unsafe { _mm_movemask_epi8(_mm_cmpeq_epi8(self.0, other.0)) as u16 }
            }
            target_arch = "aarch64" => {
                use std::arch::aarch64::{vaddv_u8, vandq_u8, vceqq_u8, vget_high_u8, vget_low_u8};
                let places = Self::new(std::array::from_fn(|at| 1 << (at % 8)));
                // SAFETY: every Arm processor that has an operating system has NEON.
                unsafe {
                    let bits = vandq_u8(vceqq_u8(self.0, other.0), places.0);
                    u16::from_le_bytes([vaddv_u8(vget_low_u8(bits)), vaddv_u8(vget_high_u8(bits))])
                }
            }
            _ => {
                let pairs = self.bytes().into_iter().zip(other.bytes());
                pairs.rfold(0, |bits, (own, other)| bits << 1 | u16::from(own == other))
            }
        }
    }

    /// These bytes where they differ from `old`, and elsewhere those of `rest`.
    #[inline]
    pub fn changes_over(self, old: Self, rest: Self) -> Self {
        let (mut bytes, old, rest) = (self.bytes(), old.bytes(), rest.bytes());
        for at in 0..GRANULE {
            // A mask, since the optimizer does not always vectorize a choice.
            let is_kept = u8::from(bytes[at] == old[at]).wrapping_neg();
            bytes[at] = bytes[at] & !is_kept | rest[at] & is_kept;
        }
        Self::new(bytes)
    }
}

impl PartialEq for Granule {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.matches(*other) == u16::MAX
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_byte_is_compared_and_merged_alone() {
        let (old, rest) = ([0x80; GRANULE], [7; GRANULE]);
        for at in 0..GRANULE {
            let (mut new, mut merged) = (old, rest);
            (new[at], merged[at]) = (0x81, 0x81);
            let [new, old, rest] = [new, old, rest].map(Granule::new);
            assert_eq!(new.matches(old), !(1 << at));
            assert!(new != old && old == old);
            assert_eq!(new.changes_over(old, rest).bytes(), merged);
        }
    }
}

//! The unit of a map that has a bit for each block.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// 64 bits that work-items share. They are changed a half at a time, since some GPUs have no wider atomics.
#[repr(transparent)]
#[derive(Default)]
pub(crate) struct Word(pub [AtomicU32; 2]);

impl Word {
    #[inline]
    pub fn load(&self) -> u64 {
        u64::from(self.0[0].load(Relaxed)) | u64::from(self.0[1].load(Relaxed)) << 32
    }

    /// Calls `each` with every half that has any of `bits`, and with its share of them, until that returns false.
    /// Returns the bits that it has not accepted.
    #[inline]
    fn by_halves(&self, mut bits: u64, each: impl Fn(&AtomicU32, u32) -> bool) -> u64 {
        // A half is chosen by an index and not by a branch, so that a GPU's threads change theirs together.
        while bits != 0 {
            let half = usize::from(bits as u32 == 0);
            let share = (bits >> (32 * half)) as u32;
            if !each(&self.0[half], share) {
                break;
            }
            bits ^= u64::from(share) << (32 * half);
        }
        bits
    }

    #[inline]
    pub fn set(&self, bits: u64) {
        self.by_halves(bits, |half, share| {
            half.fetch_or(share, Relaxed);
            true
        });
    }

    #[inline]
    pub fn clear(&self, bits: u64) {
        self.by_halves(bits, |half, share| {
            half.fetch_and(!share, Relaxed);
            true
        });
    }

    /// Sets `bits` if none of them is set, and says whether it did.
    #[inline]
    pub fn take(&self, bits: u64) -> bool {
        let left = self.by_halves(bits, |half, share| {
            let lost = half.fetch_or(share, Relaxed) & share;
            if lost != 0 && lost != share {
                half.fetch_and(!share | lost, Relaxed);
            }
            lost == 0
        });
        // Only the low half can have been taken in vain.
        if left != 0 && left != bits {
            self.0[0].fetch_and(!bits as u32, Relaxed);
        }
        left == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bits_are_taken_all_or_not_at_all() {
        let runs = [1, 0xff00, 1 << 32, 0xf << 60, 0xffff_ffff, u64::MAX];
        for (used, wanted) in runs.into_iter().flat_map(|a| runs.map(|b| (a, b))) {
            let word = Word::default();
            word.set(used);
            let is_free = used & wanted == 0;
            assert_eq!(word.take(wanted), is_free);
            assert_eq!(word.load(), if is_free { used | wanted } else { used });
            word.clear(wanted);
            assert_eq!(word.load(), used & !wanted);
        }
    }
}

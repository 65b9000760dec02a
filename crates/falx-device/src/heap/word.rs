//! The unit of a map that has a bit for each block.

use std::iter::once;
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

    /// The halves that have any of `bits`, each with its share of them.
    #[inline]
    fn halves(&self, bits: u64) -> impl Iterator<Item = (&AtomicU32, u32)> {
        // The first is chosen by an index and not by a branch, so that a GPU's threads change theirs together.
        let (low, high) = (bits as u32, (bits >> 32) as u32);
        let first = (
            &self.0[usize::from(low == 0)],
            if low == 0 { high } else { low },
        );
        once(first).chain((low != 0 && high != 0).then_some((&self.0[1], high)))
    }

    #[inline]
    pub fn set(&self, bits: u64) {
        (self.halves(bits)).for_each(|(half, bits)| _ = half.fetch_or(bits, Relaxed));
    }

    #[inline]
    pub fn clear(&self, bits: u64) {
        (self.halves(bits)).for_each(|(half, bits)| _ = half.fetch_and(!bits, Relaxed));
    }

    /// Sets `bits` if none of them is set, and says whether it did.
    #[inline]
    pub fn take(&self, bits: u64) -> bool {
        self.halves(bits).enumerate().all(|(earlier, (half, own))| {
            let lost = half.fetch_or(own, Relaxed) & own;
            if lost != 0 {
                half.fetch_and(!own | lost, Relaxed);
                if earlier != 0 {
                    self.0[0].fetch_and(!bits as u32, Relaxed);
                }
            }
            lost == 0
        })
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

//! Chooses which of a launch's inputs become constants in a kernel's code.
//!
//! The driver compiles a kernel when the program runs, so it may as well know the sizes and shapes that
//! the kernel is launched with. A *variant* is the code compiled with some inputs fixed. The first
//! launch fixes them all, and those that turn out to change are let go.

use std::time::{Duration, Instant};

use falx_image::inputs::Input;
use smallvec::SmallVec;

use crate::Result;

/// Inputs with their values.
pub(super) type Fixed = SmallVec<[(Input, u64); 8]>;

/// After this many variants, a launch that fits none gets the one that fits all.
const MOST_GUESSES: usize = 2;
const MOST_VARIANTS: usize = 8;
/// Values get a variant of their own once they have stayed for this many times as long as compiling
/// takes. That bounds the share of a program's time that goes into it.
const PATIENCE: u32 = 20;

pub(super) struct Variants<T> {
    /// Those that fix the most come first.
    all: Vec<(Fixed, T)>,
    /// The values of the latest launch that had no variant of its own, and since when they are so.
    latest: Option<(Fixed, Instant)>,
    /// How long the last one took to compile.
    cost: Duration,
}

impl<T> Default for Variants<T> {
    fn default() -> Self {
        Self {
            all: Vec::new(),
            latest: None,
            cost: Duration::ZERO,
        }
    }
}

impl<T: Copy> Variants<T> {
    /// The variant for a launch with these `values`, which `compile` makes if need be.
    pub fn choose(
        &mut self,
        values: &Fixed,
        now: impl Fn() -> Instant,
        compile: impl FnOnce(&Fixed) -> Result<T>,
    ) -> Result<T> {
        let fits = |fixed: &Fixed| fixed.iter().all(|it| values.contains(it));
        let best = self.all.iter().find(|(fixed, _)| fits(fixed));
        let fixed = match best.map(|(fixed, variant)| (fixed.len(), *variant)) {
            Some((count, variant)) if count == values.len() => {
                self.latest = None;
                return Ok(variant);
            }
            Some((_, variant)) if !self.have_settled(values, now()) => return Ok(variant),
            Some(_) => values.clone(),
            None if self.all.len() >= MOST_GUESSES => Fixed::new(),
            None => {
                let is_kept = |it: &_| self.all.iter().all(|(fixed, _)| fixed.contains(it));
                values.iter().copied().filter(is_kept).collect()
            }
        };
        let start = now();
        let variant = compile(&fixed)?;
        self.cost = now() - start;
        let place = (self.all).partition_point(|(other, _)| other.len() >= fixed.len());
        self.all.insert(place, (fixed, variant));
        Ok(variant)
    }

    fn have_settled(&mut self, values: &Fixed, now: Instant) -> bool {
        match &self.latest {
            Some((latest, since)) if latest == values => {
                self.all.len() < MOST_VARIANTS && now - *since > self.cost * PATIENCE
            }
            _ => {
                self.latest = Some((values.clone(), now));
                false
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// Launches once a millisecond, where compiling takes ten. Returns the values that each new
    /// variant fixed.
    fn compiled(launches: impl IntoIterator<Item = [u64; 2]>) -> Vec<Vec<u64>> {
        let (mut variants, mut made) = (Variants::default(), Vec::<Fixed>::new());
        let clock = Cell::new(Instant::now());
        let pass = |milliseconds| clock.update(|it| it + Duration::from_millis(milliseconds));
        for launch in launches {
            let values = Fixed::from_iter([0, 1].map(Input::Range).into_iter().zip(launch));
            let compile = |fixed: &Fixed| {
                pass(10);
                made.push(fixed.clone());
                Ok(made.len() - 1)
            };
            let chosen = variants.choose(&values, || clock.get(), compile).unwrap();
            assert!(made[chosen].iter().all(|it| values.contains(it)));
            pass(1);
        }
        let values = |fixed: &Fixed| fixed.iter().map(|it| it.1).collect();
        made.iter().map(values).collect()
    }

    #[test]
    fn values_that_never_change_are_compiled_once() {
        assert_eq!(compiled([[7, 8]; 1000]), [[7, 8]]);
    }

    #[test]
    fn a_value_that_keeps_changing_costs_one_more_variant() {
        assert_eq!(
            compiled((0..1000).map(|step| [7, step])),
            [vec![7, 0], vec![7]]
        );
    }

    #[test]
    fn when_everything_changes_the_third_variant_is_the_last() {
        let made = compiled((0..1000).map(|step| [step / 3, step]));
        assert_eq!(made, [vec![0, 0], vec![0], vec![]]);
    }

    #[test]
    fn values_that_settle_get_a_variant_up_to_a_limit() {
        let made = compiled([[1, 1]].into_iter().chain([[2, 2]; 300]));
        assert_eq!(made, [vec![1, 1], vec![], vec![2, 2]]);
        assert_eq!(
            compiled((0..30_000).map(|step| [step / 300; 2])).len(),
            MOST_VARIANTS
        );
    }
}

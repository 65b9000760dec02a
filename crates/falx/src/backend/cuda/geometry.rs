//! Cuts a range into blocks, and the blocks into grids. Axes are in the range's order: `z`, `y`, `x`.

use std::{array, iter};

use super::modules::Function;
use crate::backend::Call;

/// The most threads of a block along `z`.
const BLOCK_DEPTH: usize = 64;
/// The most blocks of a grid along `y` and `z`.
const GRID_HEIGHT: usize = 65535;
/// A grid has fewer threads than this along `x`.
const GRID_WIDTH: usize = 1 << 31;

/// The blocks of one launch, and how many of them have been put in grids.
#[derive(Clone, Debug)]
pub(super) struct Geometry {
    /// The threads of a block.
    pub block: [usize; 3],
    /// The blocks that cover the range.
    blocks: [usize; 3],
    /// The first block, in row-major order, that is in no grid yet.
    next: [usize; 3],
}

/// What one call of the driver launches, counted in blocks.
#[derive(Clone, Copy, Debug)]
pub(super) struct Grid {
    pub origin: [usize; 3],
    pub size: [usize; 3],
}

impl Geometry {
    /// Blocks are the launch's work-groups, if it has any.
    pub fn of(call: &Call) -> Self {
        match call.sizes.groups {
            Some(groups) => Self::new(call.range, groups.size),
            None => {
                let (function, [planes, rows, columns]) = (Function::of(call.code), call.range);
                let range = [
                    planes,
                    rows,
                    columns.div_ceil(function.rounds_for(call.items())),
                ];
                Self::new(range, shape_block(range, function.block_for(call.items())))
            }
        }
    }

    fn new(range: [usize; 3], block: [usize; 3]) -> Self {
        Self {
            block,
            blocks: array::from_fn(|axis| range[axis].div_ceil(block[axis])),
            next: [0; 3],
        }
    }

    /// How many threads all its grids have along `x`.
    pub fn width(&self) -> usize {
        self.blocks[2] * self.block[2]
    }

    pub fn threads_in(&self, grid: Grid) -> usize {
        grid.size.iter().chain(&self.block).product()
    }

    /// Takes the next grid, which has at most `threads` threads, or else one block. It is a part of one
    /// row of blocks, whole rows of one plane, or whole planes.
    pub fn take(&mut self, threads: usize) -> Option<Grid> {
        let (origin, blocks) = (self.next, self.blocks);
        if origin[0] == blocks[0] {
            return None;
        }
        let limits = [GRID_HEIGHT, GRID_HEIGHT, (GRID_WIDTH - 1) / self.block[2]];
        let (mut size, mut room) = ([1; 3], threads / self.block.iter().product::<usize>());
        for axis in [2, 1, 0] {
            size[axis] = (blocks[axis] - origin[axis])
                .min(limits[axis])
                .min(room.max(1));
            room /= size[axis];
            if size[axis] < blocks[axis] {
                break;
            }
        }
        for axis in [2, 1, 0] {
            self.next[axis] += size[axis];
            if axis == 0 || self.next[axis] < blocks[axis] {
                break;
            }
            self.next[axis] = 0;
        }
        Some(Grid { origin, size })
    }

    /// The grids that are left, each as [`take`](Self::take) makes it.
    pub fn grids(mut self, threads: usize) -> impl Iterator<Item = Grid> {
        iter::from_fn(move || self.take(threads))
    }
}

/// A block of at most `threads` threads that suits `range`.
fn shape_block([planes, rows, columns]: [usize; 3], threads: usize) -> [usize; 3] {
    let fit = |len: usize, most: usize| len.min(most).next_power_of_two();
    // A warp or two along a row keeps accesses coalesced, and several rows share their halos.
    let y = fit(rows, threads / fit(columns, 64));
    let x = fit(columns, threads / y);
    [fit(planes, (threads / (x * y)).min(BLOCK_DEPTH)), y, x]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks that each grid starts where the one before it ended, and the last ends with the range.
    fn check(range: [usize; 3], mut most: impl FnMut() -> usize) {
        let mut geometry = Geometry::new(range, shape_block(range, 256));
        assert!(geometry.block.iter().product::<usize>() <= 256);
        let [planes, rows, columns] = geometry.blocks.map(|it| it as u128);
        let index = |[z, y, x]: [usize; 3]| (z as u128 * rows + y as u128) * columns + x as u128;
        let (mut covered, mut threads) = (0, most());
        while let Some(grid @ Grid { origin, size }) = geometry.take(threads) {
            assert!(size[0] <= GRID_HEIGHT && size[1] <= GRID_HEIGHT);
            assert!(size[2] * geometry.block[2] < GRID_WIDTH);
            assert!(size == [1; 3] || geometry.threads_in(grid) <= threads);
            assert!((0..3).all(|axis| origin[axis] + size[axis] <= geometry.blocks[axis]));
            assert_eq!(index(origin), covered, "{geometry:?}");
            covered += size.iter().product::<usize>() as u128;
            let last = array::from_fn(|axis| origin[axis] + size[axis] - 1);
            assert_eq!(index(last) + 1, covered, "{geometry:?}");
            threads = most();
        }
        assert_eq!(covered, planes * rows * columns, "{geometry:?}");
    }

    #[test]
    fn grids_cover_a_range_once_and_stay_within_the_limits() {
        for range in [
            [1, 1, 1],
            [1, 1, (1 << 32) + 5],
            [2, 9, (1 << 32) + 5],
            [1, 20_000_000, 3],
            [5, 20_000_000, 257],
            [20_000_000, 3, 64],
        ] {
            check(range, || usize::MAX);
        }
        assert_eq!(shape_block([1, 1, 1 << 20], 128), [1, 1, 128]);
        assert_eq!(shape_block([1; 3], 64), [1; 3]);
    }

    #[test]
    fn grids_of_any_sizes_cover_a_range_once() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let range = [20, 100, 1000].map(|most| random.usize(1..most));
            check(range, || 1 << random.u32(..20));
        }
    }
}

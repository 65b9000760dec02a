//! Cuts a range into grids of groups.

use std::array;

/// Axes are in the range's order, the fastest last.
#[derive(Debug)]
pub(super) struct Geometry {
    range: [usize; 3],
    pub group: [usize; 3],
    /// The size of the largest grid, in whole groups.
    pub grid: [usize; 3],
}

impl Geometry {
    /// The largest group of at most `size` work-items that suits `range` and is within `shape`.
    pub fn choose_group(range: [usize; 3], shape: [usize; 3], mut size: usize) -> [usize; 3] {
        let mut group = [1; 3];
        for axis in [2, 1, 0] {
            let most = 1 << size.min(shape[axis]).ilog2();
            group[axis] = range[axis].min(most).next_power_of_two();
            size /= group[axis];
        }
        group
    }

    /// A grid has at most `items` work-items, or else one group.
    pub fn new(range: [usize; 3], group: [usize; 3], items: usize) -> Self {
        let (mut grid, mut groups) = (group, items / group.iter().product::<usize>());
        for axis in [2, 1, 0] {
            let count = range[axis].div_ceil(group[axis]).min(groups.max(1));
            grid[axis] *= count;
            groups /= count;
        }
        Self { range, group, grid }
    }

    /// Each grid's origin and size.
    pub fn grids(&self) -> impl Iterator<Item = ([usize; 3], [usize; 3])> {
        let along = |axis: usize| (0..self.range[axis]).step_by(self.grid[axis]);
        let origins = along(0)
            .flat_map(move |z| along(1).flat_map(move |y| along(2).map(move |x| [z, y, x])));
        origins.map(|origin| {
            let size = |axis: usize| {
                (self.range[axis] - origin[axis])
                    .min(self.grid[axis])
                    .next_multiple_of(self.group[axis])
            };
            (origin, array::from_fn(size))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grids_cover_a_range_once_and_stay_within_the_limit() {
        for range in [[1, 1, 1], [1, 1, 1000], [1, 70, 3], [5, 9, 300], [40, 1, 1]] {
            for items in [1, 7, 64, 1000, 1 << 30] {
                let group = Geometry::choose_group(range, [4, 100, 100], items.min(256));
                let mut visits = vec![0; range.iter().product()];
                for ([z, y, x], size) in Geometry::new(range, group, items).grids() {
                    assert!(size.iter().product::<usize>() <= items);
                    assert!((0..3).all(|axis| size[axis].is_multiple_of(group[axis])));
                    for row in (z..range[0].min(z + size[0]))
                        .flat_map(|z| (y..range[1].min(y + size[1])).map(move |y| z * range[1] + y))
                    {
                        (x..range[2].min(x + size[2]))
                            .for_each(|x| visits[row * range[2] + x] += 1);
                    }
                }
                assert!(visits.iter().all(|&count| count == 1), "{range:?} {items}");
            }
        }
    }
}

//! Puts a kernel on a stream, in as many grids as its range needs.

use std::array;
use std::ffi::c_void;
use std::ptr::null_mut;

use falx_image::failure::Failure;
use falx_image::group::Group;
use falx_image::launch::{GATES, Heap, Launch, Status};
use falx_image::output::Output;

use super::driver::{Stream, call};
use super::modules::Function;
use crate::Result;
use crate::backend::{Call, Sizes};

/// The most threads of a block along `z`.
const BLOCK_DEPTH: usize = 64;
/// The most blocks of a grid along `y` and `z`.
const GRID_HEIGHT: usize = 65535;
/// A grid has fewer threads than this along `x`.
const GRID_WIDTH: usize = 1 << 31;

/// The context of a launch that has no gates, heap or print buffer yet.
pub(super) fn context(call: &Call, status: Status, failure: *mut Failure) -> Launch {
    Launch {
        range: call.range,
        origin: [0; 3],
        status,
        gates: [Status::NONE; GATES],
        failure,
        output: Output::NONE,
        heap: Heap::NONE,
        stack_size: stack_size(call),
        group: (call.sizes.groups).map_or(Group::NONE, |groups| groups.context()),
        missing_aspects: call.missing_aspects,
    }
}

pub(super) fn stack_size(call: &Call) -> usize {
    call.sizes.stack.unwrap_or(Sizes::DEVICE_STACK)
}

/// How a range is cut into blocks and grids. Axes are in the range's order: `z`, `y`, `x`.
#[derive(Debug)]
pub(super) struct Geometry {
    range: [usize; 3],
    block: [usize; 3],
}

impl Geometry {
    /// Blocks are the launch's work-groups, if it has any.
    pub fn of(call: &Call) -> Self {
        match call.sizes.groups {
            Some(groups) => Self {
                range: call.range,
                block: groups.size,
            },
            None => {
                let (function, [planes, rows, columns]) = (Function::of(call.code), call.range);
                let columns = columns.div_ceil(function.rounds_for(call.items()));
                Self::new([planes, rows, columns], function.block_for(call.items()))
            }
        }
    }

    fn new(range: [usize; 3], threads: usize) -> Self {
        let fit = |len: usize, most: usize| len.min(most).next_power_of_two();
        let [planes, rows, columns] = range;
        // A warp or two along a row keeps accesses coalesced, and several rows share their halos.
        let y = fit(rows, threads / fit(columns, 64));
        let x = fit(columns, threads / y);
        let z = fit(planes, (threads / (x * y)).min(BLOCK_DEPTH));
        Self {
            range,
            block: [z, y, x],
        }
    }

    /// The threads of the largest grid.
    fn reach(&self) -> [usize; 3] {
        [
            self.block[0] * GRID_HEIGHT,
            self.block[1] * GRID_HEIGHT,
            (GRID_WIDTH - 1) / self.block[2] * self.block[2],
        ]
    }

    fn counts(&self) -> [usize; 3] {
        let reach = self.reach();
        array::from_fn(|axis| self.range[axis].div_ceil(reach[axis]))
    }

    pub fn grid_count(&self) -> usize {
        self.counts().iter().product()
    }

    /// Each grid's origin, and its size in blocks.
    fn grids(&self) -> impl Iterator<Item = ([usize; 3], [usize; 3])> {
        let (reach, [_, rows, columns]) = (self.reach(), self.counts());
        (0..self.grid_count()).map(move |n| {
            let at = [n / columns / rows, n / columns % rows, n % columns];
            let origin: [usize; 3] = array::from_fn(|axis| at[axis] * reach[axis]);
            let threads = |axis: usize| (self.range[axis] - origin[axis]).min(reach[axis]);
            (
                origin,
                array::from_fn(|axis| threads(axis).div_ceil(self.block[axis])),
            )
        })
    }
}

/// # Safety
/// The addresses in `call` and `launch` are valid, and free of conflicts, until the kernel has run.
pub(super) unsafe fn enqueue(call: &Call, mut launch: Launch, stream: Stream) -> Result<()> {
    let geometry = Geometry::of(call);
    let [z, y, x] = geometry.block.map(|threads| threads as u32);
    for (origin, blocks) in geometry.grids() {
        launch.origin = array::from_fn(|axis| origin[axis] / launch.group.size[axis]);
        let [depth, height, width] = blocks.map(|blocks| blocks as u32);
        let mut parameters = [
            (&raw mut launch).cast(),
            call.arguments.as_ptr() as *mut c_void,
        ];
        let (function, parameters) = (Function::of(call.code).handle, parameters.as_mut_ptr());
        // SAFETY: these are the two parameters of every image, which the driver copies at once.
        unsafe {
            call!(cuLaunchKernel(
                function,
                width,
                height,
                depth,
                x,
                y,
                z,
                launch.group.local_bytes as u32,
                stream.0,
                parameters,
                null_mut()
            ))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grids_cover_a_range_once_and_stay_within_the_limits() {
        let sizes = [1, 3, 64, 257, 70_000, 20_000_000];
        let wide = sizes.into_iter().chain([(1 << 32) + 5]);
        for range in wide.flat_map(|x| {
            sizes
                .into_iter()
                .flat_map(move |y| [1, 5, 70_000].map(|z| [z, y, x]))
        }) {
            let geometry = Geometry::new(range, 256);
            assert!(geometry.block.iter().product::<usize>() <= 256);
            let mut covered = 0;
            for (origin, blocks) in geometry.grids() {
                assert!(blocks[0] <= GRID_HEIGHT && blocks[1] <= GRID_HEIGHT);
                let inside =
                    |a: usize| (blocks[a] * geometry.block[a]).min(range[a] - origin[a]) as u128;
                covered += (0..3).map(inside).product::<u128>();
            }
            assert_eq!(
                covered,
                range.iter().map(|&len| len as u128).product(),
                "{geometry:?}"
            );
        }
        assert_eq!(Geometry::new([1, 1, 1 << 20], 128).block, [1, 1, 128]);
        assert_eq!(Geometry::new([1; 3], 64).block, [1; 3]);
    }
}

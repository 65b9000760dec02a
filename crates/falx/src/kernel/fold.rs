//! How a launch with reductions shares its range among fewer threads, each with one partial result.
//!
//! The shares depend only on the range and the kind of device, so neither does the result.

/// The threads of a GPU: enough for a few waves, so that the last one matters little.
const GPU_THREADS: usize = 1 << 20;
/// The shares of a CPU: enough to keep many cores evenly busy.
const CPU_THREADS: usize = 1 << 10;

/// Thread `t` runs every `step`-th of the `span` work-items from `t * spacing` on.
#[derive(Clone, Copy, Debug)]
pub struct Fold {
    pub(crate) threads: usize,
    pub(crate) range: [usize; 3],
    items: usize,
    spacing: usize,
    span: usize,
    step: usize,
    /// `step`, as an id.
    id_step: [usize; 3],
}

impl Fold {
    /// Neighbouring threads of a GPU take neighbouring work-items. Other threads take a run each.
    pub(crate) fn new(range: [usize; 3], is_gpu: bool) -> Self {
        let items: usize = range.iter().product();
        let (threads, spacing, span, step) = if is_gpu {
            (items.min(GPU_THREADS), 1, items, GPU_THREADS)
        } else {
            let run = items.div_ceil(CPU_THREADS).max(1);
            (items.div_ceil(run), run, run, 1)
        };
        Self {
            threads,
            range,
            items,
            spacing,
            span,
            step,
            id_step: unravel(range, step, 3),
        }
    }

    /// Calls `run` with the id and the index of each of this thread's work-items.
    #[inline(always)]
    pub(crate) fn each(
        &self,
        thread: usize,
        dimensions: usize,
        mut run: impl FnMut([usize; 3], usize),
    ) {
        let mut index = thread.wrapping_mul(self.spacing);
        let end = index.wrapping_add(self.span.min(self.items.wrapping_sub(index)));
        let last = end.saturating_sub(self.step);
        let mut id = unravel(self.range, index, dimensions);
        loop {
            run(id, index);
            if index >= last {
                return;
            }
            index = index.wrapping_add(self.step);
            id = match dimensions {
                1 => [0, 0, index],
                _ => self.after(id, dimensions),
            };
        }
    }

    /// The id that is one step on.
    #[inline(always)]
    fn after(&self, id: [usize; 3], dimensions: usize) -> [usize; 3] {
        let add = |axis: usize, carry: bool| {
            let sum = id[axis]
                .wrapping_add(self.id_step[axis])
                .wrapping_add(carry.into());
            sum.checked_sub(self.range[axis])
                .map_or((sum, false), |rest| (rest, true))
        };
        let (column, carry) = add(2, false);
        let (row, carry) = add(1, carry);
        [
            if dimensions == 3 { add(0, carry).0 } else { 0 },
            row,
            column,
        ]
    }
}

/// The id with this row-major index in a range of `dimensions`.
#[inline(always)]
pub(crate) fn unravel(
    [_, rows, columns]: [usize; 3],
    index: usize,
    dimensions: usize,
) -> [usize; 3] {
    let split = |whole: usize, len: usize| {
        let quotient = whole.checked_div(len).unwrap_or(0);
        (quotient, whole.wrapping_sub(quotient.wrapping_mul(len)))
    };
    if dimensions == 1 || index < columns {
        return [0, 0, index];
    }
    let (row, column) = split(index, columns);
    let (plane, row) = if dimensions == 3 {
        split(row, rows)
    } else {
        (0, row)
    };
    [plane, row, column]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_share_every_work_item_once_with_its_id() {
        let ranges = [
            ([1, 1, 1], 1),
            ([1, 1, 1_100_003], 1),
            ([1, 1500, 701], 2),
            ([130, 90, 97], 3),
        ];
        for ((range, dimensions), is_gpu) in
            ranges.into_iter().flat_map(|it| [(it, false), (it, true)])
        {
            let fold = Fold::new(range, is_gpu);
            let mut runs = vec![0u8; fold.items];
            for thread in 0..fold.threads {
                fold.each(thread, dimensions, |[plane, row, column], index| {
                    assert!(row < range[1] && column < range[2]);
                    assert_eq!((plane * range[1] + row) * range[2] + column, index);
                    runs[index] += 1;
                });
            }
            assert!(runs.iter().all(|&count| count == 1), "{fold:?}");
        }
    }
}

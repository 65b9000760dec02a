//! Accessors that declare their parts.

use falx::{Buffer, ErrorKind, Queue, Result};

use crate::support::{assert_fails, queue};

/// A queue that cuts each launch in two.
fn halving() -> Result<Queue> {
    Queue::builder().devices([queue().device(); 2]).build()
}

#[test]
fn a_read_outside_the_declared_part_names_the_index_and_the_line() -> Result<()> {
    let (x, y) = (Buffer::from_vec(vec![1; 10]), Buffer::from_vec(vec![0; 10]));
    let line = format!("parts.rs:{}", line!() + 1);
    let read = |i: usize, (x, y): (falx::PartView<i32>, &mut i32)| *y = x[i + 2];
    let event = halving()?.parallel_for(0..6, (x.read().around(1), y.write()), read)?;
    let error = assert_fails(
        event.wait(),
        ErrorKind::Panic,
        &[&line, "outside the declared part"],
    );
    let (id, part) = if error.work_item() == Some(&[2]) {
        (2, "0..4")
    } else {
        (5, "2..7")
    };
    assert_fails(
        y.to_vec(),
        ErrorKind::Panic,
        &[&format!("index {} of axis 0", id + 2), part],
    );
    Ok(())
}

#[test]
fn get_is_none_past_the_buffer_and_fails_past_the_part() -> Result<()> {
    let (q, x, y) = (
        queue(),
        Buffer::from_vec(vec![5i32, 6, 7, 8]),
        Buffer::from_vec(vec![0; 4]),
    );
    let next = |ids: std::ops::Range<usize>, halo: usize| {
        q.parallel_for(ids, (x.read().around(halo), y.write()), |i, (x, y)| {
            *y = *x.get(i + 1).unwrap_or(&-1)
        })
    };
    next(0..4, usize::MAX)?;
    assert_eq!(y.to_vec()?, [6, 7, 8, -1]);
    assert_fails(
        next(2..3, 0)?.wait(),
        ErrorKind::Panic,
        &["index 3", "2..3"],
    );
    next(2..2, 1)?.wait()
}

#[test]
fn rows_and_columns_multiply_matrices() -> Result<()> {
    let (q, [m, k, n]) = (halving()?, [5, 70, 90]);
    let matrix = |rows, columns| {
        Buffer::from_shape_vec(
            [rows, columns],
            (0..rows * columns).map(|it| it % 13).collect(),
        )
    };
    let (a, b, product) = (matrix(m, k)?, matrix(k, n)?, matrix(m, n)?);
    let accessors = (a.read().rows(), b.read().columns(), product.write());
    q.parallel_for([m, n], accessors, move |[r, c], (a, b, sum)| {
        *sum = (0..k).map(|i| a.row(r)[i] * b[[i, c]]).sum()
    })?;
    let expected = (0..m * n).map(|at| {
        (0..k)
            .map(|i| (at / n * k + i) % 13 * ((i * n + at % n) % 13))
            .sum::<usize>()
    });
    assert!(product.to_vec()?.into_iter().eq(expected));

    // A launch of one dimension has a column for each work-item.
    let (before, sums) = (b.to_vec()?, Buffer::zeroed(n)?);
    q.parallel_for(
        n,
        (b.scatter().columns(), sums.write()),
        move |c, (b, sum)| {
            (1..k).for_each(|r| b.set([r, c], b.get([r, c]) + b.get([r - 1, c])));
            *sum = b.get([k - 1, c]);
        },
    )?;
    assert!(
        sums.to_vec()?
            .into_iter()
            .eq((0..n).map(|c| before[c..].iter().step_by(n).sum::<usize>()))
    );
    Ok(())
}

#[test]
fn a_part_is_counted_from_the_start_of_its_accessor_in_three_dimensions() -> Result<()> {
    let all = Buffer::from_shape_vec([6, 4, 5], (0..120).collect())?;
    let (inner, sums) = (
        all.read().range([1..6, 1..4, 2..5]),
        Buffer::<i32, 3>::zeroed([4, 2, 2])?,
    );
    halving()?.parallel_for(
        [1..5, 1..3, 1..3],
        (inner.around([1, 1, 0]), sums.write()),
        |[p, r, c], (x, sum)| *sum = x[[p - 1, r - 1, c]],
    )?;
    assert!(
        sums.to_vec()?
            .into_iter()
            .eq((0..16).map(|n| (1 + n / 4) * 20 + (1 + n / 2 % 2) * 5 + 3 + n % 2))
    );
    Ok(())
}

#[test]
fn parts_that_make_no_sense_are_refused_and_change_nothing() -> Result<()> {
    let (q, grid) = (halving()?, Buffer::from_shape_vec([4, 4], vec![1u8; 16])?);
    assert_fails(
        q.parallel_for(16, grid.read().own(), |_, _| ()),
        ErrorKind::InvalidRange,
        &["1 dimensions", "`rows`"],
    );
    let refused = q.parallel_for([4, 4], grid.scatter().columns(), |at, grid| grid.set(at, 2));
    assert_fails(
        refused,
        ErrorKind::OverlappingAccess,
        &["pieces 0..2 and 2..4", "both write 16 bytes"],
    );
    let refused = q.parallel_for(
        [4, 4],
        (grid.read().around([1, 1]), grid.write()),
        |_, (_, x)| *x = 2,
    );
    assert_fails(
        refused,
        ErrorKind::OverlappingAccess,
        &["accessors 1 and 2"],
    );
    assert_eq!(grid.to_vec()?, [1; 16]);
    Ok(())
}

//! Reductions as accessors.

use falx::{Buffer, DeviceCopy, ErrorKind, NdRange, Object, Result};

use crate::support::{assert_fails, queue};

#[test]
fn several_reductions_share_a_launch_and_include_the_old_value() -> Result<()> {
    #[derive(Clone, Copy, Debug, PartialEq, DeviceCopy)]
    enum Best {
        Nothing,
        At(u8, usize),
    }

    let q = queue();
    // The last has more work-items than a GPU is given threads.
    let many = if q.device().kind() == falx::DeviceKind::Gpu {
        4300
    } else {
        1100
    };
    for [rows, columns] in [[0, 5], [1, 1], [13, 77], [many, 1001]] {
        let (total, extremes) = (
            Buffer::from_vec(vec![5usize]),
            Buffer::from_vec(vec![1e9f32, -1e9]),
        );
        let best = Buffer::from_vec(vec![Best::At(255, 0)]);
        let better = |a, b| match (a, b) {
            (Best::At(x, i), Best::At(y, j)) if (y, j) > (x, i) => b,
            (Best::Nothing, _) => b,
            _ => a,
        };
        let accessors = (
            total.sum(),
            extremes.sub_buffer(..1)?.min(),
            extremes.sub_buffer(1..)?.max(),
            best.reduce(Best::Nothing, better).discard(),
        );
        q.parallel_for(
            [rows, columns],
            accessors,
            move |[r, c], (total, least, most, best)| {
                *total += 3 * r + c;
                least.combine(r as f32 - c as f32);
                most.combine(r as f32 - c as f32);
                best.combine(Best::At(c as u8 % 7, r * columns + c));
            },
        )?;
        let ids = || (0..rows * columns).map(|i| (i / columns, i % columns));
        let differences = || ids().map(|(r, c)| r as f32 - c as f32);
        let candidates = ids().map(|(r, c)| Best::At(c as u8 % 7, r * columns + c));
        assert_eq!(
            total.to_vec()?,
            [5 + ids().map(|(r, c)| 3 * r + c).sum::<usize>()]
        );
        assert_eq!(
            extremes.to_vec()?,
            [
                differences().fold(1e9, f32::min),
                differences().fold(-1e9, f32::max)
            ]
        );
        assert_eq!(best.to_vec()?, [candidates.fold(Best::Nothing, better)]);
    }
    Ok(())
}

#[test]
fn a_float_sum_has_the_same_bits_on_every_run() -> Result<()> {
    let q = queue();
    let terms = Vec::from_iter((1..=100_000).map(|i| (i as f32).recip()));
    let exact: f64 = terms.iter().map(|&term| f64::from(term)).sum();
    let (terms, total) = (Buffer::from_vec(terms), Buffer::from_vec(vec![0.0f32]));
    let sum = || {
        q.parallel_for(
            terms.len(),
            (terms.read(), total.sum().discard()),
            |i, (terms, total)| *total += terms[i],
        )?;
        total.to_vec().map(|total| total[0])
    };
    let first = sum()?;
    assert!(
        (f64::from(first) - exact).abs() < 1e-3,
        "{first} for {exact}"
    );
    for _ in 0..5 {
        assert_eq!(sum()?.to_bits(), first.to_bits());
    }
    q.parallel_for(1 << 18, total.sum(), |_, _| {})?;
    assert_eq!(total.to_vec()?, [first]);
    Ok(())
}

#[test]
fn objects_of_three_classes_reduce_to_140() -> Result<()> {
    #[falx::polymorphic]
    trait Source {
        fn value(&self) -> usize;
    }

    #[derive(Clone, Copy, DeviceCopy)]
    struct Times<const N: usize>(usize);
    impl<const N: usize> Source for Times<N> {
        fn value(&self) -> usize {
            N * self.0
        }
    }

    let q = queue();
    let sources = Buffer::from_vec(vec![
        Object::<dyn Source>::new(Times::<1>(10)),
        Object::new(Times::<2>(20)),
        Object::new(Times::<3>(30)),
    ]);
    let total = Buffer::from_vec(vec![0]);
    q.parallel_for(3, (sources.read(), total.sum()), |i, (sources, total)| {
        *total += sources[i].value()
    })?;
    assert_eq!(total.to_vec()?, [140]);
    Ok(())
}

#[test]
fn work_items_of_groups_reduce_even_if_they_return_early() -> Result<()> {
    let q = queue();
    let total = Buffer::from_vec(vec![0usize]);
    q.parallel_for(NdRange::new(20_000, 50), total.sum(), |item, total| {
        *total += 1;
        if item.local_id() % 2 == 0 {
            item.barrier();
            *total += 10;
        }
    })?;
    assert_eq!(total.to_vec()?, [120_000]);
    Ok(())
}

#[test]
fn a_failure_names_its_work_item_and_reaches_the_result() -> Result<()> {
    let q = queue();
    let launch = |total: &Buffer<usize>| {
        q.parallel_for([1200, 1000], total.sum(), |id, total| {
            assert!(id != [1111, 222], "the one");
            *total += 1;
        })
    };
    let total = Buffer::from_vec(vec![0]);
    let error = assert_fails(launch(&total)?.wait(), ErrorKind::Panic, &["the one"]);
    assert_eq!(error.work_item(), Some(&[1111, 222][..]));
    assert_fails(total.to_vec(), ErrorKind::Panic, &["the one"]);
    assert_fails(
        launch(&Buffer::zeroed(2)?),
        ErrorKind::InvalidRange,
        &["one element", "2 elements"],
    );
    Ok(())
}

#[test]
fn a_reduction_may_overlap_no_other_accessor() -> Result<()> {
    let (q, pair) = (queue(), Buffer::from_vec(vec![1u32, 2]));
    let (first, second) = (pair.sub_buffer(..1)?, pair.sub_buffer(1..)?);
    let add = |total: &Buffer<u32>| {
        q.parallel_for(3, (total.sum(), first.read()), |_, (total, first)| {
            *total += first[0]
        })
    };
    assert_fails(add(&first), ErrorKind::OverlappingAccess, &["1 and 2"]);
    add(&second)?;
    assert_eq!(pair.to_vec()?, [1, 5]);
    Ok(())
}

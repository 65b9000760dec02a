//! Sub-groups and group algorithms.

use falx::options::SubGroupSize;
use falx::{Buffer, DeviceKind, ErrorKind, NdRange, Result};

use crate::support::{assert_fails, queue, queue_if};

/// Composes two maps `x -> a x + b`, which is associative and not commutative.
fn compose([a, b]: [u32; 2], [c, d]: [u32; 2]) -> [u32; 2] {
    [a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d)]
}

fn map(i: usize) -> [u32; 2] {
    [2 * i as u32 + 3, i as u32]
}

fn composed(indices: std::ops::Range<usize>, first: [u32; 2]) -> [u32; 2] {
    indices.map(map).fold(first, compose)
}

#[test]
fn a_sub_group_exchanges_values_and_may_be_short() -> Result<()> {
    let Some(q) = queue_if("sub-groups of 32", |q| {
        q.device().limits().sub_group_sizes.contains(&32)
    }) else {
        return Ok(());
    };
    let out = Buffer::<([usize; 4], [[u8; 5]; 4], [u64; 3], [[u32; 2]; 3])>::zeroed(90)?;
    q.with(SubGroupSize::<32>)
        .parallel_for(NdRange::new(90, 45), out.write(), |item, out| {
            let (i, sub) = (item.global_id(), item.sub_group());
            let odd = [i as u8; 5];
            *out = (
                [
                    sub.group_id(),
                    sub.group_range(),
                    sub.local_id(),
                    sub.local_range(),
                ],
                [
                    sub.broadcast(odd, 3),
                    sub.shuffle_up(odd, 2),
                    sub.shuffle_down(odd, 2),
                    sub.shuffle_xor(odd, 4),
                ],
                [
                    sub.ballot(i % 3 == 0),
                    sub.any(i == 50).into(),
                    sub.all(i != 80).into(),
                ],
                [
                    sub.reduce(map(i), compose),
                    sub.inclusive_scan(map(i), compose),
                    sub.exclusive_scan(map(i), [5, 6], compose),
                ],
            );
        })?;
    for (i, got) in out.to_vec()?.into_iter().enumerate() {
        let (number, lane) = (i % 45 / 32, i % 45 % 32);
        let (first, len) = (i - lane, [32, 13][number]);
        let of = |other: usize| [(first + if other < len { other } else { lane }) as u8; 5];
        let votes = (0..len)
            .filter(|lane| (first + lane) % 3 == 0)
            .map(|lane| 1 << lane)
            .sum();
        let expected = (
            [number, 2, lane, len],
            [3, lane.wrapping_sub(2), lane + 2, lane ^ 4].map(of),
            [votes, (first == 45).into(), (first != 77).into()],
            [
                composed(first..first + len, [1, 0]),
                composed(first..i + 1, [1, 0]),
                composed(first..i, [5, 6]),
            ],
        );
        assert_eq!(got, expected, "work-item {i}");
    }
    Ok(())
}

#[test]
fn a_work_group_reduces_scans_and_votes_in_order() -> Result<()> {
    let q = queue();
    for [rows, columns] in [[1, 1], [3, 25], [8, 32]] {
        let len = rows * columns;
        let out = Buffer::<([[u32; 2]; 4], [bool; 2])>::zeroed(2 * len)?;
        q.parallel_for(
            NdRange::new([2 * rows, columns], [rows, columns]),
            out.write(),
            |item, out| {
                let group = item.work_group();
                let i = item.group_id()[0] * group.local_range() + group.local_id();
                let value = map(i);
                out.0 = [
                    group.reduce(value, compose),
                    group.inclusive_scan(value, compose),
                    group.exclusive_scan(value, [5, 6], compose),
                    group.broadcast(value, group.local_range() / 2),
                ];
                out.1 = [group.any(i == 70), group.all(i != 140)];
            },
        )?;
        for (i, got) in out.to_vec()?.into_iter().enumerate() {
            let first = i / len * len;
            let group = first..first + len;
            let votes = [group.contains(&70), !group.contains(&140)];
            let values = [
                composed(group, [1, 0]),
                composed(first..i + 1, [1, 0]),
                composed(first..i, [5, 6]),
                map(first + len / 2),
            ];
            assert_eq!(got, (values, votes), "work-item {i} in groups of {len}");
        }
    }
    Ok(())
}

#[test]
fn a_sub_group_size_that_the_device_lacks_is_refused() {
    let q = queue();
    let refused = q
        .with(SubGroupSize::<128>)
        .parallel_for(NdRange::new(128, 128), (), |_, ()| {});
    let sizes = format!("{:?}", q.device().limits().sub_group_sizes);
    assert_fails(refused, ErrorKind::KernelNotSupported, &["128", &sizes]);
}

#[test]
fn sim_reports_a_sub_group_that_would_hang() -> Result<()> {
    let Some(q) = queue_if("sim", |q| q.device().kind() == DeviceKind::Simulator) else {
        return Ok(());
    };
    let kernel = q.parallel_for(NdRange::new(2, 2), (), |item, ()| match item.local_id() {
        0 => _ = item.sub_group().any(true),
        _ => item.barrier(),
    })?;
    assert_fails(
        kernel.wait(),
        ErrorKind::Deadlock,
        &["work-item 0", "work-item 1"],
    );
    Ok(())
}

//! Barriers meet by count, wherever they are in the code.

use falx::usm::SharedMemory;
use falx::{Buffer, DeviceCopy, ErrorKind, Local, LocalView, NdItem, NdRange, Object, Result};

use crate::support::{assert_fails, queue};

#[test]
fn a_load_and_a_store_under_one_guard_make_a_copy() -> Result<()> {
    let q = queue();
    let (from, to) = (
        Buffer::from_vec(Vec::from_iter(0..100u32)),
        Buffer::<u32>::zeroed(100)?,
    );
    let accessors = (from.read(), to.scatter(), Local::<u32>::new(64));
    q.parallel_for(
        NdRange::covering(100, 64),
        accessors,
        |item, (from, to, tile)| {
            let (i, me) = (item.global_id(), item.local_id());
            let is_inside = i < from.len();
            if is_inside {
                tile.set(me, from[i]);
            }
            item.barrier();
            if is_inside {
                to.set(i ^ 1, tile.get(me ^ 1));
            }
        },
    )?;
    assert_eq!(to.to_vec()?, from.to_vec()?);
    Ok(())
}

#[test]
fn all_see_what_a_leader_wrote() -> Result<()> {
    #[inline(never)]
    fn from_leader(item: NdItem, cell: LocalView<u32>, value: u32) -> u32 {
        let is_leader = item.local_id() == 0;
        if is_leader {
            cell.set(0, value);
        }
        item.barrier();
        if is_leader { value } else { cell.get(0) }
    }

    let q = queue();
    let data = Buffer::from_vec(Vec::from_iter(0..192u32));
    let firsts = Buffer::<u32>::zeroed(2)?;
    let accessors = (data.write(), firsts.scatter(), Local::<u32>::new(1));
    q.parallel_for(
        NdRange::new(192, 96),
        accessors,
        |item, (x, firsts, cell)| {
            let mut is_leader = false;
            if item.local_id() == 0 {
                is_leader = true;
                firsts.set(item.group_id(), *x + 1);
            }
            item.barrier();
            let first = if is_leader {
                *x + 1
            } else {
                firsts.get(item.group_id())
            };
            *x = 1000 * first + from_leader(item, cell, *x);
        },
    )?;
    assert_eq!(data.to_vec()?, [[1000; 96], [97_096; 96]].concat());
    Ok(())
}

#[test]
fn neighbours_meet_in_different_methods() -> Result<()> {
    #[falx::polymorphic]
    trait Step {
        fn apply(&self, item: NdItem, tile: LocalView<f32>) -> f32;
    }

    #[derive(Clone, Copy, DeviceCopy)]
    struct Root(f32);
    impl Step for Root {
        fn apply(&self, item: NdItem, tile: LocalView<f32>) -> f32 {
            tile.set(item.local_id(), self.0.sqrt());
            item.barrier();
            tile.get(item.local_id() + 1)
        }
    }

    #[derive(Clone, Copy, DeviceCopy)]
    struct Negation(f32);
    impl Step for Negation {
        fn apply(&self, item: NdItem, tile: LocalView<f32>) -> f32 {
            tile.set(item.local_id(), -self.0);
            item.barrier();
            2.0 * tile.get(item.local_id() - 1)
        }
    }

    let q = queue();
    let steps = Buffer::from_vec(
        [
            Object::<dyn Step>::new(Root(9.0)),
            Object::new(Negation(5.0)),
        ]
        .repeat(64),
    );
    let out = Buffer::<f32>::zeroed(128)?;
    let accessors = (steps.read(), out.write(), Local::<f32>::new(64));
    q.parallel_for(
        NdRange::new(128, 64),
        accessors,
        |item, (steps, out, tile)| {
            *out = steps[item.global_id()].apply(item, tile);
        },
    )?;
    assert_eq!(out.to_vec()?, [-5.0, 6.0].repeat(64));
    Ok(())
}

#[test]
fn an_item_that_returns_or_panics_is_not_waited_for() -> Result<()> {
    let q = queue();
    let launch = |faulty: usize, len: usize| {
        let out = Buffer::<usize>::zeroed(128)?;
        q.parallel_for(
            NdRange::new(128, 64),
            (out.write(), Local::<usize>::new(len)),
            move |item, (out, tile)| {
                let me = item.local_id();
                for round in 0..64 - me {
                    assert!(item.global_id() != faulty || round != 2, "round {round}");
                    tile.set(me, round + me);
                    item.barrier();
                    *out += tile.get(me.saturating_sub(1));
                    item.barrier();
                }
            },
        )?;
        out.to_vec()
    };
    let expected = |me: usize| (0..64 - me).map(|round| round + me.saturating_sub(1)).sum();
    assert_eq!(
        launch(usize::MAX, 64)?,
        Vec::<usize>::from_iter((0..128).map(|i| expected(i % 64)))
    );
    let error = assert_fails(launch(70, 64), ErrorKind::Panic, &["round 2", file!()]);
    assert_eq!(error.work_item(), Some(&[70][..]));
    assert_fails(
        launch(usize::MAX, 63),
        ErrorKind::Panic,
        &["len is 63", "index is 63", file!()],
    );
    Ok(())
}

#[test]
fn work_items_meet_from_different_places_while_others_end() -> Result<()> {
    fn mix(x: usize) -> usize {
        (x.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 29).wrapping_mul(0x85EB_CA6B)
            >> 20
    }

    let q = queue();
    // A GPU that gets this wrong does so in few groups.
    let groups = if q.device().kind() == falx::DeviceKind::Gpu {
        20_000
    } else {
        4
    };
    let wrong = Buffer::<usize>::zeroed(64 * groups)?;
    let accessors = (wrong.write(), Local::<usize>::new(128));
    q.parallel_for(
        NdRange::new(64 * groups, 64),
        accessors,
        |item, (wrong, slots)| {
            let (me, first) = (item.local_id(), item.group_id() * 64);
            let meetings = |of: usize| 1 + mix(first + of) % 40;
            for n in 0..meetings(me) {
                let (turn, other) = (n % 2 * 64, mix(64 * item.global_id() + n) % 64);
                macro_rules! places {
                ($($place:literal)+) => {
                    match mix((first + me) / 8 * 64 + n) % 6 {
                        $($place => {
                            slots.set(turn + me, n);
                            item.barrier();
                            if n < meetings(other) && slots.get(turn + other) != n {
                                *wrong += 1 + $place;
                            }
                        })+
                        _ => unreachable!(),
                    }
                };
            }
                places!(0 1 2 3 4 5);
            }
        },
    )?;
    assert_eq!(wrong.to_vec()?.iter().sum::<usize>(), 0);
    Ok(())
}

#[test]
fn barriers_and_shuffles_meet_in_a_recursive_function() -> Result<()> {
    /// Turns the tile by one place at each call.
    #[inline(never)]
    fn turn(item: NdItem, tile: LocalView<u32>, value: u32, depth: u32) -> u32 {
        if depth == 0 {
            return value;
        }
        tile.set(item.local_id(), value);
        item.barrier();
        let next = tile.get((item.local_id() + 1) % 64);
        item.barrier();
        let first = turn(item, tile, next, depth - 1);
        let own = item.sub_group().shuffle(first, item.sub_group().local_id());
        turn(item, tile, own ^ value, depth / 2).wrapping_mul(3)
    }
    fn expected(values: Vec<u32>, depth: u32) -> Vec<u32> {
        if depth == 0 {
            return values;
        }
        let mut next = values.clone();
        next.rotate_left(1);
        let mixed = expected(next, depth - 1).into_iter().zip(values);
        let last = expected(mixed.map(|(a, b)| a ^ b).collect(), depth / 2);
        last.into_iter().map(|it| it.wrapping_mul(3)).collect()
    }

    let q = queue();
    let (start, depth) = (Vec::from_iter(0..128u32), std::hint::black_box(4));
    let data = Buffer::from_vec(start.clone());
    let accessors = (data.write(), Local::<u32>::new(64));
    let launch = q.parallel_for(NdRange::new(128, 64), accessors, move |item, (x, tile)| {
        *x = turn(item, tile, *x, depth)
    });
    if q.device().id().starts_with("opencl") {
        assert_fails(launch, ErrorKind::KernelNotSupported, &["recursive"]);
        return Ok(());
    }
    launch?;
    let groups = start.chunks(64).flat_map(|it| expected(it.into(), depth));
    assert_eq!(data.to_vec()?, Vec::from_iter(groups));
    Ok(())
}

#[test]
fn a_work_item_that_fails_where_barriers_meet_in_a_recursive_function_goes_no_further() -> Result<()>
{
    #[inline(never)]
    fn descend(item: NdItem, depth: u32, bad: u32) -> u32 {
        assert!(depth != bad, "too deep");
        item.barrier();
        match depth {
            0 => 1,
            _ => descend(item, depth - 1, bad) ^ descend(item, depth / 2, bad) << 1,
        }
    }

    let q = queue();
    let marks = SharedMemory::new(q.device(), 64, 0u32)?;
    let (to, (depth, bad)) = (marks.ptr(), std::hint::black_box((4, 1)));
    let launch = q.parallel_for(NdRange::new(64, 64), (), move |item, ()| {
        let mark = descend(item, depth, bad) | 1;
        // SAFETY: each work-item has its own element, and the host waits.
        unsafe { to.set(item.global_id(), mark) };
    });
    match q.device().id().starts_with("opencl") {
        true => assert_fails(launch, ErrorKind::KernelNotSupported, &["recursive"]),
        false => assert_fails(launch?.wait(), ErrorKind::Panic, &["too deep"]),
    };
    assert_eq!(marks[..], [0; 64]);
    Ok(())
}

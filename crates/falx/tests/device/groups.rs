//! Nd-ranges and local memory, and what submission refuses of them.

use falx::{Buffer, DeviceKind, ErrorKind, Local, NdRange, Result};

use crate::support::{assert_fails, queue, queue_if};

#[test]
fn an_item_knows_its_place_in_every_dimension() -> Result<()> {
    let q = queue();
    let places = Buffer::<[[usize; 3]; 6], 3>::zeroed([4, 6, 10])?;
    q.parallel_for(
        NdRange::new([4, 6, 10], [2, 3, 2]),
        places.write(),
        |it, place| {
            *place = [
                it.global_id(),
                it.local_id(),
                it.group_id(),
                it.global_range(),
                it.local_range(),
                it.group_range(),
            ];
        },
    )?;
    for (i, place) in places.to_vec()?.into_iter().enumerate() {
        let [p, r, c] = [i / 60, i / 10 % 6, i % 10];
        assert_eq!(
            place,
            [
                [p, r, c],
                [p % 2, r % 3, c % 2],
                [p / 2, r / 3, c / 2],
                [4, 6, 10],
                [2, 3, 2],
                [2, 2, 5]
            ]
        );
    }
    Ok(())
}

#[test]
fn padded_writes_cover_a_shape_that_groups_do_not_divide() -> Result<()> {
    let q = queue();
    let from = Buffer::from_shape_vec([5, 7], Vec::from_iter(0..35u32))?;
    let to = Buffer::<u32, 2>::zeroed([7, 5])?;
    let transpose = |range: NdRange<[usize; 2]>| {
        let accessors = (from.read(), to.write_padded(), Local::<u32, 2>::new([4, 4]));
        q.parallel_for(range, accessors, |item, (from, to, tile)| {
            let ([r, c], [down, across]) = (item.local_id(), item.group_id());
            let (source, [rows, columns]) = ([across * 4 + r, down * 4 + c], from.shape());
            if source[0] < rows && source[1] < columns {
                tile.set([r, c], from[source]);
            }
            item.barrier();
            if let Some(to) = to {
                *to = tile.get([c, r]);
            }
        })
    };
    transpose(NdRange::covering([7, 5], [4, 4]))?;
    assert_eq!(
        to.to_vec()?,
        Vec::from_iter((0..35).map(|i| i % 5 * 7 + i / 5))
    );
    assert_fails(
        transpose(NdRange::new([4, 12], [4, 4])),
        ErrorKind::InvalidRange,
        &["[4, 12]", "[7, 5]"],
    );
    Ok(())
}

#[test]
fn local_arrays_are_aligned_and_apart() -> Result<()> {
    #[derive(Clone, Copy, falx::Pod, falx::Zeroable)]
    #[bytemuck(crate = "falx::bytemuck")]
    #[repr(C, align(16))]
    struct Vector([u32; 4]);

    let q = queue();
    let out = Buffer::from_vec(Vec::from_iter(0..12u32));
    let locals = (
        Local::<u32>::new(1),
        Local::<u8>::new(0),
        Local::<Vector>::new(4),
        Local::<[u8; 3]>::new(4),
    );
    q.parallel_for(
        NdRange::new(12, 4),
        (out.write(), locals),
        |item, (x, (one, none, wide, odd))| {
            let me = item.local_id();
            wide.set(me, Vector([*x; 4]));
            odd.set(me, [*x as u8; 3]);
            if me == 0 {
                one.set(0, 1000 + none.len() as u32);
            }
            item.barrier();
            *x =
                one.get(0) + wide.get(3 - me).0.iter().sum::<u32>() + u32::from(odd.get(3 - me)[2]);
        },
    )?;
    assert_eq!(
        out.to_vec()?,
        Vec::from_iter((0..12).map(|i| 1000 + 5 * (i ^ 3)))
    );
    Ok(())
}

#[test]
fn groups_and_local_memory_work_up_to_their_limits_and_are_refused_beyond() -> Result<()> {
    let q = queue();
    let limits = q.device().limits();
    let out = Buffer::from_vec(vec![0u8]);
    let launch = |global: usize, local: usize, bytes: usize| {
        q.parallel_for(
            NdRange::new(global, local),
            (out.scatter(), Local::<u8>::new(bytes)),
            |item, (out, local)| {
                if item.local_id() + 1 == item.local_range() {
                    local.set(local.len() - 1, 7);
                }
                item.barrier();
                if item.global_id() == 0 {
                    out.set(0, local.get(local.len() - 1));
                }
            },
        )
    };
    let (items, bytes) = (limits.group_size, limits.local_memory);
    assert_fails(launch(100, 16, 1), ErrorKind::InvalidRange, &["100", "16"]);
    assert_fails(launch(100, 0, 1), ErrorKind::InvalidRange, &["100", " 0"]);
    let numbers = [items + 1, items, bytes + 1, bytes].map(|it| it.to_string());
    assert_fails(
        launch(items + 1, items + 1, 1),
        ErrorKind::LimitExceeded,
        &[&numbers[0], &numbers[1]],
    );
    assert_fails(
        launch(1, 1, bytes + 1),
        ErrorKind::LimitExceeded,
        &[&numbers[2], &numbers[3]],
    );
    assert_fails(
        launch(1, 1, usize::MAX),
        ErrorKind::LimitExceeded,
        &[&numbers[3]],
    );
    launch(0, 8, 1)?;
    assert_eq!(out.to_vec()?, [0]);
    launch(2 * items, items, bytes)?;
    assert_eq!(out.to_vec()?, [7]);
    Ok(())
}

#[test]
fn every_row_of_groups_runs_beyond_one_grid() -> Result<()> {
    let q = queue();
    let rows = 2 * 70_000;
    let out = Buffer::<usize>::zeroed(rows)?;
    q.parallel_for(NdRange::new([rows, 1], [2, 1]), out.write(), |item, x| {
        *x += 2 * item.group_id()[0] + item.local_id()[0];
    })?;
    assert_eq!(out.to_vec()?, Vec::from_iter(0..rows));
    Ok(())
}

#[test]
fn sim_reports_races_and_unwritten_reads_in_local_memory() -> Result<()> {
    let Some(q) = queue_if("sim", |q| q.device().kind() == DeviceKind::Simulator) else {
        return Ok(());
    };
    let launch = |barriers: [bool; 2], reach: usize| {
        let kernel = q.parallel_for(
            NdRange::new(8, 4),
            Local::<u32>::new(5),
            move |item, tile| {
                let me = item.local_id();
                tile.set(me, 1);
                item.barrier();
                tile.set(me, 2);
                barriers[0].then(|| item.barrier());
                let next = tile.get((me + 1) % reach);
                barriers[1].then(|| item.barrier());
                tile.set(me, next);
            },
        );
        kernel?.wait()
    };
    launch([true, true], 4)?;
    for barriers in [[false, true], [true, false]] {
        assert_fails(
            launch(barriers, 4),
            ErrorKind::DataRace,
            &["read", "wrote", "barrier", file!()],
        );
    }
    let error = assert_fails(
        launch([true, true], 5),
        ErrorKind::UnwrittenRead,
        &[file!()],
    );
    assert_eq!(error.work_item().unwrap()[0] % 4, 3);
    Ok(())
}

//! Devices that are too small for the program's data.

use falx::{Buffer, Device, DeviceKind, ErrorKind, Queue, Resident, Result, Simulator};

use crate::children::run_in_child;
use crate::support::{assert_fails, discrete_queue, gate, is_compiled, needs_sim};
use crate::{SIDE, diffuse};

fn small(memory: usize) -> Result<Queue> {
    needs_sim();
    Queue::on(&Simulator::new().memory(memory).build())
}

fn increment(q: &Queue, x: &Buffer<u8>) -> Result<falx::Event> {
    q.parallel_for(x.len(), x.write(), |_, x| *x += 1)
}

#[test]
fn a_grid_of_several_times_the_limit_is_streamed() {
    if discrete_queue().is_none() {
        return;
    }
    run_in_child(
        "limit",
        |it| _ = it.env("FALX_MEMORY", " 96 kib "),
        || {
            let q = Queue::new()?;
            let [grid, _] = diffuse(&q, 600, 3)?;
            assert!((1..=96 << 10).contains(&q.device().memory_taken()));
            let (total, expected) = (
                Buffer::from_vec(vec![0]),
                grid.to_vec()?.iter().map(|it| *it as u64).sum(),
            );
            q.parallel_for(
                [600, SIDE],
                (grid.read().own(), total.sum()),
                |at, (grid, total)| *total += grid[at] as u64,
            )?;
            assert_eq!(total.to_vec()?, [expected]);
            Ok(())
        },
    );
}

#[test]
fn a_limit_that_cannot_be_read_is_an_error() {
    run_in_child(
        "typo",
        |it| _ = it.env("FALX_MEMORY", "4 gigs"),
        || {
            assert_fails(
                Queue::new(),
                ErrorKind::InvalidUse,
                &["FALX_MEMORY: `4 gigs`", "4GiB"],
            );
            Ok(())
        },
    );
}

#[test]
fn one_column_is_streamed_if_its_padded_rows_do_not_fit() -> Result<()> {
    let (q, grid) = (small(64 << 10)?, Buffer::<u32, 2>::zeroed([400, 256])?);
    let [first, last] = [0..1, 255..256].map(|it| grid.sub_buffer([0..400, it]).unwrap());
    q.fill(&first, 5)?;
    q.parallel_for([400, 1], first.write(), |[row, _], it| *it += row as u32)?;
    q.copy(&first, &last)?;
    assert_eq!(last.to_vec()?, Vec::from_iter(5..405));
    Ok(())
}

#[test]
fn streaming_copies_each_byte_once_each_way() -> Result<()> {
    let (q, x, y) = (
        small(16 << 10)?,
        Buffer::from_vec(vec![3u8; 100_000]),
        Buffer::<u8>::zeroed(100_000)?,
    );
    q.parallel_for(
        100_000,
        (x.read().own(), y.write().discard()),
        |i, (x, y)| *y = x[i] + i as u8 % 2,
    )?;
    assert!(y.to_vec()?.chunks(2).all(|it| it == [3, 4]));
    assert_eq!([x.bytes_copied(), y.bytes_copied()], [100_000; 2]);
    Ok(())
}

#[test]
fn a_device_holds_only_the_part_that_it_uses() -> Result<()> {
    let (q, grid) = (small(64 << 10)?, Buffer::<u32, 2>::zeroed([100, 10_000])?);
    q.single_task(grid.write().range([0..100, 640..704]), |mut column| {
        column[[99, 63]] = 7
    })?
    .wait()?;
    assert_eq!(q.device().memory_taken(), 100 * 256);
    assert_eq!(grid.to_vec()?[99 * 10_000 + 703], 7);
    Ok(())
}

#[test]
fn the_buffer_that_was_used_longest_ago_is_evicted_and_loses_nothing() -> Result<()> {
    let q = small(2500)?;
    let [a, b, c] = [(); 3].map(|()| Buffer::from_vec(vec![1u8; 1000]));
    for buffer in [&a, &b, &a, &c, &a] {
        increment(&q, buffer)?.wait()?;
    }
    assert_eq!([&a, &b, &c].map(Buffer::bytes_copied), [1000, 2000, 1000]);
    assert_eq!(
        [a.into_vec()?, b.into_vec()?, c.into_vec()?],
        [4, 2, 2].map(|it| vec![it; 1000])
    );
    Ok(())
}

#[test]
fn a_command_whose_own_data_does_not_fit_is_refused_and_changes_nothing() -> Result<()> {
    let (q, kept, table) = (
        small(2000)?,
        Buffer::from_vec(vec![1u8; 1500]),
        Buffer::from_vec(vec![1u8; 3000]),
    );
    increment(&q, &kept)?;
    let refused = q.parallel_for(1500, (table.read(), kept.write()), |i, (table, x)| {
        *x += table[i]
    });
    assert_fails(
        refused,
        ErrorKind::OutOfMemory,
        &["smallest piece needs 3256 bytes", "2000", "`own()`"],
    );
    let refused = q.single_task((table.read().range(..1500), kept.write()), |(_, x)| {
        x.fill(0)
    });
    assert_fails(
        refused,
        ErrorKind::OutOfMemory,
        &["does not fit", "1500 bytes"],
    );
    assert_eq!(kept.to_vec()?, [2; 1500]);
    Ok(())
}

#[test]
fn a_submission_waits_for_the_commands_that_fill_the_device() -> Result<()> {
    let (q, a, b) = (small(1500)?, Buffer::zeroed(1000)?, Buffer::zeroed(1000)?);
    let (open, closed) = gate(&q)?;
    let first = q.with(&closed).fill(&a, 5)?;
    std::thread::scope(|scope| {
        let second = scope.spawn(|| increment(&q, &b).map(|_| first.is_complete()));
        drop(open);
        assert!(second.join().unwrap()?);
        assert_eq!([a.to_vec()?, b.to_vec()?], [[5; 1000], [1; 1000]]);
        Ok(())
    })
}

#[test]
fn a_wait_for_room_that_could_never_end_is_an_error() -> Result<()> {
    let (q, a, b) = (small(1500)?, Buffer::zeroed(1400)?, Buffer::zeroed(1000)?);
    let held = a.host_read()?;
    increment(&q, &a)?;
    assert_fails(
        increment(&q, &b),
        ErrorKind::OutOfMemory,
        &["fill the device", "own host access"],
    );
    drop(held);
    increment(&q, &b)?;
    assert_eq!((a.to_vec()?[0], b.to_vec()?[0]), (1, 1));

    // Here the first pieces have gone ahead, so the error is the launch's failure.
    let large = Buffer::zeroed(5000)?;
    let held = large.host_read()?;
    let event = increment(&q, &large)?;
    drop(held);
    assert_fails(
        event.wait(),
        ErrorKind::OutOfMemory,
        &["could not run all its pieces"],
    );
    assert_fails(
        large.to_vec(),
        ErrorKind::OutOfMemory,
        &["could not run all its pieces"],
    );
    Ok(())
}

#[test]
fn a_recording_keeps_its_buffers_on_the_device() -> Result<()> {
    let (q, a, b) = (small(1500)?, Buffer::zeroed(1000)?, Buffer::zeroed(1000)?);
    let recording =
        q.record(|q| increment(q, &a.sub_buffer(..600)?).and(increment(q, &a.sub_buffer(300..)?)))?;
    q.replay(&recording)?;
    assert_fails(
        q.single_task(b.write(), |_| ()),
        ErrorKind::OutOfMemory,
        &["500 of its 1500"],
    );
    increment(&q, &b)?;
    q.replay(&recording)?;
    assert_eq!(
        (a.to_vec()?[299..=300].to_vec(), b.to_vec()?[999]),
        (vec![2, 4], 1)
    );
    Ok(())
}

#[test]
fn eviction_leaves_a_slice_alone_once_its_scope_has_ended() -> Result<()> {
    let (q, mut data) = (small(1500)?, vec![0u8; 1000]);
    let mut left = None;
    let failed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        Buffer::scope(&mut data, |data| -> Result<()> {
            increment(&q, left.insert(data.clone()))?.wait()?;
            std::panic::resume_unwind(Box::new(()))
        })
    }));
    data.fill(9);
    increment(&q, &Buffer::zeroed(1000)?)?.wait()?;
    assert!(failed.is_err() && left.is_some() && data == [9; 1000]);
    Ok(())
}

#[test]
fn buffers_give_way_to_a_resident_and_to_device_memory() -> Result<()> {
    if !is_compiled() {
        falx_testing::skip_the_rest("a `cargo falx` build");
    }
    let (q, buffer) = (small(64 << 20)?, Buffer::<u8>::zeroed(50 << 20)?);
    q.fill(&buffer, 3)?.wait()?;
    let (value, last) = (Resident::new(vec![2u8; 20 << 20]), Buffer::zeroed(1)?);
    q.single_task((value.read(), last.write()), |(value, last)| {
        last[0] = value[value.len() - 1]
    })?;
    assert_eq!((last.to_vec()?[0], buffer.host_read()?[12345]), (2, 3));
    q.fill(&buffer, 4)?.wait()?;
    let _memory = falx::usm::DeviceMemory::<u8>::new(q.device(), 40 << 20, 0)?;
    assert_eq!(buffer.host_read()?[12345], 4);
    Ok(())
}

#[test]
fn buffers_give_way_to_a_parallel_iterator() -> Result<()> {
    use falx::prelude::*;
    if !is_compiled() {
        falx_testing::skip_the_rest("a `cargo falx` build");
    }
    let (q, buffer) = (small(64 << 20)?, Buffer::<u8>::zeroed(60 << 20)?);
    q.fill(&buffer, 3)?.wait()?;
    let numbers: Vec<u64> =
        q.install(|| (0..1u64 << 20).into_par_iter().map(|it| it + 1).collect());
    assert!(numbers.into_iter().eq(1..=1 << 20));
    assert_eq!(buffer.host_read()?[12345], 3);
    Ok(())
}

#[test]
fn a_mappers_blocks_are_found_after_they_have_been_evicted() -> Result<()> {
    let (q, mapper) = (small(64 << 20)?, falx::PointerMapper::new());
    let cell = mapper.alloc::<u32>(1)?;
    for _ in 0..3 {
        q.single_task(mapper.scatter(), move |heap| {
            heap.set(cell, heap.get(cell) + 1)
        })?;
        let other = Buffer::<u8>::zeroed(64 << 20)?;
        q.single_task(other.write().discard(), |_| ())?.wait()?;
        // This takes the memory that the blocks had.
        q.fill(&Buffer::<u8>::zeroed(1 << 20)?, 9)?;
    }
    let sum = Buffer::zeroed(1)?;
    q.single_task((mapper.read(), sum.write()), move |(heap, sum)| {
        sum[0] = heap[cell]
    })?;
    assert_eq!(sum.to_vec()?, [3]);
    Ok(())
}

#[test]
fn cpu_has_no_limit() -> Result<()> {
    let cpu = Device::named("cpu")?;
    cpu.limit_memory(1)?;
    assert_eq!(Buffer::filled(&Queue::on(&cpu)?, 3, 1u8)?.to_vec()?, [1; 3]);
    assert_eq!((cpu.kind(), cpu.memory_taken()), (DeviceKind::Cpu, 0));
    Ok(())
}

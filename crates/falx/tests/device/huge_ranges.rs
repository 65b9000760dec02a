//! Ranges that do not fit a GPU's grid or a 32-bit index.

use falx::{Buffer, DeviceKind, Queue};

use crate::support::{queue, queue_if};

/// Never zero, and different for work-items whose index was cut to 16 or 32 bits.
fn mark(index: usize) -> u8 {
    (index % 127) as u8 + 1
}

/// Asserts that each byte has had its mark added exactly once. They may be too many to copy back.
fn assert_marked(q: &Queue, bytes: &Buffer<u8>) -> falx::Result<()> {
    const LANES: usize = 1 << 16;
    let right = Buffer::<usize>::zeroed(LANES)?;
    q.parallel_for(
        LANES,
        (bytes.read(), right.write()),
        |lane, (bytes, right)| {
            let share = bytes.len().div_ceil(LANES);
            let indices = lane * share..bytes.len().min((lane + 1) * share);
            *right = indices.filter(|&i| bytes[i] == mark(i)).count();
        },
    )?;
    assert_eq!(right.to_vec()?.iter().sum::<usize>(), bytes.len());
    Ok(())
}

fn run_volume(q: &Queue, [planes, rows, columns]: [usize; 3]) -> falx::Result<()> {
    let flat = Buffer::zeroed(planes * rows * columns)?;
    q.parallel_for(
        [planes * rows, columns],
        flat.write(),
        move |[y, x], byte| *byte += mark(y * columns + x),
    )?;
    assert_marked(q, &flat)?;

    let solid = Buffer::zeroed(flat.len())?;
    q.parallel_for(
        [planes, rows, columns],
        solid.write(),
        move |[z, y, x], byte| *byte += mark((z * rows + y) * columns + x),
    )?;
    assert_marked(q, &solid)
}

fn fast_queue() -> Option<Queue> {
    let wanted = std::env::var_os("FALX_LONG_TESTS").is_some();
    queue_if("a GPU, or FALX_LONG_TESTS", |q| {
        wanted || q.device().kind() == DeviceKind::Gpu
    })
}

#[test]
fn every_item_of_more_than_65535_rows_runs_once() -> falx::Result<()> {
    run_volume(&queue(), [70_001, 1, 3])?;
    run_volume(&queue(), [2, 70_001, 1])
}

#[test]
fn every_item_of_more_than_65535_rows_of_groups_runs_once() -> falx::Result<()> {
    let Some(q) = fast_queue() else { return Ok(()) };
    // No group has more than 1024 rows.
    run_volume(&q, [65_537 * 1024, 1, 1])?;
    run_volume(&q, [1, 65_537 * 1024, 2])
}

#[test]
fn every_item_beyond_32_bits_runs_once() -> falx::Result<()> {
    let Some(q) = fast_queue() else { return Ok(()) };
    let bytes = Buffer::<u8>::zeroed((1 << 32) + 1001)?;
    q.parallel_for(bytes.len(), bytes.write(), |i, byte| *byte += mark(i))?;
    // Each work-item takes only its own byte, since a driver may have no allocation that holds them all.
    let right = Buffer::<usize>::zeroed(1)?;
    q.parallel_for(
        bytes.len(),
        (bytes.write(), right.sum()),
        |i, (byte, right)| *right += usize::from(*byte == mark(i)),
    )?;
    assert_eq!(right.to_vec()?, [bytes.len()]);
    Ok(())
}

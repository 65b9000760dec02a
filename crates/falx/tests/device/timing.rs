//! The timing of an operation of several kernels runs from the first one's start to the last one's end.

use falx::{Buffer, DeviceKind, Event, Queue, Result, algorithms};

#[test]
fn the_timing_of_a_reduction_covers_all_its_kernels() -> Result<()> {
    let q = Queue::builder().timed().build()?;
    let (data, total) = (Buffer::from_vec(vec![1u32; 1000]), Buffer::zeroed(1)?);
    // This holds back only the last kernel, and the fill waits only for the first.
    let held = total.host_write()?;
    let reduction = q.parallel_for(1000, (data.read(), total.sum()), |i, (data, total)| {
        *total += data[i]
    })?;
    let between = q.fill(&data, 0)?.timing()?;
    drop(held);
    let timing = reduction.timing()?;
    assert!(timing.submitted <= timing.started && timing.started <= between.started);
    assert!(between.started <= timing.finished);
    assert_eq!(total.to_vec()?, [1000]);
    Ok(())
}

/// Checks that the timing covers nearly all that lies between the end of the command before
/// `operation` and its own end.
fn assert_covers(operation: impl Fn(&Queue, &Buffer<u32>) -> Result<Event>) -> Result<()> {
    let q = Queue::builder().timed().in_order().build()?;
    // Each kernel has to take far longer than the gap before the first.
    let len = match q.device().kind() {
        DeviceKind::Simulator => 600,
        DeviceKind::Cpu => 20_000,
        DeviceKind::Gpu => 1 << 24,
        _ => 1 << 21,
    };
    let data = Buffer::from_fn(len, |i| (i as u32).wrapping_mul(0x9e37_79b9))?;
    // Whatever delays the first kernel counts against the timing, so one good try is enough.
    let mut shares = Vec::new();
    while shares.last().is_none_or(|&share| share < 0.8) {
        assert!(shares.len() < 20, "the timing covered only {shares:?}");
        let held = data.host_write()?;
        let before = q.single_task(data.read(), |_| {})?;
        let event = operation(&q, &data)?;
        drop(held);
        let (timing, before) = (event.timing()?, before.timing()?);
        shares.push((timing.duration()).div_duration_f64(timing.finished - before.finished));
    }
    Ok(())
}

/// The identity, at a price.
fn slowly(x: u32) -> u32 {
    (0..100).fold(x, |x, _| std::hint::black_box(x))
}

#[test]
fn the_timing_of_an_algorithm_covers_all_its_kernels() -> Result<()> {
    assert_covers(algorithms::sort)?;
    assert_covers(|q, data| algorithms::sort_by_key(q, data, |&x| slowly(x) as u8))?;
    assert_covers(|q, data| algorithms::sort_by(q, data, u32::cmp))?;
    assert_covers(|q, data| algorithms::inclusive_scan(q, data, |a, b| slowly(a).max(b)))
}

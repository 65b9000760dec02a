//! A resident takes part in the task graph as a whole buffer does.

use std::sync::mpsc;
use std::time::Duration;

use falx::{ErrorKind, Resident, Result};

use crate::children::{is_child, run_in_child};
use crate::common::{another_queue, ask, is_mirrored};
use crate::support::{assert_fails, gate, queue};

fn total(q: &falx::Queue, numbers: &Resident<Vec<u64>>) -> Result<u64> {
    Ok(ask(q, numbers, 1, |numbers, _| numbers.iter().sum())?[0])
}

fn double(q: &falx::Queue, numbers: &Resident<Vec<u64>>, len: usize) -> Result<falx::Event> {
    q.parallel_for(len, numbers.write(), |_, number| *number *= 2)
}

#[test]
fn commands_keep_their_order_across_queues_devices_and_the_host() -> Result<()> {
    let (q, other, numbers) = (queue(), another_queue(), Resident::new(vec![1u64, 2]));
    for _ in 0..3 {
        double(&q, &numbers, 2)?;
        other.single_task(numbers.write(), |numbers| numbers[0] += 1)?;
        q.host_task(numbers.write(), |numbers| numbers.swap(0, 1))?;
        double(&other, &numbers, 2)?;
    }
    assert_eq!((total(&q, &numbers)?, total(&other, &numbers)?), (234, 234));
    assert_eq!(numbers.into_inner()?, [136, 98]);
    Ok(())
}

#[test]
fn data_moves_only_when_it_is_stale() {
    // Another test's value may share its pages, and then pays for their copies.
    run_in_child("alone", |_| (), count_copies);
}

fn count_copies() -> Result<()> {
    let (q, numbers) = (queue(), Resident::new(vec![1u64; 1 << 17]));
    let mut last = 0;
    let mut assert_copies = |copies: bool| {
        let bytes = numbers.bytes_copied() - std::mem::replace(&mut last, numbers.bytes_copied());
        match copies && is_mirrored(&q) {
            true => assert!(bytes >= 1 << 20, "{bytes}"),
            false => assert_eq!(bytes, 0),
        }
    };
    total(&q, &numbers)?;
    assert_copies(true);
    drop(numbers.host_read()?);
    total(&q, &numbers)?;
    assert_copies(false);
    double(&q, &numbers, 1 << 17)?.wait()?;
    assert_copies(true);
    double(&q, &numbers, 1 << 17)?;
    assert_eq!(total(&q, &numbers)?, 4 << 17);
    assert_copies(false);
    assert_eq!(numbers.host_read()?[5], 4);
    assert_copies(true);
    drop(numbers.host_read()?);
    total(&q, &numbers)?;
    assert_copies(false);
    numbers.host_write()?.fill(3);
    assert_eq!(total(&q, &numbers)?, 3 << 17);
    assert_copies(true);
    Ok(())
}

#[test]
fn readers_overlap() -> Result<()> {
    let (q, numbers) = (queue(), Resident::new(vec![1u64, 2]));
    let (open, closed) = mpsc::channel::<()>();
    q.host_task(numbers.read(), move |_| _ = closed.recv())?;
    let guard = numbers.host_read()?;
    assert_eq!(total(&q, &numbers)?, 3);
    drop((guard, open));
    q.wait()
}

#[test]
fn a_guard_holds_back_writers_and_waiting_for_them_is_an_error() -> Result<()> {
    let (q, numbers) = (queue(), Resident::new(vec![1u64, 2]));
    let mut guard = numbers.host_write()?;
    let event = double(&q, &numbers, 3)?;
    std::thread::sleep(Duration::from_millis(20));
    guard.push(3);
    assert_fails(event.wait(), ErrorKind::Deadlock, &["host access"]);
    assert_fails(numbers.host_read(), ErrorKind::Deadlock, &[]);
    drop(guard);
    assert_eq!(numbers.into_inner()?, [2, 4, 6]);
    Ok(())
}

#[test]
fn work_completes_after_its_resident_is_dropped() -> Result<()> {
    let (q, numbers) = (queue(), Resident::new(vec![1u64, 2]));
    let ((open, gate), (sender, receiver)) = (gate(&q)?, mpsc::channel());
    q.with(&gate)
        .parallel_for(2, numbers.write(), |i, number| *number += i as u64)?;
    q.host_task(numbers.read(), move |numbers| {
        _ = sender.send(numbers.clone())
    })?;
    drop((numbers, open));
    q.wait()?;
    assert_eq!(receiver.recv().unwrap(), [1, 3]);
    Ok(())
}

#[test]
fn many_threads_submit_at_once() -> Result<()> {
    let shared = Resident::new(vec![1u64; 4]);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let (q, own) = (queue(), Resident::new(vec![1u64; 4]));
                for round in 1..=10 {
                    double(&q, &shared, 4).and(double(&q, &own, 4)).unwrap();
                    assert_eq!(*own.host_read().unwrap(), [1 << round; 4]);
                }
            });
        }
    });
    assert_eq!(shared.into_inner()?, [1 << 40; 4]);
    Ok(())
}

#[test]
fn the_value_is_given_back_only_by_its_last_handle() -> Result<()> {
    let text = Resident::new(String::from("kept"));
    assert_fails(text.clone().into_inner(), ErrorKind::InvalidUse, &["clone"]);
    assert_eq!(text.into_inner()?, "kept");
    Ok(())
}

#[test]
fn a_launch_that_does_not_fit_its_vector_is_refused_and_loses_nothing() -> Result<()> {
    let (q, numbers) = (queue(), Resident::new(vec![1u64, 2]));
    assert_fails(
        double(&q, &numbers, 3),
        ErrorKind::InvalidRange,
        &["3 work-items", "2 elements"],
    );
    let beyond = q.parallel_for(2, numbers.write().range(1..3), |_, _| ());
    assert_fails(beyond, ErrorKind::InvalidRange, &["1..3"]);
    let twice = q.single_task((numbers.read(), numbers.write()), |_| ());
    assert_fails(twice, ErrorKind::OverlappingAccess, &["resident"]);

    // Here the length is not known until the launch's turn.
    let (open, gate) = gate(&q)?;
    q.with(&gate)
        .single_task(numbers.write(), |numbers| numbers.push(3))?;
    let (fitting, short) = (double(&q, &numbers, 3)?, double(&q, &numbers, 2)?);
    drop(open);
    fitting.wait()?;
    assert_fails(
        short.wait(),
        ErrorKind::InvalidRange,
        &["2 work-items", "3 elements"],
    );
    assert_eq!(numbers.into_inner()?, [2, 4, 6]);
    Ok(())
}

#[test]
fn a_recording_refuses_a_resident() {
    let numbers = Resident::new(vec![1u64]);
    let recording = queue().record(|q| double(q, &numbers, 1).map(drop));
    assert_fails(recording, ErrorKind::InvalidUse, &["resident"]);
}

#[test]
fn the_timeline_shows_the_trace_the_copy_and_the_way_home() {
    let file = tempfile::NamedTempFile::new().unwrap();
    run_in_child(
        "traced",
        |it| _ = it.env("FALX_TRACE", file.path()),
        || {
            let numbers = Resident::new(vec![1u64]);
            double(&queue(), &numbers, 1)?;
            numbers.into_inner().map(drop)
        },
    );
    if !is_child() {
        let text = std::fs::read_to_string(file.path()).unwrap();
        serde_json::from_str::<serde_json::Value>(&text).unwrap();
        for phase in ["trace for the", "upload for the", "way home for the"] {
            assert_eq!(
                text.contains(phase),
                is_mirrored(&queue()),
                "{phase}: {text}"
            );
        }
    }
}

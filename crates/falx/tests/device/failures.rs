//! Where a failure goes, and where it does not.

use std::sync::mpsc;

use falx::options::Name;
use falx::{Buffer, ErrorKind, Event, Queue, Result};

use crate::ordering::append;
use crate::support::{assert_fails, gate, queue};

/// Reads `input`, and fails in the last work-item after writing the others.
pub fn fail(q: &Queue, input: &Buffer<u64>, output: &Buffer<u64>) -> Result<Event> {
    let last = output.len() - 1;
    q.with(Name("doomed")).parallel_for(
        output.len(),
        (input.read(), output.write()),
        move |i, (input, x)| {
            *x = input[if i == last { 77 } else { 0 }];
        },
    )
}

#[test]
fn a_panic_names_its_kernel_its_place_and_its_work_item() -> Result<()> {
    let q = queue();
    let output = Buffer::zeroed(300)?;
    let event = fail(&q, &Buffer::zeroed(1)?, &output)?;
    let words = [
        "work-item 299",
        "`doomed`",
        file!(),
        "the len is 1 but the index is 77",
    ];
    assert_eq!(
        assert_fails(event.wait(), ErrorKind::Panic, &words).work_item(),
        Some(&[299][..])
    );
    assert_fails(event.wait(), ErrorKind::Panic, &words);
    assert_fails(output.to_vec(), ErrorKind::Panic, &words);
    let grid = q.parallel_for([5, 7], (), |id, ()| assert!(id != [3, 4]))?;
    assert_eq!(grid.wait().unwrap_err().work_item(), Some(&[3, 4][..]));
    Ok(())
}

#[test]
fn failure_follows_data_and_events_but_not_order() -> Result<()> {
    // With the gate, every command is submitted before the failure. Without it, after.
    for early in [true, false] {
        let q = Queue::builder().in_order().build()?;
        let [input, failed, copied, by_event, read] =
            [1, 2, 3, 4, 5].map(|n| Buffer::from_vec(vec![n]));
        let (open, _) = gate(&q)?;
        let event = fail(&q, &input, &failed)?;
        let open = early.then_some(open);
        if !early {
            event.wait().unwrap_err();
        }
        let add = |after: &[Event], from: &Buffer<u64>, to: &Buffer<u64>| {
            q.with(after)
                .single_task((from.read(), to.write()), |(from, to)| {
                    to[0] += from[0] + 100
                })
        };
        let skipped = [
            add(&[], &failed, &read)?,
            append(&q, &read, 1)?,
            add(&[event], &input, &by_event)?,
            q.copy(&read, &copied)?,
            q.host_task(failed.read(), |_| unreachable!())?,
        ];
        let only_ordered = append(&q, &input, 9)?;
        drop(open);
        for event in skipped {
            assert_fails(event.wait(), ErrorKind::Panic, &["`doomed`"]);
        }
        only_ordered.wait()?;
        assert_eq!(input.to_vec()?, [19]);
        assert_fails(copied.to_vec(), ErrorKind::Panic, &["`doomed`"]);
        for (buffer, old) in [(by_event, 4), (read, 5)] {
            assert_fails(buffer.to_vec(), ErrorKind::Panic, &["`doomed`"]);
            assert_eq!(buffer.recover()?, [old]);
        }
    }
    Ok(())
}

#[test]
fn a_long_chain_after_a_failure_never_runs() -> Result<()> {
    let q = Queue::builder().on_failure(drop).build()?;
    let (input, cell) = (Buffer::zeroed(1)?, Buffer::from_vec(vec![5]));
    fail(&q, &input, &cell)?;
    for _ in 0..2000 {
        append(&q, &cell, 1)?;
        fail(&q, &input, &Buffer::zeroed(1)?)?;
    }
    assert_fails(q.wait(), ErrorKind::Panic, &[]);
    assert_eq!(cell.recover()?, [5]);
    Ok(())
}

#[test]
fn failed_elements_stay_failed_until_they_are_replaced() -> Result<()> {
    let q = queue();
    let buffer = Buffer::from_vec(vec![1; 5]);
    let part = |k| buffer.sub_buffer(k..=k);
    fail(&q, &Buffer::zeroed(1)?, &buffer.sub_buffer(1..4)?)?;
    assert_fails(buffer.host_write(), ErrorKind::Panic, &[]);
    assert_eq!(part(4)?.to_vec()?, [1]);
    q.fill(&part(1)?, 2)?;
    q.copy(&part(0)?, &part(2)?)?;
    assert_fails(buffer.to_vec(), ErrorKind::Panic, &[]);
    q.host_task(part(3)?.write().discard(), |part| part[0] = 4)?;
    assert_eq!(buffer.to_vec()?, [1, 2, 1, 4, 1]);
    q.wait()
}

#[test]
fn each_failure_is_returned_or_handled_once() -> Result<()> {
    let (sender, handled) = mpsc::channel();
    let handler = move |error: falx::Error| sender.send(error.to_string()).unwrap();
    let q = Queue::builder().in_order().on_failure(handler).build()?;
    let task = |n: usize| q.host_task((), move |()| panic!("number {n}."));

    task(0)?.wait().unwrap_err();
    let first = task(1)?;
    q.with(first).host_task((), |()| {})?;
    task(2)?;
    assert_fails(q.wait(), ErrorKind::Panic, &["number 1."]);
    assert!(handled.try_recv().unwrap().contains("number 2."));
    q.wait()?;

    (3..103).try_for_each(|n| task(n).map(drop))?;
    drop(q);
    let handled = Vec::from_iter(handled);
    assert_eq!(handled.len(), 100);
    assert!((3..103).all(|n| {
        handled
            .iter()
            .any(|text| text.contains(&format!("number {n}.")))
    }));
    Ok(())
}

#[test]
fn a_queue_reports_a_command_that_an_old_failure_stopped() -> Result<()> {
    let q = queue();
    let buffer = Buffer::zeroed(1)?;
    fail(&q, &Buffer::zeroed(1)?, &buffer)?;
    assert_fails(q.wait(), ErrorKind::Panic, &[]);
    append(&q, &buffer, 1)?;
    assert_fails(q.wait(), ErrorKind::Panic, &["`doomed`"]);
    q.wait()
}

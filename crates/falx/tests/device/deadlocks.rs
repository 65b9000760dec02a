//! Every wait ends: with success if it can, and with `Deadlock` if it never could.

use std::sync::{Arc, Barrier, mpsc};
use std::time::Duration;
use std::{mem, thread};

use falx::{Buffer, DeviceKind, ErrorKind, Queue, Result};

use crate::callbacks::{PATIENCE, call_when_woken};
use crate::children::run_in_child;
use crate::ordering::append;
use crate::support::{assert_fails, is_compiled, queue, queue_if};

/// Runs a test on a thread of its own, and fails if that hangs.
fn in_time(test: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(test()));
    receiver.recv_timeout(PATIENCE).expect("the test ends")
}

/// Holds a command behind a forgotten accessor. The command would make these tests' process fail
/// at its end, so the buffer is a scope's, which releases the accessor.
fn with_scoped(body: impl FnOnce(&Buffer<u64>) -> Result<()> + Send + 'static) -> Result<()> {
    in_time(|| Buffer::scope(&mut [0], body))
}

#[test]
fn a_wait_behind_an_accessor_that_a_thread_forgot_is_an_error() -> Result<()> {
    with_scoped(|buffer| {
        let q = queue();
        thread::scope(|scope| _ = scope.spawn(|| mem::forget(buffer.host_write())));
        let event = append(&q, buffer, 1)?;
        let words = ["host access", file!(), "forgot"];
        assert_fails(event.wait(), ErrorKind::Deadlock, &words);
        assert_fails(q.wait(), ErrorKind::Deadlock, &words);
        assert_fails(buffer.to_vec(), ErrorKind::Deadlock, &words);
        let awaited = pollster::block_on(event.clone());
        assert_fails(awaited, ErrorKind::Deadlock, &words);
        assert!(!event.is_complete());
        Ok(())
    })
}

#[test]
fn waits_that_began_before_the_thread_ended_are_errors_too() -> Result<()> {
    with_scoped(|buffer| {
        let (q, taken) = (queue(), Barrier::new(2));
        thread::scope(|scope| {
            scope.spawn(|| {
                mem::forget(buffer.host_write());
                taken.wait();
                thread::sleep(Duration::from_millis(100));
            });
            taken.wait();
            let event = append(&q, buffer, 1)?;
            let awaited = event.clone();
            let waits = [
                scope.spawn(move || event.wait()),
                scope.spawn(|| pollster::block_on(awaited)),
                scope.spawn(|| buffer.host_write().map(drop)),
            ];
            for wait in waits {
                assert_fails(wait.join().unwrap(), ErrorKind::Deadlock, &["forgot"]);
            }
            Ok(())
        })
    })
}

#[test]
fn a_wait_behind_an_accessor_that_a_task_forgot_is_an_error() -> Result<()> {
    in_time(|| {
        let buffer = Buffer::<u64>::zeroed(1)?;
        let own = buffer.clone();
        let task = queue().host_task((), move |()| mem::forget(own.host_write()))?;
        task.wait()?;
        assert_fails(buffer.to_vec(), ErrorKind::Deadlock, &["forgot"]);
        Ok(())
    })
}

#[test]
fn an_accessor_in_a_thread_local_is_not_forgotten() -> Result<()> {
    struct Slow(#[expect(dead_code, reason = "it is only held")] falx::HostWrite<'static, u64>);
    impl Drop for Slow {
        fn drop(&mut self) {
            thread::sleep(Duration::from_millis(100));
        }
    }
    thread_local!(static KEPT: std::cell::OnceCell<Slow> = const { std::cell::OnceCell::new() });
    let buffer: &Buffer<u64> = Box::leak(Box::new(Buffer::zeroed(1)?));
    let (sender, taken) = mpsc::channel();
    thread::spawn(move || {
        KEPT.with(|kept| _ = kept.get_or_init(|| Slow(buffer.host_write().unwrap())));
        sender.send(())
    });
    taken.recv().unwrap();
    in_time(|| buffer.to_vec().map(drop))
}

#[test]
fn an_await_that_a_threads_own_accessor_blocks_is_an_error() -> Result<()> {
    in_time(|| {
        let (q, buffer) = (queue(), Buffer::zeroed(1)?);
        let held = buffer.host_read()?;
        let event = append(&q, &buffer, 1)?;
        let awaited = pollster::block_on(event.clone());
        assert_fails(awaited, ErrorKind::Deadlock, &["host access", file!()]);
        drop(held);
        pollster::block_on(event)
    })
}

#[test]
fn a_task_cannot_await_what_follows_it() -> Result<()> {
    in_time(|| {
        let (q, buffer, (sender, result)) = (queue(), Buffer::zeroed(1)?, mpsc::channel());
        let (own_q, own) = (q.clone(), buffer.clone());
        q.host_task(buffer.read(), move |_| {
            _ = sender.send(append(&own_q, &own, 1).and_then(pollster::block_on));
        })?;
        assert_fails(result.recv().unwrap(), ErrorKind::Deadlock, &["host task"]);
        q.wait()
    })
}

#[test]
fn another_future_of_the_same_thread_may_hold_the_accessor_for_a_while() -> Result<()> {
    let (q, buffer, (woken, wakes)) = (queue(), Buffer::zeroed(1)?, mpsc::channel());
    let held = buffer.host_read()?;
    let mut event = append(&q, &buffer, 1)?;
    call_when_woken(&mut event, move || _ = woken.send(()));
    drop(held);
    wakes.recv_timeout(PATIENCE).unwrap();
    pollster::block_on(event)
}

/// Runs `body` in each work-item of a kernel that reads `buffer`, on a device that runs closures.
fn in_kernel(buffer: &Buffer<u64>, body: impl Fn(&Queue) + Sync + 'static) -> Result<()> {
    let runs_closures = |q: &Queue| !is_compiled() || q.device().kind() == DeviceKind::Cpu;
    let Some(q) = queue_if("a device that runs closures", runs_closures) else {
        return Ok(());
    };
    let own = q.clone();
    let body: &(dyn Fn() + Sync) = Box::leak(Box::new(move || {
        // Slow enough for every core to take part.
        thread::sleep(Duration::from_millis(2));
        body(&own)
    }));
    // More kernels than the scheduler has threads for.
    for _ in 0..q.device().limits().compute_units.max(4) + 1 {
        q.parallel_for(8, buffer.read(), move |_, _| body())?;
    }
    q.wait()
}

#[test]
fn a_closure_kernel_may_wait_for_other_work() -> Result<()> {
    in_time(|| {
        in_kernel(&Buffer::zeroed(1)?, |q| {
            let own = Buffer::zeroed(1).unwrap();
            let first = append(q, &own, 1).unwrap();
            q.with(first).host_task((), |()| {}).unwrap();
            pollster::block_on(append(q, &own, 2).unwrap()).unwrap();
            append(q, &own, 3).unwrap();
            assert_eq!(own.to_vec().unwrap(), [123]);
        })
    })
}

#[test]
fn a_closure_kernel_cannot_wait_for_itself() -> Result<()> {
    in_time(|| {
        let buffer = Buffer::zeroed(1)?;
        in_kernel(&buffer.clone(), move |q| {
            assert_fails(q.wait(), ErrorKind::Deadlock, &["kernel"]);
            assert_fails(buffer.host_write(), ErrorKind::Deadlock, &["kernel"]);
        })
    })
}

#[test]
fn host_tasks_nest_deeply() {
    fn nest(q: Queue, depth: usize) -> Result<()> {
        if depth == 0 {
            return Ok(());
        }
        let inner = q.clone();
        let task = q.host_task((), move |()| nest(inner, depth - 1).unwrap())?;
        task.wait()
    }
    // Each level needs one more thread, which can take a third of a second while other tests keep the process busy.
    run_in_child("alone", |_| (), || in_time(|| nest(queue(), 1100)));
}

#[test]
fn very_many_host_tasks_can_wait_for_each_other() -> Result<()> {
    in_time(|| {
        let (q, meeting) = (queue(), Arc::new(Barrier::new(1100)));
        for meeting in vec![meeting; 1100] {
            q.host_task((), move |()| _ = meeting.wait())?;
        }
        q.wait()
    })
}

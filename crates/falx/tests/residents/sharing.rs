//! Kernels clone and drop `Arc`s.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use falx::{Resident, Result};

use crate::common::{Counted, Shape, Strip, ask, assert_host_only, counter};
use crate::support::queue;

#[test]
fn counts_are_right_while_the_host_changes_them_too() -> Result<()> {
    let (q, shared, is_over) = (queue(), Arc::new(7u64), AtomicBool::new(false));
    let (source, clones) = (
        Resident::new(Arc::clone(&shared)),
        Resident::new(vec![Vec::new(); 300]),
    );
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Relaxed) {
                drop((Arc::clone(&shared), std::thread::yield_now()));
            }
        });
        let rounds = (0..5).try_for_each(|_| {
            q.parallel_for(
                300,
                (source.read(), clones.write()),
                |i, (source, clones)| {
                    clones.extend([Arc::clone(source), Arc::clone(source)]);
                    clones.truncate(i % 4);
                },
            )?
            .wait()
        });
        is_over.store(true, Relaxed);
        rounds
    })?;
    assert_eq!(ask(&q, &source, 2, |it, _| *Arc::clone(it))?, [7, 7]);
    let clones = clones.into_inner()?;
    assert_eq!(Arc::strong_count(&shared), 2 + 75 * (1 + 2 + 3));
    drop((clones, source));
    assert_eq!(Arc::strong_count(&shared), 1);
    Ok(())
}

#[test]
fn a_kernels_clones_keep_the_block_alive_and_the_host_makes_the_last_drop() -> Result<()> {
    let (q, drops) = (queue(), counter());
    let source = Resident::new(Arc::new(Counted(5, drops)));
    let clones = Resident::new(vec![None; 50]);
    let fill = q.parallel_for(50, (source.read(), clones.write()), |_, (source, clone)| {
        *clone = Some(Arc::clone(source))
    })?;
    fill.wait()?;
    drop(source);
    assert_eq!(ask(&q, &clones, 1, |it, _| it[9].as_ref().unwrap().0)?, [5]);
    assert_eq!(drops.load(Relaxed), 0);
    q.parallel_for(50, clones.write(), |_, clone| *clone = None)?;
    drop(clones.host_read()?);
    assert_eq!(drops.load(Relaxed), 1);
    Ok(())
}

#[test]
fn wide_arcs_and_those_that_kernels_made_are_counted() -> Result<()> {
    type Pair = (Vec<Arc<dyn Shape>>, Vec<Arc<[Arc<str>]>>);
    let (q, label): (_, Arc<str>) = (queue(), "label".into());
    let pairs: Vec<Pair> = (0..40)
        .map(|_| {
            (
                vec![Arc::new(Strip(vec![1])) as _],
                vec![[label.clone()].into()],
            )
        })
        .collect();
    let pairs = Resident::new(pairs);
    for _ in 0..3 {
        q.parallel_for(40, pairs.write(), |i, (shapes, lists)| {
            let made: Arc<dyn Shape> = Arc::new(Strip(vec![shapes[0].area(), i as u64]));
            *shapes = vec![Arc::clone(&made), made];
            let made: Arc<[_]> = [lists[0][0].clone(), lists[0][0].clone()].into();
            *lists = vec![Arc::clone(&made), made];
        })?;
        assert_eq!(Arc::strong_count(&pairs.host_read()?[3].0[0]), 2);
        assert_eq!(Arc::strong_count(&label), 1 + 2 * 40);
    }
    assert_eq!(pairs.into_inner()?[3].0[1].area(), 10);
    assert_eq!(Arc::strong_count(&label), 1);
    Ok(())
}

#[test]
fn a_device_never_trusts_a_copied_count() -> Result<()> {
    let (q, first) = (queue(), Arc::new(1u64));
    let value = Resident::new((Arc::downgrade(&first), first));
    ask(&q, &value, 1, |it, _| *it.1)?;
    let second = Arc::clone(&value.host_read()?.1);
    let count = ask(&q, &value, 1, |it, _| Arc::strong_count(&it.1) as u64);
    assert_host_only(count, vec![2], "a lock");
    let upgraded = ask(&q, &value, 1, |it, _| it.0.upgrade().map_or(0, |it| *it));
    assert_host_only(upgraded, vec![1], "a lock");
    q.single_task(value.write(), |it| *Arc::make_mut(&mut it.1) += 1)?;
    assert_host_only(value.into_inner().map(|it| *it.1), 2, "a lock");
    assert_eq!(*second, 1);
    Ok(())
}

//! Allocation inside a kernel.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::fmt::Debug;
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use falx::options::HeapSize;
use falx::{Buffer, ErrorKind};

use crate::support::{assert_fails, compiled_queue, queue};

/// Checks that `count` work-items each get what the host gets.
fn check(count: usize, work: impl Fn(usize) -> u64 + Copy + Send + Sync + 'static) {
    let out = Buffer::from_vec(vec![0; count]);
    (queue().parallel_for(count, out.write(), move |i, out| *out = work(i))).unwrap();
    assert_eq!(
        out.to_vec().unwrap(),
        (0..count).map(work).collect::<Vec<_>>()
    );
}

fn digest(values: impl IntoIterator<Item = u64>) -> u64 {
    (values.into_iter()).fold(7, |hash: u64, value| {
        hash.wrapping_mul(31).wrapping_add(value)
    })
}

#[test]
fn many_items_grow_vectors_at_once() {
    check(50_000, |i| {
        let mut values = Vec::new();
        // A few outgrow a page.
        for k in 0..if i % 1000 == 0 { 700 } else { i % 20 } {
            values.push((i * k) as u64);
        }
        digest(values.into_iter().rev())
    });
}

#[test]
fn collections_work() {
    check(200, |i| {
        let keys = (0..40).map(|k| (k * i as u64) % 23);
        let (mut sorted, mut hashed) = (BTreeMap::new(), HashMap::new());
        for key in keys.clone() {
            *sorted.entry(key).or_insert(0) += 1;
            *hashed.entry(key).or_insert(0) += key;
        }
        sorted.remove(&0);
        let mut line: VecDeque<u64> = keys.collect();
        line.rotate_left(i % 40);
        line.make_contiguous().sort_by_key(|key| key % 5);
        digest(
            sorted
                .iter()
                .map(|(key, count)| count + hashed[key])
                .chain(line),
        )
    });
}

#[test]
fn strings_and_boxed_trait_objects_work() {
    check(100, |i| {
        let mut things: Vec<Box<dyn Debug>> = vec![Box::new(i), Box::new(vec![Some("é"); i % 3])];
        things.swap(0, i % 2);
        let shout: Box<dyn FnOnce(&str) -> String> =
            Box::new(move |text| format!("{text}{things:?}"));
        digest(shout("a ").replace('[', "((").bytes().map(u64::from))
    });
}

#[test]
fn shared_ownership_locks_and_atomics_work_within_an_item() {
    #[inline(never)]
    fn bump(counter: &AtomicU32) -> u32 {
        counter.fetch_add(2, Ordering::SeqCst)
    }
    #[repr(align(512))]
    struct Aligned(u64);
    check(100, |i| {
        let cell = Rc::new(RefCell::new(i as u64));
        *Rc::clone(&cell).borrow_mut() += 5;
        let (on_stack, on_heap) = (AtomicU32::new(i as u32), Arc::new(AtomicU32::new(1)));
        let counts = [
            bump(&on_stack),
            bump(&on_heap.clone()),
            bump(&on_stack),
            bump(&on_heap),
        ];
        let aligned = Box::new(Aligned(3));
        let misalignment = std::hint::black_box(&raw const *aligned).addr() % 512;
        let lock = Mutex::new(cell.take());
        *lock.lock().unwrap() += aligned.0 + misalignment as u64;
        digest(counts.map(u64::from)) + lock.into_inner().unwrap()
    });
}

#[test]
fn exhaustion_is_an_error_and_a_failed_kernel_leaves_the_heap_free() {
    let Some(q) = compiled_queue() else { return };
    let run = |heap: usize, len: usize, panics: bool| {
        let out = Buffer::from_vec(vec![(0, false)]);
        let launch = q
            .with(HeapSize(heap))
            .parallel_for(1, out.write(), move |_, out| {
                let mut bytes = vec![1u8; len];
                bytes[len / 3] = 2;
                let refused = bytes.try_reserve(1 << 30).is_err();
                assert!(!panics, "while holding most of the heap");
                *out = (
                    bytes
                        .iter()
                        .step_by(1000)
                        .map(|&it| u32::from(it))
                        .sum::<u32>(),
                    refused,
                );
            });
        launch.unwrap();
        out.to_vec().map(|all| all[0])
    };
    assert_fails(
        run(1 << 20, 2_000_000, false),
        ErrorKind::HeapExhausted,
        &["2000000", "HeapSize"],
    );
    assert_fails(run(0, 10, false), ErrorKind::HeapExhausted, &["10 bytes"]);
    for _ in 0..3 {
        assert_fails(
            run(1 << 20, 900_000, true),
            ErrorKind::Panic,
            &["most of the heap"],
        );
    }
    assert_eq!(run(1 << 20, 900_000, false).unwrap(), (901, true));
}

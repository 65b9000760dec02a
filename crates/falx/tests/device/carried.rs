//! Closures that accessors and algorithms carry follow the rules of a kernel's own captures.

use std::sync::Mutex;

use falx::{Buffer, DeviceKind, ErrorKind, NdRange, Queue, Result, algorithms};

use crate::support::{assert_fails, is_compiled, queue};

/// Checks that `run` gives `wanted` on the CPU, and is refused elsewhere for capturing `name`.
#[track_caller]
fn assert_host_only(
    name: &str,
    wanted: &[u32],
    run: impl Fn(&Queue, &Buffer<u32>) -> Result<Vec<u32>>,
) {
    let q = queue();
    let result = run(&q, &Buffer::from_vec(vec![3, 1, 2]));
    if q.device().kind() == DeviceKind::Cpu || !is_compiled() {
        assert_eq!(result.unwrap(), wanted);
    } else {
        assert_fails(
            result,
            ErrorKind::KernelNotSupported,
            &[name, "put the data in a `Buffer`"],
        );
    }
}

fn total(
    q: &Queue,
    add: impl Fn(u32, u32) -> u32 + Copy + Send + Sync + 'static,
) -> Result<Vec<u32>> {
    let total = Buffer::from_vec(vec![0]);
    q.parallel_for(100, total.reduce(0, add), |i, total| {
        total.combine(i as u32)
    })?;
    total.to_vec()
}

#[test]
fn the_operation_of_a_reduction_may_hold_host_addresses_only_on_the_cpu() {
    let log: &'static Mutex<Vec<u32>> = Box::leak(Box::default());
    let logging = move |a, b| {
        log.lock().unwrap().push(b);
        a + b
    };
    assert_host_only("log`", &[4950], |q, _| total(q, logging));
    // The vector's memory has to be the host's, since the host frees it.
    drop(std::mem::take(&mut *log.lock().unwrap()));

    let pointer: fn(u32, u32) -> u32 = u32::wrapping_add;
    assert_host_only("pointer`", &[4950], |q, _| {
        total(q, move |a, b| pointer(b, a))
    });
    let object: &'static (dyn Fn(u32, u32) -> u32 + Sync) = &|a, b| a + b;
    assert_host_only("object", &[4950], |q, _| total(q, move |a, b| object(b, a)));
    assert_host_only("`operation`", &[4950], |q, _| total(q, pointer));
}

#[test]
fn a_reduction_among_other_accessors_is_checked_too() {
    let pointer: fn(u32, u32) -> u32 = u32::wrapping_add;
    assert_host_only("pointer`", &[6], |q, data| {
        let total = Buffer::from_vec(vec![0]);
        let accessors = (
            data.read(),
            [((), total.reduce(0, move |a, b| pointer(b, a)))],
        );
        q.parallel_for(
            NdRange::new(3, 3),
            accessors,
            |item, (data, [((), total)])| {
                total.combine(data[item.global_id()]);
            },
        )?;
        total.to_vec()
    });
}

#[test]
fn the_closures_of_algorithms_may_hold_host_addresses_only_on_the_cpu() {
    let pointer: fn(u32) -> u32 = |x| x;
    assert_host_only("pointer`", &[3, 4, 6], |q, data| {
        algorithms::inclusive_scan(q, data, move |a, b| a + pointer(b))?;
        data.to_vec()
    });
    assert_host_only("pointer`", &[1, 2, 3], |q, data| {
        algorithms::sort_by(q, data, move |a, b| pointer(*a).cmp(b))?;
        data.to_vec()
    });
    assert_host_only("pointer`", &[1, 2, 3], |q, data| {
        algorithms::sort_by_key(q, data, move |x| pointer(*x))?;
        data.to_vec()
    });
    assert_host_only("pointer`", &[3, 2], |q, data| {
        algorithms::filter(q, data, move |x| pointer(*x) > 1)?.to_vec()
    });
}

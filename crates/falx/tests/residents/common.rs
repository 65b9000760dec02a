//! What several of these tests use.

use std::fmt::Debug;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use falx::{Buffer, DeviceKind, ErrorKind, Queue, Resident, Result, Simulator};

use crate::support::{assert_fails, is_compiled, needs_sim, queue};

pub trait Shape: Send + Sync {
    fn area(&self) -> u64;
    fn name(&self) -> &'static str;
    fn grow(&mut self) {}
}

pub struct Square(pub u64);
pub struct Strip(pub Vec<u64>);
pub struct Point;

impl Shape for Square {
    fn area(&self) -> u64 {
        self.0 * self.0
    }

    fn name(&self) -> &'static str {
        "square"
    }

    fn grow(&mut self) {
        self.0 += 1;
    }
}

impl Shape for Strip {
    fn area(&self) -> u64 {
        self.0.iter().sum()
    }

    fn name(&self) -> &'static str {
        "strip"
    }

    fn grow(&mut self) {
        self.0.push(1);
    }
}

impl Shape for Point {
    fn area(&self) -> u64 {
        0
    }

    fn name(&self) -> &'static str {
        "point"
    }
}

pub fn shape(index: usize) -> Box<dyn Shape> {
    match index % 3 {
        0 => Box::new(Square(index as u64)),
        1 => Box::new(Strip(vec![index as u64; index % 7])),
        _ => Box::new(Point),
    }
}

pub fn checksum(text: &str) -> u64 {
    (text.bytes()).fold(7, |sum: u64, byte| sum.wrapping_mul(31) ^ u64::from(byte))
}

/// Whether kernels on `q` work on a copy of the host's memory.
pub fn is_mirrored(q: &Queue) -> bool {
    is_compiled() && q.device().kind() != DeviceKind::Cpu
}

/// A queue on a device other than the one under test.
pub fn another_queue() -> Queue {
    needs_sim();
    Queue::on(&Simulator::new().build()).unwrap()
}

/// What `query` gives in a kernel for each index.
pub fn ask<T: Send + Sync, F>(
    q: &Queue,
    value: &Resident<T>,
    count: usize,
    query: F,
) -> Result<Vec<u64>>
where
    F: Fn(&T, usize) -> u64 + Copy + Send + Sync + 'static,
{
    let answers = Buffer::from_vec(vec![0; count]);
    q.parallel_for(
        count,
        (value.read(), answers.write()),
        move |i, (value, answer)| *answer = query(value, i),
    )?;
    answers.to_vec()
}

/// Checks that `query` gives in a kernel what it gives on the host.
#[track_caller]
pub fn assert_same<T: Send + Sync + 'static, F>(value: T, count: usize, query: F)
where
    F: Fn(&T, usize) -> u64 + Copy + Send + Sync + 'static,
{
    let expected = Vec::from_iter((0..count).map(|i| query(&value, i)));
    assert_eq!(
        ask(&queue(), &Resident::new(value), count, query).unwrap(),
        expected
    );
}

/// Checks that `result` is `expected` where kernels use the host's memory, and elsewhere an error that
/// has these words and names a line of the calling file.
#[track_caller]
pub fn assert_host_only<T: Debug + PartialEq>(result: Result<T>, expected: T, words: &str) {
    if !is_mirrored(&queue()) {
        return assert_eq!(result.unwrap(), expected);
    }
    let place = format!("{words} at {}:", std::panic::Location::caller().file());
    assert_fails(result, ErrorKind::HostOnly, &[&place]);
}

/// Counts how often it is dropped. That is an atomic of the host's, so only the host can drop one.
pub struct Counted(pub u64, pub &'static AtomicUsize);

impl Drop for Counted {
    fn drop(&mut self) {
        self.1.fetch_add(1, Relaxed);
    }
}

pub fn counter() -> &'static AtomicUsize {
    Box::leak(Box::default())
}

//! Kernels that only read the host's structures.

use std::collections::{BTreeMap, HashMap};

use falx::{Buffer, Resident};
use rayon::prelude::*;

use crate::bench::{Bench, Report};
use crate::inputs::{mix, verify};
use crate::timed;

const ENTRIES: u32 = 1_000_000;
const LOOKUPS: usize = 1 << 24;

pub trait Map: FromIterator<(u32, u32)> + Send + Sync + 'static {
    fn find(&self, key: u32) -> Option<u32>;

    fn filled() -> Self {
        (0..ENTRIES).map(|i| (mix(i), i)).collect()
    }

    /// Half of the lookups find nothing.
    fn look_up(&self, i: usize) -> u32 {
        self.find(mix(mix(i as u32) % (2 * ENTRIES))).unwrap_or(0)
    }
}

pub type Hashed = HashMap<u32, u32>;
pub type Sorted = BTreeMap<u32, u32>;

impl Map for Hashed {
    fn find(&self, key: u32) -> Option<u32> {
        self.get(&key).copied()
    }
}

impl Map for Sorted {
    fn find(&self, key: u32) -> Option<u32> {
        self.get(&key).copied()
    }
}

/// A binary search tree, which is not balanced.
#[derive(Default)]
pub struct Tree(Option<Box<Node>>);

struct Node {
    key: u32,
    value: u32,
    left: Tree,
    right: Tree,
}

impl FromIterator<(u32, u32)> for Tree {
    fn from_iter<I: IntoIterator<Item = (u32, u32)>>(entries: I) -> Self {
        let mut root = Self(None);
        for (key, value) in entries {
            let mut place = &mut root;
            while let Self(Some(node)) = place {
                place = if key < node.key {
                    &mut node.left
                } else {
                    &mut node.right
                };
            }
            let (left, right) = Default::default();
            place.0 = Some(Box::new(Node {
                key,
                value,
                left,
                right,
            }));
        }
        root
    }
}

impl Map for Tree {
    fn find(&self, key: u32) -> Option<u32> {
        let mut node = self.0.as_ref()?;
        while node.key != key {
            node = if key < node.key {
                &node.left
            } else {
                &node.right
            }
            .0
            .as_ref()?;
        }
        Some(node.value)
    }
}

fn report(
    seconds: f64,
    results: &[u32],
    expected: impl Fn(usize) -> u32,
) -> anyhow::Result<Report> {
    verify(results, 61, |i, result| result == expected(i as usize))?;
    timed(seconds, results.iter().copied().map(u64::from).sum())
}

pub fn on_device<M: Map>(bench: &Bench) -> anyhow::Result<Report> {
    let (map, results) = (Resident::new(M::filled()), Buffer::zeroed(LOOKUPS)?);
    let seconds = bench.median_seconds(|q| {
        q.parallel_for(
            LOOKUPS,
            (map.read(), results.write()),
            |i, (map, result)| *result = map.look_up(i),
        )
    })?;
    let map = map.into_inner()?;
    report(seconds, &results.to_vec()?, |i| map.look_up(i))
}

pub fn with_rayon<M: Map>(bench: &Bench) -> anyhow::Result<Report> {
    let (map, mut results) = (M::filled(), vec![0; LOOKUPS]);
    let seconds = bench.host_seconds(|| {
        (results.par_iter_mut().enumerate()).for_each(|(i, result)| *result = map.look_up(i))
    })?;
    report(seconds, &results, |i| map.look_up(i))
}

trait Op: Send + Sync {
    fn apply(&self, x: u32) -> u32;
}

struct Class<const KIND: u32>(u32, u32);

impl<const KIND: u32> Op for Class<KIND> {
    fn apply(&self, x: u32) -> u32 {
        let Self(a, b) = *self;
        match KIND {
            0 => x.wrapping_add(a).wrapping_add(b),
            1 => x.wrapping_mul(a).wrapping_add(b),
            2 => (x ^ a).wrapping_sub(b),
            _ => x.rotate_left(7).wrapping_add(a & b),
        }
    }
}

/// One call on each of many boxed objects, of four classes in random order.
pub fn calls(bench: &Bench) -> anyhow::Result<Report> {
    const OBJECTS: usize = 1 << 22;
    let object = |i: u32| -> Box<dyn Op> {
        let (a, b) = (mix(2 * i), mix(2 * i + 1));
        match mix(i) >> 30 {
            0 => Box::new(Class::<0>(a, b)),
            1 => Box::new(Class::<1>(a, b)),
            2 => Box::new(Class::<2>(a, b)),
            _ => Box::new(Class::<3>(a, b)),
        }
    };
    let objects = Resident::new(Vec::from_iter((0..OBJECTS as u32).map(object)));
    let results = Buffer::zeroed(OBJECTS)?;
    let seconds = bench.median_seconds(|q| {
        q.parallel_for(
            OBJECTS,
            (objects.read(), results.write()),
            |i, (objects, result)| *result = objects[i].apply(i as u32),
        )
    })?;
    report(seconds, &results.to_vec()?, |i| {
        object(i as u32).apply(i as u32)
    })
}

//! Random values get random changes on devices and on the host in turn, and are compared with twins that
//! only the host has changed.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use falx::{Queue, Resident, Result};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg32;

use crate::children::run_in_child;
use crate::common::{Counted, Shape, another_queue, ask, checksum, counter, shape};
use crate::support::queue;

/// Only the host makes these, and their destructor counts.
struct Token(Counted, Vec<u64>);

/// One of a ring of leaked nodes.
struct Ring(u64, OnceLock<&'static Ring>);

#[derive(Default)]
enum Node {
    #[default]
    Empty,
    Text(String),
    Numbers(Vec<u64>),
    Object(Box<dyn Shape>),
    Shared(Arc<Token>),
    Ring(&'static Ring),
    Frozen(Arc<[u64]>),
    List(Vec<Node>),
    Map(BTreeMap<u8, u64>),
}

/// What every element may refer to.
struct World(Vec<Arc<Token>>, &'static Ring);

fn below(random: &mut Pcg32, bound: usize) -> usize {
    random.next_u32() as usize % bound
}

impl Node {
    fn random(random: &mut Pcg32, world: &World) -> Self {
        let size = 1 << below(random, 11) >> below(random, 11);
        match below(random, 10) {
            0 => Self::Text("ab".repeat(size)),
            1 => Self::Numbers(vec![random.next_u64(); size * 9]),
            2 => Self::Object(shape(size)),
            3 => Self::Shared(Arc::clone(&world.0[size % world.0.len()])),
            4 => Self::Ring(world.1),
            5 => Self::Frozen([size as u64, 1].into()),
            6 => Self::Map(BTreeMap::new()),
            _ => Self::List(Vec::new()),
        }
    }

    /// Walks down to a random node, and changes it. It may trade that node for `spare`.
    fn change(mut self: &mut Self, random: &mut Pcg32, world: &World, spare: &mut Self) {
        for _ in 0..3 {
            let (Self::List(nodes), pick) = (&*self, below(random, 8)) else {
                break;
            };
            if pick >= nodes.len() {
                break;
            }
            let Self::List(nodes) = self else {
                unreachable!()
            };
            self = &mut nodes[pick];
        }
        match (below(random, 12), &mut *self) {
            (0, _) | (_, Self::Empty) => *self = Self::random(random, world),
            (1, _) if !matches!(spare, Self::List(_)) => std::mem::swap(self, spare),
            (2, Self::Frozen(shared)) => *spare = Self::Frozen(Arc::clone(shared)),
            (_, Self::Text(text)) => text.push('c'),
            (_, Self::Numbers(numbers)) => numbers.iter_mut().step_by(5).for_each(|it| *it /= 3),
            (_, Self::Object(object)) => object.grow(),
            (_, Self::Ring(ring)) => *ring = ring.1.get().unwrap(),
            (_, Self::List(nodes)) => nodes.push(Self::random(random, world)),
            (key, Self::Map(map)) => {
                (0..9).for_each(|it| *map.entry((key * 7 + it) as u8).or_default() += 1)
            }
            _ => {}
        }
    }

    fn summary(&self) -> u64 {
        let mix = |all: u64, it: u64| all.wrapping_mul(1009) ^ it;
        match self {
            Self::Empty => 1,
            Self::Text(text) => checksum(text),
            Self::Numbers(numbers) => numbers.iter().copied().fold(2, mix),
            Self::Object(object) => object.area() ^ checksum(object.name()),
            Self::Shared(token) => token.0.0 + token.1[0],
            Self::Ring(ring) => ring.0,
            Self::Frozen(numbers) => numbers[0],
            Self::List(nodes) => nodes.iter().map(Self::summary).fold(3, mix),
            Self::Map(map) => map.values().copied().fold(4, mix),
        }
    }
}

const LEN: usize = 24;
type Element = (Node, Pcg32);

fn step((node, random): &mut Element, other: &mut Element, world: &World) {
    (0..6).for_each(|_| node.change(random, world, &mut other.0));
}

fn world(ring: &'static Ring, tokens: usize, drops: &'static AtomicUsize) -> World {
    let token = |i| Arc::new(Token(Counted(i, drops), vec![i * 100]));
    World((0..tokens as u64).map(token).collect(), ring)
}

fn check(
    seed: u64,
    queues: &[Queue; 2],
    ring: &'static Ring,
    drops: [&'static AtomicUsize; 2],
) -> Result<()> {
    let random = &mut Pcg32::seed_from_u64(seed);
    let elements =
        |salt| Vec::from_iter((0..LEN as u64).map(|i| (Node::Empty, Pcg32::new(seed + i, salt))));
    let (mut twins, values) = (
        [0, 1, 2].map(elements),
        [0, 1, 2].map(|it| Resident::new(elements(it))),
    );
    let (mut twin_world, shared) = (
        world(ring, 2, drops[0]),
        Resident::new(world(ring, 2, drops[1])),
    );
    for _ in 0..25 {
        let (q, first) = (&queues[below(random, 5) / 4], below(random, 3));
        let pair = [first, (first + 1 + below(random, 2)) % 3];
        let [own, other] = pair.map(|it| &values[it]);
        let expected = Vec::from_iter(twins[first].iter().map(|it| it.0.summary()));
        match below(random, 8) {
            0 => assert_eq!(
                ask(q, own, LEN, |it, i| it[i].0.summary())?,
                expected,
                "seed {seed}"
            ),
            1 => assert!(
                own.host_read()?
                    .iter()
                    .map(|it| it.0.summary())
                    .eq(expected),
                "seed {seed}"
            ),
            2 => {
                let tokens = 1 + below(random, 3);
                (twin_world, *shared.host_write()?) =
                    (world(ring, tokens, drops[0]), world(ring, tokens, drops[1]));
                assert_eq!(
                    drops[0].load(Relaxed),
                    drops[1].load(Relaxed),
                    "seed {seed}"
                );
            }
            turn => {
                let on_host = |own: &mut Vec<Element>, other: &mut Vec<Element>, world: &World| {
                    own.iter_mut()
                        .zip(other)
                        .for_each(|(own, other)| step(own, other, world));
                };
                let [own_twin, other_twin] = twins.get_disjoint_mut(pair).unwrap();
                on_host(own_twin, other_twin, &twin_world);
                let accessors = (own.write(), other.write(), shared.read());
                match turn {
                    3 => q.host_task(accessors, move |(own, other, world)| {
                        on_host(own, other, world)
                    })?,
                    _ => q.parallel_for(LEN, accessors, |_, (own, other, world)| {
                        step(own, other, world)
                    })?,
                };
            }
        }
    }
    for (value, twin) in values.into_iter().zip(twins).take(2) {
        let summaries = [value.into_inner()?, twin]
            .map(|it| Vec::from_iter(it.iter().map(|it| it.0.summary())));
        assert_eq!(summaries[0], summaries[1], "seed {seed}");
    }
    queues.iter().try_for_each(Queue::wait)
}

#[test]
fn random_changes_give_the_hosts_result_and_leak_nothing() {
    // Blocks are counted for the whole process.
    run_in_child(
        "alone",
        |_| (),
        || {
            let ring = [0, 1, 2].map(|i| &*Box::leak(Box::new(Ring(i, OnceLock::new()))));
            (0..3).for_each(|i| _ = ring[i].1.set(ring[(i + 1) % 3]));
            let (queues, drops) = ([queue(), another_queue()], [counter(), counter()]);
            let seeds = if std::env::var_os("FALX_LONG_TESTS").is_some() {
                200
            } else {
                16
            };
            let mut live = Vec::new();
            for seed in 0..seeds {
                check(seed, &queues, ring[0], drops)?;
                assert_eq!(
                    drops[0].load(Relaxed),
                    drops[1].load(Relaxed),
                    "seed {seed}"
                );
                live.push(falx_heap::live_blocks());
            }
            // The runtime keeps a few blocks for reuse. A case makes thousands, of every kind.
            let (early, late) = live.split_at(live.len() / 2);
            assert!(
                late.iter().min().unwrap() <= &(early.iter().max().unwrap() + 16),
                "{live:?}"
            );
            Ok(())
        },
    );
}

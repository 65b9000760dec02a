//! A mapper against a simple model of one: the same addresses, no overlap, and contents kept.

use falx::{Buffer, PointerMapper, Queue, Result, VirtualPtr};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::linked::{bump, sums};
use crate::support::queue;

const BASE: u64 = 4096;

#[derive(Clone, Debug)]
enum Step {
    /// This many blocks of this many words, either zeroed or stored.
    Allocate(usize, usize, bool),
    /// Every so many blocks, from some block on, either for reuse or for good.
    Free(usize, usize, bool),
    LookUp(u64),
    /// A kernel changes a block, having asked for it alone or for all.
    Bump(usize, bool),
    /// Keeps a block's buffer, which must not come to see another block.
    Keep(usize),
    Compact,
    Check,
}

fn step() -> impl Strategy<Value = Step> {
    let some = || 0..1000usize;
    prop_oneof![
        4 => (1..150usize, 1..20usize, any::<bool>()).prop_map(|(n, w, z)| Step::Allocate(n, w, z)),
        2 => (1..9usize, 4000..40_000usize, any::<bool>()).prop_map(|(n, w, z)| Step::Allocate(n, w, z)),
        4 => (some(), 1..5usize, prop::bool::weighted(0.2)).prop_map(|(k, n, r)| Step::Free(k, n, r)),
        2 => (0..20_000u64).prop_map(Step::LookUp),
        2 => (some(), any::<bool>()).prop_map(|(k, alone)| Step::Bump(k, alone)),
        1 => some().prop_map(Step::Keep),
        1 => Just(Step::Compact),
        1 => Just(Step::Check),
    ]
}

/// Words that are all `value`, but for the last.
#[derive(Clone, Copy)]
struct Block {
    start: u64,
    words: usize,
    value: u32,
    bumps: u32,
    live: bool,
}

impl Block {
    fn pointer(&self) -> VirtualPtr<u32> {
        VirtualPtr::from_addr(self.start)
    }

    fn size(&self) -> u64 {
        4 * self.words as u64
    }

    fn end(&self) -> u64 {
        self.start + self.size().next_multiple_of(16)
    }

    fn sum(&self) -> u64 {
        self.words as u64 * u64::from(self.value) + u64::from(self.bumps)
    }
}

/// Live and retired blocks, in order.
#[derive(Default)]
struct Model(Vec<Block>);

impl Model {
    /// Where each gap before a block starts, and its size.
    fn gaps(&self) -> impl Iterator<Item = (u64, u64)> {
        let ends = [BASE].into_iter().chain(self.0.iter().map(Block::end));
        ends.zip(&self.0).map(|(end, next)| (end, next.start - end))
    }

    fn first_fit(&self, size: u64) -> u64 {
        let hole = self.gaps().find(|&(_, room)| room >= size);
        hole.map_or(self.0.last().map_or(BASE, Block::end), |(start, _)| start)
    }

    fn live(&mut self) -> Vec<&mut Block> {
        self.0.iter_mut().filter(|block| block.live).collect()
    }

    fn pick(&mut self, number: usize) -> Option<&mut Block> {
        let mut live = self.live();
        Some(live.swap_remove(number.checked_rem(live.len())?))
    }

    fn check(&mut self, q: &Queue, mapper: &PointerMapper) -> Result<()> {
        let (usage, holes) = (mapper.usage(), self.gaps().map(|(_, size)| size));
        let holes: Vec<_> = holes.filter(|&size| size > 0).collect();
        assert_eq!(usage.holes, holes.len());
        assert_eq!(usage.largest_hole, holes.into_iter().max().unwrap_or(0));
        let live = self.live();
        assert_eq!(mapper.count(), live.len());
        assert_eq!(
            usage.live_bytes,
            live.iter().map(|it| it.size()).sum::<u64>()
        );
        let slices: Vec<_> = live.iter().map(|it| (it.pointer(), it.words)).collect();
        let expected: Vec<_> = live.iter().map(|it| it.sum()).collect();
        assert_eq!(sums(q, mapper.read(), &slices)?, expected);
        Ok(())
    }
}

fn run(steps: Vec<Step>) -> Result<()> {
    let (q, mapper, mut model) = (queue(), PointerMapper::new(), Model::default());
    let (mut kept, mut serial): (Vec<(Buffer<u32>, u32)>, _) = (Vec::new(), 0);
    for step in steps {
        match step {
            Step::Allocate(count, words, zeroed) => {
                for _ in 0..count {
                    serial += 1;
                    let (pointer, value) = match zeroed {
                        true => (mapper.alloc(words)?, 0),
                        false => (mapper.store_slice(&vec![serial; words])?, serial),
                    };
                    let start = model.first_fit(4 * words as u64);
                    assert_eq!(pointer.addr(), start);
                    let (bumps, live) = (0, true);
                    let index = model.0.partition_point(|block| block.start < start);
                    model.0.insert(
                        index,
                        Block {
                            start,
                            words,
                            value,
                            bumps,
                            live,
                        },
                    );
                }
            }
            Step::Free(first, stride, for_good) => {
                let (live, mut freed) = (model.live(), Vec::new());
                let first = first % live.len().max(1);
                for block in live.into_iter().skip(first).step_by(stride) {
                    let inside = block.pointer() + block.words / 2;
                    if for_good {
                        mapper.retire(inside)?;
                        block.live = false;
                    } else {
                        mapper.free(inside)?;
                        freed.push(block.start);
                    }
                }
                (model.0).retain(|block| freed.binary_search(&block.start).is_err());
            }
            Step::LookUp(address) => {
                let offset = model.live().iter().find_map(|block| {
                    (address.checked_sub(block.start)).filter(|&offset| offset < block.size())
                });
                let found = mapper.offset(VirtualPtr::<u8>::from_addr(address));
                assert_eq!(found.ok().map(|offset| offset as u64), offset);
            }
            Step::Bump(number, alone) => {
                if let Some(block) = model.pick(number).filter(|block| block.words > 1) {
                    let last = block.pointer() + (block.words - 1);
                    let all = mapper.scatter();
                    bump(&q, if alone { all.blocks([last]) } else { all }, last)?;
                    block.bumps += 1;
                }
            }
            Step::Keep(number) => {
                if let Some(block) = model.pick(number) {
                    kept.push((mapper.slice(block.pointer(), 1)?, block.value));
                }
            }
            Step::Compact => {
                q.wait()?;
                mapper.compact()?;
            }
            Step::Check => model.check(&q, &mapper)?,
        }
    }
    for (buffer, value) in kept {
        assert_eq!(buffer.to_vec()?, [value]);
    }
    model.check(&q, &mapper)
}

proptest! {
    #![proptest_config(Config {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn a_mapper_agrees_with_its_model(steps in prop::collection::vec(step(), 1..60)) {
        run(steps).unwrap();
    }
}

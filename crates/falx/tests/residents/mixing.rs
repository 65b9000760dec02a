//! One kernel uses the host's addresses and the device's own.

use falx::usm::DeviceMemory;
use falx::{Buffer, ErrorKind, Local, NdRange, PointerMapper, Resident, Result};

use crate::common::assert_same;
use crate::support::{assert_fails, queue};

#[inline(never)]
fn sum(numbers: &[u64]) -> u64 {
    numbers.iter().sum()
}

#[test]
fn a_pointer_may_lead_to_either_side() -> Result<()> {
    let (q, resident) = (queue(), Resident::new(vec![1u64, 2]));
    let (first, out) = (
        Buffer::from_vec(vec![10u64, 20]),
        Buffer::from_vec(vec![0; 6]),
    );
    let listed = vec![Buffer::from_vec(vec![100u64]).read()];
    let accessors = (resident.read(), first.read(), listed, out.write());
    q.parallel_for(6, accessors, |i, (resident, buffer, listed, out)| {
        let (local, made) = ([i as u64; 3], vec![7; i]);
        let all: [&[u64]; 6] = [resident, buffer, &listed[0], &local, &made, &[1000, 2000]];
        *out = sum(std::hint::black_box(all)[i]);
    })?;
    assert_eq!(out.to_vec()?, [3, 30, 100, 9, 28, 3000]);
    Ok(())
}

#[test]
fn work_groups_reductions_and_atomics_work_beside_a_resident() -> Result<()> {
    let (q, boxes) = (
        queue(),
        Resident::new(Vec::from_iter((0..128u32).map(Box::new))),
    );
    let [total, hits] = [(); 2].map(|()| Buffer::from_vec(vec![0u32]));
    let accessors = (
        boxes.write(),
        Local::<u32>::new(64),
        total.sum(),
        hits.atomic(),
    );
    q.parallel_for(
        NdRange::new(128, 64),
        accessors,
        |item, (own, tile, total, hits)| {
            tile.set(item.local_id(), **own);
            item.barrier();
            **own = tile.get(63 - item.local_id()) + item.work_group().reduce(1u32, |a, b| a + b);
            total.combine(**own);
            hits.at(0)
                .fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        },
    )?;
    assert_eq!(
        (total.to_vec()?, hits.to_vec()?),
        (vec![127 * 64 + 128 * 64], vec![128])
    );
    assert_eq!(*boxes.into_inner()?[65], 126 + 64);
    Ok(())
}

#[test]
fn unified_memory_and_virtual_pointers_work_beside_a_resident() -> Result<()> {
    let (q, number) = (queue(), Resident::new(1u64));
    let (memory, mapper) = (
        DeviceMemory::new(q.device(), 2, 20u64)?,
        PointerMapper::new(),
    );
    let (unified, pointer) = (memory.ptr(), mapper.store(300u64)?);
    q.single_task((number.write(), mapper.read()), move |(number, heap)| {
        // SAFETY: the memory is this device's, and outlives the wait.
        *number += unsafe { unified.get(1) } + heap.get(pointer);
    })?;
    assert_eq!(number.into_inner()?, 321);
    Ok(())
}

#[test]
fn recursion_follows_a_tree() {
    enum Tree {
        Leaf(u64),
        Fork(Box<Tree>, Box<Tree>),
    }
    fn grow(depth: u64, seed: u64) -> Tree {
        match depth {
            0 => Tree::Leaf(seed),
            _ => Tree::Fork(
                grow(depth - 1, seed * 2).into(),
                grow(depth / 2, seed + 1).into(),
            ),
        }
    }
    fn weigh(tree: &Tree, path: &[u64]) -> u64 {
        match tree {
            Tree::Leaf(weight) => weight + path[0],
            Tree::Fork(left, right) => weigh(left, &[path[0] + 1]) * 3 % 1009 + weigh(right, path),
        }
    }
    assert_same(grow(12, 1), 4, |tree, i| weigh(tree, &[i as u64]));
}

#[test]
fn a_panics_message_shows_a_residents_data() -> Result<()> {
    let (q, value) = (
        queue(),
        Resident::new((String::from("Ada"), 2.5f32, vec![1, 2])),
    );
    let event = q.single_task(value.read(), |(name, size, list)| {
        panic!("{name} is {size}, {list:?}")
    })?;
    assert_fails(
        event.wait(),
        ErrorKind::Panic,
        &["Ada is 2.5, [1, 2]", file!()],
    );
    let event = q.single_task(value.read(), |(name, ..)| {
        _ = name.parse::<u8>().expect(name)
    })?;
    assert_fails(event.wait(), ErrorKind::Panic, &["Ada: ParseIntError"]);
    Ok(())
}

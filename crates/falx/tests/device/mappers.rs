//! Both pointer mappers, from the host.

use falx::ErrorKind::{InvalidPointer, LimitExceeded, OverlappingAccess};
use falx::{Buffer, DeviceCopy, LegacyMapper, PointerMapper, Queue, Result, VirtualPtr};

use crate::support::{assert_fails, gate, queue};

/// Adds one to each element, on the device.
fn increment(q: &Queue, elements: &Buffer<u32>) -> Result<()> {
    (q.parallel_for(elements.len(), elements.write(), |_, x| *x += 1)).map(drop)
}

fn blocks<const N: usize>(mapper: &PointerMapper, sizes: [usize; N]) -> [VirtualPtr<u8>; N] {
    sizes.map(|size| mapper.malloc(size).unwrap())
}

#[test]
fn addresses_start_at_the_base_and_only_zero_is_null() -> Result<()> {
    assert_eq!(PointerMapper::new().malloc(1)?.addr(), 4096);
    let mapper = PointerMapper::with_base(16)?;
    let first = mapper.malloc(1)?;
    assert_eq!((first.addr(), first.is_null()), (16, false));
    assert!((first - 16).is_null());
    assert_fails(PointerMapper::with_base(0), InvalidPointer, &["null"]);
    assert_fails(PointerMapper::with_base(24), InvalidPointer, &["0x18"]);
    let other = PointerMapper::with_base(16)?;
    assert_fails(other.offset(first), InvalidPointer, &["0x10"]);
    Ok(())
}

#[test]
fn no_bytes_give_null_which_frees_nothing() -> Result<()> {
    let mapper = PointerMapper::new();
    mapper.malloc(8)?;
    let null = mapper.malloc(0)?;
    assert!(null.is_null() && mapper.store_slice::<bool>(&[])?.is_null());
    mapper.free(null)?;
    mapper.retire(null)?;
    mapper.memcpy_from_host(null, &[])?;
    assert_eq!(mapper.count(), 1);
    assert_fails(mapper.buffer(null), InvalidPointer, &["0x0 is null"]);
    Ok(())
}

#[test]
fn blocks_are_aligned_for_their_elements() -> Result<()> {
    #[derive(Clone, Copy, Debug, PartialEq, DeviceCopy)]
    #[repr(align(256))]
    struct Wide(u8);

    let mapper = PointerMapper::new();
    let addresses = blocks(&mapper, [1, 17, 3]).map(VirtualPtr::addr);
    assert_eq!(addresses, [4096, 4112, 4144]);
    let wide = mapper.store(Wide(7))?;
    assert_eq!(wide.addr() % 256, 0);
    mapper.compact()?;
    let wide = mapper.buffer(wide)?;
    assert!(wide.host_read()?.as_ptr().is_aligned());
    assert_eq!(wide.to_vec()?, [Wide(7)]);
    Ok(())
}

#[test]
fn arithmetic_counts_in_elements() -> Result<()> {
    let mapper = PointerMapper::new();
    let a = mapper.store_slice(&[0.0f32, 1.0, 2.0, 3.0, 4.0])?;
    let b = a + 3;
    assert_eq!((mapper.offset(b)?, mapper.element_offset(b)?), (12, 3));
    assert_eq!((b - a, a - b, b - 3, b.offset(-3)), (3, -3, a, a));
    assert!(a < b && b.cast::<u8>() - a.cast::<u8>() == 12);
    assert_eq!(mapper.buffer(b)?.to_vec()?, [0.0, 1.0, 2.0, 3.0, 4.0]);
    assert_eq!(
        mapper.slice(b.cast::<u32>(), 1)?.to_vec()?,
        [3f32.to_bits()]
    );
    Ok(())
}

#[test]
fn a_pointers_accessors_are_ordered_with_each_other() -> Result<()> {
    let (q, mapper) = (queue(), PointerMapper::new());
    for len in [4, 100_000] {
        let a = mapper.alloc::<u32>(len)?;
        let whole = mapper.buffer(a)?;
        let mut host = whole.host_write()?;
        increment(&q, &mapper.slice(a + 1, 2)?)?;
        increment(&q, &mapper.slice(a + 2, 2)?)?;
        host[2] = 40;
        drop(host);
        assert_eq!(mapper.slice(a, 4)?.to_vec()?, [0, 1, 42, 1]);
    }
    Ok(())
}

#[test]
fn copies_and_fills_go_in_every_direction() -> Result<()> {
    let (q, mapper) = (queue(), PointerMapper::new());
    let (a, b) = (mapper.alloc::<u16>(4)?, mapper.alloc::<u16>(6)?);
    mapper.memcpy_from_host(a, &[1, 2, 3, 4])?;
    mapper.memset(&q, b.cast::<u8>(), 0xff, 10)?;
    mapper.memcpy(&q, b + 1, a + 2, 2)?;
    let mut back = [9; 6];
    mapper.memcpy_to_host(&mut back, b)?;
    assert_eq!(back, [0xffff, 3, 4, 0xffff, 0xffff, 0]);
    assert_fails(mapper.memcpy(&q, a + 1, a, 2), OverlappingAccess, &[]);
    Ok(())
}

#[test]
fn the_lowest_hole_that_fits_is_reused_and_holes_fuse() -> Result<()> {
    let mapper = PointerMapper::new();
    let [small, a, b, c, d, last] = blocks(&mapper, [32, 16, 64, 64, 64, 16]);
    for block in [small, b, d] {
        mapper.free(block)?;
    }
    let usage = mapper.usage();
    assert_eq!(
        (usage.live_bytes, usage.holes, usage.largest_hole),
        (96, 3, 64)
    );
    let reused = blocks(&mapper, [48, 32, 16, 80]);
    assert_eq!(reused, [b, small, b + 48, last + 16]);

    for block in reused.into_iter().chain([c]) {
        mapper.free(block)?;
    }
    assert_eq!((mapper.usage().holes, mapper.malloc(192)?), (2, b));
    for block in [a, last, b] {
        mapper.free(block)?;
    }
    assert_eq!((mapper.usage().holes, mapper.usage().buffers), (0, 0));
    assert_eq!(mapper.malloc(1 << 20)?, small);
    Ok(())
}

#[test]
fn an_interior_pointer_frees_its_block_and_a_retired_one_is_never_offered() -> Result<()> {
    let mapper = PointerMapper::new();
    let [a, b] = blocks(&mapper, [64, 64]);
    mapper.free(b + 63)?;
    mapper.retire(a + 5)?;
    assert_eq!((mapper.count(), mapper.malloc(16)?), (0, b));
    mapper.clear();
    assert_eq!((mapper.count(), mapper.malloc(16)?), (0, b));
    assert_fails(mapper.free(a), InvalidPointer, &["0x1000"]);
    Ok(())
}

#[test]
fn clearing_frees_every_block() -> Result<()> {
    let mapper = PointerMapper::new();
    let [a, b, _] = blocks(&mapper, [8, 1 << 20, 8]);
    assert_eq!(mapper.count(), 3);
    mapper.clear();
    assert_eq!((mapper.count(), mapper.usage().storage_bytes), (0, 0));
    assert_fails(mapper.offset(b), InvalidPointer, &[]);
    assert_eq!(mapper.malloc(8)?, a);
    Ok(())
}

#[test]
fn a_registered_buffer_shares_its_storage() -> Result<()> {
    let (q, mapper) = (queue(), PointerMapper::new());
    let buffer = Buffer::from_vec(vec![1u32, 2, 3, 4]);
    let a = mapper.register(&buffer.sub_buffer(1..)?)?;
    increment(&q, &mapper.slice(a + 1, 2)?)?;
    buffer.host_write()?[1] = 20;
    assert_eq!(mapper.buffer(a)?.to_vec()?, [20, 4, 5]);
    mapper.free(a)?;
    mapper.store_slice(&[9u32; 3])?;
    assert_eq!(buffer.to_vec()?, [1, 20, 4, 5]);
    Ok(())
}

#[test]
fn churn_keeps_addresses_and_storage_bounded() -> Result<()> {
    let (mapper, mut random) = (PointerMapper::new(), fastrand::Rng::with_seed(1));
    let mut live = blocks(&mapper, [1024; 5]);
    for _ in 0..10_000 {
        let block = &mut live[random.usize(..5)];
        mapper.free(*block)?;
        *block = mapper.malloc(random.usize(1..=1024))?;
        assert!(block.addr() < 4096 + 10 * 1024);
        assert_eq!((mapper.count(), mapper.usage().buffers), (5, 1));
    }
    Ok(())
}

#[test]
fn a_bad_pointer_is_an_error_with_its_address_and_harms_nothing() -> Result<()> {
    let (q, mapper) = (queue(), PointerMapper::new());
    let [a, stale, b] = [[1u32; 3], [2; 3], [3; 3]].map(|it| mapper.store_slice(&it).unwrap());
    mapper.free(stale)?;
    for bad in [stale, a + 3, a - 1, b + 1000, VirtualPtr::from_addr(!3)] {
        let address = format!("{:#x}", bad.addr());
        assert_fails(mapper.free(bad), InvalidPointer, &[&address]);
        assert_fails(mapper.buffer(bad), InvalidPointer, &[&address]);
        assert_fails(mapper.memset(&q, bad, 0, 1), InvalidPointer, &[&address]);
    }
    let odd = (a.cast::<u8>() + 1).cast::<u32>();
    assert_fails(
        mapper.slice(odd, 1),
        InvalidPointer,
        &["0x1001", "misaligned"],
    );
    assert_fails(mapper.element_offset(odd), InvalidPointer, &["0x1001"]);
    for len in [3, usize::MAX] {
        assert_fails(
            mapper.memset(&q, a + 1, 0, len),
            InvalidPointer,
            &["0x1004"],
        );
    }
    assert_fails(mapper.malloc(usize::MAX), LimitExceeded, &["overflows"]);
    assert_fails(mapper.alloc::<u64>(1 << 61), LimitExceeded, &["overflows"]);
    let high = PointerMapper::with_base(!15)?;
    assert_fails(high.malloc(32), LimitExceeded, &["overflow"]);

    assert_eq!(mapper.count(), 2);
    assert_eq!(mapper.buffer(a)?.to_vec()?, [1; 3]);
    assert_eq!(mapper.buffer(b)?.to_vec()?, [3; 3]);
    Ok(())
}

#[test]
fn neither_a_cast_nor_a_reused_block_makes_an_invalid_value() -> Result<()> {
    let mapper = PointerMapper::new();
    let neighbour = mapper.store('x')?;
    let flags = mapper.store_slice(&[true, false])?;
    assert_fails(
        mapper.buffer(flags.cast::<u8>()),
        InvalidPointer,
        &["`bool`"],
    );
    let handle = mapper.buffer(flags)?;

    mapper.free(flags)?;
    let letter = mapper.store('\u{c8c8}')?;
    assert_eq!(letter.addr(), flags.addr());
    assert_fails(mapper.buffer(flags), InvalidPointer, &["`char`", "`bool`"]);
    assert_eq!(mapper.buffer(letter)?.to_vec()?, ['\u{c8c8}']);
    assert_eq!(handle.to_vec()?, [true, false]);

    mapper.free(letter)?;
    mapper.store(200u8)?;
    assert_fails(mapper.buffer(flags), InvalidPointer, &["not `Pod`"]);
    assert_eq!(mapper.buffer(neighbour)?.to_vec()?, ['x']);
    Ok(())
}

#[test]
fn a_block_freed_in_use_lives_until_its_commands_end() -> Result<()> {
    let (q, mapper) = (queue(), PointerMapper::new());
    let (_, a) = (mapper.malloc(1)?, mapper.store_slice(&[5u32, 6])?);
    let out = Buffer::from_vec(vec![0; 2]);
    let (open, closed) = gate(&q)?;
    q.with(closed).copy(&mapper.buffer(a)?, &out)?;
    mapper.free(a)?;
    assert_eq!(mapper.alloc::<u32>(2)?, a);
    increment(&q, &mapper.buffer(a)?)?;
    assert_eq!(mapper.buffer(a)?.to_vec()?, [1, 1]);
    drop((open, mapper));
    assert_eq!(out.to_vec()?, [5, 6]);
    Ok(())
}

#[test]
fn threads_share_a_mapper() {
    let (q, mapper) = (queue(), PointerMapper::new());
    let work = |thread: u32| -> Result<()> {
        for len in 1..50 {
            let block = mapper.store_slice(&vec![thread; len])?;
            increment(&q, &mapper.buffer(block)?)?;
            assert_eq!(mapper.buffer(block)?.to_vec()?, vec![thread + 1; len]);
            mapper.free(block)?;
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        for thread in 0..4 {
            scope.spawn(move || work(thread).unwrap());
        }
    });
    assert_eq!(mapper.count(), 0);
}

/// One test, because the process has one such mapper.
#[test]
fn legacy_pointers_hold_an_id_and_an_offset() -> Result<()> {
    let (q, mapper) = (queue(), LegacyMapper::global());
    assert!(mapper.malloc(0)?.is_null());
    mapper.free(VirtualPtr::<u8>::NULL)?;
    let (a, b) = (mapper.malloc(16)?.cast::<u32>(), mapper.malloc(16)?);
    assert_eq!((a.addr(), b.addr(), mapper.count()), (1 << 48, 2 << 48, 2));
    assert_eq!(
        (mapper.offset(a + 3)?, mapper.element_offset(a + 3)?),
        (12, 3)
    );
    assert_fails(mapper.offset(a + 4), InvalidPointer, &["0x1000000000010"]);
    assert_fails(mapper.malloc(1 << 48), LimitExceeded, &["overflows"]);

    increment(&q, &mapper.slice(a + 1, 2)?)?;
    let out = Buffer::from_vec(vec![9; 4]);
    let (open, closed) = gate(&q)?;
    q.with(closed).copy(&mapper.buffer(a)?, &out)?;
    mapper.free(a + 1)?;
    assert_fails(mapper.free(a), InvalidPointer, &[]);
    drop(open);
    assert_eq!(out.to_vec()?, [0, 1, 1, 0]);

    while mapper.count() < 65_535 {
        assert_ne!(mapper.malloc(1)?, b);
    }
    assert_fails(mapper.malloc(1), LimitExceeded, &["65,535"]);
    mapper.free(b)?;
    assert_eq!(mapper.malloc(1)?, b);
    mapper.clear();
    assert_eq!(mapper.count(), 0);
    Ok(())
}

#[test]
fn a_refused_copy_from_the_host_loses_nothing() -> Result<()> {
    let mapper = PointerMapper::new();
    let block = mapper.store_slice(&[1u32; 3])?;
    increment(&queue(), &mapper.buffer(block)?)?;
    let first = mapper.slice(block, 1)?;
    let host = first.host_read()?;
    let refused = mapper.memcpy_from_host(block, &[9; 3]);
    assert_fails(refused, falx::ErrorKind::Deadlock, &["host access"]);
    drop(host);
    assert_eq!(mapper.buffer(block)?.to_vec()?, [2; 3]);
    Ok(())
}

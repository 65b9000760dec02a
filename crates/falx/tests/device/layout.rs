//! Values of awkward size and alignment, in buffers and in captures.

use falx::{Buffer, DeviceCopy};

use crate::oracle::agree;
use crate::support::queue;

#[test]
fn three_byte_elements_leave_their_neighbours_alone() -> falx::Result<()> {
    let change = |i: usize, [r, g, b]: [u8; 3]| match i % 3 {
        0 => [r, g, b],
        1 => [b, r.wrapping_add(1), g],
        _ => [7; 3],
    };
    let before: Vec<_> = (0..=250).map(|i: u8| [i, !i, i ^ 0x55]).collect();
    let (source, target) = (
        Buffer::from_vec(before.clone()),
        Buffer::from_vec(vec![[9; 3]; before.len()]),
    );
    queue().parallel_for(
        before.len(),
        (source.read(), target.write()),
        move |i, (source, target)| {
            if i % 2 == 0 {
                *target = change(i, source[i]);
            }
        },
    )?;
    for (i, got) in target.to_vec()?.into_iter().enumerate() {
        assert_eq!(
            got,
            if i % 2 == 0 {
                change(i, before[i])
            } else {
                [9; 3]
            }
        );
    }
    Ok(())
}

#[test]
fn padded_aligned_and_empty_values_arrive_unchanged() {
    #[derive(Clone, Copy, Debug, PartialEq, DeviceCopy)]
    #[repr(C)]
    struct Padded(u8, u64, u16);
    #[derive(Clone, Copy, Debug, PartialEq, DeviceCopy)]
    #[repr(align(16))]
    struct Aligned([f32; 3]);
    #[derive(Clone, Copy, Debug, PartialEq, DeviceCopy)]
    #[repr(align(64))]
    struct Line(u8);
    #[derive(Clone, Copy, Debug, PartialEq, DeviceCopy)]
    #[repr(C, packed)]
    struct Packed(u8, u64, u16);
    #[derive(Clone, Copy, Debug, PartialEq, DeviceCopy)]
    struct Empty;

    let values = |n: u8| {
        let wide = u64::from(n) << 40 | 5;
        (
            n,
            Padded(n, wide, 3),
            Empty,
            Aligned([n.into(); 3]),
            Packed(n, wide, 4),
            Line(n),
            u128::MAX / 3,
        )
    };
    let captured = values(200);
    agree(&[1, 2, 3].map(values), move |read| {
        // Copying a misaligned value may well work, so look at the address too.
        let address = std::hint::black_box(&raw const captured.5).addr();
        (read, captured, address % align_of::<Line>())
    });
}

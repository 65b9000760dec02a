//! What SSE instructions do to single lanes, where that is not what Rust's operators do.

use std::arch::x86_64::__m128i;
use std::array::from_fn;

/// `operation` on each pair of lanes.
pub(super) fn zip<A: Copy, B: Copy, R, const N: usize>(
    a: [A; N],
    b: [B; N],
    operation: impl Fn(A, B) -> R,
) -> [R; N] {
    from_fn(|lane| operation(a[lane], b[lane]))
}

/// `operation` on the first lanes. The others come from `a`.
pub(super) fn first<T: Copy, const N: usize>(
    a: [T; N],
    b: [T; N],
    operation: impl Fn(T, T) -> T,
) -> [T; N] {
    with_first(a, operation(a[0], b[0]))
}

pub(super) fn with_first<T, const N: usize>(mut lanes: [T; N], first: T) -> [T; N] {
    lanes[0] = first;
    lanes
}

/// Zeroes the lanes whose bit is clear.
pub(super) fn keep<T: Copy + Default, const N: usize>(bits: u8, lanes: [T; N]) -> [T; N] {
    from_fn(|lane| {
        if bits >> lane & 1 == 1 {
            lanes[lane]
        } else {
            T::default()
        }
    })
}

/// The minimum, or `b` if the two are equal or unordered.
pub(super) fn min<T: PartialOrd>(a: T, b: T) -> T {
    if a < b { a } else { b }
}

/// The maximum, or `b` if the two are equal or unordered.
pub(super) fn max<T: PartialOrd>(a: T, b: T) -> T {
    if a > b { a } else { b }
}

/// Evaluates the predicate of a `cmp` instruction. Its bit 2 negates, bit 3 inverts the answer for
/// unordered operands, and bit 4 only selects exceptions.
pub(super) fn holds<T: PartialOrd>(predicate: i8, a: T, b: T) -> bool {
    let unordered = a.partial_cmp(&b).is_none();
    let base = match predicate & 3 {
        0 => a == b,
        1 => a < b,
        2 => a <= b,
        _ => unordered,
    };
    base ^ (predicate & 4 != 0) ^ (predicate & 8 != 0 && unordered)
}

/// The count of a shift instruction.
pub(super) fn shift(count: __m128i) -> u32 {
    bytemuck::must_cast::<_, [u64; 2]>(count)[0].min(64) as u32
}

/// The wrapping sum of the lanes' products.
pub(super) fn dot<A: Copy + Into<i32>, B: Copy + Into<i32>, const N: usize>(
    a: [A; N],
    b: [B; N],
) -> i32 {
    zip(a, b, |a, b| a.into().wrapping_mul(b.into()))
        .into_iter()
        .fold(0, i32::wrapping_add)
}

/// Conversions of a float. One that does not fit gives the least integer, where Rust saturates.
pub(super) trait Convert {
    fn to_i32(self) -> i32;
    fn to_i64(self) -> i64;
    fn round_in(self, mode: i32) -> Self;
}

macro_rules! convert {
    ($($float:ty),+) => {$(
        impl Convert for $float {
            fn to_i32(self) -> i32 {
                if self < -(i32::MIN as Self) { self as i32 } else { i32::MIN }
            }

            fn to_i64(self) -> i64 {
                if self < -(i64::MIN as Self) { self as i64 } else { i64::MIN }
            }

            fn round_in(self, mode: i32) -> Self {
                match mode & 7 {
                    1 => self.floor(),
                    2 => self.ceil(),
                    3 => self.trunc(),
                    _ => self.round_ties_even(),
                }
            }
        }
    )+};
}

convert!(f32, f64);

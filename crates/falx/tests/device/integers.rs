//! Integer operations that devices lack or that their compilers have got wrong.

use std::array::from_fn;
use std::cmp::Ordering;

use falx::Buffer;
use rand::RngExt;

use crate::oracle::{agree, pairs, random};
use crate::support::queue;

/// Numbers at the edges of every width, and a few others.
fn edges() -> Vec<u128> {
    let powers = [0, 1, 7, 8, 15, 16, 31, 32, 63, 64, 100, 127].map(|bits| 1u128 << bits);
    let mut random = random();
    let others = [0, 30, 64, 90].map(|shift| random.random::<u128>() >> shift);
    (powers
        .iter()
        .flat_map(|&power| [power, power - 1, power.wrapping_neg()]))
    .chain(others)
    .collect()
}

#[test]
fn overflow_is_detected_at_every_width() {
    macro_rules! forms {
        ($a:ident, $b:ident: $($integer:ty)+) => {($({
            let (a, b) = ($a as $integer, $b as $integer);
            (
                [a.overflowing_add(b), a.overflowing_sub(b), a.overflowing_mul(b)],
                [a.checked_add(b), a.checked_sub(b), a.checked_mul(b), a.checked_div(b), a.checked_rem(b), a.checked_neg(), a.checked_shl(b as u32)],
                [a.saturating_add(b), a.saturating_sub(b), a.saturating_mul(b)],
            )
        }),+)};
    }
    let inputs = [vec![(250, 10)], pairs(&edges())].concat();
    let results = agree(
        &inputs,
        |(a, b)| forms!(a, b: u8 i8 u16 i16 u32 i32 u64 i64 u128 i128),
    );
    assert_eq!(results[0].0.0[0], (4, true));
}

#[test]
fn wide_integers_multiply_divide_shift_and_convert() {
    agree(&pairs(&edges()), |(a, b)| {
        let (signed, shift) = (a as i128, b as u32 % 128);
        let (single, double) = (signed as f32 / 3.0, signed as f64 * 1.5);
        (
            [
                a.wrapping_mul(b),
                a / b.max(1),
                a % b.max(1),
                a / 10,
                a << shift,
                a >> shift,
                a.rotate_left(shift),
                a.isqrt(),
            ],
            [
                signed >> shift,
                signed.wrapping_div(b as i128 | 1),
                signed.wrapping_rem(b as i128 | 1),
            ],
            (a as f32, a as f64, single, double),
            (
                single as u128,
                single as i128,
                double as u128,
                double as i128,
            ),
            [a.leading_zeros(), a.trailing_zeros(), a.count_ones()],
        )
    });
}

#[test]
fn words_of_every_size_divide() {
    let mut random = random();
    let mut word = move || random.random::<u64>() >> random.random_range(0..64);
    let mut inputs = Vec::new();
    for _ in 0..2000 {
        let (a, b) = (word(), word().max(1));
        // Next to a multiple, a quotient that is estimated is most easily off by one.
        let multiple = a / b * b;
        inputs.extend([a, multiple, multiple.wrapping_sub(1), !a].map(|a| (a, b)));
    }
    agree(&inputs, |(a, b)| {
        let signed = (a as i64, (b as i64).wrapping_neg());
        (
            [
                a / b,
                a % b,
                a / 3,
                a % 1_000_000_007,
                a / 0x8000_0000_0000_0001,
            ],
            [
                signed.0.wrapping_div(signed.1),
                signed.0.wrapping_rem(signed.1),
                signed.0 / -7,
            ],
        )
    });
}

#[test]
fn a_word_has_no_remainder_by_a_one_that_is_fixed_at_launch() {
    let one = std::hint::black_box(1u64);
    let inputs = [0, 1, 7, 1 << 32, (1 << 33) + 3, u64::MAX];
    agree(&inputs, move |x| {
        (x % one, x / one, if x >= one { x - one } else { x })
    });
}

#[test]
fn neighbouring_remainders_lead_to_different_cells() -> falx::Result<()> {
    let (q, side) = (crate::support::queue(), std::hint::black_box(7));
    let places = falx::Buffer::from_vec(vec![[2usize, 6], [usize::MAX - 1, 1 << 40]]);
    let cells = falx::Buffer::<u32, 2>::zeroed([side, side])?;
    q.parallel_for(
        2,
        (places.read(), cells.atomic()),
        move |item, (places, cells)| {
            let [row, column] = places[item];
            for (i, j, weight) in [(0, 0, 1), (0, 1, 10), (1, 0, 100), (1, 1, 1000)] {
                let cell = cells.at([(row + i) % side, (column + j) % side]);
                cell.fetch_add(weight, std::sync::atomic::Ordering::Relaxed);
            }
        },
    )?;
    let filled = cells
        .to_vec()?
        .into_iter()
        .enumerate()
        .filter(|it| it.1 != 0);
    let expected = [
        (2, 1),
        (3, 10),
        (9, 100),
        (10, 1000),
        (14, 10),
        (20, 1),
        (21, 1000),
        (27, 100),
    ];
    assert_eq!(Vec::from_iter(filled), expected);
    Ok(())
}

#[test]
fn local_arrays_sort() {
    fn sorted<const N: usize>(values: &[i32]) -> [i32; N] {
        let mut array = from_fn(|i| values[i]);
        array.sort_unstable();
        array
    }
    let mut random = random();
    let inputs: Vec<[i32; 100]> = (0..64)
        .map(|bits| from_fn(|_| random.random::<i32>() >> (bits / 2)))
        .collect();
    agree(&inputs, |values| {
        (
            sorted::<5>(&values),
            sorted::<24>(&values),
            sorted::<100>(&values),
        )
    });
}

#[test]
fn orderings_keep_their_negative_tag() {
    let arrays = [[1, 2, 3], [1, 2, -3], [0, 9, 9], [-1, 0, 0]];
    let results = agree(&pairs(&arrays), |(a, b): ([i32; 3], [i32; 3])| {
        let number = match a.cmp(&b) {
            Ordering::Less => 10,
            Ordering::Equal => 20,
            Ordering::Greater => 30,
        };
        // Arrays of bytes are compared by `memcmp`.
        let bytes = a.map(|x| x as u8).cmp(&b.map(|x| x as u8));
        (
            number,
            bytes as i64,
            a.partial_cmp(&b).map(Ordering::reverse),
        )
    });
    assert_eq!([0, 1, 4].map(|i| results[i].0), [20, 30, 10]);
}

#[test]
fn options_in_niches_keep_their_meaning() {
    let results = agree(&[(10, 3), (0, 1), (7, 5)], |(end, step): (u32, usize)| {
        let mut halves = [0u8; 4];
        if let Some((front, back)) = halves.split_at_mut_checked(step) {
            front.fill(1);
            back.fill(2);
        }
        let nested = (end > 0).then_some((step < 4).then_some(end > 8));
        (
            (0..end).step_by(step).sum::<u32>(),
            halves,
            nested,
            char::from_digit(end, 10),
        )
    });
    assert_eq!(results[0], (18, [1, 1, 1, 2], Some(Some(true)), None));
}

/// Once a driver knows the captures, each of these is a saturating subtraction.
#[test]
fn differences_that_stop_at_a_captured_zero() -> falx::Result<()> {
    fn forms([a, b]: [u64; 2], floor: u64, rounds: u64) -> [u64; 3] {
        let stirred = |x: u64| (0..rounds).fold(x, |x, round| x.rotate_left(7) ^ round);
        [
            if a > b { a - b } else { floor },
            if a > b { stirred(a - b) } else { floor },
            if a > b { stirred(a) } else { b }.wrapping_sub(b),
        ]
    }
    let numbers = Vec::from_iter(edges().into_iter().map(|it| it as u64));
    let inputs = Vec::from_iter(pairs(&numbers).into_iter().map(<[u64; 2]>::from));
    let (given, found) = (
        Buffer::from_vec(inputs.clone()),
        Buffer::zeroed(inputs.len())?,
    );
    let (floor, rounds) = std::hint::black_box((0, 0));
    queue().parallel_for(
        inputs.len(),
        (given.read(), found.write()),
        move |i, (given, found)| {
            *found = forms(given[i], floor, rounds);
        },
    )?;
    let expected = inputs.iter().map(|&[a, b]| [a.saturating_sub(b); 3]);
    assert_eq!(found.to_vec()?, Vec::from_iter(expected));
    Ok(())
}

/// Once a driver knows the captures, the first of these has one of two constant indices, and the rest multiply by the
/// lowest bit of the id.
#[test]
fn products_with_a_remainder_of_a_captured_two() -> falx::Result<()> {
    fn forms(id: usize, [two, one]: [usize; 2], colours: &[[u32; 3]], factor: u32) -> [u32; 7] {
        let mut few = [factor; 7];
        few[((id % 5 / (3 * two)) as isize - 5).clamp(0, 6) as usize] = 9;
        [
            few[id % 7],
            (id % two.max(1)).min(15) as u32 * factor,
            (id % two) as u32 * factor,
            (id & one) as u32 * factor,
            ((id - id / two * two) * factor as usize) as u32,
            colours[id % two][1],
            colours[id & 1][2],
        ]
    }
    let (colours, captures) = ([[1, 2, 3], [4, 5, 6]], std::hint::black_box([2, 1]));
    let (given, found) = (Buffer::from_slice(&colours), Buffer::zeroed(100)?);
    queue().parallel_for(
        100,
        (given.read(), found.write()),
        move |id, (given, found)| {
            *found = forms(id, captures, given, given[1][0]);
        },
    )?;
    assert_eq!(
        found.to_vec()?,
        Vec::from_iter((0..100).map(|id| forms(id, captures, &colours, 4)))
    );
    Ok(())
}

//! Kernels that `cpu` vectorizes across work-items give what a plain loop would.

use falx::{Buffer, ErrorKind, Result};
use falx_image::catalog::Lanes;

use crate::support::{assert_fails, images, is_compiled, queue};

/// Not a multiple of any width.
const N: usize = 4099;

fn mix(x: usize) -> u32 {
    let x = (x as u32).wrapping_add(1).wrapping_mul(0x9e37_79b1);
    (x ^ (x >> 15)).wrapping_mul(0x85eb_ca6b)
}

/// What the compiler did with the one kernel of this test.
fn lanes_of(test: &str) -> Lanes {
    let mut kernels = images().filter(|kernel| kernel.name.contains(test));
    kernels.next().expect("the test has a kernel").lanes
}

#[track_caller]
pub fn assert_vectorized(test: &str) {
    if is_compiled() {
        let lanes = lanes_of(test);
        assert!(matches!(lanes, Lanes::Many(_)), "{lanes:?}");
    }
}

/// Checks `f` against the host. Where it gives `None`, the output must keep its value.
fn compare(f: impl Fn(usize, &[u32]) -> Option<u32> + Copy + Send + Sync + 'static) -> Result<()> {
    let input: Vec<u32> = (0..N).map(mix).collect();
    let expected: Vec<u32> = (0..N).map(|i| f(i, &input).unwrap_or(7)).collect();
    let (input, output) = (Buffer::from_vec(input), Buffer::from_vec(vec![7; N]));
    queue().parallel_for(
        N,
        (input.read(), output.write()),
        move |i, (input, output)| {
            if let Some(value) = f(i, input) {
                *output = value;
            }
        },
    )?;
    assert!(output.to_vec()? == expected);
    Ok(())
}

#[test]
fn a_float_sum_in_a_uniform_loop_keeps_its_bits() -> Result<()> {
    assert_vectorized("a_float_sum");
    compare(|i, x| {
        let own = (x[i] >> 9) as f32;
        let terms = x[..50]
            .iter()
            .map(|&other| 1.0 / ((other as f32 - own).abs() + 0.5).sqrt());
        Some(terms.sum::<f32>().to_bits())
    })
}

#[test]
fn lanes_leave_nested_loops_at_different_times() -> Result<()> {
    assert_vectorized("lanes_leave_nested_loops");
    compare(|i, x| {
        let (mut state, mut last) = (x[i], 0);
        'outer: for round in 0..x[0] % 64 + 9 {
            // Each of these is the same in all lanes until they leave.
            let mut step = round;
            while state & 3 != 0 {
                state = (state ^ state >> 7)
                    .wrapping_mul(0x2c1b_3c6d)
                    .wrapping_add(step);
                step = step.wrapping_add(3);
                match state >> 28 {
                    0 => break 'outer,
                    1 if round > 2 => return None,
                    _ => {}
                }
            }
            (state, last) = (state.rotate_left(5) ^ step, round);
        }
        Some(state.wrapping_add(last))
    })
}

#[test]
fn idle_lanes_neither_trap_nor_touch_memory() -> Result<()> {
    assert_vectorized("idle_lanes");
    compare(|i, x| {
        let (divisor, far) = (x[i] & 3, x[i] as usize >> 19);
        let mut sum = if i >= 3 { x[i - 3] } else { 0 };
        sum ^= x.get(i.wrapping_add(5)).copied().unwrap_or(1);
        // The address is wild where it is not used.
        sum ^= x.get(far << (30 * (far & 1))).copied().unwrap_or(2);
        sum ^= sum.checked_div(divisor)?;
        for &other in &x[..40] {
            sum = sum.rotate_left(3) ^ other;
        }
        Some(sum)
    })
}

#[test]
fn casts_from_floats_saturate() -> Result<()> {
    assert_vectorized("casts_from_floats");
    compare(|i, x| {
        const EDGES: [f32; 8] = [
            f32::NAN,
            -0.9,
            255.5,
            256.0,
            -128.5,
            2147483648.0,
            -2147483648.0,
            4294967296.0,
        ];
        let one = if i < 8 {
            EDGES[i]
        } else {
            f32::from_bits(x[i])
        };
        let two = f64::from(one) - 0.5;
        let casts = [
            one as u8 as u32,
            one as i8 as u32,
            one as i32 as u32,
            one as u32,
            two as i32 as u32,
            two as u32,
        ];
        Some(casts.into_iter().fold(0, |all, it| all.rotate_left(5) ^ it))
    })
}

#[test]
fn each_lane_has_its_own_array() -> Result<()> {
    assert_vectorized("its_own_array");
    compare(|i, x| {
        let mut counts = [0u32; 13];
        for &salt in &x[..30] {
            let mut hash = x[i];
            for &other in &x[..x.len().min(20)] {
                hash = hash.rotate_left(7).wrapping_add(other ^ salt);
            }
            counts[hash as usize % 8] ^= hash;
        }
        Some(counts[i % 13])
    })
}

#[test]
fn a_panic_names_the_lane_that_failed() {
    assert_vectorized("names_the_lane");
    let (q, input) = (queue(), Buffer::from_vec((0..N as u32).collect()));
    let run = |bad: u32, offset: usize| {
        let output = Buffer::from_vec(vec![0u32; N]);
        q.parallel_for(N, (input.read(), output.write()), move |i, (x, output)| {
            if x[i] % 2 == 1 {
                let value = x[i.wrapping_add(offset)];
                assert!(value != bad, "{value} is bad at {i}");
                *output = x
                    .iter()
                    .take(9)
                    .fold(value, |sum, &it| sum.rotate_left(1) ^ it);
            }
        })?;
        output.to_vec()
    };
    // Work-item 4098 would be out of range, but it is idle.
    assert!(run(0, 1).is_ok());
    assert!(run(2004, 0).is_ok());
    let words = ["2005 is bad at 2005", "work-item 2005"];
    assert_fails(run(2005, 0), ErrorKind::Panic, &words);
    let words = ["the index is 18446744073709551615", "work-item 1 "];
    assert_fails(run(u32::MAX, usize::MAX - 1), ErrorKind::Panic, &words);
}

#[test]
fn a_kernel_that_would_be_slower_says_why() -> Result<()> {
    if is_compiled() {
        let reason = "neighbouring work-items use memory that is not adjacent";
        assert_eq!(lanes_of("would_be_slower"), Lanes::One(reason.into()));
    }
    compare(|i, x| Some((0..x[1] % 8 + 4).fold(x[i], |at, _| x[at as usize % 4096])))
}

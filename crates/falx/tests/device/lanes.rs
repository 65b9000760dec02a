//! Kernels that `cpu` vectorizes across work-items give what a plain loop would.

use falx::{Buffer, ErrorKind, Local, NdRange, Result};
use falx_image::image::{Grouping, Host, Lanes};

use crate::support::{assert_fails, has_images, images, queue};

/// Not a multiple of any width.
const N: usize = 4099;

fn mix(x: usize) -> u32 {
    let x = (x as u32).wrapping_add(1).wrapping_mul(0x9e37_79b1);
    (x ^ (x >> 15)).wrapping_mul(0x85eb_ca6b)
}

/// What the compiler made of the one kernel of this test.
fn compiled(test: &str) -> Host {
    let is_ours = |name: &str| name.contains("::lanes::") && name.contains(test);
    let kernel = images().find(|kernel| is_ours(&kernel.name));
    let kernel = kernel.expect("the test has a kernel");
    kernel.general("cpu").unwrap().host().unwrap().clone()
}

#[track_caller]
fn assert_vectorized(test: &str) {
    if has_images("cpu") {
        let lanes = compiled(test).lanes;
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
    if has_images("cpu") {
        let reason = "neighbouring work-items use memory that is not adjacent";
        assert_eq!(compiled("would_be_slower").lanes, Lanes::One(reason.into()));
    }
    compare(|i, x| Some((0..x[1] % 8 + 4).fold(x[i], |at, _| x[at as usize % 4096])))
}

#[test]
fn values_and_arrays_outlive_barriers_in_groups_of_any_width() -> Result<()> {
    assert_vectorized("outlive_barriers");
    for size in [1, 5, 16, 24, 48] {
        let output = Buffer::<u32>::zeroed(240)?;
        let accessors = (output.write(), Local::<u32>::new(size));
        queue().parallel_for(
            NdRange::new(240, size),
            accessors,
            |item, (output, tile)| {
                let (me, size) = (item.local_id(), item.local_range());
                let (mut value, mut history) = (mix(item.global_id()), [0; 4]);
                for round in 0..size {
                    tile.set(me, value);
                    item.barrier();
                    history[round % 4] = value;
                    if me < round {
                        value = value.rotate_left(1) ^ tile.get(me.wrapping_add(1));
                    }
                    item.barrier();
                }
                *output = value ^ history[me % 4];
            },
        )?;

        let mut values: Vec<u32> = (0..240).map(mix).collect();
        let mut history = vec![[0; 4]; 240];
        for round in 0..size {
            for i in 0..240 {
                history[i][round % 4] = values[i];
                if i % size < round {
                    values[i] = values[i].rotate_left(1) ^ values[i + 1];
                }
            }
        }
        let expected = (0..240).map(|i| values[i] ^ history[i][i % size % 4]);
        assert_eq!(output.to_vec()?, Vec::from_iter(expected), "{size}");
    }
    Ok(())
}

#[test]
fn barriers_at_different_places_are_split_but_not_vectorized() -> Result<()> {
    if has_images("cpu") {
        let kernel = compiled("at_different_places");
        let reason = "neighbouring work-items may reach different barriers";
        assert_eq!(
            (kernel.grouping, kernel.lanes),
            (Grouping::Whole, Lanes::One(reason.into()))
        );
    }
    let output = Buffer::<usize>::zeroed(16)?;
    let accessors = (output.write(), Local::<usize>::new(16));
    queue().parallel_for(NdRange::new(16, 16), accessors, |item, (output, tile)| {
        let me = item.local_id();
        // Work-item `me` writes after its `me`-th barrier.
        (0..me).for_each(|_| item.barrier());
        tile.set(me, if me == 0 { 1 } else { 2 * tile.get(me - 1) });
        (me..16).for_each(|_| item.barrier());
        *output = tile.get(15 - me);
    })?;
    assert_eq!(
        output.to_vec()?,
        Vec::from_iter((0..16).map(|i| 1 << (15 - i)))
    );
    Ok(())
}

#[test]
fn a_reduction_takes_every_work_item_once() -> Result<()> {
    // A vector of NEON's holds only two doubles, which is too few to pay.
    if cfg!(target_arch = "x86_64") {
        assert_vectorized("takes_every_work_item");
    }
    for n in [1, 7, 9, N, 100_003] {
        let input = Buffer::from_vec((0..n).map(|i| f64::from(mix(i) >> 24)).collect());
        let total = Buffer::from_vec(vec![0.0]);
        queue().parallel_for(n, (input.read(), total.sum()), |i, (x, total)| {
            *total += x[i] * x[i]
        })?;
        let expected: u64 = (0..n).map(|i| u64::from(mix(i) >> 24).pow(2)).sum();
        assert_eq!(total.to_vec()?, [expected as f64]);
    }
    Ok(())
}

#[test]
fn branches_on_an_index_hold_where_it_wraps_round() -> Result<()> {
    fn case(i: usize, shift: usize, limit: usize, weights: &[u32]) -> u32 {
        let sum = |scale: u32| {
            weights
                .iter()
                .fold(scale, |all, &it| all.wrapping_mul(scale) ^ it)
        };
        let (index, mut all) = (i.wrapping_add(shift), i as u32);
        if index < limit {
            all = sum(all);
        }
        if (index as u32) > limit as u32 {
            all = sum(all ^ 1);
        }
        if limit >= index.wrapping_mul(3) {
            all = sum(all ^ 2);
        }
        all
    }

    let (q, weights) = (queue(), [3, 5, 8]);
    let edges = [0, 1, 13, 1 << 31, 1 << 32, 1 << 63];
    let edges = Vec::from_iter(
        edges
            .into_iter()
            .flat_map(|it: usize| [it, it.wrapping_sub(21)]),
    );
    let (table, results) = (Buffer::from_vec(weights.to_vec()), Buffer::zeroed(64)?);
    for (shift, limit) in crate::oracle::pairs(&edges) {
        q.parallel_for(
            64,
            (table.read(), results.write()),
            move |i, (table, result)| *result = case(i, shift, limit, table),
        )?;
        let expected = Vec::from_iter((0..64).map(|i| case(i, shift, limit, &weights)));
        assert_eq!(results.to_vec()?, expected, "{shift:#x} and {limit:#x}");
    }
    assert_vectorized("branches_on_an_index");
    Ok(())
}

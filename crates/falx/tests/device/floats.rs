//! Floating point: the host's bits where Rust defines them, and `docs/math.md` elsewhere.

use half::f16;
use rand::RngExt;

use crate::oracle::{agree, map_on, pairs, random};
use crate::support::queue;

/// The ulps that the documentation allows a method, in column 1 for `f32` or 2 for `f64`.
fn documented(method: &str, column: usize) -> u64 {
    (include_str!("../../../../docs/math.md").lines())
        .map(|line| line.split('|').skip(1).collect::<Vec<_>>())
        .find(|cells| cells.len() > 2 && cells[0].contains(&format!("`{method}`")))
        .and_then(|cells| cells[column].trim().parse().ok())
        .unwrap_or_else(|| panic!("`{method}` is not documented"))
}

/// Pairs of numbers: edge cases, any bits at all, and ordinary sizes.
macro_rules! inputs {
    ($float:ident) => {{
        let (tiny, pi) = ($float::from_bits(1), std::$float::consts::PI);
        let edges = [
            0.0,
            tiny,
            $float::MIN_POSITIVE,
            0.5 - $float::EPSILON / 4.0,
            0.5,
            1.0,
            2.0,
            2.5,
            3.0,
            pi,
            255.5,
            2147483648.0,
            1e22,
            $float::MAX,
            $float::INFINITY,
            $float::NAN,
        ];
        let mut inputs = pairs(edges.map(|x| [x, -x]).as_flattened());
        let mut random = random();
        for _ in 0..1000 {
            inputs.push([(); 2].map(|()| $float::from_bits(random.random())).into());
            for size in [1.0, 10.0, 120.0, 800.0, 1e6] {
                inputs.push((
                    random.random_range(-size..size),
                    random.random_range(-20.0..20.0),
                ));
            }
        }
        inputs
    }};
}

macro_rules! precision {
    ($name:ident, $float:ident, $other:ident, $column:literal) => {
        mod $name {
            use super::*;

            /// Rust leaves a NaN's bits open.
            fn bits(x: $float) -> Option<u64> {
                (!x.is_nan()).then_some(x.to_bits().into())
            }

            #[test]
            fn arithmetic_comparisons_and_casts_give_the_hosts_bits() {
                agree(&inputs!($float), |(x, y)| (
                    // Adding zero hides the sign of a zero from `min` and `max`, which is open too.
                    [x + y, x - y, x * y, x / y, x % y, -x, x * y + x, x.min(y) + 0.0, x.max(y) + 0.0, x as $other as $float].map(bits),
                    ([x < y, x <= y, x == y, x != y, x >= y, x > y], x.partial_cmp(&y), x.total_cmp(&y)),
                    [x.is_nan(), x.is_finite(), x.is_normal(), x.is_subnormal(), x.is_sign_negative()],
                    (x as u8, x as i8, x as u16, x as i16, x as u32, x as i32, x as u64, x as i64, x as u128, x as i128),
                ));
            }

            #[test]
            fn methods_are_within_their_documented_ulps() {
                let (names, evaluate) = methods! { $float, x, y:
                    abs() signum() copysign(y) floor() ceil() round() round_ties_even() trunc() fract()
                    sqrt() recip() mul_add(y, x) mul_add(y, 0.75) mul_add(y, -1e-19) div_euclid(y) rem_euclid(y) powi(y as i32) clamp(-1.0, 2.0)
                    midpoint(y) next_up() next_down() to_degrees() to_radians()
                    sin() cos() tan() asin() acos() atan() atan2(y) sinh() cosh() tanh() asinh() acosh() atanh()
                    exp() exp2() exp_m1() ln() log2() log10() ln_1p() log(y) powf(y) cbrt() hypot(y)
                };
                let inputs = inputs!($float);
                let results = map_on(&queue(), &inputs, evaluate).unwrap();
                let expected: Vec<_> = inputs.iter().copied().map(evaluate).collect();
                let mut too_far = Vec::new();
                for (method, name) in names.into_iter().enumerate() {
                    let ulps = |i: usize| match [&results, &expected].map(|all| bits(all[i][method])) {
                        [Some(got), Some(expected)] => got.abs_diff(expected),
                        [None, None] => 0,
                        _ => u64::MAX,
                    };
                    let worst = (0..inputs.len()).max_by_key(|&i| ulps(i)).unwrap();
                    let line = format!("{name}: {} ulps at {:?}", ulps(worst), inputs[worst]);
                    println!("{line}");
                    // There the host computes it with `pow`.
                    let is_bounded = !(cfg!(windows) && name == "powi");
                    too_far.extend((is_bounded && ulps(worst) > documented(name, $column)).then_some(line));
                }
                assert!(too_far.is_empty(), "{too_far:#?}");
            }
        }
    };
}

/// The methods' names, and a closure that calls them all.
macro_rules! methods {
    ($float:ty, $x:ident, $y:ident: $($method:ident $arguments:tt)+) => {
        ([$(stringify!($method)),+], |($x, $y): ($float, $float)| [$($x.$method $arguments),+])
    };
}

precision!(single, f32, f64, 1);
precision!(double, f64, f32, 2);

#[test]
fn halves_convert_and_compute() {
    let mut random = random();
    let inputs: Vec<(f16, f32)> = (0..=u16::MAX)
        .step_by(7)
        .map(|bits| {
            (
                f16::from_bits(bits),
                random.random_range(-7e4..7e4) * random.random::<f32>().powi(20),
            )
        })
        .collect();
    agree(&inputs, |(half, single)| {
        let other = f16::from_f32(single);
        let results = [
            other,
            half + other,
            half * other,
            half / other,
            f16::from_f64(half.to_f64()),
        ];
        (
            results.map(|x| (!x.is_nan()).then_some(x.to_bits())),
            half.partial_cmp(&other),
        )
    });
}

#[test]
fn the_root_of_every_significand_is_rounded_to_the_nearest() -> falx::Result<()> {
    let wrong = falx::Buffer::<u32>::zeroed(1)?;
    // These are all the floats from 1 up to 4. Any other normal one differs from one of them by a power of four.
    queue().parallel_for(1 << 24, wrong.sum(), |i, wrong| {
        let x = f32::from_bits(1f32.to_bits() + i as u32);
        // In units of 2⁻²⁴ for the root and of their square for `x`, so that the midpoints are whole.
        let root = 2 * (u64::from(x.sqrt().to_bits() - 1f32.to_bits()) + (1 << 23));
        let exact = (i as u64 % (1 << 23) + (1 << 23)) << (25 + (i >> 23));
        *wrong += u32::from(!((root - 1) * (root - 1)..(root + 1) * (root + 1)).contains(&exact));
    })?;
    assert_eq!(wrong.to_vec()?, [0]);
    Ok(())
}

#[test]
fn the_least_subnormal_is_not_taken_for_true() {
    let widened = agree(&[0u64, 7], |x| {
        let (from_flag, chosen) = (
            f32::from_bits((x > 3).into()),
            [0.0, 1e-45f32][x as usize & 1],
        );
        (f64::from(from_flag), from_flag as i64, f64::from(chosen))
    });
    let least = f64::from(f32::from_bits(1));
    assert_eq!(widened, [(0.0, 0, 0.0), (least, 0, least)]);
}

//! Measures the functions written here against the host's, in higher precision where there is one.

use std::f64::consts::FRAC_PI_2;

use falx_device::math::{self, fast};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg32;

/// How many `f32` ulps `got` is from `exact`.
fn error(got: f32, exact: f64) -> f64 {
    let rounded = exact as f32;
    if got.to_bits() == rounded.to_bits() || (got.is_nan() && exact.is_nan()) {
        return 0.0;
    }
    if !(got + rounded).is_finite() && !(got - rounded).is_finite()
        || got.is_sign_negative() != exact.is_sign_negative()
    {
        return f64::INFINITY;
    }
    let ulp = rounded.abs().next_up() - rounded.abs();
    (f64::from(got) - exact).abs() / f64::from(ulp)
}

fn edges() -> impl Iterator<Item = f32> + Clone {
    [
        0.0,
        1e-45,
        0.5,
        1.0,
        2.0,
        3.0,
        16777215.0,
        f32::MAX,
        f32::INFINITY,
        f32::NAN,
    ]
    .into_iter()
    .flat_map(|x| [x, -x])
}

#[test]
fn single_precision_functions_are_within_their_ulps() {
    type Row = (&'static str, fn(f32) -> f32, fn(f64) -> f64, f64);
    let rows: [Row; 9] = [
        ("sin", math::sinf, f64::sin, 1.6),
        ("cos", math::cosf, f64::cos, 1.6),
        ("tan", math::tanf, f64::tan, 3.2),
        ("exp", math::expf, f64::exp, 1.2),
        ("exp2", math::exp2f, f64::exp2, 1.0),
        ("exp10", math::exp10f, |x| 10f64.powf(x), 1.2),
        ("ln", math::logf, f64::ln, 1.0),
        ("log2", math::log2f, f64::log2, 1.0),
        ("log10", math::log10f, f64::log10, 1.0),
    ];
    let spread = (0..=u32::MAX).step_by(40_009).map(f32::from_bits);
    let near_zeros = (1..50_000).map(|k| (f64::from(k) * FRAC_PI_2) as f32);
    for x in spread.chain(near_zeros).chain(edges()) {
        for (name, ours, exact, bound) in rows {
            assert!(error(ours(x), exact(x.into())) <= bound, "{name}({x:e})");
        }
    }
}

#[test]
fn powers_are_within_their_ulps_up_to_overflow() {
    let mut rng = Pcg32::seed_from_u64(1);
    let random = (0..100_000).map(|i| {
        let x = if i % 2 == 0 {
            rng.random_range(0.5..2.0)
        } else {
            f32::from_bits(rng.random())
        };
        (x, rng.random_range(-155.0..135.0) / x.abs().log2())
    });
    for (x, y) in edges()
        .flat_map(|x| edges().map(move |y| (x, y)))
        .chain(random)
    {
        let (wide_x, wide_y, n) = (f64::from(x), f64::from(y), y as i32);
        assert!(
            error(math::powf(x, y), wide_x.powf(wide_y)) <= 2.5,
            "{x:e} ^ {y:e}"
        );
        assert!(
            error(math::hypotf(x, y), wide_x.hypot(wide_y)) <= 1.3,
            "hypot({x:e}, {y:e})"
        );
        assert_eq!(
            error(math::powif(x, n), x.powi(n).into()),
            0.0,
            "{x:e} ^ {n}"
        );
        assert!(
            x.is_nan() || math::powi(wide_x, n) == wide_x.powi(n),
            "{x:e} ^ {n}"
        );
    }
}

#[test]
fn powers_of_ten_are_exact() {
    for n in 0..=10 {
        assert_eq!(math::powf(10.0, n as f32), 10f32.powi(n));
        assert_eq!(math::log10f(10f32.powi(n)), n as f32);
    }
}

#[test]
fn double_precision_functions_are_near_the_hosts() {
    type Row = (&'static str, fn(f64) -> f64, fn(f64) -> f64, u64);
    let rows: [Row; 4] = [
        ("sin", math::sin, f64::sin, 2),
        ("cos", math::cos, f64::cos, 2),
        ("tan", math::tan, f64::tan, 4),
        ("exp", math::exp, f64::exp, 1),
    ];
    let mut rng = Pcg32::seed_from_u64(1);
    let random = (0..30_000).flat_map(|_| {
        [
            f64::from_bits(rng.random()),
            rng.random_range(-760.0..760.0),
            f64::from(rng.random::<i32>()) * FRAC_PI_2,
        ]
    });
    for x in random.chain(edges().map(f64::from)) {
        for (name, ours, host, bound) in rows {
            let (ours, host) = (ours(x), host(x));
            assert!(
                ours.to_bits().abs_diff(host.to_bits()) <= bound
                    || (ours.is_nan() && host.is_nan()),
                "{name}({x:e})"
            );
        }
    }
}

#[test]
fn the_double_nearest_a_right_angle_is_reduced_exactly() {
    // 61 bits cancel. The value is from 2000-bit arithmetic.
    assert_eq!(
        math::cos(6381956970095103.0 * 2f64.powi(797)),
        -4.687165924254628e-19
    );
}

#[test]
fn fast_functions_are_near_the_careful_ones() {
    type Function = fn(f32) -> f32;
    let rows: [(Function, Function); 10] = [
        (fast::sinf, math::sinf),
        (fast::cosf, math::cosf),
        (fast::tanf, math::tanf),
        (fast::expf, math::expf),
        (fast::exp2f, math::exp2f),
        (fast::exp10f, math::exp10f),
        (fast::logf, math::logf),
        (fast::log2f, math::log2f),
        (fast::log10f, math::log10f),
        (|x| fast::powf(x, 2.3), |x| math::powf(x, 2.3)),
    ];
    for (row, (fast, careful)) in rows.into_iter().enumerate() {
        for x in [0.01, 0.7, 1.3, 3.0] {
            assert!(
                (fast(x) / careful(x) - 1.0).abs() < 2e-6,
                "row {row} at {x}"
            );
        }
    }
}

#[test]
fn casts_to_128_bits_saturate_as_the_hosts_do() {
    let powers = (0..130).map(|n| 2f64.powi(n));
    let near = powers.flat_map(|x| [x, x.next_down(), x * 1.2345678901234567]);
    for x in near.flat_map(|x| [x, -x]).chain(edges().map(f64::from)) {
        assert_eq!(
            (math::fixunsdfti(x), math::fixdfti(x)),
            (x as u128, x as i128),
            "{x}"
        );
        let x = x as f32;
        assert_eq!(
            (math::fixunssfti(x), math::fixsfti(x)),
            (x as u128, x as i128),
            "{x}"
        );
    }
}

#[test]
fn casts_from_128_bits_round_as_the_hosts_do() {
    // Ties in either precision, with and without a far lower bit to break them.
    let patterns = [
        0,
        u128::MAX,
        1 << 127,
        1 << 127 | 1 << 103,
        1 << 127 | 3 << 103,
        1 << 127 | 1 << 74,
        1 << 127 | 3 << 74,
    ];
    let shifted = (0..128).flat_map(|shift| patterns.map(|bits| bits >> shift));
    for x in shifted.flat_map(|x| [x, x ^ 1, x.wrapping_neg()]) {
        assert_eq!(
            (math::floatuntisf(x), math::floatuntidf(x)),
            (x as f32, x as f64),
            "{x}"
        );
        let x = x as i128;
        assert_eq!(
            (math::floattisf(x), math::floattidf(x)),
            (x as f32, x as f64),
            "{x}"
        );
    }
}

//! A call gets the same bits from math functions on `cpu` as on any other device.

use std::hint::black_box;

use falx::prelude::*;
use falx::{Device, Queue};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg32;

use crate::support::{discrete_queue, is_compiled};

fn cpu() -> Queue {
    Queue::on(&Device::named("cpu").unwrap()).unwrap()
}

/// Defines a module of tests whose one call site computes each of the expressions.
macro_rules! compare {
    ($name:ident, $float:ident, |$x:ident, $y:ident| $($expression:expr,)+) => {
        mod $name {
            use super::*;

            type F = $float;
            const TEXTS: &[&str] = &[$(stringify!($expression)),+];

            fn arguments() -> Vec<(F, F)> {
                let small = [0.0, F::from_bits(1), F::MIN_POSITIVE, 0.125, 0.5, 1.0, 2.0, 3.0, 8.0];
                let large = [10.0, 88.5, 709.5, F::MAX, F::INFINITY, F::NAN];
                let edges = small.into_iter().chain(large).flat_map(|x| [x, -x]);
                let mut all = Vec::from_iter(edges.clone().flat_map(|x| edges.clone().map(move |y| (x, y))));
                let mut rng = Pcg32::seed_from_u64(1);
                for _ in 0..5000 {
                    all.push((F::from_bits(rng.random()), F::from_bits(rng.random())));
                    for limit in [1.0, 12.0, 1.1 * F::MAX_EXP as F] {
                        all.push((rng.random_range(-limit..limit), rng.random_range(-limit..limit)));
                    }
                }
                all
            }

            fn results(q: &Queue, arguments: &[(F, F)]) -> Vec<[F; TEXTS.len()]> {
                q.install(|| arguments.par_iter().map(|&($x, $y)| [$($expression),+]).collect())
            }

            #[test]
            fn every_method_gives_the_same_bits() {
                let Some(q) = discrete_queue() else { return };
                let arguments = arguments();
                let (host, device) = (results(&cpu(), &arguments), results(&q, &arguments));
                // There the host computes it with `pow`.
                let columns = TEXTS.iter().enumerate().filter(|it| !(cfg!(windows) && it.1.contains("powi")));
                let differences = columns.filter_map(|(column, text)| {
                    let pairs = host.iter().zip(&device).map(|(a, b)| (a[column], b[column]));
                    // Rust leaves the bits of a NaN open.
                    let differ = |a: F, b: F| a.to_bits() != b.to_bits() && !(a.is_nan() && b.is_nan());
                    let ((a, b), at) = pairs.zip(&arguments).find(|&((a, b), _)| differ(a, b))?;
                    Some(format!("{text} at {at:?} is {a:e} on cpu and {b:e} on the device"))
                });
                assert_eq!(Vec::from_iter(differences), [""; 0]);
            }
        }
    };
}

macro_rules! precisions {
    ($($expressions:tt)+) => {
        compare!(single, f32, $($expressions)+);
        compare!(double, f64, $($expressions)+);
    };
}

precisions! {
    |x, y|
    // The optimizer computes the first two with one call.
    x.sin(), x.cos(), y.sin(), (x + y).cos(), x.tan(),
    x.asin(), x.acos(), x.atan(), x.atan2(y),
    x.sinh(), x.cosh(), x.tanh(), x.asinh(), x.acosh(), x.atanh(),
    x.exp(), x.exp2(), x.exp_m1(),
    x.ln(), x.log2(), x.log10(), x.ln_1p(), x.log(y),
    x.powf(y), x.cbrt(), x.hypot(y),
    x.powi(y as i32), x.powi(7), x.powi(-3),
    // It rewrites these.
    x.powf(2.0), x.powf(0.5), x.powf(-1.0), x.powf(1.0),
    F::powf(2.0, x), F::powf(8.0, x), F::powf(0.125, x), F::powf(10.0, x),
    (x as i32 as F).exp2(), F::powf(2.0, y as i32 as F),
    (-y).tan(), (-y).sinh(), (-y).cosh(), y.abs().cos(),
    // It computes these, or parts of them, with the C library.
    x.log(10.0), F::powi(1.1, 37), F::sin(F::tan(0.7)),
    F::tan(0.3), F::tan(0.4), F::tan(0.6), F::tan(0.8), F::tan(0.9), F::tan(1.1), F::tan(1.3),
    F::cos(0.3), F::cos(0.9), F::cos(1.1), F::cos(1.3), F::cos(2.1), F::cos(4.1), F::cos(5.3),
    F::acos(0.3), F::sinh(0.7), F::tanh(0.7), F::ln_1p(0.7), F::atan2(0.7, 0.3), F::powf(0.7, 2.2),
}

#[test]
fn code_outside_a_call_keeps_the_c_librarys_results() {
    if !is_compiled() || falx_image::sections::device_math().is_none() {
        return falx_testing::skip("a `cargo falx` build, and a processor with FMA");
    }
    let name = match std::env::consts::OS {
        "windows" => "ucrtbase.dll",
        _ => "libm.so.6",
    };
    // SAFETY: this is the C library, and these are the name and the type of one of its functions.
    let library_tan: extern "C" fn(f32) -> f32 = unsafe {
        *Box::leak(Box::new(libloading::Library::new(name).unwrap()))
            .get(b"tanf")
            .unwrap()
    };
    let angles = Vec::from_iter((0..100_000).map(|it| it as f32 / 1000.0));
    let in_turn = |tan: &dyn Fn(f32) -> f32| Vec::from_iter(angles.iter().map(|&it| tan(it)));
    let (library, device) = (
        in_turn(&|it| library_tan(it)),
        in_turn(&falx_device::math::tanf),
    );
    assert!(library != device);

    let inside: Vec<f32> = cpu().install(|| angles.par_iter().map(|it| it.tan()).collect());
    assert!(inside == device);
    let outside = || in_turn(&|it| black_box(it).tan());
    assert!(outside() == library);
    assert!(
        rayon::broadcast(|_| outside() == library)
            .iter()
            .all(|&it| it)
    );
}

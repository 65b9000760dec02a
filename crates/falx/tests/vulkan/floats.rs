//! Floats on devices that get them wrong, and the features that a device may lack.

use std::sync::atomic::Ordering::Relaxed;

use falx::options::FlushSubnormals;
use falx::{Aspect, Buffer, ErrorKind, Result};

use crate::support::assert_fails;
use crate::{as_if, queue};

macro_rules! compare {
    ($q:ident, $float:ty) => {{
        let compute =
            |[a, b, c]: [$float; 3]| [a + b, a * b, a / b, a.sqrt(), a.mul_add(b, c), a.min(b)];
        let (tiny, least, above_one) = (
            <$float>::from_bits(1),
            <$float>::MIN_POSITIVE,
            1.0 + <$float>::EPSILON,
        );
        let mut operands = vec![
            [5.0 * tiny, 3.0 * tiny, tiny],
            [least, 0.3, tiny],
            [7.0 * tiny, 1e30, 0.0],
            [above_one, above_one, -(above_one * above_one)],
        ];
        let mut random = fastrand::Rng::with_seed(1);
        operands.extend((0..500).map(|_| [(); 3].map(|()| (random.f64() * 100.0) as $float)));
        let (input, out) = (
            Buffer::from_slice(&operands),
            Buffer::zeroed(operands.len())?,
        );
        $q.parallel_for(
            input.len(),
            (input.read(), out.write()),
            move |i, (input, out)| *out = compute(input[i]),
        )?;
        for (operands, found) in operands.into_iter().zip(out.to_vec()?) {
            assert_eq!(
                found.map(<$float>::to_bits),
                compute(operands).map(<$float>::to_bits),
                "{operands:?}"
            );
        }
    }};
}

#[test]
fn floats_are_rusts_whatever_the_device_gets_wrong() {
    for words in ["", "flushes", "rounds-twice", "flushes,rounds-twice"] {
        as_if(words, |q| {
            compare!(q, f32);
            if q.device().has(Aspect::Fp64) {
                compare!(q, f64);
            }
            Ok(())
        });
    }
}

#[test]
fn one_kernel_keeps_subnormals_unless_its_launch_accepts_flushing() -> Result<()> {
    let q = queue();
    let halve = |may_flush: bool| {
        let (x, kernel) = (
            Buffer::from_vec(vec![3.0, f32::MIN_POSITIVE]),
            |_, x: &mut f32| *x *= 0.5,
        );
        match may_flush {
            true => q.with(FlushSubnormals).parallel_for(2, x.write(), kernel),
            false => q.parallel_for(2, x.write(), kernel),
        }?;
        x.to_vec()
    };
    let (flushed, exact) = (halve(true)?, halve(false)?);
    assert_eq!(exact, [1.5, f32::MIN_POSITIVE / 2.0]);
    // lavapipe's hardware is known to flush. Any other may do either.
    let may_keep = !q.device().name().contains("llvmpipe");
    assert!(
        flushed == [1.5, 0.0] || (may_keep && flushed == exact),
        "{flushed:?}"
    );
    Ok(())
}

#[test]
fn a_device_without_wide_types_refuses_only_the_kernels_that_have_them() {
    as_if("no-fp64,no-atomic64", |q| {
        assert!(!q.device().has(Aspect::Fp64) && !q.device().has(Aspect::Atomic64));
        let (real, count) = (Buffer::from_vec(vec![1.0f64]), Buffer::from_vec(vec![0u64]));
        let refused = q.single_task(real.write(), |x| x[0] /= 3.0);
        assert_fails(refused, ErrorKind::KernelNotSupported, &["fp64"]);
        let refused = q.parallel_for(2, count.atomic(), |_, it| {
            _ = it.at(0).fetch_add(1, Relaxed)
        });
        assert_fails(refused, ErrorKind::KernelNotSupported, &["64"]);
        compare!(q, f32);
        let failed = q.single_task(count.read(), |it| assert!(it[0] == 1, "it is {}", it[0]))?;
        assert_fails(failed.wait(), ErrorKind::Panic, &["it is 0"]);
        let sums = Buffer::<u32>::zeroed(100)?;
        q.parallel_for(100, sums.write(), |i, sum| {
            let numbers = std::hint::black_box(Vec::from_iter(0..=10 * i as u32));
            *sum = numbers.iter().sum();
            if *sum == 0 {
                println!("neither allocating nor printing needs them");
            }
        })?;
        assert_eq!(
            sums.to_vec()?,
            Vec::from_iter((0..100).map(|i| 5 * i * (10 * i + 1)))
        );
        Ok(())
    });
}

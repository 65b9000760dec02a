//! Contraction and fast math apply to the kernels that ask for them, and to no others.

use falx::options::{Contract, FastMath, Strict};
use falx::{Buffer, DeviceKind};

use crate::support::{is_compiled, queue};

#[test]
fn only_a_kernel_that_allows_it_rounds_a_product_and_sum_once() -> falx::Result<()> {
    #[inline(never)]
    fn square_less_one(x: f32) -> f32 {
        x * x - 1.0
    }
    let x = 1.0 + 1.0 / 8192.0f32;
    let (twice, once) = (square_less_one(x), x.mul_add(x, -1.0));
    assert_ne!(twice, once);

    let q = queue();
    let [strict, contracted] = [(); 2].map(|()| Buffer::from_vec(vec![x]));
    // One closure, so that the mode alone tells the two kernels apart.
    let kernel = |_: usize, x: &mut f32| *x = square_less_one(*x);
    q.with(Contract)
        .parallel_for(1, contracted.write(), kernel)?;
    q.with(Strict).parallel_for(1, strict.write(), kernel)?;

    assert_eq!(strict.to_vec()?, [twice]);
    let contracted = contracted.to_vec()?[0];
    // The image for `sim` is baseline x86-64, which cannot fuse. A shader does not where only that would flush.
    let fuses = is_compiled() && matches!(q.device().kind(), DeviceKind::Gpu | DeviceKind::Cpu);
    let is_shader = q.device().id().starts_with("vulkan");
    assert!(contracted == once || (contracted == twice && (!fuses || is_shader)));
    Ok(())
}

#[test]
fn fast_math_stays_near_the_exact_result() -> falx::Result<()> {
    let evaluate = |[x, ..]: [f32; 12]| {
        [
            x.sin(),
            x.cos(),
            (x / 4.0).tan(),
            x.exp(),
            x.exp2(),
            x.ln(),
            x.log2(),
            x.log10(),
            x.powf(1.7),
            x.sqrt(),
            1.0 / x.sqrt(),
            3.0 / x,
        ]
    };
    let inputs: Vec<_> = (1..300).map(|i| [i as f32 / 100.0; 12]).collect();
    let values = Buffer::from_vec(inputs.clone());
    queue()
        .with(FastMath)
        .parallel_for(values.len(), values.write(), move |_, values| {
            *values = evaluate(*values)
        })?;
    for (input, fast) in inputs.into_iter().zip(values.to_vec()?) {
        for (function, (fast, exact)) in fast.into_iter().zip(evaluate(input)).enumerate() {
            assert!(
                (fast - exact).abs() <= 2e-6 * exact.abs().max(1.0),
                "function {function} of {}: {fast} against {exact}",
                input[0]
            );
        }
    }
    Ok(())
}

//! Runs one function in a kernel and on the host.

use std::fmt::Debug;

use falx::{Buffer, DeviceCopy, Queue};

/// Maps `inputs` in a kernel. They come from a buffer, so nothing is folded at compile time.
pub fn map_on<I: DeviceCopy, O: DeviceCopy>(
    q: &Queue,
    inputs: &[I],
    f: impl Fn(I) -> O + Copy + Send + Sync + 'static,
) -> falx::Result<Vec<O>> {
    let outputs = Buffer::from_vec(vec![None; inputs.len()]);
    let inputs = Buffer::from_vec(inputs.to_vec());
    q.parallel_for(
        inputs.len(),
        (inputs.read(), outputs.write()),
        move |i, (inputs, output)| *output = Some(f(inputs[i])),
    )?;
    Ok(outputs.to_vec()?.into_iter().map(Option::unwrap).collect())
}

/// Asserts that a kernel gives the host's results, and returns them.
#[track_caller]
pub fn agree<I, O>(inputs: &[I], f: impl Fn(I) -> O + Copy + Send + Sync + 'static) -> Vec<O>
where
    I: DeviceCopy + Debug,
    O: DeviceCopy + Debug + PartialEq,
{
    let outputs = map_on(&crate::support::queue(), inputs, f).unwrap();
    for (&input, &output) in inputs.iter().zip(&outputs) {
        assert_eq!(
            output,
            f(input),
            "the device and the host differ on {input:?}"
        );
    }
    outputs
}

/// Every ordered pair.
pub fn pairs<T: Copy>(values: &[T]) -> Vec<(T, T)> {
    values
        .iter()
        .flat_map(|&a| values.iter().map(move |&b| (a, b)))
        .collect()
}

/// The same random numbers on every run.
pub fn random() -> impl rand::Rng {
    <rand_pcg::Pcg32 as rand::SeedableRng>::seed_from_u64(1)
}

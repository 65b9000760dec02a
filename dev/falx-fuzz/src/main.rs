//! Runs random kernels on the device that `FALX_DEVICE` names, and compares them with the host.
//! The build script writes them. `README.md` says how to choose and run them.

mod indexing;
mod values;

use std::error::Error;
use std::process::ExitCode;

use falx::Queue;
use falx_image::catalog::Catalog;

/// Fails unless every kernel was compiled for every target, since `cpu` would hide that by running
/// the closure. A plain `cargo` build has nothing to check.
fn check_images() -> Result<(), Box<dyn Error>> {
    if let Some(catalog) = falx_image::sections::catalog() {
        let catalog = Catalog::decode(catalog)?;
        for kernel in catalog.iter() {
            let kernel = kernel?;
            // OpenCL has no barrier in a recursive function, and a launch there says so.
            let is_expected = |backend: &str, reason: &str| {
                backend == "opencl" && reason.contains("a barrier in a recursive function")
            };
            let mut reasons = (kernel.images.iter()).filter_map(|it| {
                it.code
                    .as_ref()
                    .err()
                    .filter(|why| !is_expected(&it.backend, why))
            });
            if let Some(reason) = reasons.next() {
                return Err(format!("{}: {reason}", kernel.name).into());
            }
        }
    }
    Ok(())
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let numbers = std::env::args().skip(1).map(|word| word.parse());
    match numbers.collect::<Result<Vec<usize>, _>>().as_deref() {
        Ok([]) => run(0, 1),
        Ok(&[part, parts]) if part < parts => run(part, parts),
        _ => Err("usage: falx-fuzz [PART PARTS], with PART from 0 to PARTS - 1".into()),
    }
}

fn run(part: usize, parts: usize) -> Result<ExitCode, Box<dyn Error>> {
    let q = Queue::new()?;
    let mut checker = indexing::Checker::new(&q)?;
    let indexing = (indexing::cases::KERNELS.iter().skip(part).step_by(parts))
        .map(|case| checker.check(case).err());
    let values = (values::cases::KERNELS.iter().skip(part).step_by(parts)).flat_map(|it| it(&q));
    let (mut cases, mut failures) = (0, 0);
    for outcome in indexing.chain(values) {
        cases += 1;
        if let Some(failure) = outcome {
            failures += 1;
            eprintln!("{failure}");
        }
    }
    println!(
        "{}: {failures} of {cases} cases differ from the host; {}",
        q.device().name(),
        checker.counts
    );
    check_images()?;
    if failures == 0 {
        return Ok(ExitCode::SUCCESS);
    }
    eprintln!("their source is in {}", env!("OUT_DIR"));
    Ok(ExitCode::FAILURE)
}

#[test]
fn random_kernels_agree_with_the_host() {
    assert_eq!(run(0, 1).unwrap(), ExitCode::SUCCESS);
}

//! Monte Carlo particle transport. It solves four problems on a device, and checks each against
//! its analytic answer and, history by history, against Rayon.

mod bank;
mod problems;

use anyhow::{Result, ensure};
use falx::{Queue, Resident};

#[global_allocator]
static HEAP: falx::Heap = falx::Heap::new();

const USAGE: &str = "\
usage: transport [OPTIONS]
  --particles N   histories for each problem, from 1000 to 100000000 [1000000]";

/// How many standard errors an estimate may be from the answer.
const MOST_ERRORS: f64 = 4.0;

/// A device's `ln`, `sin` and `cos` may differ from the host's in the last bits, which can send
/// a rare history another way.
const MOST_ASTRAY: f64 = 1e-4;

/// The mean of some scores, and its standard error.
fn estimate(scores: impl ExactSizeIterator<Item = f64> + Clone) -> (f64, f64) {
    let n = scores.len() as f64;
    let mean = scores.clone().sum::<f64>() / n;
    let variance = scores.map(|score| (score - mean).powi(2)).sum::<f64>() / (n - 1.0);
    (mean, (variance / n).sqrt())
}

fn main() -> Result<()> {
    let mut arguments = pico_args::Arguments::from_env();
    let count = arguments
        .opt_value_from_str("--particles")?
        .unwrap_or(1_000_000);
    ensure!(
        arguments.finish().is_empty() && (1000..=100_000_000).contains(&count),
        USAGE
    );

    let q = Queue::new()?;
    println!("{count} particles on {}", q.device().name());
    println!("problem       estimate   error     exact  histories unlike Rayon's");
    for problem in problems::all() {
        let (name, exact) = (problem.name, problem.exact);
        let problem = Resident::new(problem);
        let particles = bank::on_device(&q, &problem, count)?;
        let problem = problem.into_inner()?;
        ensure!(particles.len() == count, "{name}: particles were lost");
        let (mean, error) = estimate(particles.iter().map(problem.score));
        let astray = (particles.iter().zip(bank::with_rayon(&problem, count)))
            .filter(|(a, b)| (a.fate, a.collisions) != (b.fate, b.collisions))
            .count();
        println!("{name:<12} {mean:9.5} {error:7.5} {exact:9.5}  {astray}");
        ensure!(
            (mean - exact).abs() <= MOST_ERRORS * error,
            "{name}: the estimate is wrong"
        );
        ensure!(
            astray as f64 <= MOST_ASTRAY * count as f64,
            "{name}: the device and Rayon differ"
        );
    }
    Ok(())
}

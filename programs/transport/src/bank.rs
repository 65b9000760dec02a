//! Follows the same histories on a device and under Rayon.

use falx::{Queue, Resident};
use physics::Random;
use physics::particle::Particle;
use physics::zone::follow;
use rand::SeedableRng;
use rayon::prelude::*;

use crate::problems::Problem;

/// Every particle at birth, with the generator that it goes on to draw from.
fn births(problem: &Problem, count: usize) -> Vec<(Particle, Random)> {
    let birth = |number| {
        let mut random = Random::seed_from_u64(number as u64);
        (problem.source.emit(&mut random), random)
    };
    (0..count).into_par_iter().map(birth).collect()
}

/// Every particle at the end of its history, in order.
pub fn on_device(
    q: &Queue,
    problem: &Resident<Problem>,
    count: usize,
) -> falx::Result<Vec<Particle>> {
    let bank = Resident::new(births(&*problem.host_read()?, count));
    q.parallel_for(
        count,
        (problem.read(), bank.write()),
        |_, (problem, (particle, random))| follow(&problem.zones, particle, random),
    )?;
    Ok(bank.into_inner()?.into_iter().map(|it| it.0).collect())
}

/// The same on the host.
pub fn with_rayon(problem: &Problem, count: usize) -> Vec<Particle> {
    let mut bank = births(problem, count);
    (bank.par_iter_mut()).for_each(|(particle, random)| follow(&problem.zones, particle, random));
    bank.into_iter().map(|it| it.0).collect()
}

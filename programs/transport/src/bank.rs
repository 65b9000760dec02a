//! Follows the same histories on a device and under Rayon.

use falx::{Buffer, DeviceCopy, Queue, algorithms};
use physics::particle::Particle;
use physics::zone::follow;
use rand::SeedableRng;
use rand_pcg::Pcg32;
use rayon::prelude::*;

use crate::problems::Problem;

/// Histories differ in length, so after this many events those that go on are packed together.
const EVENTS_PER_LAUNCH: u32 = 16;

/// A generator at rest. rand's are not `Copy`, so a buffer holds their state instead.
#[derive(Clone, Copy, DeviceCopy)]
struct Stream([u64; 2]);

impl Stream {
    fn save(random: &Pcg32) -> Self {
        Self([random.state(), random.stream()])
    }

    fn resume(self) -> Pcg32 {
        Pcg32::from_state(self.0[0], self.0[1])
    }
}

#[derive(Clone, Copy, DeviceCopy)]
struct History {
    number: usize,
    #[device_copy(unsafe)] // only numbers
    particle: Particle,
    stream: Stream,
}

fn birth(problem: &Problem, number: usize) -> (Particle, Pcg32) {
    let mut random = Pcg32::seed_from_u64(number as u64);
    (problem.source.emit(&mut random), random)
}

/// Every particle at the end of its history, in order.
pub fn on_device(q: &Queue, problem: &Problem, count: usize) -> falx::Result<Vec<Particle>> {
    let born = (0..count).into_par_iter().map(|number| {
        let (particle, random) = birth(problem, number);
        History {
            number,
            particle,
            stream: Stream::save(&random),
        }
    });
    let mut bank = Buffer::from_vec(born.collect());
    let zones = Buffer::from_vec(problem.zones.clone());
    let mut ended = Vec::with_capacity(count);
    while !bank.is_empty() {
        q.parallel_for(
            bank.len(),
            (zones.read(), bank.write()),
            |_, (zones, history)| {
                let mut random = history.stream.resume();
                follow(zones, &mut history.particle, &mut random, EVENTS_PER_LAUNCH);
                history.stream = Stream::save(&random);
            },
        )?;
        ended.extend(algorithms::filter(q, &bank, |it| it.particle.fate.is_some())?.to_vec()?);
        bank = algorithms::filter(q, &bank, |it| it.particle.fate.is_none())?;
    }
    ended.par_sort_unstable_by_key(|it| it.number);
    Ok(ended.into_iter().map(|it| it.particle).collect())
}

/// The same on the host, where each history runs from birth to end with one generator.
pub fn with_rayon(problem: &Problem, count: usize) -> Vec<Particle> {
    let history = |number| {
        let (mut particle, mut random) = birth(problem, number);
        follow(&problem.zones, &mut particle, &mut random, u32::MAX);
        particle
    };
    (0..count).into_par_iter().map(history).collect()
}

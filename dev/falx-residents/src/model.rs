//! `programs/agents`, with 10⁶ agents and 100 steps. The time includes every transfer.

use std::time::Instant;

use agents::agent::Agent;
use agents::world::World;

use crate::bench::{Bench, Report};
use crate::timed;

/// Without a `bench`, it runs under Rayon.
pub fn run(bench: Option<&Bench>, sight: usize) -> anyhow::Result<Report> {
    let run = |count, steps| {
        let (world, agents) = (World::new(sight), Agent::population(count));
        let start = Instant::now();
        let agents = match bench {
            Some(bench) => agents::on_device(&bench.queue, world, agents, steps)?,
            None => agents::with_rayon(world, agents, steps),
        };
        let seconds = start.elapsed().as_secs_f64();
        timed(seconds, agents.iter().fold(0, |all, it| all ^ it.digest()))
    };
    // This loads the kernel, or starts the threads.
    run(1000, 1)?;
    run(1_000_000, 100)
}

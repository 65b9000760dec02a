//! Traders who roam a country of markets. Only the loops in this file know of Rayon or falx.

pub mod agent;
mod behaviour;
pub mod world;

use falx::{Queue, Resident};
use rayon::prelude::*;

use crate::agent::Agent;
use crate::world::World;

/// The agents after this many steps.
pub fn with_rayon(world: World, mut agents: Vec<Agent>, steps: usize) -> Vec<Agent> {
    for _ in 0..steps {
        agents.par_iter_mut().for_each(|agent| agent.step(&world));
    }
    agents
}

/// The same on a device.
pub fn on_device(
    q: &Queue,
    world: World,
    agents: Vec<Agent>,
    steps: usize,
) -> falx::Result<Vec<Agent>> {
    let (count, world, agents) = (agents.len(), Resident::new(world), Resident::new(agents));
    for _ in 0..steps {
        q.parallel_for(
            count,
            (world.read(), agents.write()),
            |_, (world, agent)| agent.step(world),
        )?;
    }
    agents.into_inner()
}

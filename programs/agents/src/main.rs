//! Runs the model on a device and under Rayon, and checks that every agent ends the same.

use std::time::Instant;

use agents::agent::Agent;
use agents::world::World;
use anyhow::{Result, ensure};
use falx::Queue;

#[global_allocator]
static HEAP: falx::Heap = falx::Heap::new();

const USAGE: &str = "\
usage: agents [OPTIONS]
  --agents N   how many there are, up to 100000000 [1000000]
  --steps N    how many each takes [100]
  --sight N    how many cells beyond its own each sees, up to 100 [1]";

fn main() -> Result<()> {
    let mut arguments = pico_args::Arguments::from_env();
    let count = (arguments.opt_value_from_str("--agents")?).unwrap_or(1_000_000);
    let steps = arguments.opt_value_from_str("--steps")?.unwrap_or(100);
    let sight = arguments.opt_value_from_str("--sight")?.unwrap_or(1);
    ensure!(
        arguments.finish().is_empty() && count <= 100_000_000 && sight <= 100,
        USAGE
    );

    let q = Queue::new()?;
    let run = |name: &str, model: &dyn Fn(World, Vec<Agent>) -> falx::Result<Vec<Agent>>| {
        let (world, agents) = (World::new(sight), Agent::population(count));
        let start = Instant::now();
        let agents = model(world, agents)?;
        let seconds = start.elapsed().as_secs_f64();
        let trades: usize = agents.iter().map(|it| it.history().len()).sum();
        println!("{name}: {trades} trades in {seconds:.3} s");
        anyhow::Ok(Vec::from_iter(agents.iter().map(Agent::digest)))
    };
    let found = run(q.device().name(), &|world, agents| {
        agents::on_device(&q, world, agents, steps)
    })?;
    let expected = run("Rayon", &|world, agents| {
        Ok(agents::with_rayon(world, agents, steps))
    })?;
    ensure!(found == expected, "the device and Rayon differ");
    Ok(())
}

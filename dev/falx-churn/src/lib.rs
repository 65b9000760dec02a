//! Host code that does little but allocate and free, on every core.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use rayon::prelude::*;

struct Tree(Vec<Tree>);

fn grow(depth: u32) -> Tree {
    Tree((0..depth).map(grow).collect())
}

fn count(tree: &Tree) -> usize {
    1 + tree.0.iter().map(count).sum::<usize>()
}

/// Builds trees, texts and indexes. It keeps the last index, for another thread to free.
fn job(seed: usize) -> (usize, BTreeMap<String, Vec<u32>>) {
    let word = |at: usize| format!("word {}", (at * at + seed) % 20_011).repeat(1 + at % 3);
    let mut places = HashMap::<String, Vec<u32>>::new();
    (0..100_000).for_each(|at| places.entry(word(at)).or_default().push(at as u32));
    (
        count(&grow(17)) + places.len(),
        places.into_iter().collect(),
    )
}

/// Runs the workload with this name, if it is one of these.
pub fn run(name: &str) -> bool {
    if !["heap_time", "heap_memory"].contains(&name) {
        return false;
    }
    let (start, mut checksum, mut kept) = (Instant::now(), 0, Vec::new());
    for _ in 0..4 {
        let (counts, indexes): (Vec<_>, Vec<_>) = (0..64).into_par_iter().map(job).unzip();
        checksum += counts.iter().sum::<usize>();
        std::mem::replace(&mut kept, indexes)
            .into_par_iter()
            .rev()
            .for_each(drop);
    }
    // SAFETY: zeros are a valid `rusage`, which the call fills.
    let peak = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage.ru_maxrss
    };
    match name {
        "heap_time" => println!(
            "{name} {:.3} ms {checksum}",
            start.elapsed().as_secs_f64() * 1e3
        ),
        _ => println!("{name} {:.3} MiB {checksum}", peak as f64 / 1024.0),
    }
    true
}

//! Choosing the functions that the driver compiles: those that seem to run most often, up to a limit.
//!
//! The limit is on a shader's *cost*, which stands for the time that a driver takes. Branches take most of that.
//! The cost of code that passes pointers around is about its size in bytes, and that of plain arithmetic is less.

use std::env;

use indexmap::IndexSet;
use petgraph::algo::kosaraju_scc;
use rustc_hash::FxHashMap;

use crate::analysis::calls;
use crate::analysis::checks::Checks;
use crate::analysis::flow::Flow;
use crate::analysis::graph::closure;
use crate::llvm::{Block, Error, Module, Opcode, Result, Value};

/// The setting for [`limit`], in kilobytes.
const VARIABLE: &str = "FALX_SHADER_LIMIT";

/// Drivers take up to about half a minute for this cost.
const USUAL_LIMIT: u64 = 400_000;
/// About the cost of an interpreter.
const INTERPRETER: u64 = 100_000;
/// An interpreter pays only in place of more instructions than this.
const LEAST_SAVING: u64 = 650;
/// For each so much of the limit, [`Extent::Hottest`] has one instruction besides the kernel's own.
const PER_HOT_INSTRUCTION: u64 = 400;

/// How often a loop is taken to go round, and a recursive function to be called for each call from outside.
const ROUNDS: f64 = 8.0;
/// The least share of a function's calls that a block is taken to run in, unless it fails.
const LEAST_CHANCE: f64 = 1e-6;

/// The cost up to which a kernel's functions are compiled.
pub fn limit() -> Result<u64> {
    let text = env::var_os(VARIABLE).unwrap_or_default();
    match text.to_string_lossy().trim() {
        "" => Ok(USUAL_LIMIT),
        text => (text.parse().map(|it: u64| it.saturating_mul(1000))).map_err(|_| {
            Error(format!(
                "{VARIABLE} is `{text}`, but has to be a whole number of kilobytes, such as 1000"
            ))
        }),
    }
}

/// The cost of a module of SPIR-V.
pub fn cost(bytes: usize, blocks: usize) -> u64 {
    (bytes / 4 + 70 * blocks) as u64
}

/// The least that a function will cost. Each instruction makes one of 20 bytes or more, and each block at least two.
fn least_cost(function: Value<'_>) -> u64 {
    cost(
        20 * function.instructions().len(),
        2 * function.blocks().len(),
    )
}

/// How much of a kernel is compiled.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// All but the code that only a failing work-item runs.
    Most,
    /// That, but for the functions that are marked `#[cold]`.
    Usual,
    /// The kernel's own code, and a little that runs often. More would add to the driver's time, and gain little
    /// while other code that runs as often is interpreted.
    Hottest,
    Nothing,
}

impl Extent {
    /// Those to try in turn, each with the cost up to which its shader is accepted. The last is accepted anyway.
    pub fn all<'c>(module: &Module<'c>, kernel: Value<'c>, limit: u64) -> Vec<(Self, u64)> {
        // The kernel's own code is mostly its loops, and is worth a longer wait.
        let all = [(Self::Most, 1), (Self::Usual, 1), (Self::Hottest, 2)].map(|(extent, times)| {
            let functions = compiled(module, kernel, extent, limit);
            (extent, limit.saturating_mul(times), functions)
        });
        let (mut worth_trying, mut last) = (Vec::new(), None);
        for (extent, most, functions) in &all {
            let is_new = last.replace((most, functions)) != Some((most, functions));
            if is_new && functions.iter().map(|&it| least_cost(it)).sum::<u64>() <= *most {
                worth_trying.push((*extent, most.saturating_add(INTERPRETER)));
            }
        }
        worth_trying.push((Self::Nothing, u64::MAX));
        worth_trying
    }
}

fn size(function: Value<'_>) -> u64 {
    function.instructions().len() as u64
}

/// The functions to compile. Each is the kernel, or is called by another of them.
pub fn compiled<'c>(
    module: &Module<'c>,
    kernel: Value<'c>,
    extent: Extent,
    limit: u64,
) -> IndexSet<Value<'c>> {
    let most = match extent {
        Extent::Most | Extent::Usual => u64::MAX,
        Extent::Hottest => limit / PER_HOT_INSTRUCTION,
        Extent::Nothing => return IndexSet::from([kernel]),
    };
    let defined = |it| calls::callees(it).filter(|it| !it.is_declaration());
    let all = closure([kernel], defined);
    let sizes = FxHashMap::from_iter(all.iter().map(|&it| (it, size(it))));
    let (total, least_saving) = (sizes.values().sum::<u64>(), LEAST_SAVING.min(limit));
    if total - sizes[&kernel] <= least_saving {
        return all;
    }
    // Callers come before their callees. The functions of a cycle stay together.
    let mut cycles = kosaraju_scc(&calls::graph(module));
    cycles.retain(|it| all.contains(&it[0]));
    cycles.reverse();
    let counts = counts(&cycles, extent == Extent::Most);
    let places =
        (cycles.iter().zip(0..)).flat_map(|(all, place)| all.iter().map(move |&it| (it, place)));
    let places = FxHashMap::<_, usize>::from_iter(places);

    let (mut chosen, mut size) = (IndexSet::new(), 0);
    let (mut waiting, mut seen) = (vec![0], IndexSet::from([0]));
    while let Some(place) = waiting.pop() {
        let own: u64 = cycles[place].iter().map(|it| sizes[it]).sum();
        // What is taken never to run need not be fast. Once a function is left out, all that are waiting run less often
        // than it does, and would gain little.
        if place != 0 && (counts[place] == 0.0 || size + own > most) {
            break;
        }
        size += if place == 0 { 0 } else { own };
        chosen.extend(&cycles[place]);
        let called = cycles[place].iter().flat_map(|&it| defined(it));
        waiting.extend(called.map(|it| places[&it]).filter(|&it| seen.insert(it)));
        waiting.sort_by(|&a, &b| counts[a].total_cmp(&counts[b]));
    }
    if total - sizes[&kernel] - size > least_saving {
        chosen
    } else {
        all
    }
}

/// How often each of the `cycles` seems to be called, if the first is once. A cold function counts only `with_cold`.
fn counts(cycles: &[Vec<Value<'_>>], with_cold: bool) -> Vec<f64> {
    let mut calls = FxHashMap::from_iter([(cycles[0][0], 1.0)]);
    let mut counts = Vec::new();
    for cycle in cycles {
        let mut count: f64 = cycle.iter().filter_map(|it| calls.get(it)).sum();
        if calls::callers(cycle[0]).any(|it| cycle.contains(&it)) {
            count *= ROUNDS;
        }
        counts.push(count);
        for (block, runs) in cycle.iter().flat_map(|&it| runs(it)) {
            for call in block.instructions().filter(|it| it.is(Opcode::LLVMCall)) {
                if with_cold || !call.callee().has_attribute("cold") {
                    *calls.entry(call.callee()).or_default() += (count * runs).min(f32::MAX.into());
                }
            }
        }
    }
    counts
}

/// How often each block seems to run in one call. The ways of a branch are equally likely, but none that fails is taken.
fn runs(function: Value<'_>) -> Vec<(Block<'_>, f64)> {
    let (flow, checks) = (Flow::of(function), Checks::of(function));
    let (mut chances, mut all) = (FxHashMap::from_iter([(flow.blocks[0], 1.0)]), Vec::new());
    let mut passed = IndexSet::new();
    for &block in flow.blocks.iter().filter(|&&it| !checks.is_doomed(it)) {
        passed.insert(block);
        let chance: f64 = chances.get(&block).copied().unwrap_or(0.0);
        let mut ways = block.successors();
        ways.retain(|&it| !checks.is_doomed(it) && !passed.contains(&it));
        for &next in &ways {
            *chances.entry(next).or_default() += chance / ways.len() as f64;
        }
        let rounds = ROUNDS.powi(flow.loops_around(block).take(8).count() as i32);
        all.push((block, chance.max(LEAST_CHANCE) * rounds));
    }
    all
}

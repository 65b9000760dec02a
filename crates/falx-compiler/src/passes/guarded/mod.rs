//! Making a kernel's *guarded* image, which is only right for launches that pass a [`Guard`].
//!
//! Most indices follow from ids, loop counters and the launch's inputs, so the runtime can work out
//! their extremes before the launch. [`checks`] removes the checks that it can then vouch for, and
//! [`narrow`] computes in 32 bits what it can vouch will fit. Both are only bets: a launch that fails
//! the guard runs the general image, which reports a bad index as usual. So they bet only where a
//! right program is all but sure to pass.

mod checks;
mod indices;
mod narrow;
#[cfg(test)]
mod tests;
mod tightness;

use falx_image::guard::Guard;

use crate::analysis::checks::Checks;
use crate::analysis::flow::Flow;
use crate::analysis::ranges::Ranges;
use crate::library;
use crate::llvm::{Block, Module, Opcode, Result, Value};

/// A second image of a larger kernel takes too long to build.
const MOST_INSTRUCTIONS: usize = 6000;
/// How many instructions a work-item has to save, and what share of those that it runs.
const LEAST_SAVING: f32 = 8.0;
const LEAST_SHARE: f32 = 0.03;
/// How often a loop is taken to go round.
const ROUNDS: f32 = 8.0;

/// Returns the guard, unless too little would be gained.
pub fn apply(module: &Module<'_>, narrows: bool, check_cost: f32) -> Result<Option<Guard>> {
    let item = library::item(module)?;
    if item.instructions().len() > MOST_INSTRUCTIONS {
        return Ok(None);
    }
    if narrows {
        narrow::differences(module, item);
    }
    let (flow, checks) = (Flow::of(item), Checks::of(item));
    let mut ranges = Ranges::new(item, &flow, &checks);
    let removals = checks::choose(&mut ranges, &flow, &checks);
    let narrowings = match narrows {
        true => narrow::choose(&mut ranges, &flow, &checks, &removals),
        false => Vec::new(),
    };

    let weight = |block: Block<'_>| ROUNDS.powi(flow.loops_around(block).count().min(4) as i32);
    let usual = flow.blocks.iter().filter(|&&it| !checks.is_doomed(it));
    let work: f32 = usual
        .map(|&it| weight(it) * it.instructions().count() as f32)
        .sum();
    let removed = removals
        .iter()
        .map(|it| check_cost * weight(it.check.branch.block()));
    let narrowed = (narrowings.iter().filter_map(|it| it.instruction()))
        .map(|it| saving(it) * weight(it.block()));
    if removed.chain(narrowed).sum::<f32>() < LEAST_SAVING.max(LEAST_SHARE * work) {
        return Ok(None);
    }

    let breaches = removals.iter().map(|it| it.breach);
    let breaches =
        Vec::from_iter(breaches.chain(narrowings.iter().flat_map(|it| it.breaches.clone())));
    let guard = ranges.program.guard(&breaches);
    removals.iter().for_each(|it| it.check.remove());
    narrowings.iter().for_each(|it| it.apply(module));
    if narrows {
        module.prefer_32_bits();
    }
    module.verify()?;
    module.run_on(
        item,
        "simplifycfg,instcombine<no-verify-fixpoint>,early-cse,adce",
    )?;
    Ok(Some(guard))
}

/// About how many of a GPU's instructions it saves to do this one in 32 bits.
fn saving(instruction: Value<'_>) -> f32 {
    use Opcode::*;
    match instruction.opcode() {
        Some(LLVMUDiv | LLVMURem | LLVMSDiv | LLVMSRem) => 10.0,
        Some(LLVMMul) => 2.0,
        _ => 1.0,
    }
}

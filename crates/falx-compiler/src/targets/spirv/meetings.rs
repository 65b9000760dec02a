//! Sub-group operations, and loops that wait, on a device that runs a sub-group in lockstep.
//!
//! There, an operation involves only the work-items that reach that instruction together, and one that leaves a loop
//! waits at its end for the rest. falx's operations meet by count, wherever they are. So a kernel that may not be in
//! step becomes nested loops around a switch, with one call of each kind at the end of its own loop.
//!
//! The innermost is for the loops that [give way](GIVE_WAY). All of the kernel's code is inside that one, so a
//! work-item that has taken a lock goes on to release it while the others wait.

use super::{flow, paths};
use crate::analysis::calls;
use crate::analysis::lockstep::{self, Lockstep};
use crate::descriptors::Signature;
use crate::legalize::split::{self, Loops};
use crate::legalize::{irreducible, mismatches};
use crate::library::{BALLOT, BARRIER, CONVERGENT, GIVE_WAY, SHUFFLE};
use crate::llvm::{Block, Module, Opcode, Result, Value};

const IS_UNANIMOUS: &str = "falx.spirv.is_unanimous";

/// The calls that only the kernel's own code can make.
pub const ALL: [&str; 4] = [BARRIER, SHUFFLE, BALLOT, IS_UNANIMOUS];

/// How many instructions inlining may add to a kernel whose meetings stay where they are.
const MOST_INLINED: u64 = 12_000;

/// Has a kernel that is about to be optimized vote on its operations, and make them all itself.
pub fn prepare(module: &Module<'_>, signature: Signature) -> Result<()> {
    if !signature.is_built_in {
        mismatches::vote(module, IS_UNANIMOUS)?;
    }
    let recursive = calls::recursive(module);
    for name in [SHUFFLE, BALLOT, GIVE_WAY] {
        let callers = calls::reaching(module, name).into_iter().skip(1);
        (callers.filter(|it| !recursive.contains(it)))
            .for_each(|it| it.force_inline(module.context));
    }
    Ok(())
}

pub struct Arranged {
    /// Whether the kernel has become loops around a switch.
    pub is_loop: bool,
    /// Whether its functions may be merged into it. That joins all its calls in one loop, which must have no meeting
    /// inside.
    pub may_share: bool,
}

/// Makes an optimized kernel fit for [`flow::lockstep`]. The caller may know that each sub-group `is_in_step`.
pub fn arrange<'c>(module: &Module<'c>, kernel: Value<'c>, is_in_step: bool) -> Result<Arranged> {
    let context = module.context;
    let is_called = |name: &&str| kernel.calls().iter().any(|it| it.is_call_to(name));
    let meets = CONVERGENT.iter().any(is_called);
    let is_heavy =
        meets && paths::weight(module) > kernel.instructions().len() as u64 + MOST_INLINED;
    let normalize = || {
        irreducible::untangle(module, kernel)?;
        module.run_on(kernel, lockstep::NORMALIZE)
    };
    if meets {
        flow::hoist_shared(module, kernel)?;
        normalize()?;
    }
    let is_meeting = |call: Value<'c>| {
        [IS_UNANIMOUS, SHUFFLE, BALLOT]
            .iter()
            .any(|it| call.is_call_to(it))
    };
    let is_shared =
        |it: Value<'c>| flow::is_shared(it) || it.is_call_to(BALLOT) || it.is_call_to(IS_UNANIMOUS);
    let is_in_step = is_in_step
        || !kernel.calls().into_iter().any(is_meeting)
        || Lockstep::find(module, kernel, is_meeting, is_shared).is_some();
    let votes = module.calls_to(IS_UNANIMOUS);
    for &vote in &votes {
        let (to, choice) = (context.before(vote), vote.operand(1));
        vote.replace(match is_in_step {
            true => vote.ty().constant(1),
            false => {
                let ballot = module.declare(BALLOT, context.int(64).function(&[choice.ty()]));
                let others = to.call(ballot, &[choice]);
                to.operate(Opcode::LLVMOr, choice, to.equal(others, others.ty().zero()))
            }
        });
    }
    if !votes.is_empty() {
        module.run(
            "function(instsimplify,simplifycfg<keep-loops>),globaldce",
            None,
        )?;
        normalize()?;
    }

    let mut stops = Vec::from_iter(
        [GIVE_WAY, SHUFFLE, BALLOT, BARRIER]
            .into_iter()
            .filter(is_called),
    );
    if is_called(&GIVE_WAY) {
        give_way_before_leaving(module, kernel);
    } else if is_in_step && !is_heavy {
        stops.retain(|&it| it == BARRIER && flow::lockstep(module, kernel, true).is_none());
    }
    let is_loop = !stops.is_empty();
    if is_loop {
        let stops = Vec::from_iter(stops.into_iter().filter_map(|it| module.function(it)));
        split::merge_calls(module, kernel, &stops, &kernel.parameters(), Loops::Nested)?;
        if is_called(&BARRIER) {
            normalize()?;
        }
    }
    let may_share = is_heavy || !meets;
    Ok(Arranged { is_loop, may_share })
}

/// Code from which a work-item only goes on to an outer loop, or to its end, would come after the innermost loop.
fn give_way_before_leaving<'c>(module: &Module<'c>, kernel: Value<'c>) {
    let give_way = module.function(GIVE_WAY).expect("the kernel calls it");
    let meetings =
        (kernel.calls().into_iter()).filter(|it| CONVERGENT.iter().any(|name| it.is_call_to(name)));
    let ends = (kernel.blocks().into_iter()).filter(|it| it.successors().is_empty());
    for place in meetings.chain(ends.map(Block::terminator)) {
        module.context.before(place).call(give_way, &[]);
    }
}

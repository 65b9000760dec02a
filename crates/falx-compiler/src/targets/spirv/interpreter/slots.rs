//! Giving a routine's words as few slots as will do, and saving them across recursive calls.

use std::collections::BTreeSet;

use super::handlers::{Handlers, Operation};
use super::steps::{Action, Routine, Run, Slot, Step, Word};
use crate::llvm::{Module, Value};
use crate::targets::spirv::intrinsics::STACK_ALIGNMENT;

/// The words that a later step may read.
type Live = BTreeSet<usize>;

/// Turns what is live after `step` into what is live before it.
fn go_back(step: &Step<'_>, live: &mut Live) {
    step.result.own().map(|it| live.remove(&it));
    live.extend(step.operands.iter().filter_map(|it| it.slot.own()));
}

/// What is live at the end of each run.
fn at_ends(runs: &[Run<'_>]) -> Vec<Live> {
    let mut starts = vec![Live::new(); runs.len()];
    let at_end = |run: &Run<'_>, starts: &[Live]| -> Live {
        (run.next.iter().flat_map(|&it| &starts[it]).copied()).collect()
    };
    let mut has_grown = true;
    while std::mem::take(&mut has_grown) {
        for (index, run) in runs.iter().enumerate().rev() {
            let mut live = at_end(run, &starts);
            run.steps.iter().rev().for_each(|it| go_back(it, &mut live));
            has_grown |= live.len() > starts[index].len();
            starts[index] = live;
        }
    }
    runs.iter().map(|it| at_end(it, &starts)).collect()
}

/// A slot for each word, counted from zero. A word and its copy share one where they can.
fn choose(routine: &Routine<'_>, ends: &[Live]) -> Vec<usize> {
    let [mut rivals, mut copies] = [(); 2].map(|()| vec![Vec::new(); routine.words]);
    let link = |lists: &mut [Vec<usize>], one: usize, other: usize| {
        lists[one.max(other)].push(one.min(other));
    };
    for (run, live) in routine.runs.iter().zip(ends) {
        let mut live = live.clone();
        for step in run.steps.iter().rev() {
            if let Some(result) = step.result.own() {
                let source = step.source().and_then(Slot::own);
                source.inspect(|&it| link(&mut copies, result, it));
                let others = (live.iter()).filter(|&&it| it != result && Some(it) != source);
                others.for_each(|&it| link(&mut rivals, result, it));
            }
            go_back(step, &mut live);
        }
    }
    let mut slots: Vec<usize> = Vec::new();
    for (rivals, copies) in rivals.iter().zip(&copies) {
        let taken = Live::from_iter(rivals.iter().map(|&it| slots[it]));
        let mut wishes = copies.iter().map(|&it| slots[it]).chain(0..);
        let free = wishes.find(|it| !taken.contains(it));
        slots.push(free.expect("there is no end of slots"));
    }
    slots
}

/// Puts the words after the slots that the routine's callees take. The functions of its `cycle` use the same ones.
pub fn assign<'c>(
    module: &Module<'c>,
    routine: &mut Routine<'c>,
    cycle: &[Value<'c>],
    handlers: &mut Handlers<'c>,
) {
    let ends = at_ends(&routine.runs);
    let (chosen, first) = (choose(routine, &ends), routine.room.slots);
    routine.room.slots += chosen.iter().max().map_or(0, |it| it + 1);
    let of_word = |word: usize| Slot::Own(first + chosen[word]);
    let assigned = |slot: Slot| slot.own().map_or(slot, of_word);

    for (run, mut live) in routine.runs.iter_mut().zip(ends) {
        let mut backwards = Vec::new();
        for mut step in std::mem::take(&mut run.steps).into_iter().rev() {
            go_back(&step, &mut live);
            step.result = assigned(step.result);
            (step.operands.iter_mut()).for_each(|it| it.slot = assigned(it.slot));
            match step.action {
                Action::Call(callee) if cycle.contains(&callee) => {
                    let kept = Vec::from_iter(live.iter().map(|&it| of_word(it)));
                    // Even a call that keeps nothing takes room, so that endless recursion overflows the stack.
                    let size = (8 * kept.len().max(1) as u64).next_multiple_of(STACK_ALIGNMENT);
                    routine.push = routine.push.max(size);
                    let around = saving(module, step, &kept, size, handlers);
                    backwards.extend(around.into_iter().rev());
                }
                _ if step.source() == Some(step.result) => {}
                _ => backwards.push(step),
            }
        }
        run.steps.extend(backwards.into_iter().rev());
        // Only a step can say where to go next, and a call says where its callee is.
        if (run.steps.last()).is_none_or(|it| matches!(it.action, Action::Call(_))) {
            run.steps.push(Step::moving(Slot::UNUSED, Word::number(0)));
        }
    }
}

/// The steps that push some slots in `size` bytes, make a `call`, and pop them.
fn saving<'c>(
    module: &Module<'c>,
    call: Step<'c>,
    slots: &[Slot],
    size: u64,
    handlers: &mut Handlers<'c>,
) -> Vec<Step<'c>> {
    let (word, top) = (module.context.int(64), Word::from(Slot::TOP));
    let [store, load] = [Operation::Store, Operation::Load].map(|it| handlers.number(it(word, 8)));
    let places = || (0..).map(|it| top.plus(8 * it)).zip(slots);
    let pushes = places().map(|(at, &slot)| Step::new(store, Slot::UNUSED, &[slot.into(), at]));
    let [up, down] = [size, size.wrapping_neg()].map(|it| Step::moving(Slot::TOP, top.plus(it)));
    let pops = places().map(|(at, &slot)| Step::new(load, slot, &[at]));
    pushes.chain([up, call, down]).chain(pops).collect()
}

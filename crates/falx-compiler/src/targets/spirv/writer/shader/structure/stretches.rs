//! Keeping down the number of branches that leave one construct.
//!
//! Each adds to the shader's [depth](super::depth), and lavapipe has to interpret a shader that is too deep.
//! So a long row of them is cut into *stretches*. Each is a scope of its own, which one test then leaves for them all.

use std::mem::take;
use std::slice;

use rustc_hash::FxHashSet;

use super::plan::{Goal, Step};

type Goals = FxHashSet<Goal>;

/// The most steps of one list that may jump.
const MOST: usize = 12;

/// Limits `steps` and all the lists in them. Returns the goals outside them that they jump to.
pub fn limit(steps: &mut Vec<Step>) -> Goals {
    let goals = Vec::from_iter(steps.iter_mut().map(limit_inside));
    let mut jumps = Vec::from_iter(goals.iter().map(|it| !it.is_empty()));
    let count = |jumps: &[bool]| jumps.iter().filter(|&&it| it).count();
    // The steps after the last full stretch stay as they are, since they may not reach their end.
    while count(&jumps) > MOST + 1 {
        let (mut left, mut stretch) = (count(&jumps), Vec::new());
        let (mut inside, mut marks) = (0, Vec::new());
        for (step, may_jump) in take(steps).into_iter().zip(take(&mut jumps)) {
            stretch.push(step);
            marks.push(may_jump);
            inside += usize::from(may_jump);
            if inside == MOST && left > MOST {
                steps.push(Step::Scope(Goal::Stretch, take(&mut stretch)));
                jumps.push(true);
                marks.clear();
                (left, inside) = (left - MOST, 0);
            }
        }
        steps.append(&mut stretch);
        jumps.append(&mut marks);
    }
    goals.into_iter().flatten().collect()
}

fn limit_inside(step: &mut Step) -> Goals {
    let (lists, end) = match step {
        Step::Code(_) | Step::Choose(_) => return Goals::default(),
        Step::Jump(goal) => return Goals::from_iter([*goal]),
        Step::If(_, arms) => (&mut arms[..], None),
        Step::Switch { arms, next, .. } => (&mut arms[..], *next),
        Step::Loop { body, next } => (slice::from_mut(body), *next),
        Step::Scope(goal, body) => (slice::from_mut(body), Some(*goal)),
        Step::IfChosen(_, body) => (slice::from_mut(body), None),
    };
    let all = lists.iter_mut().flat_map(limit);
    all.filter(|&it| Some(it) != end).collect()
}

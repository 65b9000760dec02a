//! Arranging a function's blocks as nested statements.
//!
//! A block with one way in goes where the branch to it is. A *follower*, which has several or comes after a loop,
//! goes after all the code that can lead to it, so that work-items which part ways meet again there. That code is a
//! [`Step::Scope`], and a branch to the follower leaves it.
//!
//! Those scopes nest. Where a node has many followers they form a *chain* instead: a branch chooses one of them and
//! leaves its own link, and each later link runs if it was chosen.

use rustc_hash::FxHashSet;

use super::graph::Graph;

/// How deep `if`s nest before the longer arm goes after its `if`. SPIR-V and drivers limit nesting.
const DEEPEST: usize = 32;

/// The most followers that are not chained.
const MOST_SCOPES: usize = 12;

/// Where a branch goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Goal {
    Follower(usize),
    /// The next round of the loop with this header.
    Round(usize),
    /// The next link of the chain that starts with this follower.
    Link(usize),
    /// The end of a [stretch](super::stretches), which nothing jumps to.
    Stretch,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    /// The instructions of a node, and its return if it ends in one.
    Code(usize),
    /// The two arms of the branch that ends a node.
    If(usize, [Vec<Step>; 2]),
    /// The switch that ends `node`, with an arm for each successor.
    Switch {
        node: usize,
        arms: Vec<Vec<Step>>,
        next: Option<Goal>,
    },
    /// Only the end of its body leads to the next round. Mesa takes quadratic time to remove other ways there.
    Loop {
        body: Vec<Step>,
        next: Option<Goal>,
    },
    /// Code that may be left early for the goal that comes next.
    Scope(Goal, Vec<Step>),
    /// A branch to a goal that does not come next.
    Jump(Goal),
    Choose(usize),
    IfChosen(usize, Vec<Step>),
}

struct Planner<'g> {
    graph: &'g Graph,
    is_follower: Vec<bool>,
    /// The followers that go after each node's code, and after the loop that it heads.
    followers: Vec<[Vec<usize>; 2]>,
    /// The goals that come after the enclosing loops and switches, which need no scope.
    served: Vec<Option<Goal>>,
    needs_scope: FxHashSet<Goal>,
    /// The chain that each node is in.
    chains: Vec<Option<Goal>>,
    depth: usize,
}

pub fn of(graph: &Graph) -> Vec<Step> {
    let (count, loops) = (graph.places.len(), graph.loops());
    let mut planner = Planner {
        graph,
        is_follower: vec![false; count],
        followers: vec![Default::default(); count],
        served: Vec::new(),
        needs_scope: FxHashSet::default(),
        chains: vec![None; count],
        depth: 0,
    };
    for node in 1..count {
        let above = graph.dominators[node];
        let left = loops[above].iter().find(|it| !loops[node].contains(it));
        let ways_in = graph.predecessors[node].iter().filter(|&&it| it < node);
        match left {
            Some(&header) => planner.followers[header][1].push(node),
            None if ways_in.count() > 1 => planner.followers[above][0].push(node),
            None => continue,
        }
        planner.is_follower[node] = true;
    }
    planner.steps_from(0, None)
}

impl Planner<'_> {
    /// `node` and all that it dominates. The goal `next` is where the steps lead if they reach their end.
    fn steps_from(&mut self, node: usize, next: Option<Goal>) -> Vec<Step> {
        let mut steps = Vec::new();
        self.add(Some(node), next, &mut steps);
        steps
    }

    /// Each function here returns the node that goes on from its steps, so that straight code takes no recursion.
    fn add(&mut self, mut node: Option<usize>, next: Option<Goal>, steps: &mut Vec<Step>) {
        while let Some(now) = node {
            node = match self.graph.latches(now).next() {
                Some(_) => self.followed(now, 1, next, steps, Self::add_loop),
                None => self.followed(now, 0, next, steps, Self::add_code),
            };
        }
    }

    /// Adds what `first` does for `node`, and then one of its two lists of followers.
    fn followed(
        &mut self,
        node: usize,
        list: usize,
        next: Option<Goal>,
        steps: &mut Vec<Step>,
        first: fn(&mut Self, usize, Option<Goal>, &mut Vec<Step>) -> Option<usize>,
    ) -> Option<usize> {
        let followers = std::mem::take(&mut self.followers[node][list]);
        let Some(&nearest) = followers.first() else {
            return first(self, node, next, steps);
        };
        let mut inner = Vec::new();
        if followers.len() > MOST_SCOPES {
            let (link, last) = (Goal::Link(nearest), followers.len() - 1);
            followers
                .iter()
                .for_each(|&it| self.chains[it] = Some(link));
            let rest = first(self, node, Some(link), &mut inner);
            self.add(rest, Some(link), &mut inner);
            steps.push(Step::Scope(link, inner));
            for &follower in &followers[..last] {
                let body = Step::Scope(link, self.steps_from(follower, Some(link)));
                steps.push(Step::IfChosen(follower, vec![body]));
            }
            return Some(followers[last]);
        }
        let mut rest = first(self, node, Some(Goal::Follower(nearest)), &mut inner);
        for follower in followers {
            self.add(rest, Some(Goal::Follower(follower)), &mut inner);
            if self.needs_scope.contains(&Goal::Follower(follower)) {
                inner = vec![Step::Scope(Goal::Follower(follower), inner)];
            }
            rest = Some(follower);
        }
        steps.append(&mut inner);
        rest
    }

    fn add_loop(
        &mut self,
        header: usize,
        next: Option<Goal>,
        steps: &mut Vec<Step>,
    ) -> Option<usize> {
        let (round, mut body) = (Goal::Round(header), Vec::new());
        self.served.push(next);
        let rest = self.followed(header, 0, Some(round), &mut body, Self::add_code);
        self.add(rest, Some(round), &mut body);
        self.served.pop();
        if self.needs_scope.contains(&round) {
            body = vec![Step::Scope(round, body)];
        }
        steps.push(Step::Loop { body, next });
        None
    }

    fn add_code(
        &mut self,
        node: usize,
        next: Option<Goal>,
        steps: &mut Vec<Step>,
    ) -> Option<usize> {
        steps.push(Step::Code(node));
        match self.graph.successors[node][..] {
            [] => None,
            [only] => self.add_branch(node, only, next, steps),
            [one, other] => {
                let ways = [one, other];
                let goes_on = ways.map(|to| self.leads_to(node, to, next));
                if goes_on == [true; 2] && self.depth < DEEPEST {
                    let arms = ways.map(|to| self.arm(node, to, next));
                    steps.push(Step::If(node, arms));
                    return None;
                }
                // One arm never reaches its end, and the other goes after the `if`.
                let weight = |side: usize| {
                    let is_inside = self.goal(node, ways[side]).is_none();
                    (
                        goes_on[side],
                        is_inside.then(|| self.graph.sizes[ways[side]]),
                    )
                };
                let (inside, mut arms) =
                    (usize::from(weight(1) < weight(0)), [Vec::new(), Vec::new()]);
                arms[inside] = self.arm(node, ways[inside], None);
                steps.push(Step::If(node, arms));
                self.add_branch(node, ways[1 - inside], next, steps)
            }
            ref ways => {
                self.served.push(next);
                let arms = Vec::from_iter(ways.iter().map(|&to| self.arm(node, to, next)));
                self.served.pop();
                steps.push(Step::Switch { node, arms, next });
                None
            }
        }
    }

    fn arm(&mut self, from: usize, to: usize, next: Option<Goal>) -> Vec<Step> {
        let mut steps = Vec::new();
        self.depth += 1;
        let rest = self.add_branch(from, to, next, &mut steps);
        self.add(rest, next, &mut steps);
        self.depth -= 1;
        steps
    }

    fn add_branch(
        &mut self,
        from: usize,
        to: usize,
        next: Option<Goal>,
        steps: &mut Vec<Step>,
    ) -> Option<usize> {
        let Some(goal) = self.goal(from, to) else {
            return Some(to);
        };
        if let Goal::Link(_) = goal {
            steps.push(Step::Choose(to));
        }
        if Some(goal) != next {
            if !self.served.contains(&Some(goal)) {
                self.needs_scope.insert(goal);
            }
            steps.push(Step::Jump(goal));
        }
        None
    }

    /// The goal of an edge, unless its target goes where the branch is.
    fn goal(&self, from: usize, to: usize) -> Option<Goal> {
        match to <= from {
            true => Some(Goal::Round(to)),
            false => self.chains[to].or(self.is_follower[to].then_some(Goal::Follower(to))),
        }
    }

    /// Whether the arm for an edge has a branch to `next`.
    fn leads_to(&self, from: usize, to: usize, next: Option<Goal>) -> bool {
        match (self.goal(from, to), next) {
            (None, Some(Goal::Follower(next) | Goal::Round(next))) => {
                (self.graph.predecessors[next].iter()).any(|&it| self.graph.dominates(to, it))
            }
            (goal, _) => goal.is_some() && goal == next,
        }
    }
}

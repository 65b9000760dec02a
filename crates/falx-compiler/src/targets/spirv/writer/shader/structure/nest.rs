//! Writing a plan's steps as SPIR-V's constructs.
//!
//! A branch can leave only the innermost loop or switch, and a scope is a switch with one arm. To go further, it
//! sets the variable `way` to the number of the construct that it wants to leave, and the code after each construct
//! on the way passes it on. Constructs are numbered from the outside in.

use std::collections::BTreeSet;

use llvm_sys::LLVMIntPredicate::LLVMIntULE;
use rspirv::dr::{Block, Instruction, Operand};
use rspirv::spirv::{LoopControl, Op, SelectionControl};

use super::super::super::{BOOL, INT, Label, Scalar, Slot, WORD, Writer};
use super::graph::{Graph, targets};
use super::plan::{Goal, Step};

pub struct Nest<'a> {
    w: &'a Writer,
    graph: &'a Graph,
    /// The function's blocks as they were written.
    blocks: Vec<Block>,
    constructs: Vec<Construct>,
    way: Slot,
    /// The follower of a chain that is to run next.
    chosen: Slot,
    /// Whether the last block has no end yet.
    is_open: bool,
}

struct Construct {
    /// Where leaving it leads.
    goal: Option<Goal>,
    exit: Label,
    is_loop: bool,
    /// The constructs that the branches to `exit` want to leave.
    wanted: BTreeSet<usize>,
}

impl<'a> Nest<'a> {
    pub fn write(w: &'a Writer, graph: &'a Graph, blocks: Vec<Block>, steps: &[Step]) {
        let mut nest = Self {
            w,
            graph,
            blocks,
            constructs: Vec::new(),
            way: w.slot(&[INT]),
            chosen: w.slot(&[INT]),
            is_open: true,
        };
        nest.steps(steps);
    }

    fn begin(&mut self, label: Label) {
        self.w.begin(label);
        self.is_open = true;
    }

    /// Ends the open block, if there is one, with a branch to `label`.
    fn close(&mut self, label: Label) -> bool {
        let was_open = std::mem::take(&mut self.is_open);
        was_open.then(|| self.w.jump(label)).is_some()
    }

    fn block(&mut self, node: usize) -> &mut Block {
        &mut self.blocks[self.graph.places[node]]
    }

    fn steps(&mut self, steps: &[Step]) {
        for step in steps {
            match step {
                &Step::Code(node) => self.code(node),
                Step::If(node, arms) => {
                    let test = self.test(*node);
                    self.choose(
                        test,
                        |nest, side| nest.steps(&arms[side]),
                        arms.each_ref().map(Vec::is_empty),
                    );
                }
                Step::Switch { node, arms, next } => self.switch(*node, arms, *next),
                Step::Loop { body, next } => self.repeat(body, *next),
                Step::Scope(goal, body) => {
                    let (start, inside) = (self.enter(Some(*goal)), self.w.label());
                    self.merge_at(self.exit());
                    let zero = self.w.constant(INT, 0);
                    self.w
                        .statement(Op::Switch, vec![zero.into(), inside.into()]);
                    self.begin(inside);
                    self.steps(body);
                    self.arrive();
                    self.leave(start);
                }
                &Step::Choose(node) => self
                    .w
                    .set(&self.chosen, &[self.w.constant(INT, node as u64)]),
                Step::IfChosen(node, body) => {
                    let chosen = self.w.get(&self.chosen)[0];
                    let test = self.w.equal(chosen, self.w.constant(INT, *node as u64));
                    self.choose(test, |nest, _| nest.steps(body), [false, true]);
                }
                Step::Jump(goal) => {
                    let wanted = self
                        .constructs
                        .iter()
                        .rposition(|it| it.goal == Some(*goal));
                    let wanted = wanted.expect("a goal follows a construct");
                    if self.first_hop(wanted) != wanted {
                        self.w
                            .set(&self.way, &[self.w.constant(INT, wanted as u64)]);
                    }
                    self.hop(&[wanted]);
                }
            }
        }
    }

    /// Keeps a node's label, by which the written code is told from what is added here.
    fn code(&mut self, node: usize) {
        let returns = self.graph.successors[node].is_empty();
        let block = self.block(node);
        let label = Label(block.label_id().expect("a block has a label"));
        let count = block.instructions.len() - usize::from(!returns);
        let code = Vec::from_iter(block.instructions.drain(..count));
        self.close(label);
        self.begin(label);
        code.into_iter().for_each(|it| self.w.push(it));
        self.is_open = !returns;
    }

    fn terminator(&mut self, node: usize) -> Instruction {
        self.block(node).instructions[0].clone()
    }

    /// Whether a node with two successors goes to the first.
    fn test(&mut self, node: usize) -> Scalar {
        let (w, end) = (self.w, self.terminator(node));
        let id = end.operands[0].unwrap_id_ref();
        if end.class.opcode == Op::BranchConditional {
            return Scalar { kind: BOOL, id };
        }
        let cases = end.operands[2..]
            .chunks(2)
            .filter(|it| it[1] != end.operands[1]);
        cases.fold(w.constant(BOOL, 1), |is_default, case| {
            let case = match case[0] {
                Operand::LiteralBit64(bits) => w.constant(WORD, bits),
                ref other => w.constant(INT, other.unwrap_literal_bit32().into()),
            };
            w.and(is_default, w.not(w.equal(Scalar { id, ..case }, case)))
        })
    }

    fn merge_at(&self, merge: Label) {
        let operands = vec![merge.into(), SelectionControl::NONE.into()];
        self.w.statement(Op::SelectionMerge, operands);
    }

    fn choose(&mut self, test: Scalar, mut arm: impl FnMut(&mut Self, usize), is_empty: [bool; 2]) {
        if is_empty == [true; 2] {
            return;
        }
        let merge = self.w.label();
        let labels = is_empty.map(|it| if it { merge } else { self.w.label() });
        self.merge_at(merge);
        let operands = vec![test.into(), labels[0].into(), labels[1].into()];
        self.w.statement(Op::BranchConditional, operands);
        let mut is_reached = is_empty.contains(&true);
        for side in (0..2).filter(|&side| !is_empty[side]) {
            self.begin(labels[side]);
            arm(self, side);
            is_reached |= self.close(merge);
        }
        self.begin(merge);
        self.end_unless(is_reached);
    }

    fn end_unless(&mut self, is_reached: bool) {
        if !is_reached {
            self.w.statement(Op::Unreachable, Vec::new());
            self.is_open = false;
        }
    }

    fn switch(&mut self, node: usize, arms: &[Vec<Step>], next: Option<Goal>) {
        let (start, mut end) = (self.enter(next), self.terminator(node));
        let olds = indexmap::IndexSet::<_>::from_iter(targets(self.block(node)));
        let labels = Vec::from_iter(arms.iter().map(|_| self.w.label()));
        for operand in &mut end.operands[1..] {
            if let Some(arm) = operand.id_ref_any().and_then(|it| olds.get_index_of(&it)) {
                *operand = labels[arm].into();
            }
        }
        self.merge_at(self.exit());
        self.w.push(end);
        for (arm, label) in arms.iter().zip(labels) {
            self.begin(label);
            self.steps(arm);
            self.arrive();
        }
        self.leave(start);
    }

    fn repeat(&mut self, body: &[Step], next: Option<Goal>) {
        let (start, merge) = (self.enter(next), self.exit());
        let [header, inside, latch] = [(); 3].map(|()| self.w.label());
        self.constructs.last_mut().expect("it was entered").is_loop = true;
        self.close(header);
        self.begin(header);
        let operands = vec![merge.into(), latch.into(), LoopControl::NONE.into()];
        self.w.statement(Op::LoopMerge, operands);
        self.close(inside);
        self.begin(inside);
        self.steps(body);
        self.close(latch);
        self.begin(latch);
        self.close(header);
        self.leave(start);
    }

    /// Opens a construct. Returns where it starts: the place of the open block, and the length of that.
    fn enter(&mut self, goal: Option<Goal>) -> (usize, usize) {
        self.constructs.push(Construct {
            goal,
            exit: self.w.label(),
            is_loop: false,
            wanted: BTreeSet::new(),
        });
        let blocks = &self.w.0.borrow().function.blocks;
        (
            blocks.len() - 1,
            blocks[blocks.len() - 1].instructions.len(),
        )
    }

    fn exit(&self) -> Label {
        self.constructs[self.constructs.len() - 1].exit
    }

    /// Leaves the innermost construct, if its end can be reached.
    fn arrive(&mut self) {
        if self.is_open {
            self.hop(&[self.constructs.len() - 1]);
        }
    }

    /// The furthest construct that one branch can leave on the way out of `wanted`. No branch skips the end of a
    /// stretch, which Mesa would then drop.
    fn first_hop(&self, wanted: usize) -> usize {
        let is_stop = |it: &Construct| it.is_loop || it.goal == Some(Goal::Stretch);
        match self.constructs.iter().rposition(is_stop) {
            Some(stop) if wanted <= stop && self.constructs[stop].is_loop => stop,
            _ => self.constructs.len() - 1,
        }
    }

    /// Branches towards some constructs, which have the same first hop.
    fn hop(&mut self, wanted: &[usize]) {
        let hop = self.first_hop(wanted[0]);
        self.constructs[hop].wanted.extend(wanted);
        self.close(self.constructs[hop].exit);
    }

    /// Closes the innermost construct, and passes on the branches that want to go further.
    fn leave(&mut self, (block, place): (usize, usize)) {
        let (w, mut construct) = (self.w, self.constructs.pop().expect("one is open"));
        self.begin(construct.exit);
        let is_goal = construct.wanted.remove(&self.constructs.len());
        let further = Vec::from_iter(construct.wanted);
        self.end_unless(is_goal || !further.is_empty());
        let hops =
            Vec::from_iter(further.chunk_by(|&a, &b| self.first_hop(a) == self.first_hop(b)));
        for (index, &wanted) in hops.iter().enumerate() {
            if !is_goal && index + 1 == hops.len() {
                return self.hop(wanted);
            }
            let last = w.constant(INT, wanted[wanted.len() - 1] as u64);
            let test = w.compare(LLVMIntULE, w.get(&self.way)[0], last);
            self.choose(test, |nest, _| nest.hop(wanted), [false, true]);
        }
        if !hops.is_empty() {
            // The branches that stop here do not set the variable.
            w.set(&self.way, &[w.constant(INT, u64::MAX)]);
            let blocks = &mut w.0.borrow_mut().function.blocks;
            let last = blocks.len() - 1;
            let reset = blocks[last]
                .instructions
                .pop()
                .expect("it was just written");
            blocks[block].instructions.insert(place, reset);
        }
    }
}

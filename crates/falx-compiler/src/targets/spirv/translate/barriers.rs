//! falx's barriers, which do not wait for work-items that have ended, from SPIR-V's, which every
//! work-item of a work-group must reach at the same place.
//!
//! A work-item that has ended goes on meeting barriers, and does nothing else: it follows the
//! branches that [`Lockstep`] finds the work-group to share.

use std::cell::RefCell;
use std::mem::offset_of;

use falx_image::launch::Launch;
use falx_image::spirv::Features;
use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use super::Body;
use crate::analysis::flow::in_order;
use crate::analysis::lockstep::Lockstep;
use crate::library::BARRIER;
use crate::llvm::{Block, Error, Opcode, Result, Value};
use crate::targets::spirv::flow;
use crate::targets::spirv::writer::{Access, BOOL, INT, Label, Reach, Scalar, Slot, WORD, Writer};

/// Writes the body of a kernel that has barriers and has been through [`flow::bring_into_step`].
/// `signal` is eight bytes of local memory.
pub fn translate<'c>(body: &mut Body<'_, 'c>, kernel: Value<'c>, signal: Scalar) -> Result<()> {
    let (w, shared) = (body.w, body.program.shared);
    let group = Group {
        is_running: w.slot(&[BOOL]),
        round: w.slot(&[INT]),
        signal,
        orders_global_memory: body.orders_global_memory(kernel),
    };
    w.set(&group.is_running, &[w.constant(BOOL, 1)]);
    w.set(&group.round, &[w.constant(INT, 0)]);
    let shares_branches = shared.allowed.contains(Features::SHARED_BRANCHES);
    let plan = flow::lockstep(shared.module, kernel, shares_branches)
        .ok_or_else(|| Error("internal error: work-items may reach different barriers".into()))?;
    // A work-item that has ended jumps over these, so they may not dominate their uses.
    for value in kernel.instructions() {
        let stays_in_block = plan.is_divergent(value.block())
            && (value.users().iter()).all(|it| it.block() == value.block());
        if plan.varies(value) && !stays_in_block && !value.is(Opcode::LLVMAlloca) {
            body.house(value)?;
        }
    }
    let launch = Access::new(body.scalar(kernel.parameter(0))?, 8).within(Reach::frame());
    let random = w.further(launch, offset_of!(Launch, status.failed) as u64);
    InPlace {
        body,
        w,
        random: (!plan.has_early_returns()).then(|| w.load(WORD, random)),
        plan,
        group,
        tails: RefCell::default(),
    }
    .translate(kernel)
}

/// What a work-item knows of its work-group.
struct Group {
    /// Whether this work-item has not ended.
    is_running: Slot,
    /// How many barriers it has met at which the work-group reads `signal`.
    round: Slot,
    /// Local memory through which work-items tell each other that they run, or have failed.
    signal: Scalar,
    orders_global_memory: bool,
}

impl Group {
    /// Goes to `then` if the work-item has not ended.
    fn if_running(&self, w: &Writer, then: Label, otherwise: Label) {
        w.branch(w.get(&self.is_running)[0], then, otherwise);
    }

    /// Writes the block `ending`, which ends the work-item and goes on to `next`.
    fn end_at(&self, w: &Writer, ending: Label, next: Label) {
        w.begin(ending);
        w.set(&self.is_running, &[w.constant(BOOL, 0)]);
        w.jump(next);
    }

    /// A barrier after which the whole group returns if one of it has failed. What follows then
    /// needs no mask for those that have ended.
    ///
    /// Local memory starts with arbitrary contents, and clearing it would take another barrier. So a
    /// failure is signalled by a value that it does not hold: the launch's random number xor the round.
    fn meet_unless_failed(&self, body: &Body<'_, '_>, random: Scalar) {
        let (w, [tell, meet]) = (body.w, [body.w.label(), body.w.label()]);
        let (word, round) = (Access::new(self.signal, 8).within(Reach::local()), || {
            w.resize(w.get(&self.round)[0], 64, false)
        });
        self.if_running(w, meet, tell);
        w.begin(tell);
        w.store(w.xor(random, round()), word);
        w.jump(meet);
        w.begin(meet);
        w.barrier(self.orders_global_memory);
        // This does not reuse the stored value, which the driver takes to differ between work-items.
        let has_failed = w.equal(w.xor(w.load(WORD, word), random), round());
        w.leave_if(has_failed, || body.return_now());
        self.next_round(w);
        w.set(&self.is_running, &[w.constant(BOOL, 1)]);
    }

    fn next_round(&self, w: &Writer) -> Scalar {
        let round = w.add(w.get(&self.round)[0], w.constant(INT, 1));
        w.set(&self.round, &[round]);
        round
    }

    /// A barrier after which the whole group returns if none of it is running. Rounds take turns
    /// with the two words, so no one writes a word before everyone has read it.
    fn meet_or_return(&self, body: &Body<'_, '_>) {
        let (w, [beat, meet]) = (body.w, [body.w.label(), body.w.label()]);
        let round = self.next_round(w);
        let turn = w.resize(w.and(round, w.constant(INT, 1)), 64, false);
        let word = Access::new(w.element(self.signal, turn, 4), 4).within(Reach::local());
        self.if_running(w, beat, meet);
        w.begin(beat);
        w.store(round, word);
        w.jump(meet);
        w.begin(meet);
        w.barrier(self.orders_global_memory);
        w.leave_if(w.not(w.equal(w.load(INT, word), round)), || {
            body.return_now()
        });
    }
}

/// Writes a kernel's blocks, each in the way that suits its sort.
struct InPlace<'a, 'p, 'c> {
    body: &'a Body<'p, 'c>,
    w: &'p Writer,
    plan: Lockstep<'p, 'c>,
    group: Group,
    /// The launch's random number, if only a failure ends a work-item early.
    random: Option<Scalar>,
    /// The tails are copied for each place where a work-item goes on after it has ended there.
    tails: RefCell<IndexMap<Option<Label>, Tails<'c>>>,
}

struct Tails<'c> {
    ending: Option<Label>,
    labels: IndexMap<Block<'c>, Label>,
}

impl<'c> InPlace<'_, '_, 'c> {
    fn translate(&self, kernel: Value<'c>) -> Result<()> {
        let (w, body, blocks) = (self.w, self.body, in_order(kernel));
        w.jump(self.label(blocks[0], None));
        for &block in blocks.iter().filter(|&&it| !self.plan.is_tail(it)) {
            w.begin(body.label(block));
            match self.plan.join(block) {
                join if join == block => self.common(block)?,
                join => self.divergent(block, body.label(join))?,
            }
        }
        let afters = Vec::from_iter(self.tails.borrow().keys().copied());
        afters
            .into_iter()
            .try_for_each(|after| self.write_tails(&blocks, after))
    }

    /// Writes those of `blocks` that are tails on the way to `after`.
    fn write_tails(&self, blocks: &[Block<'c>], after: Option<Label>) -> Result<()> {
        let mut written = FxHashSet::default();
        // Writing a tail can make a label for one that was passed over.
        while written.len() < self.with_tails(after, |tails| tails.labels.len()) {
            for &block in blocks {
                let label = self.with_tails(after, |tails| tails.labels.get(&block).copied());
                if let Some(label) = label.filter(|_| written.insert(block)) {
                    self.w.begin(label);
                    self.run(block.instructions(), after)?;
                }
            }
        }
        if let (Some(ending), Some(after)) = (self.with_tails(after, |tails| tails.ending), after) {
            self.group.end_at(self.w, ending, after);
        }
        Ok(())
    }

    fn with_tails<T>(&self, after: Option<Label>, read: impl FnOnce(&mut Tails<'c>) -> T) -> T {
        let new = || Tails {
            ending: after.map(|_| self.w.label()),
            labels: IndexMap::new(),
        };
        read(self.tails.borrow_mut().entry(after).or_insert_with(new))
    }

    fn label(&self, block: Block<'c>, after: Option<Label>) -> Label {
        match self.plan.is_tail(block) {
            true => self.with_tails(after, |tails| {
                *tails.labels.entry(block).or_insert_with(|| self.w.label())
            }),
            false => self.body.label(block),
        }
    }

    /// Writes code for a running work-item. If it ends there, it goes on `after`, or else returns.
    fn run(&self, code: impl IntoIterator<Item = Value<'c>>, after: Option<Label>) -> Result<()> {
        self.body
            .ending
            .set(self.with_tails(after, |tails| tails.ending));
        code.into_iter()
            .try_for_each(|it| self.body.step(it, &|block| self.label(block, after)))
    }

    /// Writes a block that only some work-items go through on their way to `join`.
    fn divergent(&self, block: Block<'c>, join: Label) -> Result<()> {
        let code = || {
            self.run(
                block.instructions().filter(|it| it.next().is_some()),
                Some(join),
            )
        };
        // A masked store is slow even if no lane is active, so a vector is to skip the block then.
        let stores = block.instructions().any(|it| it.is(Opcode::LLVMStore));
        match stores && self.body.program.shared.is_worth_vectors() {
            true => self.body.skippable(self.group.signal, code)?,
            false => code()?,
        }
        self.run([block.terminator()], Some(join))
    }

    /// Writes a block that every work-item goes through.
    fn common(&self, block: Block<'c>) -> Result<()> {
        let (w, mut own) = (self.w, Vec::new());
        for it in block.instructions().filter(|it| it.next().is_some()) {
            if it.is_call_to(BARRIER) {
                self.guard(own.drain(..))?;
                match self.random {
                    Some(_)
                        if !self
                            .plan
                            .may_follow_failure(it, &self.body.program.shared.may_exit) =>
                    {
                        w.barrier(self.group.orders_global_memory)
                    }
                    Some(random) => self.group.meet_unless_failed(self.body, random),
                    None if self.plan.is_repeated(block) => self.group.meet_or_return(self.body),
                    None => w.barrier(self.group.orders_global_memory),
                }
            } else if self.plan.varies(it) && !it.is(Opcode::LLVMPHI) {
                own.push(it);
            } else {
                self.run([it], None)?;
            }
        }
        self.guard(own.into_iter())?;
        self.leave(block)
    }

    /// Writes code that a work-item skips once it has ended.
    fn guard(&self, code: impl ExactSizeIterator<Item = Value<'c>>) -> Result<()> {
        if code.len() > 0 {
            let (w, [inside, after]) = (self.w, [self.w.label(), self.w.label()]);
            self.group.if_running(w, inside, after);
            w.begin(inside);
            self.run(code, Some(after))?;
            w.jump(after);
            w.begin(after);
        }
        Ok(())
    }

    /// Writes the end of a common block.
    fn leave(&self, block: Block<'c>) -> Result<()> {
        let (w, body, successors) = (self.w, self.body, block.successors());
        // Where a work-item that has ended goes in place of `next`, if it need go anywhere.
        let skipping = |next| (!self.plan.is_tail(next)).then(|| body.label(self.plan.join(next)));
        let unless_ended = |running: Label, ended: Option<Label>| {
            let otherwise = ended.unwrap_or_else(|| w.label());
            self.group.if_running(w, running, otherwise);
            if ended.is_none() {
                w.begin(otherwise);
                body.return_now();
            }
        };
        body.hand_over(block)?;
        if self.plan.varies(block.terminator()) || successors.is_empty() {
            let (running, after) = (w.label(), successors.into_iter().find_map(skipping));
            unless_ended(running, after);
            w.begin(running);
            return self.run([block.terminator()], after);
        }
        let gates: IndexMap<_, _> = successors
            .into_iter()
            .map(|next| (next, w.label()))
            .collect();
        body.step(block.terminator(), &|next| gates[&next])?;
        for (next, gate) in gates {
            w.begin(gate);
            match (self.label(next, skipping(next)), skipping(next)) {
                (running, Some(ended)) if running == ended => w.jump(running),
                (running, ended) => unless_ended(running, ended),
            }
        }
        Ok(())
    }
}

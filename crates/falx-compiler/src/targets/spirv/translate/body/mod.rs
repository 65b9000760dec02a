//! One function's blocks, and where its values are kept.

mod recursion;

use std::cell::{Cell, RefCell};

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxHashMap;

pub use self::recursion::Recursion;
use super::{Program, unsupported};
use crate::analysis::flow::in_order_from;
use crate::analysis::liveness::handed_over;
use crate::llvm::{Block, Opcode, Result, Value};
use crate::targets::spirv::variables;
use crate::targets::spirv::writer::{Array, BOOL, Function, Label, Scalar, Slot, Writer};

pub struct Body<'p, 'c> {
    pub program: &'p Program<'p, 'c>,
    pub w: &'p Writer,
    pub function: Function,
    may_exit: bool,
    pub constants: Scalar,
    /// The top of the explicit stack when the function was called.
    pub base: Scalar,
    values: RefCell<FxHashMap<Value<'c>, Vec<Scalar>>>,
    /// The values that outlive a jump to somewhere that their definition does not dominate.
    homes: FxHashMap<Value<'c>, Slot>,
    /// What each phi is about to be. A variable is simpler than `OpPhi` where blocks are split.
    phis: RefCell<FxHashMap<Value<'c>, Slot>>,
    labels: RefCell<FxHashMap<Block<'c>, Label>>,
    /// For a shader, the variables that are not pooled.
    pub arrays: RefCell<FxHashMap<Value<'c>, Array>>,
    /// For a shader, the variables that are only loaded and stored whole.
    pub scalars: RefCell<FxHashMap<Value<'c>, Slot>>,
    /// In a shader that puts off its failures, the one block through which a work-item that has ended goes to each
    /// ending. Mesa would nest the rest of a function inside the test before each return, and lavapipe has to interpret
    /// a shader that is too deep.
    exits: RefCell<IndexMap<Option<Label>, Label>>,
    pub recursion: Option<Recursion<'c>>,
    /// Where a work-item goes when it ends, if it cannot simply return.
    pub ending: Cell<Option<Label>>,
    /// The group's local memory, in a kernel that has some.
    pub local: Option<Scalar>,
}

impl<'p, 'c> Body<'p, 'c> {
    pub fn new(
        program: &'p Program<'p, 'c>,
        function: Function,
        constants: Scalar,
        base: Scalar,
    ) -> Self {
        Self {
            program,
            w: &program.writer,
            function,
            may_exit: false,
            constants,
            base,
            values: RefCell::default(),
            homes: FxHashMap::default(),
            phis: RefCell::default(),
            labels: RefCell::default(),
            arrays: RefCell::default(),
            scalars: RefCell::default(),
            exits: RefCell::default(),
            recursion: None,
            ending: Cell::new(None),
            local: None,
        }
    }

    /// Makes the function return whether the work-item has ended, if `source` can end it.
    pub fn exit_like(&mut self, source: Value<'c>) {
        self.may_exit = self.program.shared.may_exit.contains(&source);
    }

    /// Sets the parameters of a function that is not in a cycle, and makes its variables.
    pub fn start(&self, source: Value<'c>, arguments: &[Scalar]) -> Result<()> {
        for variable in variables::all(source) {
            if self.w.is_shader() && is_scalar(variable) {
                let slot = self.w.slot(&self.program.kinds(variable.allocated_type())?);
                self.scalars.borrow_mut().insert(variable, slot);
                continue;
            }
            let size = variables::size(self.program.module, variable)?;
            let address = match self.w.is_shader() {
                true => self.reserve_array(variable, size),
                false => self.w.reserve(size, variable.alignment().into()),
            };
            self.define(variable, vec![address]);
        }
        self.pass(&[source], arguments)
    }

    /// Sets the parameters of each of `functions`.
    pub fn pass(&self, functions: &[Value<'c>], mut arguments: &[Scalar]) -> Result<()> {
        for parameter in functions.iter().flat_map(|it| it.parameters()) {
            let (own, rest) = arguments.split_at(self.program.layout(parameter.ty())?.len());
            self.define(parameter, own.to_vec());
            arguments = rest;
        }
        Ok(())
    }

    /// Keeps a value in a variable from now on.
    pub fn house(&mut self, value: Value<'c>) -> Result<()> {
        if !self.homes.contains_key(&value) {
            self.homes
                .insert(value, self.w.slot(&self.program.kinds(value.ty())?));
        }
        Ok(())
    }

    pub fn define(&self, value: Value<'c>, scalars: Vec<Scalar>) {
        match self.homes.get(&value) {
            Some(home) => self.w.set(home, &scalars),
            None => _ = self.values.borrow_mut().insert(value, scalars),
        }
    }

    pub fn value(&self, value: Value<'c>) -> Result<Vec<Scalar>> {
        if value.is_constant() {
            return self.constant(value);
        }
        Ok(match (&self.recursion, self.homes.get(&value)) {
            (Some(recursion), _) if value.is(Opcode::LLVMAlloca) => {
                vec![recursion.address_of(self.w, value)]
            }
            (_, Some(home)) => self.w.get(home),
            _ => self.values.borrow()[&value].clone(),
        })
    }

    pub fn scalar(&self, value: Value<'c>) -> Result<Scalar> {
        Ok(self.value(value)?[0])
    }

    /// The scalars of several values, in one list.
    pub fn all(&self, values: impl IntoIterator<Item = Value<'c>>) -> Result<Vec<Scalar>> {
        let lists: Result<Vec<_>> = values.into_iter().map(|value| self.value(value)).collect();
        Ok(lists?.concat())
    }

    /// Whether `value` comes shortly before `user`, so that its operands are still at hand.
    pub fn is_just_computed(&self, value: Value<'c>, user: Value<'c>) -> bool {
        let between =
            std::iter::successors(value.next(), |it| it.next()).take_while(|&it| it != user);
        let may_suspend =
            |it: Value<'c>| it.is(Opcode::LLVMCall) && !it.callee().is_llvm_intrinsic();
        value.block() == user.block()
            && (self.homes.is_empty() || !between.into_iter().any(may_suspend))
    }

    /// The top of the explicit stack.
    pub fn stack(&self) -> Scalar {
        self.recursion
            .as_ref()
            .map_or(self.base, |it| it.top(self.w))
    }

    /// Returns from the SPIR-V function.
    pub fn finish(&self, mut results: Vec<Scalar>) {
        results.extend(self.may_exit.then(|| self.w.constant(BOOL, 0)));
        self.w.return_with(&results);
    }

    /// Ends the work-item.
    pub fn exit(&self) {
        // Where others may be waiting to see a failure, a shared way out would let the driver put the report after them.
        if self.program.failures.is_none() {
            return self.end_at(self.ending.get());
        }
        let mut labels = self.exits.borrow_mut();
        (self.w).jump(
            *labels
                .entry(self.ending.get())
                .or_insert_with(|| self.w.label()),
        );
    }

    fn end_at(&self, ending: Option<Label>) {
        match ending {
            Some(ending) => self.w.jump(ending),
            None => self.return_now(),
        }
    }

    /// Ends the SPIR-V function. A work-item that has ended calls `last` on its way out.
    pub fn close(&self, last: Option<&Function>) {
        for (&ending, &label) in self.exits.borrow().iter() {
            self.w.begin(label);
            last.inspect(|it| _ = self.w.call(it, &[self.constants]));
            self.end_at(ending);
        }
        self.w.end_function();
    }

    /// Returns from the SPIR-V function, with no results and no more for the work-item to do.
    pub fn return_now(&self) {
        let mut results = Vec::from_iter(
            self.function
                .results
                .iter()
                .map(|&kind| self.w.constant(kind, 0)),
        );
        if let Some(exited) = results.last_mut().filter(|_| self.may_exit) {
            *exited = self.w.constant(BOOL, 1);
        }
        self.w.return_with(&results);
    }

    pub fn label(&self, block: Block<'c>) -> Label {
        *self
            .labels
            .borrow_mut()
            .entry(block)
            .or_insert_with(|| self.w.label())
    }

    fn phi(&self, phi: Value<'c>) -> Result<Slot> {
        let kinds = self.program.kinds(phi.ty())?;
        Ok(self
            .phis
            .borrow_mut()
            .entry(phi)
            // In a cycle, a branch may go round the whole switch.
            .or_insert_with(|| match self.recursion {
                Some(_) => self.w.slot(&kinds),
                None => self.w.brief_slot(&kinds),
            })
            .clone())
    }

    /// Goes on from the open block into the body of `function`.
    pub fn blocks(&self, function: Value<'c>) -> Result<()> {
        self.blocks_from(function.blocks()[0])
    }

    /// Goes on from the open block into `first`, and the blocks that it leads to.
    pub fn blocks_from(&self, first: Block<'c>) -> Result<()> {
        let blocks = in_order_from(first);
        let detour = |block| self.recursion.as_ref()?.detour(block);
        let target = |block| detour(block).unwrap_or_else(|| self.label(block));
        self.w.jump(self.label(blocks[0]));
        for block in blocks {
            self.w.begin(self.label(block));
            for instruction in block.instructions() {
                self.step(instruction, &target)?;
            }
        }
        Ok(())
    }

    /// Writes one instruction. `label` says where a branch to a block goes.
    pub fn step(&self, it: Value<'c>, label: &dyn Fn(Block<'c>) -> Label) -> Result<()> {
        if it.previous().is_none() {
            self.forget_other_ways(it.block())?;
        }
        match it.next() {
            Some(_) => self.instruction(it),
            None => self.terminator(it, label),
        }
    }

    /// A branch sets the phis of both its ways. A driver cannot tell that those of the way not taken are set again before
    /// they are read, and would keep them in registers all around a loop.
    fn forget_other_ways(&self, block: Block<'c>) -> Result<()> {
        let branches = block.predecessors().into_iter().map(Block::successors);
        let ways = IndexSet::<_>::from_iter(branches.filter(|it| it.len() == 2).flatten());
        for phi in ways
            .into_iter()
            .filter(|&it| it != block)
            .flat_map(Block::phis)
        {
            self.w.forget(&self.phi(phi)?);
        }
        Ok(())
    }

    /// Sets the phis that follow `block`.
    pub fn hand_over(&self, block: Block<'c>) -> Result<()> {
        for (value, phi) in handed_over(block) {
            self.w.set(&self.phi(phi)?, &self.value(value)?);
        }
        Ok(())
    }

    fn instruction(&self, it: Value<'c>) -> Result<()> {
        if let Some(slot) = it
            .address()
            .and_then(|it| self.scalars.borrow().get(&it).cloned())
        {
            match it.is(Opcode::LLVMLoad) {
                true => self.define(it, self.w.get(&slot)),
                false => self.w.set(&slot, &self.value(it.operand(0))?),
            }
            return Ok(());
        }
        let result = match it.opcode().expect("it is an instruction") {
            Opcode::LLVMAlloca => return Ok(()),
            Opcode::LLVMStore => return self.store(it),
            Opcode::LLVMFence => {
                self.w.fence(it.ordering());
                return Ok(());
            }
            Opcode::LLVMPHI => {
                let slot = self.phi(it)?;
                let value = self.w.get(&slot);
                self.w.forget(&slot);
                value
            }
            Opcode::LLVMLoad => self.load(it)?,
            Opcode::LLVMAtomicRMW => vec![self.update(it)?],
            Opcode::LLVMAtomicCmpXchg => self.compare_exchange(it)?,
            Opcode::LLVMCall => self.call(it)?,
            _ => self.compute(it)?,
        };
        let shown = result.into_iter().map(|plain| self.shown(it, plain));
        self.define(it, shown.collect());
        Ok(())
    }

    fn terminator(&self, it: Value<'c>, label: &dyn Fn(Block<'c>) -> Label) -> Result<()> {
        let (w, block) = (self.w, it.block());
        let successors = block.successors();
        self.hand_over(block)?;
        match (it.opcode().expect("it is an instruction"), &successors[..]) {
            (Opcode::LLVMBr, &[only]) => w.jump(label(only)),
            (Opcode::LLVMBr, &[then, otherwise]) => w.branch(
                self.shown(it, self.scalar(it.operand(0))?),
                label(then),
                label(otherwise),
            ),
            (Opcode::LLVMSwitch, &[default, ..]) => {
                let case = |(value, block)| Ok((self.scalar(value)?, label(block)));
                let cases: Vec<_> = it.cases().into_iter().map(case).collect::<Result<_>>()?;
                w.switch(self.scalar(it.operand(0))?, &cases, label(default));
            }
            (Opcode::LLVMRet, _) => match (&self.recursion, self.all(it.operands())?) {
                (Some(recursion), results) => recursion.return_from(w, block.function(), &results),
                (None, _) if self.ending.get().is_some() => self.exit(),
                (None, results) => self.finish(results),
            },
            (Opcode::LLVMUnreachable, _) => self.exit(),
            (other, _) => return Err(unsupported(&format!("the instruction {other:?}"))),
        }
        Ok(())
    }
}

/// Whether an `alloca` is only loaded and stored whole.
fn is_scalar<'c>(variable: Value<'c>) -> bool {
    let is_whole = |user: &Value<'c>| match user.opcode() {
        Some(Opcode::LLVMLoad) => user.ty() == variable.allocated_type(),
        Some(Opcode::LLVMStore) => {
            user.operand(0) != variable && user.operand(0).ty() == variable.allocated_type()
        }
        _ => false,
    };
    variable.users().iter().all(is_whole)
}

//! From a function's instructions to steps.

use rustc_hash::FxHashMap;

use super::handlers::{Example, Handlers, Operation};
use super::steps::{Action, OPERANDS, Room, Routine, Run, Slot, Step, Word};
use super::{table, words};
use crate::analysis::effects::is_hint;
use crate::analysis::flow::in_order;
use crate::analysis::integers::known_factor;
use crate::analysis::liveness::handed_over;
use crate::llvm::{Block, Error, Module, Opcode, Place, Result, Term, Type, Value};
use crate::targets::spirv::intrinsics::STACK;
use crate::targets::spirv::variables::{self, Frame};

struct Lowering<'a, 'c> {
    module: &'a Module<'c>,
    handlers: &'a mut Handlers<'c>,
    routine: Routine<'c>,
    /// The run that is being written.
    open: usize,
    runs: FxHashMap<Block<'c>, usize>,
    values: FxHashMap<Value<'c>, Vec<Word<'c>>>,
    /// What each phi is about to be.
    phis: FxHashMap<Value<'c>, Vec<Slot>>,
}

/// The routine of a function whose callees take the room `below`.
pub fn of<'c>(
    module: &Module<'c>,
    function: Value<'c>,
    is_recursive: bool,
    below: Room,
    handlers: &mut Handlers<'c>,
) -> Result<Routine<'c>> {
    let blocks = in_order(function);
    let mut lowering = Lowering {
        module,
        handlers,
        routine: Routine {
            runs: blocks.iter().map(|_| Run::default()).collect(),
            words: 0,
            room: below,
            push: 0,
        },
        open: 0,
        runs: blocks.iter().copied().zip(0..).collect(),
        values: FxHashMap::default(),
        phis: FxHashMap::default(),
    };
    let back = lowering.copy(Slot::BACK.into());
    let mut carriers = Slot::carriers();
    for (index, parameter) in function.parameters().into_iter().enumerate() {
        if (function.attribute_number(Place::Parameter(index), "byval")).is_some() {
            return Err(unsupported(
                "a large struct that is passed by C's convention",
            ));
        }
        let received = lowering.receive(parameter.ty(), &mut carriers);
        lowering.values.insert(parameter, received);
    }
    lowering.place_variables(function, is_recursive)?;
    for (run, block) in blocks.into_iter().enumerate() {
        lowering.open = run;
        lowering.block(block, back)?;
    }
    Ok(lowering.routine)
}

fn unsupported(what: &str) -> Error {
    Error(format!("falx cannot interpret {what}"))
}

impl<'c> Lowering<'_, 'c> {
    fn push(&mut self, step: Step<'c>) {
        self.routine.runs[self.open].steps.push(step);
    }

    fn fresh(&mut self) -> Slot {
        self.routine.words += 1;
        Slot::Own(self.routine.words - 1)
    }

    fn copy(&mut self, word: Word<'c>) -> Word<'c> {
        let slot = self.fresh();
        self.push(Step::moving(slot, word));
        slot.into()
    }

    fn send(&mut self, words: &[Word<'c>], slots: impl IntoIterator<Item = Slot>) {
        (words.iter().zip(slots)).for_each(|(&word, slot)| self.push(Step::moving(slot, word)));
    }

    /// Copies a `ty` out of some slots.
    fn receive(&mut self, ty: Type<'c>, slots: impl Iterator<Item = Slot>) -> Vec<Word<'c>> {
        let slots = slots.take(words::count(self.module, ty));
        slots.map(|it| self.copy(it.into())).collect()
    }

    /// Adds the steps of an operation that gives a `ty`.
    fn apply(&mut self, operation: Operation<'c>, all: &[Word<'c>], ty: Type<'c>) -> Vec<Word<'c>> {
        let (first, further) = all.split_at(all.len().min(OPERANDS));
        self.send(further, Slot::carriers());
        let kept = first.iter().find_map(|it| it.immediate());
        let operands = Vec::from_iter(first.iter().map(|&it| match it.immediate() {
            Some(own) if Some(own) != kept => self.copy(it),
            _ => it,
        }));
        let (handler, count) = (
            self.handlers.number(operation),
            words::count(self.module, ty),
        );
        let result = if count == 0 {
            Slot::UNUSED
        } else {
            self.fresh()
        };
        self.push(Step::new(handler, result, &operands));
        let further = Slot::carriers().take(count.saturating_sub(1));
        let results = [result.into()].into_iter();
        (results
            .chain(further.map(|it| self.copy(it.into())))
            .take(count))
        .collect()
    }

    fn apply_to_words(&mut self, operation: Operation<'c>, operands: &[Word<'c>]) -> Word<'c> {
        self.apply(operation, operands, self.module.context.int(64))[0]
    }

    /// A recursive function pushes its variables, and any other has a fixed place for them.
    fn place_variables(&mut self, function: Value<'c>, is_recursive: bool) -> Result<()> {
        if !is_recursive {
            for variable in variables::all(function) {
                let room = &mut self.routine.room;
                let start = room.bytes.next_multiple_of(variable.alignment().into());
                room.bytes = start + variables::size(self.module, variable)?;
                room.alignment = room.alignment.max(variable.alignment());
                (self.values).insert(variable, vec![Word::from(Slot::VARIABLES).plus(start)]);
            }
            return Ok(());
        }
        let frame = Frame::of(self.module, function)?;
        self.routine.push = frame.size;
        self.move_top(frame.size);
        for (variable, place) in frame.places {
            let mut address = Word::from(Slot::TOP).plus(place.offset);
            if let Some(mask) = place.mask {
                address = self.apply_to_words(Operation::Mask, &[address, Word::number(mask)]);
            }
            self.values.insert(variable, vec![address]);
        }
        Ok(())
    }

    fn move_top(&mut self, by: u64) {
        if by != 0 {
            self.push(Step::moving(Slot::TOP, Word::from(Slot::TOP).plus(by)));
        }
    }

    fn value(&mut self, value: Value<'c>) -> Result<Vec<Word<'c>>> {
        if !value.is_constant() {
            return Ok(self.values[&value].clone());
        }
        if value.is_variable() {
            let mut address = Word::number(0);
            address.added.data = Some(value);
            return Ok(vec![address]);
        }
        if value.opcode().is_some() {
            return self.compute(value);
        }
        // Its parts are in words of their own, unless they are narrow lanes.
        let is_packed =
            value.ty().is_vector() && words::bits(self.module, value.ty().scalar()) != 64;
        match words::of_number(self.module, value) {
            Some(numbers) => Ok(numbers.into_iter().map(Word::number).collect()),
            None if value.member(0).is_some() && !is_packed => {
                self.all((0..).map_while(|it| value.member(it)))
            }
            None => Err(unsupported("a constant that is made of addresses")),
        }
    }

    fn all(&mut self, values: impl IntoIterator<Item = Value<'c>>) -> Result<Vec<Word<'c>>> {
        let lists: Result<Vec<_>> = values.into_iter().map(|it| self.value(it)).collect();
        Ok(lists?.concat())
    }

    fn phi(&mut self, phi: Value<'c>) -> Vec<Slot> {
        if !self.phis.contains_key(&phi) {
            let slots = (0..words::count(self.module, phi.ty())).map(|_| self.fresh());
            let slots = slots.collect();
            self.phis.insert(phi, slots);
        }
        self.phis[&phi].clone()
    }

    /// `back` is the step that the function returns to.
    fn block(&mut self, block: Block<'c>, back: Word<'c>) -> Result<()> {
        let end = block.terminator();
        // A comparison that only decides the branch is the last step, which then branches too.
        let last = (end.condition())
            .filter(|it| it.is(Opcode::LLVMICmp) && it.block() == block && it.users().len() == 1);
        for it in block.instructions() {
            if it != end && Some(it) != last && !it.is(Opcode::LLVMAlloca) {
                let result = self.compute(it)?;
                self.values.insert(it, result);
            }
        }
        for (value, phi) in handed_over(block) {
            let (words, slots) = (self.value(value)?, self.phi(phi));
            self.send(&words, slots);
        }
        let next = Vec::from_iter(block.successors().iter().map(|it| self.runs[it]));
        match (end.opcode(), last, end.condition()) {
            (Some(Opcode::LLVMSwitch), ..) => return self.switch(end),
            (_, Some(comparison), _) => _ = self.compute(comparison)?,
            (_, _, Some(condition)) => {
                let test = self.value(condition)?;
                self.send(&test, [Slot::UNUSED]);
            }
            (Some(Opcode::LLVMBr), ..) => {}
            (Some(Opcode::LLVMRet), ..) => {
                let results = self.all(end.operands())?;
                self.send(&results, Slot::carriers());
                self.move_top(self.routine.push.wrapping_neg());
                self.send(&[back], [Slot::UNUSED]);
            }
            _ => self.send(&[Word::number(table::END)], [Slot::UNUSED]),
        }
        self.routine.runs[self.open].next = next;
        Ok(())
    }

    /// A binary search.
    fn switch(&mut self, switch: Value<'c>) -> Result<()> {
        let (ty, tested) = (switch.operand(0).ty(), self.value(switch.operand(0))?);
        let default = self.runs[&switch.block().successors()[0]];
        let mut cases = Vec::new();
        for (value, block) in switch.cases() {
            cases.push((self.value(value)?, self.runs[&block]));
        }
        cases.sort_by_cached_key(|it| Vec::from_iter(it.0.iter().rev().map(|it| it.added.number)));
        let mut waiting = vec![(self.open, &cases[..])];
        while let Some((run, cases)) = waiting.pop() {
            self.open = run;
            let mut then = |cases| {
                self.routine.runs.push(Run::default());
                waiting.push((self.routine.runs.len() - 1, cases));
                self.routine.runs.len() - 1
            };
            let (test, value, next) = match cases {
                [] => {
                    self.routine.runs[run].next = vec![default];
                    continue;
                }
                [(value, to)] => (Operation::Equal(ty), value, [*to, default]),
                [(value, to), rest @ ..] if rest.len() < 3 => {
                    (Operation::Equal(ty), value, [*to, then(rest)])
                }
                _ => {
                    let (low, high) = cases.split_at(cases.len() / 2);
                    (Operation::Below(ty), &high[0].0, [then(low), then(high)])
                }
            };
            self.apply_to_words(test, &[&tested[..], value].concat());
            self.routine.runs[run].next = next.into();
        }
        Ok(())
    }

    /// The words of an instruction or a constant expression. One that only rearranges words needs no step.
    fn compute(&mut self, it: Value<'c>) -> Result<Vec<Word<'c>>> {
        use Opcode::*;
        let (module, ty) = (self.module, it.ty());
        let is_as_wide = || words::bits(module, ty) == words::bits(module, it.operand(0).ty());
        let operation = match it.opcode().expect("it is an operation") {
            LLVMPHI => {
                let slots = self.phi(it);
                return Ok(self.receive(ty, slots.into_iter()));
            }
            LLVMFreeze | LLVMBitCast | LLVMAddrSpaceCast => return self.value(it.operand(0)),
            LLVMPtrToInt | LLVMPtrToAddr | LLVMIntToPtr if is_as_wide() => {
                return self.value(it.operand(0));
            }
            LLVMZExt if !ty.is_vector() => {
                let mut all = self.value(it.operand(0))?;
                all.resize(words::count(module, ty), Word::number(0));
                return Ok(all);
            }
            LLVMExtractValue => {
                return Ok(self.value(it.operand(0))?[words::member_range(module, it)].to_vec());
            }
            LLVMInsertValue => {
                let (mut whole, part) = (self.value(it.operand(0))?, self.value(it.operand(1))?);
                whole[words::member_range(module, it)].copy_from_slice(&part);
                return Ok(whole);
            }
            LLVMSelect if !it.operand(0).ty().is_vector() => {
                let all = self.all(it.operands())?;
                let (then, otherwise) = all[1..].split_at(words::count(module, ty));
                let choose = |(&a, &b)| self.apply_to_words(Operation::Select, &[all[0], a, b]);
                return Ok(then.iter().zip(otherwise).map(choose).collect());
            }
            LLVMGetElementPtr => return self.address(it),
            LLVMCall => return self.call(it),
            LLVMLoad if it.is_plain_access() => self.access(Operation::Load, ty, it),
            LLVMStore if it.is_plain_access() => {
                self.access(Operation::Store, it.operand(0).ty(), it)
            }
            _ => Operation::Like(Example::new(it)),
        };
        let operands = self.all(it.operands())?;
        Ok(self.apply(operation, &operands, ty))
    }

    /// Accesses that move the same bytes share a handler.
    fn access(
        &self,
        operation: fn(Type<'c>, u32) -> Operation<'c>,
        ty: Type<'c>,
        it: Value<'c>,
    ) -> Operation<'c> {
        let plain = match words::members(ty) {
            Some(_) => ty,
            None => self.module.context.int(words::bits(self.module, ty)),
        };
        let natural = self.module.size_of(plain).next_power_of_two().min(8);
        operation(plain, it.alignment().min(natural as u32))
    }

    /// The result of a `getelementptr`.
    fn address(&mut self, it: Value<'c>) -> Result<Vec<Word<'c>>> {
        if it.ty().is_vector() {
            return Err(unsupported("a vector of addresses"));
        }
        let (mut address, mut offset) = (self.value(it.operand(0))?[0], 0u64);
        for (term, index) in self.module.terms(it).into_iter().zip(it.operands().skip(1)) {
            let size = match term {
                Term::Offset(start) => {
                    offset = offset.wrapping_add(start);
                    continue;
                }
                Term::Stride(size) => size,
            };
            match index.as_int().filter(|_| index.ty().int_bits() == Some(64)) {
                Some(index) => offset = offset.wrapping_add(index.wrapping_mul(size)),
                None => {
                    // The constant part is added last, which leaves the step's immediate for the size.
                    offset = offset.wrapping_add(std::mem::take(&mut address.added.number));
                    let operands = [vec![address], self.value(index)?, vec![Word::number(size)]];
                    address = self.apply_to_words(Operation::Index(index.ty()), &operands.concat());
                }
            }
        }
        Ok(vec![address.plus(offset)])
    }

    fn call(&mut self, call: Value<'c>) -> Result<Vec<Word<'c>>> {
        let (callee, ty) = (call.callee(), call.ty());
        if !callee.is_function() {
            return Err(unsupported("inline assembly"));
        }
        if is_hint(call) {
            return Ok(vec![Word::number(0); words::count(self.module, ty)]);
        }
        if callee.name() == STACK {
            return Ok(vec![Slot::TOP.into()]);
        }
        if callee.name().starts_with("llvm.mem") {
            let alignment = |place: usize| match call.operand(place).ty().is_pointer() {
                true => (call.attribute_number(Place::Parameter(place), "align")).unwrap_or(1),
                false => 0,
            };
            let all = alignment(0) | alignment(1) | known_factor(call.operand(2)) | 8;
            let operands = self.all(call.operands().take(3))?;
            let operation = Operation::Bytes(callee, 1 << all.trailing_zeros());
            return Ok(self.apply(operation, &operands, ty));
        }
        if callee.is_declaration() {
            let example = Example::new(call);
            let operands = self.all(example.operands())?;
            return Ok(self.apply(Operation::Like(example), &operands, ty));
        }
        let arguments = self.all(call.arguments())?;
        self.send(&arguments, Slot::carriers());
        self.push(Step {
            action: Action::Call(callee),
            result: Slot::BACK,
            operands: Vec::new(),
        });
        Ok(self.receive(ty, Slot::carriers()))
    }
}

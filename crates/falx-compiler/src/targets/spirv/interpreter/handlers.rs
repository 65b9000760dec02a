//! The operations that steps have, and the function that carries them out.

use std::hash::{Hash, Hasher};

use indexmap::IndexSet;
use llvm_sys::LLVMIntPredicate::LLVMIntULT;

use super::steps::{OPERANDS, Slot};
use super::words;
use crate::library::EXIT;
use crate::llvm::{Block, Builder, Exposure, Module, Opcode, Place, Type, Value};

/// What the name of the function starts with.
pub const NAME: &str = "falx.spirv.handlers";

/// The metadata that an access may have.
const PROMISES: [&str; 8] = [
    "alias.scope",
    "align",
    "dereferenceable",
    "invariant.load",
    "noalias",
    "nonnull",
    "noundef",
    "range",
];

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Operation<'c> {
    /// Its result is its operand.
    Move,
    /// A choice between two words.
    Select,
    /// An address, plus a signed index of this type, times a size.
    Index(Type<'c>),
    /// The bits that two words share.
    Mask,
    Equal(Type<'c>),
    /// A comparison of unsigned numbers.
    Below(Type<'c>),
    /// A plain access of this type and alignment.
    Load(Type<'c>, u32),
    Store(Type<'c>, u32),
    /// A call of `llvm.memcpy`, `llvm.memmove` or `llvm.memset`. Its addresses and its size are multiples of the number.
    Bytes(Value<'c>, u64),
    Like(Example<'c>),
}

/// An instruction that stands for all those that differ from it only in their operands.
#[derive(Clone)]
pub struct Example<'c> {
    instruction: Value<'c>,
    key: Key<'c>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key<'c> {
    /// The operands that have to stay constants, each in its place.
    fixed: Vec<Option<Value<'c>>>,
    types: Vec<Type<'c>>,
    /// The opcode, and all else that says what the instruction does.
    details: Vec<u64>,
}

impl PartialEq for Example<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl Eq for Example<'_> {}

impl Hash for Example<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key.hash(state);
    }
}

impl<'c> Example<'c> {
    /// A call has to be of a function without a body.
    pub fn new(it: Value<'c>) -> Self {
        use Opcode::*;
        let opcode = it.opcode().expect("it is an operation");
        let mut details = vec![opcode as u64];
        details.extend((0..7).map(|flag| u64::from(it.has_fast_math(1 << flag))));
        if it.address().is_some() {
            details.extend([u64::from(it.alignment()), it.is_volatile_access().into()]);
        }
        if opcode == LLVMFence || it.address().is_some() && it.is_atomic() {
            details.extend(it.orderings().map(|it| it as u64));
            details.push(it.has_system_scope().into());
        }
        match opcode {
            LLVMICmp => details.push(it.int_predicate() as u64),
            LLVMFCmp => details.push(it.float_predicate() as u64),
            LLVMAtomicRMW => details.push(it.update_operation() as u64),
            LLVMShuffleVector => {
                details.extend((it.shuffle_mask().into_iter()).map(|it| it.unwrap_or(0) as u64))
            }
            _ => {}
        }
        let is_fixed = |index: usize, operand: Value<'c>| {
            let place = Place::Parameter(index);
            operand.is_function()
                || opcode == LLVMCall && it.callee().attribute_number(place, "immarg").is_some()
        };
        let fixed = it.operands().enumerate();
        let key = Key {
            fixed: (fixed.map(|(index, it)| is_fixed(index, it).then_some(it))).collect(),
            types: it.operands().chain([it]).map(Value::ty).collect(),
            details,
        };
        Self {
            instruction: it,
            key,
        }
    }

    /// The operands that a step has to supply.
    pub fn operands(&self) -> impl Iterator<Item = Value<'c>> {
        let all = self.instruction.operands().zip(&self.key.fixed);
        all.filter(|it| it.1.is_none()).map(|it| it.0)
    }

    fn write(
        &self,
        module: &Module<'c>,
        to: &Builder<'c>,
        take: &mut dyn FnMut(Type<'c>) -> Value<'c>,
    ) -> Value<'c> {
        use Opcode::*;
        let (it, pairs) = (self.instruction, self.key.fixed.iter().zip(&self.key.types));
        let all = Vec::from_iter(pairs.map(|(fixed, &ty)| fixed.unwrap_or_else(|| take(ty))));
        match it.opcode() {
            Some(LLVMCall) => to.call(it.callee(), &all[..all.len() - 1]),
            Some(LLVMFence | LLVMExtractElement | LLVMInsertElement | LLVMShuffleVector) => {
                to.copy(it, &all)
            }
            _ if it.address().is_some() => {
                // What is promised of the example's address need not hold for the others.
                let copy = to.copy(it, &all);
                for promise in PROMISES {
                    module.context.attach(copy, promise, None);
                }
                copy
            }
            _ => to.repeat(it, &all, it.ty()),
        }
    }
}

impl<'c> Operation<'c> {
    /// Writes it for the operands that `take` gives. The result may be an instruction that has none.
    fn write(
        &self,
        module: &Module<'c>,
        to: &Builder<'c>,
        take: &mut dyn FnMut(Type<'c>) -> Value<'c>,
    ) -> Value<'c> {
        use Opcode::*;
        let (context, word) = (module.context, module.context.int(64));
        match *self {
            Self::Move => take(word),
            Self::Select => to.select(take(context.int(1)), take(word), take(word)),
            Self::Index(ty) => {
                let (start, index) = (take(word), to.resize(take(ty), word, true));
                to.operate(LLVMAdd, start, to.operate(LLVMMul, index, take(word)))
            }
            Self::Mask => to.operate(LLVMAnd, take(word), take(word)),
            Self::Equal(ty) => to.equal(take(ty), take(ty)),
            Self::Below(ty) => to.test(LLVMIntULT, take(ty), take(ty)),
            Self::Load(ty, alignment) => to.load(ty, take(context.pointer()), alignment),
            Self::Store(ty, alignment) => to.store(take(ty), take(context.pointer()), alignment),
            Self::Bytes(callee, unit) => {
                let types = callee.value_type().parameters();
                let [target, source, size] = [0, 1, 2].map(|it| take(types[it]));
                let size = to.operate(LLVMAnd, size, size.ty().constant(unit.wrapping_neg()));
                let call = to.call(callee, &[target, source, size, types[3].zero()]);
                for place in (0..2).filter(|&it| types[it].is_pointer()) {
                    let aligned = context.number_attribute("align", unit);
                    call.add_attribute(Place::Parameter(place), aligned);
                }
                call
            }
            Self::Like(ref example) => example.write(module, to, take),
        }
    }
}

/// The operations, each of which has a handler of the same number.
pub struct Handlers<'c>(IndexSet<Operation<'c>>);

impl Default for Handlers<'_> {
    /// The first is [`MOVE`](super::steps::MOVE).
    fn default() -> Self {
        Self(IndexSet::from([Operation::Move]))
    }
}

impl<'c> Handlers<'c> {
    pub fn number(&mut self, operation: Operation<'c>) -> usize {
        self.0.insert_full(operation).0
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Writes the function that takes the slots, a place in `order` and a step's operands, and returns its result.
    ///
    /// `order` has the handlers, each with how many steps use it.
    pub fn write(&self, module: &Module<'c>, order: &[(usize, u64)]) -> Value<'c> {
        let (context, word) = (module.context, module.context.int(64));
        let parameters = [&[context.pointer(), context.int(32)], &[word; OPERANDS][..]].concat();
        let function = module.add_function(NAME, word.function(&parameters));
        function.set_exposure(Exposure::Internal);
        context.mark(function, &["convergent", "nounwind"]);
        let [start, end] = [(); 2].map(|()| context.append_block(function));
        let result = context.at_end(end).phi(word);
        context.at_end(end).finish(result);

        // Mesa's drivers try the cases of a switch in turn. This tree is shallow for the handlers that are used most.
        let mut waiting = vec![(start, 0..order.len())];
        while let Some((block, places)) = waiting.pop() {
            let to = context.at_end(block);
            if places.len() == 1 {
                let operation = &self.0[order[places.start].0];
                let word = handler(module, block, operation);
                // The translator ends a work-item at the `unreachable` that follows its exit.
                if matches!(operation, Operation::Like(it) if it.instruction.is_call_to(EXIT)) {
                    to.unreachable();
                } else {
                    result.add_incoming(word, block);
                    to.jump(end);
                }
                continue;
            }
            let mut left = order[places.clone()].iter().map(|it| it.1).sum::<u64>() / 2;
            let is_first_half = |place: &usize| {
                left = left.saturating_sub(order[*place].1);
                left > 0
            };
            let first = places.clone().take_while(is_first_half).count();
            let middle = places.start + first.clamp(1, places.len() - 1);
            let [low, high] = [(); 2].map(|()| context.append_block(function));
            let bound = context.int(32).constant(middle as u64);
            to.branch(to.test(LLVMIntULT, function.parameter(1), bound), low, high);
            waiting.extend([(low, places.start..middle), (high, middle..places.end)]);
        }
        function
    }
}

/// Writes an operation, and returns its first word. Further operands and results are in the carriers.
fn handler<'c>(module: &Module<'c>, block: Block<'c>, operation: &Operation<'c>) -> Value<'c> {
    let (to, word) = (module.context.at_end(block), module.context.int(64));
    let parameters = block.function().parameters();
    let address = |slot: Slot| slot.address(module.context, &to, parameters[0]);
    let further = Slot::carriers().map(|it| to.load(word, address(it), 8));
    let mut operands = parameters[2..].iter().copied().chain(further);
    let mut take = |ty| words::join(module, &to, ty, &mut operands);
    let mut results =
        words::split(module, &to, operation.write(module, &to, &mut take)).into_iter();
    let first = results.next().unwrap_or(word.zero());
    for (value, slot) in results.zip(Slot::carriers()) {
        to.store(value, address(slot), 8);
    }
    first
}

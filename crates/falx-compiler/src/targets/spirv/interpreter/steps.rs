//! What the interpreter runs.

use crate::llvm::{Builder, Context, Value};

/// How many operands a step has room for.
pub const OPERANDS: usize = 3;
/// The handler whose result is its operand.
pub const MOVE: usize = 0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Slot {
    /// One that means the same to every routine.
    Shared(usize),
    Own(usize),
}

impl Slot {
    /// It always holds zero.
    pub const ZERO: Self = Self::Shared(0);
    /// It takes the results that nothing needs.
    pub const UNUSED: Self = Self::Shared(1);
    /// The top of the explicit stack, where recursive routines have their variables.
    pub const TOP: Self = Self::Shared(2);
    /// The address of the variables of the other routines.
    pub const VARIABLES: Self = Self::Shared(3);
    /// The step that the routine which has just been called returns to.
    pub const BACK: Self = Self::Shared(4);
    pub const FIRST_CARRIER: usize = 5;

    /// The slots through which arguments and results pass, and the words that a step has no room for.
    pub fn carriers() -> impl Iterator<Item = Self> {
        (Self::FIRST_CARRIER..).map(Self::Shared)
    }

    /// Its place in the array, if that starts with so many `shared` slots.
    pub fn number(self, shared: usize) -> usize {
        match self {
            Self::Shared(number) => number,
            Self::Own(number) => shared + number,
        }
    }

    /// The address of a shared one, in the array `slots`.
    pub fn address<'c>(
        self,
        context: &'c Context,
        to: &Builder<'c>,
        slots: Value<'c>,
    ) -> Value<'c> {
        let word = context.int(64);
        to.index(word, slots, word.constant(self.number(0) as u64))
    }

    pub fn own(self) -> Option<usize> {
        match self {
            Self::Shared(_) => None,
            Self::Own(number) => Some(number),
        }
    }
}

/// A constant word: a number, to which the address of some constant data may be added.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Immediate<'c> {
    pub data: Option<Value<'c>>,
    pub number: u64,
}

/// The sum of what a slot holds and a constant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Word<'c> {
    pub slot: Slot,
    pub added: Immediate<'c>,
}

impl From<Slot> for Word<'_> {
    fn from(slot: Slot) -> Self {
        let added = Immediate::default();
        Self { slot, added }
    }
}

impl<'c> Word<'c> {
    pub fn number(number: u64) -> Self {
        Self::from(Slot::ZERO).plus(number)
    }

    pub fn plus(mut self, number: u64) -> Self {
        self.added.number = self.added.number.wrapping_add(number);
        self
    }

    /// What is added, unless that is zero.
    pub fn immediate(self) -> Option<Immediate<'c>> {
        (self.added != Immediate::default()).then_some(self.added)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action<'c> {
    /// The handler with this number.
    Handle(usize),
    /// Goes to the routine of a function, which comes back to the next step.
    Call(Value<'c>),
}

pub struct Step<'c> {
    pub action: Action<'c>,
    pub result: Slot,
    /// There is room for only one [`Word::immediate`], which several may share.
    pub operands: Vec<Word<'c>>,
}

impl<'c> Step<'c> {
    pub fn new(handler: usize, result: Slot, operands: &[Word<'c>]) -> Self {
        Self {
            action: Action::Handle(handler),
            result,
            operands: operands.to_vec(),
        }
    }

    pub fn moving(to: Slot, from: Word<'c>) -> Self {
        Self::new(MOVE, to, &[from])
    }

    /// The slot that it copies, if it does no more.
    pub fn source(&self) -> Option<Slot> {
        let moved = (self.action == Action::Handle(MOVE)).then(|| self.operands[0]);
        moved
            .filter(|it| it.immediate().is_none())
            .map(|it| it.slot)
    }
}

/// Steps that follow each other.
#[derive(Default)]
pub struct Run<'c> {
    pub steps: Vec<Step<'c>>,
    /// The runs that come next. Of two, the first does if the last step's result is 1, and the second if it is 0.
    /// Without any, that result is the number of the step to go to.
    pub next: Vec<usize>,
}

/// What a routine needs of a work-item's own memory, along with those that it calls.
#[derive(Clone, Copy, Default)]
pub struct Room {
    pub slots: usize,
    /// For variables.
    pub bytes: u64,
    pub alignment: u32,
}

impl Room {
    pub fn max(self, other: Self) -> Self {
        Self {
            slots: self.slots.max(other.slots),
            bytes: self.bytes.max(other.bytes),
            alignment: self.alignment.max(other.alignment),
        }
    }
}

/// The steps of one function.
pub struct Routine<'c> {
    /// It starts with the first.
    pub runs: Vec<Run<'c>>,
    /// Until slots have been assigned, each word has its own, and this is how many there are.
    pub words: usize,
    pub room: Room,
    /// The most bytes that it puts on the explicit stack at once.
    pub push: u64,
}

//! The steps as constant data, which `interpreter.ll` reads.
//!
//! A step is three words. Their fields are listed from the lowest bits up.
//!
//! 1. Three operands and the handler, of 16 bits each. An operand is a slot, and its top bit adds the immediate.
//! 2. The result's slot, of 16 bits. Then the next step if the low half of the result is not zero, and if it is, of 24
//!    bits each. A next step of zero stands for the step that the result names.
//! 3. The immediate.

use std::cmp::Reverse;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::handlers::Handlers;
use super::steps::{Action, Immediate, MOVE, Routine, Slot, Step, Word};
use crate::llvm::{Error, Module, Result, Value};

/// The step at which the interpreter returns. It is never read.
pub const END: u64 = 0;

const STEP_SIZE: usize = 24;
/// The bit of an operand that adds the immediate.
const ADDS: u64 = 1 << 15;
const MOST_STEPS: u64 = 1 << 24;

pub struct Table<'c> {
    pub steps: Value<'c>,
    /// The first step of each function.
    pub starts: FxHashMap<Value<'c>, u64>,
    /// The handlers, each with how many steps use it. A step names its handler by the place in this list.
    pub order: Vec<(usize, u64)>,
    /// How many shared slots there are.
    pub shared: usize,
}

pub fn write<'c>(
    module: &Module<'c>,
    routines: &IndexMap<Value<'c>, Routine<'c>>,
    handlers: &Handlers<'c>,
) -> Result<Table<'c>> {
    let all = || (routines.values().flat_map(|it| &it.runs)).flat_map(|it| &it.steps);
    let (mut order, mut shared) = (Vec::new(), Slot::FIRST_CARRIER);
    order.extend((0..handlers.len()).map(|it| (it, 0)));
    for step in all() {
        order[handler(step)].1 += 1;
        for slot in step.operands.iter().map(|it| it.slot).chain([step.result]) {
            if let Slot::Shared(number) = slot {
                shared = shared.max(number + 1);
            }
        }
    }
    order.sort_by_key(|it| Reverse(it.1));
    let ranks = FxHashMap::from_iter(order.iter().map(|it| it.0).zip(0u64..));

    let (mut places, mut count) = (FxHashMap::<_, Vec<u64>>::default(), END + 1);
    for (&function, routine) in routines {
        for run in &routine.runs {
            places.entry(function).or_default().push(count);
            count += run.steps.len() as u64;
        }
    }
    let slots = shared + routines.values().map(|it| it.room.slots).max().unwrap_or(0);
    if count > MOST_STEPS || slots.max(order.len()) as u64 > ADDS {
        return Err(Error(format!(
            "it is too large to interpret, with {count} steps and {slots} words at once"
        )));
    }

    let mut data = Data::new(module);
    for (function, routine) in routines {
        for (run, &first) in routine.runs.iter().zip(&places[function]) {
            for (place, step) in (first..).zip(&run.steps) {
                let is_last = place + 1 == first + run.steps.len() as u64;
                let back = [Word::number(place + 1)];
                let (operands, next) = match (step.action, &run.next[..]) {
                    (Action::Call(callee), _) => (&back[..], [places[&callee][0]; 2]),
                    _ if !is_last => (&step.operands[..], [place + 1; 2]),
                    (_, []) => (&step.operands[..], [0; 2]),
                    (_, next) => {
                        let ways = [next[0], next[next.len() - 1]];
                        (&step.operands[..], ways.map(|it| places[function][it]))
                    }
                };
                let field = |(index, it): (u32, &Word<'c>)| {
                    let adds = it.immediate().map_or(0, |_| ADDS);
                    (it.slot.number(shared) as u64 | adds) << (16 * index)
                };
                let inputs: u64 = (0..).zip(operands).map(field).sum();
                data.add_number(inputs | ranks[&handler(step)] << 48);
                data.add_number(step.result.number(shared) as u64 | next[0] << 16 | next[1] << 40);
                data.add(
                    operands
                        .iter()
                        .find_map(|it| it.immediate())
                        .unwrap_or_default(),
                );
            }
        }
    }
    Ok(Table {
        steps: data.finish(),
        starts: places.into_iter().map(|(it, all)| (it, all[0])).collect(),
        order,
        shared,
    })
}

/// A call is a move of the next step's number to [`Slot::BACK`].
fn handler(step: &Step<'_>) -> usize {
    match step.action {
        Action::Handle(handler) => handler,
        Action::Call(_) => MOVE,
    }
}

/// Bytes, with addresses among them.
struct Data<'a, 'c> {
    module: &'a Module<'c>,
    parts: Vec<Value<'c>>,
    /// Those after the parts.
    bytes: Vec<u8>,
}

impl<'a, 'c> Data<'a, 'c> {
    /// It starts with room for [`END`].
    fn new(module: &'a Module<'c>) -> Self {
        Self {
            module,
            parts: Vec::new(),
            bytes: vec![0; STEP_SIZE],
        }
    }

    fn add_number(&mut self, number: u64) {
        self.bytes.extend(number.to_le_bytes());
    }

    fn add(&mut self, Immediate { data, number }: Immediate<'c>) {
        match data {
            Some(data) => {
                self.end_bytes();
                self.parts.push(self.module.context.past(data, number));
            }
            None => self.add_number(number),
        }
    }

    fn end_bytes(&mut self) {
        let bytes = std::mem::take(&mut self.bytes);
        self.parts.push(self.module.context.byte_array(&bytes));
    }

    fn finish(mut self) -> Value<'c> {
        self.end_bytes();
        let steps = (self.module).add_constant("steps", self.module.context.packed(&self.parts));
        steps.set_alignment(8);
        steps
    }
}

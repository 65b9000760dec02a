//! Recursion, which SPIR-V forbids, on an explicit stack in global memory.
//!
//! The functions of a cycle become one, which is a loop around a switch. A call pushes the values
//! that outlive it and the number of the place to return to, and switches to the callee. That pushes
//! its variables. The merged function takes the number of one that is called from outside the cycle,
//! then the parameters of all those, and it returns the results of all those.
//!
//! Returning from a call in a loop would be a second way into that loop, which not every driver takes.
//! So each round of such a loop starts at the switch too. So does each round of a loop that gives way.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::Body;
use crate::analysis::flow::Flow;
use crate::analysis::liveness;
use crate::library::GIVE_WAY;
use crate::llvm::{Block, Result, Value};
use crate::targets::spirv::intrinsics::STACK_ALIGNMENT as ALIGNMENT;
use crate::targets::spirv::variables::{Frame, Place};
use crate::targets::spirv::writer::{Access, INT, Kind, Label, Scalar, Slot, WORD, Writer};

/// The size of the number of a place.
const PLACE_SIZE: u64 = 4;
/// The place to which the outermost call returns.
const DONE: usize = 0;

pub struct Recursion<'c> {
    members: IndexMap<Value<'c>, Member>,
    /// The calls within the cycle, each with the values that outlive it.
    calls: IndexMap<Value<'c>, Vec<Value<'c>>>,
    variables: FxHashMap<Value<'c>, Place>,
    /// The headers of the loops around those calls, each with the label of what goes there by the switch.
    headers: IndexMap<Block<'c>, Label>,
    /// [`DONE`], the start of each member, the end of each call, and each of `headers`.
    places: Vec<Label>,
    switch: Label,
    /// The number of the place to go to.
    next: Slot,
    top: Slot,
}

struct Member {
    frame_size: u64,
    results: Slot,
}

impl<'c> Recursion<'c> {
    pub fn new(body: &mut Body<'_, 'c>, cycle: &[Value<'c>]) -> Result<Self> {
        let (w, program) = (body.w, body.program);
        let (mut members, mut calls, mut places) =
            (IndexMap::new(), IndexMap::new(), FxHashMap::default());
        let mut headers = IndexMap::new();
        for &function in cycle {
            let frame = Frame::of(program.module, function)?;
            places.extend(frame.places);
            let results = w.slot(&program.kinds(function.value_type().result())?);
            members.insert(
                function,
                Member {
                    frame_size: frame.size,
                    results,
                },
            );
            let own = liveness::across(function, |call| cycle.contains(&call.callee()));
            let flow = Flow::of(function);
            let mut stops = function.calls();
            stops.retain(|it| own.contains_key(it) || it.is_call_to(GIVE_WAY));
            for around in stops
                .iter()
                .flat_map(|call| flow.loops_around(call.block()))
            {
                headers.entry(around.header).or_insert_with(|| w.label());
            }
            calls.extend(own);
        }
        let parameters = cycle.iter().flat_map(|function| function.parameters());
        for value in parameters.chain(calls.values().flatten().copied()) {
            body.house(value)?;
        }
        Ok(Self {
            places: (0..1 + members.len() + calls.len())
                .map(|_| w.label())
                .chain(headers.keys().map(|&header| body.label(header)))
                .collect(),
            members,
            calls,
            headers,
            variables: places,
            switch: w.label(),
            next: w.slot(&[INT]),
            top: w.slot(&[Kind::Pointer]),
        })
    }

    pub fn has(&self, function: Value<'c>) -> bool {
        self.members.contains_key(&function)
    }

    /// Where a branch to `block` goes, if not straight there.
    pub fn detour(&self, block: Block<'c>) -> Option<Label> {
        self.headers.get(&block).copied()
    }

    pub fn top(&self, w: &Writer) -> Scalar {
        w.get(&self.top)[0]
    }

    pub fn address_of(&self, w: &Writer, variable: Value<'c>) -> Scalar {
        let Place { offset, mask } = self.variables[&variable];
        let address = w.offset(self.top(w), offset);
        mask.map_or(address, |it| w.mask_address(address, w.constant(WORD, it)))
    }

    /// Writes the whole cycle. `number` says which member is called, and its parameters are set.
    pub fn translate(
        &self,
        body: &Body<'_, 'c>,
        number: Scalar,
        entries: &[Value<'c>],
    ) -> Result<()> {
        let w = body.w;
        w.set(&self.top, &[body.base]);
        self.enter(body, number, ALIGNMENT, DONE);

        w.begin(self.switch);
        let cases = Vec::from_iter(
            (0..)
                .zip(&self.places)
                .map(|(place, &label)| (w.constant(INT, place), label)),
        );
        w.switch(w.get(&self.next)[0], &cases[1..], self.places[DONE]);
        w.begin(self.places[DONE]);
        body.finish(
            entries
                .iter()
                .flat_map(|entry| w.get(&self.members[entry].results))
                .collect(),
        );
        for ((&function, member), &start) in self.members.iter().zip(&self.places[1..]) {
            w.begin(start);
            self.push(body, member.frame_size);
            body.blocks(function)?;
        }
        let first = self.places.len() - self.headers.len();
        for (place, &detour) in (first as u64..).zip(self.headers.values()) {
            w.begin(detour);
            self.go(w, w.constant(INT, place));
        }
        Ok(())
    }

    pub fn call(&self, body: &Body<'_, 'c>, call: Value<'c>) -> Result<Vec<Scalar>> {
        let (w, callee) = (body.w, call.callee());
        let (number, _, live) = self
            .calls
            .get_full(&call)
            .expect("it is a call within the cycle");
        let place = 1 + self.members.len() + number;
        let (saved, mut end) = (body.all(live.iter().copied())?, 0u64);
        let room = |scalar: &Scalar| {
            let size = u64::from(scalar.bits().div_ceil(8));
            end = end.next_multiple_of(size.next_power_of_two().min(8)) + size;
            end - size
        };
        let offsets = Vec::from_iter(saved.iter().map(room));
        let size = (end + PLACE_SIZE).next_multiple_of(ALIGNMENT);
        let at = |offset| w.further(Access::new(self.top(w), ALIGNMENT), offset);

        for (&scalar, &offset) in saved.iter().zip(&offsets) {
            w.store(scalar, at(offset));
        }
        body.pass(&[callee], &body.all(call.arguments())?)?;
        let number = self.members.get_index_of(&callee).expect("it is a member");
        self.enter(body, w.constant(INT, number as u64), size, place);

        w.begin(self.places[place]);
        self.pop(w, size);
        let mut restored = saved
            .iter()
            .zip(offsets)
            .map(|(scalar, offset)| w.load(scalar.kind, at(offset)));
        for &value in live {
            let count = body.program.layout(value.ty())?.len();
            body.define(value, restored.by_ref().take(count).collect());
        }
        Ok(w.get(&self.members[&callee].results))
    }

    pub fn return_from(&self, w: &Writer, function: Value<'c>, results: &[Scalar]) {
        let member = &self.members[&function];
        w.set(&member.results, results);
        self.pop(w, member.frame_size);
        self.go(w, w.load(INT, self.return_place(w)));
    }

    /// Pushes `size` bytes that end with the place to come `back` to, and goes to a member.
    fn enter(&self, body: &Body<'_, 'c>, number: Scalar, size: u64, back: usize) {
        let w = body.w;
        self.push(body, size);
        w.store(w.constant(INT, back as u64), self.return_place(w));
        self.go(w, w.add(number, w.constant(INT, 1)));
    }

    fn return_place(&self, w: &Writer) -> Access {
        Access::new(w.offset(self.top(w), PLACE_SIZE.wrapping_neg()), PLACE_SIZE)
    }

    fn go(&self, w: &Writer, place: Scalar) {
        w.set(&self.next, &[place]);
        w.jump(self.switch);
    }

    fn push(&self, body: &Body<'_, 'c>, size: u64) {
        body.program
            .shared
            .largest_push
            .update(|largest| largest.max(size));
        body.w
            .set(&self.top, &[body.w.offset(self.top(body.w), size)]);
    }

    fn pop(&self, w: &Writer, size: u64) {
        w.set(&self.top, &[w.offset(self.top(w), size.wrapping_neg())]);
    }
}

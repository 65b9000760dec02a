//! Keeping one copy of each function that would otherwise be inlined too often.
//!
//! Drivers inline every call, and formatting or parsing calls a few functions from many places, layer upon layer.
//! So such a function's blocks move into the kernel, along with those of all that call it. A call of it notes the
//! *place* to come back to, and both the call and the return go through one switch on the place.

use indexmap::IndexMap;
use petgraph::algo::toposort;
use petgraph::prelude::DiGraphMap;
use rspirv::dr::{self, Block, Instruction, Operand};
use rspirv::spirv::{Op, StorageClass, Word};
use rustc_hash::{FxHashMap, FxHashSet};

use super::super::super::{INT, Label, Slot, Writer};
use super::{Written, store};

/// How many instructions a kernel may have, once all its calls are inlined, and be left as it is.
const MOST: u64 = 24_000;
/// The least that one copy of a function must save.
const WORTH_SAVING: u64 = 2_000;

/// A function that has moved into the kernel.
struct Moved {
    start: Label,
    /// Each parameter. Those that are pointers are for results, and come with the type of what they point at.
    parameters: Vec<(Instruction, Option<Word>)>,
    /// The type of what it returns, if anything.
    result: Option<Word>,
    way_back: WayBack,
}

enum WayBack {
    /// It is called from one place, and goes on here.
    Only(Label),
    /// The variable for the place, and the place of the function's start.
    Noted(Slot, u64),
}

struct Mover<'w> {
    w: &'w Writer,
    moved: FxHashMap<Word, Moved>,
    /// The variables through which arguments and results pass, by their type and their position.
    carriers: FxHashMap<(Word, usize), Word>,
    places: Vec<Label>,
    next: Slot,
    switch: Label,
}

fn callees(function: &dr::Function) -> impl Iterator<Item = Word> {
    let calls = function
        .all_inst_iter()
        .filter(|it| it.class.opcode == Op::FunctionCall);
    calls.map(|it| it.operands[0].unwrap_id_ref())
}

/// The functions to keep one copy of, and their callers, each with how many calls of it there are.
fn choose(all: &IndexMap<Word, Written>, kernel: Word) -> IndexMap<Word, u64> {
    let mut graph = DiGraphMap::<Word, u64>::new();
    for (&id, written) in all {
        graph.add_node(id);
        for callee in callees(&written.function).filter(|it| all.contains_key(it)) {
            let calls = graph.edge_weight(id, callee).map_or(1, |it| it + 1);
            graph.add_edge(id, callee, calls);
        }
    }
    let order = toposort(&graph, None).expect("recursion has been removed");
    let mut weights = FxHashMap::<Word, u64>::default();
    for &id in order.iter().rev() {
        let own = all[&id].function.all_inst_iter().count() as u64;
        let inlined = graph
            .edges(id)
            .map(|(_, callee, &calls)| weights[&callee].saturating_mul(calls));
        weights.insert(id, inlined.fold(own, u64::saturating_add));
    }
    let (mut copies, mut moves) = (FxHashMap::from_iter([(kernel, 1u64)]), FxHashSet::default());
    for &id in order.iter().filter(|_| weights[&kernel] > MOST) {
        let mut count = copies.get(&id).copied().unwrap_or(0);
        if count.saturating_sub(1).saturating_mul(weights[&id]) > WORTH_SAVING {
            count = 1;
            moves.insert(id);
        }
        for (_, callee, &calls) in graph.edges(id) {
            let total = copies.entry(callee).or_default();
            *total = total.saturating_add(count.saturating_mul(calls));
        }
    }
    let mut chosen = IndexMap::new();
    for &id in order.iter().rev().filter(|&&it| it != kernel) {
        if moves.contains(&id) || graph.neighbors(id).any(|it| chosen.contains_key(&it)) {
            let callers = graph.edges_directed(id, petgraph::Incoming);
            chosen.insert(id, callers.map(|it| *it.2).sum());
        }
    }
    chosen
}

impl Writer {
    /// Returns the label of the switch, if it moves any.
    pub(super) fn share(&self, all: &mut IndexMap<Word, Written>, kernel: Word) -> Option<Label> {
        let chosen = choose(all, kernel);
        if chosen.is_empty() {
            return None;
        }
        let mut function = std::mem::take(&mut all[&kernel].function);
        let mut bodies = vec![(kernel, function.blocks.split_off(1))];
        self.0.borrow_mut().function = function;
        let mut mover = Mover {
            w: self,
            moved: FxHashMap::default(),
            carriers: FxHashMap::default(),
            places: Vec::new(),
            next: self.slot(&[INT]),
            switch: self.label(),
        };
        for (id, calls) in chosen {
            let Written {
                mut function,
                brief,
            } = all.swap_remove(&id).expect("it was chosen");
            all[&kernel].brief.extend(brief);
            bodies.push((id, function.blocks.split_off(1)));
            mover.take(id, function, calls);
            let name = [Operand::IdRef(id)];
            (self.builder().module_mut().debug_names).retain(|it| !it.operands.starts_with(&name));
        }
        bodies
            .into_iter()
            .for_each(|(id, blocks)| mover.write(id, blocks));
        let cases = (0..)
            .map(|place| self.constant(INT, place))
            .zip(mover.places);
        let cases = Vec::from_iter(cases);
        if let [(_, first), others @ ..] = &cases[..] {
            self.begin(mover.switch);
            self.switch(self.get(&mover.next)[0], others, *first);
        }
        all[&kernel].function = std::mem::take(&mut self.0.borrow_mut().function);
        Some(mover.switch)
    }
}

impl Mover<'_> {
    /// Gives the kernel the variables of a function that has lost its other blocks.
    fn take(&mut self, id: Word, mut function: dr::Function, calls: u64) {
        let (w, start) = (self.w, self.w.label());
        let (mut variables, mut parameters) = (function.blocks.remove(0).instructions, Vec::new());
        let void = w.builder().type_void();
        let result = function
            .def
            .and_then(|it| it.result_type)
            .filter(|&it| it != void);
        for parameter in function.parameters {
            let builder = w.builder();
            let mut types = builder.module_ref().types_global_values.iter();
            let ty = types.find(|it| it.result_id == parameter.result_type);
            let pointee = ty
                .filter(|it| it.class.opcode == Op::TypePointer)
                .map(|it| it.operands[1].unwrap_id_ref());
            if pointee.is_some() {
                let class = vec![StorageClass::Function.into()];
                variables.push(Instruction::new(
                    Op::Variable,
                    parameter.result_type,
                    parameter.result_id,
                    class,
                ));
            }
            parameters.push((parameter, pointee));
        }
        (w.0.borrow_mut().function.blocks[0].instructions).extend(variables);
        let way_back = match calls {
            1 => WayBack::Only(w.label()),
            _ => WayBack::Noted(w.slot(&[INT]), self.place(start)),
        };
        self.moved.insert(
            id,
            Moved {
                start,
                parameters,
                result,
                way_back,
            },
        );
    }

    fn place(&mut self, label: Label) -> u64 {
        self.places.push(label);
        self.places.len() as u64 - 1
    }

    fn carrier(&mut self, ty: Word, position: usize) -> Word {
        *self
            .carriers
            .entry((ty, position))
            .or_insert_with(|| self.w.variable_of(ty))
    }

    fn receive(&mut self, value: &Instruction, position: usize) {
        let from = self.carrier(value.result_type.expect("a value has a type"), position);
        let operands = vec![Operand::IdRef(from)];
        (self.w).push(Instruction::new(
            Op::Load,
            value.result_type,
            value.result_id,
            operands,
        ));
    }

    fn write(&mut self, id: Word, blocks: Vec<Block>) {
        let w = self.w;
        if let Some(moved) = self.moved.get(&id) {
            w.begin(moved.start);
            for (position, (parameter, pointee)) in moved.parameters.clone().into_iter().enumerate()
            {
                if pointee.is_none() {
                    self.receive(&parameter, position);
                }
            }
            w.jump(Label(blocks[0].label_id().expect("a block has a label")));
        }
        for block in blocks {
            w.begin(Label(block.label_id().expect("a block has a label")));
            for it in block.instructions {
                match it.class.opcode {
                    Op::FunctionCall
                        if self.moved.contains_key(&it.operands[0].unwrap_id_ref()) =>
                    {
                        self.call(&it)
                    }
                    Op::Return | Op::ReturnValue if self.moved.contains_key(&id) => {
                        self.leave(id, &it)
                    }
                    _ => w.push(it),
                }
            }
        }
    }

    /// The variable for what a function returns.
    fn result(&mut self, function: Word) -> Option<Word> {
        let ty = self.moved[&function].result?;
        Some(self.carrier(ty, 0))
    }

    fn call(&mut self, call: &Instruction) {
        let (w, callee) = (self.w, call.operands[0].unwrap_id_ref());
        let arguments = call.operands[1..].iter().map(Operand::unwrap_id_ref);
        let pairs = Vec::from_iter(
            self.moved[&callee]
                .parameters
                .clone()
                .into_iter()
                .zip(arguments),
        );
        for (position, ((parameter, pointee), argument)) in pairs.iter().enumerate() {
            if let (Some(ty), None) = (parameter.result_type, pointee) {
                w.push(store(self.carrier(ty, position), *argument));
            }
        }
        let back = match self.moved[&callee] {
            Moved {
                start,
                way_back: WayBack::Only(back),
                ..
            } => {
                w.jump(start);
                back
            }
            Moved {
                way_back: WayBack::Noted(ref note, start),
                ..
            } => {
                let (note, back) = (note.clone(), w.label());
                w.set(&note, &[w.constant(INT, self.place(back))]);
                w.set(&self.next, &[w.constant(INT, start)]);
                w.jump(self.switch);
                back
            }
        };
        w.begin(back);
        if self.result(callee).is_some() {
            self.receive(call, 0);
        }
        for ((parameter, pointee), output) in pairs {
            if let (Some(ty), Some(own)) = (pointee, parameter.result_id) {
                w.push(store(
                    output,
                    w.typed(Op::Load, ty, vec![Operand::IdRef(own)]),
                ));
            }
        }
    }

    fn leave(&mut self, function: Word, end: &Instruction) {
        if let Some(result) = self.result(function) {
            self.w.push(store(result, end.operands[0].unwrap_id_ref()));
        }
        match &self.moved[&function].way_back {
            WayBack::Only(back) => self.w.jump(*back),
            WayBack::Noted(note, _) => {
                self.w.set(&self.next, &self.w.get(note));
                self.w.jump(self.switch);
            }
        }
    }
}

//! Nesting a written function's branches, so that each has a place where its ways meet again.
//!
//! `sharing` merges some functions, and `hubs` gives each loop one way in. Then `plan` arranges the blocks, `stretches`
//! cuts up long rows of them, and `nest` writes them out. Some branches then share a part of their way, so a value may
//! no longer dominate its uses. Such a value goes through a variable. `depth` measures the finished shader.

pub mod depth;
mod graph;
mod hubs;
mod nest;
mod plan;
mod sharing;
mod stretches;

use indexmap::IndexMap;
use rspirv::dr::{self, Block, Instruction, Operand};
use rspirv::spirv::{Op, StorageClass, Word};
use rustc_hash::{FxHashMap, FxHashSet};

use self::graph::Graph;
use self::nest::Nest;
use super::super::{Label, Writer};
use super::Global;

fn store(variable: Word, value: Word) -> Instruction {
    let operands = vec![Operand::IdRef(variable), Operand::IdRef(value)];
    Instruction::new(Op::Store, None, None, operands)
}

/// A function whose first block has only its variables, and no end.
pub struct Written {
    function: dr::Function,
    /// See [`Writer::brief_slot`].
    brief: Vec<Word>,
}

impl Writer {
    /// Keeps the open function until all have been written.
    pub(in super::super) fn set_aside(&self) {
        let function = std::mem::take(&mut self.0.borrow_mut().function);
        let (shader, id) = (
            &mut *self.shader(),
            function.def_id().expect("a function has an id"),
        );
        let brief = std::mem::take(&mut shader.brief);
        shader.written.insert(id, Written { function, brief });
    }

    /// Adds those to the module. If `kernel` is given, some may move into it.
    pub(super) fn structure_all(&self, kernel: Option<Word>) {
        let mut all = std::mem::take(&mut self.shader().written);
        let switch = kernel.and_then(|it| self.share(&mut all, it));
        for Written { function, brief } in all.into_values() {
            self.0.borrow_mut().function = function;
            self.structure(brief, switch);
            self.add_function();
        }
    }

    /// Rewrites the open function, in which `switch` may be the block that calls go through.
    fn structure(&self, mut brief: Vec<Word>, switch: Option<Label>) {
        let take_blocks = || self.0.borrow_mut().function.blocks.split_off(1);
        let mut written = take_blocks();
        let labels = written.iter().filter_map(Block::label_id);
        let labels = FxHashSet::from_iter(labels.filter(|&it| Some(Label(it)) != switch));
        self.add_hubs(&mut written);
        written.extend(take_blocks());
        let graph = Graph::of(&written);
        self.begin(self.label());
        let mut steps = plan::of(&graph);
        stretches::limit(&mut steps);
        Nest::write(self, &graph, written, &steps);

        let mut blocks = take_blocks();
        let graph = Graph::of(&blocks);
        brief.extend(self.restore_dominance(&mut blocks, &graph));
        self.end_lives(&mut blocks, &graph, &labels, brief);
        self.0.borrow_mut().function.blocks.extend(blocks);
    }

    pub(in super::super) fn undefined(&self, ty: Word) -> Word {
        self.global(Global::Undefined(ty), || {
            self.declare_value(Op::Undef, ty, Vec::new())
        })
    }

    /// Adds a variable of this type to the open function.
    fn variable_of(&self, ty: Word) -> Word {
        let pointer = (self.builder()).type_pointer(None, StorageClass::Function, ty);
        self.variable(pointer)
    }

    /// Passes each value through a new variable to the uses that it does not dominate. Returns the variables.
    fn restore_dominance(&self, blocks: &mut [Block], graph: &Graph) -> Vec<Word> {
        let mut definitions = FxHashMap::default();
        for (node, &place) in graph.places.iter().enumerate() {
            let results = blocks[place].instructions.iter();
            definitions
                .extend(results.filter_map(|it| Some((it.result_id?, (node, it.result_type?)))));
        }
        let mut homes = IndexMap::<Word, Word>::new();
        for (node, &place) in graph.places.iter().enumerate() {
            let (mut loads, mut loaded) = (Vec::new(), FxHashMap::default());
            let operands = blocks[place]
                .instructions
                .iter_mut()
                .flat_map(|it| &mut it.operands);
            for id in operands.filter_map(Operand::id_ref_any_mut) {
                let Some(&(_, ty)) = definitions
                    .get(id)
                    .filter(|it| !graph.dominates(it.0, node))
                else {
                    continue;
                };
                let home = *homes.entry(*id).or_insert_with(|| self.variable_of(ty));
                *id = *loaded.entry(home).or_insert_with(|| {
                    let (new, operands) = (self.builder().id(), vec![Operand::IdRef(home)]);
                    loads.push(Instruction::new(Op::Load, Some(ty), Some(new), operands));
                    new
                });
            }
            blocks[place].instructions.splice(..0, loads);
        }
        for block in blocks.iter_mut().filter(|_| !homes.is_empty()) {
            for instruction in std::mem::take(&mut block.instructions) {
                let keep = instruction
                    .result_id
                    .and_then(|id| Some(store(*homes.get(&id)?, id)));
                block
                    .instructions
                    .extend([instruction].into_iter().chain(keep));
            }
        }
        homes.into_values().collect()
    }

    /// Makes each of the `brief` variables undefined before the code that uses it. A driver cannot tell which ways are
    /// never taken, and would otherwise keep its old value in a register all around the enclosing loop.
    ///
    /// No value of one is on its way to a use at the start of a `written` block that dominates all its accesses.
    fn end_lives(
        &self,
        blocks: &mut [Block],
        graph: &Graph,
        written: &FxHashSet<Word>,
        brief: Vec<Word>,
    ) {
        let brief = FxHashSet::from_iter(brief);
        let (mut tops, mut types) = (IndexMap::<Word, usize>::new(), FxHashMap::default());
        for (node, &place) in graph.places.iter().enumerate() {
            for access in &blocks[place].instructions {
                let variable = access.operands.first().and_then(Operand::id_ref_any);
                if let Some(variable) = variable.filter(|it| brief.contains(it)) {
                    let top = tops.entry(variable).or_insert(node);
                    *top = graph.common_dominator(*top, node);
                    types.extend(access.result_type.map(|ty| (variable, ty)));
                }
            }
        }
        for (variable, mut top) in tops {
            let is_written =
                |block: &Block| block.label_id().is_some_and(|it| written.contains(&it));
            while top != 0 && !is_written(&blocks[graph.places[top]]) {
                top = graph.dominators[top];
            }
            if let Some(&ty) = types.get(&variable) {
                let undefined = self.undefined(ty);
                (blocks[graph.places[top]].instructions).insert(0, store(variable, undefined));
            }
        }
    }
}

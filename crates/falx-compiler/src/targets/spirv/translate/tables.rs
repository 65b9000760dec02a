//! Calls through real function pointers.
//!
//! Each case of a [table](crate::passes::tables) becomes a function with the table's own type, which
//! the image of its set exports. The table looks its number up, and calls one of those by pointer.

use std::cell::{Cell, RefCell};

use falx_image::spirv::Features;
use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::{Body, Program};
use crate::legalize::constants::Pool;
use crate::llvm::{Block, Module, Opcode, Result, Value};
use crate::passes::tables::{self, set_of};
use crate::targets::spirv::writer::{Function, Kind, Scalar, WORD};

pub struct Table<'c> {
    pub source: Value<'c>,
    /// Each with its symbol and its set. The first is for a number that names nothing.
    cases: Vec<(Block<'c>, String, String)>,
    /// Where among the constants the hash table from numbers to cases is.
    index: u64,
    /// One less than its length.
    mask: u64,
}

/// How an image is joined to the others.
pub struct Links<'m> {
    pub set: Option<&'m str>,
    pub uses: RefCell<IndexSet<String>>,
    /// How many functions it takes the addresses of.
    pointers: Cell<usize>,
    /// By symbol.
    exports: RefCell<FxHashMap<String, Function>>,
}

impl<'m> Links<'m> {
    pub fn new(set: Option<&'m str>) -> Self {
        Self {
            set,
            uses: RefCell::default(),
            pointers: Cell::new(0),
            exports: RefCell::default(),
        }
    }
}

impl<'c> Table<'c> {
    pub fn all(module: &Module<'c>, pool: &mut Pool<'c>) -> Vec<Self> {
        let mut all = tables::all(module);
        // LLVM makes a branch of a switch that has one case left. That table is translated like any other function.
        all.retain(|it| it.blocks()[0].terminator().is(Opcode::LLVMSwitch));
        let numbered = all.into_iter().enumerate();
        Vec::from_iter(numbered.map(|(number, source)| Self::new(number, source, pool)))
    }

    /// The hash table has pairs of a number and a case, with linear probing, and is at most a
    /// quarter full. Class ids are hashes already, and the numbers of functions are consecutive.
    fn new(number: usize, source: Value<'c>, pool: &mut Pool<'c>) -> Self {
        let first = source.blocks()[0];
        let keys = first.terminator().cases();
        let mut index = vec![[0; 2]; (4 * keys.len()).next_power_of_two()];
        let mask = index.len() - 1;
        for (case, (key, _)) in (1..).zip(&keys) {
            let key = key.as_int().expect("a case is a constant");
            let mut slot = key as usize & mask;
            while index[slot][1] != 0 {
                slot = (slot + 1) & mask;
            }
            index[slot] = [key, case];
        }
        let case = |(case, block)| {
            (
                block,
                format!("falx_case_{number}_{case}"),
                set_of(block).into(),
            )
        };
        Self {
            source,
            cases: first
                .successors()
                .into_iter()
                .enumerate()
                .map(case)
                .collect(),
            index: pool.add(index.as_flattened()),
            mask: mask as u64,
        }
    }

    /// Writes the table's own body, which has these parameters.
    pub fn dispatch(&self, body: &Body<'_, 'c>, parameters: &[Scalar]) -> Result<()> {
        let (w, program, first) = (body.w, body.program, self.source.blocks()[0]);
        w.rely_on(Features::FUNCTION_POINTERS);
        for instruction in first.instructions().filter(|it| it.next().is_some()) {
            body.step(instruction, &|block| body.label(block))?;
        }
        let arguments = [&[body.constants, body.base], parameters].concat();
        let kinds = Vec::from_iter(arguments.iter().map(|it| it.kind));
        let functions = (self.cases.iter())
            .map(|(_, symbol, set)| program.case(symbol, set, &body.function, &kinds));
        let functions = Vec::from_iter(functions);
        let (pointers, most) = (&program.links.pointers, &program.shared.most_pointers);
        pointers.update(|count| count + functions.len());
        most.update(|most| most.max(pointers.get()));
        let lookup = [
            w.offset(body.constants, self.index),
            w.constant(WORD, self.mask),
            body.scalar(first.terminator().operand(0))?,
        ];
        let case = body.call_support("falx.spirv.find", &lookup)?[0];
        w.return_with(&w.call_one_of(&functions, case, &arguments));
        Ok(())
    }
}

impl Program<'_, '_> {
    /// The function for a case, which is imported unless this is the image of its set.
    fn case(&self, symbol: &str, set: &str, like: &Function, parameters: &[Kind]) -> Function {
        if self.links.set == Some(set) {
            return self.links.exports.borrow()[symbol].clone();
        }
        self.links.uses.borrow_mut().insert(set.into());
        self.writer.import(symbol, like.results.clone(), parameters)
    }

    /// Writes the cases that are in this image's set. Returns the symbol of one of them.
    pub(super) fn export(&self) -> Result<&str> {
        let mut first = None;
        for Table { source, cases, .. } in &self.shared.tables {
            for (block, symbol, _) in cases.iter().filter(|it| self.links.set == Some(&it.2)) {
                let function = self.writer.declare(symbol, self.results(&[*source])?);
                self.writer.export(&function, symbol);
                (self.links.exports.borrow_mut()).insert(symbol.clone(), function.clone());
                let kinds = self.parameters(&[*source])?;
                let (body, parameters) = self.begin(function, *source, false, &kinds);
                body.start(*source, &parameters)?;
                body.blocks_from(*block)?;
                self.writer.end_function();
                first.get_or_insert(symbol);
            }
        }
        Ok(first.expect("a set is used only for its cases"))
    }
}

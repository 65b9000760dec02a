//! Recursion, and how much stack an image needs.

use petgraph::algo::kosaraju_scc;
use petgraph::prelude::DiGraphMap;
use rustc_hash::FxHashMap;

use crate::llvm::{Module, Opcode, Value};
use crate::{graphs, library};

fn call_graph<'c>(module: &Module<'c>) -> DiGraphMap<Value<'c>, ()> {
    let mut graph = DiGraphMap::new();
    for function in module.definitions() {
        graph.add_node(function);
        for callee in function.calls().into_iter().map(Value::callee) {
            if callee.is_function() && !callee.is_declaration() {
                graph.add_edge(function, callee, ());
            }
        }
    }
    graph
}

/// The functions that can call themselves.
pub fn recursive<'c>(module: &Module<'c>) -> Vec<Value<'c>> {
    cycles(module).concat()
}

/// The groups of functions in which each can call all.
pub fn cycles<'c>(module: &Module<'c>) -> Vec<Vec<Value<'c>>> {
    graphs::cycles(&call_graph(module))
}

/// Makes each recursive function check the stack first. On a GPU, overflow would lose the context.
pub fn guard_recursion(module: &Module<'_>) {
    let context = module.context;
    for function in recursive(module) {
        let check = module.declare(library::CHECK_STACK, context.void().function(&[]));
        let mut entry = function.blocks()[0].instructions();
        let first = entry
            .find(|it| !it.is(Opcode::LLVMAlloca))
            .expect("a block has a terminator");
        context.before(first).call(check, &[]);
    }
    // What was inferred of them, and of their callers, no longer holds.
    if module.function(library::CHECK_STACK).is_some() {
        module
            .definitions()
            .into_iter()
            .for_each(super::implicit::forget_effects);
    }
}

/// An estimate, from above, of the deepest stack in bytes when no cycle of calls is gone round.
pub fn depth(module: &Module<'_>) -> usize {
    let graph = call_graph(module);
    let mut depths: FxHashMap<Value<'_>, u64> = FxHashMap::default();
    // Callees come first. In a cycle, the stack is checked after each frame.
    for group in kosaraju_scc(&graph) {
        let frame = group.iter().map(|&function| frame(module, function)).max();
        let callees = group.iter().flat_map(|&function| graph.neighbors(function));
        let below = callees
            .filter_map(|callee| depths.get(&callee).copied())
            .max();
        let depth = frame.unwrap_or(0) + below.unwrap_or(0);
        depths.extend(group.into_iter().map(|function| (function, depth)));
    }
    depths.into_values().max().unwrap_or(0) as usize
}

/// Spills are not known until the driver compiles the code, so they are guessed from its size.
pub fn frame<'c>(module: &Module<'c>, function: Value<'c>) -> u64 {
    const MAX_SPILLS: u64 = 2048;
    let instructions = function.instructions();
    let variables: u64 = (instructions.iter().filter(|it| it.is(Opcode::LLVMAlloca)))
        .map(|slot| module.size_of(slot.allocated_type()) + u64::from(slot.alignment()))
        .sum();
    variables + MAX_SPILLS.min(64 + 2 * instructions.len() as u64)
}

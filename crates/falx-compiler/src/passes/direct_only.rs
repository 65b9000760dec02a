//! Holding a kernel to its promise of no indirect calls.

use falx_image::catalog::{Frame, Source};
use indexmap::IndexSet;

use crate::library;
use crate::llvm::{Module, Value};
use crate::symbols::demangle;

/// The first indirect call that direct calls lead to from the kernel's entry.
pub fn breach(module: &Module<'_>) -> Option<Frame> {
    let mut reached: IndexSet<Value<'_>> = module.function(library::ITEM).into_iter().collect();
    let mut next = 0;
    while let Some(&function) = reached.get_index(next) {
        for call in function.calls() {
            if !call.callee().is_function() {
                return Some(frame(module, call));
            }
            reached.insert(call.callee());
        }
        next += 1;
    }
    None
}

fn frame<'c>(module: &Module<'c>, call: Value<'c>) -> Frame {
    let location = call.location();
    let subprogram = location.and_then(|it| module.context.subprogram_of(it.scope()));
    let symbol = subprogram.map(|it| module.context.symbol_of(it));
    Frame {
        function: demangle(symbol.as_deref().unwrap_or(call.block().function().name())),
        source: location.and_then(|it| Source::new(it.scope().file()?.file_name(), it.line())),
    }
}

//! Keeping the way to a failure small.
//!
//! A GPU gives a kernel the registers of its hungriest path, run or not. Left alone, LLVM and the
//! driver unroll the loop that copies a panic's message, each call on the way there keeps registers
//! of its own, and a bounds check costs a quarter of the occupancy.

use crate::library;
use crate::llvm::{Module, Value};

fn is_reporter(function: Value<'_>) -> bool {
    library::REPORTERS
        .iter()
        .any(|prefix| function.name().starts_with(prefix))
        && function.has_attribute("cold")
}

pub fn shrink(module: &Module<'_>) {
    let context = module.context;
    for function in module
        .definitions()
        .into_iter()
        .filter(|it| it.has_attribute("cold"))
    {
        let is_failure = function.has_attribute("noreturn") && function.name() != library::ITEM;
        if !is_failure && !function.name().starts_with(library::PREFIX) {
            continue;
        }
        context.mark(function, &["optsize"]);
        // Only the branches that close loops heed this.
        for block in function.blocks() {
            let options = context.loop_options("llvm.loop.unroll.disable", None);
            context.attach(block.terminator(), "llvm.loop", Some(options));
        }
        if is_failure || is_reporter(function) {
            let calls = function
                .calls()
                .into_iter()
                .filter(|call| is_reporter(call.callee()));
            calls.for_each(|call| context.mark(call, &["alwaysinline"]));
        }
    }
}

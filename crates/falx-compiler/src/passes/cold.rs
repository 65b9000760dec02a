//! Keeping the way to a failure small.
//!
//! A GPU gives a kernel the registers of its hungriest path, run or not. Left alone, LLVM and the
//! driver unroll the loop that copies a panic's message, and every bounds check costs occupancy.

use crate::library;
use crate::llvm::Module;

pub fn shrink(module: &Module<'_>) {
    let context = module.context;
    for function in module.definitions() {
        if function.name().starts_with(library::PREFIX) && function.has_attribute("cold") {
            // Only the branches that close loops heed this.
            for block in function.blocks() {
                let options = context.loop_options("llvm.loop.unroll.disable");
                context.attach(block.terminator(), "llvm.loop", Some(options));
            }
            context.mark(function, &["optsize"]);
        }
    }
}

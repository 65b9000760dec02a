//! Vectorizing across work-items: one call runs several neighbours, each in a *lane* of a vector.
//!
//! 1. [`order`] puts the blocks in the order in which lanes that part ways will run them.
//! 2. [`divergence`] finds how values differ between lanes, and where lanes wait for others.
//! 3. [`form`] says how each instruction will be written, or why it cannot be.
//! 4. [`cost`] chooses the width, and refuses what would be no faster than a loop.
//! 5. [`emit`] writes the new function.

mod cost;
mod divergence;
mod emit;
mod form;
mod order;

use self::divergence::Divergence;
use self::order::Order;
use crate::llvm::{Module, Result, Value};

/// Leaves only scalars, two-way branches and one `ret`, and gives each loop one latch and phis
/// for the values that leave it.
const NORMALIZE: &str =
    "scalarizer<load-store>,instsimplify,adce,lower-switch,mergereturn,loop-simplify,lcssa";

/// Why a kernel is not vectorized, as a clause.
type Refusal = String;

/// The vectors that a processor has.
#[derive(Clone, Copy)]
pub struct Vectors {
    pub bits: u32,
    /// The most lanes that are of use.
    pub max_lanes: u32,
}

/// Makes `function` do the work of several calls, whose parameter `column` counts up from the one
/// given. Its result must be a constant. Returns how many, or why `function` was left to do one.
pub fn vectorize<'c>(
    module: &Module<'c>,
    function: Value<'c>,
    column: usize,
    vectors: Vectors,
) -> Result<std::result::Result<u32, Refusal>> {
    module.run_on(function, NORMALIZE)?;
    let plan = || {
        let order = Order::of(function)?;
        let divergence = Divergence::of(module, order, function.parameter(column));
        let width = cost::width(&divergence, vectors)?;
        Ok((divergence, width))
    };
    let (divergence, width) = match plan() {
        Ok(plan) => plan,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let wide = emit::function(&divergence, function, width);
    let scalar = module.add_inlined("", function.value_type());
    function.move_body(scalar);
    wide.move_body(function);
    wide.erase();
    scalar.erase();
    module.verify()?;
    Ok(Ok(width))
}

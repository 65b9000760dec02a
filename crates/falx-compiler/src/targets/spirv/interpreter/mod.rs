//! Running some of a shader's functions in an interpreter on the device.
//!
//! A driver compiles a shader as one function, and needs many minutes for a large one. An interpreted function is
//! data, which costs the driver nothing. It can also stop at a barrier in the middle of a recursion.
//!
//! 1. [`choice`] picks the functions that stay compiled. Any other that those call is an *entry*. It is interpreted,
//!    and so is all that it calls.
//! 2. [`lowering`] turns each such function into [`steps`]. A step has up to three operands and a result, which are
//!    [`words`] of 64 bits. The interpreter keeps those in an array of *slots*.
//! 3. [`slots`] lets words that are never needed at once share a slot.
//! 4. [`table`] writes the steps as constant data.
//! 5. [`handlers`] writes one *handler* for each operation that the steps have. A handler is LLVM's own instruction, so
//!    the interpreter needs no account of what instructions mean.

mod choice;
mod handlers;
mod lowering;
mod slots;
mod steps;
mod table;
#[cfg(test)]
mod tests;
mod words;

use indexmap::{IndexMap, IndexSet};
use petgraph::algo::kosaraju_scc;

pub use self::choice::{Extent, cost, limit};
use self::handlers::Handlers;
use self::steps::{Routine, Slot};
use super::intrinsics::{INTERPRET, STACK};
use crate::analysis::calls;
use crate::analysis::graph::closure;
use crate::llvm::{Exposure, Module, Result, Value};
use crate::symbols::demangle;

/// What a module leaves to interpreters.
#[derive(Default)]
pub struct Interpreted {
    /// Their names, for the user.
    pub entries: Vec<String>,
    /// The most bytes that are put on the explicit stack at once.
    pub largest_push: u64,
}

impl Interpreted {
    /// Interprets what is beyond an `extent`, and the recursive functions that call any of `kernel_only`. Those are
    /// intrinsics that only the kernel's own code may call, so an interpreter that needs one is inlined there.
    pub fn of<'c>(
        module: &Module<'c>,
        kernel: Value<'c>,
        kernel_only: &[&str],
        extent: Extent,
        limit: u64,
    ) -> Result<Self> {
        if extent == Extent::Nothing {
            let body = module.add_function("the kernel", kernel.value_type());
            body.set_exposure(Exposure::Internal);
            kernel.move_body(body);
            let to = module.context.at_end(module.context.append_block(kernel));
            to.finish(to.call(body, &kernel.parameters()));
        }
        let mut all = Self::default();
        let reaching = kernel_only
            .iter()
            .flat_map(|it| calls::reaching(module, it));
        let mut reaching = IndexSet::<_>::from_iter(reaching);
        reaching.retain(|&it| !it.is_declaration() && calls::callers(it).any(|it| it == kernel));
        all.add(module, &reaching, true)?;
        if extent != Extent::Nothing || reaching.is_empty() {
            let compiled = choice::compiled(module, kernel, extent, limit);
            let called = compiled.iter().flat_map(|&it| calls::callees(it));
            let entries = called.filter(|it| !it.is_declaration() && !compiled.contains(it));
            all.add(module, &entries.collect(), false)?;
        }
        Ok(all)
    }

    fn add<'c>(
        &mut self,
        module: &Module<'c>,
        entries: &IndexSet<Value<'c>>,
        is_inlined: bool,
    ) -> Result<()> {
        if !entries.is_empty() {
            (self.entries).extend(entries.iter().map(|it| demangle(it.name())));
            self.largest_push = (self.largest_push).max(interpret(module, entries, is_inlined)?);
        }
        Ok(())
    }
}

/// Whether `function` has the handlers of an interpreter that runs nothing but failures.
///
/// [`Spaces`](super::spaces::Spaces) can ignore what those store in global memory. No compiled code runs afterwards, and
/// the handlers' own operands are already taken to be any address that has been in a slot.
pub fn only_fails(function: Value<'_>) -> bool {
    let is_last = |it: Value<'_>| it.name().starts_with(INTERPRET) && it.has_attribute("noreturn");
    function.name().starts_with(handlers::NAME) && calls::callers(function).all(is_last)
}

/// Adds an interpreter for `entries`, and returns the most bytes that it puts on the explicit stack at once.
fn interpret<'c>(
    module: &Module<'c>,
    entries: &IndexSet<Value<'c>>,
    is_inlined: bool,
) -> Result<u64> {
    let all = closure(entries.iter().copied(), calls::callees);
    let (mut handlers, mut routines) = (Handlers::default(), IndexMap::new());
    // Callees come before their callers.
    for cycle in kosaraju_scc(&calls::graph(module)) {
        if all.contains(&cycle[0]) {
            add_cycle(module, &cycle, &mut handlers, &mut routines)?;
        }
    }
    let table = table::write(module, &routines, &handlers)?;
    let handle = handlers.write(module, &table.order);
    module.link_template(
        include_str!("interpreter.ll"),
        &[("$INTERPRET", &INTERPRET)],
    )?;
    let named = |name| module.function(name).expect("it was linked");
    let run = named(INTERPRET);
    named("falx.spirv.handle").replace(handle);
    (module.variable("falx.spirv.steps").expect("it was linked")).replace(table.steps);
    // A module can have two interpreters, whose names then differ in a number.
    run.set_name(&format!("{INTERPRET}."));
    run.set_exposure(Exposure::Internal);
    if entries.iter().all(|it| it.has_attribute("noreturn")) {
        module.context.mark(run, &["noreturn"]);
    }

    let mut added = vec![handle, run];
    for &entry in entries {
        let (routine, first) = (&routines[&entry], table.starts[&entry]);
        let slots = table.shared + routine.room.slots;
        added.push(replace(module, entry, routine, slots, run, first));
    }
    if is_inlined {
        added.iter().for_each(|it| it.force_inline(module.context));
    }
    module.run("always-inline,globaldce", None)?;
    Ok(routines.values().map(|it| it.push).max().unwrap_or(0))
}

/// Adds the routines of functions that can all call each other. Their slots and variables follow their callees'.
fn add_cycle<'c>(
    module: &Module<'c>,
    cycle: &[Value<'c>],
    handlers: &mut Handlers<'c>,
    routines: &mut IndexMap<Value<'c>, Routine<'c>>,
) -> Result<()> {
    let callees = Vec::from_iter(cycle.iter().flat_map(|&it| calls::callees(it)));
    let rooms = callees.iter().filter_map(|it| Some(routines.get(it)?.room));
    let below = rooms.fold(steps::Room::default(), steps::Room::max);
    let is_recursive = callees.contains(&cycle[0]);
    let mut room = below;
    for &function in cycle {
        let mut routine = lowering::of(module, function, is_recursive, below, handlers)?;
        slots::assign(module, &mut routine, cycle, handlers);
        room = room.max(routine.room);
        routines.insert(function, routine);
    }
    cycle.iter().for_each(|it| routines[it].room = room);
    Ok(())
}

/// Replaces `entry` with a function that has the interpreter `run` its steps, from the `first` on.
fn replace<'c>(
    module: &Module<'c>,
    entry: Value<'c>,
    routine: &Routine<'c>,
    slots: usize,
    run: Value<'c>,
    first: u64,
) -> Value<'c> {
    let (context, word) = (module.context, module.context.int(64));
    let new = module.add_function(entry.name(), entry.value_type());
    new.set_exposure(Exposure::Internal);
    new.copy_convention(entry);
    entry.replace_uses(new);
    let to = context.at_end(context.append_block(new));
    let slots = to.variable(word.array(slots as u64));
    let variables = to.variable(context.int(8).array(routine.room.bytes.max(1)));
    variables.set_alignment(routine.room.alignment.max(8));
    let stack = module.declare(STACK, context.pointer().function(&[]));

    let address = |slot: Slot| slot.address(context, &to, slots);
    let mut start = vec![
        (Slot::ZERO, word.zero()),
        (Slot::BACK, word.constant(table::END)),
        (Slot::TOP, to.call(stack, &[])),
        (Slot::VARIABLES, variables),
    ];
    let arguments = new.parameters().into_iter();
    let arguments = arguments.flat_map(|it| words::split(module, &to, it));
    start.extend(Slot::carriers().zip(arguments));
    for (slot, value) in start {
        to.store(value, address(slot), 8);
    }
    let call = to.call(run, &[slots, word.constant(first)]);
    let ty = entry.value_type().result();
    if entry.has_attribute("noreturn") {
        context.mark(new, &["noreturn"]);
        to.unreachable();
    } else if ty.is_void() {
        to.finish(call);
    } else {
        let mut results = Slot::carriers().map(|it| to.load(word, address(it), 8));
        to.finish(words::join(module, &to, ty, &mut results));
    }
    new
}

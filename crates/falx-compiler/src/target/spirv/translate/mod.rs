//! From LLVM's functions to SPIR-V's.
//!
//! A value becomes the list of its scalars, so vectors and aggregates vanish. Each function takes
//! two more parameters: the block of constants, and the top of the stack that recursion uses.
//! OpenCL cannot end a work-item, so a function that may `exit` also returns whether it did, and its
//! callers return in their turn.

mod accesses;
mod arithmetic;
mod barriers;
mod body;
mod calls;
mod intrinsics;
mod liveness;
mod lockstep;
mod recursion;
mod values;

use std::cell::{Cell, OnceCell, RefCell};

use falx_image::catalog::{Needs, Spirv};
use falx_image::group::LOCAL_ALIGN;
use falx_image::launch::SPIRV_ENTRY;
use indexmap::{IndexMap, IndexSet};
use rspirv::spirv::StorageClass::{CrossWorkgroup, Workgroup};
use rspirv::spirv::{BuiltIn, Capability, FunctionControl};

pub use self::barriers::Barriers;
use self::body::Body;
use self::recursion::Recursion;
use super::constants::Pool;
use super::unsupported;
use super::writer::{BOOL, Function, INT, Kind, Scalar, WORD, Writer};
use crate::library;
use crate::llvm::{Error, Module, Place, Result, Value};
use crate::passes::stack;
use crate::symbols::demangle;

/// The most instructions in a module that is worth vectorizing.
const MOST_VECTORIZED: usize = 5000;

/// What the functions of one image share.
struct Program<'m, 'c> {
    module: &'m Module<'c>,
    writer: Writer,
    pool: RefCell<Pool<'c>>,
    /// Those that are called, which are all that is translated.
    functions: RefCell<IndexMap<Value<'c>, Function>>,
    may_exit: IndexSet<Value<'c>>,
    cycles: Vec<Cycle<'c>>,
    /// The most bytes that are put on the explicit stack at once.
    largest_push: Cell<u64>,
}

/// Functions that call each other.
struct Cycle<'c> {
    members: Vec<Value<'c>>,
    /// Those that are called from outside it.
    entries: Vec<Value<'c>>,
    /// The one function that they become, once it has been written.
    merged: OnceCell<Function>,
}

impl<'c> Cycle<'c> {
    fn new(members: Vec<Value<'c>>) -> Self {
        let mut entries = members.clone();
        entries.retain(|it| {
            it.callers()
                .iter()
                .any(|call| !members.contains(&call.block().function()))
        });
        Self {
            members,
            entries,
            merged: OnceCell::new(),
        }
    }
}

/// A kernel has work-groups if it is given a form for its `barriers`.
pub fn kernel(module: &Module<'_>, needs: Needs, barriers: Option<Barriers>) -> Result<Spirv> {
    let program = Program {
        module,
        writer: Writer::new(),
        pool: RefCell::default(),
        functions: RefCell::default(),
        may_exit: reaching(module, library::EXIT),
        cycles: stack::cycles(module).into_iter().map(Cycle::new).collect(),
        largest_push: Cell::new(0),
    };
    let entry = program.entry(barriers)?;
    let waiting = |index| {
        program
            .functions
            .borrow()
            .get_index(index)
            .map(|(&it, function)| (it, function.clone()))
    };
    for (source, function) in (0..).map_while(waiting) {
        program.define(source, function)?;
    }
    // Intel's CPU runtime vectorizes every function, which makes a build several times slower.
    if needs.heap
        || needs.output
        || needs.recursion
        || module.instructions().len() > MOST_VECTORIZED
    {
        program.writer.discourage_vectors(&entry);
    }
    let Program {
        writer,
        pool,
        largest_push,
        ..
    } = program;
    Ok(Spirv {
        // Between two checks of the stack, a caller saves its values and a callee makes its frame.
        needs: Needs {
            stack: 2 * largest_push.get() as usize,
            ..needs
        },
        constants: pool.into_inner().constants,
        twin: None,
        one_barrier: None,
        fp64: writer.has(Capability::Float64),
        module: writer.finish(&entry, SPIRV_ENTRY),
    })
}

/// The function `name`, and all that can come to call it.
pub fn reaching<'c>(module: &Module<'c>, name: &str) -> IndexSet<Value<'c>> {
    let mut found = IndexSet::from_iter(module.function(name));
    let mut next = 0;
    while let Some(function) = found.get_index(next) {
        found.extend(
            function
                .callers()
                .into_iter()
                .map(|call| call.block().function()),
        );
        next += 1;
    }
    found
}

impl<'c> Program<'_, 'c> {
    fn named(&self, name: &str) -> Result<Value<'c>> {
        (self.module.function(name)).ok_or_else(|| Error(format!("internal error: no `{name}`")))
    }

    /// Writes the kernel, whose parameters [`SPIRV_ENTRY`] describes.
    fn entry(&self, form: Option<Barriers>) -> Result<Function> {
        let (w, source) = (&self.writer, self.named(SPIRV_ENTRY)?);
        let kernel = w.declare(SPIRV_ENTRY, Vec::new());
        let mut classes = [[Some(CrossWorkgroup); 4].as_slice(), &[None]].concat();
        classes.extend(form.map(|_| Some(Workgroup)));
        let [launch, arguments, constants, stacks, stride, ref local @ ..] =
            w.define_kernel(&kernel, &classes)[..]
        else {
            unreachable!("there are five parameters or more");
        };
        let stack = match self.cycles.is_empty() {
            true => stacks,
            false => w.element(stacks, w.mul(self.place_in_grid(), stride), 1),
        };
        let mut body = Body::new(self, kernel.clone(), constants, stack);
        body.start(source, &[launch, arguments])?;
        // The barriers have the start of the local memory, and the rest is aligned.
        let align = LOCAL_ALIGN as u64;
        body.local = local.first().map(|&start| {
            w.mask_address(
                w.offset(start, 2 * align - 1),
                w.constant(WORD, align.wrapping_neg()),
            )
        });
        let waits = source
            .calls()
            .iter()
            .any(|it| it.is_call_to(library::BARRIER));
        match body.local.zip(form).filter(|_| waits) {
            Some((local, form)) => barriers::translate(
                &mut body,
                source,
                w.offset(local, align.wrapping_neg()),
                form,
            )?,
            None => body.blocks(source)?,
        }
        w.end_function();
        Ok(kernel)
    }

    fn place_in_grid(&self) -> Scalar {
        let w = &self.writer;
        [2, 1, 0]
            .into_iter()
            .fold(w.constant(WORD, 0), |outer, axis| {
                w.add(
                    w.mul(outer, w.grid(BuiltIn::GlobalSize, axis)),
                    w.grid(BuiltIn::GlobalInvocationId, axis),
                )
            })
    }

    /// The translation of `source`, which is written later if this is its first use.
    fn function(&self, source: Value<'c>) -> Result<Function> {
        let mut functions = self.functions.borrow_mut();
        if !functions.contains_key(&source) {
            // Drivers give some names a meaning, and fail on others.
            let path = demangle(source.name()).replace(|it: char| !it.is_ascii_alphanumeric(), "_");
            let name = format!("f{}_{path:.100}", functions.len());
            functions.insert(source, self.writer.declare(&name, self.results(&[source])?));
        }
        Ok(functions[&source].clone())
    }

    /// The results of all of `sources`, then whether the work-item has ended, if they can end it.
    fn results(&self, sources: &[Value<'c>]) -> Result<Vec<Kind>> {
        let mut kinds = Vec::new();
        for source in sources {
            kinds.extend(self.kinds(source.value_type().result())?);
        }
        kinds.extend(self.may_exit.contains(&sources[0]).then_some(BOOL));
        Ok(kinds)
    }

    fn parameters(&self, sources: &[Value<'c>]) -> Result<Vec<Kind>> {
        let mut kinds = Vec::new();
        for &source in sources {
            for (index, parameter) in source.parameters().into_iter().enumerate() {
                if source
                    .attribute_number(Place::Parameter(index), "byval")
                    .is_some()
                {
                    let path = demangle(source.name());
                    return Err(unsupported(&format!(
                        "`{path}`, which takes a large struct by C's convention"
                    )));
                }
                kinds.extend(self.kinds(parameter.ty())?);
            }
        }
        Ok(kinds)
    }

    /// Begins a function that ends work-items as `like` does. Returns it with its own parameters.
    fn begin(
        &self,
        function: Function,
        like: Value<'c>,
        is_apart: bool,
        kinds: &[Kind],
    ) -> (Body<'_, 'c>, Vec<Scalar>) {
        let control = if is_apart {
            FunctionControl::DONT_INLINE
        } else {
            FunctionControl::NONE
        };
        let mut parameters =
            self.writer
                .define(&function, control, &[&[Kind::Pointer; 2], kinds].concat());
        let mut body = Body::new(self, function, parameters[0], parameters[1]);
        body.exit_like(like);
        (body, parameters.split_off(2))
    }

    fn define(&self, source: Value<'c>, function: Function) -> Result<()> {
        if let Some(cycle) = self.cycles.iter().find(|it| it.members.contains(&source)) {
            return self.define_entry(cycle, source, function);
        }
        let is_apart = source.has_attribute("noinline") || source.has_attribute("cold");
        let (body, parameters) =
            self.begin(function, source, is_apart, &self.parameters(&[source])?);
        body.start(source, &parameters)?;
        body.blocks(source)?;
        self.writer.end_function();
        Ok(())
    }

    /// Writes a member of a cycle, as a call of the whole.
    fn define_entry(&self, cycle: &Cycle<'c>, source: Value<'c>, function: Function) -> Result<()> {
        let (w, merged) = (&self.writer, self.merged(cycle)?);
        let (body, own) = self.begin(function, source, false, &self.parameters(&[source])?);
        let number = cycle.members.iter().take_while(|&&it| it != source).count();
        let (mut arguments, mut first_result) = (
            vec![body.constants, body.base, w.constant(INT, number as u64)],
            0,
        );
        for &entry in &cycle.entries {
            match entry == source {
                true => arguments.extend(&own),
                false => arguments.extend(
                    self.parameters(&[entry])?
                        .into_iter()
                        .map(|kind| w.constant(kind, 0)),
                ),
            }
        }
        for entry in cycle.entries.iter().take_while(|&&it| it != source) {
            first_result += self.kinds(entry.value_type().result())?.len();
        }
        let all = w.call(&merged, &arguments);
        let mut results =
            all[first_result..][..self.kinds(source.value_type().result())?.len()].to_vec();
        results.extend(all.last().filter(|_| self.may_exit.contains(&source)));
        w.return_with(&results);
        w.end_function();
        Ok(())
    }

    fn merged(
        &self,
        Cycle {
            members,
            entries,
            merged,
        }: &Cycle<'c>,
    ) -> Result<Function> {
        if let Some(function) = merged.get() {
            return Ok(function.clone());
        }
        let name = format!(
            "cycle{}",
            self.cycles
                .iter()
                .filter(|it| it.merged.get().is_some())
                .count()
        );
        let function = self.writer.declare(&name, self.results(entries)?);
        let kinds = [vec![INT], self.parameters(entries)?].concat();
        let (mut body, parameters) = self.begin(function.clone(), members[0], true, &kinds);
        let recursion = Recursion::new(&mut body, members)?;
        body.recursion = Some(recursion);
        body.pass(entries, &parameters[1..])?;
        (body.recursion.iter()).try_for_each(|it| it.translate(&body, parameters[0], entries))?;
        self.writer.end_function();
        Ok(merged.get_or_init(|| function).clone())
    }
}

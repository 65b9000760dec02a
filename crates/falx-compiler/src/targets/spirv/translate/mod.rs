//! From LLVM's functions to SPIR-V's.
//!
//! A value becomes the list of its scalars, so vectors and aggregates vanish. Each function takes
//! two more parameters: the block of constants, and the top of the stack that recursion uses.
//! SPIR-V cannot end a work-item, so a function that may `exit` also returns whether it did, and its
//! callers return in their turn.

mod accesses;
mod arithmetic;
mod barriers;
mod body;
mod calls;
mod cycles;
mod failures;
mod intrinsics;
mod opencl;
mod shader;
mod tables;
mod values;

use std::cell::{Cell, OnceCell, RefCell};

use falx_image::catalog::{Aspect, Needs};
use falx_image::group::LOCAL_ALIGN;
use falx_image::inputs::Input;
use falx_image::launch::SPIRV_ENTRY;
use falx_image::spirv::{Features, Form, Image};
use indexmap::{IndexMap, IndexSet};
use rspirv::spirv::{BuiltIn, FunctionControl};
use rustc_hash::FxHashSet;

use self::body::Body;
use self::cycles::Cycle;
use self::failures::Failures;
use self::tables::{Links, Table};
use super::spaces::Spaces;
use super::writer::{Array, BOOL, Function, Kind, Scalar, WORD, Writer};
use crate::analysis::calls::{reached_from, reaching};
use crate::analysis::{self, aspects, stack};
use crate::legalize::constants::Pool;
use crate::library;
use crate::llvm::{Error, Module, Place, Result, Value};
use crate::passes::tables::is_table;
use crate::symbols::demangle;

#[derive(Clone, Copy)]
pub enum Dialect<'m, 'c> {
    OpenCl {
        /// Whether a CPU's driver should run work-items in the lanes of vectors.
        is_worth_vectors: bool,
    },
    Vulkan {
        spaces: &'m Spaces<'c>,
        /// See [`idioms`](super::idioms).
        disguised: &'m FxHashSet<Value<'c>>,
        /// Whether subnormals may be taken for zero.
        may_flush: bool,
        /// Whether functions that are called very often may be merged into the kernel.
        may_share: bool,
        /// Whether a device's own estimates may replace the library's.
        may_estimate: bool,
        /// As in [`Image`].
        holes: &'m [Input],
    },
}

/// What the images of one form share.
pub struct Shared<'m, 'c> {
    module: &'m Module<'c>,
    needs: Needs,
    /// What they may rely on, besides 64-bit floats.
    allowed: Features,
    /// If not, such floats are kept as integers, which a device without the type can move too.
    computes_in_f64: bool,
    dialect: Dialect<'m, 'c>,
    pool: RefCell<Pool<'c>>,
    may_exit: IndexSet<Value<'c>>,
    tables: Vec<Table<'c>>,
    /// The most bytes that are put on the explicit stack at once.
    pub largest_push: Cell<u64>,
    /// The most functions that one image takes the addresses of.
    pub most_pointers: Cell<usize>,
    /// How many blocks the finished images have.
    pub blocks: Cell<usize>,
}

/// What the functions of one image share.
struct Program<'m, 'c> {
    shared: &'m Shared<'m, 'c>,
    module: &'m Module<'c>,
    writer: Writer,
    /// Those that are called, which are all that is translated.
    functions: RefCell<IndexMap<Value<'c>, Function>>,
    /// Those that are put on the explicit stack.
    cycles: Vec<Cycle<'c>>,
    /// The recursive functions, if they are left so.
    native: Vec<Value<'c>>,
    links: Links<'m>,
    /// For a shader, the array of the pooled variables.
    pooled: OnceCell<Array>,
    failures: Option<Failures<'c>>,
}

impl<'m, 'c> Shared<'m, 'c> {
    pub fn new(
        module: &'m Module<'c>,
        needs: Needs,
        allowed: Features,
        dialect: Dialect<'m, 'c>,
    ) -> Self {
        let mut pool = Pool::default();
        Self {
            module,
            needs,
            allowed,
            dialect,
            computes_in_f64: (reached_from(module, SPIRV_ENTRY)
                .into_iter()
                .flat_map(Value::instructions))
            .any(|it| aspects::of_instruction(module, it) == Some(Aspect::Fp64)),
            may_exit: reaching(module, library::EXIT),
            tables: Table::all(module, &mut pool),
            pool: RefCell::new(pool),
            largest_push: Cell::new(0),
            most_pointers: Cell::new(0),
            blocks: Cell::new(0),
        }
    }

    fn is_worth_vectors(&self) -> bool {
        matches!(
            self.dialect,
            Dialect::OpenCl {
                is_worth_vectors: true
            }
        )
    }

    pub fn form(self, images: Vec<Image>) -> Form {
        Form {
            images,
            interpreted: Vec::new(),
            constants: self.pool.into_inner().constants,
            // Between two checks of the stack, a caller saves its values and a callee makes its frame.
            needs: Needs {
                stack: 2 * self.largest_push.get() as usize,
                ..self.needs
            },
        }
    }
}

/// The image that holds the kernel.
pub fn kernel(shared: &Shared<'_, '_>, is_grouped: bool) -> Result<Image> {
    let program = Program::new(shared, None);
    let entry = match shared.dialect {
        Dialect::OpenCl { .. } => program.opencl_entry(is_grouped)?,
        Dialect::Vulkan { .. } => program.shader_entry()?,
    };
    program.finish(&entry, SPIRV_ENTRY)
}

/// The image that exports the cases of every table that are in the set `name`.
pub fn set(shared: &Shared<'_, '_>, name: &str) -> Result<Image> {
    let program = Program::new(shared, Some(name));
    let first = program.export()?;
    // Contraction can only be switched off for a kernel, and one module with it on spoils the rest.
    let (w, name) = (&program.writer, format!("{SPIRV_ENTRY}_{first}"));
    let idle = w.declare(&name, Vec::new());
    w.define_kernel(&idle, &[]);
    w.return_with(&[]);
    w.end_function();
    program.finish(&idle, &name)
}

impl<'m, 'c> Program<'m, 'c> {
    fn new(shared: &'m Shared<'m, 'c>, set: Option<&'m str>) -> Self {
        let is_native = shared.needs.recursion && shared.allowed.contains(Features::RECURSION);
        let cycles = analysis::calls::cycles(shared.module);
        let (native, cycles) = match is_native {
            true => (cycles.concat(), Vec::new()),
            false => (Vec::new(), cycles),
        };
        let writer = match shared.dialect {
            Dialect::OpenCl { .. } => Writer::for_opencl(),
            Dialect::Vulkan {
                may_flush, holes, ..
            } => Writer::for_vulkan(may_flush, holes),
        };
        let shares_branches = shared.allowed.contains(Features::SHARED_BRANCHES);
        writer.rely_on(
            Features::RECURSION.when(is_native) | Features::SHARED_BRANCHES.when(shares_branches),
        );
        Self {
            shared,
            module: shared.module,
            failures: (writer
                .is_shader()
                .then(|| Failures::of(shared.module, &writer)))
            .flatten(),
            writer,
            functions: RefCell::default(),
            cycles: cycles.into_iter().map(Cycle::new).collect(),
            native,
            links: Links::new(set),
            pooled: OnceCell::new(),
        }
    }

    /// Writes the functions that have been called, and makes `entry` the kernel `name`.
    fn finish(self, entry: &Function, name: &str) -> Result<Image> {
        let waiting = |index| {
            let functions = self.functions.borrow();
            (functions.get_index(index)).map(|(&it, function)| (it, function.clone()))
        };
        for (source, function) in (0..).map_while(waiting) {
            self.define(source, function)?;
        }
        let finished = match self.shared.dialect {
            Dialect::OpenCl { is_worth_vectors } => {
                if !is_worth_vectors {
                    self.writer.discourage_vectors(entry);
                }
                self.writer.finish(entry, name)
            }
            Dialect::Vulkan { may_share, .. } => self.writer.finish_shader(entry, may_share),
        };
        self.shared.blocks.update(|it| it + finished.blocks);
        Ok(Image {
            module: finished.module,
            features: finished.features,
            set: self.links.set.map(Into::into),
            uses: self.links.uses.into_inner().into_iter().collect(),
            substitutes: finished.substitutes,
            holes: match self.shared.dialect {
                Dialect::OpenCl { .. } => Vec::new(),
                Dialect::Vulkan { holes, .. } => holes.to_vec(),
            },
        })
    }

    fn named(&self, name: &str) -> Result<Value<'c>> {
        (self.module.function(name)).ok_or_else(|| Error(format!("internal error: no `{name}`")))
    }

    /// The work-item's stack, among `stacks` that are `stride` bytes apart.
    fn own_stack(&self, stacks: Scalar, stride: Scalar) -> Scalar {
        let w = &self.writer;
        match self.shared.needs.recursion && self.native.is_empty() {
            true => w.element(stacks, w.mul(self.place_in_grid(), stride), 1),
            false => stacks,
        }
    }

    /// Writes the rest of the kernel. The [`LOCAL_ALIGN`] bytes before `local` are for its barriers.
    fn run_kernel(
        &self,
        mut body: Body<'_, 'c>,
        parameters: [Scalar; 2],
        local: Option<Scalar>,
    ) -> Result<()> {
        let (w, source) = (&self.writer, self.named(SPIRV_ENTRY)?);
        body.start(source, &parameters)?;
        body.local = local;
        if let Some(failures) = &self.failures {
            failures.clear(w);
        }
        let waits = (source.calls().iter()).any(|it| it.is_call_to(library::BARRIER));
        match local.filter(|_| waits) {
            Some(local) => {
                let signal = w.offset(local, (LOCAL_ALIGN as u64).wrapping_neg());
                barriers::translate(&mut body, source, signal)?
            }
            None => body.blocks(source)?,
        }
        body.close(self.failures.as_ref().map(|it| &it.finish));
        self.failures.iter().try_for_each(|it| it.write(self))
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
        kinds.extend(self.shared.may_exit.contains(&sources[0]).then_some(BOOL));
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
        // Once a shader has a real call, NVIDIA's driver tracks the active threads in memory at every branch. That is
        // slow, and can hang.
        let control = if is_apart && !self.writer.is_shader() {
            FunctionControl::DONT_INLINE
        } else {
            FunctionControl::NONE
        };
        let mut parameters =
            self.writer
                .define(&function, control, &[&[Kind::Pointer; 2], kinds].concat());
        if self.writer.is_shader() {
            self.writer.prepare_loads();
        }
        let mut body = Body::new(self, function, parameters[0], parameters[1]);
        body.exit_like(like);
        (body, parameters.split_off(2))
    }

    fn define(&self, source: Value<'c>, function: Function) -> Result<()> {
        if let Some(cycle) = self.cycles.iter().find(|it| it.members.contains(&source)) {
            return self.define_entry(cycle, source, function);
        }
        let is_apart =
            source.has_attribute("cold") || source.has_attribute("noinline") && !is_table(source);
        let (mut body, parameters) =
            self.begin(function, source, is_apart, &self.parameters(&[source])?);
        // A driver's own frames cannot be measured: Intel's may keep variables outside its stack.
        if self.native.contains(&source) {
            body.base = self
                .writer
                .offset(body.base, stack::frame(self.module, source));
        }
        body.start(source, &parameters)?;
        match self.shared.tables.iter().find(|it| it.source == source) {
            Some(table) => table.dispatch(&body, &parameters)?,
            None => body.blocks(source)?,
        }
        body.close(None);
        Ok(())
    }
}

fn unsupported(what: &str) -> Error {
    Error(format!("falx has no SPIR-V for {what}"))
}

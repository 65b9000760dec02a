//! What the compiler knows of `falx-device`. In a kernel's module, its functions go by their paths.

use crate::llvm::{Block, Builder, Error, Exposure, Module, Place, Result, Type, Value};

pub const CRATE: &str = "falx_device";
pub const PREFIX: &str = "falx_device::";

/// The crates whose code joins a kernel only after its hash is taken.
pub const LINKED_LATE: [&str; 4] = [CRATE, "falx_image", "libm", "core"];

pub const ITEM: &str = "falx_device::entry::item";
/// The places of the parameters of [`ITEM`].
pub mod item {
    pub const LAUNCH: usize = 0;
    pub const INDEX: usize = 1;
    pub const ARGUMENTS: usize = 3;
    /// The first of three.
    pub const IDS: usize = 4;
    pub const MEMBER: usize = 7;
}
pub const GRID: &str = "falx_device::entry::grid";
pub const STRIDED_GRID: &str = "falx_device::entry::strided_grid";
pub const PEELED_GRID: &str = "falx_device::entry::peeled_grid";
pub const GROUP_GRID: &str = "falx_device::entry::group_grid";
pub const RUN: &str = "falx_device::entry::run";

pub const ROW: &str = "falx_device::cpu::row";
pub const GROUP: &str = "falx_device::cpu::group";
pub const LANE: &str = "falx_device::cpu::lane";
pub const WIDE: &str = "falx_device::cpu::wide";
pub const HALF: &str = "falx_device::cpu::half";
pub const NARROW: &str = "falx_device::cpu::narrow";
pub const WIDTH: &str = "falx_device::cpu::width";
pub const RESERVE: &str = "falx_device::cpu::reserve";

pub const KERNEL: &str = "falx_device::intrinsics::kernel";
/// The intrinsics that give the first parameters of [`ITEM`], in order.
pub const IMPLICIT: [&str; 3] = [
    "falx_device::intrinsics::launch",
    "falx_device::intrinsics::item_index",
    "falx_device::intrinsics::frame",
];
pub const ENTER_ITEM: &str = "falx_device::intrinsics::enter_item";
pub const IN_IMAGE: &str = "falx_device::intrinsics::in_image";
pub const EXIT: &str = "falx_device::intrinsics::exit";
const GRID_ID: &str = "falx_device::intrinsics::grid_id";
const IS_INSIDE: &str = "falx_device::intrinsics::is_inside";
pub const READ_ONLY: &str = "falx_device::memory::read_only";
pub const EXCLUSIVE: &str = "falx_device::memory::exclusive";
pub const SHARED: &str = "falx_device::memory::shared";
pub const LOCAL: &str = "falx_device::memory::local";
pub const ATOMIC: &str = "falx_device::memory::atomic";
/// The intrinsics that say what an accessor promises. Each returns the address that it is given.
pub const MARKERS: [&str; 5] = [READ_ONLY, EXCLUSIVE, SHARED, LOCAL, ATOMIC];
pub const IN_GROUP: &str = "falx_device::memory::in_group";
pub const VTABLE: &str = "falx_device::classes::vtable";

pub const BARRIER: &str = "falx_device::group::barrier";
pub const SHUFFLE: &str = "falx_device::group::shuffle";
pub const BALLOT: &str = "falx_device::group::ballot";
/// The intrinsics at which work-items wait for each other.
pub const CONVERGENT: [&str; 3] = [BARRIER, SHUFFLE, BALLOT];
/// Lets the rest of the sub-group run, on a target where it would otherwise wait for this work-item's loop to end.
pub const GIVE_WAY: &str = "falx.give_way";
pub const SUB_GROUP_SIZE: &str = "falx_device::group::sub_group_size";
pub const PARTNERS: &str = "falx_device::group::partners";
pub const OBSERVE: &str = "falx_device::group::observe";
/// What [`GROUP_GRID`] asks of a GPU.
const GROUP_PLACE: [&str; 4] = [
    "falx_device::intrinsics::local_id",
    "falx_device::intrinsics::group_id",
    "falx_device::intrinsics::group_size",
    "falx_device::intrinsics::local_memory",
];

pub const FAIL: &str = "falx_device::fail::";
pub const CHECK_STACK: &str = "falx_device::fail::check_stack";
pub const LACKS: &str = "falx_device::fail::lacks";
pub const PANIC: &str = "falx_device::fail::panic";
pub const BEGIN_PANIC: &str = "falx_device::fail::begin_panic";
pub const REPORT: &str = "falx_device::fail::report";
pub const MISMATCH: &str = "falx_device::fail::mismatch";
pub const WRITE: &str = "falx_device::text::write";
/// The functions whose last two parameters are a `fmt::Arguments`, which they format on the device.
pub const FORMATTING: [&str; 2] = [PANIC, WRITE];
/// The type through which those write.
pub const WRITER: &str = "falx_device::text::Writer";
pub const FLOAT: &str = "falx_device::text::float";
pub const UNPADDED_TEXT: &str = "falx_device::text::unpadded_text";
pub const UNPADDED_NUMBER: &str = "falx_device::text::unpadded_number";
pub const ABORT: &str = "falx_device::hooks::abort";
/// All printing starts at one of these.
pub const PRINTING: [&str; 2] = ["falx_device::hooks::print", "falx_device::hooks::eprint"];
pub const LITERAL: &str = "falx_device::text::literal";
pub const PLAIN: &str = "falx_device::text::plain";
pub const VALUE: &str = "falx_device::text::value";
pub const TO_OUTPUT: &str = "falx_device::text::to_output";
/// What fills the failure record.
pub const REPORTERS: [&str; 3] = [
    FAIL,
    "falx_device::text::to_record",
    "falx_device::text::value_to_record",
];
pub const HEAP: &str = "falx_device::heap::";
pub const ARENA: &str = "falx_device::heap::arena::";
/// The functions that take the host's addresses as they are.
pub const UNTRANSLATED: [&str; 3] = [HEAP, "falx_device::mirror::", "falx_device::counts::"];
/// What a [mirrored](falx_image::mirror) kernel calls.
pub mod mirror {
    pub const OFFSET: &str = "falx_device::mirror::offset";
    pub const HOST_OFFSET: &str = "falx_device::mirror::host_offset";
    pub const REACH: &str = "falx_device::mirror::reach";
    pub const VERIFY: &str = "falx_device::mirror::verify";
    pub const ALLOW: &str = "falx_device::mirror::allow";
    pub const ONCE: &str = "falx_device::mirror::once";
    pub const CONSTANTS: &str = "falx_device::mirror::constants";
    pub const CONSTANTS_OFFSET: &str = "falx_device::mirror::constants_offset";
    pub const CONSTANT: &str = "falx_device::mirror::constant";
    pub const CALLEE: &str = "falx_device::mirror::callee";
    /// Those whose result depends on their arguments and the launch alone.
    pub const PURE: [&str; 6] = [
        OFFSET,
        HOST_OFFSET,
        CONSTANTS,
        CONSTANTS_OFFSET,
        CONSTANT,
        CALLEE,
    ];
    pub const INCREMENT: &str = "falx_device::counts::increment";
    pub const DECREMENT: &str = "falx_device::counts::decrement";
    pub const LEAVE_TO_HOST: &str = "falx_device::counts::leave_to_host";
    pub const ON_DEVICE: &str = "falx_device::memory::on_device";
    pub const FROZEN: &str = "falx_device::memory::frozen";
    pub const THAWED: &str = "falx_device::memory::thawed";
    /// Until pointers are translated, the body of each is replaced with a call of its name.
    pub const POINTERS: [&str; 3] = [ON_DEVICE, FROZEN, THAWED];

    /// The name of a variable that stands for a static of the host's, before the static's symbol.
    pub const STATIC: &str = "falx.static.";
    /// The same, for the address of a function of the host's.
    pub const FUNCTION: &str = "falx.function.";
    /// The name of a function that does on a device what the host's does, before that one's symbol.
    pub const TWIN: &str = "falx.twin.";
    /// The variable that lists the functions which only the host's data may point at.
    pub const HOST_CALLEES: &str = "falx.host_callees";
}
pub const ATOMICS: &str = "falx_device::atomic::";
pub const APPROX: &str = "falx_device::approx::";

/// Intrinsics whose result depends on their arguments and the work-item alone.
fn is_pure(path: &str) -> bool {
    IMPLICIT.contains(&path)
        || GROUP_PLACE.contains(&path)
        || MARKERS.contains(&path)
        || [IN_GROUP, SUB_GROUP_SIZE, PARTNERS, GRID_ID, VTABLE].contains(&path)
        || mirror::POINTERS.contains(&path)
}

/// Whether a pass or a target supplies this function, in place of its body in the library.
pub fn is_intrinsic(path: &str) -> bool {
    is_pure(path)
        || CONVERGENT.contains(&path)
        || [EXIT, KERNEL, OBSERVE, ENTER_ITEM, IS_INSIDE].contains(&path)
        || [WIDE, HALF, NARROW, WIDTH, RESERVE].contains(&path)
}

/// Whether this is a hook that passes `fmt::Arguments` on to one of [`FORMATTING`].
pub fn takes_message(path: &str) -> bool {
    let hook = path.strip_prefix("falx_device::hooks::");
    matches!(
        hook,
        Some("panic_fmt" | "panic_nounwind_fmt" | "print" | "eprint")
    )
}

/// Adds what the optimizer may assume of the function `declaration` until it has a body.
pub fn describe<'c>(module: &Module<'c>, declaration: Value<'c>) {
    let path = declaration.name();
    let mut names = vec!["nounwind"];
    if is_pure(path) {
        names.extend(["memory", "willreturn", "nosync", "nofree"]);
    }
    if mirror::PURE.contains(&path) {
        names.extend(["memory", "willreturn", "nosync", "nofree", "speculatable"]);
    }
    if CONVERGENT.contains(&path) {
        names.push("convergent");
    }
    if [OBSERVE, ENTER_ITEM, GIVE_WAY].contains(&path) {
        /// LLVM's encoding of `memory(inaccessiblemem: readwrite)`.
        const ONLY_ITS_OWN: u64 = 0b11 << 2;
        let memory = module.context.number_attribute("memory", ONLY_ITS_OWN);
        declaration.add_attribute(Place::Function, memory);
        names.push("willreturn");
    }
    // Passes read these calls' arguments, which merging two calls would hide behind a phi.
    if path == VTABLE || FORMATTING.contains(&path) {
        names.push("nomerge");
    }
    module.context.mark(declaration, &names);
    if path == VTABLE {
        declaration.add_attribute(Place::Result, module.context.number_attribute("nonnull", 0));
    }
}

/// The library's function `name`, to be called from new code.
pub fn declare<'c>(module: &Module<'c>, name: &str, ty: Type<'c>) -> Value<'c> {
    retire(module, name);
    module.declare(name, ty)
}

/// Calls the library's function `name`, whose parameters are of the types of `arguments`.
pub fn call<'c>(
    module: &Module<'c>,
    builder: &Builder<'c>,
    (name, result): (&str, Type<'c>),
    arguments: &[Value<'c>],
) -> Value<'c> {
    let types = Vec::from_iter(arguments.iter().map(|it| it.ty()));
    let function = declare(module, name, result.function(&types));
    if function.is_declaration() {
        describe(module, function);
    }
    builder.call(function, arguments)
}

/// A variable without contents that stands for the address of the host's function with this symbol.
pub fn host_function<'c>(module: &Module<'c>, symbol: &str) -> Value<'c> {
    let name = format!("{}{symbol}", mirror::FUNCTION);
    module.variable(&name).unwrap_or_else(|| {
        let variable = module.add_variable(&name, module.context.int(8));
        variable.set_exposure(Exposure::Kept);
        variable
    })
}

/// Frees the name of a function that an earlier link brought in. The optimizer may have fitted it to
/// the callers that it saw, so new callers need a fresh copy.
pub fn retire(module: &Module<'_>, name: &str) {
    if let Some(linked) = module.function(name).filter(|it| it.is_internal()) {
        linked.set_name(&format!("{name}.linked"));
    }
}

/// The error for a function that the library should have.
pub fn lacking(name: &str) -> Error {
    Error(format!("the device library has no `{name}`"))
}

/// The function that runs one work-item, which every lowered module has.
pub fn item<'c>(module: &Module<'c>) -> Result<Value<'c>> {
    (module.function(ITEM)).ok_or_else(|| Error("internal error: no work-item".into()))
}

/// The test of whether the device lacks some aspects.
pub fn lacks<'c>(module: &Module<'c>) -> Value<'c> {
    let context = module.context;
    declare(module, LACKS, context.int(1).function(&[context.int(32)]))
}

/// Writes a call that fails the work-item, and ends the block.
pub fn fail<'c>(
    module: &Module<'c>,
    block: Block<'c>,
    cause: falx_image::failure::Cause,
    detail: Value<'c>,
) {
    let context = module.context;
    let ty = context.void().function(&[context.int(32), context.int(64)]);
    let function = declare(module, "falx_device::fail::with", ty);
    let builder = context.at_end(block);
    builder.call(function, &[context.int(32).constant(cause as u64), detail]);
    builder.unreachable();
}

//! Everything that falx assumes of the standard library and that Rust does not promise.
//!
//! The rest of the compiler takes std's paths from here, and [`super`] compares them and the layouts
//! with a toolchain.

use crate::host::System;

/// What the compiler does with an item of std.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// This function of the device library stands in for it. A kernel is refused if the two
    /// signatures differ.
    Hook(&'static str),
    /// It finds the processor's features, and this function stands in for it.
    Detection(&'static str),
    /// It is a static whose value on the host says nothing about a kernel, so an image has its own.
    OwnStatic,
    /// It is a module that needs this of an operating system. Stopping at its edge names the
    /// function that the user called, rather than a system call far below it.
    HostOnly(&'static str),
    /// It is a part of such a module that only computes.
    Harmless,
    /// It is formatting code, which is linked only if a message cannot be left to the host.
    Formatting,
    /// It is the long routines that print and parse floats, which are never inlined.
    FloatText,
    /// It is a formatter whose work the host can do. The others' paths have the same form.
    Formatter,
    /// It passes text on to another `fmt::Write`, and looks for nothing in it but newlines. Only `{:#?}` makes one.
    Indenter,
    /// It gives each formatter the options that a template has for it.
    ReadsTemplates,
    /// It writes text to a width and a precision.
    PadsText,
    /// It writes a number's digits to a width.
    PadsNumber,
    /// It is where the atomic types are, whose operations count as their callers'.
    Atomics,
    /// Its one atomic operation adds one to the strong count of an `Arc`.
    Increment,
    /// Its one atomic operation takes one from that count. If that was the last, it calls `Destroy`.
    Decrement,
    /// It takes a reference to an `Arc` whose count is zero, and is never inlined.
    Destroy,
    /// Its one atomic operation loads the state of a `Once`.
    IsComplete,
    /// It runs the closure of a `Once`, or waits for the thread that does.
    Completion,
    /// It runs the closure of a `catch_unwind`, and is never inlined by rustc.
    Catch,
    /// It is the type through which all shared data changes.
    Cell,
    /// It is the type that stands for a value of its parameter.
    Phantom,
    /// It is a type, or a module of types, whose cells threads may use at once.
    Synchronized,
}

use Role::*;

/// A role, and a path. One that ends in `::` stands for every path that starts with it, and `<_>` for
/// any generic arguments.
#[rustfmt::skip]
pub const PATHS: &[(Role, &str)] = &[
    (Hook("hooks::panic_fmt"), "core::panicking::panic_fmt"),
    (Hook("hooks::panic_nounwind_fmt"), "core::panicking::panic_nounwind_fmt"),
    (Hook("hooks::panic_str"), "std::panicking::begin_panic::<&str>"),
    (Hook("hooks::panic_string"), "std::panicking::begin_panic::<alloc::string::String>"),
    (Hook("hooks::panic_any"), "std::panicking::panic_with_hook"),
    (Hook("hooks::resume_unwind"), "std::panic::resume_unwind"),
    (Hook("hooks::abort"), "std::process::abort"),
    (Hook("hooks::print"), "std::io::stdio::_print"),
    (Hook("hooks::eprint"), "std::io::stdio::_eprint"),
    (Hook("heap::allocate"), "__rustc::__rust_alloc"),
    (Hook("heap::allocate_zeroed"), "__rustc::__rust_alloc_zeroed"),
    (Hook("heap::reallocate"), "__rustc::__rust_realloc"),
    (Hook("heap::free"), "__rustc::__rust_dealloc"),
    (Hook("hooks::out_of_memory"), "__rustc::__rust_alloc_error_handler"),
    (Hook("hooks::nothing"), "__rustc::__rust_no_alloc_shim_is_unstable_v2"),
    (Hook("hooks::hash_keys"), LINUX_KEYS),
    (Hook("hooks::hash_keys"), WINDOWS_KEYS),
    (Hook("hooks::lock_contended"), "<std::sys::sync::mutex::futex::Mutex>::lock_contended"),
    (Hook("hooks::wake"), "<std::sys::sync::mutex::futex::Mutex>::wake"),
    (Hook("hooks::no_backtrace"), "<std::backtrace::Backtrace>::capture"),
    (Hook("hooks::show_backtrace"), "<std::backtrace::Backtrace as core::fmt::Display>::fmt"),
    (Detection("hooks::no_features"), "std_detect::detect::cache::detect_and_initialize"),
    (OwnStatic, FEATURE_CACHE),
    (OwnStatic, "std::panicking::panic_count::GLOBAL_PANIC_COUNT"),
    (OwnStatic, "std::panicking::panic_count::LOCAL_PANIC_COUNT::"),
    (OwnStatic, "<std::hash::random::RandomState>::new::KEYS::"),
    (HostOnly("files"), "std::fs::"),
    (HostOnly("the network"), "std::net::"),
    (HostOnly("the operating system"), "std::os::"),
    (HostOnly("processes"), "std::process::"),
    (HostOnly("the process's environment"), "std::env::"),
    (HostOnly("the host's clock"), "std::time::"),
    (HostOnly("the standard streams"), "std::io::stdio::"),
    (HostOnly("the host's stack"), "std::backtrace::"),
    (HostOnly("threads"), "std::thread::"),
    (Harmless, "std::thread::local::"),
    (Harmless, "std::thread::functions::panicking"),
    (Harmless, "<std::backtrace::Backtrace>::status"),
    (Harmless, "<std::backtrace::Backtrace as alloc::string::ToString>::to_string"),
    (Harmless, "<std::backtrace::Backtrace as alloc::string::SpecToString>::spec_to_string"),
    (Formatting, "core::fmt::"),
    (FloatText, "core::num::"),
    (Formatter, "<u32 as core::fmt::Display>::fmt"),
    (Indenter, "<core::fmt::builders::PadAdapter as core::fmt::Write>::write_str"),
    (ReadsTemplates, "core::fmt::write"),
    (PadsText, "<core::fmt::Formatter>::pad"),
    (PadsNumber, "<core::fmt::Formatter>::pad_integral"),
    (Atomics, "core::sync::atomic::"),
    (Increment, "<alloc::sync::Arc<_> as core::clone::Clone>::clone"),
    (Decrement, "<alloc::sync::Arc<_> as core::ops::drop::Drop>::drop"),
    (Destroy, "<alloc::sync::Arc<_>>::drop_slow"),
    (IsComplete, "<std::sys::sync::once::futex::Once>::is_completed"),
    (Completion, "<std::sys::sync::once::futex::Once>::call"),
    (Catch, "std::panicking::catch_unwind::do_call::<_>"),
];

const LINUX_KEYS: &str = "std::sys::random::linux::hashmap_random_keys";
const WINDOWS_KEYS: &str = "std::sys::random::hashmap_random_keys";

/// Whether the std of `system` should have a path of [`PATHS`].
pub fn is_expected(system: System, path: &str) -> bool {
    match path {
        LINUX_KEYS => system == System::Linux,
        WINDOWS_KEYS => system == System::Windows,
        _ => true,
    }
}

/// Roles for types, as debug information names them without their parameters. No symbol has these.
pub const TYPES: &[(Role, &str)] = &[
    (Cell, "core::cell::UnsafeCell"),
    (Phantom, "core::marker::PhantomData"),
    (Synchronized, "alloc::sync::"),
    (Synchronized, "core::sync::"),
    (Synchronized, "std::sync::"),
];

/// Where std keeps the processor's features once it has found them.
pub const FEATURE_CACHE: &str = "std_detect::detect::cache::CACHE";

/// Where newer toolchains keep `io::Error`. Printing one can ask the operating system for a message,
/// so it is not the plain computation that the rest of core's formatting is.
pub const CORE_IO: &str = "core::io::";

/// The name of a test in `probe.rs`, and the layout that it checks.
#[rustfmt::skip]
pub const LAYOUTS: &[(&str, &str)] = &[
    ("str", "a `&str` is an address and then a length"),
    ("arguments", "`fmt::Arguments` is the address of a template and then that of its arguments"),
    ("literal", "`fmt::Arguments` without placeholders has a number in place of its arguments"),
    ("argument", "an argument of `format_args!` is a value's address and then its formatter's"),
    ("template", "a template of `format_args!` has the encoding of Rust 1.95"),
    ("vtable", "a `&dyn Trait` is an address and then a vtable, whose methods follow three words"),
    ("type_id", "`TypeId` is in `core::any`, and holds no address"),
    ("arc", "an `Arc` is the address of its strong count, and then the rest of a wide pointer"),
    ("lazy", "the first parameter of a `LazyLock` is the type of its value"),
    ("cells", "`UnsafeCell`, `PhantomData`, `Arc`, atomics and locks are in the modules that they were in"),
    ("location", "a `panic::Location` is its file, as a `&str`, and then its line and its column"),
    ("once", "a `Once` is 32 bits, which are zero when it is complete"),
];

/// Whether `path` is what `listed`, a path of [`PATHS`], stands for.
pub fn matches(listed: &str, path: &str) -> bool {
    if let Some((before, after)) = listed.split_once("<_>") {
        let arguments = path
            .strip_prefix(before)
            .and_then(|it| it.strip_suffix(after));
        return arguments.is_some_and(|it| it.starts_with('<') && it.ends_with('>'));
    }
    match listed.ends_with("::") && !listed.starts_with('<') {
        // A method's path starts with its type, as in `<&std::fs::File as std::io::Read>::read`.
        true => path.trim_start_matches(['<', '&']).starts_with(listed),
        false => path == listed || listed.ends_with("::") && path.starts_with(listed),
    }
}

/// The roles of the item at `path`.
pub fn roles(path: &str) -> impl Iterator<Item = Role> {
    let listed = PATHS.iter().filter(move |(_, it)| matches(it, path));
    listed.map(|&(role, _)| role)
}

/// Whether the item at `path` has `role`.
pub fn has(role: Role, path: &str) -> bool {
    roles(path).any(|it| it == role)
}

/// Whether the type at `path` has `role`.
pub fn type_has(role: Role, path: &str) -> bool {
    (TYPES.iter()).any(|&(it, listed)| it == role && matches(listed, path))
}

/// Whether a path of `role` occurs anywhere in `path`, as that of a trait does in a method's.
pub fn mentions(role: Role, path: &str) -> bool {
    (PATHS.iter()).any(|&(it, listed)| it == role && path.contains(listed))
}

//! What becomes of the functions, statics and assembly that only make sense on the host.

use crate::sources::Sources;
use crate::symbols::Symbol;

/// Functions that have a stand-in in the device library.
const HOOKS: &[(&str, &str)] = &[
    ("core::panicking::panic_fmt", "hooks::panic_fmt"),
    (
        "core::panicking::panic_nounwind_fmt",
        "hooks::panic_nounwind_fmt",
    ),
    ("std::panicking::begin_panic::<&str>", "hooks::panic_str"),
    (
        "std::panicking::begin_panic::<alloc::string::String>",
        "hooks::panic_string",
    ),
    ("std::panicking::panic_with_hook", "hooks::panic_any"),
    ("std::panic::resume_unwind", "hooks::resume_unwind"),
    ("std::process::abort", "hooks::abort"),
    ("abort", "hooks::abort"),
    ("llvm.trap", "hooks::abort"),
    ("llvm.debugtrap", "hooks::abort"),
    ("std::io::stdio::_print", "hooks::print"),
    ("std::io::stdio::_eprint", "hooks::eprint"),
    ("__rustc::__rust_alloc", "heap::allocate"),
    ("__rustc::__rust_alloc_zeroed", "heap::allocate_zeroed"),
    ("__rustc::__rust_realloc", "heap::reallocate"),
    ("__rustc::__rust_dealloc", "heap::free"),
    (
        "__rustc::__rust_alloc_error_handler",
        "hooks::out_of_memory",
    ),
    (
        "__rustc::__rust_no_alloc_shim_is_unstable_v2",
        "hooks::nothing",
    ),
    ("llvm.x86.sse2.pause", "hooks::nothing"),
    (
        "std_detect::detect::cache::detect_and_initialize",
        "hooks::no_features",
    ),
    (
        "std::sys::random::linux::hashmap_random_keys",
        "hooks::hash_keys",
    ),
    (
        "<std::sys::sync::mutex::futex::Mutex>::lock_contended",
        "hooks::lock_contended",
    ),
    ("<std::sys::sync::mutex::futex::Mutex>::wake", "hooks::wake"),
    ("libm::math::arch::x86::fma::fma", "hooks::fma"),
    ("libm::math::arch::x86::fma::fmaf", "hooks::fmaf"),
    ("falx_device::intrinsics::in_image", "hooks::yes"),
    ("memcmp", "hooks::memcmp"),
    ("bcmp", "hooks::memcmp"),
    ("strlen", "hooks::strlen"),
];

/// The modules of std that need an operating system. Stopping at their edge names the function that
/// the user called, rather than a system call far below it.
const HOST_ONLY: &[(&str, &str)] = &[
    ("std::fs::", "files"),
    ("std::net::", "the network"),
    ("std::os::", "the operating system"),
    ("std::process::", "processes"),
    ("std::env::", "the process's environment"),
    ("std::time::", "the host's clock"),
    ("std::io::stdio::", "the standard streams"),
    ("std::backtrace::", "the host's stack"),
    ("std::thread::", "threads"),
];

/// Parts of those modules that are plain computation.
const HARMLESS: &[&str] = &["std::thread::local::", "std::thread::functions::panicking"];

const MOVE_TO_HOST: &str =
    "do this outside the kernel or in a host task, or run the kernel on `cpu`";

/// Something that a kernel cannot do, and what the user can do about it.
pub struct Problem {
    pub what: String,
    pub help: &'static str,
}

/// The path, in the device library, of what stands in for the function at `path`.
pub fn hook(path: &str) -> Option<String> {
    let (_, stand_in) = HOOKS.iter().find(|&&(host, _)| host == path)?;
    Some(format!("{}{stand_in}", crate::library::PREFIX))
}

/// Why the function at `path` needs the host, if it is in a part of std that does.
pub fn host_only(path: &str) -> Option<Problem> {
    let owner = path.trim_start_matches(['<', '&']);
    let (_, needs) = HOST_ONLY
        .iter()
        .find(|(module, _)| owner.starts_with(module))?;
    (!HARMLESS.iter().any(|part| owner.starts_with(part))).then(|| Problem {
        what: format!("`{path}`, which needs {needs}"),
        help: MOVE_TO_HOST,
    })
}

/// A function that the program has no bitcode for.
pub fn foreign(path: &str) -> Problem {
    match path.starts_with("llvm.") {
        true => Problem {
            what: format!("the x86 instruction `{path}`"),
            help: "use the crate's portable path, and build without `target-cpu` or `target-feature`",
        },
        false => Problem {
            what: format!("the foreign function `{path}`"),
            help: MOVE_TO_HOST,
        },
    }
}

/// Why a kernel cannot have its own copy of a static, if it cannot.
pub fn host_state(symbol: &Symbol<'_>, sources: &Sources) -> Option<Problem> {
    let (variable, path) = (symbol.value, &*symbol.path);
    let what = if variable.is_declaration() {
        format!("the foreign static `{path}`")
    } else if variable.is_read_only() && !variable.is_thread_local() || is_private(symbol, sources)
    {
        return None;
    } else if variable.is_thread_local() {
        let name = path.split("::{K#").next().unwrap_or(path);
        format!("the thread-local `{name}`")
    } else {
        format!("the mutable static `{path}`")
    };
    Some(Problem {
        what,
        help: "read it before the launch and capture the value, or keep the data in a `Buffer`",
    })
}

/// Statics whose value on the host says nothing about a kernel: caches of the processor's features,
/// the count of unwinding threads, and the seed of hash maps.
fn is_private(symbol: &Symbol<'_>, sources: &Sources) -> bool {
    const PREFIXES: [&str; 6] = [
        "std_detect::detect::cache::CACHE",
        "<crc32fast::specialized::pclmulqdq::State>::detect::CACHE",
        "memchr::arch::x86_64::",
        "std::panicking::panic_count::GLOBAL_PANIC_COUNT",
        "std::panicking::panic_count::LOCAL_PANIC_COUNT",
        "<std::hash::random::RandomState>::new::KEYS",
    ];
    PREFIXES
        .iter()
        .any(|prefix| symbol.path.starts_with(prefix))
        || is_cpufeatures(symbol, sources)
}

/// The cpufeatures crate's macro declares a module in the crate that calls it, with this static and
/// the function `init_get::init_inner`.
fn is_cpufeatures(symbol: &Symbol<'_>, sources: &Sources) -> bool {
    let module = symbol
        .path
        .strip_suffix("::STORAGE")
        .and_then(|it| it.rsplit("::").next());
    module.is_some_and(|module| {
        let mangled = format!("{module}8init_get10init_inner");
        let function = memchr::memmem::Finder::new(&mangled);
        sources.has_crate("cpufeatures")
            && sources.units.iter().any(|unit| unit.mentions(&function))
    })
}

/// What inline assembly means on a device.
pub enum Assembly {
    /// It has no instructions, and returns its operand, if anything.
    Empty,
    /// It asks what the processor can do. The answer is nothing.
    Query,
    SquareRoot,
    /// This function of the device library does the same, with the same operands.
    Hook(&'static str),
    Unknown,
}

pub fn assembly(text: &str, constraints: &str) -> Assembly {
    let is_comment = |line: &str| {
        line.is_empty() || line.starts_with('#') || line.starts_with("/*") && line.ends_with("*/")
    };
    let mut instructions = text.lines().map(str::trim).filter(|line| !is_comment(line));
    match instructions.next() {
        None => Assembly::Empty,
        Some(first) if first.starts_with(".pushsection falx_") => Assembly::Empty,
        Some(_) if text.lines().any(|line| line.trim() == "cpuid") => Assembly::Query,
        // The libm crate's.
        Some(first) if first.starts_with("sqrts") && instructions.next().is_none() => {
            Assembly::SquareRoot
        }
        // The num-bigint crate's.
        Some(_) if text == "div ${2:q}" && constraints.starts_with("=&{dx},=&{ax},r,0,1,") => {
            Assembly::Hook("hooks::divide_wide")
        }
        Some(_) => Assembly::Unknown,
    }
}

pub fn unknown_assembly(text: &str) -> Problem {
    let first = text.lines().next().unwrap_or_default().trim();
    Problem {
        what: format!("the inline assembly `{first}`"),
        help: "write it in Rust, or use the crate's portable path",
    }
}

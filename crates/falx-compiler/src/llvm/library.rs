//! Opening the toolchain's LLVM, and surviving its fatal errors.

use std::any::Any;
use std::cell::OnceCell;
use std::ffi::{CStr, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{OnceLock, mpsc};
use std::{env, fs, ptr, thread};

use libloading::Library;

use super::exports::LIBRARY;
use super::{Error, Result, c_text, version};

/// The setting that names a library to use in place of the toolchain's.
pub const VARIABLE: &str = "FALX_LLVM";

const OPTIONS: [&CStr; 6] = [
    c"falx",
    // LLVM 22's straight-line strength reduction gives two loads at `p + a + 4*sext(!c)` and
    // `p + b + 4*sext(c)` one base, which breaks `sort_unstable`. This skips the pass.
    c"-debug-counter=slsr-counter=2000000000",
    // Lets a loop that calls one object be copied for each class, so that it dispatches once.
    c"-unswitch-threshold=200",
    // The most instructions that a loop which asks to be unrolled may become.
    c"-pragma-unroll-threshold=4096",
    // These two rewrite a loop's comparisons into forms that no longer bound its counter.
    c"-disable-lftr",
    c"-indvars-predicate-loops=false",
];

/// The stack of a thread that runs LLVM, whose passes recurse.
const STACK_SIZE: usize = 64 << 20;

static LOADED: OnceLock<Result<String>> = OnceLock::new();

/// Opens the library that [`VARIABLE`] names, or else the one that the rustc of `sysroot` uses.
/// Later calls return what the first did.
pub fn load(sysroot: &Path) -> Result<()> {
    let rustc = sysroot.join("bin/rustc");
    let open = || match env::var_os(VARIABLE).filter(|path| !path.is_empty()) {
        Some(path) => open(Path::new(&path))
            .and_then(|identity| can_read(&rustc).map(|()| identity))
            .map_err(|error| Error(format!("{VARIABLE} cannot be used: {error}"))),
        None => open(&used_by(&rustc)?),
    };
    LOADED.get_or_init(open).clone().map(drop)
}

/// Loads LLVM as `cargo falx` would for the toolchain that runs the tests.
#[cfg(test)]
pub fn load_for_tests() {
    if let Some(Ok(_)) = LOADED.get() {
        return;
    }
    let rustc = env::var_os("RUSTC").unwrap_or_else(|| "rustc".into());
    let output = Command::new(rustc).arg("--print=sysroot").output().unwrap();
    let sysroot = String::from_utf8(output.stdout).unwrap();
    load(Path::new(sysroot.trim_end())).unwrap();
}

/// Text that tells the loaded library from any other, for the keys of the cache.
pub fn identity() -> &'static str {
    let loaded = LOADED.get().and_then(|result| result.as_deref().ok());
    loaded.expect("LLVM is loaded before it is asked about")
}

/// Asks the dynamic loader, as `ldd` does, which LLVM it would give `rustc`. A folder can hold
/// several, and a Linux distribution's rustc uses the system's.
fn used_by(rustc: &Path) -> Result<PathBuf> {
    let mut trace = Command::new(rustc);
    let output = (trace.env("LD_TRACE_LOADED_OBJECTS", "1").output())
        .map_err(|error| Error(format!("cannot run {}: {error}", rustc.display())))?;
    // Each line is `NAME => PATH (ADDRESS)`.
    let path = |line: &str| {
        let (name, found) = line.trim_start().split_once(" => ")?;
        let (path, _) = found.rsplit_once(" (")?;
        name.starts_with("libLLVM").then(|| PathBuf::from(path))
    };
    (String::from_utf8_lossy(&output.stdout)
        .lines()
        .find_map(path))
    .ok_or_else(|| Error(format!("{} has no shared LLVM library", rustc.display())))
}

/// Fails if the loaded library is older than the LLVM of `rustc`, whose bitcode it has to read.
fn can_read(rustc: &Path) -> Result<()> {
    let output = Command::new(rustc).arg("-vV").output();
    let said = output.map(|it| String::from_utf8_lossy(&it.stdout).into_owned());
    let number = |said: String| {
        said.split_once("LLVM version: ")?
            .1
            .split('.')
            .next()?
            .parse()
            .ok()
    };
    match (version::major(), said.ok().and_then(number)) {
        (reader, Some(writer)) if reader < writer => Err(Error(format!(
            "it is LLVM {reader}, which cannot read what rustc's LLVM {writer} writes"
        ))),
        _ => Ok(()),
    }
}

/// Returns the library's [`identity`].
fn open(path: &Path) -> Result<String> {
    let unreadable = |error| Error(format!("{}: {error}", path.display()));
    let file = fs::canonicalize(path).map_err(unreadable)?;
    let metadata = fs::metadata(&file).map_err(unreadable)?;
    // SAFETY: this is the library that rustc loads, or one that the user vouches for.
    let library = unsafe { Library::new(&file) }.map_err(|error| Error(error.to_string()))?;
    // SAFETY: only the presence of the symbol is used.
    let has = |name: &str| unsafe { library.get::<*const ()>(name.as_bytes()) }.is_ok();
    let refuse = |fault: &str| Err(Error(format!("{} {fault}", file.display())));
    let (oldest, newest) = version::SUPPORTED.into_inner();
    let supported = format!("this cargo-falx works with LLVM {oldest} to {newest}");
    if !has("LLVMGetVersion") {
        return refuse(&format!("is not LLVM, or is too old: {supported}"));
    }
    let has_targets = has("LLVMInitializeNVPTXTarget") && has("LLVMInitializeX86Target");
    LIBRARY.get_or_init(|| library);
    let major = version::major();
    if !version::SUPPORTED.contains(&major) {
        return refuse(&format!("is LLVM {major}, and {supported}"));
    }
    if !has_targets {
        return refuse("was built without the NVPTX or the X86 target");
    }
    llvm!(LLVMInitializeNVPTXTargetInfo());
    llvm!(LLVMInitializeNVPTXTarget());
    llvm!(LLVMInitializeNVPTXTargetMC());
    llvm!(LLVMInitializeNVPTXAsmPrinter());
    llvm!(LLVMInitializeX86TargetInfo());
    llvm!(LLVMInitializeX86Target());
    llvm!(LLVMInitializeX86TargetMC());
    llvm!(LLVMInitializeX86AsmPrinter());
    llvm!(LLVMInstallFatalErrorHandler(Some(on_fatal_error)));
    let options = OPTIONS.iter().chain(version::options());
    let options: Vec<_> = options.map(|option| option.as_ptr()).collect();
    llvm!(LLVMParseCommandLineOptions(
        options.len() as i32,
        options.as_ptr(),
        ptr::null()
    ));
    let (len, time) = (metadata.len(), metadata.modified().ok());
    Ok(format!("{file:?} {len} {time:?}"))
}

type Report = Box<dyn Fn(Error)>;

thread_local! {
    static REPORT: OnceCell<Report> = const { OnceCell::new() };
}

/// LLVM ends the process if this returns, so an isolated thread reports and never goes on.
extern "C" fn on_fatal_error(reason: *const c_char) {
    let reason = c_text(reason);
    REPORT.with(|report| match report.get() {
        Some(report) => {
            report(Error(reason));
            loop {
                thread::park();
            }
        }
        None => eprintln!("error: LLVM failed: {reason}"),
    });
}

/// Runs `task` on a thread of its own, so that a fatal error in LLVM, or a panic, fails only it.
pub fn isolate<T: Send + 'static>(task: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let (sender, receiver) = mpsc::channel();
    let run = move || {
        let fatal = sender.clone();
        let report: Report = Box::new(move |error| drop(fatal.send(Err(error))));
        REPORT.with(|cell| drop(cell.set(report)));
        let result = catch_unwind(AssertUnwindSafe(task));
        drop(sender.send(result.unwrap_or_else(|panic| Err(from_panic(&*panic)))));
    };
    (thread::Builder::new().stack_size(STACK_SIZE).spawn(run))
        .map_err(|error| Error(format!("cannot start a thread: {error}")))?;
    receiver.recv().expect("the thread sends a result")
}

fn from_panic(panic: &(dyn Any + Send)) -> Error {
    let message = (panic.downcast_ref::<String>().map(String::as_str))
        .or(panic.downcast_ref::<&str>().copied());
    Error(format!("internal error: {}", message.unwrap_or_default()))
}

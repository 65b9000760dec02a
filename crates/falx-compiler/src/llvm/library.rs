//! Opening the toolchain's LLVM, and surviving its fatal errors.

use std::any::Any;
use std::cell::OnceCell;
use std::ffi::c_char;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{OnceLock, mpsc};
use std::{fs, ptr, thread};

use libloading::Library;

use super::{Error, Result, c_text};

/// The major version whose C API `llvm-sys` describes.
const MAJOR: u32 = 22;

const OPTIONS: [*const c_char; 4] = [
    c"falx".as_ptr(),
    // LLVM 22's straight-line strength reduction gives two loads at `p + a + 4*sext(!c)` and
    // `p + b + 4*sext(c)` one base, which breaks `sort_unstable`. This skips the pass.
    c"-debug-counter=slsr-counter=2000000000".as_ptr(),
    // Lets a loop that calls one object be copied for each class, so that it dispatches once.
    c"-unswitch-threshold=200".as_ptr(),
    // The most instructions that a loop which asks to be unrolled may become.
    c"-pragma-unroll-threshold=1024".as_ptr(),
];

/// The stack of a thread that runs LLVM, whose passes recurse.
const STACK_SIZE: usize = 64 << 20;

static LIBRARY: OnceLock<Library> = OnceLock::new();

/// Opens the LLVM of the toolchain at `sysroot`. Later calls return what the first did.
pub fn load(sysroot: &Path) -> Result<()> {
    static LOADED: OnceLock<Result<()>> = OnceLock::new();
    LOADED.get_or_init(|| open(sysroot)).clone()
}

fn open(sysroot: &Path) -> Result<()> {
    let folder = sysroot.join("lib");
    let path = (fs::read_dir(&folder).into_iter().flatten().flatten())
        .find(|file| file.file_name().to_string_lossy().starts_with("libLLVM.so"))
        .ok_or_else(|| {
            let folder = folder.display();
            Error(format!("there is no libLLVM.so in {folder}"))
        })?
        .path();
    // SAFETY: this is the library that rustc itself loads.
    let library = unsafe { Library::new(&path) }.map_err(|error| Error(error.to_string()))?;
    LIBRARY.get_or_init(|| library);

    let mut major = 0;
    llvm!(LLVMGetVersion(&mut major, ptr::null_mut(), ptr::null_mut()));
    if major != MAJOR {
        return Err(Error(format!(
            "it has LLVM {major}, and this cargo-falx was written for LLVM {MAJOR}"
        )));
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
    let (options, count) = (OPTIONS, OPTIONS.len() as i32);
    llvm!(LLVMParseCommandLineOptions(
        count,
        options.as_ptr(),
        ptr::null()
    ));
    Ok(())
}

pub(super) fn symbol(name: &str) -> usize {
    let library = LIBRARY.get().expect("LLVM is loaded before it is called");
    // SAFETY: only the address is taken here.
    let symbol = unsafe { library.get::<*const ()>(name.as_bytes()) };
    symbol.expect("LLVM exports its C API").expose_provenance()
}

/// # Safety
/// `F` is the type of the function at `address`.
pub(super) unsafe fn function<F: Copy>(address: usize) -> F {
    // SAFETY: by the caller's promise.
    unsafe { std::mem::transmute_copy(&ptr::with_exposed_provenance::<()>(address)) }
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

//! Loads each kernel's PTX when it is first launched.

use std::ffi::{CStr, CString, c_void};
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use falx_image::image::{self, Ptx};
use falx_image::launch::PTX_ENTRY;
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

use super::driver::{Context, call, get};
use super::frames;
use super::sys::{self, CUfunction};
use crate::backend::cache::Cached;
use crate::backend::variants::{Fixed, Variants};
use crate::backend::{Code, Kernel, Occasion, Sizes};
use crate::error::error;
use crate::{ErrorKind, Result};

/// The registers that a block has, and the most that one thread can use.
const BLOCK_REGISTERS: usize = 64 << 10;
const THREAD_REGISTERS: usize = 255;

/// The sizes of block that a kernel without work-groups may get, the one to prefer last.
const BLOCK_SIZES: [usize; 3] = [64, 128, 256];

/// The most work-items that a thread is given, and the threads that a multiprocessor must still get.
const MOST_ROUNDS: usize = 4;
const LEAST_THREADS: usize = 8 << 10;

/// A loaded kernel.
pub(super) struct Function {
    pub handle: CUfunction,
    /// The size of block of which a multiprocessor holds the most threads.
    fullest_block: usize,
    multiprocessors: usize,
    /// As in [`Ptx`].
    pub strides: bool,
    /// Set once the driver has accepted a launch, and so has found the kernel the memory that it needs.
    pub has_launched: AtomicBool,
}

impl Function {
    /// The function behind code that [`Modules`] made.
    pub fn of(code: Code) -> &'static Self {
        // SAFETY: a call reaches only the back end that prepared its code, and `load` leaked this.
        unsafe { &*(code.handle as *const Self) }
    }

    /// The threads of a block. A small range gets small blocks, which reach more multiprocessors.
    pub fn block_for(&self, items: usize) -> usize {
        let each = (items / self.multiprocessors).max(BLOCK_SIZES[0]);
        self.fullest_block.min(1 << each.ilog2())
    }

    /// How many work-items each thread runs. The grid keeps enough blocks for several waves.
    pub fn rounds_for(&self, items: usize) -> usize {
        match self.strides {
            true => (items / (self.multiprocessors * LEAST_THREADS)).clamp(1, MOST_ROUNDS),
            false => 1,
        }
    }
}

/// The address of an image, and its limit on registers.
type Key = (usize, Option<usize>);

pub(super) struct Modules {
    id: String,
    context: Context,
    /// Modules are never unloaded.
    loaded: RwLock<FxHashMap<Key, Arc<Mutex<Variants<Code>>>>>,
    /// The most stack that has been set aside for each thread.
    stack: Mutex<usize>,
}

impl Modules {
    pub fn new(id: &str, context: Context) -> Self {
        Self {
            id: id.into(),
            context,
            loaded: RwLock::default(),
            stack: Mutex::default(),
        }
    }

    pub fn prepare(
        &self,
        kernel: &'static Kernel,
        sizes: &Sizes,
        occasion: Occasion<'_>,
    ) -> Result<Code> {
        // Groups of any size can be launched, because the driver is told what fits in one.
        let threads = sizes
            .groups
            .map_or(1, |groups| groups.items().next_power_of_two());
        let registers = Some(BLOCK_REGISTERS / threads).filter(|&each| each < THREAD_REGISTERS);
        let ptx = kernel.choose(("cuda", &self.id), occasion, image::Code::ptx)?;
        let ptx = ptx.expect("cuda's images are PTX");
        let mut values = Fixed::new();
        if let Occasion::Launch(inputs) = occasion {
            values.extend(ptx.holes.iter().map(|it| (it.input, inputs.get(it.input))));
        }
        let key = (ptr::from_ref(ptx).addr(), registers);
        let known = self.loaded.read().get(&key).cloned();
        let variants =
            known.unwrap_or_else(|| Arc::clone(self.loaded.write().entry(key).or_default()));
        let load = |fixed: &Fixed| self.load(kernel, ptx, fixed, registers);
        let code = variants.lock().choose(&values, Instant::now, load)?;
        if code.needs.recursion {
            let stack = sizes.stack.unwrap_or(Sizes::DEVICE_STACK);
            self.reserve_stack(stack.saturating_add(code.needs.stack))?;
        }
        Ok(code)
    }

    fn load(
        &self,
        kernel: &Kernel,
        ptx: &Ptx,
        fixed: &Fixed,
        registers: Option<usize>,
    ) -> Result<Code> {
        let value = |input| Some(fixed.iter().find(|it| it.0 == input)?.1);
        let text = ptx.filled(value);
        let compile = |text: &str| self.compile(text, registers, ptx.needs.recursion);
        let (function, needs) = match ptx.needs.recursion {
            true => frames::load(&text, ptx.needs, self.cached(&text, registers)?, compile)?,
            false => (compile(&text)?.0, ptx.needs),
        };
        if kernel.descriptor.is_grouped {
            // SAFETY: these take no pointer but the result's. A kernel has to ask for more than 48 KiB.
            unsafe {
                let most = get!(cuDeviceGetAttribute(
                    _,
                    sys::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
                    self.context.device
                ))?;
                call!(cuFuncSetAttribute(
                    function,
                    sys::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                    most
                ))?;
            }
        }
        Ok(Code {
            handle: Box::into_raw(Box::new(self.measure(function, ptx.strides)?)) as usize,
            needs,
        })
    }

    fn measure(&self, handle: CUfunction, strides: bool) -> Result<Function> {
        let mut best = (0, BLOCK_SIZES[0]);
        // SAFETY: these take no pointer but the result's.
        let multiprocessors = unsafe {
            for threads in BLOCK_SIZES {
                let blocks = get!(cuOccupancyMaxActiveBlocksPerMultiprocessor(
                    _,
                    handle,
                    threads as i32,
                    0
                ))?;
                best = best.max((blocks as usize * threads, threads));
            }
            get!(cuDeviceGetAttribute(
                _,
                sys::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                self.context.device
            ))?
        };
        Ok(Function {
            handle,
            fullest_block: best.1,
            multiprocessors: multiprocessors as usize,
            strides,
            has_launched: AtomicBool::new(false),
        })
    }

    /// The place on disk for what this driver says when it compiles `text` for this kind of GPU.
    fn cached(&self, text: &str, registers: Option<usize>) -> Result<Option<Cached>> {
        // SAFETY: these take no pointer but the result's.
        let versions = unsafe {
            let attribute = |which| get!(cuDeviceGetAttribute(_, which, self.context.device));
            [
                get!(cuDriverGetVersion(_))?,
                attribute(sys::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
                attribute(sys::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            ]
        };
        let settings = format!("{versions:?} {registers:?}");
        Ok(Cached::of("cuda", &[settings.as_bytes(), text.as_bytes()]))
    }

    /// Loads PTX, with a limit on each thread's registers. Also returns the driver's log, which
    /// describes each function if it `is_verbose`.
    fn compile(
        &self,
        text: &str,
        registers: Option<usize>,
        is_verbose: bool,
    ) -> Result<(CUfunction, String)> {
        let c_string = |text: &str| {
            CString::new(text).map_err(|_| {
                error!(
                    KernelNotSupported,
                    "its PTX is damaged; rebuild the program"
                )
            })
        };
        let (text, entry) = (c_string(text)?, c_string(PTX_ENTRY)?);
        let mut log = [0u8; 4096];
        // The driver says less about a function than its text does.
        let mut info = vec![0u8; log.len() + text.count_bytes() * usize::from(is_verbose)];
        let mut options = [
            sys::CU_JIT_INFO_LOG_BUFFER,
            sys::CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES,
            sys::CU_JIT_LOG_VERBOSE,
            sys::CU_JIT_ERROR_LOG_BUFFER,
            sys::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
            sys::CU_JIT_GENERATE_LINE_INFO,
            sys::CU_JIT_MAX_REGISTERS,
        ];
        let mut values = [
            info.as_mut_ptr().cast(),
            (info.len() - 1) as *mut c_void,
            ptr::without_provenance_mut(is_verbose.into()),
            log.as_mut_ptr().cast(),
            (log.len() - 1) as *mut c_void,
            // Lines cost no speed, and let Nsight and compute-sanitizer show the source.
            ptr::without_provenance_mut(1),
            registers.unwrap_or(0) as *mut c_void,
        ];
        self.context.bind()?;
        // SAFETY: the strings end in zero, and the logs have the room that is stated.
        let loaded = unsafe {
            get!(cuModuleLoadDataEx(
                _,
                text.as_ptr().cast(),
                options.len() as u32 - u32::from(registers.is_none()),
                options.as_mut_ptr(),
                values.as_mut_ptr()
            ))
            .and_then(|module| get!(cuModuleGetFunction(_, module, entry.as_ptr())))
        };
        let [log, info] = [&log[..], &info].map(|it| {
            let text = CStr::from_bytes_until_nul(it).unwrap_or_default();
            text.to_string_lossy().into_owned()
        });
        loaded.map(|function| (function, info)).map_err(|error| {
            error.reword(|reason| format!("its PTX did not load on {}: {reason}\n{log}", self.id))
        })
    }

    /// The driver sizes the stack by itself, except for recursion. Growing it waits for the device.
    fn reserve_stack(&self, bytes: usize) -> Result<()> {
        let mut reserved = self.stack.lock();
        if bytes <= *reserved {
            return Ok(());
        }
        self.context.bind()?;
        // SAFETY: these take no pointer but the result's.
        let raised = unsafe {
            get!(cuCtxGetLimit(_, sys::CU_LIMIT_STACK_SIZE))
                .and_then(|limit| call!(cuCtxSetLimit(sys::CU_LIMIT_STACK_SIZE, bytes.max(limit))))
        };
        raised.map_err(|error| {
            let kind = match error.kind() {
                ErrorKind::OutOfMemory => ErrorKind::OutOfMemory,
                _ => ErrorKind::LimitExceeded,
            };
            let id = &self.id;
            let message = format!(
                "{id} cannot give each of its threads {bytes} bytes of stack; \
                 ask for a smaller `StackSize` ({error})"
            );
            crate::Error::new(kind, message)
        })?;
        *reserved = bytes;
        Ok(())
    }
}

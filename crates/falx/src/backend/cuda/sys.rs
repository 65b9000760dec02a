//! The part of the CUDA driver's interface that falx calls, under NVIDIA's names.
//!
//! cudarc has all of it, but makes a whole program choose one CUDA version and one way of linking,
//! and falx must not make that choice for its users.

#![allow(
    non_snake_case,
    clippy::too_many_arguments,
    reason = "these are NVIDIA's"
)]

use std::ffi::{c_char, c_void};
use std::sync::LazyLock;

use libloading::Library;

pub const LIBRARY: &str = if cfg!(windows) {
    "nvcuda.dll"
} else {
    "libcuda.so.1"
};

pub static DRIVER: LazyLock<Option<Library>> = LazyLock::new(|| open().ok());

#[cfg(not(windows))]
fn open() -> Result<Library, libloading::Error> {
    // SAFETY: this runs the library's initializers, as any use of it must.
    unsafe { Library::new(LIBRARY) }
}

/// The driver puts its library in System32. The usual search would also try the current folder.
#[cfg(windows)]
fn open() -> Result<Library, libloading::Error> {
    use libloading::os::windows::{self, LOAD_LIBRARY_SEARCH_SYSTEM32};
    // SAFETY: this runs the library's initializers, as any use of it must.
    unsafe { windows::Library::load_with_flags(LIBRARY, LOAD_LIBRARY_SEARCH_SYSTEM32) }
        .map(Into::into)
}

pub type CUresult = u32;
pub type CUdevice = i32;
pub type CUdeviceptr = u64;
pub type CUcontext = *mut c_void;
pub type CUevent = *mut c_void;
pub type CUfunction = *mut c_void;
pub type CUgraph = *mut c_void;
pub type CUgraphExec = *mut c_void;
pub type CUmemoryPool = *mut c_void;
pub type CUmodule = *mut c_void;
pub type CUstream = *mut c_void;

pub const CUDA_SUCCESS: CUresult = 0;
pub const CUDA_ERROR_OUT_OF_MEMORY: CUresult = 2;
pub const CUDA_ERROR_NOT_INITIALIZED: CUresult = 3;
pub const CUDA_ERROR_STUB_LIBRARY: CUresult = 34;
pub const CUDA_ERROR_NO_DEVICE: CUresult = 100;
pub const CUDA_ERROR_NOT_FOUND: CUresult = 500;
pub const CUDA_ERROR_NOT_READY: CUresult = 600;
pub const CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED: CUresult = 704;

pub const CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: u32 = 16;
pub const CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT: u32 = 17;
pub const CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: u32 = 39;
pub const CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: u32 = 75;
pub const CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: u32 = 76;
pub const CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS: u32 = 89;
pub const CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: u32 = 97;
pub const CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: u32 = 115;
pub const CU_EVENT_DEFAULT: u32 = 0;
pub const CU_EVENT_DISABLE_TIMING: u32 = 2;
pub const CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: u32 = 8;
pub const CU_JIT_MAX_REGISTERS: u32 = 0;
pub const CU_JIT_INFO_LOG_BUFFER: u32 = 3;
pub const CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES: u32 = 4;
pub const CU_JIT_ERROR_LOG_BUFFER: u32 = 5;
pub const CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES: u32 = 6;
pub const CU_JIT_LOG_VERBOSE: u32 = 12;
pub const CU_JIT_GENERATE_LINE_INFO: u32 = 13;
pub const CU_LIMIT_STACK_SIZE: u32 = 0;
pub const CU_MEM_ACCESS_FLAGS_PROT_READWRITE: u32 = 3;
pub const CU_MEM_ALLOCATION_TYPE_PINNED: u32 = 1;
pub const CU_MEM_ATTACH_GLOBAL: u32 = 1;
pub const CU_MEM_LOCATION_TYPE_DEVICE: u32 = 1;
pub const CU_MEMHOSTALLOC_PORTABLE: u32 = 1;
pub const CU_MEMHOSTALLOC_DEVICEMAP: u32 = 2;
pub const CU_MEMHOSTREGISTER_PORTABLE: u32 = 1;
pub const CU_MEMORYTYPE_UNIFIED: u32 = 4;
pub const CU_MEMPOOL_ATTR_RELEASE_THRESHOLD: u32 = 4;
pub const CU_STREAM_CAPTURE_MODE_THREAD_LOCAL: u32 = 1;
pub const CU_STREAM_NON_BLOCKING: u32 = 1;

/// `CUmemPoolProps`
#[derive(Default)]
#[repr(C)]
pub struct PoolProperties {
    pub allocation_type: u32,
    pub handle_types: u32,
    pub location_type: u32,
    pub location: CUdevice,
    pub unused: [usize; 9],
}

/// `CUmemAccessDesc`
#[repr(C)]
pub struct AccessDescription {
    pub location_type: u32,
    pub location: CUdevice,
    pub flags: u32,
}

/// The fields of `CUDA_MEMCPY3D` for its source, or those for its destination.
#[derive(Default)]
#[repr(C)]
pub struct CopySide {
    pub origin_and_level: [usize; 4],
    pub memory_type: u32,
    pub host: usize,
    pub device: CUdeviceptr,
    pub array_and_reserved: [usize; 2],
    pub pitch: usize,
    pub height: usize,
}

/// `CUDA_MEMCPY3D`
#[repr(C)]
pub struct Copy3D {
    pub from: CopySide,
    pub to: CopySide,
    pub bytes: usize,
    pub rows: usize,
    pub planes: usize,
}

const _: () = assert!(size_of::<PoolProperties>() == 88 && size_of::<Copy3D>() == 200);

/// Any function of the driver. With one type, the code that finds them is compiled once.
type Untyped = unsafe extern "system" fn();

fn find(name: &str) -> Option<Untyped> {
    // SAFETY: the caller gives it its type, and the library is never closed.
    let function = unsafe { DRIVER.as_ref()?.get(name.as_bytes()) };
    function.ok().map(|it| *it)
}

/// Each is looked up on its first call. One that the driver lacks is `CUDA_ERROR_NOT_FOUND`.
macro_rules! functions {
    ($($name:ident($($parameter:ident: $Type:ty),*);)+) => {$(
        /// # Safety
        /// As the driver's documentation says.
        #[inline]
        pub unsafe fn $name($($parameter: $Type),*) -> CUresult {
            type Typed = unsafe extern "system" fn($($Type),*) -> CUresult;
            static FUNCTION: LazyLock<Option<Untyped>> = LazyLock::new(|| find(stringify!($name)));
            match *FUNCTION {
                // SAFETY: this is the function's type, and the rest is the caller's promise.
                Some(it) => unsafe { std::mem::transmute::<Untyped, Typed>(it)($($parameter),*) },
                None => CUDA_ERROR_NOT_FOUND,
            }
        }
    )+};
}

functions! {
    cuInit(flags: u32);
    cuDriverGetVersion(version: *mut i32);
    cuGetErrorName(error: CUresult, name: *mut *const c_char);
    cuGetErrorString(error: CUresult, text: *mut *const c_char);

    cuDeviceGetCount(count: *mut i32);
    cuDeviceGet(device: *mut CUdevice, index: i32);
    cuDeviceGetName(name: *mut c_char, len: i32, device: CUdevice);
    cuDeviceGetUuid_v2(uuid: *mut [u8; 16], device: CUdevice);
    cuDeviceGetAttribute(value: *mut i32, attribute: u32, device: CUdevice);
    cuDeviceTotalMem_v2(bytes: *mut usize, device: CUdevice);
    cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
    cuDeviceCanAccessPeer(can: *mut i32, device: CUdevice, peer: CUdevice);
    cuCtxEnablePeerAccess(peer: CUcontext, flags: u32);
    cuCtxGetCurrent(context: *mut CUcontext);
    cuCtxSetCurrent(context: CUcontext);
    cuCtxGetLimit(value: *mut usize, limit: u32);
    cuCtxSetLimit(limit: u32, value: usize);

    cuModuleLoadDataEx(module: *mut CUmodule, image: *const c_void, count: u32, options: *mut u32, values: *mut *mut c_void);
    cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
    cuFuncSetAttribute(function: CUfunction, attribute: u32, value: i32);
    cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks: *mut i32, function: CUfunction, threads: i32, shared_bytes: usize);
    cuLaunchKernel(function: CUfunction, width: u32, height: u32, depth: u32, x: u32, y: u32, z: u32,
        shared_bytes: u32, stream: CUstream, parameters: *mut *mut c_void, extra: *mut *mut c_void);

    cuStreamCreate(stream: *mut CUstream, flags: u32);
    cuStreamQuery(stream: CUstream);
    cuStreamSynchronize(stream: CUstream);
    cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: u32);
    cuEventCreate(event: *mut CUevent, flags: u32);
    cuEventRecord(event: CUevent, stream: CUstream);
    cuEventQuery(event: CUevent);
    cuEventElapsedTime(milliseconds: *mut f32, start: CUevent, end: CUevent);

    cuStreamBeginCapture_v2(stream: CUstream, mode: u32);
    cuStreamEndCapture(stream: CUstream, graph: *mut CUgraph);
    cuGraphInstantiateWithFlags(executable: *mut CUgraphExec, graph: CUgraph, flags: u64);
    cuGraphLaunch(executable: CUgraphExec, stream: CUstream);
    cuGraphDestroy(graph: CUgraph);
    cuGraphExecDestroy(executable: CUgraphExec);

    cuMemGetInfo_v2(free: *mut usize, total: *mut usize);
    cuMemPoolCreate(pool: *mut CUmemoryPool, properties: *const PoolProperties);
    cuMemPoolSetAttribute(pool: CUmemoryPool, attribute: u32, value: *mut c_void);
    cuMemPoolSetAccess(pool: CUmemoryPool, descriptions: *const AccessDescription, count: usize);
    cuMemPoolTrimTo(pool: CUmemoryPool, kept: usize);
    cuMemAllocFromPoolAsync(address: *mut CUdeviceptr, size: usize, pool: CUmemoryPool, stream: CUstream);
    cuMemFreeAsync(address: CUdeviceptr, stream: CUstream);
    cuMemAlloc_v2(address: *mut CUdeviceptr, size: usize);
    cuMemAllocManaged(address: *mut CUdeviceptr, size: usize, flags: u32);
    cuMemFree_v2(address: CUdeviceptr);
    cuMemHostAlloc(address: *mut *mut c_void, size: usize, flags: u32);
    cuMemFreeHost(address: *mut c_void);
    cuMemHostRegister_v2(address: *mut c_void, size: usize, flags: u32);
    cuMemHostUnregister(address: *mut c_void);

    cuMemcpyAsync(to: CUdeviceptr, from: CUdeviceptr, size: usize, stream: CUstream);
    cuMemcpyDtoHAsync_v2(to: *mut c_void, from: CUdeviceptr, size: usize, stream: CUstream);
    cuMemcpy3DAsync_v2(copy: *const Copy3D, stream: CUstream);
    cuMemsetD8Async(to: CUdeviceptr, value: u8, count: usize, stream: CUstream);
    cuMemsetD16Async(to: CUdeviceptr, value: u16, count: usize, stream: CUstream);
    cuMemsetD32Async(to: CUdeviceptr, value: u32, count: usize, stream: CUstream);
    cuMemPrefetchAsync(address: CUdeviceptr, size: usize, device: CUdevice, stream: CUstream);
}

//! A C interface to falx's pointer mappers. Its header is `include/falx.h`.
//!
//! C sees a virtual pointer as a `void *`, which it may cast, compare and do arithmetic on, but not
//! dereference. A program with kernels makes one `staticlib` or `cdylib` of those and this crate, so
//! that both see the same mappers: `examples/kernels.rs` is one.

mod status;

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::{ptr, slice};

use falx::{Buffer, DeviceCopy, LegacyMapper, PointerMapper, Queue, VirtualPtr};

pub use status::{Failure, Status, falx_last_error, guard};

/// Either kind of mapper. Any thread may use it.
#[derive(Debug)]
pub struct Mapper {
    /// `None` for the legacy mapper.
    managed: Option<PointerMapper>,
}

/// Evaluates `$call` with `$it` as whichever mapper `$mapper` is.
macro_rules! either {
    ($mapper:expr, |$it:ident| $call:expr) => {
        match (&Mapper::from_c($mapper)?.managed, LegacyMapper::global()) {
            (Some($it), _) => $call,
            (None, $it) => $call,
        }
    };
}

impl Mapper {
    /// The mapper that C passed, or a failure if that was null.
    pub fn from_c(mapper: Option<&Self>) -> Result<&Self, Failure> {
        mapper.ok_or_else(|| Failure::null("mapper"))
    }

    /// The managed mapper, for kernels that follow pointers, unless this is the legacy one.
    pub fn managed(&self) -> Option<&PointerMapper> {
        self.managed.as_ref()
    }

    /// The `len` elements at a virtual pointer that C passed.
    pub fn slice<T: DeviceCopy>(&self, start: *const T, len: usize) -> Result<Buffer<T>, Failure> {
        Ok(either!(Some(self), |it| it.slice(pointer_from_c(start), len)?))
    }
}

/// A virtual pointer that C passed.
pub fn pointer_from_c<T>(pointer: *const T) -> VirtualPtr<T> {
    VirtualPtr::from_addr(pointer.addr() as u64)
}

/// The queue that copies and fills use, on the device that `FALX_DEVICE` names or else the best.
pub fn queue() -> falx::Result<&'static Queue> {
    static QUEUE: OnceLock<falx::Result<Queue>> = OnceLock::new();
    QUEUE.get_or_init(Queue::new).as_ref().map_err(Clone::clone)
}

fn bytes_at(pointer: *const c_void) -> VirtualPtr<u8> {
    pointer_from_c(pointer.cast())
}

/// Sets a result, having first checked that there is somewhere to put it.
fn answer<T>(out: *mut T, value: impl FnOnce() -> Result<T, Failure>) -> Status {
    guard(|| {
        let out = ptr::NonNull::new(out).ok_or_else(|| Failure::null("out"))?;
        // SAFETY: each caller is promised that `out` is null or can be written.
        unsafe { out.write(value()?) };
        Ok(())
    })
}

/// The start of `bytes` bytes of the host's, in a form that a slice can have.
fn host_bytes(start: *const c_void, bytes: usize, name: &str) -> Result<*mut u8, Failure> {
    match bytes {
        0 => Ok(ptr::dangling_mut()),
        _ if start.is_null() => Err(Failure::null(name)),
        _ if isize::try_from(bytes).is_err() => Err(Failure::too_long(bytes)),
        _ => Ok(start.cast_mut().cast()),
    }
}

/// Makes a managed mapper whose first address is `base`, a multiple of 16 such as 4096.
///
/// # Safety
/// `out` is null or can be written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn falx_mapper_new(base: usize, out: *mut *mut Mapper) -> Status {
    answer(out, || {
        let managed = Some(PointerMapper::with_base(base as u64)?);
        Ok(Box::into_raw(Box::new(Mapper { managed })))
    })
}

/// Frees a mapper from `falx_mapper_new`, with its blocks. Null and the legacy mapper are ignored.
///
/// # Safety
/// A managed mapper is not used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn falx_mapper_delete(mapper: *mut Mapper) -> Status {
    guard(|| {
        if !mapper.is_null() && !ptr::eq(mapper, falx_legacy_mapper()) {
            // SAFETY: any other mapper is a box that `falx_mapper_new` gave away.
            drop(unsafe { Box::from_raw(mapper) });
        }
        Ok(())
    })
}

/// The process's legacy mapper, whose pointers hold a 16-bit id and a 48-bit offset.
#[unsafe(no_mangle)]
pub extern "C" fn falx_legacy_mapper() -> *const Mapper {
    static LEGACY: Mapper = Mapper { managed: None };
    &LEGACY
}

/// Makes a block of zeros. A size of zero gives null.
///
/// # Safety
/// `out` is null or can be written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn falx_malloc(
    mapper: Option<&Mapper>,
    bytes: usize,
    out: *mut *mut c_void,
) -> Status {
    answer(out, || {
        let block = either!(mapper, |it| it.malloc(bytes)?);
        Ok(ptr::without_provenance_mut(block.addr() as usize))
    })
}

/// Frees the block that `pointer` is in, unless it is null.
#[unsafe(no_mangle)]
pub extern "C" fn falx_free(mapper: Option<&Mapper>, pointer: *const c_void) -> Status {
    guard(|| Ok(either!(mapper, |it| it.free(bytes_at(pointer)))?))
}

/// Gives the bytes from the start of the pointer's block to the pointer.
///
/// # Safety
/// `out` is null or can be written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn falx_offset(
    mapper: Option<&Mapper>,
    pointer: *const c_void,
    out: *mut usize,
) -> Status {
    answer(out, || {
        Ok(either!(mapper, |it| it.offset(bytes_at(pointer)))?)
    })
}

/// Gives the number of live blocks.
///
/// # Safety
/// `out` is null or can be written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn falx_count(mapper: Option<&Mapper>, out: *mut usize) -> Status {
    answer(out, || Ok(either!(mapper, |it| it.count())))
}

/// Frees every block.
#[unsafe(no_mangle)]
pub extern "C" fn falx_clear(mapper: Option<&Mapper>) -> Status {
    guard(|| {
        either!(mapper, |it| it.clear());
        Ok(())
    })
}

/// Starts a copy between two virtual pointers. Whatever later uses the bytes waits for it.
#[unsafe(no_mangle)]
pub extern "C" fn falx_memcpy(
    mapper: Option<&Mapper>,
    to: *mut c_void,
    from: *const c_void,
    bytes: usize,
) -> Status {
    guard(|| {
        let (to, from) = (bytes_at(to), bytes_at(from));
        either!(mapper, |it| it.memcpy(queue()?, to, from, bytes))?;
        Ok(())
    })
}

/// Starts setting bytes to the low 8 bits of `value`. Whatever later uses them waits for it.
#[unsafe(no_mangle)]
pub extern "C" fn falx_memset(
    mapper: Option<&Mapper>,
    to: *mut c_void,
    value: c_int,
    bytes: usize,
) -> Status {
    guard(|| {
        let (to, value) = (bytes_at(to), value as u8);
        either!(mapper, |it| it.memset(queue()?, to, value, bytes))?;
        Ok(())
    })
}

/// Copies from the host to the virtual pointer `to`.
///
/// # Safety
/// `from` is null or has that many bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn falx_memcpy_from_host(
    mapper: Option<&Mapper>,
    to: *mut c_void,
    from: *const c_void,
    bytes: usize,
) -> Status {
    guard(|| {
        // SAFETY: the caller vouches for the bytes.
        let from = unsafe { slice::from_raw_parts(host_bytes(from, bytes, "from")?, bytes) };
        Ok(either!(mapper, |it| it.memcpy_from_host(bytes_at(to), from))?)
    })
}

/// Waits for the kernels that write the bytes at the virtual pointer `from`, and copies them to the
/// host. It reports the failure of such a kernel.
///
/// # Safety
/// `to` is null or has room for that many bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn falx_memcpy_to_host(
    mapper: Option<&Mapper>,
    to: *mut c_void,
    from: *const c_void,
    bytes: usize,
) -> Status {
    guard(|| {
        let to = host_bytes(to, bytes, "to")?;
        let from = Mapper::from_c(mapper)?.slice(from.cast::<u8>(), bytes)?;
        // SAFETY: the caller vouches for the room, which may be uninitialized.
        unsafe { to.copy_from_nonoverlapping(from.host_read()?.as_ptr(), bytes) };
        Ok(())
    })
}

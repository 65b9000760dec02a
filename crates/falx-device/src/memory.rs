//! Intrinsics that tell the compiler what an accessor promises about its memory.
//!
//! Each returns its argument. An entry calls one for each accessor, outside its loop over
//! work-items, and makes every view from the result.
//!
//! On a device with memory of its own, `start` is aligned to [`device_alignment`] of `element_size`.

/// The alignment of any element in device memory, where buffers start on a 256-byte boundary.
#[inline]
pub const fn device_alignment(element_size: usize) -> usize {
    1 << (element_size | 16).trailing_zeros()
}

/// Nothing writes this memory while the kernel runs.
#[inline(never)]
pub fn read_only(start: *mut u8, element_size: usize) -> *mut u8 {
    let _ = element_size;
    start
}

/// No other accessor of the launch overlaps this memory, and no two work-items share a byte of it.
#[inline(never)]
pub fn exclusive(start: *mut u8, element_size: usize) -> *mut u8 {
    let _ = element_size;
    start
}

/// Work-items may race on this memory, also through other accessors that are marked `shared`.
#[inline(never)]
pub fn shared(start: *mut u8, element_size: usize) -> *mut u8 {
    let _ = element_size;
    start
}

/// This is in the work-group's local memory, and aligned to 16 bytes on every device. Work-items may
/// race on it, as on [`shared`] memory.
#[inline(never)]
pub fn local(start: *mut u8, element_size: usize) -> *mut u8 {
    let _ = element_size;
    start
}

/// Work-items use this memory only through atomic operations, which must all stay atomic.
#[inline(never)]
pub fn atomic(start: *mut u8, element_size: usize) -> *mut u8 {
    let _ = element_size;
    start
}

/// The atomic operations on this very address need only be atomic and ordered within the work-group.
/// The shared passes turn this into their scope.
#[inline(never)]
pub fn in_group(element: *mut u8) -> *mut u8 {
    element
}

/// The pointer for an address on the device. In a mirrored kernel, the compiler takes any other pointer
/// that is made from a number for one of the host's.
#[inline(always)]
pub const fn on_device<T>(address: usize) -> *mut T {
    address as *mut T
}

/// The pointer for the host's address of a value that the kernel only reads. In a mirrored kernel, the
/// compiler takes all that it leads to for read-only, unless the kernel could lock some of it.
#[inline(always)]
pub const fn frozen<T>(address: usize) -> *const T {
    address as *const T
}

/// The pointer for the host's address of what the kernel may change, though it was found through
/// [`frozen`].
#[inline(always)]
pub const fn thawed<T>(address: usize) -> *mut T {
    address as *mut T
}

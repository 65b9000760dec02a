//! Puts copies and fills on a stream. The driver tells host from device by the address.

use super::driver::{Context, Stream, call};
use super::sys::{CU_MEMORYTYPE_UNIFIED, Copy3D, CopySide};
use crate::Result;
use crate::backend::{Block, Fill, Transfer};

/// # Safety
/// The blocks are valid, and free of conflicts, until the stream has done this.
pub(super) unsafe fn copy(Transfer { from, to, .. }: &Transfer, stream: Stream) -> Result<()> {
    let (source, target) = (from.address as u64, to.address as u64);
    let [planes, rows, bytes] = to.size;
    if planes == 1 && rows == 1 {
        // SAFETY: the caller vouches for the blocks.
        return unsafe { call!(cuMemcpyAsync(target, source, bytes, stream.0)) };
    }
    let [from, to] = [from, to].map(|block| CopySide {
        memory_type: CU_MEMORYTYPE_UNIFIED,
        device: block.address as u64,
        pitch: block.pitch[1],
        height: block.pitch[0] / block.pitch[1],
        ..CopySide::default()
    });
    let description = Copy3D {
        from,
        to,
        bytes,
        rows,
        planes,
    };
    // SAFETY: as above.
    unsafe { call!(cuMemcpy3DAsync_v2(&description, stream.0)) }
}

/// Whether the driver can repeat the pattern by itself. Any other is first copied from pageable
/// memory, which may wait for the stream.
pub(super) fn is_memset(fill: &Fill) -> bool {
    matches!(fill.pattern.len(), 1 | 2 | 4)
}

/// Sets the first row, or its first element, and doubles that along each axis in turn.
///
/// # Safety
/// As [`copy`], and `fill` lives as long.
pub(super) unsafe fn fill(Fill { to, pattern }: &Fill, stream: Stream) -> Result<()> {
    let (start, count) = (to.address as u64, to.size[2] / pattern.len());
    let mut done = Block {
        size: [1, 1, to.size[2]],
        ..*to
    };
    // SAFETY: all of this stays within the block. Elements are aligned to these patterns.
    unsafe {
        match pattern[..] {
            [a] => call!(cuMemsetD8Async(start, a, count, stream.0)),
            [a, b] => call!(cuMemsetD16Async(
                start,
                u16::from_ne_bytes([a, b]),
                count,
                stream.0
            )),
            [a, b, c, d] => call!(cuMemsetD32Async(
                start,
                u32::from_ne_bytes([a, b, c, d]),
                count,
                stream.0
            )),
            _ => {
                done.size[2] = pattern.len();
                call!(cuMemcpyAsync(
                    start,
                    pattern.as_ptr() as u64,
                    pattern.len(),
                    stream.0
                ))
            }
        }?;
    }
    for (axis, step) in [(2, 1), (1, to.pitch[1]), (0, to.pitch[0])] {
        while done.size[axis] < to.size[axis] {
            let mut from = done;
            from.size[axis] = done.size[axis].min(to.size[axis] - done.size[axis]);
            let address = to.address + done.size[axis] * step;
            let to = Block { address, ..from };
            // SAFETY: both halves are within the block.
            unsafe { copy(&Transfer::new(from, to), stream) }?;
            done.size[axis] += from.size[axis];
        }
    }
    Ok(())
}

/// # Safety
/// The bytes are the device's, and nothing else uses them until the stream has done this.
pub(super) unsafe fn zero(address: usize, size: usize, stream: Stream) -> Result<()> {
    // SAFETY: the caller vouches for the bytes.
    unsafe { call!(cuMemsetD8Async(address as u64, 0, size, stream.0)) }
}

pub(super) fn prefetch(context: Context, address: usize, size: usize, stream: Stream) {
    // SAFETY: the driver refuses memory that is not managed, which for a hint is no failure.
    _ = unsafe {
        call!(cuMemPrefetchAsync(
            address as u64,
            size,
            context.device,
            stream.0
        ))
    };
}

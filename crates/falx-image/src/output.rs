//! The buffer that kernels print into.
//!
//! It starts with a [`Count`], which the runtime zeroes before a launch.
//! Pieces follow, each a [`Piece`] and its bytes, padded to [`ALIGN`]. The first piece that does not
//! fit is left as a header alone, if that fits.

use std::collections::BTreeMap;
use std::ptr::null_mut;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::message;

/// The alignment of the buffer and of each piece.
pub const ALIGN: usize = 8;
/// The size of the count at the start.
pub const COUNT_SIZE: usize = size_of::<Count>();
/// The most bytes of a buffer that are used. A [`Count`] can hold twice as many.
pub const MAX_SIZE: usize = ALIGN << 31;

/// How much room has been asked for, in units of [`ALIGN`]. Some GPUs have no atomics for a wider number.
#[repr(C)]
#[derive(Debug, Default)]
pub struct Count {
    /// By the pieces that came before the buffer was seen to be full.
    taken: AtomicU32,
    /// By the rest. It stops at its largest value.
    missed: AtomicU32,
}

impl Count {
    /// Where a piece of `size` bytes starts in a buffer of `total` bytes, unless that is full. It may still not fit.
    #[inline]
    pub fn take(&self, size: usize, total: usize) -> Option<usize> {
        let units = (size / ALIGN) as u32;
        let start = |taken| COUNT_SIZE + taken as usize * ALIGN;
        // Each running thread adds at most one piece to a full buffer, so the count cannot wrap.
        if start(self.taken.load(Relaxed)) < total {
            return Some(start(self.taken.fetch_add(units, Relaxed)));
        }
        if self.missed.fetch_add(units, Relaxed) > u32::MAX - units {
            self.missed.store(u32::MAX, Relaxed);
        }
        None
    }
}

/// The size of a buffer that holds all that was printed, by the bytes of its [`Count`].
pub fn size_wanted(count: [u8; COUNT_SIZE]) -> usize {
    let [taken, missed] = bytemuck::cast::<_, [u32; 2]>(count);
    COUNT_SIZE + (taken as usize + missed as usize) * ALIGN
}

/// Where the buffer is.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Output {
    /// The start.
    pub base: *mut u8,
    /// The size in bytes, count included.
    pub size: usize,
}

impl Output {
    /// For a kernel that does not print.
    pub const NONE: Self = Self {
        base: null_mut(),
        size: 0,
    };
}

/// Where a kernel's text goes.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sink {
    /// The failure record.
    Panic,
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

/// The header of a part of one work-item's [`message`].
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Piece {
    /// The work-item's row-major index.
    pub item: u64,
    /// A [`Sink`].
    pub sink: u32,
    /// How many bytes follow.
    pub len: u32,
}

impl Piece {
    /// The most bytes that follow one header.
    pub const LONGEST: usize = 4096;
}

/// What one launch printed, work-item by work-item.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Printed {
    /// For standard output.
    pub stdout: String,
    /// For standard error.
    pub stderr: String,
    /// If the buffer was too small, a size that is enough. Unfinished lines are then left out.
    pub size_needed: Option<u64>,
}

impl Printed {
    /// Decodes the buffer, or as much of its start as the count says was used.
    pub fn decode(buffer: &[u8]) -> Self {
        let Some((count, rest)) = buffer.split_first_chunk::<COUNT_SIZE>() else {
            return Self::default();
        };
        let wanted = size_wanted(*count);
        let mut printed = Self {
            size_needed: (wanted > buffer.len()).then_some(wanted as u64),
            ..Self::default()
        };
        let mut rest = &rest[..rest.len().min(wanted - COUNT_SIZE)];
        let mut messages: BTreeMap<(u32, u64), Vec<u8>> = BTreeMap::new();
        while let Some((header, body)) = rest.split_first_chunk::<{ size_of::<Piece>() }>() {
            // SAFETY: any bytes are a valid `Piece`.
            let piece: Piece = unsafe { std::mem::transmute(*header) };
            let len = piece.len as usize;
            let Some((bytes, next)) = body.split_at_checked(len.next_multiple_of(ALIGN)) else {
                break;
            };
            let message = messages.entry((piece.sink, piece.item)).or_default();
            message.extend(&bytes[..len]);
            rest = next;
        }
        for ((sink, _), encoded) in messages {
            let mut text = message::render(&encoded, &[]);
            if printed.size_needed.is_some() {
                text.truncate(text.rfind('\n').map_or(0, |newline| newline + 1));
            }
            if sink == Sink::Stdout as u32 {
                printed.stdout += &text;
            } else {
                printed.stderr += &text;
            }
        }
        printed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_buffer_stays_full_however_much_is_printed() {
        let (count, total) = (Count::default(), COUNT_SIZE + 64);
        let wanted = || {
            size_wanted(bytemuck::cast(
                [&count.taken, &count.missed].map(|it| it.load(Relaxed)),
            ))
        };
        assert_eq!(
            [48; 3].map(|it| count.take(it, total)),
            [Some(8), Some(56), None]
        );
        assert_eq!(wanted(), COUNT_SIZE + 3 * 48);
        assert!((0..100).all(|_| count.take(1 << 30, total).is_none()));
        assert!(wanted() > MAX_SIZE);
    }
}

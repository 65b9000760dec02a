//! Panic messages and printing.
//!
//! Everything goes through [`write()`]. Where it can, the compiler replaces a call of that with
//! calls of [`plain`] and [`value`], and the host formats the values.

use std::fmt::{self, Arguments, Formatter};

use falx_image::message::{NO_PRECISION, Style};
use falx_image::output::{ALIGN, Count, Piece, Sink};
use falx_image::{float, message};

use crate::intrinsics::{item_index, launch};
use crate::{fail, hooks};

struct Writer(Sink);

impl fmt::Write for Writer {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        plain(self.0, text);
        Ok(())
    }

    /// The default can panic, and would bring in the code that formats its message.
    fn write_char(&mut self, letter: char) -> fmt::Result {
        if letter.is_ascii() {
            let bytes = [letter as u8];
            // SAFETY: that one byte is its UTF-8.
            plain(self.0, unsafe { str::from_utf8_unchecked(&bytes) });
        } else {
            value(
                self.0,
                Style::CharDisplay as u8,
                NO_PRECISION,
                letter.into(),
            );
        }
        Ok(())
    }
}

/// Formats on the device.
#[cold]
#[inline(never)]
pub fn write(sink: Sink, arguments: Arguments<'_>) {
    // Only a formatter that breaks its contract fails, and what it wrote until then is kept.
    let _ = fmt::write(&mut Writer(sink), arguments);
}

/// Stands in for every formatter of floats, in a kernel whose formatters all end in a [`Sink`].
#[cold]
#[inline(never)]
pub fn float(bits: u64, style: u8, formatter: &mut Formatter<'_>) -> fmt::Result {
    let (mut bytes, mut len) = ([0; float::MAX_SIZE], 0);
    float::encode(bits, style, formatter, |byte| {
        // SAFETY: no float has more bytes than the array.
        unsafe { *bytes.get_unchecked_mut(len) = byte };
        len += 1;
    });
    // SAFETY: the bytes are not UTF-8, but nothing decodes them. The compiler calls this only if the
    // formatter leads to `Writer`, through nothing but std's search for newlines.
    formatter.write_str(unsafe { str::from_utf8_unchecked(bytes.get_unchecked(..len)) })
}

/// Stands in for [`Formatter::pad`], in a kernel that asks for no width or precision.
#[cold]
#[inline(never)]
pub fn unpadded_text(formatter: &mut Formatter<'_>, text: &str) -> fmt::Result {
    if formatter.width().or(formatter.precision()).is_some() {
        hooks::abort();
    }
    formatter.write_str(text)
}

/// Stands in for [`Formatter::pad_integral`], in a kernel that asks for no width.
#[cold]
#[inline(never)]
pub fn unpadded_number(
    formatter: &mut Formatter<'_>,
    is_nonnegative: bool,
    prefix: &str,
    digits: &str,
) -> fmt::Result {
    if formatter.width().is_some() {
        hooks::abort();
    }
    if !is_nonnegative || formatter.sign_plus() {
        formatter.write_str(if is_nonnegative { "+" } else { "-" })?;
    }
    if formatter.alternate() {
        formatter.write_str(prefix)?;
    }
    formatter.write_str(digits)
}

/// Writes a message that has no placeholders.
#[inline(never)]
pub fn literal(sink: Sink, arguments: Arguments<'_>) {
    plain(sink, arguments.as_str().unwrap_or_default());
}

/// Writes text.
#[inline(never)]
pub fn plain(sink: Sink, text: &str) {
    match sink {
        Sink::Panic => to_record(text.as_bytes()),
        Sink::Stdout | Sink::Stderr => to_output(sink, text.as_bytes()),
    }
}

/// Writes a value for the host to format, in a [`message::Style`].
#[inline(never)]
pub fn value(sink: Sink, style: u8, precision: u8, bits: u64) {
    match sink {
        Sink::Panic => value_to_record(style, precision, bits),
        Sink::Stdout | Sink::Stderr => to_output(sink, &message::value(style, precision, bits)),
    }
}

/// Adds to the failure record's text.
#[cold]
#[inline(never)]
pub fn to_record(bytes: &[u8]) {
    let record = fail::record();
    let start = record.text_len as usize;
    record.text_len += bytes.len() as u64;
    let room = record.text.get_mut(start..).unwrap_or_default();
    room.iter_mut()
        .zip(bytes)
        .for_each(|(to, from)| *to = *from);
}

/// Adds a value to the record without putting it on the stack first.
#[cold]
#[inline(never)]
pub fn value_to_record(style: u8, precision: u8, bits: u64) {
    let record = fail::record();
    let start = record.text_len as usize;
    record.text_len += message::VALUE_SIZE as u64;
    let room = record.text.get_mut(start..).unwrap_or_default();
    match room.first_chunk_mut() {
        Some(room) => *room = message::value(style, precision, bits),
        None => room.fill(message::ESCAPE),
    }
}

/// Adds to the print buffer.
#[cold]
#[inline(never)]
pub fn to_output(sink: Sink, mut rest: &[u8]) {
    let output = launch().output;
    // SAFETY: the buffer starts with the count, which is only used atomically during the launch.
    let count: &Count = unsafe { &*output.base.cast() };
    // `chunks` can panic, and would bring in the code that formats its message.
    while !rest.is_empty() {
        let bytes;
        (bytes, rest) = rest.split_at_checked(Piece::LONGEST).unwrap_or((rest, &[]));
        let size = size_of::<Piece>() + bytes.len().next_multiple_of(ALIGN);
        let Some(start) = count.take(size, output.size) else {
            continue;
        };
        let room = output.size.saturating_sub(start);
        let header = Piece {
            item: item_index(),
            sink: sink as u32,
            len: bytes.len() as u32,
        };
        // SAFETY: this work-item has been given `size` bytes at `start`, of which `room` exist.
        unsafe {
            if room >= size_of::<Piece>() {
                output.base.add(start).cast::<Piece>().write(header);
            }
            if room >= size {
                let body = output.base.add(start + size_of::<Piece>());
                body.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            }
        }
    }
}

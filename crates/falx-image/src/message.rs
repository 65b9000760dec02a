//! Text with numbers left unformatted, so that kernels need not carry `core::fmt`.
//!
//! A message is UTF-8 in which [`ESCAPE`] starts a value of [`VALUE_SIZE`] bytes: the escape, a
//! [`Style`], a precision, and 64 bits, little-endian.

use std::fmt::{Debug, Display};

/// Starts a value. UTF-8 never holds this byte.
pub const ESCAPE: u8 = 0xff;
/// The encoded size of a value.
pub const VALUE_SIZE: usize = 11;
/// The precision of a value that has none.
pub const NO_PRECISION: u8 = u8::MAX;

/// The type of a value, and the trait that formats it.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Style {
    Unsigned,
    Signed,
    LowerHex,
    Bool,
    CharDisplay,
    CharDebug,
    F32Display,
    F32Debug,
    F64Display,
    F64Debug,
}

impl Style {
    const ALL: [Self; 10] = [
        Self::Unsigned,
        Self::Signed,
        Self::LowerHex,
        Self::Bool,
        Self::CharDisplay,
        Self::CharDebug,
        Self::F32Display,
        Self::F32Debug,
        Self::F64Display,
        Self::F64Debug,
    ];

    fn render(self, bits: u64, precision: u8) -> String {
        let character = char::from_u32(bits as u32).unwrap_or_default();
        match self {
            Self::Unsigned => bits.to_string(),
            Self::Signed => (bits as i64).to_string(),
            Self::LowerHex => format!("{bits:x}"),
            Self::Bool => display(bits != 0, precision),
            Self::CharDisplay => display(character, precision),
            Self::CharDebug => debug(character, precision),
            Self::F32Display => display(f32::from_bits(bits as u32), precision),
            Self::F32Debug => debug(f32::from_bits(bits as u32), precision),
            Self::F64Display => display(f64::from_bits(bits), precision),
            Self::F64Debug => debug(f64::from_bits(bits), precision),
        }
    }
}

fn display(value: impl Display, precision: u8) -> String {
    match precision {
        NO_PRECISION => format!("{value}"),
        digits => format!("{value:.*}", usize::from(digits)),
    }
}

fn debug(value: impl Debug, precision: u8) -> String {
    match precision {
        NO_PRECISION => format!("{value:?}"),
        digits => format!("{value:.*?}", usize::from(digits)),
    }
}

/// Encodes one value.
#[inline]
pub fn value(style: u8, precision: u8, bits: u64) -> [u8; VALUE_SIZE] {
    let [a, b, c, d, e, f, g, h] = bits.to_le_bytes();
    [ESCAPE, style, precision, a, b, c, d, e, f, g, h]
}

/// Formats a message. A value that was cut short is dropped.
pub fn render(mut encoded: &[u8]) -> String {
    let mut text = String::new();
    loop {
        let plain = encoded.iter().take_while(|&&byte| byte != ESCAPE).count();
        text += &String::from_utf8_lossy(&encoded[..plain]);
        let Some((&[_, style, precision, ref bits @ ..], rest)) =
            encoded[plain..].split_first_chunk::<VALUE_SIZE>()
        else {
            return text;
        };
        if let Some(style) = Style::ALL.get(usize::from(style)) {
            text += &style.render(u64::from_le_bytes(*bits), precision);
        }
        encoded = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_render_as_rust_formats_them() {
        let encoded = [
            &b"a "[..],
            &value(Style::Signed as u8, NO_PRECISION, -1i64 as u64),
            " é ".as_bytes(),
            &value(Style::F32Debug as u8, NO_PRECISION, 2f32.to_bits().into()),
            b" ",
            &value(Style::F64Display as u8, 2, 0.126f64.to_bits()),
        ]
        .concat();
        assert_eq!(render(&encoded), "a -1 é 2.0 0.13");
        assert_eq!(render(&encoded[..encoded.len() - 1]), "a -1 é 2.0 ");
    }
}

//! The private layout of `fmt::Arguments`. Whatever is not recognized is `None`.
//! `toolchain/probe.rs` checks that the toolchain has this layout.

use std::ops::Range;

use falx_image::message::{NO_PRECISION, Style};

/// A `fmt::rt::Argument` is a value's address, then its formatter's.
pub const ARGUMENT_SIZE: u64 = 16;

#[derive(Debug, PartialEq)]
pub enum Piece {
    /// These bytes of the template.
    Text(Range<usize>),
    Placeholder {
        argument: u16,
        precision: u8,
    },
}

/// How to read the value that a formatter takes.
#[derive(Debug, PartialEq)]
pub struct Formatter {
    /// How many references lie between the argument and the value.
    pub references: usize,
    /// The value's style and size in bits, or `None` for a `&str`.
    pub number: Option<(Style, u32)>,
}

/// The flags of a placeholder, or those that any of several has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Options(u32);

impl Options {
    /// Filled with spaces, and with no alignment.
    pub const NONE: Self = Self(' ' as u32 | 3 << 29);
    const ALTERNATE: u32 = 1 << 23;
    const WIDTH: u32 = 1 << 27;
    const PRECISION: u32 = 1 << 28;

    /// Those of all the placeholders, if the bytes can be a template.
    pub fn of(template: &[u8]) -> Option<Self> {
        let options = decode(template)?.into_iter().filter_map(|it| match it {
            Item::Text(_) => None,
            Item::Placeholder { options, .. } => Some(options),
        });
        options.reduce(Self::with)
    }

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn is_alternate(self) -> bool {
        self.0 & Self::ALTERNATE != 0
    }

    pub fn has_width(self) -> bool {
        self.0 & Self::WIDTH != 0
    }

    pub fn has_precision(self) -> bool {
        self.0 & Self::PRECISION != 0
    }
}

/// A [`Piece`] that may have any options.
enum Item {
    Text(Range<usize>),
    Placeholder {
        argument: u16,
        options: Options,
        /// `None` if it is taken from an argument.
        precision: Option<u16>,
    },
}

fn decode(template: &[u8]) -> Option<Vec<Item>> {
    const PLACEHOLDER: u8 = 0xc0;
    const HAS_FLAGS: u8 = 1;
    const HAS_WIDTH: u8 = 2;
    const HAS_PRECISION: u8 = 4;
    const HAS_INDEX: u8 = 8;
    const TAKES_PRECISION: u8 = 32;

    let (mut items, mut rest, mut next) = (Vec::new(), template, 0u16);
    let number = |rest: &mut &[u8], size: usize| {
        let bytes = rest.split_off(..size)?;
        Some(
            bytes
                .iter()
                .rfold(0, |high, &low| high << 8 | u32::from(low)),
        )
    };
    loop {
        match number(&mut rest, 1)? as u8 {
            0 => return rest.is_empty().then_some(items),
            short @ 1..=0x80 => {
                let len = if short == 0x80 {
                    number(&mut rest, 2)?
                } else {
                    short.into()
                };
                let start = template.len() - rest.len();
                str::from_utf8(rest.split_off(..len as usize)?).ok()?;
                items.push(Item::Text(start..start + len as usize));
            }
            head @ PLACEHOLDER.. => {
                let mut field = |flag: u8, size, otherwise| match head & flag {
                    0 => Some(otherwise),
                    _ => number(&mut rest, size),
                };
                let options = Options(field(HAS_FLAGS, 4, Options::NONE.0)?);
                field(HAS_WIDTH, 2, 0)?;
                let precision = field(HAS_PRECISION, 2, 0)? as u16;
                let argument = field(HAS_INDEX, 2, next.into())? as u16;
                items.push(Item::Placeholder {
                    argument,
                    options,
                    precision: (head & TAKES_PRECISION == 0).then_some(precision),
                });
                next = argument.wrapping_add(1);
            }
            _ => return None,
        }
    }
}

/// Reads a template whose placeholders have no option but a precision.
pub fn parse(template: &[u8]) -> Option<Vec<Piece>> {
    const PRECISION_ALONE: Options = Options(Options::NONE.0 | Options::PRECISION);
    let piece = |item| match item {
        Item::Text(range) => Some(Piece::Text(range)),
        Item::Placeholder {
            argument,
            options,
            precision,
        } => {
            let precision = match options {
                Options::NONE => NO_PRECISION,
                PRECISION_ALONE => u8::try_from(precision?)
                    .ok()
                    .filter(|&it| it != NO_PRECISION)?,
                _ => return None,
            };
            Some(Piece::Placeholder {
                argument,
                precision,
            })
        }
    };
    decode(template)?.into_iter().map(piece).collect()
}

impl Formatter {
    /// Reads a path such as `<&u8 as core::fmt::Debug>::fmt`.
    pub fn parse(path: &str) -> Option<Self> {
        let (ty, form) = path
            .strip_prefix('<')?
            .strip_suffix(">::fmt")?
            .split_once(" as core::fmt::")?;
        let ty = ty.replace("&mut ", "&").replace("size", "64");
        let name = ty.trim_start_matches('&');
        let references = ty.len() - name.len();
        let number = match (name, form) {
            ("str", "Display") => {
                let references = references.checked_sub(1)?;
                return Some(Self {
                    references,
                    number: None,
                });
            }
            ("bool", "Display" | "Debug") => (Style::Bool, 8),
            ("char", "Display") => (Style::CharDisplay, 32),
            ("char", "Debug") => (Style::CharDebug, 32),
            ("f32", "Display") => (Style::F32Display, 32),
            ("f32", "Debug") => (Style::F32Debug, 32),
            ("f64", "Display") => (Style::F64Display, 64),
            ("f64", "Debug") => (Style::F64Debug, 64),
            _ => {
                let (sign, bits) = name.split_at_checked(1)?;
                let style = match (sign, form) {
                    ("u", "Display" | "Debug") => Style::Unsigned,
                    ("i", "Display" | "Debug") => Style::Signed,
                    ("u" | "i", "LowerHex") => Style::LowerHex,
                    _ => return None,
                };
                (style, bits.parse().ok().filter(|&bits| bits <= 64)?)
            }
        };
        Some(Self {
            references,
            number: Some(number),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn templates_with_other_options_or_cut_short_are_left_alone() {
        let placeholder = |argument, precision| Piece::Placeholder {
            argument,
            precision,
        };
        assert_eq!(
            parse(b"\x02a \xc0\xc5\x20\0\0\x70\x03\0\xc8\0\0\0").unwrap(),
            [
                Piece::Text(1..3),
                placeholder(0, NO_PRECISION),
                placeholder(1, 3),
                placeholder(0, NO_PRECISION)
            ]
        );
        for other in [
            &b"\xc3\x20\0\0\x68\x05\0\0"[..],
            b"\x05ab",
            b"\xc0",
            b"\0\0",
        ] {
            assert_eq!(parse(other), None);
        }
    }

    #[test]
    fn only_primitive_formatters_are_recognized() {
        let parse =
            |ty: &str, form: &str| Formatter::parse(&format!("<{ty} as core::fmt::{form}>::fmt"));
        let number = Some((Style::Signed, 64));
        assert_eq!(
            parse("&&mut isize", "Debug"),
            Some(Formatter {
                references: 2,
                number
            })
        );
        assert_eq!(
            parse("&str", "Display"),
            Some(Formatter {
                references: 0,
                number: None
            })
        );
        for (ty, form) in [
            ("&str", "Debug"),
            ("u128", "Display"),
            ("unit::U8", "Debug"),
            ("f32", "LowerExp"),
        ] {
            assert_eq!(parse(ty, form), None);
        }
    }
}

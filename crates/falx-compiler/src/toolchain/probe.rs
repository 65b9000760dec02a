//! A program that the toolchain under test compiles. It is no module of this crate.
//!
//! Its IR shows which generic and inline functions std has. Given the name of a layout, it succeeds if that holds.
//! Where one does not, it may well crash, which is why each runs in a process of its own.

use std::any::{TypeId, type_name};
use std::fmt::{self, Arguments, Display};
use std::hint::black_box;
use std::mem::transmute_copy;
use std::process::ExitCode;
use std::sync::{Arc, Once};

fn main() -> ExitCode {
    let (number, real) = black_box((7u32, 0.5f32));
    let holds = match &*std::env::args().nth(1).unwrap_or_default() {
        "str" => {
            let text = "abc";
            words(&text) == [text.as_ptr() as usize, 3]
        }
        "arguments" => {
            let [template, arguments] = words(&format_args!("abcdef{number}"));
            let has_text = read::<[u8; 8]>(template)
                .windows(6)
                .any(|it| it == b"abcdef");
            has_text && arguments % align_of::<usize>() == 0
        }
        "literal" => {
            let literal = format_args!("abc");
            literal.as_str() == Some("abc") && words(&literal)[1] == 3 << 1 | 1
        }
        "argument" => {
            let [value, formatter, next, _] = first_two(format_args!("{number}{real}"));
            let formatter: fn(&u32, &mut fmt::Formatter<'_>) -> fmt::Result = read_word(formatter);
            [value, next] == [&raw const number as usize, &raw const real as usize]
                && fmt::from_fn(|to| formatter(&number, to)).to_string() == "7"
        }
        "template" => {
            macro_rules! times_four {
                ($($text:tt)*) => { concat!($($text)*, $($text)*, $($text)*, $($text)*) };
            }
            const LONG: &str = times_four!(times_four!("0123456789"));
            let placeholders = b"\x02a \xc0\xc5\x20\0\0\x70\x03\0\xc8\0\0\0";
            let long = [b"\x80\xa0\0", LONG.as_bytes(), b"\xc0\0"].concat();
            has_template(format_args!("a {}{:.3}{0}", number, real), placeholders)
                && has_template(format_args!("{number:#5}"), b"\xc3\x20\0\x80\x68\x05\0\0")
                && has_template(
                    format_args!("{}{}", times_four!(times_four!("0123456789")), number),
                    &long,
                )
        }
        "vtable" => {
            let [value, vtable] = words(&(&number as &dyn Display));
            let [_, size, alignment, method] = read::<[usize; 4]>(vtable);
            let method: fn(&u32, &mut fmt::Formatter<'_>) -> fmt::Result = read_word(method);
            [value, size, alignment] == [&raw const number as usize, 4, 4]
                && fmt::from_fn(|to| method(&number, to)).to_string() == "7"
        }
        "type_id" => {
            // An address in a program is below this, and half of a hash hardly ever is.
            let is_hash = |word: &usize| *word >= 1 << 48;
            let ids = [TypeId::of::<u8>(), TypeId::of::<u16>()];
            type_name::<TypeId>() == "core::any::TypeId"
                && (0..2).all(|half| ids.iter().map(|id| words(id)[half]).any(|it| is_hash(&it)))
        }
        "arc" => {
            let first: Arc<str> = "abc".into();
            let all = [first.clone(), first.clone(), first];
            let [count, len] = words(&all[0]);
            [read(count), len] == [3, 3]
        }
        "lazy" => type_name::<std::sync::LazyLock<u8>>().contains("::LazyLock<u8"),
        "cells" => [
            (type_name::<std::cell::UnsafeCell<u8>>(), "core::cell::UnsafeCell<"),
            (type_name::<std::marker::PhantomData<u8>>(), "core::marker::PhantomData<"),
            (type_name::<Arc<u8>>(), "alloc::sync::"),
            (type_name::<std::sync::atomic::AtomicU8>(), "core::sync::"),
            (type_name::<std::sync::Mutex<u8>>(), "std::sync::"),
        ]
        .iter()
        .all(|(name, start)| name.starts_with(start)),
        "once" => {
            let once = Once::new();
            let state = || read::<u32>(&raw const once as usize);
            let before = state();
            once.call_once(|| ());
            size_of::<Once>() == 4 && before != 0 && state() == 0 && once.is_completed()
        }
        "location" => {
            let here = std::panic::Location::caller();
            let (file, place) = (here.file(), here.line() as usize | (here.column() as usize) << 32);
            size_of_val(here) == 24
                && read::<[usize; 3]>(&raw const *here as usize) == [file.as_ptr() as usize, file.len(), place]
        }
        "instantiate" => instantiate(),
        _ => false,
    };
    ExitCode::from(u8::from(!holds))
}

/// Uses the items of std that have a symbol only in a program that needs them.
fn instantiate() -> bool {
    #[cfg(target_arch = "x86_64")]
    black_box(is_x86_feature_detected!("avx2"));
    #[cfg(target_arch = "aarch64")]
    black_box(std::arch::is_aarch64_feature_detected!("sve"));
    black_box(std::hash::RandomState::new());
    black_box(std::thread::panicking as fn() -> bool);
    black_box(std::panic::catch_unwind(|| ()).is_ok());
    let backtrace = std::backtrace::Backtrace::capture();
    black_box((backtrace.status(), backtrace.to_string()));
    match black_box(true) {
        true => std::panic::panic_any("text"),
        false => std::panic::panic_any(String::new()),
    }
}

fn first_two(arguments: Arguments<'_>) -> [usize; 4] {
    read(words(&arguments)[1])
}

fn has_template(arguments: Arguments<'_>, expected: &[u8]) -> bool {
    let start = words(&arguments)[0];
    (start..)
        .zip(expected)
        .all(|(at, &byte)| read::<u8>(at) == byte)
}

fn words<T>(value: &T) -> [usize; 2] {
    assert_eq!(size_of::<T>(), 16);
    // SAFETY: the sizes are equal.
    unsafe { transmute_copy(value) }
}

fn read<T>(address: usize) -> T {
    // SAFETY: if the layout holds, a `T` is there. If it does not, any outcome but success will do.
    unsafe { (address as *const T).read_volatile() }
}

fn read_word<T>(word: usize) -> T {
    read(&raw const word as usize)
}

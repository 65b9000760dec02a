//! Leaving floats to the host in the messages that the device formats.
//!
//! The routines that print a float make an image of a megabyte, which a driver takes half a minute to
//! load. If all that a kernel formats goes to a panic or a print, a float is written as its bits and
//! its formatter's options instead. A kernel that can format into anything else, such as a `String`,
//! keeps the routines, since it can look at the text.

use falx_image::float::{DOUBLE, TRAITS};

use crate::collect::GUARD;
use crate::library;
use crate::llvm::{Exposure, Module, Value};
use crate::symbols::demangle;
use crate::toolchain::assumptions::{self, Role};

/// The style of the function `name`, if it formats floats.
fn style(name: &str) -> Option<u8> {
    let path = demangle(name);
    let (ty, form) =
        (path.strip_prefix('<')?.strip_suffix(">::fmt")?).split_once(" as core::fmt::")?;
    let index = TRAITS.iter().position(|&it| it == form)? as u8;
    match ty {
        "f32" => Some(index),
        "f64" => Some(index | DOUBLE),
        _ => None,
    }
}

pub fn is_formatter(name: &str) -> bool {
    style(name).is_some()
}

/// Whether a function is a method of a `dyn fmt::Write` that may keep or look at what it is given.
fn is_foreign_writer(function: Value<'_>) -> bool {
    let path = demangle(function.name().trim_start_matches(GUARD));
    let Some((ty, _)) = path.rsplit_once(" as core::fmt::Write>::") else {
        return false;
    };
    let ty = ty.trim_start_matches('<').trim_start_matches("&mut ");
    let only_forwards = assumptions::roles(&format!("<{ty} as core::fmt::Write>::write_str"))
        .any(|role| role == Role::Indenter);
    ty != library::WRITER && !only_forwards && function.is_address_taken()
}

/// Gives the formatters of floats, which are still only declared, bodies that call the library.
pub fn defer(module: &Module<'_>) {
    let (context, functions) = (module.context, module.functions());
    if functions.iter().any(|&it| is_foreign_writer(it)) {
        return;
    }
    for function in functions.into_iter().filter(|it| it.is_declaration()) {
        let Some(style) = style(function.name()) else {
            continue;
        };
        let (byte, word) = (context.int(8), context.int(64));
        let ty = context.int(1).function(&[word, byte, context.pointer()]);
        let builder = context.at_end(context.append_block(function));
        let size = if style & DOUBLE == 0 { 4 } else { 8 };
        let bits = builder.load(context.int(size * 8), function.parameter(0), size);
        let arguments = [
            builder.resize(bits, word, false),
            byte.constant(style.into()),
            function.parameter(1),
        ];
        builder.finish(builder.call(library::declare(module, library::FLOAT, ty), &arguments));
        function.set_exposure(Exposure::Internal);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::llvm::testing::with_module;

    /// The styles that are left to the host in a kernel that has a `dyn Write` of this type.
    fn deferred(writer: &str) -> Vec<u64> {
        let text = format!(
            r#"declare i1 @"<f64 as core::fmt::LowerExp>::fmt"(ptr, ptr)
            declare i1 @"<u64 as core::fmt::LowerExp>::fmt"(ptr, ptr)
            declare i1 @"<{writer} as core::fmt::Write>::write_str"(ptr, ptr, i64)
            @used = constant [3 x ptr] [
              ptr @"<f64 as core::fmt::LowerExp>::fmt", ptr @"<u64 as core::fmt::LowerExp>::fmt",
              ptr @"<{writer} as core::fmt::Write>::write_str"]"#
        );
        with_module(&text, |module| {
            defer(module);
            let calls = module.calls_to(library::FLOAT).into_iter();
            calls.filter_map(|it| it.operand(1).as_int()).collect()
        })
    }

    #[test]
    fn floats_are_left_to_the_host_unless_the_kernel_can_see_their_text() {
        for writer in [library::WRITER, "core::fmt::builders::PadAdapter"] {
            assert_eq!(deferred(writer), [u64::from(2 | DOUBLE)]);
        }
        for writer in ["alloc::string::String", "&mut app::Counter"] {
            assert_eq!(deferred(writer), []);
        }
    }
}

//! Leaving out the formatting that none of a kernel's placeholders asks for.
//!
//! Most of the code that `Result::unwrap` or `assert_eq!` reaches is for widths and for `{:#?}`. A formatter gets its
//! options from a template, and a kernel's templates are among its constants. Should one be missed, the kernel aborts
//! where it would have needed the code.

use super::template::Options;
use crate::library;
use crate::llvm::{Module, Opcode, Result, Value};
use crate::symbols::demangle;
use crate::toolchain::assumptions::{self, Role};

/// The options of all the templates in `module`.
pub fn asked(module: &Module<'_>) -> Options {
    let constants = module
        .variables()
        .into_iter()
        .filter(|it| it.is_read_only());
    let texts = constants.filter_map(|it| match module.leaves(it.initializer()?)[..] {
        [(_, only)] => only.as_bytes(),
        _ => None,
    });
    texts
        .filter_map(Options::of)
        .fold(Options::NONE, Options::with)
}

/// Whether the function `name` has to stay a declaration until [`asked`] has run. If the optimizer could see what reads
/// templates, it might fold one away.
pub fn is_held_back(name: &str) -> bool {
    assumptions::roles(&demangle(name)).any(|it| is_padding(it) || it == Role::ReadsTemplates)
}

/// Whether it has to stay one until [`drop_others`] has run.
pub fn pads(name: &str) -> bool {
    assumptions::roles(&demangle(name)).any(is_padding)
}

fn is_padding(role: Role) -> bool {
    matches!(role, Role::PadsText | Role::PadsNumber)
}

/// Removes the code for the options that are not `asked` for.
pub fn drop_others(module: &Module<'_>, asked: Options) -> Result<()> {
    let mut has_aborts = false;
    for function in module.functions() {
        let path = demangle(function.name());
        let stand_in = match assumptions::roles(&path).find(|&it| it != Role::Formatting) {
            Some(Role::PadsText) if !asked.has_width() && !asked.has_precision() => {
                library::UNPADDED_TEXT
            }
            // `{:#p}` has a width of its own.
            Some(Role::PadsNumber) if !asked.has_width() && !asked.is_alternate() => {
                library::UNPADDED_NUMBER
            }
            Some(Role::Indenter) if !asked.is_alternate() => {
                abort_where_made(module, function);
                has_aborts = true;
                continue;
            }
            _ => continue,
        };
        function.replace(library::declare(module, stand_in, function.value_type()));
    }
    // Otherwise every call through a `dyn Write` would be taken to reach the methods.
    match has_aborts {
        true => module.run("function(simplifycfg),globaldce", None),
        false => Ok(()),
    }
}

/// Aborts wherever a trait object that has `method` is made.
fn abort_where_made<'c>(module: &Module<'c>, method: Value<'c>) {
    let contents = method.users().into_iter().filter(|it| it.is_compound());
    let vtables = contents
        .flat_map(Value::users)
        .filter(|it| it.is_variable());
    for store in vtables
        .flat_map(Value::users)
        .filter(|it| it.is(Opcode::LLVMStore))
    {
        let abort = (library::ABORT, module.context.void());
        let call = library::call(module, &module.context.before(store), abort, &[]);
        module.context.mark(call, &["noreturn"]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::llvm::testing::with_module;

    /// What a kernel with this template calls in the end.
    fn calls(template: &str) -> Vec<String> {
        let len = template.len() / 3;
        let text = format!(
            r#"@template = constant [{len} x i8] c"{template}"
            @vtable = constant {{ ptr }} {{ ptr @"<core::fmt::builders::PadAdapter as core::fmt::Write>::write_str" }}
            declare i1 @"<core::fmt::builders::PadAdapter as core::fmt::Write>::write_str"(ptr, ptr, i64)
            declare i1 @"<core::fmt::Formatter>::pad"(ptr, ptr, i64)
            define void @kernel(ptr %formatter) {{
              call i1 @"<core::fmt::Formatter>::pad"(ptr %formatter, ptr @template, i64 0)
              store ptr @vtable, ptr %formatter
              ret void
            }}"#
        );
        with_module(&text, |module| {
            drop_others(module, asked(module)).unwrap();
            let calls = module.function("kernel").unwrap().calls();
            Vec::from_iter(calls.iter().map(|it| it.callee().name().to_owned()))
        })
    }

    #[test]
    fn code_stays_only_for_the_options_that_a_template_has() {
        use library::{ABORT, UNPADDED_TEXT};
        assert_eq!(calls(r"\C0\00"), [UNPADDED_TEXT, ABORT]);
        assert_eq!(calls(r"\C1\20\00\80\60\00"), [UNPADDED_TEXT]);
        assert_eq!(
            calls(r"\C3\20\00\00\68\05\00\00"),
            ["<core::fmt::Formatter>::pad", ABORT]
        );
    }
}

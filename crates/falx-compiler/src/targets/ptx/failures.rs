//! Keeping the report of a failure from costing the rest of a kernel registers.
//!
//! The driver sets registers aside in any kernel that has a call, and for any value that a report
//! needs. So each check gets an inlined copy of the report, which works out the work-item's index anew.
//!
//! The checks must not share one copy. The driver would have a warp's threads meet there, and such a
//! meeting cuts across those of the kernel's own branches and loops. ptxas 13 can crash on that.

use std::mem::offset_of;

use falx_image::launch::{Launch, PTX_ENTRY};

use crate::analysis::calls::{self, callees};
use crate::analysis::checks::Checks;
use crate::descriptors::Signature;
use crate::library::{ENTER_ITEM, IMPLICIT};
use crate::llvm::{Module, Result, Value};

const INDEX: &str = "falx.index";

/// More copies of a report than this take the driver too long to compile.
const MOST_COPIES: usize = 32;

/// Makes `item_index` compute its result from the thread's place in the grid, unless the thread
/// runs several work-items.
pub fn recompute_index(module: &Module<'_>, signature: Signature) -> Result<()> {
    let [_, item_index, _] = IMPLICIT.map(|name| module.function(name));
    let Some(item_index) = item_index.filter(|_| module.calls_to(ENTER_ITEM).is_empty()) else {
        return Ok(());
    };
    item_index.replace(module.declare(INDEX, item_index.value_type()));
    module.link_template(
        include_str!("index.ll"),
        &[
            ("$RANGE", &offset_of!(Launch, range)),
            ("$ORIGIN", &offset_of!(Launch, origin)),
            ("$DIMENSIONS", &signature.dimensions),
            ("$IS_GROUPED", &signature.is_grouped),
        ],
    )
}

/// Makes the way through each of the kernel's checks the one that is not taken, with the failing blocks
/// last. The driver keeps that order, so no report then lies in the midst of a loop.
pub fn set_aside(module: &Module<'_>, entry: Value<'_>) {
    let (checks, blocks) = (Checks::of(entry), entry.blocks());
    for check in (blocks.iter().filter_map(|&it| checks.at(it))).filter(|it| it.passes) {
        let (block, test) = (check.branch.block(), check.condition());
        let fails = (module.context.before(check.branch)).xor(test, test.ty().constant(1));
        check.branch.set_operand(0, fails);
        module.context.attach(check.branch, "prof", None);
        let ways = block.successors();
        (0..2).for_each(|way| block.set_successor(way, ways[1 - way]));
    }
    let mut rest = blocks.into_iter().skip_while(|&it| !checks.is_doomed(it));
    if let Some(first) = rest.next() {
        (rest.filter(|&it| !checks.is_doomed(it))).for_each(|it| it.move_before(first));
    }
}

/// Inlines each function that the optimized kernel calls, if all of them only report a failure.
pub fn inline(module: &Module<'_>) -> Result<()> {
    let called = || {
        let mut all = Vec::from_iter(calls::reached_from(module, PTX_ENTRY).into_iter().skip(1));
        all.retain(|it| !it.is_declaration());
        all
    };
    if !called().into_iter().all(only_fails) || !calls::recursive(module).is_empty() {
        return Ok(());
    }
    // Callers go first, so that their own calls are counted with the kernel's.
    loop {
        let all = called();
        let is_outermost = |it: &&Value<'_>| {
            !all.iter()
                .any(|&other| callees(other).any(|callee| callee == **it))
        };
        let function = all.iter().find(is_outermost);
        let Some(function) = function.filter(|it| it.callers().len() <= MOST_COPIES) else {
            return Ok(());
        };
        function.force_inline(module.context);
        module.run("always-inline,globaldce", None)?;
    }
}

fn only_fails(function: Value<'_>) -> bool {
    function.has_attribute("cold") && function.has_attribute("noreturn")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::llvm::Opcode;
    use crate::llvm::testing::{after, with_module};

    /// How many functions and stores are left of a kernel with three checks, which ends with `last`.
    fn inlined(last: &str) -> (usize, usize) {
        let text = format!(
            "define internal void @report(ptr %to, i32 %line) cold noreturn noinline {{
              store volatile i32 %line, ptr %to
              unreachable
            }}
            define internal void @wrapper(ptr %to, i32 %line) cold noreturn noinline {{
              call void @report(ptr %to, i32 %line)
              unreachable
            }}
            define internal void @work() noinline {{ ret void }}
            define void @{PTX_ENTRY}(ptr %to, i32 %way) {{
              switch i32 %way, label %done [i32 0, label %a  i32 1, label %b  i32 2, label %c]
            a: call void @wrapper(ptr %to, i32 1) unreachable
            b: call void @wrapper(ptr %to, i32 2) unreachable
            c: call void @report(ptr %to, i32 3) unreachable
            done: {last} ret void
            }}"
        );
        with_module(&text, |module| {
            inline(module).unwrap();
            let stores = (module.instructions().into_iter()).filter(|it| it.is(Opcode::LLVMStore));
            (module.definitions().len(), stores.count())
        })
    }

    #[test]
    fn a_check_branches_to_its_failure_which_comes_last() {
        let text = "define void @f(i1 %is_fine) {
            start: br i1 %is_fine, label %done, label %fail
            fail: unreachable
            done: ret void
            }";
        let text = after(text, |it| set_aside(it, it.function("f").unwrap()));
        assert!(
            text.contains("xor i1 %is_fine, true") && text.contains("label %fail, label %done")
        );
        assert!(text.find("done:") < text.find("fail:"));
    }

    #[test]
    fn each_check_has_its_own_report_unless_they_are_many_or_the_kernel_has_other_calls() {
        assert_eq!(inlined(""), (1, 3));
        assert_eq!(inlined("call void @work()"), (4, 1));
        let many = "call void @report(ptr %to, i32 4)\n".repeat(MOST_COPIES);
        assert_eq!(inlined(&many), (2, 1));
    }
}

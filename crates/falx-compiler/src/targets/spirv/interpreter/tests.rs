//! What is interpreted, and how much room it takes. The device tests check its results.

use super::*;
use crate::llvm::testing::with_module;

fn function(name: &str, instructions: usize, end: &str) -> String {
    let steps = (0..instructions).map(|it| format!("%x{} = mul i64 %x{it}, %x0\n", it + 1));
    format!(
        "define internal void @{name}(i64 %x0) {{ {} {end} }}",
        String::from_iter(steps)
    )
}

/// The entries, at the first extent that may fit, of a kernel that calls `often` in a loop, then `once`, and may then
/// call `fails`. The numbers are their instructions.
fn entries([often, once, fails]: [usize; 3], limit: u64) -> Vec<String> {
    let kernel = "
        define void @kernel(i64 %x, i1 %again) {
        entry:
          br label %loop
        loop:
          call void @often(i64 %x)
          br i1 %again, label %loop, label %after
        after:
          call void @once(i64 %x)
          br i1 %again, label %failure, label %end
        failure:
          call void @fails(i64 %x)
          unreachable
        end:
          ret void
        }";
    let text = [
        function("often", often, "ret void"),
        function("once", once, "ret void"),
        function("fails", fails, "unreachable"),
        kernel.into(),
    ];
    with_module(&text.concat(), |module| {
        let kernel = module.function("kernel").unwrap();
        let extent = Extent::all(module, kernel, limit)[0].0;
        let interpreted = Interpreted::of(module, kernel, &[], extent, limit);
        interpreted.unwrap().entries
    })
}

#[test]
fn the_code_that_runs_least_is_interpreted_if_that_saves_enough() {
    assert_eq!(entries([3000, 3000, 300], 400_000), [""; 0]);
    assert_eq!(entries([10, 10, 1000], 400_000), ["fails"]);
    assert_eq!(entries([90, 9000, 1], 40_000), ["once", "fails"]);
    // Code without branches is cheap to compile.
    assert_eq!(entries([30_000, 10, 10], 400_000), [""; 0]);
    assert_eq!(entries([1, 1, 1], 0), ["the kernel"]);
}

#[test]
fn a_loop_needs_no_steps_for_its_phis_or_its_constant_offsets() {
    let text = "
        define i64 @sum(ptr %start, ptr %end) {
        entry:
          br label %loop
        loop:
          %at = phi ptr [%start, %entry], [%next, %loop]
          %total = phi i64 [0, %entry], [%more, %loop]
          %field = getelementptr i8, ptr %at, i64 8
          %term = load i64, ptr %field
          %more = add i64 %total, %term
          %next = getelementptr i8, ptr %at, i64 16
          %is_last = icmp eq ptr %at, %end
          br i1 %is_last, label %done, label %loop
        done:
          ret i64 %more
        }";
    with_module(text, |module| {
        let (sum, mut routines) = (module.function("sum").unwrap(), IndexMap::new());
        add_cycle(module, &[sum], &mut Handlers::default(), &mut routines).unwrap();
        // The load, the sum, the next address and the test, and one copy since the test needs the old address.
        assert_eq!(routines[&sum].runs[1].steps.len(), 5);
        assert!(routines[&sum].room.slots <= 6);
    });
}

#[test]
fn an_endless_recursion_uses_up_the_stack() {
    let text = "define void @endless() noreturn { call void @endless() unreachable }";
    with_module(text, |module| {
        let (endless, mut routines) = (module.function("endless").unwrap(), IndexMap::new());
        add_cycle(module, &[endless], &mut Handlers::default(), &mut routines).unwrap();
        assert_eq!(routines[&endless].push, 16);
    });
}

#[test]
fn a_handler_keeps_no_promise_about_one_address() {
    let text = "
        define void @kernel(ptr %fixed, ptr %other) {
          %x = load volatile i32, ptr %fixed, !invariant.load !{}
          %y = load volatile i32, ptr %other
          ret void
        }";
    with_module(text, |module| {
        Interpreted::of(
            module,
            module.function("kernel").unwrap(),
            &[],
            Extent::Nothing,
            0,
        )
        .unwrap();
        let text = module.text();
        let loads = Vec::from_iter(text.lines().filter(|it| it.contains("load volatile")));
        assert!(
            matches!(loads[..], [only] if !only.contains("invariant")),
            "{loads:?}"
        );
    });
}

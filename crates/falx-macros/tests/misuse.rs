//! Misuse that must not build, and what the compiler says about it.
//!
//! trybuild builds all of its package's dependencies again, so this is here, where there are few.

#[test]
fn misuse_does_not_build() {
    let cases = trybuild::TestCases::new();
    // With a passing case trybuild builds rather than checks, and only a build sees a class's size.
    cases.pass("tests/accepted/*.rs");
    cases.compile_fail("tests/refused/*.rs");
}

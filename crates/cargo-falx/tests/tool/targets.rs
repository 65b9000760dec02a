//! Kernels work in every kind of Cargo target.

use crate::workspace::{Run, Workspace};

#[test]
fn unit_tests_and_doctests_have_images() {
    let tests = Workspace::take().falx("test -p kernels").succeeds().stdout;
    assert_eq!(tests.matches("... ok").count(), 3, "{tests}");
}

#[test]
fn benchmarks_have_images() {
    let bench = Workspace::take()
        .falx("bench -p kernels --bench launch --profile dev")
        .succeeds();
    assert_eq!(bench.stdout, "bench got 6000004\n");
}

#[test]
fn c_libraries_have_images() {
    let workspace = Workspace::take();
    workspace.falx("build -p ffi").succeeds();
    for library in ["libffi.so", "libffi.a"] {
        let link =
            format!("ffi/main.c target/falx/debug/{library} -lm -Wl,--gc-sections -o from-c");
        workspace.command("cc", &link).succeeds();
        let run = workspace.command(workspace.path("from-c"), "").succeeds();
        assert_eq!(run.stdout, "7000001\n", "{library}");
    }
}

#[test]
fn a_rust_dylib_is_refused() {
    let workspace = Workspace::take();
    let build = workspace
        .falx("rustc -p kernels --lib --crate-type dylib")
        .exits_with(101);
    build.says("`kernels` uses falx, so it cannot be a Rust `dylib`");
}

//! New packages, and what a tool says to a library or a toolchain that is not its own.

use std::fs;

use crate::workspace::{Run, Workspace};

#[test]
fn a_new_package_runs_its_kernel_and_is_never_overwritten() {
    let workspace = Workspace::take();
    _ = fs::remove_dir_all(workspace.path("fresh"));
    workspace.falx("new fresh --vcs none").succeeds();
    let run = workspace.falx("run -p fresh").succeeds().stdout;
    assert!(run.starts_with("[12.0, 14.0, 16.0] on sim"), "{run}");

    workspace.edit("fresh/src/main.rs", "a = 2.0", "a = 3.0");
    let again = workspace.falx("new fresh").exits_with(101);
    again.says("already exists");
    let kept = fs::read_to_string(workspace.path("fresh/src/main.rs")).unwrap();
    assert!(kept.contains("a = 3.0"));
    workspace.falx("new").exits_with(1).says("needs a path");
}

#[test]
fn a_library_of_another_version_is_refused() {
    let workspace = Workspace::take();
    // Not in the fixture: Cargo searches a whole git repository for the package of a name.
    fs::create_dir_all(workspace.path("other-falx/src")).unwrap();
    let manifest = "package = { name = 'falx', version = '0.0.7' }\nworkspace = {}";
    fs::write(workspace.path("other-falx/Cargo.toml"), manifest).unwrap();
    fs::write(workspace.path("other-falx/src/lib.rs"), "").unwrap();
    let build = workspace
        .falx("build --manifest-path other-falx/Cargo.toml")
        .exits_with(101);
    build.says("but the program uses falx 0.0.7");
    build.says("cargo install cargo-falx --version 0.0.7");
}

#[test]
fn a_toolchain_without_the_right_llvm_is_refused() {
    let workspace = Workspace::take();
    let sysroot = workspace.path("sysroot");
    _ = fs::remove_dir_all(&sysroot);
    fs::create_dir_all(sysroot.join("lib")).unwrap();
    // Cargo asks for the sysroot in two words, and so still learns the real one.
    let answer = format!(r#"*--print=sysroot) echo "{}""#, sysroot.display());
    let rustc = format!(r#"case "$*" in {answer};; *) exec rustc "$@";; esac"#);
    let rustc = workspace.script("other-rustc", &rustc);
    let is_refused = |reason: &str| {
        workspace.edit("app/src/main.rs", "fn main", "\nfn main");
        let build = workspace.falx("build").env("RUSTC", &rustc).exits_with(101);
        let devices = workspace.falx("devices").env("RUSTC", &rustc).succeeds();
        for said in [reason, "from rustup"] {
            build.says(said);
            devices.says(said);
        }
    };
    is_refused("there is no libLLVM.so in");

    let source = "void LLVMGetVersion(unsigned *major) { *major = 99; }";
    fs::write(sysroot.join("llvm.c"), source).unwrap();
    let link = "-shared sysroot/llvm.c -o sysroot/lib/libLLVM.so.99";
    workspace.command("cc", link).succeeds();
    is_refused("it has LLVM 99");
}

//! Every profile gives correct kernels, before and after an edit.

use object::{Object, ObjectSection};

use crate::workspace::{Run, Workspace, assert_constant};

fn check(workspace: &Workspace, options: &str) {
    let falx = |args: &str| workspace.falx(&format!("{args} {options}"));
    assert_constant(falx, 7_000_001);
    workspace.edit("constants/src/lib.rs", "7_000_001", "7_000_002");
    assert_constant(falx, 7_000_002);
    // Now the other crates' units are reused, where the profile allows it.
    workspace.edit("app/src/main.rs", "Prints", "Shows");
    assert_constant(falx, 7_000_002);
    let printed = falx("run --example residents").succeeds();
    assert_eq!(printed.stdout, "904 new 1\n");
    let printed = falx("run -p sites --example tangents").succeeds();
    assert_eq!(printed.stdout, "1\n");
}

macro_rules! profiles {
    ($($name:ident: $options:literal,)*) => {$(
        #[test]
        #[ignore = "rebuilds every dependency"]
        fn $name() {
            check(&Workspace::take(), $options);
        }
    )*};
}

profiles! {
    dev_without_incremental: "--config profile.dev.incremental=false",
    dev_with_fat_lto: "--config profile.dev.lto=true",
    dev_with_panic_abort: "--config profile.dev.panic='abort'",
    dev_with_split_debug_info: "--config profile.dev.debug=true --config profile.dev.split-debuginfo='packed'",
    release_with_incremental: "--release --config profile.release.incremental=true",
    release_with_thin_lto: "--release --config profile.release.lto='thin'",
    release_with_fat_lto: "--release --config profile.release.lto='fat' --config profile.release.codegen-units=1",
    explicit_target: "--target x86_64-unknown-linux-gnu",
}

#[test]
#[ignore = "rebuilds every dependency"]
fn release() {
    let workspace = Workspace::take();
    check(&workspace, "--release");
    assert!(!has_debug_info(&workspace, "release"));
}

#[test]
fn a_profile_without_debug_info_gets_none() {
    let workspace = Workspace::take();
    workspace.falx("build").succeeds();
    assert!(!has_debug_info(&workspace, "debug"));
}

#[test]
fn a_crate_with_kernels_keeps_its_types_only_if_its_profile_asks() {
    let workspace = Workspace::take();
    let with_variable = "let for_a_debugger = 1; std::hint::black_box(&for_a_debugger); println!";
    workspace.edit("app/src/main.rs", "println!", with_variable);
    for (level, is_kept) in [("line-tables-only", false), ("full", true)] {
        let run = format!("run --config profile.dev.package.app.debug='{level}'");
        assert_eq!(workspace.falx(&run).succeeds().stdout, "7000001 8000001\n");
        let app = std::fs::read(workspace.path("target/falx/debug/app")).unwrap();
        let app = object::File::parse(&*app).unwrap();
        let names = app.section_by_name(".debug_str").unwrap().data().unwrap();
        let mut names = names.split(|&byte| byte == 0);
        assert_eq!(names.any(|it| it == b"for_a_debugger"), is_kept, "{level}");
    }
}

fn has_debug_info(workspace: &Workspace, profile: &str) -> bool {
    let app = std::fs::read(workspace.path(&format!("target/falx/{profile}/app"))).unwrap();
    object::File::parse(&*app).unwrap().has_debug_symbols()
}

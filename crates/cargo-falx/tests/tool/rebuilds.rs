//! No kernel is stale, and nothing is built twice.

use std::fs;
use std::thread;

use crate::workspace::{Run, TOOL, Workspace, assert_constant};

const CONSTANTS: &str = "constants/src/lib.rs";

#[test]
fn an_edit_to_a_dependency_reaches_the_kernel() {
    let workspace = Workspace::take();
    assert_constant(|args| workspace.falx(args), 7_000_001);
    workspace.edit(CONSTANTS, "7_000_001", "7_000_002");
    assert_constant(|args| workspace.falx(args), 7_000_002);
}

#[test]
fn a_failed_build_leaves_no_bitcode_behind() {
    let workspace = Workspace::take();
    workspace.falx("build").succeeds();
    // This error comes after some of the crate's code is generated.
    let late_error = "7_000_003; pub fn fails() { fn f<T>() { const { assert!(size_of::<T>() == 0) } } f::<u8>() }//";
    workspace.edit(CONSTANTS, "7_000_001", late_error);
    workspace.falx("build").exits_with(101).says("E0080");
    workspace.edit(CONSTANTS, late_error, "7_000_001");
    assert_constant(|args| workspace.falx(args), 7_000_001);
}

#[test]
fn an_interrupted_build_leaves_no_stale_bitcode() {
    let workspace = Workspace::take();
    // Stops the wrapper at the worst time: rustc has updated its cache and the store has not.
    let body = r#""$@" || exit; case "$*" in *"--crate-name $INTERRUPT "*) kill -9 $PPID;; esac"#;
    let interrupter = workspace.script("interrupter", body);
    let falx = |args: &str| {
        let mut command = workspace.falx(args);
        command.env("RUSTC_WORKSPACE_WRAPPER", &interrupter);
        command
    };
    falx("build -p constants").succeeds();
    workspace.edit(CONSTANTS, "7_000_001", "7_000_004");
    falx("build -p constants")
        .env("INTERRUPT", "constants")
        .exits_with(101);
    assert_constant(falx, 7_000_004);
}

#[test]
fn only_the_edited_kernel_is_compiled() {
    let workspace = Workspace::take();
    workspace.falx("build").succeeds();
    // The cache outlives this test, so the value must be new to it.
    workspace.edit("app/src/main.rs", "8_000_001", &fresh_number());
    workspace
        .falx("build -v")
        .succeeds()
        .says("app: 1 compiled, 1 reused");
    assert!(
        !workspace
            .falx("build -v")
            .succeeds()
            .stderr
            .contains("reused")
    );
}

#[test]
fn a_kernel_that_has_only_moved_is_not_compiled_and_reports_its_new_lines() {
    let workspace = Workspace::take();
    workspace.falx("build --example lines").succeeds();
    for (comments, line) in [("// One.\n", 15), ("// Two.\n// Three.\n", 17)] {
        workspace.edit(
            "app/examples/lines.rs",
            "use falx",
            &format!("{comments}use falx"),
        );
        let run = workspace.falx("run -v --example lines").succeeds();
        // Only the kernel that reads its own line can have changed, and the cache may know that too.
        let counts = ["lines: 1 compiled,", "lines: 0 compiled,"];
        assert!(
            counts.iter().any(|it| run.stderr.contains(it)),
            "{}",
            run.stderr
        );
        for expected in [
            format!("panicked at app/examples/lines.rs:{line}:"),
            format!("`scatter` at app/examples/lines.rs:{}:", line + 2),
            format!("the caller is at line {}\n", line + 4),
        ] {
            assert!(
                run.stdout.contains(&expected),
                "no `{expected}` in:\n{}",
                run.stdout
            );
        }
        let ptx = workspace.falx(&format!(
            "inspect --example lines --ptx --kernel lines.rs:{line}"
        ));
        assert!({ ptx }.succeeds().stdout.contains(&format!(" {line} 0\n")));
    }
}

#[test]
fn a_terminal_shows_progress_only_while_kernels_are_compiled() {
    let workspace = Workspace::take();
    let on_terminal = |args: &str| {
        let mut script = workspace.command("script", "--quiet --return /dev/null --command");
        script.arg(format!("'{TOOL}' build --color never {args}"));
        script.env("TERM", "xterm").succeeds().stdout
    };
    workspace.edit("app/src/main.rs", "8_000_001", &fresh_number());
    let shown = on_terminal("");
    assert_eq!(
        shown.matches("   Compiling the kernels of app").count(),
        1,
        "{shown}"
    );
    assert!(!on_terminal("").contains("kernels"));
    workspace.edit("app/src/main.rs", "fn main", "\nfn main");
    assert!(!on_terminal("").contains("kernels"));
}

#[test]
fn a_build_holds_code_only_for_the_targets_that_it_names() {
    let workspace = Workspace::take();
    let falx = |args: &str, targets: &str| {
        let mut command = workspace.falx(args);
        command.env("FALX_TARGETS", targets);
        command
    };
    let left_out = falx("run", "cpu, CUDA").exits_with(1);
    left_out.says("FALX_TARGETS left sim out of this build");
    assert_eq!(falx("run", "cuda,sim").succeeds().compiled(), ["app"]);
    falx("run", "sim,gpu")
        .exits_with(1)
        .says("FALX_TARGETS names `gpu`");
}

#[test]
fn a_limit_on_shaders_is_a_number_of_kilobytes() {
    let workspace = Workspace::take();
    let inspect = |limit: &str| {
        let mut command = workspace.falx("inspect");
        command.envs([("FALX_TARGETS", "vulkan"), ("FALX_SHADER_LIMIT", limit)]);
        command
    };
    let listing = inspect(" 0\r").succeeds().stdout;
    assert!(listing.contains("interprets the kernel"), "{listing}");
    let refused = inspect("1MB").exits_with(1);
    refused.says("FALX_SHADER_LIMIT is `1MB`, but has to be a whole number of kilobytes");
}

#[test]
#[ignore = "compiles 100 kernels"]
fn one_edit_among_a_hundred_kernels_compiles_one() {
    let workspace = Workspace::take();
    let launch = |n| format!("    kernels::on_device(|| {});\n", 9_000_000 + n);
    let program = format!(
        "fn main() {{\n{}}}\n",
        (0..100).map(launch).collect::<String>()
    );
    fs::write(workspace.path("app/src/main.rs"), program).unwrap();
    workspace.falx("build").succeeds();
    workspace.edit("app/src/main.rs", "9000050", &fresh_number());
    // The other 99, and the one in the library.
    workspace
        .falx("run -v")
        .succeeds()
        .says("app: 1 compiled, 100 reused");
}

fn fresh_number() -> String {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap();
    (1_000_000_000 + now.as_millis() % 1_000_000_000).to_string()
}

#[test]
fn a_new_tool_compiles_the_kernels_again_and_no_dependency() {
    let workspace = Workspace::take();
    workspace.falx("build").succeeds();
    // Not by this process: a test that forked meanwhile would hold the file open for writing.
    workspace
        .command("cp", "")
        .args([TOOL, "new-tool"])
        .succeeds();
    let build = workspace
        .command(workspace.path("new-tool"), "build -v")
        .succeeds();
    assert_eq!(build.compiled(), ["app"]);
    build.says("app: 2 compiled, 0 reused");
}

#[test]
fn builds_can_run_at_once() {
    let workspace = Workspace::take();
    workspace.edit(CONSTANTS, "7_000_001", "7_000_005");
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| assert_constant(|args| workspace.falx(args), 7_000_005));
        }
    });
}

#[test]
fn temporaries_are_removed() {
    let workspace = Workspace::take();
    workspace.edit(CONSTANTS, "7_000_001", "7_000_002");
    let files = || {
        fs::read_dir(workspace.path("target/falx/debug/deps"))
            .unwrap()
            .count()
    };
    workspace.falx("build").succeeds();
    let before = files();
    workspace.edit(CONSTANTS, "7_000_002", "7_000_001");
    workspace.falx("build").succeeds();
    assert_eq!(files(), before);
}

fn assert_alternation_rebuilds_nothing(build: &str) {
    let workspace = Workspace::take();
    workspace.cargo(build).succeeds();
    workspace.falx(build).succeeds();
    for mut again in [workspace.cargo(build), workspace.falx(build)] {
        let again = again.succeeds();
        assert!(again.compiled().is_empty(), "{again:?}");
    }
}

#[test]
fn alternating_with_cargo_rebuilds_no_library() {
    assert_alternation_rebuilds_nothing("build -p constants");
}

#[test]
#[ignore = "builds falx with plain Cargo"]
fn alternating_with_cargo_rebuilds_no_program() {
    assert_alternation_rebuilds_nothing("build");
}

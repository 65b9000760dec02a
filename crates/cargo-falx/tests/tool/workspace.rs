//! The one copy of the fixture, which tests take in turn so that they share what it has built.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const TOOL: &str = env!("CARGO_BIN_EXE_cargo-falx");
const PACKAGE: &str = env!("CARGO_MANIFEST_DIR");

pub struct Workspace {
    root: PathBuf,
    _turn: File,
}

impl Workspace {
    /// Waits for the workspace, and undoes the last test's edits.
    pub fn take() -> Self {
        let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join("a path with spaces, é and 例");
        fs::create_dir_all(&root).unwrap();
        let turn = File::create(root.join("turn")).unwrap();
        turn.lock().unwrap();
        let package = Path::new(PACKAGE);
        restore(&package.join("tests/fixture"), &root);
        // With this project's versions, there is nothing to download.
        fs::copy(package.join("../../Cargo.lock"), root.join("Cargo.lock")).unwrap();
        Self { root, _turn: turn }
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    pub fn edit(&self, file: &str, from: &str, to: &str) {
        let text = fs::read_to_string(self.path(file)).unwrap();
        assert!(text.contains(from), "{file} lacks {from}");
        fs::write(self.path(file), text.replace(from, to)).unwrap();
    }

    /// Writes a shell script, and returns its path.
    pub fn script(&self, name: &str, body: &str) -> PathBuf {
        let path = self.path(name);
        fs::write(&path, format!("#!/bin/sh\n{body}\n")).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// Runs in the workspace, on `sim`, with none of the settings of the Cargo that runs this test.
    pub fn command(&self, program: impl AsRef<OsStr>, args: &str) -> Command {
        let mut command = Command::new(program);
        command
            .args(args.split_whitespace())
            .current_dir(&self.root);
        for (name, _) in std::env::vars_os() {
            let settings = [
                "CARGO_BUILD_",
                "CARGO_INCREMENTAL",
                "CARGO_PROFILE_",
                "CARGO_TARGET_",
                "CARGO_TERM_",
                "FALX_TARGETS",
                "FALX_SHADER_LIMIT",
                "RUSTC_WRAPPER",
                "RUSTFLAGS",
            ];
            if settings
                .iter()
                .any(|start| name.to_string_lossy().starts_with(start))
            {
                command.env_remove(name);
            }
        }
        command.env("CARGO_NET_OFFLINE", "true");
        command.env("FALX_DEVICE", "sim");
        command
    }

    pub fn cargo(&self, args: &str) -> Command {
        self.command(env!("CARGO"), args)
    }

    pub fn falx(&self, args: &str) -> Command {
        self.command(TOOL, &format!("falx {args}"))
    }
}

/// Writes only the files that differ, so that the rest stay fresh.
fn restore(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            restore(&from, &to);
            continue;
        }
        let text = fs::read_to_string(from).unwrap();
        let text = text.replace("../../../", &format!("{PACKAGE}/../"));
        if fs::read_to_string(&to).ok().as_ref() != Some(&text) {
            fs::write(to, text).unwrap();
        }
    }
}

/// What a command printed.
#[derive(Debug)]
pub struct Printed {
    pub stdout: String,
    pub stderr: String,
}

impl Printed {
    /// The packages that Cargo compiled.
    pub fn compiled(&self) -> Vec<&str> {
        let lines = self.stderr.lines();
        let lines = lines.filter_map(|line| line.trim().strip_prefix("Compiling "));
        lines.filter_map(|line| line.split(' ').next()).collect()
    }

    #[track_caller]
    pub fn says(&self, text: &str) {
        assert!(
            self.stderr.contains(text),
            "no `{text}` in:\n{}",
            self.stderr
        );
    }
}

pub trait Run {
    #[track_caller]
    fn exits_with(&mut self, code: i32) -> Printed;

    #[track_caller]
    fn succeeds(&mut self) -> Printed {
        self.exits_with(0)
    }
}

impl Run for Command {
    fn exits_with(&mut self, code: i32) -> Printed {
        let output = self.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(
            output.status.code(),
            Some(code),
            "{self:?}\n{stdout}\n{stderr}"
        );
        Printed { stdout, stderr }
    }
}

/// Checks that the app, as `falx` builds it, has `value` in its image and in its PTX.
#[track_caller]
pub fn assert_constant(falx: impl Fn(&str) -> Command, value: u32) {
    assert_eq!(falx("run").succeeds().stdout, format!("{value} 8000001\n"));
    let ptx = falx("inspect --ptx").succeeds().stdout;
    assert!(ptx.contains(&value.to_string()), "no {value} in:\n{ptx}");
}

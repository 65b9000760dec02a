//! Reads the command lines that Cargo gives rustc and rustdoc.

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use fs_err as fs;

/// The arguments of rustc or rustdoc, with `@files` read.
pub struct Invocation(Vec<String>);

impl Invocation {
    pub fn new(args: &[OsString]) -> Result<Self> {
        let mut expanded = Vec::new();
        for arg in args.iter().map(|arg| arg.to_string_lossy()) {
            match arg.strip_prefix('@') {
                Some(file) => expanded.extend(fs::read_to_string(file)?.lines().map(String::from)),
                None => expanded.push(arg.into_owned()),
            }
        }
        Ok(Self(expanded))
    }

    /// The values of an option that has these names, in order.
    pub fn values<'a>(&'a self, names: &[&str]) -> Vec<&'a str> {
        let value = |index: usize, name: &str| match self.0[index].strip_prefix(name)? {
            "" => self.0.get(index + 1).map(String::as_str),
            rest if name.starts_with("--") => rest.strip_prefix('='),
            rest => Some(rest),
        };
        (0..self.0.len())
            .filter_map(|index| names.iter().find_map(|name| value(index, name)))
            .collect()
    }

    /// The last value of an option.
    pub fn value(&self, name: &str) -> Option<&str> {
        self.values(&[name]).pop()
    }

    /// The items of an option that takes a list and can be repeated.
    pub fn list(&self, name: &str) -> Vec<&str> {
        let values = self.values(&[name]).into_iter();
        values.flat_map(|value| value.split(',')).collect()
    }

    /// The last value of `-C name`, which is empty if none is given.
    pub fn codegen(&self, name: &str) -> Option<&str> {
        self.values(&["-C", "--codegen"])
            .into_iter()
            .map(|option| option.split_once('=').unwrap_or((option, "")))
            .rfind(|(key, _)| key.replace('_', "-") == name)
            .map(|(_, value)| value)
    }

    pub fn has(&self, flag: &str) -> bool {
        self.0.iter().any(|arg| arg == flag)
    }

    /// The files of the crate's direct dependencies.
    pub fn externs(&self) -> impl Iterator<Item = &Path> {
        let externs = self.values(&["--extern"]).into_iter();
        externs.filter_map(|value| Some(Path::new(value.split_once('=')?.1)))
    }

    /// Whether LLVM optimizes this crate together with its dependencies.
    pub fn runs_lto(&self) -> bool {
        !matches!(
            self.codegen("lto"),
            None | Some("off" | "no" | "n" | "false")
        )
    }

    pub fn debug_info(&self) -> DebugInfo {
        match self.codegen("debuginfo") {
            Some("0" | "none" | "line-directives-only") => DebugInfo::None,
            Some("line-tables-only") => DebugInfo::Lines,
            None if !self.has("-g") => DebugInfo::None,
            _ => DebugInfo::More,
        }
    }
}

/// How much debug information a command line asks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DebugInfo {
    None,
    Lines,
    More,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn invocation(line: &str) -> Invocation {
        Invocation(line.split(' ').map(String::from).collect())
    }

    #[test]
    fn the_last_spelling_of_a_codegen_option_wins() {
        for last in [
            "-C linker=b",
            "-Clinker=b",
            "--codegen linker=b",
            "--codegen=linker=b",
        ] {
            let line = format!("-C linker=a {last} -C linker-flavor=gcc");
            assert_eq!(invocation(&line).codegen("linker"), Some("b"), "{line}");
        }
    }

    #[test]
    fn lto_is_on_unless_turned_off() {
        assert!(invocation("-C lto").runs_lto());
        assert!(invocation("-C lto=thin").runs_lto());
        assert!(!invocation("-C lto=off").runs_lto());
        assert!(!invocation("-C linker-plugin-lto").runs_lto());
    }

    #[test]
    fn externs_without_a_file_are_skipped() {
        let invocation = invocation("--extern proc_macro --extern priv:a=/x=y/liba.rlib");
        let externs: Vec<_> = invocation.externs().collect();
        assert_eq!(externs, [Path::new("/x=y/liba.rlib")]);
    }
}

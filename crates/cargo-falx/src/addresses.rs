//! Links a program that has mirrored kernels, and writes into it the addresses that those need.

use std::ffi::OsString;
use std::io::{Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use falx_compiler::executable;
use fs_err as fs;

use crate::cargo;

/// Room for the statics and constants of most programs. With too little, the linker runs again.
const SPARE: usize = 32 << 10;
/// The arguments that would drop the symbols in which the addresses are found.
const STRIPPING: [&str; 4] = ["-Wl,--strip-all", "-Wl,-s", "-s", "-Wl,--discard-all"];

/// The file that a linker is told to write.
pub fn output(args: &[OsString]) -> Result<PathBuf> {
    let named = |args: &mut dyn Iterator<Item = OsString>| args.skip_while(|it| it != "-o").nth(1);
    // rustc moves a long command line to a file, with an argument on each line.
    let listed = || {
        let file = args
            .iter()
            .filter_map(|it| it.to_str()?.strip_prefix('@'))
            .next_back()?;
        let text = fs::read_to_string(file).ok()?.replace("\\ ", " ");
        named(&mut text.lines().map(OsString::from))
    };
    let output = named(&mut args.iter().cloned()).or_else(listed);
    Ok(output.context("the linker was given no output")?.into())
}

/// Runs `linker`, with one more object file at `place` in its arguments.
pub fn link(
    linker: &Path,
    mut args: Vec<OsString>,
    place: usize,
    folder: &Path,
    imports: &[String],
) -> Result<ExitCode> {
    let (program, object) = (output(&args)?, folder.join("symbols.o"));
    args.insert(place, object.clone().into());
    let run = |contents: &[u8], strips: bool| -> Result<ExitCode> {
        fs::write(&object, executable::object(contents)?)?;
        let mut command = Command::new(linker);
        command.args(
            args.iter()
                .filter(|&arg| strips || !STRIPPING.iter().any(|it| arg == it)),
        );
        let status = command
            .status()
            .with_context(|| cargo::cannot_run(&command))?;
        Ok(cargo::exit_code(status).into())
    };

    let mut contents = vec![0; SPARE + imports.iter().map(|it| it.len() + 16).sum::<usize>()];
    let table = loop {
        let code = run(&contents, false)?;
        if code != ExitCode::SUCCESS {
            return Ok(code);
        }
        let table = executable::locate(&fs::read(&program)?, imports)?;
        if table.bytes.len() <= contents.len() {
            break table;
        }
        contents.resize(table.bytes.len() + SPARE, 0);
    };
    if args.iter().any(|arg| STRIPPING.iter().any(|it| arg == it)) {
        // Symbols are not loaded, so dropping them moves nothing.
        contents[..table.bytes.len()].copy_from_slice(&table.bytes);
        return run(&contents, true);
    }
    let mut file = fs::OpenOptions::new().write(true).open(&program)?;
    file.seek(SeekFrom::Start(table.room.start))?;
    file.write_all(&table.bytes)?;
    Ok(ExitCode::SUCCESS)
}

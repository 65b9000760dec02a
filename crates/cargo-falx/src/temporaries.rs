//! The files that `-Csave-temps` leaves beside a crate's outputs.

use std::path::{Path, PathBuf};

use anyhow::Result;
use fs_err as fs;

use crate::store;

/// One file of one codegen unit: `STEM.UNIT.rcgu.KIND`.
pub struct Temporary {
    pub path: PathBuf,
    /// In an incremental build, this ends with a dot and a random word.
    pub unit: String,
    kind: String,
}

impl Temporary {
    /// Whether this is the bitcode that LLVM was given. A reused unit leaves none.
    pub fn is_bitcode(&self) -> bool {
        self.kind == "no-opt.bc"
    }

    /// Whether this is the unit's object. A reused unit leaves one too.
    pub fn is_object(&self) -> bool {
        self.kind == "o"
    }
}

/// The temporaries in `folder` whose names start with `prefix`.
pub fn list(folder: &Path, prefix: &str) -> Result<Vec<Temporary>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        let rest = name.to_str().and_then(|name| name.strip_prefix(prefix));
        // Split debug info is an output: the executable refers to it.
        if let Some((unit, kind)) = rest.and_then(|rest| rest.rsplit_once(".rcgu."))
            && kind != "dwo"
        {
            found.push(Temporary {
                path: entry.path(),
                unit: unit.into(),
                kind: kind.into(),
            });
        }
    }
    Ok(found)
}

/// Runs `compile`, and removes the scratch folders that rustc leaves in `folder`.
///
/// Their names are random and do not say whose they are. So every rustc shares a lock while it
/// runs, and the last to finish sweeps.
pub fn sweeping<T>(folder: &Path, compile: impl FnOnce() -> Result<T>) -> Result<T> {
    // Windows cannot lock a folder.
    fs::create_dir_all(folder.join(store::FOLDER))?;
    let open = || std::fs::File::create(folder.join(store::FOLDER).join("lock"));
    let shared = open()?;
    shared.lock_shared()?;
    let result = compile();
    // Under Wine, `unlock` fails.
    drop(shared);
    let lock = open()?;
    if lock.try_lock().is_ok() {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let name = entry.file_name();
            let scratch = matches!(
                name.as_encoded_bytes().split_at_checked(5),
                Some((b"rustc" | b"rmeta", random)) if random.len() == 6
            );
            if scratch && entry.file_type()?.is_dir() {
                fs::remove_dir_all(entry.path())?;
            }
        }
    }
    result
}

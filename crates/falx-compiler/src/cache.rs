//! Compiled kernels on disk, named by a hash of everything that went into them.
//!
//! Files are only ever created whole, under a name that fixes their contents, so links can share the
//! folder with no lock. Using a file updates its time, by which `cargo falx` prunes.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tempfile::NamedTempFile;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use crate::error::Error;
use crate::library;
use crate::sources::Sources;

/// The ending of a kernel's module after the shared passes, or as it was when they failed.
pub const IR: &str = "bc";

pub fn path(folder: &Path, key: &str, ending: &str) -> PathBuf {
    folder.join(format!("{key}.{ending}"))
}

pub struct Cache {
    folder: PathBuf,
    /// Has taken in what all kernels depend on.
    common: Xxh3,
}

impl Cache {
    pub fn open(folder: &Path, sources: &Sources, shader_limit: u64) -> Result<Self, Error> {
        fs::create_dir_all(folder).map_err(Error::file(folder))?;
        let compiler = std::env::current_exe().and_then(fs::metadata);
        let compiler = compiler.map_err(Error::file(Path::new("the compiler's executable")))?;
        let mut common = Xxh3::new();
        common.update(format!("{} {:?}", compiler.len(), compiler.modified().ok()).as_bytes());
        common.update(crate::llvm::identity().as_bytes());
        common.update(sources.host.triple().as_bytes());
        common.update(&shader_limit.to_le_bytes());
        let mut late: Vec<u128> = (sources.units.iter())
            .filter(|unit| library::LINKED_LATE.contains(&unit.krate.as_str()))
            .map(|unit| xxh3_128(unit.bitcode()))
            .collect();
        late.sort_unstable();
        late.iter()
            .for_each(|hash| common.update(&hash.to_le_bytes()));
        Ok(Self {
            folder: folder.to_owned(),
            common,
        })
    }

    pub fn key(&self, parts: &[&[u8]]) -> String {
        let mut hash = self.common.clone();
        parts.iter().for_each(|part| hash.update(part));
        format!("{:032x}", hash.digest128())
    }

    pub fn path(&self, key: &str, ending: &str) -> PathBuf {
        path(&self.folder, key, ending)
    }

    /// Whether the file is there, which counts as a use.
    pub fn has(&self, key: &str, ending: &str) -> bool {
        // Windows sets the time only of a file that is open for writing.
        let file = File::options().write(true).open(self.path(key, ending));
        file.and_then(|file| file.set_modified(SystemTime::now()))
            .is_ok()
    }

    pub fn read(&self, key: &str, ending: &str) -> Option<Vec<u8>> {
        self.has(key, ending)
            .then(|| fs::read(self.path(key, ending)).ok())?
    }

    pub fn write(&self, key: &str, ending: &str, bytes: &[u8]) -> Result<PathBuf, Error> {
        let path = self.path(key, ending);
        let write = || {
            let mut file = NamedTempFile::new_in(&self.folder)?;
            file.write_all(bytes)?;
            match file.persist(&path) {
                // Windows does not replace a file that another link is reading.
                Err(error) if !path.exists() => Err(error.error),
                _ => Ok(()),
            }
        };
        write().map_err(Error::file(&path))?;
        Ok(path)
    }

    /// Writes a file that is named by its own contents.
    pub fn store(&self, bytes: &[u8], ending: &str) -> Result<PathBuf, Error> {
        self.write(&self.key(&[bytes]), ending, bytes)
    }
}

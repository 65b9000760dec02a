//! What a driver has made of a program, kept on disk. It is named by a hash of the image, the device and the driver.
//!
//! A file appears whole or not at all, so processes share the folder with no lock. It starts with a
//! checksum, because a driver may crash on a damaged binary.

use std::cmp::Reverse;
use std::env;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::SystemTime;

use xxhash_rust::xxh3::{Xxh3, xxh3_128_with_seed};

/// The bytes of the most recently used programs that are kept.
const CAPACITY: u64 = 512 << 20;

/// One program's place in the cache.
pub(super) struct Cached {
    folder: PathBuf,
    key: u128,
}

impl Cached {
    /// The place for what a back end builds from `parts`, unless the cache is switched off.
    pub fn of(backend: &str, parts: &[&[u8]]) -> Option<Self> {
        let root = match env::var_os("FALX_CACHE_DIR") {
            Some(folder) if folder.is_empty() => return None,
            Some(folder) => PathBuf::from(folder),
            None => dirs::cache_dir()?.join("falx"),
        };
        Some(Self::within(root.join(backend), parts))
    }

    pub fn within(folder: PathBuf, parts: &[&[u8]]) -> Self {
        let mut hash = Xxh3::new();
        for part in parts {
            hash.update(&part.len().to_le_bytes());
            hash.update(part);
        }
        Self {
            folder,
            key: hash.digest128(),
        }
    }

    fn path(&self) -> PathBuf {
        self.folder.join(format!("{:032x}", self.key))
    }

    /// Also tells a file from another program's.
    fn checksum(&self, binary: &[u8]) -> [u8; 16] {
        xxh3_128_with_seed(binary, self.key as u64).to_le_bytes()
    }

    pub fn read(&self) -> Option<Vec<u8>> {
        let bytes = fs::read(self.path()).ok()?;
        let (checksum, binary) = bytes.split_first_chunk()?;
        // A folder that cannot be written is still of use. Windows sets the time only of a file that is
        // open for writing.
        let file = File::options().write(true).open(self.path());
        _ = file.and_then(|file| file.set_modified(SystemTime::now()));
        (*checksum == self.checksum(binary)).then(|| binary.to_vec())
    }

    pub fn write(&self, binary: &[u8]) -> io::Result<()> {
        static PRUNED: Once = Once::new();
        fs::create_dir_all(&self.folder)?;
        PRUNED.call_once(|| prune(&self.folder, CAPACITY));
        // Its name is like the others', so one that a crash leaves behind is pruned in its turn.
        let draft = self
            .folder
            .join(format!("{:032x}", RandomState::new().hash_one(self.key)));
        let written = fs::write(&draft, [&self.checksum(binary), binary].concat());
        (written.and_then(|()| fs::rename(&draft, self.path())))
            .inspect_err(|_| _ = fs::remove_file(&draft))
    }
}

/// Removes the programs that were used longest ago, until the rest take at most `capacity` bytes.
fn prune(folder: &Path, capacity: u64) {
    let describe = |entry: io::Result<fs::DirEntry>| {
        let entry = entry.ok().filter(|it| it.file_name().len() == 32)?;
        let metadata = entry.metadata().ok()?;
        Some((
            Reverse(metadata.modified().ok()?),
            metadata.len(),
            entry.path(),
        ))
    };
    let mut files = Vec::from_iter(
        fs::read_dir(folder)
            .into_iter()
            .flatten()
            .filter_map(describe),
    );
    files.sort_unstable();
    let mut total = 0;
    for (_, size, path) in files {
        total += size;
        if total > capacity {
            _ = fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_damaged_or_misplaced_file_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        let [first, second] = [[&b"ab"[..], b"c"], [b"a", b"bc"]]
            .map(|parts| Cached::within(folder.path().into(), &parts));
        first.write(b"binary").unwrap();
        assert_eq!(
            (first.read(), second.read()),
            (Some(b"binary".into()), None)
        );
        let whole = fs::read(first.path()).unwrap();
        fs::write(second.path(), &whole).unwrap();
        assert_eq!(second.read(), None);
        for index in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[index] ^= 1;
            for damaged in [&flipped, &whole[..index]] {
                fs::write(first.path(), damaged).unwrap();
                assert_eq!(first.read(), None);
            }
        }
    }

    #[test]
    fn pruning_keeps_what_was_used_last() {
        let folder = tempfile::tempdir().unwrap();
        let all = [1, 2, 3].map(|key| Cached::within(folder.path().into(), &[&[key]]));
        for (seconds, cached) in (1..).zip(&all) {
            cached.write(&[0; 84]).unwrap();
            let time = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
            File::options()
                .write(true)
                .open(cached.path())
                .unwrap()
                .set_modified(time)
                .unwrap();
        }
        all[0].read().unwrap();
        prune(folder.path(), 200);
        assert_eq!(all.map(|it| it.read().is_some()), [true, false, true]);
    }
}

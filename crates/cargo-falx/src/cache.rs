//! Bounds the compiler's cache. The compiler touches each file that it reuses.

use std::cmp::Reverse;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use fs_err as fs;

use crate::store::absent_is_fine;

const HOUR: Duration = Duration::from_hours(1);
/// A file unused for this long is removed.
const MAX_AGE: Duration = Duration::from_hours(30 * 24);
/// Past this size the longest unused go too, except those that a running link might need.
const MAX_BYTES: u64 = 1 << 30;

struct File {
    path: PathBuf,
    age: Duration,
    bytes: u64,
}

/// Removes old files, at most once an hour.
pub fn prune(cache: &Path) -> Result<()> {
    let stamp = cache.join("last-pruned");
    if fs::metadata(&stamp).is_ok_and(|stamp| age(&stamp) < HOUR) {
        return Ok(());
    }
    fs::write(stamp, "")?;
    let mut files = Vec::new();
    list(cache, &mut files)?;
    for file in surplus(files) {
        absent_is_fine(fs::remove_file(file))?;
    }
    Ok(())
}

fn surplus(mut files: Vec<File>) -> impl Iterator<Item = PathBuf> {
    files.sort_by_key(|file| Reverse(file.age));
    let mut total: u64 = files.iter().map(|file| file.bytes).sum();
    files.into_iter().map_while(move |file| {
        let goes = file.age > MAX_AGE || (total > MAX_BYTES && file.age > HOUR);
        total -= file.bytes;
        goes.then_some(file.path)
    })
}

fn list(folder: &Path, files: &mut Vec<File>) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        match fs::symlink_metadata(&path) {
            Ok(metadata) if metadata.is_dir() => list(&path, files)?,
            Ok(metadata) => files.push(File {
                path,
                age: age(&metadata),
                bytes: metadata.len(),
            }),
            // Another link has renamed it.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

fn age(metadata: &std::fs::Metadata) -> Duration {
    let age = metadata
        .modified()
        .ok()
        .and_then(|time| time.elapsed().ok());
    age.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Which files go, of those with these ages in hours and sizes in MiB.
    fn removed(files: &[(u32, u64)]) -> Vec<PathBuf> {
        let file = |&(hours, mebibytes): &(u32, u64)| File {
            path: hours.to_string().into(),
            age: HOUR * hours,
            bytes: mebibytes << 20,
        };
        surplus(files.iter().map(file).collect()).collect()
    }

    #[test]
    fn a_small_cache_loses_only_what_is_old() {
        assert_eq!(removed(&[(5, 1), (800, 1), (700, 1)]), [Path::new("800")]);
    }

    #[test]
    fn a_large_cache_loses_its_oldest_until_it_fits() {
        assert_eq!(removed(&[(2, 500), (4, 500), (3, 500)]), [Path::new("4")]);
    }

    #[test]
    fn files_in_use_stay_whatever_their_size() {
        assert!(removed(&[(0, 5000)]).is_empty());
    }
}

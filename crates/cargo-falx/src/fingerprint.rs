//! A hash of the library's sources, which tells two commits of one version apart.
//!
//! The build script takes it of the library beside the tool, and the tool of the one in a program.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{fs, io};

/// The packages that end up in a user's program.
const LIBRARY: [&str; 5] = [
    "falx",
    "falx-device",
    "falx-heap",
    "falx-image",
    "falx-macros",
];

/// The source folders of the library's packages that lie beside `package`. In a checkout a package's
/// folder has its name, and unpacked from an archive it has its version too.
pub fn folders(package: &Path) -> Vec<PathBuf> {
    let find = |name: &str| {
        let names = [name.into(), format!("{name}-{}", env!("CARGO_PKG_VERSION"))];
        let mut folders = names
            .into_iter()
            .map(|it: String| package.with_file_name(it).join("src"));
        folders.find(|folder| folder.is_dir())
    };
    LIBRARY.into_iter().filter_map(find).collect()
}

pub fn of(folders: &[PathBuf]) -> io::Result<String> {
    let mut hasher = DefaultHasher::new();
    (folders.iter()).try_for_each(|folder| add(folder, &mut hasher))?;
    Ok(format!("{:016x}", hasher.finish()))
}

fn add(folder: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    let paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    for path in paths {
        if path.is_dir() {
            add(&path, hasher)?;
        } else if path.is_file() && path.extension().is_some_and(|ending| ending == "rs") {
            (path.file_name(), fs::read(&path)?).hash(hasher);
        }
    }
    Ok(())
}

//! What only OpenCL devices have: programs that a driver builds, and their cache.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, thread};

use falx::Queue;

use crate::process::child;
use crate::support::queue_if;

fn opencl_queue() -> Option<Queue> {
    queue_if("an OpenCL device", |q| {
        q.device().id().starts_with("opencl")
    })
}

/// The one program in a cache, with what tells its file from a later one.
fn only_program(cache: &Path) -> (PathBuf, u64) {
    let files = Vec::from_iter(fs::read_dir(cache.join("opencl")).unwrap().flatten());
    assert_eq!(files.len(), 1, "{files:?}");
    (files[0].path(), files[0].metadata().unwrap().ino())
}

#[test]
fn the_cache_of_programs_survives_a_race_and_damage() {
    let Some(_) = opencl_queue() else { return };
    let cache = tempfile::tempdir().unwrap();
    let run = |folder: &Path| {
        let (passed, errors) = child("chain", &[("FALX_CACHE_DIR", folder.to_str().unwrap())]);
        assert!(passed, "{errors}");
    };
    thread::scope(|scope| {
        scope.spawn(|| run(cache.path()));
        run(cache.path());
    });
    let (file, built) = only_program(cache.path());
    run(cache.path());
    assert_eq!(only_program(cache.path()).1, built, "it was built again");

    let mut bytes = fs::read(&file).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle..].fill(0xff);
    fs::write(&file, bytes).unwrap();
    run(cache.path());
    assert_ne!(only_program(cache.path()).1, built, "it was not repaired");
    // No folder can be made inside a file.
    run(&file);
}

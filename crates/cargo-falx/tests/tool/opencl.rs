//! What `cargo falx devices` says of OpenCL installations that falx cannot use, with a mock loader.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::workspace::{Run, TOOL};

/// The line about OpenCL, when `make` has written the file that is loaded as `libOpenCL.so.1`.
fn opencl_line(make: impl FnOnce(&Path)) -> String {
    let folder = tempfile::tempdir().unwrap();
    make(&folder.path().join("libOpenCL.so.1"));
    let mut devices = Command::new(TOOL);
    devices
        .arg("devices")
        .env("LD_LIBRARY_PATH", folder.path())
        .env_remove("OPENCL_DYLIB_PATH");
    let listing = devices.succeeds().stdout;
    let lines = Vec::from_iter(listing.lines().filter(|line| line.starts_with("opencl")));
    assert!(
        lines.len() == 1 && lines[0].contains("not available"),
        "{listing}"
    );
    lines[0].into()
}

fn with_mock(platforms: u32) -> String {
    opencl_line(|loader| {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tool/opencl.c");
        let platforms = format!("-DPLATFORMS={platforms}");
        Command::new("cc")
            .args(["-shared", "-fPIC", source, &platforms, "-o"])
            .arg(loader)
            .succeeds();
    })
}

#[test]
fn each_reason_that_opencl_has_no_device_is_told() {
    for (line, reason) in [
        (
            opencl_line(|loader| fs::write(loader, "").unwrap()),
            "no OpenCL loader",
        ),
        (with_mock(0), "finds no platform"),
        (with_mock(1), "`Old` of the platform `Mock` takes no SPIR-V"),
    ] {
        assert!(line.contains(reason), "{line}");
    }
}

//! Loaders, drivers and caches that are missing, broken or lack something, and which device is the default.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs};

use falx::{Buffer, Device, ErrorKind, Queue, Result};
use libloading::Library;

use crate::children::{is_child, run_in_child};
use crate::queue;
use crate::support::{assert_fails, has_images};

/// A folder with the mock loader, and the mock NVIDIA driver under the name of the real one.
fn mocks() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let folder = env::current_exe().unwrap().with_extension("mocks");
        fs::create_dir_all(&folder).unwrap();
        for (library, source) in [
            ("loader.so", include_str!("mock.c")),
            ("libcuda.so.1", include_str!("../device/mocks/cuda.c")),
        ] {
            // Another run of these tests may be using the folder, so each library appears whole.
            let scratch = tempfile::tempdir_in(&folder).unwrap();
            fs::write(scratch.path().join("mock.c"), source).unwrap();
            let mut cc = Command::new("cc");
            cc.args(["-shared", "-fPIC", "mock.c", "-ldl", "-o", library]);
            assert!(cc.current_dir(&scratch).status().unwrap().success());
            fs::rename(scratch.path().join(library), folder.join(library)).unwrap();
        }
        folder
    })
}

/// Runs `body` in a process that chooses its own device, among mocks that behave as `words` say.
fn with_mocks(words: &str, variables: &[(&str, &str)], body: impl FnOnce() -> Result<()>) {
    if !is_child() && queue().device().name().contains("NVIDIA") {
        falx_testing::skip_the_rest("a driver that does not need the real libcuda.so.1");
    }
    let prepare = |child: &mut Command| {
        let real = env::var_os("FALX_VULKAN_LOADER").unwrap_or("libvulkan.so.1".into());
        child
            .env("FALX_TEST_LOADER", real)
            .env("FALX_VULKAN_LOADER", mocks().join("loader.so"))
            .env("LD_LIBRARY_PATH", mocks())
            .env("OPENCL_DYLIB_PATH", mocks().join("none.so"))
            .env("FALX_TEST_MOCK", words)
            .env_remove("FALX_DEVICE")
            .env_remove("FALX_VULKAN_AS_IF")
            .env_remove("CUDA_VISIBLE_DEVICES")
            .envs(variables.iter().copied());
    };
    run_in_child(&format!("{words} {variables:?}"), prepare, body);
}

/// The `Fault`s of the mock.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
enum Fault {
    None,
    Rejects,
    LostAtSubmit,
    LostAtWait,
    CounterJumps,
}

fn cause(fault: Fault) {
    // SAFETY: this is the function's type, and falx has the library open too.
    unsafe {
        let library = Library::new(env::var_os("FALX_VULKAN_LOADER").unwrap()).unwrap();
        library.get::<extern "C" fn(Fault)>(b"mock_fault").unwrap()(fault);
    }
}

fn assert_default(id: &str) -> Result<()> {
    Queue::new().map(|q| assert_eq!(q.device().id(), id))
}

fn assert_absent(cause: &str) {
    let error = assert_fails(
        Device::named("vulkan"),
        ErrorKind::DeviceUnavailable,
        &[cause],
    );
    let mut absent = falx::discover().absent.into_iter();
    assert!(
        absent.any(|it| it.backend == "vulkan" && it.reason.contains(cause)),
        "{error}"
    );
}

fn double(q: &Queue) -> Result<()> {
    let buffer = Buffer::from_vec(vec![1, 2, 3]);
    q.parallel_for(3, buffer.write(), |_, x| *x *= 2)?;
    buffer.to_vec().map(|all| assert_eq!(all, [2, 4, 6]))
}

#[test]
fn a_device_that_cannot_be_used_says_why_and_leaves_the_cpu() {
    let no_driver = [
        ("VK_DRIVER_FILES", "/no/such/driver.json"),
        ("VK_INSTANCE_LAYERS", ""),
    ];
    for (words, variables, reason) in [
        ("gpu no-addresses", &[][..], "lacks buffer device addresses"),
        ("gpu old", &[], "has Vulkan 1.1"),
        ("gpu", &no_driver, "finds no driver"),
    ] {
        with_mocks(words, variables, || {
            assert_absent(reason);
            assert_default("cpu")
        });
    }
}

#[test]
fn a_wrong_setting_is_an_error_that_names_it() {
    for (variable, value) in [
        ("FALX_VULKAN_LOADER", "/no/such/loader.so"),
        ("FALX_VULKAN_LOADER", "libm.so.6"),
        ("FALX_VULKAN_AS_IF", "discreet"),
    ] {
        with_mocks("gpu", &[(variable, value)], || {
            assert_absent(variable);
            assert_fails(
                Queue::new(),
                ErrorKind::DeviceUnavailable,
                &[variable, value],
            );
            Ok(())
        });
    }
}

#[test]
fn a_gpu_is_the_default_and_a_software_rasterizer_is_not() {
    with_mocks("software", &[], || {
        Device::named("vulkan").and(assert_default("cpu"))
    });
    with_mocks("gpu", &[], || {
        assert_default("vulkan:0").and(double(&Queue::new()?))
    });
    let hidden = [("CUDA_VISIBLE_DEVICES", "")];
    with_mocks("gpu", &hidden, || assert_default("vulkan:0"));
    with_mocks("gpu nvidia", &hidden, || {
        Device::named("vulkan").and(assert_default("cpu"))
    });
}

#[test]
fn vulkan_is_not_started_for_a_program_that_has_another_device() {
    with_mocks("forbidden", &[("FALX_DEVICE", "cpu")], || {
        double(&Queue::new()?)
    });
    if has_images("cuda") {
        with_mocks("forbidden cuda", &[], || assert_default("cuda:0"));
    }
}

#[test]
fn a_gpu_that_two_back_ends_offer_is_listed_once() {
    if !has_images("cuda") {
        return;
    }
    with_mocks("gpu cuda", &[], || {
        let [cuda, vulkan] = [Device::named("cuda")?, Device::named("vulkan")?];
        assert_eq!((cuda.uuid(), vulkan.uuid()), (Some([7; 16]), Some([7; 16])));
        assert!(Device::all().contains(&cuda) && !Device::all().contains(&vulkan));
        assert!(falx::discover().devices.contains(&vulkan));
        Ok(())
    });
}

#[test]
fn a_kernel_that_the_driver_cannot_compile_fails_alone() {
    with_mocks("gpu", &[], || {
        let (q, buffer) = (Queue::new()?, Buffer::from_vec(vec![1]));
        double(&q)?;
        cause(Fault::Rejects);
        let launch = || q.single_task(buffer.write(), |x| x[0] += 1);
        assert_fails(
            launch(),
            ErrorKind::Driver,
            &["drivers.rs", "cannot compile", "ERROR_UNKNOWN"],
        );
        double(&q)?;
        cause(Fault::None);
        launch()?;
        buffer.to_vec().map(|all| assert_eq!(all, [2]))
    });
}

#[test]
fn a_lost_device_fails_its_commands_and_the_data_that_only_it_held() {
    for fault in [Fault::LostAtSubmit, Fault::LostAtWait, Fault::CounterJumps] {
        // The first pattern needs no thread to wait for it, and the second does.
        for (kind, pattern) in [("gpu", [7; 8]), ("gpu", *b"attended"), ("software", [7; 8])] {
            with_mocks(&format!("{kind} {fault:?} {pattern:?}"), &[], || {
                let q = Queue::on(&Device::named("vulkan")?)?;
                let (kept, lost) = (Buffer::from_vec(vec![[1u8; 8]; 100]), Buffer::zeroed(100)?);
                q.copy(&kept, &lost)?.wait()?;
                let (other, words) = (Buffer::zeroed(100)?, ["vulkan:0 was reset"]);
                cause(fault);
                for event in [q.fill(&other, pattern)?, q.fill(&other, pattern)?] {
                    assert_fails(event.wait(), ErrorKind::Driver, &words);
                }
                assert_fails(lost.to_vec(), ErrorKind::Driver, &words);
                assert_fails(double(&q), ErrorKind::Driver, &words);
                assert_eq!(kept.to_vec()?, [[1; 8]; 100]);
                double(&Queue::on(&Device::named("cpu")?)?)
            });
        }
    }
}

#[test]
fn a_damaged_cache_of_pipelines_is_repaired() {
    let (q, cache) = (queue(), tempfile::tempdir().unwrap());
    let run = |case, folder: &Path| {
        run_in_child(
            case,
            |child| _ = child.env("FALX_CACHE_DIR", folder),
            || double(&q),
        );
    };
    run("run", cache.path());
    if is_child() {
        return;
    }
    let files = Vec::from_iter(fs::read_dir(cache.path().join("vulkan")).unwrap().flatten());
    let [file] = &Vec::from_iter(files.iter().map(|it| it.path()))[..] else {
        panic!("one kernel left {files:?}");
    };
    let whole = fs::read(file).unwrap();
    for damaged in [&whole[..whole.len() / 2], &vec![0xff; whole.len()], &[]] {
        fs::write(file, damaged).unwrap();
        run("run", cache.path());
        assert_ne!(fs::read(file).unwrap(), damaged);
    }
    // No folder can be made inside a file.
    run("run", file);
}

#[test]
fn a_forked_child_is_refused_and_harms_nothing() -> Result<()> {
    let q = queue();
    run_in_child(
        "fork",
        |_| {},
        || {
            let buffer = Buffer::filled(&q, 40 << 20, 1u8)?;
            double(&q).and(q.wait())?;
            // SAFETY: the child ends without returning, and the parent waits for it.
            unsafe {
                let (child, mut status) = (libc::fork(), -1);
                if child == 0 {
                    let is_refused = double(&q).is_err_and(|it| it.to_string().contains("forked"));
                    drop(buffer);
                    libc::_exit(i32::from(!is_refused));
                }
                libc::waitpid(child, &mut status, 0);
                assert_eq!(status, 0);
            }
            assert_eq!(buffer.sub_buffer(..2)?.to_vec()?, [1, 1]);
            double(&q)
        },
    );
    Ok(())
}

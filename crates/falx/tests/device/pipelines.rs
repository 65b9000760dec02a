//! Has the device's driver compile each kernel, and launches none. `.ci/drivers` reads the results.

use std::fs::{self, File};
use std::io::Write;
use std::{env, mem};

use falx::{ErrorKind, Kernel, Result};

use crate::support::queue;

fn processor_seconds() -> f64 {
    // SAFETY: zeroes are a valid time, and the call only writes that.
    let now = unsafe {
        let mut now = mem::zeroed();
        libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut now);
        now
    };
    now.tv_sec as f64 + now.tv_nsec as f64 * 1e-9
}

/// Has a signal end the process once it has computed for `seconds` more, or waited for far longer.
fn allow(seconds: u32) {
    let limit = libc::rlimit {
        rlim_cur: processor_seconds().ceil() as u64 + u64::from(seconds),
        rlim_max: libc::RLIM_INFINITY,
    };
    // SAFETY: neither call writes to memory.
    unsafe {
        assert_eq!(libc::setrlimit(libc::RLIMIT_CPU, &limit), 0);
        libc::alarm(10 * seconds);
    }
}

/// Adds a line to a file for each kernel that it has none for: the name, the place, the outcome, the
/// seconds and any error. The first two are written beforehand, so they show which kernel ended a process.
#[test]
#[ignore = "`.ci/drivers` runs it"]
fn each_kernel_is_compiled() -> Result<()> {
    let [path, wanted, seconds] = ["RESULTS", "KERNELS", "SECONDS"]
        .map(|name| env::var(format!("FALX_TEST_{name}")).unwrap());
    let done = fs::read_to_string(&path).unwrap().lines().count();
    let mut results = File::options().append(true).open(path).unwrap();
    let q = queue();
    println!("falx lists `{}`", q.device().name());
    let mut kernels = Kernel::all()?;
    kernels.retain(|kernel| kernel.name().contains(&wanted));
    for kernel in &kernels[done..] {
        let (file, line) = kernel.source().unwrap_or_default();
        write!(results, "{}\t{file}:{line}\t", kernel.name()).unwrap();
        allow(seconds.parse().unwrap());
        let start = processor_seconds();
        let checked = kernel.check(q.device());
        let took = processor_seconds() - start;
        let outcome = match checked.as_ref().map_err(|error| error.kind()) {
            Ok(()) => "compiled",
            Err(ErrorKind::KernelNotSupported) => "unsupported",
            Err(_) => "refused",
        };
        let error = checked.map_or_else(|it| it.to_string().replace('\n', " "), |()| String::new());
        writeln!(results, "{outcome}\t{took:.2}\t{error}").unwrap();
    }
    Ok(())
}

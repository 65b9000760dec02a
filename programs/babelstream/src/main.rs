//! BabelStream, the benchmark of memory bandwidth, in double precision. The output and the
//! validation are those of its version 5.0.

mod stream;

use std::time::Instant;

use anyhow::{Result, ensure};
use falx::Queue;

use crate::stream::{SCALAR, START, Stream};

const USAGE: &str = "\
usage: babelstream [OPTIONS]
  -s, --arraysize N   elements in each array [33554432]
  -n, --numtimes N    runs of each kernel, of which the first is not counted [100]
      --csv           print only the table, as comma-separated values";

/// Each kernel's name, and how many arrays it reads or writes.
const KERNELS: [(&str, usize); 5] = [
    ("Copy", 2),
    ("Mul", 2),
    ("Add", 3),
    ("Triad", 3),
    ("Dot", 2),
];

fn timed<T>(work: impl FnOnce() -> falx::Result<T>) -> falx::Result<(T, f64)> {
    let start = Instant::now();
    Ok((work()?, start.elapsed().as_secs_f64()))
}

/// Compares the results with those of the same steps on one element.
fn validate(arrays: &[Vec<f64>; 3], sum: f64, times: usize) -> Result<()> {
    let [mut a, mut b, mut c] = START;
    for _ in 0..times {
        b = SCALAR * a;
        c = a + b;
        a = b + SCALAR * c;
    }
    let n = arrays[0].len() as f64;
    for (array, (name, want)) in arrays.iter().zip([('a', a), ('b', b), ('c', c)]) {
        let error = array.iter().map(|x| (x - want).abs()).sum::<f64>() / n;
        ensure!(
            error <= 100.0 * f64::EPSILON,
            "Validation failed on {name}[]. Average error {error:e}"
        );
    }
    let want = a * b * n;
    let error = (sum - want).abs() / want.max(f64::MIN_POSITIVE);
    ensure!(
        error <= 1e-8,
        "Validation failed on sum. Error {error:e}\nSum was {sum} but should be {want}"
    );
    Ok(())
}

fn main() -> Result<()> {
    let mut arguments = pico_args::Arguments::from_env();
    let n: usize = arguments
        .opt_value_from_str(["-s", "--arraysize"])?
        .unwrap_or(1 << 25);
    let times: usize = arguments
        .opt_value_from_str(["-n", "--numtimes"])?
        .unwrap_or(100);
    let csv = arguments.contains("--csv");
    ensure!(arguments.finish().is_empty(), USAGE);
    ensure!(
        n > 0 && times > 1,
        "it takes at least one element and two runs"
    );

    let q = Queue::new()?;
    let device = q.device().name().to_owned();
    let stream = Stream::new(q, n)?;
    let ((), init) = timed(|| stream.init())?;
    let (mut rounds, mut sum) = (Vec::new(), 0.0);
    for _ in 0..times {
        rounds.push([
            timed(|| stream.copy())?.1,
            timed(|| stream.mul())?.1,
            timed(|| stream.add())?.1,
            timed(|| stream.triad())?.1,
            timed(|| stream.dot().map(|dot| sum = dot))?.1,
        ]);
    }
    let (arrays, read) = timed(|| stream.read())?;
    validate(&arrays, sum, times)?;

    let megabytes = |arrays: usize| (arrays * size_of::<f64>()) as f64 * n as f64 / 1e6;
    if csv {
        println!(
            "function,num_times,n_elements,sizeof,max_mbytes_per_sec,min_runtime,max_runtime,avg_runtime"
        );
    } else {
        println!("BabelStream\nVersion: 5.0\nImplementation: falx");
        println!("Running kernels {times} times\nPrecision: double");
        for (name, size) in [("Array", megabytes(1)), ("Total", megabytes(3))] {
            println!("{name} size: {size:.1} MB (={:.1} GB)", size / 1e3);
        }
        println!("Using falx device {device}");
        for (name, seconds) in [("Init", init), ("Read", read)] {
            println!(
                "{name}: {seconds:.6} s (={:.6} MBytes/sec)",
                megabytes(3) / seconds
            );
        }
        println!("Function    MBytes/sec  Min (sec)   Max         Average     ");
    }
    for (kernel, (name, arrays)) in KERNELS.into_iter().enumerate() {
        let seconds = || rounds[1..].iter().map(|round| round[kernel]);
        let (min, max) = (
            seconds().fold(f64::INFINITY, f64::min),
            seconds().fold(0.0, f64::max),
        );
        let (rate, mean) = (
            megabytes(arrays) / min,
            seconds().sum::<f64>() / (times - 1) as f64,
        );
        if csv {
            println!(
                "{name},{times},{n},{},{rate},{min},{max},{mean}",
                size_of::<f64>()
            );
        } else {
            println!("{name:<12}{rate:<12.3}{min:<12.5}{max:<12.5}{mean:<12.5}");
        }
    }
    Ok(())
}

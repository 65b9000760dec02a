//! A kernel with a large call graph, which a driver may take long to compile.

use std::str::FromStr;
use std::time::Instant;

use falx::Buffer;

use crate::bench::{Bench, Figure, Report};

const LINES: usize = 1024;
const WIDTH: usize = 96;

/// A line such as `Probe 7; id = 12; samples = 1.5, -2e3`.
#[derive(Default)]
struct Record {
    name: String,
    id: Option<i64>,
    samples: Vec<f64>,
}

impl FromStr for Record {
    type Err = ();

    fn from_str(line: &str) -> Result<Self, ()> {
        let mut record = Self::default();
        for field in line.split(';').map(str::trim) {
            match field.split_once(" = ") {
                None => record.name = field.replace(' ', "_").to_ascii_lowercase(),
                Some(("id", id)) => record.id = Some(id.parse().map_err(drop)?),
                Some(("samples", list)) => {
                    let samples = list.split(',').map(|it| it.trim().parse().map_err(drop));
                    record.samples = samples.collect::<Result<_, _>>()?;
                }
                Some(_) => return Err(()),
            }
        }
        Ok(record)
    }
}

fn digest(line: &[u8]) -> Option<u64> {
    let record: Record = str::from_utf8(line).ok()?.parse().ok()?;
    let words =
        (record.name.bytes().map(u64::from)).chain(record.samples.iter().map(|it| it.to_bits()));
    Some(words.fold(record.id? as u64, |hash, it| hash.wrapping_mul(31) ^ it))
}

/// Its first launch. Switch off the caches of falx and of the driver, and run this workload alone.
pub fn first_launch(bench: &Bench) -> anyhow::Result<Report> {
    let line = |i| {
        format!(
            "Probe {i}; id = -{i}; samples = {}, {i}e-3",
            1.0 / f64::from(i + 1)
        )
    };
    let text = String::from_iter((0..LINES as u32).map(|i| format!("{:WIDTH$}", line(i))));
    let expected: Option<Vec<u64>> = text.as_bytes().chunks(WIDTH).map(digest).collect();
    let (q, text) = (&bench.queue, Buffer::from_vec(text.into_bytes()));
    let digests = Buffer::zeroed(LINES)?;
    q.fill(&digests, 0u64)?.wait()?;
    let start = Instant::now();
    q.parallel_for(LINES, (text.read(), digests.write()), |i, (text, out)| {
        *out = digest(&text[i * WIDTH..][..WIDTH]).unwrap_or(0);
    })?
    .wait()?;
    let figure = Figure::Time(start.elapsed().as_secs_f64());
    let digests = digests.to_vec()?;
    anyhow::ensure!(Some(&digests) == expected.as_ref(), "wrong result");
    let checksum = digests.into_iter().fold(0, u64::wrapping_add);
    Ok(Report { figure, checksum })
}

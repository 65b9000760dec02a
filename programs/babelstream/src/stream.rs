//! The three arrays and the five kernels. Each waits for its kernel, as BabelStream's timing requires.

use falx::{Buffer, Queue, Result};

/// The first values of `a`, `b` and `c`.
pub const START: [f64; 3] = [0.1, 0.2, 0.0];
pub const SCALAR: f64 = 0.4;

pub struct Stream {
    q: Queue,
    n: usize,
    a: Buffer<f64>,
    b: Buffer<f64>,
    c: Buffer<f64>,
    sum: Buffer<f64>,
}

impl Stream {
    pub fn new(q: Queue, n: usize) -> Result<Self> {
        let [a, b, c, sum] = [n, n, n, 1].map(Buffer::zeroed);
        let (a, b, c, sum) = (a?, b?, c?, sum?);
        Ok(Self { q, n, a, b, c, sum })
    }

    pub fn init(&self) -> Result<()> {
        let Self { q, a, b, c, .. } = self;
        for (array, value) in [a, b, c].into_iter().zip(START) {
            q.fill(array, value)?;
        }
        q.wait()
    }

    pub fn read(&self) -> Result<[Vec<f64>; 3]> {
        Ok([self.a.to_vec()?, self.b.to_vec()?, self.c.to_vec()?])
    }

    pub fn copy(&self) -> Result<()> {
        let Self { q, n, a, c, .. } = self;
        q.parallel_for(*n, (a.read(), c.write()), |i, (a, c)| *c = a[i])?
            .wait()
    }

    pub fn mul(&self) -> Result<()> {
        let Self { q, n, b, c, .. } = self;
        q.parallel_for(*n, (b.write(), c.read()), |i, (b, c)| *b = SCALAR * c[i])?
            .wait()
    }

    pub fn add(&self) -> Result<()> {
        let Self { q, n, a, b, c, .. } = self;
        let arrays = (a.read(), b.read(), c.write());
        q.parallel_for(*n, arrays, |i, (a, b, c)| *c = a[i] + b[i])?
            .wait()
    }

    pub fn triad(&self) -> Result<()> {
        let Self { q, n, a, b, c, .. } = self;
        let arrays = (a.write(), b.read(), c.read());
        q.parallel_for(*n, arrays, |i, (a, b, c)| *a = b[i] + SCALAR * c[i])?
            .wait()
    }

    pub fn dot(&self) -> Result<f64> {
        let Self {
            q, n, a, b, sum, ..
        } = self;
        let arrays = (a.read(), b.read(), sum.sum().discard());
        q.parallel_for(*n, arrays, |i, (a, b, sum)| *sum += a[i] * b[i])?;
        Ok(sum.host_read()?[0])
    }
}

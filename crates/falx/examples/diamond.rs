//! Four kernels whose order follows from what they read and write.
//!
//! ```text
//!     A
//!    / \      the first two kernels only read A, so they may run together
//!   B   C
//!    \ /      the third waits for both
//!     D       and the fourth, which divides D, waits for the third
//! ```

use falx::{Buffer, Queue};

const LEN: usize = 16;

fn main() -> falx::Result<()> {
    let q = Queue::new()?;
    let mut numbers: [i32; LEN] = std::array::from_fn(|i| i as i32 + 1);

    Buffer::scope(&mut numbers, |a| {
        let (b, c, d) = (
            Buffer::zeroed(LEN)?,
            Buffer::zeroed(LEN)?,
            Buffer::zeroed(LEN)?,
        );

        // Discarding says that the old contents need not be copied to the device.
        q.parallel_for(LEN, (a.read(), b.write().discard()), |i, (a, b)| {
            *b = a[i] * 2
        })?;
        q.parallel_for(LEN, (a.read(), c.write().discard()), |i, (a, c)| {
            *c = a[i] * 2
        })?;
        let sum = (b.read(), c.read(), d.write().discard());
        q.parallel_for(LEN, sum, |i, (b, c, d)| *d = b[i] + c[i])?;
        q.parallel_for(LEN, d.write(), |_, d| *d /= 4)?;

        // Nothing has waited until now.
        let results: Vec<_> = d.host_read()?.iter().map(i32::to_string).collect();
        println!("{}", results.join(" "));
        Ok(())
    })
}

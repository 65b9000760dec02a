//! One hierarchy for devices with and without `f64`. Each class puts its double-precision method in
//! a set, and only the kernel that declares that set needs a device with the aspect.
//!
//! ```text
//! cargo falx run --example sets
//! ```

use falx::options::Calls;
use falx::{Aspect, Buffer, DeviceCopy, Object, Queue, Simulator};

/// The set of methods that compute in `f64`.
struct Precise;

#[falx::polymorphic]
trait Series {
    fn rough_sum(&self, terms: u16) -> f32;
    fn precise_sum(&self, terms: u16) -> f64;

    /// This needs the host. It has no mark, so it troubles only a kernel that calls it.
    fn log(&self) {
        std::fs::write("series.log", "summed").expect("the log is writable");
    }
}

/// The sum of `1 / k^power`.
#[derive(Clone, Copy, DeviceCopy)]
struct Zeta(i32);

/// The sum of `1 / base^k`.
#[derive(Clone, Copy, DeviceCopy)]
struct Geometric(u8);

impl Series for Zeta {
    #[falx::indirectly_callable]
    fn rough_sum(&self, terms: u16) -> f32 {
        (1..=terms).map(|k| f32::from(k).powi(-self.0)).sum()
    }

    #[falx::indirectly_callable(Precise)]
    fn precise_sum(&self, terms: u16) -> f64 {
        (1..=terms).map(|k| f64::from(k).powi(-self.0)).sum()
    }
}

impl Series for Geometric {
    #[falx::indirectly_callable]
    fn rough_sum(&self, terms: u16) -> f32 {
        (1..=terms)
            .map(|k| f32::from(self.0).powi(-i32::from(k)))
            .sum()
    }

    #[falx::indirectly_callable(Precise)]
    fn precise_sum(&self, terms: u16) -> f64 {
        (1..=terms)
            .map(|k| f64::from(self.0).powi(-i32::from(k)))
            .sum()
    }
}

const TERMS: u16 = 20_000;

fn sum_on(q: &Queue) -> falx::Result<()> {
    // Constructing needs no set, and no aspect of the methods.
    let series = Buffer::from_vec(vec![Object::<dyn Series>::new(Geometric(3)); 2]);
    q.single_task(series.write(), |series| series[0] = Object::new(Zeta(2)))?;

    let sums = Buffer::from_vec(vec![0.0; 2]);
    let precise = (q.with(Calls::<Precise>::new())).parallel_for(
        2,
        (series.read(), sums.write()),
        |i, (series, sum)| *sum = series[i].precise_sum(TERMS),
    );
    match precise {
        Ok(_) => println!("{}: {:?}", q.device(), sums.to_vec()?),
        Err(error) if !q.device().has(Aspect::Fp64) => {
            let sums = Buffer::from_vec(vec![0.0; 2]);
            q.parallel_for(2, (series.read(), sums.write()), |i, (series, sum)| {
                *sum = series[i].rough_sum(TERMS)
            })?;
            println!(
                "{}: {:?}, in f32 because {error}",
                q.device(),
                sums.to_vec()?
            );
        }
        Err(error) => return Err(error),
    }
    Ok(())
}

fn main() -> falx::Result<()> {
    if std::env::args().any(|argument| argument == "--log") {
        Object::<dyn Series>::new(Zeta(2)).log();
    }
    sum_on(&Queue::new()?)?;
    sum_on(&Queue::on(&Simulator::new().without(Aspect::Fp64).build())?)
}

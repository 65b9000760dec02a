//! A formula as a tree of trait objects, built on the host and evaluated recursively on the device.
//!
//! The nodes differ in size, and link to each other by virtual pointers.

use falx::mappers::MapperView;
use falx::{Buffer, DeviceCopy, PointerMapper, Queue, VirtualPtr};

#[falx::polymorphic]
trait Node {
    fn evaluate(&self, x: f32, memory: MapperView) -> f32;
}

type Link = VirtualPtr<dyn Node>;

#[derive(Clone, Copy, DeviceCopy)]
struct Variable;

impl Node for Variable {
    fn evaluate(&self, x: f32, _: MapperView) -> f32 {
        x
    }
}

#[derive(Clone, Copy, DeviceCopy)]
struct Quotient(Link, Link);

impl Node for Quotient {
    fn evaluate(&self, x: f32, memory: MapperView) -> f32 {
        memory.object(self.0).evaluate(x, memory) / memory.object(self.1).evaluate(x, memory)
    }
}

/// A polynomial in another node, with its coefficients from the highest power down.
#[derive(Clone, Copy, DeviceCopy)]
struct Polynomial<const N: usize>([f32; N], Link);

impl<const N: usize> Node for Polynomial<N> {
    fn evaluate(&self, x: f32, memory: MapperView) -> f32 {
        let x = memory.object(self.1).evaluate(x, memory);
        self.0.iter().fold(0.0, |sum, c| sum * x + c)
    }
}

/// Lambert's continued fraction: tan x = x / (1 - x² / (3 - x² / (5 - ...))).
fn tangent(mapper: &PointerMapper, terms: u8) -> falx::Result<Link> {
    let x: Link = mapper.store_object(Variable)?;
    let square = mapper.store_object(Polynomial([1.0, 0.0, 0.0], x))?;
    let odd = |term: u8| f32::from(2 * term + 1);
    let mut tail = mapper.store_object(Polynomial([odd(terms)], x))?;
    for term in (0..terms).rev() {
        let fraction = mapper.store_object(Quotient(square, tail))?;
        tail = mapper.store_object(Polynomial([-1.0, odd(term)], fraction))?;
    }
    mapper.store_object(Quotient(x, tail))
}

fn main() -> falx::Result<()> {
    let (q, mapper) = (Queue::new()?, PointerMapper::new());
    let root = tangent(&mapper, 6)?;

    let point = |i: usize| i as f32 / 5.0;
    let values = Buffer::from_vec(vec![0.0; 8]);
    q.parallel_for(
        8,
        (mapper.read(), values.write()),
        move |i, (memory, value)| *value = memory.object(root).evaluate(point(i), memory),
    )?;

    println!("{} nodes on {}", mapper.count(), q.device().name());
    for (i, value) in values.to_vec()?.into_iter().enumerate() {
        println!("tan {:.1} = {value:.5}", point(i));
        assert!((value - point(i).tan()).abs() < 1e-4);
    }
    Ok(())
}

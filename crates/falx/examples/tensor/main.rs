//! A small tensor library in Eigen's manner. Its allocator is a mapper, a slice is made by pointer
//! arithmetic, and a whole expression runs as one kernel.

mod expression;

use std::ops::Range;

use falx::{PointerMapper, Queue, Result};

use crate::expression::{Expression, Leaf, Node};

/// A view of elements that it does not own, like Eigen's `TensorMap`.
type Tensor = Expression<Leaf>;

impl Tensor {
    fn slice(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.0.len);
        let (data, len) = (self.0.data + range.start, range.len());
        Expression(Leaf { data, len })
    }
}

struct Device {
    queue: Queue,
    mapper: PointerMapper,
}

impl Device {
    fn tensor(&self, elements: &[f32]) -> Result<Tensor> {
        let (data, len) = (self.mapper.store_slice(elements)?, elements.len());
        Ok(Expression(Leaf { data, len }))
    }

    fn to_vec(&self, Expression(tensor): Tensor) -> Result<Vec<f32>> {
        self.mapper.slice(tensor.data, tensor.len)?.to_vec()
    }

    /// `target = value`, where `value` may read `target`.
    fn assign(&self, Expression(target): Tensor, value: impl Node) -> Result<()> {
        let (mut leaves, len) = (Vec::new(), target.len);
        value.collect(&mut leaves);
        assert!(leaves.iter().all(|leaf| leaf.len == len), "sizes differ");

        // A work-item may read the element that it writes, but not one that another writes.
        let is_shifted = |leaf: &Leaf| (1..len).contains(&(leaf.data - target.data).unsigned_abs());
        let out = match leaves.iter().any(is_shifted) {
            true => self.mapper.alloc(len)?,
            false => target.data,
        };
        let blocks = leaves.iter().map(|leaf| leaf.data).chain([out]);
        let blocks = self.mapper.scatter().blocks(blocks);
        self.queue.parallel_for(len, blocks, move |i, memory| {
            memory.set(out + i, value.at(i, memory))
        })?;
        if out != target.data {
            self.mapper.memcpy(&self.queue, target.data, out, len)?;
            // No need to wait: the block lives until the copy has ended.
            self.mapper.free(out)?;
        }
        Ok(())
    }
}

fn main() -> Result<()> {
    let (queue, mapper) = (Queue::new()?, PointerMapper::new());
    let device = Device { queue, mapper };
    let show = |what: &str, tensor: Tensor, expected: [f32; 4]| {
        let elements = device.to_vec(tensor)?;
        println!("{what:<32}{elements:?}");
        assert_eq!(elements, expected);
        Ok(())
    };
    let a = device.tensor(&[1.0, 2.0, 3.0, 4.0])?;
    let b = device.tensor(&[10.0, 20.0, 30.0, 40.0])?;

    device.assign(a, a + b)?;
    show("a = a + b", a, [11.0, 22.0, 33.0, 44.0])?;

    device.assign(b.slice(0..2), (a.slice(2..4) - b.slice(2..4)) * 0.5)?;
    show("b[..2] = (a[2..] - b[2..]) / 2", b, [1.5, 2.0, 30.0, 40.0])?;

    device.assign(a.slice(1..4), a.slice(1..4) + a.slice(0..3))?;
    show("a[1..] = a[1..] + a[..3]", a, [11.0, 33.0, 55.0, 77.0])
}

//! Lazy expressions. Operators only build a value, whose type is the expression's shape.

use std::ops::{Add, Mul, Sub};

use falx::VirtualPtr;
use falx::mappers::MapperScatterView;

/// What a kernel can evaluate an element of.
pub trait Node: Copy + Send + Sync + 'static {
    fn at(&self, index: usize, memory: MapperScatterView) -> f32;

    /// Adds the tensors that it reads to `leaves`.
    fn collect(&self, leaves: &mut Vec<Leaf>);
}

/// Consecutive elements, as a C library would hold them.
#[derive(Clone, Copy)]
pub struct Leaf {
    pub data: VirtualPtr<f32>,
    pub len: usize,
}

impl Node for Leaf {
    fn at(&self, index: usize, memory: MapperScatterView) -> f32 {
        memory.get(self.data + index)
    }

    fn collect(&self, leaves: &mut Vec<Leaf>) {
        leaves.push(*self);
    }
}

impl Node for f32 {
    fn at(&self, _: usize, _: MapperScatterView) -> f32 {
        *self
    }

    fn collect(&self, _: &mut Vec<Leaf>) {}
}

/// Gives a node operators.
#[derive(Clone, Copy)]
pub struct Expression<N>(pub N);

impl<N: Node> Node for Expression<N> {
    fn at(&self, index: usize, memory: MapperScatterView) -> f32 {
        self.0.at(index, memory)
    }

    fn collect(&self, leaves: &mut Vec<Leaf>) {
        self.0.collect(leaves);
    }
}

macro_rules! operator {
    ($Name:ident, $Trait:ident, $method:ident) => {
        #[derive(Clone, Copy)]
        pub struct $Name<A, B>(A, B);

        impl<A: Node, B: Node> Node for $Name<A, B> {
            fn at(&self, index: usize, memory: MapperScatterView) -> f32 {
                self.0.at(index, memory).$method(self.1.at(index, memory))
            }

            fn collect(&self, leaves: &mut Vec<Leaf>) {
                self.0.collect(leaves);
                self.1.collect(leaves);
            }
        }

        impl<A: Node, B: Node> $Trait<B> for Expression<A> {
            type Output = Expression<$Name<A, B>>;

            fn $method(self, other: B) -> Self::Output {
                Expression($Name(self.0, other))
            }
        }
    };
}

operator!(Sum, Add, add);
operator!(Difference, Sub, sub);
operator!(Product, Mul, mul);

//! How values differ between lanes, and where lanes wait for each other.
//!
//! Of the blocks that lanes have reached, the first in the [`Order`] always runs next, so lanes that
//! part meet again as early as they can. This is the partial linearization of Moll and Hack
//! (PLDI 2018): a branch that all lanes take alike stays a branch.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::order::Order;
use crate::llvm::{Kind, Module, Opcode, Value};

/// How a value differs between the lanes that compute it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Each lane has this much more than the last, wrapping. One scalar, lane 0's, stands for all.
    Linear(i64),
    Varying,
}

pub const UNIFORM: Shape = Shape::Linear(0);

pub struct Divergence<'m, 'c> {
    pub module: &'m Module<'c>,
    pub order: Order<'c>,
    /// For each block, the later ones where lanes may be waiting while it runs. If there are none,
    /// it runs with every lane.
    pub waiting: Vec<BTreeSet<usize>>,
    shapes: FxHashMap<Value<'c>, Shape>,
}

impl<'m, 'c> Divergence<'m, 'c> {
    /// The parameters are uniform, except that `column` counts up from lane to lane. `is_same` says
    /// whether an instruction is uniform if its operands are, or for a convergent call such as a ballot, whatever they
    /// are. It is told whether the block is masked.
    pub fn of(
        module: &'m Module<'c>,
        order: Order<'c>,
        column: Option<Value<'c>>,
        is_same: impl Fn(Value<'c>, bool) -> bool,
    ) -> Self {
        let mut this = Self {
            module,
            waiting: vec![BTreeSet::new(); order.blocks.len()],
            order,
            shapes: FxHashMap::from_iter(column.map(|it| (it, Shape::Linear(1)))),
        };
        // Shapes and sets only ever grow.
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for place in 0..this.order.blocks.len() {
                for instruction in this.order.blocks[place].instructions() {
                    let is_same = is_same(instruction, this.is_masked(place));
                    let new = this.derive(instruction, place, is_same);
                    let old = this.shapes.get(&instruction).copied();
                    let shape = old.map_or(new, |old| join(old, new));
                    changed |= this.shapes.insert(instruction, shape) != Some(shape);
                }
                changed |= this.propagate(place);
            }
        }
        this
    }

    /// Values in doomed blocks are uniform, since one lane runs those.
    pub fn shape(&self, value: Value<'c>) -> Shape {
        self.shapes.get(&value).copied().unwrap_or(UNIFORM)
    }

    pub fn is_uniform(&self, value: Value<'c>) -> bool {
        self.shape(value) == UNIFORM
    }

    /// Whether a block may run with only some of the lanes.
    pub fn is_masked(&self, place: usize) -> bool {
        !self.waiting[place].is_empty()
    }

    /// Whether lanes may leave a block by different ways and go on.
    pub fn is_divergent(&self, place: usize) -> bool {
        self.order.successors(place).len() > 1
            && !self.is_uniform(self.order.blocks[place].terminator().operand(0))
    }

    /// The blocks that may have lanes, once those at `place` have left for `targets`.
    pub fn pending(&self, place: usize, targets: &[usize]) -> BTreeSet<usize> {
        self.waiting[place].iter().chain(targets).copied().collect()
    }

    fn propagate(&mut self, place: usize) -> bool {
        let successors = self.order.successors(place);
        let mut ways: Vec<&[usize]> = match self.is_divergent(place) {
            true => vec![&successors],
            false => successors.chunks(1).collect(),
        };
        // A block that no lane has reached is skipped.
        ways.push(&[]);
        let mut changed = false;
        for targets in ways {
            let mut pending = self.pending(place, targets);
            if let Some(next) = pending.pop_first() {
                changed |= !pending.is_subset(&self.waiting[next]);
                self.waiting[next].append(&mut pending);
            }
        }
        changed
    }

    fn derive(&self, instruction: Value<'c>, place: usize, is_same: bool) -> Shape {
        if instruction.is(Opcode::LLVMPHI) && is_same {
            return self.merge(instruction, place);
        }
        if instruction.is(Opcode::LLVMAlloca) {
            return Shape::Linear(self.lane_size(instruction) as i64);
        }
        let is_vote =
            instruction.is(Opcode::LLVMCall) && instruction.callee().has_attribute("convergent");
        if is_same && (is_vote || instruction.operands().all(|it| self.is_uniform(it))) {
            return UNIFORM;
        }
        (self.stride(instruction)).map_or(Shape::Varying, Shape::Linear)
    }

    fn merge(&self, phi: Value<'c>, place: usize) -> Shape {
        let mut shape = None;
        for (value, from) in phi.incoming() {
            // Lanes that come at different times bring different values.
            let from = self.order.place_of(from);
            if from.is_some_and(|from| self.waiting[from].contains(&place)) {
                return Shape::Varying;
            }
            let is_known = match value.kind() {
                Kind::LLVMInstructionValueKind => self.shapes.contains_key(&value),
                Kind::LLVMUndefValueValueKind | Kind::LLVMPoisonValueKind => false,
                _ => true,
            };
            if is_known {
                let new = self.shape(value);
                shape = Some(shape.map_or(new, |old| join(old, new)));
            }
        }
        shape.unwrap_or(UNIFORM)
    }

    /// The bytes from one lane's copy of an `alloca` to the next.
    pub fn lane_size(&self, alloca: Value<'c>) -> u64 {
        (self.module.size_of(alloca.allocated_type())).next_multiple_of(alloca.alignment().into())
    }

    fn stride(&self, instruction: Value<'c>) -> Option<i64> {
        use Opcode::*;
        let bits = (instruction.ty().scalar_bits()).filter(|bits| (8..=64).contains(bits))?;
        let of = |index| match self.shape(instruction.operand(index)) {
            Shape::Linear(stride) => Some(stride),
            Shape::Varying => None,
        };
        let constant = || instruction.operand(1).as_int();
        let has_64_bits = |index| instruction.operand(index).ty().scalar_bits() == Some(64);
        let stride = match instruction.opcode()? {
            LLVMAdd => of(0)?.wrapping_add(of(1)?),
            LLVMOr if instruction.is_disjoint() => of(0)?.wrapping_add(of(1)?),
            LLVMSub => of(0)?.wrapping_sub(of(1)?),
            LLVMMul => of(0)?.wrapping_mul(constant()? as i64),
            LLVMShl => of(0)?.checked_shl(constant()?.try_into().ok()?)?,
            LLVMTrunc | LLVMPtrToInt | LLVMFreeze => of(0)?,
            LLVMIntToPtr if has_64_bits(0) => of(0)?,
            LLVMSelect if of(0)? == 0 && of(1)? == of(2)? => of(1)?,
            LLVMGetElementPtr => {
                let count = instruction.operands().len();
                if count < 2 || !has_64_bits(1) || (2..count).any(|index| of(index) != Some(0)) {
                    return None;
                }
                let size = self.module.size_of(instruction.indexed_type()) as i64;
                of(0)?.wrapping_add(of(1)?.wrapping_mul(size))
            }
            _ => return None,
        };
        // Uniform values keep flags such as `nuw`, which need not hold in an idle lane 0.
        Some(stride << (64 - bits) >> (64 - bits)).filter(|&stride| stride != 0)
    }
}

fn join(one: Shape, other: Shape) -> Shape {
    if one == other { one } else { Shape::Varying }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::llvm::testing::{block, value, with_module};

    const KERNEL: &str = "
        define void @kernel(ptr %start, i64 %column, i1 %shared) {
        entry:
          %address = getelementptr i32, ptr %start, i64 %column
          %own = load i1, ptr %address
          br i1 %shared, label %some, label %middle
        some: br label %middle
        middle:
          %agreed = phi i32 [0, %entry], [1, %some]
          br i1 %own, label %others, label %end
        others: br label %end
        end:
          %mixed = phi i32 [0, %middle], [1, %others]
          ret void
        }";

    #[test]
    fn only_a_branch_on_a_varying_value_masks_blocks_and_mixes_phis() {
        with_module(KERNEL, |module| {
            let kernel = module.function("kernel").unwrap();
            let (order, column) = (Order::of(kernel).unwrap(), Some(kernel.parameter(1)));
            let lanes = Divergence::of(module, order, column, |_, _| true);
            assert_eq!(
                ["address", "own", "agreed", "mixed"].map(|it| lanes.shape(value(kernel, it))),
                [Shape::Linear(4), Shape::Varying, UNIFORM, Shape::Varying]
            );
            let is_masked =
                |name| lanes.is_masked(lanes.order.place_of(block(kernel, name)).unwrap());
            assert_eq!(
                ["some", "others", "end"].map(is_masked),
                [false, true, false]
            );
        });
    }
}

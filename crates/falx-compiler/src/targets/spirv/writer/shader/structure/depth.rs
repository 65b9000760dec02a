//! How deep Mesa may nest a finished shader's tests.
//!
//! lavapipe ignores the tests beyond a fixed depth, and then gives wrong results. Mesa goes deeper than the shader does.
//! It inlines every call, makes each arm of a switch the `else` of the one before, and moves all that follows an early
//! exit inside that exit's test. This counts every such step, whether or not Mesa would take it.

use rspirv::dr::{self, Block, Instruction};
use rspirv::spirv::{Op, Word};
use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::targets;

/// The greatest depth that is safe. lavapipe's limit is 80, and Mesa expands a few instructions into tests of its own.
pub const SHALLOW: usize = 74;

/// The depth of the function `kernel`. `substitutes` gives the functions that may compute a result instead.
pub fn of(module: &dr::Module, kernel: Word, substitutes: &dyn Fn(Word) -> Vec<Word>) -> usize {
    let functions = module.functions.iter();
    let blocks = functions.clone().flat_map(|it| &it.blocks);
    let mut walk = Walk {
        starts: FxHashMap::from_iter(
            functions.filter_map(|it| Some((it.def_id()?, it.blocks.first()?.label_id()?))),
        ),
        blocks: FxHashMap::from_iter(blocks.filter_map(|it| Some((it.label_id()?, it)))),
        substitutes,
        known: FxHashMap::default(),
    };
    walk.function(kernel)
}

struct Walk<'m> {
    /// The first block of each function.
    starts: FxHashMap<Word, Word>,
    blocks: FxHashMap<Word, &'m Block>,
    substitutes: &'m dyn Fn(Word) -> Vec<Word>,
    /// The depth of each function that has been walked.
    known: FxHashMap<Word, usize>,
}

/// What has been seen of one function.
#[derive(Default)]
struct Seen {
    deepest: usize,
    /// The enclosing loops and switches, the outermost first.
    constructs: Vec<Construct>,
}

struct Construct {
    /// The block that follows it.
    exit: Word,
    /// The greatest depth of a branch to that.
    depth: usize,
    /// Whether a branch inside it goes further, or returns.
    is_skipped: bool,
}

impl Walk<'_> {
    fn function(&mut self, id: Word) -> usize {
        if !self.known.contains_key(&id) {
            let mut seen = Seen::default();
            self.row(self.starts[&id], None, 0, &mut seen);
            self.known.insert(id, seen.deepest);
        }
        self.known[&id]
    }

    fn instruction(&mut self, it: &Instruction) -> usize {
        let mut callees = it.result_id.map(self.substitutes).unwrap_or_default();
        if it.class.opcode == Op::FunctionCall {
            callees.push(it.operands[0].unwrap_id_ref());
        }
        let depths = callees.into_iter().map(|it| self.function(it));
        depths.max().unwrap_or(0)
    }

    /// Walks from the block `label` to the block `end`. Returns the depth there, unless every way leaves early.
    fn row(
        &mut self,
        mut label: Word,
        end: Option<Word>,
        mut depth: usize,
        seen: &mut Seen,
    ) -> Option<usize> {
        while Some(label) != end {
            seen.deepest = seen.deepest.max(depth);
            if let Some(place) = seen.constructs.iter().rposition(|it| it.exit == label) {
                let (left, skipped) = seen.constructs[place..].split_first_mut()?;
                left.depth = left.depth.max(depth);
                skipped.iter_mut().for_each(|it| it.is_skipped = true);
                return None;
            }
            let block = self.blocks[&label];
            for instruction in &block.instructions {
                seen.deepest = seen.deepest.max(depth + self.instruction(instruction));
            }
            let mut last = block.instructions.iter().rev();
            let terminator = last.next().expect("a block has an end").class.opcode;
            let header = last
                .next()
                .filter(|it| matches!(it.class.opcode, Op::LoopMerge | Op::SelectionMerge));
            let Some(header) = header else {
                if matches!(terminator, Op::Return | Op::ReturnValue) {
                    (seen.constructs.iter_mut()).for_each(|it| it.is_skipped = true);
                }
                label = targets(block).next()?;
                continue;
            };
            label = header.operands[0].unwrap_id_ref();
            let arms = FxHashSet::from_iter(targets(block));
            if terminator == Op::BranchConditional {
                let ends = arms
                    .iter()
                    .filter_map(|&it| self.row(it, Some(label), depth + 1, seen));
                depth = match Vec::from_iter(ends)[..] {
                    [] => return None,
                    [only] => only,
                    // The test may turn out to be constant, which would leave either arm's exits in this row.
                    [one, other, ..] => one.max(other) - 1,
                };
                continue;
            }
            let latch = header.operands[1].id_ref_any();
            seen.constructs.push(Construct {
                exit: label,
                depth,
                is_skipped: false,
            });
            for &arm in &arms {
                self.row(arm, latch, depth + arms.len(), seen);
            }
            let construct = seen.constructs.pop().expect("it was pushed");
            // Mesa may drop a switch with one arm, which leaves the branches that skip its end in this row.
            match (construct.is_skipped, latch) {
                (true, None) => depth = construct.depth,
                (true, Some(_)) => depth += 1,
                (false, _) => {}
            }
        }
        Some(depth)
    }
}

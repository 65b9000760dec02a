//! Which of a mirrored kernel's pointers are the device's own, and where the others come from.

use indexmap::IndexSet;
use rustc_hash::FxHashSet;

use super::accessors::is_marker;
use super::calls::callees;
use super::graph::closure;
use crate::library::{self, IMPLICIT, IN_GROUP, item, mirror};
use crate::llvm::{Kind, Module, Opcode, Result, Value};

/// How many phis deep a pointer's base is looked for.
const MAX_PHIS: u32 = 4;

pub struct Provenance<'c> {
    /// The work-item and the internal functions that it calls. Any other function takes the device's pointers.
    pub functions: IndexSet<Value<'c>>,
    /// The instructions and parameters that always point into the device's own memory.
    own: FxHashSet<Value<'c>>,
    /// Those that always point into what a resident's reader sees.
    frozen: FxHashSet<Value<'c>>,
}

impl<'c> Provenance<'c> {
    pub fn of(module: &Module<'c>) -> Result<Self> {
        let item = library::item(module)?;
        // A target will add calls of the library's math, which may call through a pointer too.
        let math = format!("{}math::", library::PREFIX);
        let math = module
            .definitions()
            .into_iter()
            .filter(|it| it.name().starts_with(&math));
        let functions = closure([item].into_iter().chain(math), |it| {
            callees(it).filter(|it| it.is_internal())
        });
        let mut found = Self {
            functions,
            own: FxHashSet::default(),
            frozen: FxHashSet::default(),
        };
        found.own = found.spread(|it| is_source(it, item), is_own_constant, false);
        let is_root = |it: Value<'c>| it.is_call_to(mirror::FROZEN);
        found.frozen = found.spread(is_root, Value::is_blank, true);
        let instructions = found.functions.iter().flat_map(|it| it.instructions());
        if instructions.into_iter().any(|it| found.may_thaw(it)) {
            found.frozen.clear();
        }
        Ok(found)
    }

    /// The pointers that come only from those that `is_root` picks and from constants that `suits` accepts,
    /// by being passed on or, if it goes `through_memory`, by being loaded through one.
    fn spread(
        &self,
        is_root: impl Fn(Value<'c>) -> bool,
        suits: impl Fn(Value<'c>) -> bool,
        through_memory: bool,
    ) -> FxHashSet<Value<'c>> {
        // Everything that passes a pointer on is taken for one of them, until a source says otherwise.
        let (mut found, mut passing) = (FxHashSet::default(), Vec::new());
        for &function in &self.functions {
            let values = [function.parameters(), function.instructions()].concat();
            for value in values.into_iter().filter(|it| it.ty().is_pointer()) {
                let is_loaded = through_memory && value.is(Opcode::LLVMLoad) && !value.is_atomic();
                let loaded = is_loaded.then(|| vec![value.operand(0)]);
                if is_root(value) {
                    found.insert(value);
                } else if let Some(sources) = loaded.or_else(|| sources(value, &self.functions)) {
                    found.insert(value);
                    passing.push((value, sources));
                }
            }
        }
        loop {
            let before = passing.len();
            passing.retain(|(value, sources)| {
                let is_one = |it: &Value<'c>| found.contains(it) || it.is_constant() && suits(*it);
                sources.iter().all(is_one) || !found.remove(value)
            });
            if passing.len() == before {
                return found;
            }
        }
    }

    /// Whether an instruction may change what a shared reference leads to, or take a lock that allows that.
    fn may_thaw(&self, instruction: Value<'c>) -> bool {
        let address = instruction
            .address()
            .filter(|_| !instruction.is(Opcode::LLVMLoad));
        address.is_some_and(|it| {
            self.frozen.contains(&it) || instruction.is_atomic() && !self.is_own(it)
        })
    }

    /// Whether a pointer is an address of the host's, in memory that nothing changes during the launch.
    pub fn is_frozen(&self, pointer: Value<'c>) -> bool {
        self.frozen.contains(&pointer)
    }

    /// Whether a pointer is an address on the device, with no tag.
    pub fn is_own(&self, pointer: Value<'c>) -> bool {
        self.own.contains(&pointer) || pointer.is_constant() && is_own_constant(pointer)
    }

    /// Records a new pointer that is the device's own.
    pub fn add_own(&mut self, pointer: Value<'c>) {
        self.own.insert(pointer);
    }
}

/// Whether a variable stands for something of the executable's. A named constant is a static, and so has
/// one address.
pub fn is_imported(variable: Value<'_>) -> bool {
    let name = variable.name();
    [mirror::FUNCTION, mirror::STATIC]
        .iter()
        .any(|it| name.starts_with(it))
        || name.starts_with("_R") && variable.is_read_only()
}

/// Whether a constant points into a variable that the image has of its own, and may change.
pub fn is_own_constant(pointer: Value<'_>) -> bool {
    let base = without_steps(pointer);
    base.is_variable()
        && !base.is_read_only()
        && !base.is_declaration()
        && !base.name().starts_with(mirror::STATIC)
}

fn is_source<'c>(value: Value<'c>, item: Value<'c>) -> bool {
    let is_context = |it: Value<'c>| {
        it.is_call_to(IMPLICIT[item::LAUNCH])
            || [item::LAUNCH, item::MEMBER]
                .iter()
                .any(|&place| it == item.parameter(place))
    };
    value.is(Opcode::LLVMAlloca)
        || item.parameters().contains(&value)
        || is_marker(value)
        || (IMPLICIT.iter().chain(&[IN_GROUP, mirror::ON_DEVICE])).any(|it| value.is_call_to(it))
        || value.is(Opcode::LLVMLoad) && is_context(without_steps(value.operand(0)))
}

/// The pointers that `value` is one of, or a step from, if it only passes them on.
fn sources<'c>(value: Value<'c>, functions: &IndexSet<Value<'c>>) -> Option<Vec<Value<'c>>> {
    if value.kind() == Kind::LLVMArgumentValueKind {
        let function = value.parameter_owner();
        let index = function.parameters().iter().position(|&it| it == value)?;
        let mut calls = function.callers();
        calls.retain(|call| functions.contains(&call.block().function()));
        return (!calls.is_empty()).then(|| calls.iter().map(|call| call.operand(index)).collect());
    }
    match value.is(Opcode::LLVMGetElementPtr) {
        true => Some(vec![value.operand(0)]),
        false => value.choices(),
    }
}

/// What `pointer` is any number of steps from.
pub fn without_steps(mut pointer: Value<'_>) -> Value<'_> {
    while pointer.opcode() == Some(Opcode::LLVMGetElementPtr) {
        pointer = pointer.operand(0);
    }
    pointer
}

/// An earlier pointer into the same object as `address`, if `address` is dereferenced.
///
/// It follows only steps forward. From a pointer just past an object, which may be in another page, every
/// access goes back.
pub fn base(address: Value<'_>) -> Value<'_> {
    let forward = |mut pointer| {
        while Value::is_forward_step(pointer) {
            pointer = pointer.operand(0);
        }
        pointer
    };
    let mut base = forward(address);
    for _ in 0..MAX_PHIS {
        let choices = base.choices().into_iter().flatten().map(forward);
        let mut others = choices.filter(|&it| it != base);
        match others.next().filter(|&first| others.all(|it| it == first)) {
            Some(only) => base = only,
            None => break,
        }
    }
    base
}

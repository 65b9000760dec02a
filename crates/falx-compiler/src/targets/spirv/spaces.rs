//! Which memory each value of a module may point into, for a shader, where only global memory has addresses.
//!
//! An address is followed through integers and through memory, without regard to order or to fields. A variable
//! keeps an array of its own while only its function accesses it and no value confuses it with another. The rest
//! are *pooled* in one array, where each function has a fixed place: only recursive functions could need two, and
//! their variables are in global memory.

use petgraph::algo::kosaraju_scc;
use rustc_hash::{FxHashMap, FxHashSet};

use super::interpreter;
use super::intrinsics::{CHECK_GATES, IS_STOPPED, LOCAL_MEMORY};
use crate::analysis::calls;
use crate::analysis::flow::in_order;
use crate::library;
use crate::llvm::{Block, Module, Opcode, Value};

/// A part of a work-item's own memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Own<'c> {
    Variable(Value<'c>),
    Pool,
}

/// What a value may point into.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pointees<'c> {
    pub global: bool,
    /// The launch's context and arguments.
    pub frame: bool,
    pub local: bool,
    pub own: Option<Own<'c>>,
}

const NOTHING: Pointees<'static> = Pointees {
    global: false,
    frame: false,
    local: false,
    own: None,
};
const GLOBAL: Pointees<'static> = Pointees {
    global: true,
    ..NOTHING
};

/// Something that holds addresses.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder<'c> {
    Value(Value<'c>),
    /// What a function returns.
    Result(Value<'c>),
    Global,
    Local,
    Own(Own<'c>),
}

#[derive(Default)]
pub struct Spaces<'c> {
    held: FxHashMap<Holder<'c>, Pointees<'c>>,
    pooled: FxHashSet<Value<'c>>,
    has_changed: bool,
    /// Where each pooled variable starts.
    pub places: FxHashMap<Value<'c>, u64>,
    pub pool_size: u64,
}

impl<'c> Spaces<'c> {
    /// The parameters of `kernel` are the launch and the arguments, which `are_in_frame` unless they are too large.
    pub fn of(module: &Module<'c>, kernel: Value<'c>, are_in_frame: bool) -> Self {
        let (mut spaces, recursive) = (Self::default(), calls::recursive(module));
        let frame = Pointees {
            frame: true,
            ..NOTHING
        };
        let arguments = if are_in_frame { frame } else { GLOBAL };
        for (parameter, pointees) in kernel.parameters().into_iter().zip([frame, arguments]) {
            spaces.add(Holder::Value(parameter), pointees);
        }
        // Callers come before their callees.
        let functions = Vec::from_iter(
            kosaraju_scc(&calls::graph(module))
                .concat()
                .into_iter()
                .rev(),
        );
        let mut code = Vec::new();
        for &function in &functions {
            let own = in_order(function).into_iter().flat_map(Block::instructions);
            for it in own {
                match it.is(Opcode::LLVMAlloca) {
                    true if recursive.contains(&function) => spaces.add(Holder::Value(it), GLOBAL),
                    true => spaces.add(
                        Holder::Value(it),
                        Pointees {
                            own: Some(Own::Variable(it)),
                            ..NOTHING
                        },
                    ),
                    false => code.extend(Rule::of(module, it)),
                }
            }
        }
        while std::mem::take(&mut spaces.has_changed) {
            code.iter().for_each(|rule| spaces.apply(rule));
        }
        spaces.lay_out(module, &functions);
        spaces
    }

    pub fn pointees(&self, value: Value<'c>) -> Pointees<'c> {
        self.get(Holder::Value(value))
    }

    fn get(&self, holder: Holder<'c>) -> Pointees<'c> {
        let mut pointees = match holder {
            // Constant data is in global memory. Null and dangling pointers are never followed.
            Holder::Value(it) if it.is_constant() && names_data(it) => GLOBAL,
            _ => self.held.get(&holder).copied().unwrap_or(NOTHING),
        };
        if matches!(pointees.own, Some(Own::Variable(it)) if self.pooled.contains(&it)) {
            pointees.own = Some(Own::Pool);
        }
        pointees
    }

    fn add(&mut self, holder: Holder<'c>, more: Pointees<'c>) {
        let old = self.get(holder);
        let new = Pointees {
            global: old.global | more.global,
            frame: old.frame | more.frame,
            local: old.local | more.local,
            own: match (old.own, more.own) {
                (Some(one), Some(other)) if one != other => {
                    [one, other].into_iter().for_each(|it| self.pool(it));
                    Some(Own::Pool)
                }
                (one, other) => one.or(other),
            },
        };
        if new != old {
            self.held.insert(holder, new);
            self.has_changed = true;
        }
    }

    /// The next round of rules gives the pool what was stored in the variable.
    fn pool(&mut self, own: Own<'c>) {
        if let Own::Variable(variable) = own {
            self.has_changed |= self.pooled.insert(variable);
        }
    }

    /// The memories that `access` reaches through `address`.
    fn behind(
        &mut self,
        address: Value<'c>,
        function: Value<'c>,
    ) -> impl Iterator<Item = Holder<'c>> + use<'c> {
        let Pointees {
            global, local, own, ..
        } = self.pointees(address);
        if let Some(own @ Own::Variable(variable)) = own
            && variable.block().function() != function
        {
            self.pool(own);
        }
        let memories = [
            global.then_some(Holder::Global),
            local.then_some(Holder::Local),
        ];
        memories.into_iter().chain([own.map(Holder::Own)]).flatten()
    }

    fn apply(&mut self, rule: &Rule<'c>) {
        match *rule {
            Rule::Holds(to, pointees) => self.add(to, pointees),
            Rule::Copy(to, from) => self.add(to, self.get(from)),
            Rule::Load(to, address, function) => {
                for memory in self.behind(address, function) {
                    self.add(to, self.get(memory));
                }
                // The host has put only its buffers' addresses anywhere.
                let Pointees { global, frame, .. } = self.pointees(address);
                self.add(to, if global || frame { GLOBAL } else { NOTHING });
            }
            Rule::Store(address, from, function) => {
                for memory in self.behind(address, function) {
                    self.add(memory, self.get(from));
                }
            }
            Rule::Report(address, from, function) => {
                for memory in self
                    .behind(address, function)
                    .filter(|&it| it != Holder::Global)
                {
                    self.add(memory, self.get(from));
                }
            }
        }
    }

    /// Puts each function's pooled variables after those of all that call it.
    fn lay_out(&mut self, module: &Module<'c>, functions: &[Value<'c>]) {
        let mut ends = FxHashMap::default();
        let cycles = calls::cycles(module);
        for &function in functions {
            let cycle = cycles.iter().find(|it| it.contains(&function));
            let members = cycle.map_or(std::slice::from_ref(&function), Vec::as_slice);
            let callers = members.iter().flat_map(|&it| calls::callers(it));
            let mut end: u64 = callers
                .filter_map(|it| ends.get(&it).copied())
                .max()
                .unwrap_or(0);
            for variable in function
                .instructions()
                .into_iter()
                .filter(|it| self.pooled.contains(it))
            {
                let start = end.next_multiple_of(variable.alignment().max(4).into());
                let count = variable.operand(0).as_int().unwrap_or(1);
                end = start + count * module.size_of(variable.allocated_type());
                self.places.insert(variable, start);
            }
            self.pool_size = self.pool_size.max(end);
            ends.insert(function, end);
        }
    }
}

/// Whether a constant is made from the address of a variable.
fn names_data(constant: Value<'_>) -> bool {
    constant.is_variable() || constant.is_compound() && constant.operands().any(names_data)
}

/// How an instruction passes addresses on. An access also names the function that it is in.
enum Rule<'c> {
    Holds(Holder<'c>, Pointees<'c>),
    /// To the first from the second.
    Copy(Holder<'c>, Holder<'c>),
    Load(Holder<'c>, Value<'c>, Value<'c>),
    Store(Value<'c>, Holder<'c>, Value<'c>),
    /// A store by the code that writes messages, or by an interpreter of failures. No other code of the kernel reads
    /// what that puts in global memory.
    Report(Value<'c>, Holder<'c>, Value<'c>),
}

impl<'c> Rule<'c> {
    fn of(module: &Module<'c>, it: Value<'c>) -> Vec<Self> {
        use Opcode::*;
        let (own, function) = (Holder::Value(it), it.block().function());
        let copies = |from: Vec<Value<'c>>| {
            let sources = from
                .into_iter()
                .filter(|&it| !it.is_constant() || names_data(it));
            Vec::from_iter(sources.map(|from| Self::Copy(own, Holder::Value(from))))
        };
        let store = |address, from| {
            let is_reporter = |name: &&str| function.name().starts_with(name);
            let mut reporters = library::REPORTERS.iter().chain([&library::TO_OUTPUT]);
            match reporters.any(is_reporter) || interpreter::only_fails(function) {
                true => Self::Report(address, from, function),
                false => Self::Store(address, from, function),
            }
        };
        let operand = |index| Holder::Value(it.operand(index));
        match it.opcode().expect("it is an instruction") {
            LLVMLoad => vec![Self::Load(own, it.operand(0), function)],
            LLVMStore => vec![store(it.operand(1), operand(0))],
            LLVMAtomicRMW | LLVMAtomicCmpXchg => vec![
                Self::Load(own, it.operand(0), function),
                store(it.operand(0), operand(it.operands().len() - 1)),
            ],
            LLVMRet if it.operands().len() == 1 => {
                vec![Self::Copy(Holder::Result(function), operand(0))]
            }
            LLVMCall => {
                let callee = match it.is_call_to(IS_STOPPED) {
                    true => module.function(CHECK_GATES).unwrap_or(it.callee()),
                    false => it.callee(),
                };
                let is = |prefix| callee.name().starts_with(prefix);
                if callee.is_function() && !callee.is_declaration() {
                    let pairs = callee.parameters().into_iter().zip(it.arguments());
                    let passed =
                        pairs.map(|(to, from)| Self::Copy(Holder::Value(to), Holder::Value(from)));
                    passed
                        .chain([Self::Copy(own, Holder::Result(callee))])
                        .collect()
                } else if is("llvm.memcpy") || is("llvm.memmove") {
                    vec![
                        Self::Load(own, it.operand(1), function),
                        store(it.operand(0), own),
                    ]
                } else if is("llvm.memset") {
                    vec![store(it.operand(0), operand(1))]
                } else if is(LOCAL_MEMORY) {
                    vec![Self::Holds(
                        own,
                        Pointees {
                            local: true,
                            ..NOTHING
                        },
                    )]
                } else if it.ty().is_void() || it.ty().int_bits() == Some(1) {
                    Vec::new()
                } else {
                    copies(it.arguments())
                }
            }
            // A step from a constant may make an address of a number.
            LLVMGetElementPtr if !it.operand(0).is_constant() => copies(vec![it.operand(0)]),
            LLVMGetElementPtr | LLVMIntToPtr => {
                let mut rules = copies(it.operands().collect());
                rules.push(Self::Holds(own, GLOBAL));
                rules
            }
            // A distance is no address.
            LLVMSub if it.operands().all(|it| it.is(LLVMPtrToInt)) => Vec::new(),
            LLVMICmp | LLVMFCmp | LLVMPtrToAddr | LLVMFAdd | LLVMFSub | LLVMFMul | LLVMFDiv => {
                Vec::new()
            }
            _ if it.ty().is_void() => Vec::new(),
            _ => copies(it.choices().unwrap_or_else(|| it.operands().collect())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::llvm::testing::{value, with_module};

    const KERNEL: &str = "
        define void @fill(ptr %any) {
          %scratch = alloca [3 x i8]
          %either = select i1 poison, ptr %any, ptr %scratch
          store i8 0, ptr %either
          ret void
        }
        define void @kernel(ptr %launch, ptr %arguments) {
          %alone = alloca [4 x i32]
          %lent = alloca i64
          %cell = alloca i64
          %buffer = load ptr, ptr %arguments
          %next = load ptr, ptr %buffer
          %number = ptrtoint ptr %alone to i64
          store i64 %number, ptr %cell
          %back = load ptr, ptr %cell
          call void @fill(ptr %lent)
          ret void
        }";

    #[test]
    fn only_variables_that_are_confused_or_lent_are_pooled() {
        with_module(KERNEL, |module| {
            let [fill, kernel] = ["fill", "kernel"].map(|it| module.function(it).unwrap());
            let (spaces, named) = (Spaces::of(module, kernel, true), |it| value(kernel, it));
            assert_eq!(spaces.pointees(named("next")), GLOBAL);
            let own = Some(Own::Variable(named("alone")));
            assert_eq!(spaces.pointees(named("back")), Pointees { own, ..NOTHING });
            let places = [(named("lent"), 0), (value(fill, "scratch"), 8)];
            assert_eq!(
                (spaces.places, spaces.pool_size),
                (places.into_iter().collect(), 11)
            );
        });
    }
}

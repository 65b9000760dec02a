//! Functions, blocks and variables.

use rspirv::dr::{self, Operand};
use rspirv::spirv::{
    Decoration, FunctionControl, FunctionParameterAttribute, Op, StorageClass, Word,
};

use super::{BOOL, BYTE, INT, Kind, Scalar, WORD, Writer};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Label(pub(super) Word);

impl From<Label> for Operand {
    fn from(Label(id): Label) -> Self {
        Self::IdRef(id)
    }
}

/// A function that can be called before it is written.
///
/// It returns the last piece of its results, and writes the others through its last parameters.
/// Intel's CPU runtime crashes when it vectorizes a call that returns a struct.
#[derive(Clone)]
pub struct Function {
    pub(super) id: Word,
    pub results: Vec<Kind>,
    pub(super) result_type: Word,
}

/// A variable that holds some scalars. Drivers keep these in registers.
#[derive(Clone)]
pub struct Slot {
    kinds: Vec<Kind>,
    pieces: Vec<(Kind, Word)>,
}

fn pieces_of(kinds: &[Kind]) -> Vec<Kind> {
    kinds.iter().flat_map(|kind| kind.pieces()).collect()
}

impl Function {
    fn outputs(&self) -> Vec<Kind> {
        let mut pieces = pieces_of(&self.results);
        pieces.pop();
        pieces
    }
}

impl Writer {
    pub fn declare(&self, name: &str, results: Vec<Kind>) -> Function {
        let last = pieces_of(&results).pop().map(|kind| self.ty(kind));
        let mut builder = self.builder();
        let result_type = last.unwrap_or_else(|| builder.type_void());
        let id = builder.id();
        builder.name(id, name);
        Function {
            id,
            results,
            result_type,
        }
    }

    /// The types of the SPIR-V parameters of a function.
    pub(super) fn parameter_types(&self, function: &Function, parameters: &[Kind]) -> Vec<Word> {
        let output = |kind| self.type_in(kind, Some(StorageClass::Function));
        let inputs = pieces_of(parameters).into_iter().map(|it| self.ty(it));
        inputs
            .chain(function.outputs().into_iter().map(output))
            .collect()
    }

    /// A function without its blocks.
    pub(super) fn head(
        &self,
        function: &Function,
        control: FunctionControl,
        types: &[Word],
    ) -> dr::Function {
        let ty = self
            .builder()
            .type_function(function.result_type, types.to_vec());
        let ids = Vec::from_iter(types.iter().map(|_| self.builder().id()));
        let parameter = |(&ty, &id)| {
            dr::Instruction::new(Op::FunctionParameter, Some(ty), Some(id), Vec::new())
        };
        let operands = vec![control.into(), Operand::IdRef(ty)];
        dr::Function {
            def: Some(dr::Instruction::new(
                Op::Function,
                Some(function.result_type),
                Some(function.id),
                operands,
            )),
            parameters: types.iter().zip(&ids).map(parameter).collect(),
            blocks: Vec::new(),
            end: Some(dr::Instruction::new(
                Op::FunctionEnd,
                None,
                None,
                Vec::new(),
            )),
        }
    }

    /// Starts the body of a function, and returns the ids of its parameters.
    fn open(&self, function: &Function, control: FunctionControl, types: &[Word]) -> Vec<Word> {
        let head = self.head(function, control, types);
        let ids = Vec::from_iter(head.parameters.iter().filter_map(|it| it.result_id));
        self.0.borrow_mut().function = head;
        // The first block is for variables alone.
        let [variables, start] = [self.label(), self.label()];
        self.begin(variables);
        self.begin(start);
        ids
    }

    /// Starts the body of a function, and returns its parameters.
    pub fn define(
        &self,
        function: &Function,
        control: FunctionControl,
        parameters: &[Kind],
    ) -> Vec<Scalar> {
        let kinds = pieces_of(parameters);
        let mut ids = self.open(
            function,
            control,
            &self.parameter_types(function, parameters),
        );
        self.0.borrow_mut().outputs = ids.split_off(kinds.len());
        self.assemble_all(
            parameters,
            kinds
                .into_iter()
                .zip(ids)
                .map(|(kind, id)| Scalar { kind, id }),
        )
    }

    /// Starts the body of a kernel. Each parameter is a word, or points at memory of a class. What is
    /// reached through one in global memory is reached in no other way.
    pub fn define_kernel(
        &self,
        function: &Function,
        parameters: &[Option<StorageClass>],
    ) -> Vec<Scalar> {
        let ty =
            |&class: &Option<_>| self.type_in(if class.is_some() { BYTE } else { WORD }, class);
        let ids = self.open(
            function,
            FunctionControl::NONE,
            &Vec::from_iter(parameters.iter().map(ty)),
        );
        let parameter = |(class, id): (&Option<_>, Word)| match class {
            Some(class) => {
                if *class == StorageClass::CrossWorkgroup {
                    let no_alias = [FunctionParameterAttribute::NoAlias.into()];
                    self.builder()
                        .decorate(id, Decoration::FuncParamAttr, no_alias);
                }
                self.instruction(
                    Op::PtrCastToGeneric,
                    Kind::Pointer,
                    vec![Operand::IdRef(id)],
                )
            }
            None => Scalar { kind: WORD, id },
        };
        parameters.iter().zip(ids).map(parameter).collect()
    }

    pub fn end_function(&self) {
        match self.is_shader() {
            true => self.set_aside(),
            false => self.add_function(),
        }
    }

    /// Adds the open function to the module.
    pub(super) fn add_function(&self) {
        let mut state = self.0.borrow_mut();
        let mut function = std::mem::take(&mut state.function);
        let start = function.blocks[1].label_id().map(Operand::IdRef);
        let jump = dr::Instruction::new(Op::Branch, None, None, Vec::from_iter(start));
        function.blocks[0]
            .instructions
            .extend(state.clearing.drain(..).chain([jump]));
        state.builder.module_mut().functions.push(function);
    }

    fn all_pieces(&self, scalars: &[Scalar]) -> Vec<Scalar> {
        scalars.iter().flat_map(|&it| self.pieces(it)).collect()
    }

    fn assemble_all(
        &self,
        kinds: &[Kind],
        mut pieces: impl Iterator<Item = Scalar>,
    ) -> Vec<Scalar> {
        kinds
            .iter()
            .map(|&kind| self.assemble(kind, &mut pieces))
            .collect()
    }

    pub fn call(&self, function: &Function, arguments: &[Scalar]) -> Vec<Scalar> {
        self.call_with(Op::FunctionCall, function.id, function, arguments)
    }

    /// Has `op` call `callee`, which has the type of `function`.
    pub(super) fn call_with(
        &self,
        op: Op,
        callee: Word,
        function: &Function,
        arguments: &[Scalar],
    ) -> Vec<Scalar> {
        let outputs = self.slot(&function.outputs());
        let mut operands = vec![Operand::IdRef(callee)];
        operands.extend(self.all_pieces(arguments).into_iter().map(Operand::from));
        operands.extend(outputs.pieces.iter().map(|&(_, id)| Operand::IdRef(id)));
        let id = self.typed(op, function.result_type, operands);
        let last = pieces_of(&function.results)
            .pop()
            .map(|kind| Scalar { kind, id });
        self.assemble_all(
            &function.results,
            self.get(&outputs).into_iter().chain(last),
        )
    }

    /// Returns from the function that is being written.
    pub fn return_with(&self, results: &[Scalar]) {
        let mut pieces = self.all_pieces(results);
        let Some(last) = pieces.pop() else {
            return self.statement(Op::Return, Vec::new());
        };
        let outputs = self.0.borrow().outputs.clone();
        for (output, piece) in outputs.into_iter().zip(pieces) {
            self.statement(Op::Store, vec![Operand::IdRef(output), piece.into()]);
        }
        self.statement(Op::ReturnValue, vec![last.into()]);
    }

    pub fn label(&self) -> Label {
        Label(self.builder().id())
    }

    /// Opens a block. It must come after those that dominate it.
    pub fn begin(&self, Label(id): Label) {
        self.0.borrow_mut().function.blocks.push(dr::Block {
            label: Some(dr::Instruction::new(Op::Label, None, Some(id), Vec::new())),
            instructions: Vec::new(),
        });
    }

    pub fn jump(&self, Label(id): Label) {
        self.statement(Op::Branch, vec![Operand::IdRef(id)]);
    }

    pub fn branch(&self, condition: Scalar, then: Label, otherwise: Label) {
        // Only a shader's blocks are put in order afterwards, and those that cannot be reached dropped.
        if let Some(known) = self.known(condition).filter(|_| self.is_shader()) {
            return self.jump(if known == 0 { otherwise } else { then });
        }
        let operands = vec![condition.into(), then.into(), otherwise.into()];
        self.statement(Op::BranchConditional, operands);
    }

    /// Writes both ways of a choice. Returns the results of the one that is taken.
    pub fn either(
        &self,
        condition: Scalar,
        then: impl FnOnce() -> Vec<Scalar>,
        otherwise: impl FnOnce() -> Vec<Scalar>,
    ) -> Vec<Scalar> {
        let [first, second, after] = [(); 3].map(|()| self.label());
        self.branch(condition, first, second);
        self.begin(first);
        let results = then();
        let slot = self.slot(&Vec::from_iter(results.iter().map(|it| it.kind)));
        self.set(&slot, &results);
        self.jump(after);
        self.begin(second);
        self.set(&slot, &otherwise());
        self.jump(after);
        self.begin(after);
        self.get(&slot)
    }

    /// Writes `leave`, which must end its block, to be run if `condition` holds.
    pub fn leave_if(&self, condition: Scalar, leave: impl FnOnce()) {
        let [then, otherwise] = [self.label(), self.label()];
        self.branch(condition, then, otherwise);
        self.begin(then);
        leave();
        self.begin(otherwise);
    }

    /// Each case is a constant.
    pub fn switch(&self, value: Scalar, cases: &[(Scalar, Label)], default: Label) {
        if value.kind.is_wide() || value.kind == BOOL {
            for &(case, label) in cases {
                self.leave_if(self.equal(value, case), || self.jump(label));
            }
            return self.jump(default);
        }
        let value = self.resize(value, value.kind.container().bits().max(32), false);
        let mut operands = vec![value.into(), Operand::IdRef(default.0)];
        for &(case, Label(id)) in cases {
            let case = self.known(case).expect("a case is a constant");
            let literal = match value.kind {
                INT => Operand::LiteralBit32(case as u32),
                _ => Operand::LiteralBit64(case),
            };
            operands.extend([literal, Operand::IdRef(id)]);
        }
        self.statement(Op::Switch, operands);
    }

    /// Adds a variable to the function. `pointer` is the type of its address.
    pub(super) fn variable(&self, pointer: Word) -> Word {
        let (id, class) = (self.builder().id(), vec![StorageClass::Function.into()]);
        let variable = dr::Instruction::new(Op::Variable, Some(pointer), Some(id), class);
        self.0.borrow_mut().function.blocks[0]
            .instructions
            .push(variable);
        id
    }

    /// A variable whose values last only from a branch to its target.
    pub fn brief_slot(&self, kinds: &[Kind]) -> Slot {
        let slot = self.slot(kinds);
        if self.is_shader() {
            (self.shader().brief).extend(slot.pieces.iter().map(|it| it.1));
        }
        slot
    }

    /// Tells a shader's driver that what a variable holds is not needed again.
    pub fn forget(&self, slot: &Slot) {
        for &(kind, id) in slot.pieces.iter().filter(|_| self.is_shader()) {
            let undefined = Operand::IdRef(self.undefined(self.ty(kind)));
            self.statement(Op::Store, vec![Operand::IdRef(id), undefined]);
        }
    }

    /// A variable of a shader that all of a work-item's functions share.
    pub fn shared_slot(&self, kind: Kind) -> Slot {
        let variable = |kind| {
            (
                kind,
                self.declare_variable(self.ty(kind), StorageClass::Private),
            )
        };
        Slot {
            kinds: vec![kind],
            pieces: kind.pieces().map(variable).collect(),
        }
    }

    /// A new variable. For OpenCL it starts as zero: PoCL 7.1 crashes on a value that is undefined on some way to a barrier.
    pub fn slot(&self, kinds: &[Kind]) -> Slot {
        let variable = |kind| {
            let id = self.variable(self.type_in(kind, Some(StorageClass::Function)));
            if self.is_shader() {
                return (kind, id);
            }
            let clear = dr::Instruction::new(
                Op::Store,
                None,
                None,
                vec![Operand::IdRef(id), self.constant(kind, 0).into()],
            );
            self.0.borrow_mut().clearing.push(clear);
            (kind, id)
        };
        Slot {
            kinds: kinds.to_vec(),
            pieces: pieces_of(kinds).into_iter().map(variable).collect(),
        }
    }

    pub fn get(&self, slot: &Slot) -> Vec<Scalar> {
        let load =
            |&(kind, id): &(Kind, Word)| self.instruction(Op::Load, kind, vec![Operand::IdRef(id)]);
        self.assemble_all(&slot.kinds, slot.pieces.iter().map(load))
    }

    pub fn set(&self, slot: &Slot, values: &[Scalar]) {
        for (&(_, id), piece) in slot.pieces.iter().zip(self.all_pieces(values)) {
            self.statement(Op::Store, vec![Operand::IdRef(id), piece.into()]);
        }
    }
}

//! Instructions.

use super::{Block, Kind, Opcode, Ordering, Type, Value, sys, text};

impl<'c> Value<'c> {
    pub fn is(self, opcode: Opcode) -> bool {
        self.opcode() == Some(opcode)
    }

    pub fn block(self) -> Block<'c> {
        Block::new(llvm!(LLVMGetInstructionParent(self.0)))
    }

    pub fn next(self) -> Option<Self> {
        Self::maybe(llvm!(LLVMGetNextInstruction(self.0)))
    }

    pub fn previous(self) -> Option<Self> {
        Self::maybe(llvm!(LLVMGetPreviousInstruction(self.0)))
    }

    /// What a call calls: a function, a pointer or inline assembly.
    pub fn callee(self) -> Self {
        Self::new(llvm!(LLVMGetCalledValue(self.0)))
    }

    pub fn set_callee(self, callee: Self) {
        self.set_operand(self.operands().len() - 1, callee);
    }

    /// The type that a call gives its callee.
    pub fn callee_type(self) -> Type<'c> {
        Type::new(llvm!(LLVMGetCalledFunctionType(self.0)))
    }

    /// Whether this is a direct call of the function `name`.
    pub fn is_call_to(self, name: &str) -> bool {
        self.is(Opcode::LLVMCall) && self.callee().name() == name
    }

    pub fn arguments(self) -> Vec<Self> {
        let count = llvm!(LLVMGetNumArgOperands(self.0)) as usize;
        self.operands().take(count).collect()
    }

    /// Makes a call use the C convention.
    pub fn reset_convention(self) {
        llvm!(LLVMSetInstructionCallConv(
            self.0,
            sys::LLVMCallConv::LLVMCCallConv as u32
        ));
    }

    /// The text of inline assembly.
    pub fn assembly(self) -> Option<String> {
        (self.kind() == Kind::LLVMInlineAsmValueKind).then(|| {
            let mut len = 0;
            let start = llvm!(LLVMGetInlineAsmAsmString(self.0, &mut len));
            text(start, len)
        })
    }

    /// Whether inline assembly is in Intel's syntax, which is Rust's default.
    pub fn has_intel_syntax(self) -> bool {
        llvm!(LLVMGetInlineAsmDialect(self.0))
            == sys::LLVMInlineAsmDialect::LLVMInlineAsmDialectIntel
    }

    /// Which registers inline assembly's results and operands are in.
    pub fn constraints(self) -> Option<String> {
        (self.kind() == Kind::LLVMInlineAsmValueKind).then(|| {
            let mut len = 0;
            let start = llvm!(LLVMGetInlineAsmConstraintString(self.0, &mut len));
            text(start, len)
        })
    }

    /// The values of a phi, with the blocks they come from.
    pub fn incoming(self) -> Vec<(Self, Block<'c>)> {
        let block = |index: usize| Block::new(llvm!(LLVMGetIncomingBlock(self.0, index as u32)));
        (self.operands().enumerate())
            .map(|(index, value)| (value, block(index)))
            .collect()
    }

    /// What a phi is when its block is entered from `block`.
    pub fn incoming_from(self, block: Block<'c>) -> Self {
        let edge = self.incoming().into_iter().find(|&(_, it)| it == block);
        edge.expect("a phi has a value for each edge").0
    }

    pub fn add_incoming(self, mut value: Self, mut block: Block<'c>) {
        llvm!(LLVMAddIncoming(self.0, &mut value.0, &mut block.0, 1));
    }

    /// What a branch with two ways tests. It takes the first of its successors if this is true.
    pub fn condition(self) -> Option<Self> {
        (self.is(Opcode::LLVMBr) && self.operands().len() == 3).then(|| self.operand(0))
    }

    /// The values that a switch tests for, with where each leads.
    pub fn cases(self) -> Vec<(Self, Block<'c>)> {
        assert!(self.is(Opcode::LLVMSwitch), "only a switch has cases");
        let value = |index: u32| Self::new(llvm!(LLVMGetSwitchCaseValue(self.0, index)));
        (1..)
            .zip(self.block().successors().into_iter().skip(1))
            .map(|(index, block)| (value(index), block))
            .collect()
    }

    /// The values that a phi or a select chooses between.
    pub fn choices(self) -> Option<Vec<Self>> {
        match self.opcode()? {
            Opcode::LLVMPHI => Some(self.operands().collect()),
            Opcode::LLVMSelect => Some(self.operands().skip(1).collect()),
            _ => None,
        }
    }

    /// The address that a load, a store or an atomic update uses.
    pub fn address(self) -> Option<Self> {
        match self.opcode()? {
            Opcode::LLVMLoad | Opcode::LLVMAtomicRMW | Opcode::LLVMAtomicCmpXchg => {
                Some(self.operand(0))
            }
            Opcode::LLVMStore => Some(self.operand(1)),
            _ => None,
        }
    }

    /// Whether a memory access is atomic.
    pub fn is_atomic(self) -> bool {
        llvm!(LLVMIsAtomic(self.0)) != 0
    }

    /// The ordering of a load or a store.
    pub fn ordering(self) -> Ordering {
        llvm!(LLVMGetOrdering(self.0))
    }

    pub fn set_ordering(self, ordering: Ordering) {
        llvm!(LLVMSetOrdering(self.0, ordering));
    }

    /// Whether an atomic operation or a fence has the default scope, which is every thread.
    pub fn has_system_scope(self) -> bool {
        /// LLVM's `SyncScope::System`.
        const SYSTEM: u32 = 1;
        llvm!(LLVMGetAtomicSyncScopeID(self.0)) == SYSTEM
    }

    /// Limits an atomic operation or a fence to the threads of a named scope.
    pub fn set_scope(self, context: &super::Context, scope: &str) {
        let id = llvm!(LLVMGetSyncScopeID(
            context.raw,
            scope.as_ptr().cast(),
            scope.len()
        ));
        llvm!(LLVMSetAtomicSyncScopeID(self.0, id));
    }

    /// What an `alloca` holds.
    pub fn allocated_type(self) -> Type<'c> {
        Type::new(llvm!(LLVMGetAllocatedType(self.0)))
    }

    /// Says that a sum, a difference, a product or a left shift does not overflow, as a signed or as
    /// an unsigned number. Anything else is left as it is.
    pub fn promise_no_wrap(self, is_signed: bool) {
        use Opcode::*;
        let can_wrap = matches!(self.opcode(), Some(LLVMAdd | LLVMSub | LLVMMul | LLVMShl));
        match (
            can_wrap && self.kind() == Kind::LLVMInstructionValueKind,
            is_signed,
        ) {
            (true, true) => llvm!(LLVMSetNSW(self.0, 1)),
            (true, false) => llvm!(LLVMSetNUW(self.0, 1)),
            (false, _) => {}
        }
    }

    /// Adds fast-math flags, if this instruction can have them.
    pub fn add_fast_math(self, flags: sys::LLVMFastMathFlags) {
        if llvm!(LLVMCanValueUseFastMathFlags(self.0)) != 0 {
            let old = llvm!(LLVMGetFastMathFlags(self.0));
            llvm!(LLVMSetFastMathFlags(self.0, old | flags));
        }
    }
}

impl Value<'_> {
    /// Whether this is a `getelementptr` that stays in its object and never steps back.
    pub fn is_forward_step(self) -> bool {
        const IN_BOUNDS: u32 = 1;
        const NO_UNSIGNED_WRAP: u32 = 4;
        if self.opcode() != Some(Opcode::LLVMGetElementPtr) {
            return false;
        }
        let flags = llvm!(LLVMGEPGetNoWrapFlags(self.0));
        let is_ahead = |index: Self| index.as_int().is_some_and(|it| it < 1 << 31);
        flags & IN_BOUNDS != 0
            && (flags & NO_UNSIGNED_WRAP != 0 || self.operands().skip(1).all(is_ahead))
    }
}

//! Making, reading and rebuilding constants.

use super::sys::LLVMTypeKind as TypeKind;
use super::{Context, Error, Kind, Module, Opcode, Result, Type, Value, bytes, raw, sys};

impl Context {
    /// An anonymous struct with no padding.
    pub fn packed<'c>(&'c self, fields: &[Value<'c>]) -> Value<'c> {
        let count = fields.len() as u32;
        Value::new(llvm!(LLVMConstStructInContext(
            self.raw,
            raw(fields),
            count,
            1
        )))
    }

    /// An array of bytes.
    pub fn byte_array(&self, bytes: &[u8]) -> Value<'_> {
        let (start, len) = (bytes.as_ptr().cast(), bytes.len());
        Value::new(llvm!(LLVMConstStringInContext2(self.raw, start, len, 1)))
    }

    /// The address that is some bytes past a constant one.
    pub fn past<'c>(&'c self, address: Value<'c>, bytes: u64) -> Value<'c> {
        let index = [self.int(64).constant(bytes)];
        Value::new(llvm!(LLVMConstGEP2(
            self.int(8).0,
            address.0,
            raw(&index),
            1
        )))
    }

    /// A pointer that is only a number.
    pub fn address(&self, number: u64) -> Value<'_> {
        let number = self.int(64).constant(number);
        Value::new(llvm!(LLVMConstIntToPtr(number.0, self.pointer().0)))
    }
}

impl<'c> Type<'c> {
    /// A constant of an integer type.
    pub fn constant(self, value: u64) -> Value<'c> {
        Value::new(llvm!(LLVMConstInt(self.0, value, 0)))
    }

    pub fn zero(self) -> Value<'c> {
        Value::new(llvm!(LLVMConstNull(self.0)))
    }

    pub fn poison(self) -> Value<'c> {
        Value::new(llvm!(LLVMGetPoison(self.0)))
    }
}

impl<'c> Value<'c> {
    /// The value of a constant integer of at most 64 bits.
    pub fn as_int(self) -> Option<u64> {
        let is_small = || llvm!(LLVMGetIntTypeWidth(self.ty().0)) <= 64;
        (self.kind() == Kind::LLVMConstantIntValueKind
            && self.ty().kind() == TypeKind::LLVMIntegerTypeKind
            && is_small())
        .then(|| llvm!(LLVMConstIntGetZExtValue(self.0)))
    }

    /// The value of a constant float, as nearly as an `f64` holds it.
    pub fn as_real(self) -> Option<f64> {
        let mut is_inexact = 0;
        (self.kind() == Kind::LLVMConstantFPValueKind)
            .then(|| llvm!(LLVMConstRealGetDouble(self.0, &raw mut is_inexact)))
    }

    /// The contents of a constant array of bytes.
    pub fn as_bytes(self) -> Option<&'c [u8]> {
        (self.kind() == Kind::LLVMConstantDataArrayValueKind
            && llvm!(LLVMIsConstantString(self.0)) != 0)
            .then(|| {
                let mut len = 0;
                let start = llvm!(LLVMGetAsString(self.0, &mut len));
                bytes(start, len)
            })
    }

    /// Whether this is a constant made of others: an aggregate or an expression.
    pub fn is_compound(self) -> bool {
        matches!(
            self.kind(),
            Kind::LLVMConstantStructValueKind
                | Kind::LLVMConstantArrayValueKind
                | Kind::LLVMConstantVectorValueKind
                | Kind::LLVMConstantExprValueKind
        )
    }

    /// A compound constant like this one, with other operands.
    pub fn with_operands(self, operands: &[Self]) -> Result<Self> {
        let (ty, all, count) = (self.ty().0, raw(operands), operands.len() as u32);
        let first = operands[0].0;
        Ok(Self::new(match (self.kind(), self.opcode()) {
            (Kind::LLVMConstantStructValueKind, _) => llvm!(LLVMConstNamedStruct(ty, all, count)),
            (Kind::LLVMConstantVectorValueKind, _) => llvm!(LLVMConstVector(all, count)),
            (Kind::LLVMConstantArrayValueKind, _) => {
                llvm!(LLVMConstArray2(operands[0].ty().0, all, count.into()))
            }
            (_, Some(Opcode::LLVMGetElementPtr)) => {
                let element = llvm!(LLVMGetGEPSourceElementType(self.0));
                llvm!(LLVMConstGEP2(
                    element,
                    first,
                    raw(&operands[1..]),
                    count - 1
                ))
            }
            (_, Some(Opcode::LLVMPtrToInt)) => llvm!(LLVMConstPtrToInt(first, ty)),
            (_, Some(Opcode::LLVMIntToPtr)) => llvm!(LLVMConstIntToPtr(first, ty)),
            (_, Some(Opcode::LLVMBitCast)) => llvm!(LLVMConstBitCast(first, ty)),
            (_, Some(Opcode::LLVMTrunc)) => llvm!(LLVMConstTrunc(first, ty)),
            (_, Some(Opcode::LLVMAdd)) => llvm!(LLVMConstAdd(first, operands[1].0)),
            (_, Some(Opcode::LLVMSub)) => llvm!(LLVMConstSub(first, operands[1].0)),
            (_, Some(Opcode::LLVMXor)) => llvm!(LLVMConstXor(first, operands[1].0)),
            (_, other) => return Err(Error(format!("cannot copy a constant {other:?}"))),
        }))
    }
}

/// Reading constants as memory, by the module's data layout.
impl<'c> Module<'c> {
    fn layout(&self) -> sys::LLVMTargetDataRef {
        llvm!(LLVMGetModuleDataLayout(self.raw))
    }

    pub fn size_of(&self, ty: Type<'c>) -> u64 {
        llvm!(LLVMABISizeOfType(self.layout(), ty.0))
    }

    /// The parts of a constant that are not aggregates of others, with their offsets.
    pub fn leaves(&self, constant: Value<'c>) -> Vec<(u64, Value<'c>)> {
        let ty = constant.ty();
        let offset_of = |index: usize, part: Value<'c>| match ty.kind() {
            TypeKind::LLVMStructTypeKind => {
                llvm!(LLVMOffsetOfElement(self.layout(), ty.0, index as u32))
            }
            _ => index as u64 * self.size_of(part.ty()),
        };
        if !constant.is_compound() || constant.opcode().is_some() {
            return vec![(0, constant)];
        }
        let mut leaves = Vec::new();
        for (index, part) in constant.operands().enumerate() {
            let start = offset_of(index, part);
            leaves.extend((self.leaves(part).into_iter()).map(|(at, leaf)| (start + at, leaf)));
        }
        leaves
    }

    /// The pointer stored at `offset` in a variable that never changes.
    pub fn pointer_at(&self, variable: Value<'c>, offset: u64) -> Option<Value<'c>> {
        let is_fixed = variable.is_variable() && variable.is_read_only();
        let contents = is_fixed.then(|| variable.initializer())??;
        (self.leaves(contents).into_iter())
            .find(|&(at, leaf)| at == offset && leaf.ty().is_pointer())
            .map(|(_, pointer)| pointer)
    }

    /// The bytes of a small constant, with zeros for addresses and for what is undefined.
    pub fn bytes_of(&self, constant: Value<'c>) -> Vec<u8> {
        let mut all = vec![0; self.size_of(constant.ty()) as usize];
        for (at, leaf) in self.leaves(constant) {
            let size = self.size_of(leaf.ty()) as usize;
            let part = &mut all[at as usize..][..size];
            let number = match leaf.opcode() {
                Some(Opcode::LLVMIntToPtr) => leaf.operand(0).as_int(),
                _ => leaf.as_int(),
            };
            if let Some(number) = number {
                part.copy_from_slice(&number.to_le_bytes()[..size]);
            } else if let Some(bytes) = leaf.as_bytes() {
                part.copy_from_slice(bytes);
            }
        }
        all
    }
}

impl<'c> Value<'c> {
    /// A pointer as a base and a constant number of bytes past it.
    pub fn base_and_offset(self) -> (Self, u64) {
        if self.opcode() == Some(Opcode::LLVMGetElementPtr) && self.operands().len() == 2 {
            // rustc and InstCombine write every constant offset as an index into bytes.
            let element = Type::new(llvm!(LLVMGetGEPSourceElementType(self.0)));
            if element.kind() == TypeKind::LLVMIntegerTypeKind
                && llvm!(LLVMGetIntTypeWidth(element.0)) == 8
                && let Some(offset) = self.operand(1).as_int()
            {
                let (base, more) = self.operand(0).base_and_offset();
                return (base, offset.wrapping_add(more));
            }
        }
        (self, 0)
    }
}

impl<'c> super::Builder<'c> {
    /// Computes what a compound constant would be with other operands, which need not be constants.
    pub fn rebuild(&self, constant: Value<'c>, operands: &[Value<'c>]) -> Result<Value<'c>> {
        let (ty, members) = (constant.ty(), (0..).zip(operands));
        Ok(match constant.opcode() {
            None if ty.is_vector() => members.fold(ty.poison(), |all, (index, &lane)| {
                self.set_lane(all, self.context.int(32).constant(index.into()), lane)
            }),
            None => members.fold(ty.poison(), |all, (index, &it)| {
                self.set_field(all, index, it)
            }),
            Some(Opcode::LLVMGetElementPtr) => self.step(constant.indexed_type(), operands),
            Some(cast @ (Opcode::LLVMPtrToInt | Opcode::LLVMIntToPtr | Opcode::LLVMTrunc)) => {
                self.convert(cast, operands[0], ty)
            }
            Some(opcode @ (Opcode::LLVMAdd | Opcode::LLVMSub | Opcode::LLVMXor)) => {
                self.operate(opcode, operands[0], operands[1])
            }
            other => return Err(Error(format!("cannot copy a constant {other:?}"))),
        })
    }
}

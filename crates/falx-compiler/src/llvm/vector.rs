//! Vectors, and writing an instruction again for other types.

use super::sys::LLVMTypeKind as TypeKind;
use super::{
    Builder, Context, Module, Opcode, Predicate, RealPredicate, Type, UNNAMED, Value, raw,
};

impl Context {
    pub fn structure<'c>(&'c self, fields: &[Type<'c>]) -> Type<'c> {
        let (all, count) = (raw(fields), fields.len() as u32);
        Type::new(llvm!(LLVMStructTypeInContext(self.raw, all, count, 0)))
    }

    pub fn constant_vector<'c>(&'c self, lanes: &[Value<'c>]) -> Value<'c> {
        Value::new(llvm!(LLVMConstVector(raw(lanes), lanes.len() as u32)))
    }
}

impl<'c> Type<'c> {
    /// A constant of a floating-point type.
    pub fn real(self, value: f64) -> Value<'c> {
        Value::new(llvm!(LLVMConstReal(self.0, value)))
    }

    pub fn vector(self, lanes: u32) -> Self {
        Self::new(llvm!(LLVMVectorType(self.0, lanes)))
    }

    pub fn array(self, len: u64) -> Self {
        Self::new(llvm!(LLVMArrayType2(self.0, len)))
    }

    /// The bits of an integer, an `f32`, an `f64` or a pointer.
    pub fn scalar_bits(self) -> Option<u32> {
        match self.kind() {
            TypeKind::LLVMIntegerTypeKind => Some(llvm!(LLVMGetIntTypeWidth(self.0))),
            TypeKind::LLVMFloatTypeKind => Some(32),
            TypeKind::LLVMDoubleTypeKind | TypeKind::LLVMPointerTypeKind => Some(64),
            _ => None,
        }
    }

    /// The length of a vector of single bits.
    pub fn mask_lanes(self) -> Option<u32> {
        let element = || Self::new(llvm!(LLVMGetElementType(self.0)));
        let is_mask = self.is_vector() && element().scalar_bits() == Some(1);
        is_mask.then(|| llvm!(LLVMGetVectorSize(self.0)))
    }

    /// The fields of a struct.
    pub fn struct_fields(self) -> Option<Vec<Self>> {
        let field = |index| Self::new(llvm!(LLVMStructGetTypeAtIndex(self.0, index)));
        let all = || (0..llvm!(LLVMCountStructElementTypes(self.0))).map(field);
        (self.kind() == TypeKind::LLVMStructTypeKind).then(|| all().collect())
    }
}

impl<'c> Value<'c> {
    /// What an `icmp` tests.
    pub fn comparison(self) -> Predicate {
        llvm!(LLVMGetICmpPredicate(self.0))
    }

    /// The type that the first index of a `getelementptr` counts in.
    pub fn indexed_type(self) -> Type<'c> {
        Type::new(llvm!(LLVMGetGEPSourceElementType(self.0)))
    }

    /// Whether an `or` is known to add.
    pub fn is_disjoint(self) -> bool {
        llvm!(LLVMGetIsDisjoint(self.0)) != 0
    }

    /// Whether a sum, a difference or a product promises not to wrap round as an unsigned number.
    pub fn has_no_unsigned_wrap(self) -> bool {
        llvm!(LLVMGetNUW(self.0)) != 0
    }

    /// Whether a load or a store is neither atomic nor volatile.
    pub fn is_plain_access(self) -> bool {
        !self.is_atomic() && llvm!(LLVMGetVolatile(self.0)) == 0
    }

    /// Gives an instruction the fast-math flags of `other`, if both can have them.
    pub fn copy_fast_math(self, other: Self) {
        let can = |value: Self| llvm!(LLVMCanValueUseFastMathFlags(value.0)) != 0;
        if !self.is_constant() && can(other) {
            self.add_fast_math(llvm!(LLVMGetFastMathFlags(other.0)));
        }
    }
}

impl<'c> Module<'c> {
    /// LLVM's intrinsic `name`, for the types that it is overloaded on.
    pub fn overload(&self, name: &str, types: &[Type<'c>]) -> Value<'c> {
        let id = llvm!(LLVMLookupIntrinsicID(name.as_ptr().cast(), name.len()));
        assert!(id != 0, "LLVM has no `{name}`");
        let (all, count) = (raw(types), types.len());
        Value::new(llvm!(LLVMGetIntrinsicDeclaration(self.raw, id, all, count)))
    }
}

impl<'c> Builder<'c> {
    /// Writes the operation of `instruction`, which neither calls nor touches memory, for other
    /// operands and the result `ty`. It keeps none of the flags that make a result poison.
    pub fn repeat(
        &self,
        instruction: Value<'c>,
        operands: &[Value<'c>],
        ty: Type<'c>,
    ) -> Value<'c> {
        use Opcode::*;
        let (to, old) = (self.raw, instruction.0);
        let at = |index: usize| operands[index].0;
        let field = || {
            let indices = llvm!(LLVMGetIndices(old));
            // SAFETY: an `extractvalue` or an `insertvalue` has at least one index.
            unsafe { *indices }
        };
        let new = Value::new(match instruction.opcode().expect("it is an instruction") {
            LLVMFNeg => llvm!(LLVMBuildFNeg(to, at(0), UNNAMED)),
            LLVMFreeze => llvm!(LLVMBuildFreeze(to, at(0), UNNAMED)),
            LLVMSelect => llvm!(LLVMBuildSelect(to, at(0), at(1), at(2), UNNAMED)),
            LLVMICmp => {
                self.test(instruction.comparison(), operands[0], operands[1])
                    .0
            }
            LLVMFCmp => {
                self.test_reals(llvm!(LLVMGetFCmpPredicate(old)), operands[0], operands[1])
                    .0
            }
            LLVMExtractValue => self.get_field(operands[0], field()).0,
            LLVMInsertValue => self.set_field(operands[0], field(), operands[1]).0,
            LLVMGetElementPtr => self.step(instruction.indexed_type(), operands).0,
            cast if operands.len() == 1 => self.convert(cast, operands[0], ty).0,
            binary => self.operate(binary, operands[0], operands[1]).0,
        });
        new.copy_fast_math(instruction);
        new
    }

    pub fn operate(&self, opcode: Opcode, left: Value<'c>, right: Value<'c>) -> Value<'c> {
        Value::new(llvm!(LLVMBuildBinOp(
            self.raw, opcode, left.0, right.0, UNNAMED
        )))
    }

    pub fn test(&self, predicate: Predicate, left: Value<'c>, right: Value<'c>) -> Value<'c> {
        Value::new(llvm!(LLVMBuildICmp(
            self.raw, predicate, left.0, right.0, UNNAMED
        )))
    }

    pub fn test_reals(&self, test: RealPredicate, left: Value<'c>, right: Value<'c>) -> Value<'c> {
        Value::new(llvm!(LLVMBuildFCmp(
            self.raw, test, left.0, right.0, UNNAMED
        )))
    }

    pub fn convert(&self, cast: Opcode, value: Value<'c>, ty: Type<'c>) -> Value<'c> {
        Value::new(llvm!(LLVMBuildCast(self.raw, cast, value.0, ty.0, UNNAMED)))
    }

    /// A `getelementptr` of a pointer and its indices, which may leave the allocation.
    pub fn step(&self, element: Type<'c>, operands: &[Value<'c>]) -> Value<'c> {
        let (start, indices) = (operands[0].0, &operands[1..]);
        let (all, count) = (raw(indices), indices.len() as u32);
        Value::new(llvm!(LLVMBuildGEP2(
            self.raw, element.0, start, all, count, UNNAMED
        )))
    }

    pub fn get_field(&self, fields: Value<'c>, index: u32) -> Value<'c> {
        Value::new(llvm!(LLVMBuildExtractValue(
            self.raw, fields.0, index, UNNAMED
        )))
    }

    pub fn set_field(&self, fields: Value<'c>, index: u32, value: Value<'c>) -> Value<'c> {
        Value::new(llvm!(LLVMBuildInsertValue(
            self.raw, fields.0, value.0, index, UNNAMED
        )))
    }

    pub fn get_lane(&self, vector: Value<'c>, lane: Value<'c>) -> Value<'c> {
        Value::new(llvm!(LLVMBuildExtractElement(
            self.raw, vector.0, lane.0, UNNAMED
        )))
    }

    pub fn set_lane(&self, vector: Value<'c>, lane: Value<'c>, value: Value<'c>) -> Value<'c> {
        Value::new(llvm!(LLVMBuildInsertElement(
            self.raw, vector.0, value.0, lane.0, UNNAMED
        )))
    }

    /// A vector that has `value` in each of its `lanes`.
    pub fn splat(&self, value: Value<'c>, lanes: u32) -> Value<'c> {
        let (none, index) = (value.ty().vector(lanes).poison(), self.context.int(32));
        let (one, zeros) = (
            self.set_lane(none, index.zero(), value),
            index.vector(lanes).zero(),
        );
        Value::new(llvm!(LLVMBuildShuffleVector(
            self.raw, one.0, none.0, zeros.0, UNNAMED
        )))
    }

    /// Room on the stack for `count` of `ty`.
    pub fn reserve(&self, ty: Type<'c>, count: Value<'c>) -> Value<'c> {
        Value::new(llvm!(LLVMBuildArrayAlloca(
            self.raw, ty.0, count.0, UNNAMED
        )))
    }

    pub fn store(&self, value: Value<'c>, address: Value<'c>, alignment: u32) -> Value<'c> {
        let store = Value::new(llvm!(LLVMBuildStore(self.raw, value.0, address.0)));
        store.set_alignment(alignment);
        store
    }
}

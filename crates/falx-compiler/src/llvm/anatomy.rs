//! Taking types, constants and instructions apart, for a target that LLVM does not have.

use super::sys::LLVMTypeKind as TypeKind;
use super::{Kind, Module, Opcode, Ordering, Place, Type, Value, sys};

/// What a type is made of.
pub enum Form<'c> {
    Int(u32),
    Float(u32),
    Pointer,
    Vector(Type<'c>, usize),
    Array(Type<'c>, usize),
    Struct(Vec<Type<'c>>),
    Void,
    Other,
}

impl<'c> Type<'c> {
    pub fn form(self) -> Form<'c> {
        let element = || Self::new(llvm!(LLVMGetElementType(self.0)));
        match self.kind() {
            TypeKind::LLVMIntegerTypeKind => Form::Int(llvm!(LLVMGetIntTypeWidth(self.0))),
            TypeKind::LLVMFloatTypeKind => Form::Float(32),
            TypeKind::LLVMDoubleTypeKind => Form::Float(64),
            TypeKind::LLVMPointerTypeKind => Form::Pointer,
            TypeKind::LLVMVoidTypeKind => Form::Void,
            TypeKind::LLVMVectorTypeKind => {
                Form::Vector(element(), llvm!(LLVMGetVectorSize(self.0)) as usize)
            }
            TypeKind::LLVMArrayTypeKind => {
                Form::Array(element(), llvm!(LLVMGetArrayLength2(self.0)) as usize)
            }
            TypeKind::LLVMStructTypeKind => {
                let field = |index| Self::new(llvm!(LLVMStructGetTypeAtIndex(self.0, index)));
                Form::Struct(
                    (0..llvm!(LLVMCountStructElementTypes(self.0)))
                        .map(field)
                        .collect(),
                )
            }
            _ => Form::Other,
        }
    }
}

/// What one index of a `getelementptr` adds.
pub enum Term {
    /// So many bytes, since it names a field.
    Offset(u64),
    /// So many bytes for each step of the index.
    Stride(u64),
}

impl<'c> Module<'c> {
    /// The type and the offset of one member of a vector, an array or a struct.
    pub fn member(&self, ty: Type<'c>, index: usize) -> Option<(Type<'c>, u64)> {
        match ty.form() {
            Form::Vector(element, len) | Form::Array(element, len) => {
                (index < len).then(|| (element, index as u64 * self.size_of(element)))
            }
            Form::Struct(fields) => {
                let (field, layout) = (
                    *fields.get(index)?,
                    llvm!(LLVMGetModuleDataLayout(self.raw)),
                );
                Some((
                    field,
                    llvm!(LLVMOffsetOfElement(layout, ty.0, index as u32)),
                ))
            }
            _ => None,
        }
    }

    /// What each index of a `getelementptr` adds to its address.
    pub fn terms(&self, address: Value<'c>) -> Vec<Term> {
        let mut ty = address.indexed_type();
        let term = |(depth, index): (usize, Value<'c>)| {
            match ty.form() {
                _ if depth == 0 => {}
                Form::Array(element, _) | Form::Vector(element, _) => ty = element,
                _ => {
                    // All the lanes of a vector name the same field.
                    let index = index.as_int().or_else(|| index.member(0)?.as_int());
                    let field = index.and_then(|it| self.member(ty, it as usize));
                    let (field, offset) = field.expect("a struct's index is a constant");
                    ty = field;
                    return Term::Offset(offset);
                }
            }
            Term::Stride(self.size_of(ty))
        };
        address.operands().skip(1).enumerate().map(term).collect()
    }

    /// The types of all that comes before the member that an `extractvalue` or an `insertvalue` is about, and its own.
    pub fn up_to_member(&self, instruction: Value<'c>) -> (Vec<Type<'c>>, Type<'c>) {
        let (mut earlier, mut ty) = (Vec::new(), instruction.operand(0).ty());
        for index in instruction.member_path() {
            let member = |it| self.member(ty, it as usize).expect("the IR is valid").0;
            earlier.extend((0..index).map(member));
            ty = member(index);
        }
        (earlier, ty)
    }

    /// The bits of a constant integer or float, 64 at a time, the lowest first.
    pub fn words_of(&self, constant: Value<'c>) -> Option<Vec<u64>> {
        let (Form::Int(bits) | Form::Float(bits)) = constant.ty().form() else {
            return None;
        };
        let (context, ty) = (self.context, self.context.int(bits));
        let whole = Value::new(llvm!(LLVMConstBitCast(constant.0, ty.0)));
        if bits <= 64 || whole.kind() != Kind::LLVMConstantIntValueKind {
            return Some(vec![whole.as_int()?]);
        }
        // The C API has no getter for a wide number, but a builder folds what is constant.
        let builder = llvm!(LLVMCreateBuilderInContext(context.raw));
        let word = |first: u32| {
            let (by, name) = (ty.constant(first.into()).0, super::UNNAMED);
            let shifted = llvm!(LLVMBuildLShr(builder, whole.0, by, name));
            Value::new(llvm!(LLVMConstTrunc(shifted, context.int(64).0))).as_int()
        };
        let words = (0..bits).step_by(64).map(word).collect();
        llvm!(LLVMDisposeBuilder(builder));
        words
    }
}

impl<'c> Value<'c> {
    /// One member of a constant vector, array or struct.
    pub fn member(self, index: usize) -> Option<Self> {
        Self::maybe(llvm!(LLVMGetAggregateElement(self.0, index as u32)))
    }

    /// Whether this is a constant whose bits are all zero, or may be.
    pub fn is_blank(self) -> bool {
        llvm!(LLVMIsNull(self.0)) != 0 || llvm!(LLVMIsUndef(self.0)) != 0
    }

    pub fn int_predicate(self) -> sys::LLVMIntPredicate {
        llvm!(LLVMGetICmpPredicate(self.0))
    }

    pub fn float_predicate(self) -> sys::LLVMRealPredicate {
        llvm!(LLVMGetFCmpPredicate(self.0))
    }

    /// Whether this is an instruction with all of these fast-math flags.
    pub fn has_fast_math(self, flags: sys::LLVMFastMathFlags) -> bool {
        self.kind() == Kind::LLVMInstructionValueKind
            && llvm!(LLVMCanValueUseFastMathFlags(self.0)) != 0
            && llvm!(LLVMGetFastMathFlags(self.0)) & flags == flags
    }

    /// The indices of an `extractvalue` or an `insertvalue`.
    pub fn member_path(self) -> Vec<u32> {
        let (start, len) = (
            llvm!(LLVMGetIndices(self.0)),
            llvm!(LLVMGetNumIndices(self.0)),
        );
        // SAFETY: the instruction owns that many indices, and has at least one.
        unsafe { std::slice::from_raw_parts(start, len as usize) }.to_vec()
    }

    /// The lane that a `shufflevector` puts at each place, where it is defined.
    pub fn shuffle_mask(self) -> Vec<Option<usize>> {
        let lane = |index| usize::try_from(llvm!(LLVMGetMaskValue(self.0, index))).ok();
        (0..llvm!(LLVMGetNumMaskElements(self.0)))
            .map(lane)
            .collect()
    }

    /// What an `atomicrmw` does.
    pub fn update_operation(self) -> sys::LLVMAtomicRMWBinOp {
        llvm!(LLVMGetAtomicRMWBinOp(self.0))
    }

    /// The orderings of an atomic instruction: one, and for a `cmpxchg` another for failure.
    pub fn orderings(self) -> [Ordering; 2] {
        match self.is(Opcode::LLVMAtomicCmpXchg) {
            true => [
                llvm!(LLVMGetCmpXchgSuccessOrdering(self.0)),
                llvm!(LLVMGetCmpXchgFailureOrdering(self.0)),
            ],
            false => [self.ordering(); 2],
        }
    }

    pub fn is_volatile_access(self) -> bool {
        llvm!(LLVMGetVolatile(self.0)) != 0
    }

    /// The number of the attribute `name` at one place of a function or a call, if it is there.
    pub fn attribute_number(self, place: Place, name: &str) -> Option<u64> {
        let found = self.attribute_named(place, name)?;
        Some(match llvm!(LLVMIsTypeAttribute(found.0)) {
            0 => llvm!(LLVMGetEnumAttributeValue(found.0)),
            _ => 0,
        })
    }

    /// The same for an attribute that has a type, such as `sret`.
    pub fn attribute_type(self, place: Place, name: &str) -> Option<Type<'c>> {
        let found = self.attribute_named(place, name)?;
        Some(Type::new(llvm!(LLVMGetTypeAttributeValue(found.0))))
    }

    fn attribute_named(self, place: Place, name: &str) -> Option<super::attribute::Attribute<'c>> {
        let kind = llvm!(LLVMGetEnumAttributeKindForName(
            name.as_ptr().cast(),
            name.len()
        ));
        let is_it = |raw| {
            llvm!(LLVMIsStringAttribute(raw)) == 0 && llvm!(LLVMGetEnumAttributeKind(raw)) == kind
        };
        self.attributes(place).into_iter().find(|it| is_it(it.0))
    }
}

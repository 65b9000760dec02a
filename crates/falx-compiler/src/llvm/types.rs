//! Types.

use std::ptr;

use super::sys::LLVMTypeKind as TypeKind;
use super::{Context, raw, sys};

handle! {
    /// A type. Equal types are the same handle.
    Type(sys::LLVMTypeRef)
}

impl Context {
    pub fn void(&self) -> Type<'_> {
        Type::new(llvm!(LLVMVoidTypeInContext(self.raw)))
    }

    pub fn int(&self, bits: u32) -> Type<'_> {
        Type::new(llvm!(LLVMIntTypeInContext(self.raw, bits)))
    }

    pub fn f16(&self) -> Type<'_> {
        Type::new(llvm!(LLVMHalfTypeInContext(self.raw)))
    }

    pub fn f32(&self) -> Type<'_> {
        Type::new(llvm!(LLVMFloatTypeInContext(self.raw)))
    }

    pub fn f64(&self) -> Type<'_> {
        Type::new(llvm!(LLVMDoubleTypeInContext(self.raw)))
    }

    pub fn pointer(&self) -> Type<'_> {
        self.pointer_in(0)
    }

    /// The type of a pointer into this address space.
    pub fn pointer_in(&self, space: u32) -> Type<'_> {
        Type::new(llvm!(LLVMPointerTypeInContext(self.raw, space)))
    }
}

impl<'c> Type<'c> {
    /// The type of a function that returns `self`.
    pub fn function(self, parameters: &[Self]) -> Self {
        let count = parameters.len() as u32;
        Self::new(llvm!(LLVMFunctionType(self.0, raw(parameters), count, 0)))
    }

    pub fn is_void(self) -> bool {
        self.kind() == TypeKind::LLVMVoidTypeKind
    }

    pub fn is_pointer(self) -> bool {
        self.kind() == TypeKind::LLVMPointerTypeKind
    }

    pub fn is_float(self) -> bool {
        matches!(self.scalar().form(), super::Form::Float(_))
    }

    /// The width of an integer type.
    pub fn int_bits(self) -> Option<u32> {
        (self.kind() == TypeKind::LLVMIntegerTypeKind).then(|| llvm!(LLVMGetIntTypeWidth(self.0)))
    }

    pub fn is_vector(self) -> bool {
        self.kind() == TypeKind::LLVMVectorTypeKind
    }

    /// The element of a vector, or the type itself.
    pub fn scalar(self) -> Self {
        match self.is_vector() {
            true => Self::new(llvm!(LLVMGetElementType(self.0))),
            false => self,
        }
    }

    /// What a function type returns.
    pub fn result(self) -> Self {
        Self::new(llvm!(LLVMGetReturnType(self.0)))
    }

    /// What a function type takes.
    pub fn parameters(self) -> Vec<Self> {
        let mut types = vec![ptr::null_mut(); llvm!(LLVMCountParamTypes(self.0)) as usize];
        llvm!(LLVMGetParamTypes(self.0, types.as_mut_ptr()));
        types.into_iter().map(Self::new).collect()
    }
}

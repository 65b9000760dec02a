//! Sets of methods, and what a kernel declares about its indirect calls.
//!
//! A set is a type. The compiler knows it by the symbol of [`set`] for that type.

/// The set of a method that names none, and what a kernel that declares nothing may call.
#[derive(Clone, Copy, Debug)]
pub struct DefaultSet;

/// How many sets one kernel can declare.
pub const MAX_SETS: usize = 8;

/// Stands for the set `S`. Never called.
pub extern "C" fn set<S: ?Sized>() {}

/// A kernel's declarations.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Calls {
    /// Instances of [`set`]. None at all means [`DefaultSet`].
    pub sets: [Option<extern "C" fn()>; MAX_SETS],
    /// Nonzero if it promises to make no indirect calls.
    pub direct_only: u64,
    /// Nonzero if it asks for real function pointers, where a device has them.
    pub by_pointer: u64,
}

impl Calls {
    /// No declaration.
    pub const DEFAULT: Self = Self {
        sets: [None; MAX_SETS],
        direct_only: 0,
        by_pointer: 0,
    };

    /// These declarations, and the set `S`.
    pub const fn and_set<S: ?Sized>(mut self) -> Self {
        let mut free = 0;
        while self.sets[free].is_some() {
            free += 1;
            assert!(free < MAX_SETS, "a kernel can declare at most 8 sets");
        }
        self.sets[free] = Some(set::<S>);
        self
    }
}

/// Makes the enclosing function a member of a set. It emits no code.
#[macro_export]
macro_rules! member {
    ($set:ty) => {
        // SAFETY: it is a comment.
        unsafe {
            ::core::arch::asm!(
                "/* {} */",
                sym $crate::calls::set::<$set>,
                options(nomem, nostack, preserves_flags),
            )
        }
    };
}

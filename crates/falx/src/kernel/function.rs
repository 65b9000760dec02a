//! Function pointers that are plain data.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use super::object::{class_id, unsize};
use crate::{DeviceCopy, Polymorphic};

/// A function, or a closure that captures nothing, as a value that any device can call.
///
/// It is to a `fn` pointer what an [`Object`](crate::Object) is to a `&dyn Trait`: an id of 8 bytes
/// in place of an address, so it can be stored in a buffer or captured by a kernel.
///
/// ```
/// use falx::{Buffer, FnPtr, Queue};
///
/// let q = Queue::new()?;
/// let steps: Vec<FnPtr<dyn Fn(f32) -> f32>> = vec![FnPtr::new(f32::sqrt), FnPtr::new(|x: f32| -x)];
/// let (steps, values) = (Buffer::from_vec(steps), Buffer::from_vec(vec![9.0, 9.0]));
/// q.parallel_for(2, (steps.read(), values.write()), |i, (steps, x)| *x = steps[i](*x))?;
/// assert_eq!(values.to_vec()?, [3.0, -9.0]);
/// # Ok::<(), falx::Error>(())
/// ```
///
/// For a signature that takes references, use [`fn_ptr!`](crate::fn_ptr).
#[repr(transparent)]
pub struct FnPtr<D: ?Sized + 'static> {
    class: u64,
    // Invariant, as `Object` is.
    signature: PhantomData<fn(&D) -> &D>,
}

impl<D: ?Sized + 'static> FnPtr<D> {
    /// Names `function`. One that holds data, as a `fn` pointer does, fails the build.
    #[inline]
    pub fn new<F: Copy + Send + Sync + 'static>(function: F) -> Self
    where
        D: Polymorphic<F>,
    {
        Self::with_witness::<F, D>(function)
    }

    #[doc(hidden)]
    #[inline]
    pub fn with_witness<F: Copy + Send + Sync + 'static, Witness: ?Sized + Polymorphic<F, D>>(
        _: F,
    ) -> Self {
        const {
            assert!(
                size_of::<F>() == 0 && align_of::<F>() <= align_of::<Self>(),
                "an `FnPtr` holds no data: name the function itself rather than a `fn` pointer, \
                 and use an `Object` in place of a closure that captures"
            );
        }
        Self {
            class: class_id::<F, D, Witness>(),
            signature: PhantomData,
        }
    }
}

impl<D: ?Sized + 'static> Deref for FnPtr<D> {
    type Target = D;

    #[inline(always)]
    fn deref(&self) -> &D {
        // SAFETY: the class is `Copy`, has no bytes, and is aligned no more than this is.
        unsafe { &*unsize((&raw const *self).cast(), self.class, 0) }
    }
}

impl<D: ?Sized + 'static> Clone for FnPtr<D> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<D: ?Sized + 'static> Copy for FnPtr<D> {}

// SAFETY: it is a number.
unsafe impl<D: ?Sized + 'static> DeviceCopy for FnPtr<D> {}

/// Two are equal if they name the same function or closure.
impl<D: ?Sized + 'static> PartialEq for FnPtr<D> {
    fn eq(&self, other: &Self) -> bool {
        self.class == other.class
    }
}

impl<D: ?Sized + 'static> Eq for FnPtr<D> {}

impl<D: ?Sized + 'static> fmt::Debug for FnPtr<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "FnPtr({:#x})", self.class)
    }
}

macro_rules! signatures {
    () => { signatures!(@one); };
    ($first:ident $($rest:ident)*) => {
        signatures!(@one $first $($rest)*);
        signatures!($($rest)*);
    };
    (@one $($A:ident)*) => {
        // SAFETY: `NULL` is what the trait asks for.
        unsafe impl<F: Fn($($A),*) -> R + 'static, R, $($A),*> Polymorphic<F> for dyn Fn($($A),*) -> R {
            const NULL: *const Self = std::ptr::null::<F>();
        }
    };
}

signatures!(A B C D E G H I);

/// Makes an [`FnPtr`] of any signature, such as one that takes references. The signature cannot
/// mention generic parameters of the enclosing item.
///
/// ```
/// let first = falx::fn_ptr!(|all: &[u32]| all[0] => Fn(&[u32]) -> u32);
/// assert_eq!(first(&[4, 5]), 4);
/// ```
#[macro_export]
macro_rules! fn_ptr {
    ($function:expr => $($bound:tt)+) => {
        $crate::__with_witness!($crate::FnPtr<dyn $($bound)+>, $function, $($bound)+)
    };
}

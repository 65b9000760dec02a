//! Other crates' types, each behind the feature of that crate's name.

#[cfg(feature = "nalgebra")]
mod nalgebra;
#[cfg(feature = "ndarray")]
mod ndarray;

#[cfg(feature = "num-complex")]
// SAFETY: it is two `T`s, and is `Pod` for all `Pod`s or none.
unsafe impl<T: crate::DeviceCopy> crate::DeviceCopy for num_complex::Complex<T> {
    const IS_POD: bool = {
        #[allow(unused_imports, reason = "`NotPod` is used unless the type is `Pod`")]
        use crate::device_copy::{NotPod, PodProbe};
        T::IS_POD && PodProbe::<num_complex::Complex<f32>>::IS_POD
    };
}

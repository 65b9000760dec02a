//! nalgebra's types whose size is known at compile time.

use nalgebra::{
    DualQuaternion, Isometry, Orthographic3, Perspective3, Point, Quaternion, RealField, Rotation,
    SMatrix, Scalar, Scale, Similarity, TAffine, TGeneral, TProjective, Transform, Translation,
    Unit,
};

use crate::DeviceCopy;
#[allow(unused_imports, reason = "`NotPod` is used unless the types are `Pod`")]
use crate::device_copy::{NotPod, PodProbe};

/// Whether nalgebra implements `Pod`, which one feature of its own does for all of its types.
const HAS_POD: bool = PodProbe::<SMatrix<f32, 1, 1>>::IS_POD;

macro_rules! arrays {
    ($($name:ident<T $(, $size:ident)*>),+) => {$(
        // SAFETY: the type is an array of `T`.
        unsafe impl<T: DeviceCopy + Scalar, $(const $size: usize),*> DeviceCopy
            for $name<T, $($size),*>
        {
            const IS_POD: bool = T::IS_POD && HAS_POD;
        }
    )+};
}

arrays!(SMatrix<T, R, C>, Point<T, D>, Rotation<T, D>, Translation<T, D>, Scale<T, D>);
arrays!(Quaternion<T>, DualQuaternion<T>);

macro_rules! composites {
    ($([$($parameters:tt)*] $ty:ty;)+) => {$(
        // SAFETY: the type adds no address to its parts.
        unsafe impl<$($parameters)*> DeviceCopy for $ty {}
    )+};
}

composites! {
    [T: DeviceCopy] Unit<T>;
    [T: DeviceCopy + Scalar, R: DeviceCopy, const D: usize] Isometry<T, R, D>;
    [T: DeviceCopy + Scalar, R: DeviceCopy, const D: usize] Similarity<T, R, D>;
    [T: DeviceCopy + RealField] Perspective3<T>;
    [T: DeviceCopy + RealField] Orthographic3<T>;
    [T: DeviceCopy + RealField] Transform<T, TAffine, 2>;
    [T: DeviceCopy + RealField] Transform<T, TAffine, 3>;
    [T: DeviceCopy + RealField] Transform<T, TProjective, 2>;
    [T: DeviceCopy + RealField] Transform<T, TProjective, 3>;
    [T: DeviceCopy + RealField] Transform<T, TGeneral, 2>;
    [T: DeviceCopy + RealField] Transform<T, TGeneral, 3>;
}

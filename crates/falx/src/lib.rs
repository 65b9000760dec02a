//! SYCL's programming model for stable Rust.

mod device_copy;
mod kernel;

pub use device_copy::DeviceCopy;
pub use falx_macros::{DeviceCopy, polymorphic};
pub use kernel::object::{Object, Polymorphic};

//! What runs inside a kernel.

pub mod object;

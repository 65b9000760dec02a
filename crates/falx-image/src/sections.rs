//! The sections of an executable that hold falx's data. Everything particular to ELF is here.
//!
//! The linker defines `__start_NAME` and `__stop_NAME` around each section. They are hidden, so a
//! shared library sees its own sections and no other's.

use std::arch::asm;
use std::slice;

use crate::catalog::HostImage;
use crate::descriptor::{Class, Kernel};
use crate::launch::Entry;

/// The section that holds the encoded catalog.
pub const CATALOG: &str = "falx_catalog";
/// The section that holds, for each kernel of the catalog, the address of each [`HostImage`].
pub const ENTRIES: &str = "falx_entries";

/// The contents of a section, which this creates empty if nothing else does.
macro_rules! section {
    ($name:literal, $flags:literal, $element:ty) => {{
        unsafe extern "C" {
            #[link_name = concat!("__start_", $name)]
            static START: [u64; 0];
            #[link_name = concat!("__stop_", $name)]
            static STOP: [u64; 0];
        }
        // SAFETY: the directives emit no code. The section holds only `$element`s, which do not
        // change once the program is loaded.
        unsafe {
            asm!(
                concat!(".pushsection ", $name, ",\"", $flags, "\",%progbits"),
                ".balign 8",
                ".popsection",
                concat!(".hidden __start_", $name, ", __stop_", $name),
                options(nomem, nostack, preserves_flags),
            );
            // The optimizer must not learn that these point at empty arrays.
            let [start, stop] = std::hint::black_box([&raw const START, &raw const STOP]);
            let len = (stop.addr() - start.addr()) / size_of::<$element>();
            slice::from_raw_parts(start.cast::<$element>(), len)
        }
    }};
}

/// The encoded catalog, or `None` in a program that plain `cargo` built.
pub fn catalog() -> Option<&'static [u8]> {
    Some(section!("falx_catalog", "aR", u8)).filter(|bytes| !bytes.is_empty())
}

/// A compiled entry of the kernel at `position` in the catalog.
pub fn entry(position: usize, image: HostImage) -> Option<Entry> {
    let kernels = section!("falx_entries", "awR", [Option<Entry>; HostImage::ALL.len()]);
    kernels.get(position)?[image as usize]
}

/// A type that stands for one class.
pub trait Describe {
    /// The class's descriptor.
    const CLASS: &'static Class;
}

extern "C" fn describe<C: Describe>() -> &'static Class {
    C::CLASS
}

/// Adds a function's address to a section. It emits no code.
macro_rules! list {
    ($section:literal, $function:path) => {
        // SAFETY: the directives only add to a section of their own.
        unsafe {
            asm!(
                concat!(".pushsection ", $section, ",\"awR\",%progbits"),
                ".balign 8",
                ".quad {}",
                ".popsection",
                sym $function,
                options(nomem, nostack, preserves_flags),
            )
        }
    };
}

/// Lists `C` among [`classes`] from the start of the program, whether or not this call is reached.
#[inline(always)]
pub fn register<C: Describe>() {
    list!("falx_classes", describe::<C>);
}

/// Every registered class, some more than once.
pub fn classes() -> impl Iterator<Item = &'static Class> {
    section!("falx_classes", "awR", extern "C" fn() -> &'static Class)
        .iter()
        .map(|describe| describe())
}

/// A type that stands for one kernel.
pub trait Launchable {
    /// The kernel's descriptor.
    const KERNEL: &'static Kernel;
}

extern "C" fn launchable<K: Launchable>() -> &'static Kernel {
    K::KERNEL
}

/// The descriptor of `K`, which this lists among [`kernels`] as [`register`] lists a class.
#[inline(always)]
pub fn kernel<K: Launchable>() -> &'static Kernel {
    list!("falx_kernels", launchable::<K>);
    K::KERNEL
}

/// Every kernel that the program can launch, some more than once.
pub fn kernels() -> impl Iterator<Item = &'static Kernel> {
    section!("falx_kernels", "awR", extern "C" fn() -> &'static Kernel)
        .iter()
        .map(|describe| describe())
}

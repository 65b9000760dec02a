//! ELF, as on Linux.
//!
//! The linker defines `__start_NAME` and `__stop_NAME` around each section. They are hidden, so a
//! shared library sees its own sections and no other's.

/// The directive that enters a section.
macro_rules! enter {
    ($name:literal) => {
        concat!(".pushsection ", $name, ",\"awR\",%progbits")
    };
}

/// The addresses around a section, which this creates empty if nothing else does.
macro_rules! bounds {
    ($name:literal) => {
        bounds!($name, "awR")
    };
    ($name:literal, $flags:literal) => {{
        unsafe extern "C" {
            #[link_name = concat!("__start_", $name)]
            static START: [u64; 0];
            #[link_name = concat!("__stop_", $name)]
            static STOP: [u64; 0];
        }
        // SAFETY: the directives emit no code.
        unsafe {
            std::arch::asm!(
                concat!(".pushsection ", $name, ",\"", $flags, "\",%progbits"),
                ".balign 8",
                ".popsection",
                concat!(".hidden __start_", $name, ", __stop_", $name),
                options(nomem, nostack, preserves_flags),
            );
        }
        [&raw const START, &raw const STOP]
    }};
}

//! Mach-O, as on macOS, whose linker defines `section$start$SEGMENT$NAME` and its like on demand.

/// The directive that enters a section.
macro_rules! enter {
    ($name:literal) => {
        concat!(".pushsection __DATA,__", $name, ",regular,no_dead_strip")
    };
}

/// The addresses around a section. ELF's flags mean nothing here.
macro_rules! bounds {
    ($name:literal $(, $flags:literal)?) => {{
        // `\x01` keeps the usual underscore off a symbol.
        unsafe extern "C" {
            #[link_name = concat!("\x01section$start$__DATA$__", $name)]
            static START: [u64; 0];
            #[link_name = concat!("\x01section$end$__DATA$__", $name)]
            static STOP: [u64; 0];
        }
        // SAFETY: the directives emit no code.
        unsafe {
            std::arch::asm!(
                enter!($name),
                ".balign 8",
                ".popsection",
                options(nomem, nostack, preserves_flags),
            );
        }
        [&raw const START, &raw const STOP]
    }};
}

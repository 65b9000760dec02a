//! `FALX_VULKAN_AS_IF`, which makes a device stand in for a lesser or a different one in tests.

use std::env;

const VARIABLE: &str = "FALX_VULKAN_AS_IF";

/// One way in which a device can pretend.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pretence {
    /// The host cannot reach its memory, and copies have a queue of their own.
    Discrete,
    /// It cannot pin the host's memory.
    NoPinning,
    /// No allocation may have more than 64 MiB.
    SmallAllocations,
    Watchdog,
    NoWatchdog,
    /// The probe finds no fault, even on a device that runs nothing.
    ExactFloats,
    Flushes,
    RoundsTwice,
    /// Every launch accepts flushed subnormals.
    MayFlush,
    NoFp64,
    NoAtomic64,
    NoSubGroups,
}

const WORDS: [(&str, Pretence); 12] = [
    ("discrete", Pretence::Discrete),
    ("no-pinning", Pretence::NoPinning),
    ("small-allocations", Pretence::SmallAllocations),
    ("watchdog", Pretence::Watchdog),
    ("no-watchdog", Pretence::NoWatchdog),
    ("exact-floats", Pretence::ExactFloats),
    ("flushes", Pretence::Flushes),
    ("rounds-twice", Pretence::RoundsTwice),
    ("may-flush", Pretence::MayFlush),
    ("no-fp64", Pretence::NoFp64),
    ("no-atomic64", Pretence::NoAtomic64),
    ("no-sub-groups", Pretence::NoSubGroups),
];

#[derive(Clone, Debug, Default)]
pub(super) struct AsIf(Vec<Pretence>);

impl AsIf {
    pub fn from_environment() -> Result<Self, String> {
        let list = env::var_os(VARIABLE).unwrap_or_default();
        let parse = |word: &str| {
            let known = WORDS.iter().find(|it| it.0.eq_ignore_ascii_case(word));
            known.map(|it| it.1).ok_or_else(|| {
                let words = WORDS.map(|it| it.0).join(", ");
                format!("{VARIABLE} names `{word}`; it takes some of {words}, with commas between")
            })
        };
        let list = list.to_string_lossy();
        let words = list.split(',').map(str::trim).filter(|it| !it.is_empty());
        words.map(parse).collect::<Result<_, _>>().map(Self)
    }

    pub fn has(&self, pretence: Pretence) -> bool {
        self.0.contains(&pretence)
    }
}

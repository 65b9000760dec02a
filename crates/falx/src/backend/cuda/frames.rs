//! The stack that a recursive kernel needs beyond its limit, from the frames that the driver gave it.
//!
//! The driver tells their sizes only in its log, and only when it compiles. It says nothing when it
//! finds the module in its own cache, so the sizes are kept in falx's.

use falx_image::catalog::Needs;

use crate::Result;
use crate::backend::cache::Cached;

/// Loads `text` with `compile`, which also returns the driver's log. `cached` is the place for the
/// log. Returns the code, and what it needs.
pub(super) fn load<T>(
    text: &str,
    mut needs: Needs,
    cached: Option<Cached>,
    compile: impl Fn(&str) -> Result<(T, String)>,
) -> Result<(T, Needs)> {
    let (mut code, mut log) = compile(text)?;
    if sizes(&log).is_empty() {
        if let Some(kept) = cached.as_ref().and_then(Cached::read) {
            needs.stack = margin(&String::from_utf8_lossy(&kept), needs);
            return Ok((code, needs));
        }
        // A text that the driver has never seen makes it compile.
        (code, log) = compile(&format!("{text}\n// {}\n", fastrand::u128(..)))?;
    }
    if let Some(cached) = cached {
        // A cache that cannot be written only costs time.
        _ = cached.write(log.as_bytes());
    }
    needs.stack = margin(&log, needs);
    Ok((code, needs))
}

/// The bytes of each frame in a log, the largest first.
fn sizes(log: &str) -> Vec<usize> {
    let size = |line: &str| {
        let (before, _) = line.split_once(" bytes stack frame")?;
        before.rsplit(' ').next()?.parse().ok()
    };
    let mut all = Vec::from_iter(log.lines().filter_map(size));
    all.sort_unstable();
    all.reverse();
    all
}

/// The most bytes that [`Needs::frames`] frames can take. Only one function can have two of those,
/// since each recursive call checks the limit. A driver that names no frames leaves the estimate.
fn margin(log: &str, needs: Needs) -> usize {
    let sizes = sizes(log);
    (sizes.first()).map_or(needs.stack, |largest| {
        largest + sizes.iter().take(needs.frames).sum::<usize>()
    })
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    const LOG: &str = "ptxas info    : Function properties for falx_kernel
ptxas         .     8 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
ptxas info    : Used 24 registers, 8 bytes cumulative stack size
ptxas         .     4016 bytes stack frame, 12 bytes spill stores, 12 bytes spill loads
    40 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads";

    #[test]
    fn the_frames_are_known_although_the_driver_has_cached_the_module() {
        let folder = tempfile::tempdir().unwrap();
        let needs = Needs {
            stack: 1,
            frames: 2,
            ..Needs::default()
        };
        let compiled = Cell::new(0);
        let compile = |text: &str| {
            let is_new = text != "known";
            compiled.set(compiled.get() + u32::from(is_new));
            Ok(((), if is_new { LOG } else { "" }.to_owned()))
        };
        for _ in 0..2 {
            let cached = Cached::within(folder.path().into(), &[b"known"]);
            let ((), needs) = load("known", needs, Some(cached), compile).unwrap();
            assert_eq!((needs.stack, compiled.get()), (2 * 4016 + 40, 1));
        }
    }
}

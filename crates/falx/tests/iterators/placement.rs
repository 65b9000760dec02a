//! Where a call runs when no device is named. `FALX_OFFLOAD` makes the device under test the one on offer.

use std::cell::Cell;
use std::hint::black_box;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use falx::prelude::*;

use crate::children::is_child;
use crate::outcomes::{host, timeline};
use crate::support::{has_images, queue};

/// Offers the device under test, or `sim` in place of `cpu`.
fn offer(command: &mut Command) {
    let id = queue().device().id().replace("cpu", "sim");
    (command.env_remove("FALX_DEVICE").env("FALX_OFFLOAD", id)).env("RAYON_NUM_THREADS", "2");
}

fn choices(body: impl FnOnce()) -> Option<Vec<String>> {
    if !is_child() && queue().device().id() == "cpu" && !has_images("sim") {
        return None;
    }
    let mut names = Vec::from_iter(timeline(offer, body)?.into_iter().map(|it| it.0));
    names.retain(|it| it.starts_with("parallel iterator `on "));
    Some(names)
}

fn churn(seed: usize, rounds: usize) -> f32 {
    (0..rounds).fold(seed as f32, |x, round| (x * 0.37 + round as f32).sqrt())
}

/// How many rounds make 50,000 items take a core about two seconds.
fn heavy_rounds() -> usize {
    let quickest = (0..5).map(|_| {
        let start = Instant::now();
        black_box(churn(1, black_box(20_000)));
        start.elapsed()
    });
    (Duration::from_micros(40).div_duration_f64(quickest.min().unwrap()) * 20_000.0) as usize
}

#[test]
fn a_long_call_is_handed_over_and_gives_the_same_bits() {
    let Some(choices) = choices(|| {
        let rounds = heavy_rounds();
        let total = |rounds| {
            (0..50_000)
                .into_par_iter()
                .map(|it| churn(it, rounds).sin())
                .sum::<f32>()
        };
        // A driver may take longer to start and to compile than several calls do.
        let totals = [(); 8].map(|()| total(rounds).to_bits());
        assert_eq!(totals, [host().install(|| total(rounds)).to_bits(); 8]);
    }) else {
        return;
    };
    assert!(
        choices
            .iter()
            .any(|it| !it.contains("`on cpu") && it.contains("should take")),
        "{choices:#?}"
    );
}

#[test]
fn a_site_whose_calls_were_short_gives_the_same_bits_in_a_long_one() {
    choices(|| {
        let total = |rounds| {
            (0..64)
                .into_par_iter()
                .map(|it| churn(it, rounds))
                .sum::<f32>()
        };
        let (short, rounds) = (total(0), 20 * heavy_rounds());
        for _ in 0..3 {
            assert_eq!([(); 5].map(|()| total(0)), [short; 5]);
            assert_eq!(total(rounds), host().install(|| total(rounds)));
        }
    });
}

#[test]
fn a_call_that_fails_on_the_device_is_run_by_the_host_as_if_it_had_not_been_tried() {
    let Some(choices) = choices(|| {
        let (rounds, count, mut runs) = (
            heavy_rounds(),
            AtomicUsize::new(0),
            vec![Vec::new(); 50_000],
        );
        for _ in 0..3 {
            runs.par_iter_mut().enumerate().for_each(|(index, it)| {
                it.push(churn(index, rounds));
                if index % 1000 == 999 {
                    assert!(count.fetch_add(1, Relaxed) < 150);
                }
            });
        }
        assert!(runs.iter().all(|it| it.len() == 3) && count.into_inner() == 150);
    }) else {
        return;
    };
    assert!(
        choices.iter().all(|it| it.contains("`on cpu")),
        "{choices:#?}"
    );
    if queue().device().id().starts_with("vulkan") && choices[2].contains("not ready") {
        return falx_testing::skip("a driver that compiles the kernel within two calls");
    }
    assert!(choices[2].contains("atomic"), "{choices:#?}");
}

#[test]
fn small_loops_and_code_that_needs_the_host_start_no_device() {
    thread_local!(static SEEN: Cell<usize> = const { Cell::new(0) });
    let names = timeline(
        |command| _ = command.env_remove("FALX_DEVICE"),
        || {
            for len in (0..300).map(|it| it * 10) {
                assert_eq!(
                    (0..len).into_par_iter().filter(|it| it % 2 == 0).count(),
                    len / 2
                );
            }
            let remember = |it: usize| SEEN.replace(it) <= 1000;
            assert!((0..1000).into_par_iter().all(remember));
            if cfg!(target_os = "linux") {
                let mappings = std::fs::read_to_string("/proc/self/maps").unwrap();
                assert!(!mappings.contains("libcuda"));
            }
        },
    );
    let Some(names) = names.filter(|_| crate::support::is_compiled()) else {
        return;
    };
    assert!(
        names[1..].iter().all(|it| it.0.contains("`on cpu")),
        "{names:#?}"
    );
    assert!(
        names.last().unwrap().0.contains("thread-local"),
        "{:?}",
        names.last()
    );
}

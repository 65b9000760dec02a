//! A small shader that shows what a device's properties do not: whether it keeps subnormal numbers,
//! whether its `Fma` is fused, and whether its quotients are exact.
//!
//! Each block takes one [`Row`] of operands from memory, so that the driver can compute nothing ahead.

mod shader;

use std::ops::Range;

use falx_image::spirv::Features;
use falx_image::vulkan::Arithmetic;

use super::Device;
use super::heaps::Purpose;
use super::pipelines::{self, Setup};
use crate::Result;

/// Three operands, and what comes of them. Each is the bits of a float.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Trial {
    operands: [u64; 3],
    /// `a + b`, `a * b`, the least of the two, the same by a comparison, `a * b + c`, and `a / b`.
    results: [u64; 6],
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
struct Row {
    /// With `f32`, and with `f64`.
    trials: [Trial; 2],
    /// The first `f32` operand, as an `f64`.
    wide: u64,
    /// That operand as the device widens it, and `wide` as the device narrows it.
    conversions: [u64; 2],
}

/// The trials of one width, with Rust's results. Only the last needs fusing, and it has no subnormal.
macro_rules! trials {
    ($float:ty) => {{
        let (tiny, least) = (<$float>::from_bits(1), <$float>::MIN_POSITIVE);
        let above_one = 1.0 + <$float>::EPSILON;
        [
            [4.0 * tiny, 3.0 * tiny, tiny],
            [3.0 * tiny, 4.0 * tiny, 0.0],
            [3.0 * tiny, 1e30, 0.0],
            [least, 0.5, 0.0],
            [1.5 * least, -least, least],
            [least, 3.0, 0.0],
            [1.0, <$float>::MAX, 0.0],
            [above_one, above_one, -(above_one * above_one)],
        ]
        .map(|[a, b, c]: [$float; 3]| Trial {
            operands: [a, b, c].map(|it| it.to_bits().into()),
            results: [a + b, a * b, a.min(b), a.min(b), a.mul_add(b, c), a / b]
                .map(|it| it.to_bits().into()),
        })
    }};
}

const ROWS: usize = 8;

/// The rows as a faultless device leaves them.
fn expected() -> [Row; ROWS] {
    let (singles, doubles) = (trials!(f32), trials!(f64));
    std::array::from_fn(|index| {
        let narrow = singles[index].operands[0];
        let wide = f64::from(f32::from_bits(narrow as u32)).to_bits();
        Row {
            trials: [singles[index], doubles[index]],
            wide,
            conversions: [wide, narrow],
        }
    })
}

/// Adds the faults that `rows` show to `arithmetic`.
fn judge(mut arithmetic: Arithmetic, rows: &[Row; ROWS], has_doubles: bool) -> Arithmetic {
    let expected = expected();
    let widths = [&mut arithmetic.single, &mut arithmetic.double].into_iter();
    for (width, floats) in widths.enumerate().take(1 + usize::from(has_doubles)) {
        let is_wrong = |rows_tried: Range<usize>, results: Range<usize>| {
            let of = |row: &Row| row.trials[width].results;
            rows_tried
                .into_iter()
                .any(|row| of(&rows[row])[results.clone()] != of(&expected[row])[results.clone()])
        };
        floats.mends_subnormals = is_wrong(0..ROWS - 1, 0..5);
        floats.mends_sums = is_wrong(0..ROWS - 1, 0..2);
        floats.mends_fma = is_wrong(ROWS - 1..ROWS, 0..5);
        floats.divides_exactly = !is_wrong(0..ROWS, 5..6);
    }
    let converts =
        (rows.iter().zip(expected)).all(|(row, right)| row.conversions == right.conversions);
    arithmetic.single.mends_subnormals |= has_doubles && !converts;
    arithmetic
}

/// What must be mended on a device, even with the execution modes that it has.
pub(super) fn run(device: &Device) -> Result<Arithmetic> {
    let description = device.description();
    let has_doubles = description.features.contains(Features::FP64);
    Ok(judge(
        description.arithmetic,
        &compute(device)?,
        has_doubles,
    ))
}

/// Runs the shader, with the execution modes that kernels get.
fn compute(device: &Device) -> Result<[Row; ROWS]> {
    let (driver, declared) = (device.driver, device.description().arithmetic);
    let has_doubles = device.description().features.contains(Features::FP64);
    let memory = device
        .pool
        .allocate(size_of::<[Row; ROWS]>(), 1, Purpose::Host)?;
    let pipeline = pipelines::compile(
        driver,
        &shader::words(declared, has_doubles),
        Setup::SINGLE,
        &[],
    )?;
    let blank = expected().map(|row| Row {
        trials: row.trials.map(|it| Trial {
            results: [0; 6],
            ..it
        }),
        conversions: [0; 2],
        ..row
    });
    let (rows, address) = (
        memory.on_host() as *mut [Row; ROWS],
        memory.address() as u64,
    );
    // SAFETY: the shader stays within the rows, and has finished before they are read and it is destroyed.
    unsafe {
        rows.write(blank);
        (device.compute())
            .complete(|it| it.dispatch(pipeline, [1, 1, ROWS], |_| address, (&[], 1)))?;
        driver.raw.destroy_pipeline(pipeline, None);
        Ok(rows.read())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::vulkan::{arithmetic, discovery};

    /// What must be mended of `f32` and `f64`, if a device leaves the rows as `spoil` does.
    fn faults(has_doubles: bool, spoil: impl Fn(&mut [Row; ROWS])) -> [[bool; 2]; 2] {
        let (mut rows, bare) = (
            expected(),
            arithmetic::declared(&Default::default(), &Default::default()),
        );
        spoil(&mut rows);
        let found = judge(bare, &rows, has_doubles);
        [found.single, found.double].map(|it| [it.mends_subnormals, it.mends_fma])
    }

    #[test]
    fn each_fault_is_told_from_the_others() {
        let unfused = |rows: &mut [Row; ROWS]| {
            for trial in rows.iter_mut().map(|it| &mut it.trials[1]) {
                let [a, b, c] = trial.operands.map(f64::from_bits);
                trial.results[4] = (a * b + c).to_bits();
            }
        };
        assert_eq!(faults(true, |_| {}), [[false; 2]; 2]);
        assert_eq!(faults(true, unfused), [[false; 2], [false, true]]);
        assert_eq!(faults(false, unfused), [[false; 2]; 2]);
        let flushed = [[true, false], [false; 2]];
        assert_eq!(
            faults(true, |rows| rows[3].trials[0].results[1] = 0),
            flushed
        );
        assert_eq!(faults(true, |rows| rows[0].conversions[0] = 0), flushed);
    }

    #[test]
    fn sums_and_quotients_are_judged_by_themselves() {
        let with_zero_at = |result: usize| {
            let (mut rows, bare) = (
                expected(),
                arithmetic::declared(&Default::default(), &Default::default()),
            );
            rows[0].trials[0].results[result] = 0;
            let it = judge(bare, &rows, false).single;
            [it.mends_subnormals, it.mends_sums, it.divides_exactly]
        };
        assert_eq!(with_zero_at(0), [true, true, true]);
        assert_eq!(with_zero_at(2), [true, false, true]);
        assert_eq!(with_zero_at(5), [false, false, false]);
    }

    #[test]
    #[ignore = "needs a Vulkan device, as `.ci/vulkan` has"]
    fn the_shader_computes_what_has_no_subnormal_or_fusing_in_it() {
        let (usable, _) = discovery::describe_all().ok().expect("Vulkan starts");
        assert!(!usable.is_empty());
        for description in usable {
            let has_doubles = description.features.contains(Features::FP64);
            let rows = compute(Device::open(description).unwrap()).unwrap();
            let [found, right] = [rows, expected()].map(|it| it[ROWS - 1]);
            for width in 0..=usize::from(has_doubles) {
                assert_eq!(
                    found.trials[width].results[..4],
                    right.trials[width].results[..4]
                );
            }
            assert!(!has_doubles || found.conversions == right.conversions);
        }
    }
}

//! A path tracer whose shapes and materials are trait objects.
//!
//! Only this file knows of queues and kernels. The rest is ordinary Rust on glam and rand.

mod camera;
mod material;
mod picture;
mod ray;
mod scene;
mod shape;
mod texture;
mod world;

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use falx::{Buffer, DeviceCopy, Queue};
use glam::Vec3;
use rand::SeedableRng;

use crate::picture::{Picture, TOLERANCE};
use crate::ray::Random;
use crate::world::World;

const USAGE: &str = "\
usage: raytrace [OPTIONS]
  --width N       pixels across a 16:9 picture [960]
  --samples N     paths for each pixel [64]
  --output FILE   the PNG to write [raytrace.png]
  --compare FILE  fail unless the picture matches this PNG, say from another FALX_DEVICE";

/// Progress is reported after this many samples of each pixel.
const SAMPLES_PER_PASS: u32 = 8;

#[derive(Clone, Copy, Default, DeviceCopy)]
struct Pixel {
    light: Vec3,
    rays: u32,
}

fn render(q: &Queue, width: usize, samples: u32) -> falx::Result<Picture> {
    let height = width * 9 / 16;
    let (camera, sky) = (scene::camera(width, height), scene::sky());
    let (shapes, materials): (Vec<_>, Vec<_>) = scene::things().into_iter().unzip();
    let (shapes, materials) = (Buffer::from_vec(shapes), Buffer::from_vec(materials));
    let film = Buffer::from_vec(vec![Pixel::default(); width * height]);

    let pass = |first: u32, end: u32| {
        let accessors = (shapes.read(), materials.read(), film.write());
        q.parallel_for(
            [height, width],
            accessors,
            move |[y, x], (shapes, materials, pixel)| {
                let mut world = World::new(shapes, materials, sky);
                let mut random =
                    Random::seed_from_u64(u64::from(first) << 32 | (y * width + x) as u64);
                for _ in first..end {
                    pixel.light += world.trace(camera.ray(x, y, &mut random), &mut random);
                }
                pixel.rays += world.rays();
            },
        )
    };

    // A pass with no samples loads the kernel and the scene, which the clock should not count.
    pass(0, 0)?.wait()?;
    let start = Instant::now();
    for first in (0..samples).step_by(SAMPLES_PER_PASS as usize) {
        let end = samples.min(first + SAMPLES_PER_PASS);
        pass(first, end)?.wait()?;
        eprint!("\r{end} of {samples} samples");
    }
    let seconds = start.elapsed().as_secs_f64();
    eprintln!();

    let film = film.to_vec()?;
    let rays: f64 = film.iter().map(|pixel| f64::from(pixel.rays)).sum();
    let (device, rate) = (q.device(), rays / seconds / 1e6);
    println!("{}: {rate:.1} million rays per second", device.name());
    Ok(Picture::develop(
        width,
        height,
        film.iter().map(|pixel| pixel.light / samples as f32),
    ))
}

fn run() -> Result<(), Box<dyn Error>> {
    let mut arguments = pico_args::Arguments::from_env();
    let width = arguments.opt_value_from_str("--width")?.unwrap_or(960);
    let samples = arguments.opt_value_from_str("--samples")?.unwrap_or(64);
    let output: PathBuf = arguments
        .opt_value_from_str("--output")?
        .unwrap_or("raytrace.png".into());
    let compare: Option<PathBuf> = arguments.opt_value_from_str("--compare")?;
    if !arguments.finish().is_empty() {
        return Err(USAGE.into());
    }
    if !(2..=16384).contains(&width) || !(1..=1 << 20).contains(&samples) {
        return Err("the width must be from 2 to 16384, and the samples from 1 to 1048576".into());
    }

    // Read first, since the output may be the same file.
    let reference = compare
        .map(|path| {
            Picture::load(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))
        })
        .transpose()?;
    let picture = render(&Queue::new()?, width, samples)?;
    picture
        .save(&output)
        .map_err(|error| format!("cannot write {}: {error}", output.display()))?;
    println!("wrote {}", output.display());

    if let Some(reference) = reference {
        let difference = picture
            .difference(&reference)
            .ok_or("the pictures differ in size")?;
        println!("mean difference: {difference:.4} of 255 levels (tolerance {TOLERANCE})");
        if difference > TOLERANCE {
            return Err("the pictures differ".into());
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

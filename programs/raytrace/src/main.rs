//! A path tracer whose shapes and materials are trait objects.
//!
//! Only this file knows of queues and kernels, and only `bvh` of virtual pointers. The rest is
//! ordinary Rust on glam and rand. Most of the materials come from a second crate, `optics`.

mod bvh;
mod camera;
mod picture;
mod scene;
mod shape;
mod texture;
mod world;

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use falx::options::Contract;
use falx::{Buffer, DeviceCopy, Event, NdRange, PointerMapper, Queue};
use glam::Vec3;
use optics::ray::Random;
use rand::SeedableRng;

use crate::bvh::Bvh;
use crate::camera::Camera;
use crate::picture::{Picture, TOLERANCE};
use crate::world::{List, Sky, Things, World};

const USAGE: &str = "\
usage: raytrace [OPTIONS]
  --width N       pixels across a 16:9 picture [960]
  --samples N     paths for each pixel [64]
  --objects N     add pebbles until there are N objects, and trace them through a linked BVH
  --output FILE   the PNG to write [raytrace.png]
  --compare FILE  fail unless the picture matches this PNG, say from another FALX_DEVICE";

/// Progress is reported after this many samples of each pixel.
const SAMPLES_PER_PASS: u32 = 8;

/// A work-group's pixels. A square's paths are more alike than a row's, and in a small group few
/// work-items wait for the longest.
const TILE: [usize; 2] = [8, 8];

#[derive(Clone, Copy, Default, DeviceCopy)]
struct Pixel {
    light: Vec3,
    rays: u32,
}

/// Some samples of every pixel.
#[derive(Clone, Copy)]
struct Pass {
    camera: Camera,
    sky: Sky,
    width: usize,
    first: u32,
    end: u32,
}

impl Pass {
    fn expose(&self, [y, x]: [usize; 2], things: &impl Things, pixel: Option<&mut Pixel>) {
        // Tiles may reach past the picture's edge.
        let Some(pixel) = pixel else { return };
        let mut world = World::new(things, self.sky);
        let seed = u64::from(self.first) << 32 | (y * self.width + x) as u64;
        let mut random = Random::seed_from_u64(seed);
        for _ in self.first..self.end {
            pixel.light += world.trace(self.camera.ray(x, y, &mut random), &mut random);
        }
        pixel.rays += world.rays();
    }
}

fn render(q: &Queue, width: usize, samples: u32, objects: Option<usize>) -> falx::Result<Picture> {
    let height = width * 9 / 16;
    let (camera, sky) = (scene::camera(width, height), scene::sky());
    let things = scene::things(objects.unwrap_or(0));
    let film = Buffer::from_shape_vec([height, width], vec![Pixel::default(); width * height])?;
    let tiles = NdRange::covering([height, width], TILE);

    let submit: &dyn Fn(Pass) -> falx::Result<Event> = if objects.is_some() {
        let mapper = PointerMapper::new();
        let (root, film) = (bvh::build(&mapper, &things)?, &film);
        &move |pass| {
            let accessors = (mapper.read(), film.write_padded());
            q.parallel_for(tiles, accessors, move |item, (memory, pixel)| {
                pass.expose(item.global_id(), &Bvh { memory, root }, pixel)
            })
        }
    } else {
        let (shapes, materials): (Vec<_>, Vec<_>) = things.into_iter().unzip();
        let (shapes, materials, film) =
            (Buffer::from_vec(shapes), Buffer::from_vec(materials), &film);
        &move |pass| {
            let accessors = (shapes.read(), materials.read(), film.write_padded());
            // CUDA contracts by default. The other kernel does not, because among pebbles a change
            // of rounding sends too many paths astray for `--compare`.
            q.with(Contract).parallel_for(
                tiles,
                accessors,
                move |item, (shapes, materials, pixel)| {
                    pass.expose(item.global_id(), &List { shapes, materials }, pixel)
                },
            )
        }
    };
    let pass = |first, end| {
        submit(Pass {
            camera,
            sky,
            width,
            first,
            end,
        })
    };

    // Passes with no samples load the kernel and the scene, which the clock should not count. The driver compiles
    // the kernel for the first one's numbers, and again when they change.
    let start = Instant::now();
    pass(0, 0)?;
    pass(1, 1)?.wait()?;
    println!("loaded in {:.3} s", start.elapsed().as_secs_f64());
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
    let objects = arguments.opt_value_from_str("--objects")?;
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
    if objects > Some(10_000_000) {
        return Err("there can be at most 10000000 objects".into());
    }

    // Read first, since the output may be the same file.
    let reference = compare
        .map(|path| {
            Picture::load(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))
        })
        .transpose()?;
    let picture = render(&Queue::new()?, width, samples, objects)?;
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

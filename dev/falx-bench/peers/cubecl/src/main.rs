//! Benchmark peer in CubeCL, on its CUDA runtime, or on wgpu with SPIR-V if `FALX_DEVICE` is `vulkan`.
//! Usage: `cubecl_peer triad|matmul|chain`.
//!
//! The algorithms, sizes, timing and output are those of `cuda_peer.cu`. Kernels are launched
//! unchecked and `triad` is vectorized, as in CubeCL's own libraries.

use std::process::ExitCode;
use std::time::Instant;

use cubecl::bytes::Bytes;
use cubecl::cuda::CudaRuntime;
use cubecl::prelude::*;
use cubecl::server::Handle;
use cubecl::wgpu::{Vulkan, WgpuDevice, WgpuRuntime, init_setup};

const WARMUPS: usize = 3;
const REPEATS: usize = 21;
const TILE: usize = 16;

/// A figure, its unit and a checksum.
type Report = (f64, &'static str, u64);

fn mix(x: u32) -> u32 {
    let x = x.wrapping_add(1).wrapping_mul(0x9E37_79B1);
    let x = (x ^ (x >> 15)).wrapping_mul(0x85EB_CA6B);
    x ^ (x >> 13)
}

fn lhs(i: usize) -> u32 {
    mix(i as u32) & 7
}

fn rhs(i: usize) -> u32 {
    (mix(i as u32) >> 8) & 7
}

/// Elements on the device.
struct Data {
    handle: Handle,
    len: usize,
}

impl Data {
    fn tabulate<R: Runtime, T: CubeElement>(
        client: &ComputeClient<R>,
        len: usize,
        element: impl Fn(usize) -> T,
    ) -> Self {
        let elements: Vec<_> = (0..len).map(element).collect();
        let handle = client.create(Bytes::from_elems(elements));
        Self { handle, len }
    }

    fn argument<R: Runtime>(&self) -> ArrayArg<R> {
        // SAFETY: the handle has that many elements.
        unsafe { ArrayArg::from_raw_parts(self.handle.clone(), self.len) }
    }

    fn read<R: Runtime, T: CubeElement>(self, client: &ComputeClient<R>) -> Vec<T> {
        T::from_bytes(&client.read_one(self.handle).expect("cannot read")).to_vec()
    }
}

fn median_seconds<R: Runtime>(client: &ComputeClient<R>, launch: impl Fn()) -> f64 {
    let time = |_| {
        let start = Instant::now();
        launch();
        cubecl::future::block_on(client.sync()).expect("a kernel failed");
        start.elapsed().as_secs_f64()
    };
    let mut times: Vec<_> = (0..WARMUPS + REPEATS).map(time).collect();
    times[WARMUPS..].sort_by(f64::total_cmp);
    times[WARMUPS + REPEATS / 2]
}

#[cube(launch_unchecked)]
fn triad_kernel<N: Size>(
    a: &mut Array<Vector<f64, N>>,
    b: &Array<Vector<f64, N>>,
    c: &Array<Vector<f64, N>>,
) {
    if ABSOLUTE_POS < a.len() {
        a[ABSOLUTE_POS] = b[ABSOLUTE_POS] + Vector::new(3.0f64) * c[ABSOLUTE_POS];
    }
}

fn triad<R: Runtime>(client: &ComputeClient<R>) -> Report {
    let (n, lanes, units) = (1 << 27, 2, 256);
    let [a, b, c] = [|_| 0, lhs, rhs].map(|it| Data::tabulate(client, n, |i| f64::from(it(i))));
    let seconds = median_seconds(client, || {
        // wgpu allows fewer cubes along an axis than CUDA does.
        let count = (n / lanes) as u32 / units;
        let row = count.min(1 << client.properties().hardware.max_cube_count.0.ilog2());
        let cubes = CubeCount::Static(row, count / row, 1);
        let [a, b, c] = [&a, &b, &c].map(Data::argument);
        // SAFETY: the kernel checks its index.
        unsafe {
            triad_kernel::launch_unchecked(client, cubes, CubeDim::new_1d(units), lanes, a, b, c)
        }
    });
    let a = a.read::<R, f64>(client);
    assert!(
        (0..n).all(|i| a[i] == f64::from(lhs(i) + 3 * rhs(i))),
        "wrong result"
    );
    let rate = (3 * n * size_of::<f64>()) as f64 / seconds;
    (rate / 1e9, "GB/s", a.iter().map(|&a| a as u64).sum())
}

#[cube(launch_unchecked)]
fn matmul_kernel(a: &Array<f32>, b: &Array<f32>, c: &mut Array<f32>, n: usize) {
    let mut a_tile = SharedMemory::<f32>::new(TILE * TILE);
    let mut b_tile = SharedMemory::<f32>::new(TILE * TILE);
    let (r, s) = (UNIT_POS_Y as usize, UNIT_POS_X as usize);
    let (row, column) = (ABSOLUTE_POS_Y as usize, ABSOLUTE_POS_X as usize);
    let mut sum = 0.0f32;
    for tile in 0..n / TILE {
        let base = tile * TILE;
        a_tile[r * TILE + s] = a[row * n + base + s];
        b_tile[r * TILE + s] = b[(base + r) * n + column];
        sync_cube();
        #[unroll]
        for k in 0..TILE {
            sum += a_tile[r * TILE + k] * b_tile[k * TILE + s];
        }
        sync_cube();
    }
    c[row * n + column] = sum;
}

fn matmul<R: Runtime>(client: &ComputeClient<R>) -> Report {
    let n = 4096;
    let [a, b, c] = [lhs, rhs, |_| 0].map(|it| Data::tabulate(client, n * n, |i| it(i) as f32));
    let seconds = median_seconds(client, || {
        let cubes = CubeCount::Static((n / TILE) as u32, (n / TILE) as u32, 1);
        let units = CubeDim::new_2d(TILE as u32, TILE as u32);
        let [a, b, c] = [&a, &b, &c].map(Data::argument);
        // SAFETY: the tiles cover the matrices exactly.
        unsafe { matmul_kernel::launch_unchecked(client, cubes, units, a, b, c, n) }
    });
    let c = c.read::<R, f32>(client);
    for i in (0..n * n).step_by(4099) {
        let terms = (0..n).map(|k| lhs(i / n * n + k) * rhs(k * n + i % n));
        assert_eq!(c[i], terms.sum::<u32>() as f32, "wrong result");
    }
    (seconds * 1e3, "ms", c.iter().map(|&c| c as u64).sum())
}

#[cube(launch_unchecked)]
fn step_kernel(cell: &mut Array<u32>, factor: u32, k: u32) {
    cell[0] = cell[0] * factor + k;
}

fn chain<R: Runtime>(client: &ComputeClient<R>) -> Report {
    const LENGTH: u32 = 10_000;

    let cell = Data::tabulate(client, 1, |_| 0u32);
    let step = |factor, k| {
        let (cubes, units) = (CubeCount::new_single(), CubeDim::new_single());
        // SAFETY: the cell has one element.
        unsafe { step_kernel::launch_unchecked(client, cubes, units, cell.argument(), factor, k) }
    };
    let seconds = median_seconds(client, || {
        step(0, 0);
        (0..LENGTH).for_each(|k| step(31, k));
    });
    let want = (0..LENGTH).fold(0u32, |cell, k| cell.wrapping_mul(31).wrapping_add(k));
    assert_eq!(cell.read::<R, u32>(client), [want], "wrong result");
    (seconds / f64::from(LENGTH) * 1e6, "us", want.into())
}

fn main() -> ExitCode {
    if std::env::var("FALX_DEVICE").is_ok_and(|it| it == "vulkan") {
        let device = WgpuDevice::default();
        init_setup::<Vulkan>(&device, Default::default());
        return run::<WgpuRuntime>(&device);
    }
    run::<CudaRuntime>(&Default::default())
}

fn run<R: Runtime>(device: &R::Device) -> ExitCode {
    let name = std::env::args().nth(1).unwrap_or_default();
    let workload = match &*name {
        "triad" => triad,
        "matmul" => matmul,
        "chain" => chain,
        _ => {
            eprintln!("usage: cubecl_peer triad|matmul|chain");
            return ExitCode::FAILURE;
        }
    };
    let (value, unit, checksum) = workload(&R::client(device));
    println!("{name} {value:.3} {unit} {checksum}");
    ExitCode::SUCCESS
}

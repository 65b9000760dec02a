//! How to start a workload, and to read its figure from what its program prints.

use std::process::Command;

use crate::programs::{Program, Shelf};

/// These switch off the caches of compiled kernels: CUDA's, falx's, and those of NVIDIA's and Mesa's drivers for Vulkan.
const NO_CACHES: [(&str, &str); 4] = [
    ("CUDA_CACHE_DISABLE", "1"),
    ("FALX_CACHE_DIR", ""),
    ("__GL_SHADER_DISK_CACHE", "0"),
    ("MESA_SHADER_CACHE_DISABLE", "true"),
];

#[derive(Clone, Copy)]
pub struct Run {
    pub program: Program,
    pub workload: &'static str,
    arguments: &'static [&'static str],
    /// A variable of the environment, which may name another device than the suite's.
    pub setting: Option<(&'static str, &'static str)>,
}

pub struct Figure {
    pub value: f64,
    pub unit: String,
    /// BabelStream has none, since it validates its arrays, and the ray tracer compares pictures.
    pub checksum: Option<u64>,
}

impl Run {
    pub fn new(program: Program, workload: &'static str) -> Self {
        Self {
            program,
            workload,
            arguments: &[],
            setting: None,
        }
    }

    pub fn with(self, arguments: &'static [&'static str]) -> Self {
        Self { arguments, ..self }
    }

    pub fn setting(self, variable: &'static str, value: &'static str) -> Self {
        Self {
            setting: Some((variable, value)),
            ..self
        }
    }

    pub fn command(&self, shelf: &Shelf, device: &str) -> Command {
        use Program::{CudaRaytrace, CudaStream, CudaSwitchRaytrace, Raytrace, Stream};
        let mut command = shelf.command(self.program);
        command.env("FALX_DEVICE", device).args(self.arguments);
        command.envs(self.setting);
        let is_whole = matches!(
            self.program,
            Stream | CudaStream | Raytrace | CudaRaytrace | CudaSwitchRaytrace
        );
        if !is_whole && !self.is_broad() {
            command.arg(self.workload);
        }
        if self.is_first_launch() {
            command.envs(NO_CACHES);
        }
        command
    }

    fn is_first_launch(&self) -> bool {
        self.workload.starts_with("first_launch")
    }

    /// One process runs the whole of the broad set, since starting a GPU takes longer than a kernel.
    fn is_broad(&self) -> bool {
        matches!(
            self.program,
            Program::Broad | Program::CudaBroad | Program::RayonBroad
        )
    }

    /// How far its checksum may be from a peer's. Some round a sum of floats.
    pub fn tolerance(&self) -> u64 {
        (self.is_broad() || self.workload.starts_with("nbody") || self.workload == "math").into()
    }

    pub fn figure(&self, output: &str) -> Option<Figure> {
        let figure = |value: &str, scale: f64, unit: &str, checksum| {
            let (value, unit) = (value.parse::<f64>().ok()? * scale, unit.into());
            value.is_finite().then_some(Figure {
                value,
                unit,
                checksum,
            })
        };
        let stream_kernel = self.workload.strip_prefix("stream_");
        output.lines().find_map(
            |line| match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["loaded", "in", seconds, "s"] if self.is_first_launch() => {
                    figure(seconds, 1e3, "ms", None)
                }
                [.., rate, "million", "rays", "per", "second"] => {
                    figure(rate, 1.0, "Mrays/s", None)
                }
                [name, rate, _, _, _] if stream_kernel == Some(&name.to_lowercase()) => {
                    figure(rate, 1e-3, "GB/s", None)
                }
                [name, value, unit, checksum] if name == self.workload => {
                    figure(value, 1.0, unit, Some(checksum.parse().ok()?))
                }
                _ => None,
            },
        )
    }
}

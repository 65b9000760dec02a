//! What is known of a device before it is opened.

use std::sync::Arc;

use falx_image::catalog;
use falx_image::group::MAX_ITEMS;

use super::Backend;
use crate::Result;

/// The sort of hardware behind a device.
///
/// ```
/// use falx::{Device, DeviceKind};
///
/// let gpu_if_any = Device::select(|it| Some(it.kind() == DeviceKind::Gpu))?;
/// println!("{gpu_if_any}");
/// assert_eq!(Device::named("cpu")?.kind(), DeviceKind::Cpu);
/// # Ok::<(), falx::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceKind {
    /// The host's processor.
    Cpu,
    /// A graphics processor.
    Gpu,
    /// Any other device with a driver, such as the host's processor through OpenCL.
    Accelerator,
    /// The checking device, `sim`.
    Simulator,
}

/// A feature that not every device has.
///
/// ```
/// use falx::{Aspect, Simulator};
///
/// let device = Simulator::new().without(Aspect::Fp64).build();
/// assert!(device.has(Aspect::Atomic64) && !device.has(Aspect::Fp64));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Aspect {
    /// 16-bit floating point.
    Fp16,
    /// 64-bit floating point.
    Fp64,
    /// 64-bit atomics.
    Atomic64,
    /// [`usm::DeviceMemory`](crate::usm::DeviceMemory).
    UsmDevice,
    /// [`usm::HostMemory`](crate::usm::HostMemory).
    UsmHost,
    /// [`usm::SharedMemory`](crate::usm::SharedMemory).
    UsmShared,
    /// Heeds [`options::FunctionPointers`](crate::options::FunctionPointers).
    FunctionPointers,
}

impl Aspect {
    /// What `cpu` and `sim` have. Other back ends start from this list.
    pub(crate) const ALL: [Self; 6] = [
        Self::Fp16,
        Self::Fp64,
        Self::Atomic64,
        Self::UsmDevice,
        Self::UsmHost,
        Self::UsmShared,
    ];

    pub(crate) fn of_code(aspect: catalog::Aspect) -> Self {
        match aspect {
            catalog::Aspect::Fp16 => Self::Fp16,
            catalog::Aspect::Fp64 => Self::Fp64,
            catalog::Aspect::Atomic64 => Self::Atomic64,
        }
    }

    /// The bits of the aspects that code can need and that are not `present`.
    pub(crate) fn missing_from(present: &[Self]) -> u32 {
        let all = catalog::Aspect::ALL.into_iter();
        all.filter(|&it| !present.contains(&Self::of_code(it)))
            .map(catalog::Aspect::bit)
            .sum()
    }
}

/// How large things can be on a device.
///
/// ```
/// # let q = falx::Queue::new()?;
/// let limits = q.device().limits();
/// let group = limits.group_size.min(256);
/// assert!(group * size_of::<f32>() <= limits.local_memory);
/// # Ok::<(), falx::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Cores or multiprocessors.
    pub compute_units: usize,
    /// The bytes that a kernel's captures and accessors may take together.
    pub argument_size: usize,
    /// The most work-items in a group.
    pub group_size: usize,
    /// The most along each axis of a group. A range of fewer dimensions has the last axes.
    pub group_shape: [usize; 3],
    /// The bytes that a kernel's [`Local`](crate::Local)s may take together, with each one's start
    /// rounded up to 16.
    pub local_memory: usize,
    /// The [sub-group](crate::SubGroup) sizes that a kernel may require. One that does not gets
    /// the first.
    pub sub_group_sizes: &'static [usize],
}

impl Limits {
    /// CUDA's 4 KiB of parameters, less the launch context. It is the same everywhere, so that a
    /// kernel tested on one device fits the others.
    pub(crate) const ARGUMENT_SIZE: usize = 4096 - 256;

    /// The most local memory that group algorithms take on top of a kernel's own, with sub-groups of
    /// this size.
    pub(crate) const fn reserved_local(sub_group_size: usize) -> usize {
        crate::kernel::work_group::reserved_bytes(MAX_ITEMS / sub_group_size)
    }

    /// The limits of a typical GPU. `sim` has exactly these, and other back ends start from them.
    pub(crate) fn new(compute_units: usize) -> Self {
        Self {
            compute_units,
            argument_size: Self::ARGUMENT_SIZE,
            group_size: MAX_ITEMS,
            group_shape: [64, MAX_ITEMS, MAX_ITEMS],
            local_memory: 48 << 10,
            sub_group_sizes: &[32, 1, 2, 4, 8, 16, 64],
        }
    }
}

const _: () = assert!(size_of::<falx_image::launch::Launch>() + Limits::ARGUMENT_SIZE <= 4096);

#[derive(Debug)]
pub(crate) struct Info {
    /// What selects it in `FALX_DEVICE`.
    pub id: String,
    pub name: String,
    pub kind: DeviceKind,
    /// In bytes.
    pub memory: usize,
    pub limits: Limits,
    pub aspects: Vec<Aspect>,
    /// Whether its `f32` arithmetic is Rust's: it keeps subnormal numbers, and rounds quotients and
    /// roots correctly.
    pub has_exact_floats: bool,
    pub chip: Chip,
}

/// What is known of the hardware behind a GPU.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Chip {
    /// The same in every back end that offers it.
    pub uuid: Option<[u8; 16]>,
    /// Whether it shares the host's memory. Any other GPU is taken to be faster.
    pub is_integrated: bool,
    /// Whether it is used only by name: the user may have meant to keep the program off it, or its driver may crash.
    pub is_withheld: bool,
    /// Whether it may leave a group unfinished for as long as later ones wait for it.
    pub may_starve_groups: bool,
}

/// A device that is present.
pub(crate) struct Found {
    pub info: Info,
    /// Called once, when the device is first used.
    pub open: Box<dyn Fn() -> Result<Arc<dyn Backend>> + Send + Sync>,
}

/// What a back end says of itself in [`PROVIDERS`](super::PROVIDERS).
pub(crate) struct Provider {
    /// Its name in `FALX_DEVICE` and `FALX_TARGETS`.
    pub name: &'static str,
    /// Whether its devices come from a driver. Those are called `name:N`, and run only the images of
    /// a `cargo falx` build. Any other back end has one device, called `name`, that can run closures.
    pub has_driver: bool,
    /// Loads the driver and lists the devices. It is called at most once.
    pub survey: fn() -> Survey,
}

/// What a back end finds on this machine.
#[derive(Default)]
pub(crate) struct Survey {
    pub devices: Vec<Found>,
    /// Why there is no device, or why one is not listed, and what to do about it.
    pub absences: Vec<String>,
    /// Whether one of those reasons is that an installed driver does not work.
    pub is_broken: bool,
}

impl Survey {
    pub fn of(device: Found) -> Self {
        Self {
            devices: vec![device],
            ..Self::default()
        }
    }

    /// For a machine that has no such driver or hardware.
    pub fn absent(reason: impl Into<String>) -> Self {
        Self {
            absences: vec![reason.into()],
            ..Self::default()
        }
    }

    /// For a driver that is installed and does not work.
    pub fn broken(reason: impl Into<String>) -> Self {
        Self {
            is_broken: true,
            ..Self::absent(reason)
        }
    }
}

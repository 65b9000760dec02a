//! The things that run kernels.

use std::fmt;
use std::sync::{Arc, OnceLock};

use super::discovery;
use crate::backend::{Backend, Budget, Chip, Found, Provider};
use crate::error::error;
use crate::mirror::Mirror;
use crate::{Aspect, DeviceKind, Limits, Result, runtime};

/// A processor that can run kernels. Clones are the same device, and so are equal.
///
/// ```
/// use falx::{Aspect, Device, DeviceKind};
///
/// for device in Device::all() {
///     println!("{} is {}, with {} bytes and {:?}", device.id(), device.name(), device.memory(), device.aspects());
/// }
/// let cpu = Device::named("cpu")?;
/// assert!(cpu.kind() == DeviceKind::Cpu && cpu.has(Aspect::Fp64) && cpu.limits().compute_units >= 1);
/// # Ok::<(), falx::Error>(())
/// ```
#[derive(Clone)]
pub struct Device(Arc<Shared>);

struct Shared {
    provider: &'static Provider,
    found: Found,
    gives_rusts_results: OnceLock<bool>,
    backend: OnceLock<Arc<dyn Backend>>,
    /// That of residents, and that of parallel iterators.
    mirrors: [OnceLock<Arc<Mirror>>; 2],
}

impl Device {
    pub(super) fn new(provider: &'static Provider, found: Found) -> Self {
        Self(Arc::new(Shared {
            provider,
            found,
            gives_rusts_results: OnceLock::new(),
            backend: OnceLock::new(),
            mirrors: Default::default(),
        }))
    }

    /// Every device that this program can use. A GPU that several back ends offer is listed once, with
    /// the fastest of them. [`discover`](crate::discover) lists the rest too.
    pub fn all() -> Vec<Self> {
        let mut devices = discovery::discover().devices;
        devices.retain(Self::is_usable);
        let usable = devices.clone();
        devices.retain(|device| {
            let first =
                (usable.iter()).find(|it| it.uuid().is_some() && it.uuid() == device.uuid());
            first.is_none_or(|it| it.0.provider.name == device.0.provider.name)
        });
        devices
    }

    /// The device that a value of `FALX_DEVICE` names: `cpu`, `cuda[:N]`, `opencl[:N]`, `sim` or
    /// `vulkan[:N]`, in any letter case.
    ///
    /// # Errors
    /// If there is no such device, or this program has no code for it.
    pub fn named(id: &str) -> Result<Self> {
        discovery::named(id)
    }

    /// The first of the devices with the highest score. A score of `None` rules a device out.
    ///
    /// ```
    /// use falx::{Aspect, Device};
    ///
    /// let device = Device::select(|d| d.has(Aspect::Fp64).then(|| d.limits().compute_units))?;
    /// assert!(device.has(Aspect::Fp64));
    /// # Ok::<(), falx::Error>(())
    /// ```
    ///
    /// # Errors
    /// If every device is ruled out.
    pub fn select<S: Ord>(mut score: impl FnMut(&Self) -> Option<S>) -> Result<Self> {
        let devices = Self::all();
        let scored = devices
            .iter()
            .rev()
            .filter_map(|device| Some((score(device)?, device)));
        let best = scored.max_by(|(a, _), (b, _)| a.cmp(b));
        best.map(|(_, device)| device.clone()).ok_or_else(|| {
            let ids = Vec::from_iter(devices.iter().map(Self::id)).join(", ");
            error!(
                DeviceUnavailable,
                "the selector ruled out every device: {ids}"
            )
        })
    }

    /// What names the device in `FALX_DEVICE`, such as `cuda:0`.
    pub fn id(&self) -> &str {
        &self.0.found.info.id
    }

    /// What its maker calls it.
    pub fn name(&self) -> &str {
        &self.0.found.info.name
    }

    /// What tells a GPU from all others, if its driver says. It is the same whichever back end offers it.
    ///
    /// ```
    /// assert_eq!(falx::Device::named("cpu")?.uuid(), None);
    /// # Ok::<(), falx::Error>(())
    /// ```
    pub fn uuid(&self) -> Option<[u8; 16]> {
        self.chip().uuid.filter(|it| *it != [0; 16])
    }

    pub(crate) fn chip(&self) -> Chip {
        self.0.found.info.chip
    }

    /// What sort of hardware it is.
    pub fn kind(&self) -> DeviceKind {
        self.0.found.info.kind
    }

    /// The size of its memory, in bytes.
    pub fn memory(&self) -> usize {
        self.0.found.info.memory
    }

    /// Limits what falx allocates in the device's own memory from now on, in place of `FALX_MEMORY`. Buffers
    /// are evicted and launches run in pieces, as on a device of that size. `cpu` has no limit.
    ///
    /// ```
    /// let device = falx::Simulator::new().build();
    /// device.limit_memory(1 << 20)?;
    /// falx::Buffer::filled(&falx::Queue::on(&device)?, 4 << 20, 7u8)?;
    /// assert!(device.memory_taken() <= 1 << 20);
    /// # Ok::<(), falx::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the device cannot be opened.
    pub fn limit_memory(&self, bytes: usize) -> Result<()> {
        Budget::of(self.backend()?.place()).inspect(|budget| budget.set_limit(bytes));
        Ok(())
    }

    /// How many bytes count against that [limit](Self::limit_memory) now.
    pub fn memory_taken(&self) -> usize {
        let budget = self.0.backend.get().and_then(|it| Budget::of(it.place()));
        budget.map_or(0, |budget| budget.taken())
    }

    /// How large things can be on it.
    pub fn limits(&self) -> Limits {
        self.0.found.info.limits
    }

    /// Its optional features.
    pub fn aspects(&self) -> &[Aspect] {
        &self.0.found.info.aspects
    }

    /// Whether it has an optional feature.
    pub fn has(&self, aspect: Aspect) -> bool {
        self.aspects().contains(&aspect)
    }

    /// Whether this program has code for it.
    pub(super) fn is_usable(&self) -> bool {
        self.check_usable().is_ok()
    }

    /// Whether every kernel of this program computes on it what it does on the host.
    pub(super) fn gives_rusts_results(&self) -> bool {
        let suits = || {
            let kernels = crate::Kernel::all().unwrap_or_default();
            kernels
                .iter()
                .all(|kernel| kernel.stays_within(self.aspects()))
        };
        // Few GPUs lack an aspect that code can need, and only those pay for reading every kernel.
        *self.0.gives_rusts_results.get_or_init(|| {
            self.0.found.info.has_exact_floats
                && (Aspect::missing_from(self.aspects()) == 0 || suits())
        })
    }

    pub(super) fn check_usable(&self) -> Result<()> {
        let code = match self.kind() {
            // Without an image, it runs the closure itself.
            DeviceKind::Cpu => Ok(()),
            _ => discovery::check_code(self.0.provider),
        };
        code.map_err(|reason| {
            error!(
                DeviceUnavailable,
                "{self} is present, but this program has no code for it: {reason}"
            )
        })
    }

    pub(super) fn mirror(&self) -> Result<&Arc<Mirror>> {
        let backend = self.backend()?;
        Ok(self.0.mirrors[0].get_or_init(|| Mirror::new(backend)))
    }

    pub(super) fn mirror_for_sites(&self) -> Result<&Arc<Mirror>> {
        let backend = self.backend()?;
        Ok(self.0.mirrors[1].get_or_init(|| Mirror::new(backend)))
    }

    /// Opens the device on its first use.
    pub(super) fn backend(&self) -> Result<&Arc<dyn Backend>> {
        if let Some(backend) = self.0.backend.get() {
            return Ok(backend);
        }
        static OPENING: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
        let _opening = OPENING.lock();
        if let Some(backend) = self.0.backend.get() {
            return Ok(backend);
        }
        self.check_usable()?;
        let limit = Budget::setting(&self.0.found.info)?;
        let backend = (self.0.found.open)()?;
        runtime::finish_at_exit(self.0.provider.has_driver);
        Budget::open(&self.0.found.info, &*backend, limit, runtime::room::clear);
        Ok(self.0.backend.get_or_init(|| backend))
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.id(), self.name())
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.found.info.fmt(f)
    }
}

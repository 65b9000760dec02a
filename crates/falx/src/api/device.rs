//! The things that run kernels.

use std::fmt;
use std::sync::{Arc, OnceLock};

use super::discovery;
use crate::backend::{Backend, Found, Kernel};
use crate::error::error;
use crate::{Aspect, DeviceKind, Limits, Result, runtime};

/// A processor that can run kernels. Clones are the same device, and so are equal.
#[derive(Clone)]
pub struct Device(Arc<Shared>);

struct Shared {
    found: Found,
    backend: OnceLock<Arc<dyn Backend>>,
}

impl Device {
    pub(super) fn new(found: Found) -> Self {
        Self(Arc::new(Shared {
            found,
            backend: OnceLock::new(),
        }))
    }

    /// Every device that this program can use. [`discover`](crate::discover) lists the others too.
    pub fn all() -> Vec<Self> {
        let mut devices = discovery::discover().devices;
        devices.retain(Self::is_usable);
        devices
    }

    /// The device that a value of `FALX_DEVICE` names: `cpu`, `cuda[:N]`, `opencl[:N]` or `sim`, in
    /// any letter case.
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

    /// What sort of hardware it is.
    pub fn kind(&self) -> DeviceKind {
        self.0.found.info.kind
    }

    /// The size of its memory, in bytes.
    pub fn memory(&self) -> usize {
        self.0.found.info.memory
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

    /// Only `cargo falx` builds have code for GPUs, and `cpu` can always run closures.
    pub(super) fn check_usable(&self) -> Result<()> {
        let backend = self.id().split(':').next().unwrap_or_default();
        let code = match backend {
            "cpu" => Ok(()),
            _ if backend == "sim" || Kernel::any_compiled() => Kernel::check_target(backend),
            _ => Err("it was built with plain `cargo`; build it with `cargo falx`".into()),
        };
        code.map_err(|reason| {
            error!(
                DeviceUnavailable,
                "{self} is present, but this program has no code for it: {reason}"
            )
        })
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
        let backend = (self.0.found.open)()?;
        runtime::finish_at_exit(matches!(
            self.kind(),
            DeviceKind::Gpu | DeviceKind::Accelerator
        ));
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

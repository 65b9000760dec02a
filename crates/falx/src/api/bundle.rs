//! The program's kernels as things to list, ask about and build ahead of time.

use std::fmt;
use std::sync::Arc;

use falx_image::catalog::ObstacleKind;
use falx_image::{descriptor, sections};

use crate::backend::{self, Sizes};
use crate::error::error;
use crate::{Aspect, Device, ErrorKind, Result};

/// One kernel of this program: a closure, with the range, accessors and options it is launched with.
///
/// ```
/// use falx::{Kernel, KernelBundle, Queue};
///
/// fn warm_up(q: &Queue, bundle: &KernelBundle) -> falx::Result<()> {
///     q.with(bundle).single_task((), |()| {})?.wait()
/// }
///
/// let q = Queue::new()?;
/// let kernel = Kernel::all()?.into_iter().find(|it| it.name().contains("warm_up")).unwrap();
/// println!("it is at {:?}", kernel.source());
/// assert!(kernel.aspects().is_empty() && kernel.check(q.device()).is_ok());
///
/// let bundle = KernelBundle::with_kernels([q.device()], &[kernel])?;
/// assert_eq!(bundle.kernels(q.device()), [kernel]);
/// warm_up(&q, &bundle)?;
/// # Ok::<(), falx::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Kernel(&'static backend::Kernel);

impl Kernel {
    /// Every kernel that this program can launch, by name.
    ///
    /// # Errors
    /// If the program's device code is of another version of falx.
    pub fn all() -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for descriptor in sections::kernels() {
            let kernel = Self(backend::Kernel::of(descriptor)?);
            all.push((descriptor::key(descriptor.id), kernel));
        }
        all.sort_unstable_by_key(|(key, kernel)| (kernel.name(), *key));
        all.dedup_by_key(|it| it.0);
        Ok(all.into_iter().map(|it| it.1).collect())
    }

    /// The path of its closure, which starts with that of the enclosing function.
    pub fn name(&self) -> &'static str {
        self.0.name()
    }

    /// The file and line of its closure. Only `cargo falx` builds know.
    pub fn source(&self) -> Option<(&'static str, u32)> {
        let source = self.0.images()?.source.as_ref()?;
        Some((&source.file, source.line))
    }

    /// The aspects that it needs. Only `cargo falx` builds know.
    pub fn aspects(&self) -> Vec<Aspect> {
        let needs = self
            .0
            .images()
            .into_iter()
            .flat_map(|images| &images.requirements);
        needs.map(|need| Aspect::of_code(need.aspect)).collect()
    }

    /// Whether these aspects are enough for all that it can reach, methods outside any set included.
    pub(super) fn stays_within(&self, aspects: &[Aspect]) -> bool {
        let obstacles = self.0.images().into_iter().flat_map(|it| &it.obstacles);
        let reachable = obstacles.filter_map(|obstacle| match obstacle.kind {
            ObstacleKind::MissingAspect { aspect, .. } => Some(Aspect::of_code(aspect)),
            _ => None,
        });
        (reachable.chain(self.aspects())).all(|aspect| aspects.contains(&aspect))
    }

    /// Says why `device` cannot run it, if it cannot. If it can, the kernel is then loaded there.
    ///
    /// # Errors
    /// What a launch would return, of the kind [`ErrorKind::KernelNotSupported`].
    pub fn check(&self, device: &Device) -> Result<()> {
        self.0.check(device.id(), device.aspects())?;
        let (backend, sizes) = (device.backend()?, Sizes::default());
        for is_guarded in [false, true] {
            backend.prepare(self.0, &sizes, backend::Occasion::Ahead { is_guarded })?;
        }
        Ok(())
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Kernel {}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Kernel").field(&self.name()).finish()
    }
}

/// Kernels that are built and loaded on some devices, so that no launch has to wait for that.
///
/// Launched with `q.with(&bundle)`, a kernel that the bundle lacks is refused.
///
/// ```
/// use falx::{KernelBundle, Queue};
///
/// let q = Queue::new()?;
/// let bundle = KernelBundle::new([q.device()])?;
/// assert!(!bundle.kernels(q.device()).is_empty());
/// q.with(&bundle).single_task((), |()| {})?.wait()?;
/// # Ok::<(), falx::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct KernelBundle(Arc<[(Device, Vec<Kernel>)]>);

impl KernelBundle {
    /// Builds, for each device, every kernel that it supports.
    ///
    /// # Errors
    /// If a device cannot be opened, or its driver fails.
    pub fn new<'a>(devices: impl IntoIterator<Item = &'a Device>) -> Result<Self> {
        Self::build(devices, &Kernel::all()?)
    }

    /// Builds each of `kernels` for those of the devices that support it.
    ///
    /// [`Kernel`] has an example.
    ///
    /// # Errors
    /// As [`new`](Self::new), and if no device supports one of them.
    pub fn with_kernels<'a>(
        devices: impl IntoIterator<Item = &'a Device>,
        kernels: &[Kernel],
    ) -> Result<Self> {
        let bundle = Self::build(devices, kernels)?;
        for kernel in kernels {
            if let Some((device, _)) = bundle.0.first()
                && !bundle.0.iter().any(|(_, built)| built.contains(kernel))
            {
                kernel.check(device)?;
            }
        }
        Ok(bundle)
    }

    fn build<'a>(
        devices: impl IntoIterator<Item = &'a Device>,
        kernels: &[Kernel],
    ) -> Result<Self> {
        let build_on = |device: &Device| {
            let mut built = Vec::new();
            for &kernel in kernels {
                match kernel.check(device) {
                    Err(error) if error.kind() == ErrorKind::KernelNotSupported => continue,
                    checked => checked?,
                }
                built.push(kernel);
            }
            Ok((device.clone(), built))
        };
        devices
            .into_iter()
            .map(build_on)
            .collect::<Result<_>>()
            .map(Self)
    }

    /// The kernels that it holds for `device`.
    pub fn kernels(&self, device: &Device) -> &[Kernel] {
        let entry = self.0.iter().find(|(other, _)| other == device);
        entry.map_or(&[], |(_, kernels)| kernels)
    }

    /// Refuses a launch of a kernel that is not held.
    pub(super) fn admit(&self, kernel: &'static backend::Kernel, device: &Device) -> Result<()> {
        if self.kernels(device).contains(&Kernel(kernel)) {
            return Ok(());
        }
        Err(error!(
            KernelNotSupported,
            "its bundle does not hold `{}` for {}; add it, or launch without the bundle",
            kernel.name(),
            device.id()
        ))
    }
}

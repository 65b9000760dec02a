//! A kernel as back ends see it: its descriptor, and what the compiler made of it.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;

use falx_image::catalog::{self, Catalog, HostImage, Images, Needs, Requirement};
use falx_image::launch::Entry;
use falx_image::{descriptor, sections};
use parking_lot::RwLock;
use rustc_hash::FxHashMap;

use crate::error::error;
use crate::{Aspect, Error, Result};

static CATALOG: LazyLock<Result<Option<Catalog>, catalog::Error>> =
    LazyLock::new(|| sections::catalog().map(Catalog::decode).transpose());

/// One kernel of the program.
pub(crate) struct Kernel {
    pub descriptor: &'static descriptor::Kernel,
    /// Its position in the catalog, and its images. Plain `cargo` builds have none.
    compiled: Option<(usize, Images)>,
    /// How long a work-item took when the kernel last ran on `cpu`, in picoseconds.
    pub item_time: AtomicU64,
}

impl Kernel {
    /// Looks a kernel up. Only the first call for each reads the catalog.
    pub fn of(descriptor: &'static descriptor::Kernel) -> Result<&'static Self> {
        static KNOWN: LazyLock<RwLock<FxHashMap<u128, &Kernel>>> = LazyLock::new(RwLock::default);
        let key = descriptor::key(descriptor.id);
        if let Some(kernel) = KNOWN.read().get(&key) {
            return Ok(kernel);
        }
        let unreadable = |problem: &catalog::Error| error!(KernelNotSupported, "{problem}");
        let compiled = match CATALOG.as_ref().map_err(unreadable)? {
            Some(catalog) => catalog.find(key).map_err(|problem| unreadable(&problem))?,
            None => None,
        };
        Ok(KNOWN.write().entry(key).or_insert_with(|| {
            Box::leak(Box::new(Self {
                descriptor,
                compiled,
                item_time: AtomicU64::new(u64::MAX),
            }))
        }))
    }

    /// Whether `cargo falx` built this program.
    pub fn any_compiled() -> bool {
        !matches!(*CATALOG, Ok(None))
    }

    /// Passes unless `cargo falx` was told to leave the back end out of this program.
    pub fn check_target(backend: &str) -> Result<(), String> {
        match &*CATALOG {
            Ok(Some(catalog)) => catalog.targets.check(backend),
            _ => Ok(()),
        }
    }

    pub fn images(&self) -> Option<&Images> {
        self.compiled.as_ref().map(|(_, images)| images)
    }

    /// The path of its closure.
    pub fn name(&self) -> &str {
        self.images()
            .map_or_else(|| (self.descriptor.closure)(), |images| &images.name)
    }

    /// Refuses a kernel whose declarations make no sense, or that needs more than `aspects`.
    pub fn check(&self, device: &str, aspects: &[Aspect]) -> Result<()> {
        let Some(images) = self.images() else {
            return Ok(());
        };
        let name = &images.name;
        if let Some(reason) = &images.invalid {
            return Err(error!(KernelNotSupported, "`{name}` cannot run: {reason}"));
        }
        let mut needs = images.requirements.iter();
        match needs.find(|need| !aspects.contains(&Aspect::of_code(need.aspect))) {
            Some(Requirement { aspect, function }) => Err(error!(
                KernelNotSupported,
                "`{name}` cannot run on {device}, which lacks {aspect}: `{function}` needs it"
            )),
            None => Ok(()),
        }
    }

    pub fn entry(&self, image: HostImage) -> Option<Entry> {
        sections::entry(self.compiled.as_ref()?.0, image)
    }

    /// The image that `pick` chooses for `device`, or the reason that there is none.
    pub fn image<T>(&self, device: &str, pick: fn(&Images) -> &Result<T, String>) -> Result<&T> {
        let images = self.images().ok_or_else(|| {
            let reason = "the program holds no code for it; rebuild with `cargo falx`";
            error!(KernelNotSupported, "it cannot run on {device}: {reason}")
        })?;
        pick(images).as_ref().map_err(|reason| -> Error {
            error!(
                KernelNotSupported,
                "`{}` cannot run on {device}: {reason}. It can still run on cpu", images.name
            )
        })
    }
}

/// A kernel's code on one device.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Code {
    /// Means something only to the back end that made it.
    pub handle: usize,
    pub needs: Needs,
}

//! A kernel as back ends see it: its descriptor, what the compiler made of it, and its arguments.

use std::alloc::{self, Layout};
use std::ptr::{self, NonNull};
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;

use falx_image::catalog::{self, Catalog, HostImage, Images, Needs, Requirement};
use falx_image::group::Group;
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

/// How much a launch gets of each thing that its image [`Needs`], in bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sizes {
    /// For each work-item. The default depends on the device.
    pub stack: Option<usize>,
    pub heap: usize,
    pub output: usize,
    /// For a kernel over an nd-range.
    pub groups: Option<Groups>,
}

/// The work-groups of a launch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Groups {
    pub size: [usize; 3],
    pub sub_group_size: usize,
    /// Final only in a [`Call`](super::Call).
    pub local_bytes: usize,
}

impl Groups {
    pub fn items(&self) -> usize {
        self.size.iter().product()
    }

    pub fn context(&self) -> Group {
        Group {
            size: self.size,
            local_bytes: self.local_bytes,
            sub_group_size: self.sub_group_size,
            ..Group::NONE
        }
    }
}

impl Default for Sizes {
    fn default() -> Self {
        Self {
            stack: None,
            heap: 64 << 20,
            output: 1 << 20,
            groups: None,
        }
    }
}

impl Sizes {
    /// The stack for recursion in an image, unless the launch sets it. A GPU reserves this much for
    /// each of some 300,000 threads.
    pub const DEVICE_STACK: usize = 8 << 10;
}

/// The bytes of a closure and its accessors' data, padding and all.
pub(crate) struct Arguments {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: the bytes never change, and kernels are `Send + Sync`.
unsafe impl Send for Arguments {}
// SAFETY: as above.
unsafe impl Sync for Arguments {}

impl Arguments {
    /// # Safety
    /// `value` points at a value of this layout.
    pub unsafe fn copy(value: *const u8, layout: Layout) -> Self {
        let size = layout.size();
        // A device takes at least one byte.
        let layout = layout.extend_packed(Layout::new::<u8>()).unwrap_or(layout);
        // SAFETY: the layout is not empty.
        let start = NonNull::new(unsafe { alloc::alloc(layout) })
            .unwrap_or_else(|| alloc::handle_alloc_error(layout));
        // SAFETY: both have room for `size` bytes.
        unsafe { ptr::copy_nonoverlapping(value, start.as_ptr(), size) };
        Self { start, layout }
    }

    /// It has at least one byte.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    pub fn as_ptr(&self) -> *const u8 {
        self.start.as_ptr()
    }
}

impl Drop for Arguments {
    fn drop(&mut self) {
        // SAFETY: `copy` allocated it with this layout.
        unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) };
    }
}

//! Chooses each kernel's images for a device, and loads them when it is first launched.

use std::ptr;
use std::sync::Arc;

use falx_image::catalog::Needs;
use falx_image::constants::Constants;
use falx_image::spirv::Features;
use opencl3::kernel::Kernel as Entry;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::{Device, build, failed, grid};
use crate::Result;
use crate::backend::{Code, Kernel, Memory, Occasion, Sizes};
use crate::error::error;

/// The most that recursion may take of a driver's own stack. OpenCL does not say how large that is,
/// and a thread that waits for a kernel may run it.
const NATIVE_STACK: usize = 64 << 10;

/// The features for which a kernel may have no other form, each as an error names it.
const LACKS: [(Features, &str); 3] = [
    (Features::FP64, "fp64: it has values of the type `f64`"),
    (
        Features::ACQ_REL,
        "the orderings `Acquire` and `Release` between work-groups",
    ),
    (
        Features::SEQ_CST,
        "the ordering `SeqCst` between work-groups",
    ),
];

/// The loaded programs, by the address of the kernel's form that each was built from. None is unloaded.
#[derive(Default)]
pub(super) struct Programs(Mutex<FxHashMap<usize, Arc<Mutex<Option<Code>>>>>);

/// What the handle of a [`Code`] points at.
pub(super) struct Loaded {
    /// Its arguments are set and it is enqueued under this lock.
    pub entry: Mutex<Entry>,
    pub constants: Memory,
    pub needs: Needs,
    /// Whether it recurses on stacks that the launch provides.
    pub needs_stacks: bool,
    /// Whether its grids must end where the range does, and not at a whole work-group.
    pub is_exact: bool,
    /// The most work-items in one of its groups.
    pub group_size: usize,
}

impl Loaded {
    /// # Safety
    /// [`prepare`] made `code`.
    pub unsafe fn of(code: Code) -> &'static Self {
        // SAFETY: one was leaked at this address.
        unsafe { &*(code.handle as *const Self) }
    }
}

pub(super) fn prepare(
    device: &Device,
    kernel: &'static Kernel,
    sizes: &Sizes,
    occasion: Occasion<'_>,
) -> Result<Code> {
    let description = &device.description;
    let (id, is_shallow) = (&description.id, grid::stack_size(sizes) <= NATIVE_STACK);
    let features =
        description.features | Features::RECURSION.when(description.has_stack && is_shallow);
    let choose =
        |features| kernel.choose(("opencl", id), occasion, |it| it.spirv()?.choose(features));
    let Some((form, images)) = choose(features)? else {
        // Features are granted in turn, so the one that makes the difference is really needed.
        let mut granted = features;
        let lack = LACKS.iter().find(|&&(feature, _)| {
            granted = granted | feature;
            matches!(choose(granted), Ok(Some(_)))
        });
        return Err(error!(
            KernelNotSupported,
            "`{}` cannot run on {id}, which lacks {}. It can still run on cpu",
            kernel.name(),
            lack.map_or("a feature that it needs", |(_, words)| words)
        ));
    };
    let key = ptr::from_ref(form).addr();
    let slot = Arc::clone(device.programs.0.lock().entry(key).or_default());
    // A build takes long enough that two threads should not both do it.
    let mut slot = slot.lock();
    if let Some(code) = *slot {
        return Ok(code);
    }
    let modules = Vec::from_iter(images.iter().map(|it| &*it.module));
    let entry = build::entry(description, device.context, &modules)?;
    let group_size = entry.get_work_group_size(description.handle.id());
    let loaded = Loaded {
        group_size: group_size.map_err(failed("clGetKernelWorkGroupInfo"))?,
        entry: Mutex::new(entry),
        constants: upload(device, &form.constants)?,
        needs: form.needs,
        is_exact: images[0].features.contains(Features::PARTIAL_GROUPS),
        needs_stacks: form.needs.recursion && !images[0].features.contains(Features::RECURSION),
    };
    Ok(*slot.insert(Code {
        handle: ptr::from_ref(Box::leak(Box::new(loaded))) as usize,
        needs: form.needs,
    }))
}

fn upload(device: &Device, constants: &Constants) -> Result<Memory> {
    let memory = (device.pool).bytes(constants.bytes.len().max(1), constants.alignment)?;
    let bytes = constants.relocated(memory.address());
    if !bytes.is_empty() {
        // SAFETY: both have this size, and outlive the wait.
        device.complete(|chain| unsafe {
            chain.copy(memory.address(), bytes.as_ptr() as usize, bytes.len())
        })?;
    }
    Ok(memory)
}

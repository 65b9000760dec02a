//! Lists NVIDIA GPUs without opening them.

use cudarc::driver::result;
use cudarc::driver::sys::{self, CUdevice_attribute::*};

use super::Gpu;
use super::driver::{call, check, get};
use crate::Result;
use crate::backend::{Aspect, DeviceKind, Found, Info, Limits};

/// CUDA 12.0, in the driver's numbering.
const OLDEST_DRIVER: i32 = 12000;
const OLDEST_CAPABILITY: i32 = 7;
const WARP: usize = 32;

/// The GPUs that falx can use, or why there is none.
pub(crate) fn find() -> Result<Vec<Found>, String> {
    // SAFETY: this runs the library's initializers, as any use of it must. Every call below would
    // panic if the library were missing, or too old to have the function.
    if !unsafe { sys::is_culib_present() } {
        return Err(
            "no NVIDIA driver is installed (libcuda.so.1 could not be loaded); install one \
                    for CUDA 12 or later, or in a container, pass the GPU in"
                .into(),
        );
    }
    let broken = |error| format!("{error}; check the driver with `nvidia-smi`");
    // SAFETY: these take no pointer but the result's.
    let (version, count) = unsafe {
        call!(cuInit(0)).map_err(broken)?;
        (get!(cuDriverGetVersion(_)), get!(cuDeviceGetCount(_)))
    };
    let (version, count) = (version.map_err(broken)?, count.map_err(broken)?);
    if version < OLDEST_DRIVER {
        let (major, minor) = (version / 1000, version % 1000 / 10);
        return Err(format!(
            "the NVIDIA driver is for CUDA {major}.{minor}, and falx needs 12.0 or later; update it"
        ));
    }
    let found: Result<Vec<_>> = (0..count)
        .filter_map(|index| describe(index).transpose())
        .collect();
    Some(found.map_err(broken)?)
        .filter(|found| !found.is_empty())
        .ok_or_else(|| {
            format!(
                "the NVIDIA driver lists {count} GPUs, and none has compute capability 7.0 or later"
            )
        })
}

/// Describes a GPU, unless it is too old.
fn describe(index: i32) -> Result<Option<Found>> {
    // SAFETY: these take no pointer but the result's.
    let device = unsafe { get!(cuDeviceGet(_, index)) }?;
    // SAFETY: as above.
    let attribute = |attribute| unsafe { get!(cuDeviceGetAttribute(_, attribute, device)) };
    if attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)? < OLDEST_CAPABILITY {
        return Ok(None);
    }
    let name = result::device::get_name(device)
        .or_else(|error| check("cuDeviceGetName", error.0).map(|()| String::new()))?;
    let mut aspects = Vec::from(Aspect::ALL);
    // Without this, the host would fault on shared memory while any kernel runs.
    if attribute(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)? == 0 {
        aspects.retain(|&aspect| aspect != Aspect::UsmShared);
    }
    let shared_memory = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)? as usize;
    let id = format!("cuda:{index}");
    Ok(Some(Found {
        info: Info {
            id: id.clone(),
            name,
            kind: DeviceKind::Gpu,
            // SAFETY: as above.
            memory: unsafe { get!(cuDeviceTotalMem_v2(_, device)) }?,
            limits: Limits {
                local_memory: shared_memory - Limits::reserved_local(WARP),
                sub_group_sizes: &[WARP],
                ..Limits::new(attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize)
            },
            aspects,
        },
        open: Box::new(move || Gpu::open(&id, device)),
    }))
}

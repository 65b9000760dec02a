//! Lists NVIDIA GPUs without opening them.

use std::ffi::CStr;

use super::Gpu;
use super::driver::{call, get};
use super::sys;
use crate::Result;
use crate::backend::{Aspect, DeviceKind, Found, Info, Limits};

/// CUDA 12.0, in the driver's numbering.
const OLDEST_DRIVER: i32 = 12000;
const OLDEST_CAPABILITY: i32 = 7;
const WARP: usize = 32;

/// The GPUs that falx can use, or why there is none.
pub(crate) fn find() -> Result<Vec<Found>, String> {
    if sys::DRIVER.is_none() {
        return Err(format!(
            "no NVIDIA driver is installed ({} could not be loaded); install one for CUDA 12 or \
             later, or in a container, pass the GPU in",
            sys::LIBRARY
        ));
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
    if attribute(sys::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)? < OLDEST_CAPABILITY {
        return Ok(None);
    }
    let mut name = [0u8; 256];
    // SAFETY: it has this much room, and a zero after that.
    unsafe { call!(cuDeviceGetName(name.as_mut_ptr().cast(), 255, device)) }?;
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
    let mut aspects = Vec::from(Aspect::ALL);
    // Without this, the host would fault on shared memory while any kernel runs.
    if attribute(sys::CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)? == 0 {
        aspects.retain(|&aspect| aspect != Aspect::UsmShared);
    }
    let shared_memory =
        attribute(sys::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)? as usize;
    let id = format!("cuda:{index}");
    Ok(Some(Found {
        info: Info {
            id: id.clone(),
            name: name.to_string_lossy().into(),
            kind: DeviceKind::Gpu,
            // SAFETY: as above.
            memory: unsafe { get!(cuDeviceTotalMem_v2(_, device)) }?,
            limits: Limits {
                local_memory: shared_memory - Limits::reserved_local(WARP),
                sub_group_sizes: &[WARP],
                ..Limits::new(attribute(sys::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize)
            },
            aspects,
        },
        open: Box::new(move || Gpu::open(&id, device)),
    }))
}

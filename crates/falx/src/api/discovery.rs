//! Finds devices. A driver is loaded only when its devices are asked for.

use std::env;
use std::sync::LazyLock;

use crate::backend::{Found, Kernel, cpu, cuda, opencl};
use crate::error::error;
use crate::{Device, DeviceKind, Result, Simulator};

/// One back end's devices, or the reason that it has none.
type Devices = LazyLock<Result<Vec<Device>, String>>;

/// Every back end, with the one to prefer first.
static BACKENDS: [(&str, Devices); 4] = [
    ("cuda", LazyLock::new(|| cuda::find().map(devices))),
    (
        "opencl",
        LazyLock::new(|| match &*OPENCL {
            (found, reasons) if found.is_empty() => Err(reasons.join("; ")),
            (found, _) => Ok(found.clone()),
        }),
    ),
    ("cpu", LazyLock::new(|| Ok(devices(vec![cpu::find()])))),
    ("sim", LazyLock::new(|| Ok(vec![Simulator::new().build()]))),
];

/// OpenCL's usable devices, and why each other one is not.
static OPENCL: LazyLock<(Vec<Device>, Vec<String>)> = LazyLock::new(|| {
    let (found, reasons) = opencl::find();
    (devices(found), reasons)
});

fn devices(found: Vec<Found>) -> Vec<Device> {
    found.into_iter().map(Device::new).collect()
}

/// What [`discover`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Discovery {
    /// The devices that are present, best first, whether or not this program has code for them.
    pub devices: Vec<Device>,
    /// The back ends that have no device, and the devices that falx cannot use.
    pub absent: Vec<Absence>,
}

/// A back end that has no device on this machine, or a device of its that falx cannot use.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Absence {
    /// Its name in `FALX_DEVICE`.
    pub backend: &'static str,
    /// Why, and what to do about it.
    pub reason: String,
}

/// Lists this machine's devices, and says why any back end has none.
pub fn discover() -> Discovery {
    let (mut devices, mut absent) = (Vec::new(), Vec::new());
    for (backend, found) in &BACKENDS {
        match &**found {
            Ok(found) => devices.extend_from_slice(found),
            Err(reason) => absent.push(Absence {
                backend,
                reason: reason.clone(),
            }),
        }
    }
    let (usable, reasons) = &*OPENCL;
    if !usable.is_empty() {
        absent.extend(reasons.iter().cloned().map(|reason| Absence {
            backend: "opencl",
            reason,
        }));
    }
    Discovery { devices, absent }
}

pub(super) fn named(id: &str) -> Result<Device> {
    let unknown = || {
        error!(
            DeviceUnavailable,
            "`{id}` names no device; the valid values are cpu, cuda, cuda:N, opencl, opencl:N and sim"
        )
    };
    let lowercase = id.to_ascii_lowercase();
    let (name, index) = match lowercase.split_once(':') {
        Some((name @ ("cuda" | "opencl"), index)) => {
            (name, Some(index.parse::<usize>().map_err(|_| unknown())?))
        }
        _ => (lowercase.as_str(), None),
    };
    let (_, found) = BACKENDS
        .iter()
        .find(|(backend, _)| *backend == name)
        .ok_or_else(unknown)?;
    let found = found.as_ref().map_err(|reason| {
        let also = if !Kernel::any_compiled() {
            ". This program also has no code for it: it was built with plain `cargo`, not `cargo falx`"
        } else {
            ""
        };
        error!(DeviceUnavailable, "{name} cannot be used: {reason}{also}")
    })?;
    let wanted = index.map(|index| format!("{name}:{index}"));
    let device = found
        .iter()
        .find(|device| wanted.as_deref().is_none_or(|id| id == device.id()));
    let device = device.ok_or_else(|| {
        let ids = Vec::from_iter(found.iter().map(Device::id)).join(", ");
        error!(
            DeviceUnavailable,
            "there is no device {id}; this machine has {ids}"
        )
    })?;
    device.check_usable()?;
    Ok(device.clone())
}

/// The device that `FALX_DEVICE` names, or else the best that this program has code for.
pub(super) fn default_device() -> Result<Device> {
    match env::var_os("FALX_DEVICE").filter(|id| !id.is_empty()) {
        Some(id) => named(&id.to_string_lossy())
            .map_err(|error| error.reword(|m| format!("FALX_DEVICE: {m}"))),
        None if Kernel::any_compiled() => Device::select(|device| match device.kind() {
            // Makers count their units differently, and an OpenCL GPU is often an integrated one.
            DeviceKind::Gpu => Some((
                1 + u8::from(device.id().starts_with("cuda")),
                device.limits().compute_units,
            )),
            DeviceKind::Cpu => Some((0, 0)),
            DeviceKind::Accelerator | DeviceKind::Simulator => None,
        }),
        None => named("cpu"),
    }
}

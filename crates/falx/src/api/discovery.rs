//! Finds devices. A driver is loaded only when its devices are asked for.

use std::env;
use std::sync::OnceLock;

use crate::backend::{Kernel, PROVIDERS, Provider};
use crate::error::error;
use crate::{Device, DeviceKind, Result};

/// A back end's [`Survey`](crate::backend::Survey), kept for the rest of the process.
struct Listing {
    devices: Vec<Device>,
    absences: Vec<String>,
    is_broken: bool,
}

/// Each back end, with the one to prefer first, and the means to list its devices.
fn backends() -> impl Iterator<Item = (&'static Provider, impl FnOnce() -> &'static Listing)> {
    static LISTINGS: [OnceLock<Listing>; PROVIDERS.len()] = [const { OnceLock::new() }; _];
    PROVIDERS.iter().zip(&LISTINGS).map(|(provider, listing)| {
        let list = || {
            let survey = (provider.survey)();
            let device = |found| Device::new(provider, found);
            Listing {
                devices: survey.devices.into_iter().map(device).collect(),
                absences: survey.absences,
                is_broken: survey.is_broken,
            }
        };
        (provider, move || listing.get_or_init(list))
    })
}

/// What [`discover`] found.
///
/// ```
/// let falx::Discovery { devices, absent, .. } = falx::discover();
/// assert!(devices.iter().any(|it| it.id() == "cpu"));
/// assert!(absent.iter().all(|it| it.backend != "cpu"));
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Discovery {
    /// The devices that are present, best first, whether or not this program has code for them.
    pub devices: Vec<Device>,
    /// The back ends that have no device, and the devices that falx cannot use.
    pub absent: Vec<Absence>,
}

/// A back end that has no device on this machine, or a device of its that falx cannot use.
///
/// ```
/// for absence in falx::discover().absent {
///     println!("{}: {}", absence.backend, absence.reason);
///     assert_ne!(absence.backend, "cpu");
/// }
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Absence {
    /// Its name in `FALX_DEVICE`.
    pub backend: &'static str,
    /// Why, and what to do about it.
    pub reason: String,
}

/// Lists this machine's devices, and says why any back end has none.
///
/// ```
/// assert!(falx::discover().devices.contains(&falx::Device::named("cpu")?));
/// # Ok::<(), falx::Error>(())
/// ```
pub fn discover() -> Discovery {
    let (mut devices, mut absent) = (Vec::new(), Vec::new());
    for (provider, list) in backends() {
        let listing = list();
        devices.extend_from_slice(&listing.devices);
        let reasons = match listing.devices.is_empty() {
            true => vec![listing.absences.join("; ")],
            false => listing.absences.clone(),
        };
        let backend = provider.name;
        absent.extend((reasons.into_iter()).map(|reason| Absence { backend, reason }));
    }
    Discovery { devices, absent }
}

fn unknown(id: &str) -> crate::Error {
    let mut valid = Vec::new();
    for Provider {
        name, has_driver, ..
    } in PROVIDERS
    {
        valid.push(name.to_string());
        valid.extend(has_driver.then(|| format!("{name}:N")));
    }
    valid.sort_unstable();
    error!(
        DeviceUnavailable,
        "`{id}` names no device; with the Cargo features that falx was built with, the valid values are {}",
        valid.join(", ")
    )
}

pub(super) fn named(id: &str) -> Result<Device> {
    let lowercase = id.to_ascii_lowercase();
    let (name, index) = match lowercase.split_once(':') {
        Some((name, index)) => (name, Some(index.parse::<usize>().map_err(|_| unknown(id))?)),
        None => (lowercase.as_str(), None),
    };
    let (_, list) = backends()
        .find(|(provider, _)| provider.name == name && (provider.has_driver || index.is_none()))
        .ok_or_else(|| unknown(id))?;
    let Listing {
        devices, absences, ..
    } = list();
    if devices.is_empty() {
        let also = match Kernel::any_compiled() {
            true => "",
            false => {
                ". This program also has no code for it: it was built with plain `cargo`, not `cargo falx`"
            }
        };
        let reasons = absences.join("; ");
        return Err(error!(
            DeviceUnavailable,
            "{name} cannot be used: {reasons}{also}"
        ));
    }
    let wanted = index.map(|index| format!("{name}:{index}"));
    let device =
        (devices.iter()).find(|device| wanted.as_deref().is_none_or(|id| id == device.id()));
    let device = device.ok_or_else(|| {
        let ids = Vec::from_iter(devices.iter().map(Device::id)).join(", ");
        error!(
            DeviceUnavailable,
            "there is no device {id}; this machine has {ids}"
        )
    })?;
    device.check_usable()?;
    Ok(device.clone())
}

/// The devices that a variable of the environment lists, if it is set. Each further `sim` is a new one.
fn listed_by(variable: &str) -> Option<Result<Vec<Device>>> {
    let list = env::var_os(variable).filter(|list| !list.is_empty())?;
    let mut devices: Vec<Device> = Vec::new();
    for id in list.to_string_lossy().split(',') {
        match named(id.trim()) {
            #[cfg(feature = "sim")]
            Ok(device) if device.id() == "sim" && devices.contains(&device) => {
                devices.push(crate::Simulator::new().build())
            }
            Ok(device) => devices.push(device),
            Err(error) => return Some(Err(error.reword(|m| format!("{variable}: {m}")))),
        }
    }
    Some(Ok(devices))
}

/// The first device that a variable of the environment names, if it is set.
pub(crate) fn named_by(variable: &str) -> Option<Result<Device>> {
    Some(listed_by(variable)?.map(|mut devices| devices.swap_remove(0)))
}

/// The devices of a queue that is not given any.
pub(super) fn default_devices() -> Result<Vec<Device>> {
    static LISTED: OnceLock<Vec<Device>> = OnceLock::new();
    match (LISTED.get(), listed_by("FALX_DEVICE").transpose()?) {
        // Every queue gets the same simulators.
        (Some(known), Some(listed))
            if known
                .iter()
                .map(Device::id)
                .eq(listed.iter().map(Device::id)) =>
        {
            Ok(known.clone())
        }
        (_, Some(listed)) => {
            LISTED.get_or_init(|| listed.clone());
            Ok(listed)
        }
        (_, None) => Ok(vec![default_device()?]),
    }
}

/// The device that `FALX_DEVICE` names, or else the best one that gives Rust's results.
pub(crate) fn default_device() -> Result<Device> {
    if let Some(device) = named_by("FALX_DEVICE") {
        return device;
    }
    // Makers count their compute units differently, so those are compared only within a back end.
    for (provider, list) in backends() {
        if !provider.has_driver || check_code(provider).is_err() {
            continue;
        }
        let listing = list();
        let gpus = (listing.devices.iter().rev())
            .filter(|device| device.kind() == DeviceKind::Gpu && !device.chip().is_withheld)
            .filter(|device| device.gives_rusts_results());
        let speed = |it: &&Device| (!it.chip().is_integrated, it.limits().compute_units);
        if let Some(best) = gpus.max_by_key(speed) {
            return Ok(best.clone());
        }
        if listing.is_broken {
            let (name, reasons) = (provider.name, listing.absences.join("; "));
            return Err(error!(
                DeviceUnavailable,
                "the driver for {name} is installed and does not work: {reasons}. To run without it, \
                 set FALX_DEVICE=cpu"
            ));
        }
    }
    named("cpu")
}

/// Says why this program has no code for a back end, if it has none.
pub(super) fn check_code(provider: &Provider) -> Result<(), String> {
    match provider.has_driver && !Kernel::any_compiled() {
        true => Err("it was built with plain `cargo`; build it with `cargo falx`".into()),
        false => Kernel::check_target(provider.name),
    }
}

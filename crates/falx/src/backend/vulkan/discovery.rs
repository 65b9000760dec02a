//! Loads Vulkan, and lists its devices without opening them.

use std::cmp::Reverse;
use std::env;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ash::{Entry, Instance, vk};

use super::Device;
use super::as_if::AsIf;
use super::description::Description;
use crate::backend::host::EXIT_HANGS_FORKS;
use crate::backend::{DeviceKind, Found, Survey};

const LOADER: &str = "FALX_VULKAN_LOADER";

/// The devices that falx can use, the best first, and why each other device cannot be used.
///
/// Many machines have drivers for GPUs that they lack, and those fail in all sorts of ways. So only a
/// wrong setting counts as broken, and stops a program that would otherwise run on `cpu`.
pub(super) fn find() -> Survey {
    let (usable, mut survey) = describe_all().unwrap_or_else(|survey| (Vec::new(), survey));
    for (index, mut description) in usable.into_iter().enumerate() {
        description.id = format!("vulkan:{index}");
        survey.devices.push(Found {
            info: description.info(),
            open: Box::new(move || Ok(Arc::new(Device::open(description.clone())?))),
        });
    }
    survey
}

/// The usable devices, and a survey that so far has only the others.
pub(super) fn describe_all() -> Result<(Vec<Description>, Survey), Survey> {
    let as_if = AsIf::from_environment().map_err(Survey::broken)?;
    let instance = start(load()?)?;
    // SAFETY: the instance is never destroyed.
    let handles = unsafe { instance.enumerate_physical_devices() };
    let handles = handles.and_then(|all| match all.is_empty() {
        true => Err(vk::Result::ERROR_INITIALIZATION_FAILED),
        false => Ok(all),
    });
    let handles = handles.map_err(|status| {
        Survey::absent(format!(
            "no Vulkan driver finds a device ({status:?}); install the GPU's driver, or in a \
             container, pass the GPU in"
        ))
    })?;
    let (mut usable, mut survey) = (Vec::new(), Survey::default());
    for handle in handles {
        match Description::of(instance, handle, &as_if) {
            Ok(description) => usable.push(description),
            Err(reason) => survey.absences.push(reason),
        }
    }
    EXIT_HANGS_FORKS.fetch_or(usable.iter().any(|it| it.has_nvidias_driver), Relaxed);
    // The loader's own order depends on which GPU drives the screen.
    usable.sort_by_key(|it| {
        let is_gpu = it.kind == DeviceKind::Gpu;
        (
            Reverse((is_gpu, !it.is_integrated)),
            it.name.clone(),
            it.uuid,
        )
    });
    Ok((usable, survey))
}

fn load() -> Result<Entry, Survey> {
    let Some(path) = env::var_os(LOADER).filter(|it| !it.is_empty()) else {
        // SAFETY: this is the system's loader, which is never unloaded once it has started.
        return unsafe { Entry::load() }.map_err(|error| {
            Survey::absent(format!(
                "no Vulkan loader is installed ({error}); for a Vulkan device, install one and the \
                 GPU's driver"
            ))
        });
    };
    // SAFETY: as above, for the one that the user names.
    unsafe { Entry::load_from(&path) }.map_err(|error| {
        let path = path.display();
        Survey::broken(format!(
            "{LOADER} names `{path}`, which is no Vulkan loader: {error}"
        ))
    })
}

fn start(entry: Entry) -> Result<&'static Instance, Survey> {
    let entry = Box::leak(Box::new(entry));
    // SAFETY: the loader stays loaded, and all that the structures point at outlives the calls.
    let instance = unsafe {
        let version = entry.try_enumerate_instance_version().ok().flatten();
        if version.is_none_or(|it| it < vk::API_VERSION_1_2) {
            return Err(Survey::absent(
                "the Vulkan loader is older than Vulkan 1.2; update it",
            ));
        }
        let application = vk::ApplicationInfo::default()
            .engine_name(c"falx")
            .api_version(vk::API_VERSION_1_2);
        let info = vk::InstanceCreateInfo::default().application_info(&application);
        entry.create_instance(&info, None)
    };
    match instance {
        Ok(instance) => Ok(Box::leak(Box::new(instance))),
        Err(vk::Result::ERROR_INCOMPATIBLE_DRIVER) => Err(Survey::absent(
            "the Vulkan loader finds no driver; install the GPU's Vulkan driver",
        )),
        Err(status) => Err(Survey::absent(format!(
            "the Vulkan loader fails to start, with {status:?}; check it with `vulkaninfo`"
        ))),
    }
}

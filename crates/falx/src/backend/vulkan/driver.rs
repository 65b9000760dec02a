//! A device's functions, and what it means when one fails.

use std::sync::atomic::Ordering::Relaxed;

use ash::{ext, vk};
use falx_image::spirv::Features;

use super::description::Description;
use crate::backend::host::FORK_DEPTH;
use crate::backend::loss::Loss;
use crate::backend::lost_to_fork;
use crate::error::error;
use crate::{Error, Result};

pub(super) struct Driver {
    pub description: Description,
    pub raw: ash::Device,
    pub loss: Loss,
    /// That of the one set, which holds the frame.
    pub set_layout: vk::DescriptorSetLayout,
    /// That of every pipeline.
    pub layout: vk::PipelineLayout,
}

/// Turns the status of a call of the driver's into an error.
fn describe(call: &str, status: vk::Result) -> Error {
    match status {
        vk::Result::ERROR_OUT_OF_HOST_MEMORY | vk::Result::ERROR_OUT_OF_DEVICE_MEMORY => {
            error!(OutOfMemory, "{call} failed with {status:?}")
        }
        _ => error!(Driver, "{call} failed with {status:?}"),
    }
}

/// Opens a device with the features that its images may use, and one queue of each of its families.
fn create(description: &Description) -> Result<ash::Device> {
    let has = |feature| description.features.contains(feature);
    let base = vk::PhysicalDeviceFeatures::default()
        .shader_int64(true)
        .shader_int16(true)
        .shader_float64(has(Features::FP64));
    let mut v11 = vk::PhysicalDeviceVulkan11Features::default().storage_buffer16_bit_access(true);
    let mut v12 = vk::PhysicalDeviceVulkan12Features::default()
        .buffer_device_address(true)
        .shader_int8(true)
        .storage_buffer8_bit_access(true)
        .vulkan_memory_model(true)
        .vulkan_memory_model_device_scope(true)
        .timeline_semaphore(true)
        .host_query_reset(true)
        .shader_buffer_int64_atomics(has(Features::ATOMIC64))
        .shader_shared_int64_atomics(has(Features::LOCAL_ATOMIC64));
    let mut sizes = vk::PhysicalDeviceSubgroupSizeControlFeatures::default()
        .subgroup_size_control(description.sub_groups.most > 0)
        .compute_full_subgroups(description.sub_groups.can_be_full);
    let mut layout = vk::PhysicalDeviceWorkgroupMemoryExplicitLayoutFeaturesKHR::default()
        .workgroup_memory_explicit_layout(true)
        .workgroup_memory_explicit_layout8_bit_access(true)
        .workgroup_memory_explicit_layout16_bit_access(true);
    let queues = Vec::from_iter(description.distinct_families().iter().map(|&family| {
        (vk::DeviceQueueCreateInfo::default())
            .queue_family_index(family)
            .queue_priorities(&[0.5])
    }));
    let extensions = Vec::from_iter(description.extensions.iter().map(|it| it.as_ptr()));
    let mut info = vk::DeviceCreateInfo::default()
        .queue_create_infos(&queues)
        .enabled_extension_names(&extensions)
        .enabled_features(&base)
        .push_next(&mut v11)
        .push_next(&mut v12)
        .push_next(&mut layout);
    if description.has(ext::subgroup_size_control::NAME) {
        info = info.push_next(&mut sizes);
    }
    let mut reconvergence = vk::PhysicalDeviceShaderMaximalReconvergenceFeaturesKHR::default()
        .shader_maximal_reconvergence(true);
    if description.reconverges {
        info = info.push_next(&mut reconvergence);
    }
    // SAFETY: the device has all that is asked for.
    unsafe { (description.instance).create_device(description.handle, &info, None) }.map_err(
        |status| {
            let id = &description.id;
            describe("vkCreateDevice", status).reword(|why| format!("{id} cannot be opened: {why}"))
        },
    )
}

impl Description {
    /// Its families, each once.
    pub fn distinct_families(&self) -> &[u32] {
        match &self.families[..] {
            [first, second] if first == second => &self.families[..1],
            all => all,
        }
    }

    /// Whether this process was forked from the one that loaded the driver.
    pub fn is_forked(&self) -> bool {
        self.process != FORK_DEPTH.load(Relaxed)
    }
}

impl Driver {
    pub fn open(description: Description) -> Result<Self> {
        if description.is_forked() {
            return Err(lost_to_fork());
        }
        let raw = create(&description)?;
        let bindings = [vk::DescriptorSetLayoutBinding::default()
            .descriptor_type(vk::DescriptorType::UNIFORM_BUFFER_DYNAMIC)
            .descriptor_count(1)
            .stage_flags(vk::ShaderStageFlags::COMPUTE)];
        let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
        // SAFETY: every device allows one such buffer.
        let set_layouts = [unsafe { raw.create_descriptor_set_layout(&info, None) }
            .map_err(|status| describe("vkCreateDescriptorSetLayout", status))?];
        let info = vk::PipelineLayoutCreateInfo::default().set_layouts(&set_layouts);
        // SAFETY: the set's layout is this device's.
        let layout = unsafe { raw.create_pipeline_layout(&info, None) }
            .map_err(|status| describe("vkCreatePipelineLayout", status))?;
        Ok(Self {
            loss: Loss::new(&description.id),
            description,
            raw,
            set_layout: set_layouts[0],
            layout,
        })
    }

    /// Passes if the device can be used.
    pub fn check(&self) -> Result<()> {
        match self.description.is_forked() {
            true => Err(lost_to_fork()),
            false => self.loss.check(),
        }
    }

    /// Turns the status of a call into an error, and notes if it says that the device is lost.
    pub fn failed(&self, call: &'static str) -> impl Fn(vk::Result) -> Error {
        move |status| match status {
            vk::Result::ERROR_DEVICE_LOST => self.loss.record(describe(call, status)),
            _ => describe(call, status),
        }
    }

    /// Has `destroy` give an object back, unless it is a parent process's.
    pub fn release(&self, destroy: impl FnOnce(&ash::Device)) {
        if !self.description.is_forked() {
            destroy(&self.raw);
        }
    }
}

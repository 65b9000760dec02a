//! Asks a driver for a device's properties and features.

use std::ffi::CStr;
use std::thread;

use ash::{Instance, amd, ext, khr, nv, vk};
use falx_image::spirv::Features;

use super::as_if::{AsIf, Pretence};

/// The compute units of a GPU whose driver does not tell. It is about what an integrated one has.
const ASSUMED_UNITS: usize = 16;
/// The widest sub-group that a shader can use.
const WIDEST: u32 = 64;

/// How a pipeline gets sub-groups of a known size.
#[derive(Clone, Copy, Default)]
pub(super) struct SubGroups {
    /// The most sub-groups in a block whose pipeline requires their size, or zero if none can.
    pub most: usize,
    /// Whether the size is the same with no requirement.
    pub is_fixed: bool,
    /// Whether a pipeline can require that all its sub-groups are full.
    pub can_be_full: bool,
}

/// The structures that the driver fills. One of an extension that the device lacks stays zero.
#[derive(Default)]
pub(super) struct Answers {
    pub base: vk::PhysicalDeviceProperties,
    pub v11: vk::PhysicalDeviceVulkan11Properties<'static>,
    pub v12: vk::PhysicalDeviceVulkan12Properties<'static>,
    sizes: vk::PhysicalDeviceSubgroupSizeControlProperties<'static>,
    pub buffers: vk::PhysicalDeviceMaintenance4Properties<'static>,
    pub pinning: vk::PhysicalDeviceExternalMemoryHostPropertiesEXT<'static>,
    nvidia: vk::PhysicalDeviceShaderSMBuiltinsPropertiesNV<'static>,
    amd: vk::PhysicalDeviceShaderCorePropertiesAMD<'static>,
    has: vk::PhysicalDeviceFeatures,
    has_v11: vk::PhysicalDeviceVulkan11Features<'static>,
    has_v12: vk::PhysicalDeviceVulkan12Features<'static>,
    has_sizes: vk::PhysicalDeviceSubgroupSizeControlFeatures<'static>,
    has_layout: vk::PhysicalDeviceWorkgroupMemoryExplicitLayoutFeaturesKHR<'static>,
    pub has_reconvergence: vk::PhysicalDeviceShaderMaximalReconvergenceFeaturesKHR<'static>,
}

impl Answers {
    /// Asks a device of Vulkan 1.2 or later, which has the extensions that `offers` accepts.
    pub fn ask(
        instance: &Instance,
        handle: vk::PhysicalDevice,
        offers: impl Fn(&CStr) -> bool,
    ) -> Self {
        let mut it = Self::default();
        let mut properties = (vk::PhysicalDeviceProperties2::default())
            .push_next(&mut it.v11)
            .push_next(&mut it.v12);
        let mut features = (vk::PhysicalDeviceFeatures2::default())
            .push_next(&mut it.has_v11)
            .push_next(&mut it.has_v12);
        if offers(ext::subgroup_size_control::NAME) {
            properties = properties.push_next(&mut it.sizes);
            features = features.push_next(&mut it.has_sizes);
        }
        if offers(khr::workgroup_memory_explicit_layout::NAME) {
            features = features.push_next(&mut it.has_layout);
        }
        if offers(khr::shader_maximal_reconvergence::NAME) {
            features = features.push_next(&mut it.has_reconvergence);
        }
        if offers(khr::maintenance4::NAME) {
            properties = properties.push_next(&mut it.buffers);
        }
        if offers(ext::external_memory_host::NAME) {
            properties = properties.push_next(&mut it.pinning);
        }
        if offers(nv::shader_sm_builtins::NAME) {
            properties = properties.push_next(&mut it.nvidia);
        }
        if offers(amd::shader_core_properties::NAME) {
            properties = properties.push_next(&mut it.amd);
        }
        // SAFETY: the device knows each structure of the chains.
        unsafe {
            instance.get_physical_device_properties2(handle, &mut properties);
            instance.get_physical_device_features2(handle, &mut features);
        }
        (it.base, it.has) = (properties.properties, features.features);
        it
    }

    /// What the device lacks of the things that falx needs.
    pub fn lacks(&self) -> Vec<&'static str> {
        type Operations = vk::SubgroupFeatureFlags;
        let (has, v11, v12) = (&self.has, &self.has_v11, &self.has_v12);
        let operations = Operations::BASIC | Operations::BALLOT | Operations::SHUFFLE;
        let has_operations = self.v11.subgroup_supported_operations.contains(operations);
        let layout = &self.has_layout;
        let has_layout = layout.workgroup_memory_explicit_layout
            & layout.workgroup_memory_explicit_layout8_bit_access
            & layout.workgroup_memory_explicit_layout16_bit_access;
        let needs = [
            (v12.buffer_device_address, "buffer device addresses"),
            (has.shader_int64, "64-bit integers"),
            (has.shader_int16, "16-bit integers"),
            (v12.shader_int8, "8-bit integers"),
            (v11.storage_buffer16_bit_access, "16-bit loads and stores"),
            (v12.storage_buffer8_bit_access, "8-bit loads and stores"),
            (
                v12.vulkan_memory_model & v12.vulkan_memory_model_device_scope,
                "Vulkan's memory model across the device",
            ),
            (v12.timeline_semaphore, "timeline semaphores"),
            (v12.host_query_reset, "queries that the host can reset"),
            (has_operations.into(), "ballots and shuffles"),
            (has_layout, "VK_KHR_workgroup_memory_explicit_layout"),
        ];
        let missing = needs.into_iter().filter(|it| it.0 == vk::FALSE);
        missing.map(|it| it.1).collect()
    }

    pub fn has_nvidias_driver(&self) -> bool {
        self.v12.driver_id == vk::DriverId::NVIDIA_PROPRIETARY
    }

    pub fn is_lavapipe(&self) -> bool {
        self.v12.driver_id == vk::DriverId::MESA_LLVMPIPE
    }

    pub fn features(&self, as_if: &AsIf) -> Features {
        let has = |flag: vk::Bool32, unless| flag != vk::FALSE && !as_if.has(unless);
        let atomics = |flag| has(flag, Pretence::NoAtomic64);
        Features::SHARED_BRANCHES
            | Features::DEEP_NESTING.when(!self.is_lavapipe())
            | Features::FP64.when(has(self.has.shader_float64, Pretence::NoFp64))
            | Features::ATOMIC64.when(atomics(self.has_v12.shader_buffer_int64_atomics))
            | Features::LOCAL_ATOMIC64.when(atomics(self.has_v12.shader_shared_int64_atomics))
    }

    pub fn compute_units(&self) -> usize {
        let amd = self.amd.shader_engine_count
            * self.amd.shader_arrays_per_engine_count
            * self.amd.compute_units_per_shader_array;
        match self.nvidia.shader_sm_count.max(amd) {
            _ if self.base.device_type == vk::PhysicalDeviceType::CPU => {
                thread::available_parallelism().map_or(1, usize::from)
            }
            0 => ASSUMED_UNITS,
            count => count as usize,
        }
    }

    /// How sub-groups get their size, and the sizes that they can have, the usual one first.
    pub fn sub_groups(&self, as_if: &AsIf) -> (SubGroups, Vec<usize>) {
        let (least, greatest) = (self.sizes.min_subgroup_size, self.sizes.max_subgroup_size);
        let stages = self.sizes.required_subgroup_size_stages;
        let can_require = self.has_sizes.subgroup_size_control != vk::FALSE
            && stages.contains(vk::ShaderStageFlags::COMPUTE);
        let rules = SubGroups {
            most: self.sizes.max_compute_workgroup_subgroups as usize * usize::from(can_require),
            is_fixed: least == greatest,
            can_be_full: self.has_sizes.compute_full_subgroups != vk::FALSE,
        };
        let is_known = (can_require || rules.is_fixed) && !as_if.has(Pretence::NoSubGroups);
        // falx's algorithms are tuned for 32, which is also what AMD's newer GPUs are built around.
        let sizes = [32, WIDEST, 16, 8, 4, 2].into_iter();
        let sizes = sizes.filter(|size| is_known && (least..=greatest).contains(size));
        (rules, sizes.chain([1]).map(|it| it as usize).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sub_group_size_is_offered_only_if_it_is_certain() {
        let sizes = |least, greatest, can_require: bool| {
            let mut answers = Answers::default();
            answers.sizes.min_subgroup_size = least;
            answers.sizes.max_subgroup_size = greatest;
            answers.sizes.required_subgroup_size_stages = vk::ShaderStageFlags::COMPUTE;
            answers.has_sizes.subgroup_size_control = can_require.into();
            answers.sub_groups(&AsIf::default()).1
        };
        assert_eq!(sizes(32, 64, true), [32, 64, 1]);
        assert_eq!(sizes(64, 64, false), [64, 1]);
        assert_eq!(sizes(8, 32, false), [1]);
        assert_eq!(sizes(128, 128, true), [1]);
        // The device lacks the extension.
        assert_eq!(sizes(0, 0, false), [1]);
    }
}

//! What falx makes of a driver's answers about a device.

use std::env;
use std::ffi::CStr;
use std::sync::atomic::Ordering::Relaxed;

use ash::{Instance, ext, khr, vk};
use falx_image::group::MAX_ITEMS;
use falx_image::spirv::Features;
use falx_image::vulkan::{Arithmetic, LOCAL_EXTRA};

use super::answers::{Answers, SubGroups};
use super::as_if::{AsIf, Pretence};
use super::heaps::{Heaps, Purpose};
use super::{arithmetic, sharing};
use crate::backend::host::FORK_DEPTH;
use crate::backend::{Aspect, Chip, DeviceKind, Info, Limits};

/// The smallest page of any host. Pinning rounds outwards, and must stay within the pages in use.
pub(super) const HOST_PAGE: usize = 4096;
/// Its number as a vendor.
const NVIDIA: u32 = 0x10de;

/// What the back end needs to know of a device.
#[derive(Clone)]
pub(super) struct Description {
    pub instance: &'static Instance,
    pub handle: vk::PhysicalDevice,
    /// The [`FORK_DEPTH`] of the process that loaded the driver.
    pub process: usize,
    /// Such as `vulkan:0`. It is empty until the devices have been sorted.
    pub id: String,
    pub name: String,
    pub kind: DeviceKind,
    pub is_integrated: bool,
    pub is_nvidias: bool,
    /// NVIDIA's own, and not Mesa's for the same GPUs.
    pub has_nvidias_driver: bool,
    pub is_lavapipe: bool,
    /// Whether its driver is known to end the process on some valid shaders, as Mesa's for Apple's GPUs does.
    pub may_crash: bool,
    /// Whether it promises to bring a sub-group together wherever the ways of a branch meet.
    pub reconverges: bool,
    pub uuid: [u8; 16],
    pub driver_uuid: [u8; 16],
    /// Names the device and the release of its driver.
    pub identity: String,
    pub limits: Limits,
    /// The features that its images may use.
    pub features: Features,
    /// What its properties say of its floats.
    pub arithmetic: Arithmetic,
    pub heaps: Heaps,
    pub largest_allocation: usize,
    /// The bytes of local memory that a shader may have.
    pub local_memory: usize,
    /// The most blocks of a grid along each axis, the fastest last.
    pub grid: [usize; 3],
    pub sub_groups: SubGroups,
    /// The family of the queue for kernels, and then that of the queue for copies if there is one.
    pub families: Vec<u32>,
    /// The nanoseconds of one tick of its timestamps, and how many of their bits count.
    pub clock: (f64, u32),
    /// Vulkan has no query for this, so every GPU is taken to have one.
    pub has_watchdog: bool,
    /// The extensions to enable.
    pub extensions: Vec<&'static CStr>,
    pub as_if: AsIf,
}

/// The first family that can run kernels, and one that can only copy if the device has it.
fn families(all: &[vk::QueueFamilyProperties]) -> [Option<u32>; 2] {
    type Can = vk::QueueFlags;
    let find = |suits: fn(Can) -> bool| {
        let mut all = all.iter();
        let index = all.position(|it| it.timestamp_valid_bits > 0 && suits(it.queue_flags));
        index.map(|it| it as u32)
    };
    [
        find(|can| can.contains(Can::COMPUTE)),
        find(|can| can & !(Can::SPARSE_BINDING | Can::PROTECTED) == Can::TRANSFER),
    ]
}

impl Description {
    /// Describes a device, or says why falx cannot use it.
    pub fn of(
        instance: &'static Instance,
        handle: vk::PhysicalDevice,
        as_if: &AsIf,
    ) -> Result<Self, String> {
        // SAFETY: the device is the instance's, and every device answers these.
        let (base, offered, queues, memory) = unsafe {
            (
                instance.get_physical_device_properties(handle),
                instance.enumerate_device_extension_properties(handle),
                instance.get_physical_device_queue_family_properties(handle),
                instance.get_physical_device_memory_properties(handle),
            )
        };
        let name = base.device_name_as_c_str().unwrap_or_default();
        let name = name.to_string_lossy().into_owned();
        if base.api_version < vk::API_VERSION_1_2 {
            let minor = vk::api_version_minor(base.api_version);
            return Err(format!(
                "`{name}` has Vulkan 1.{minor}, and falx needs 1.2; update its driver"
            ));
        }
        let offered = offered.map_err(|it| format!("`{name}` answers a query with {it:?}"))?;
        let offers =
            |name: &CStr| (offered.iter()).any(|it| it.extension_name_as_c_str() == Ok(name));
        let answers = Answers::ask(instance, handle, offers);
        let (mut lacks, [compute, copying]) = (answers.lacks(), families(&queues));
        lacks.extend(
            compute
                .is_none()
                .then_some("a queue for kernels, with timestamps"),
        );
        let (Some(compute), []) = (compute, &lacks[..]) else {
            return Err(format!("`{name}` lacks {}", lacks.join(", and ")));
        };

        let is_cpu = base.device_type == vk::PhysicalDeviceType::CPU;
        let is_integrated = base.device_type == vk::PhysicalDeviceType::INTEGRATED_GPU;
        let shares_memory = (is_cpu || is_integrated) && !as_if.has(Pretence::Discrete);
        let copying = match shares_memory {
            true => None,
            false => copying.or(as_if.has(Pretence::Discrete).then_some(compute)),
        };
        let families = Vec::from_iter([compute].into_iter().chain(copying));
        let clock_bits = families
            .iter()
            .map(|&it| queues[it as usize].timestamp_valid_bits);

        let can_pin = answers.pinning.min_imported_host_pointer_alignment <= HOST_PAGE as u64
            && !(shares_memory || as_if.has(Pretence::NoPinning));
        let reconverges = answers.has_reconvergence.shader_maximal_reconvergence != vk::FALSE;
        let extensions = [
            (khr::shader_maximal_reconvergence::NAME, reconverges),
            (ext::subgroup_size_control::NAME, true),
            (ext::memory_budget::NAME, true),
            (sharing::EXTENSION, true),
            (ext::external_memory_host::NAME, can_pin),
            (khr::workgroup_memory_explicit_layout::NAME, true),
        ];
        let extensions = extensions.into_iter().filter(|it| it.1 && offers(it.0));

        let (limits, (sub_groups, sizes)) = (&base.limits, answers.sub_groups(as_if));
        let threads = (limits.max_compute_work_group_invocations)
            .min(limits.max_compute_work_group_size[0]) as usize;
        let group_size = match sub_groups.is_fixed || sizes[0] == 1 {
            true => threads.min(MAX_ITEMS),
            false => threads.min(MAX_ITEMS).min(sub_groups.most * sizes[0]),
        };
        let local_memory = limits.max_compute_shared_memory_size as usize;
        let typical = Limits::new(answers.compute_units());
        let largest_buffer = match answers.buffers.max_buffer_size {
            0 => u64::MAX,
            size => size,
        };
        let [x, y, z] = limits.max_compute_work_group_count;
        Ok(Self {
            instance,
            handle,
            process: FORK_DEPTH.load(Relaxed),
            id: String::new(),
            kind: match is_cpu || base.device_type == vk::PhysicalDeviceType::OTHER {
                true => DeviceKind::Accelerator,
                false => DeviceKind::Gpu,
            },
            is_integrated,
            may_crash: answers.v12.driver_id == vk::DriverId::MESA_AGXV,
            is_lavapipe: answers.is_lavapipe(),
            is_nvidias: base.vendor_id == NVIDIA,
            has_nvidias_driver: answers.has_nvidias_driver(),
            reconverges,
            uuid: answers.v11.device_uuid,
            driver_uuid: answers.v11.driver_uuid,
            identity: format!(
                "{name} {} {:?}",
                base.driver_version, base.pipeline_cache_uuid
            ),
            name,
            limits: Limits {
                group_size,
                group_shape: typical.group_shape.map(|most| most.min(group_size)),
                // With narrow sub-groups, group algorithms can take all that a device has, but seldom do.
                local_memory: local_memory
                    - LOCAL_EXTRA
                    - Limits::reserved_local(sizes[0]).min(local_memory / 3),
                sub_group_sizes: sizes.leak(),
                ..typical
            },
            features: answers.features(as_if),
            arithmetic: arithmetic::declared(&answers.v12, as_if),
            heaps: Heaps::new(memory, shares_memory),
            largest_allocation: match as_if.has(Pretence::SmallAllocations) {
                true => 64 << 20,
                false => (answers.v11.max_memory_allocation_size).min(largest_buffer) as usize,
            },
            local_memory,
            grid: [z, y, x].map(|it| it as usize),
            sub_groups,
            clock: (
                limits.timestamp_period.into(),
                clock_bits.fold(64, u32::min),
            ),
            families,
            has_watchdog: !(is_cpu || as_if.has(Pretence::NoWatchdog))
                || as_if.has(Pretence::Watchdog),
            extensions: extensions.map(|it| it.0).collect(),
            as_if: as_if.clone(),
        })
    }

    pub fn has(&self, extension: &CStr) -> bool {
        self.extensions.contains(&extension)
    }

    /// The bytes of its own memory.
    pub fn memory(&self) -> usize {
        let chosen = self.heaps.choose(Purpose::Device, u32::MAX);
        chosen.map_or(0, |it| it.heap_size)
    }

    pub fn info(&self) -> Info {
        let mut aspects = Vec::from(Aspect::ALL);
        aspects.retain(|aspect| match aspect {
            Aspect::Fp64 => self.features.contains(Features::FP64),
            Aspect::Atomic64 => self.features.contains(Features::ATOMIC64),
            _ => true,
        });
        Info {
            id: self.id.clone(),
            name: self.name.clone(),
            kind: self.kind,
            memory: self.memory(),
            limits: self.limits,
            aspects,
            // Software makes up for what the hardware gets wrong.
            has_exact_floats: true,
            chip: Chip {
                uuid: (self.kind == DeviceKind::Gpu).then_some(self.uuid),
                is_integrated: self.is_integrated,
                // That variable is how people and clusters hand out NVIDIA's GPUs, and Vulkan ignores it.
                is_withheld: self.is_nvidias && env::var_os("CUDA_VISIBLE_DEVICES").is_some()
                    || self.may_crash,
                // The same hardware runs groups for CUDA, whose own libraries rely on this.
                may_starve_groups: !self.is_nvidias,
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_get_a_queue_that_does_nothing_else() {
        let family = |flags: u32, bits: u32| vk::QueueFamilyProperties {
            queue_flags: vk::QueueFlags::from_raw(flags),
            timestamp_valid_bits: bits,
            ..Default::default()
        };
        let (everything, compute, video, copy) = (0xf, 0xe, 0x2c, 0xc);
        let all = [everything, compute, video, copy].map(|flags| family(flags, 64));
        assert_eq!(families(&all), [Some(0), Some(3)]);
        assert_eq!(families(&[all[0], family(copy, 0)]), [Some(0), None]);
        assert_eq!(families(&all[2..3]), [None, None]);
    }
}

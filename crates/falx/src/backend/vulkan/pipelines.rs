//! Chooses each kernel's image for a device, and has the driver make pipelines of it.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use ash::vk;
use falx_image::descriptor::FloatMode;
use falx_image::spirv::{Features, Form};
use falx_image::vulkan::{self, ENTRY, LOCAL_EXTRA, Setting};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::description::Description;
use super::driver::Driver;
use super::heaps::Purpose;
use super::{Device, arithmetic, launch, shapes, staging};
use crate::backend::cache::Cached;
use crate::backend::variants::{Fixed, Variants};
use crate::backend::{Block, Code, Groups, Kernel, Memory, Occasion, Route, Sizes, Transfer};
use crate::error::error;
use crate::{ErrorKind, Result};

/// A module of more bytes than this probably needs many registers, and gets smaller blocks.
const LARGE_MODULE: usize = 64 << 10;

/// The features for which a kernel may have no other form, each as an error names it.
const LACKS: [(Features, &str); 4] = [
    (Features::FP64, "fp64: it has values of the type `f64`"),
    (Features::ATOMIC64, "64-bit atomics"),
    (Features::LOCAL_ATOMIC64, "64-bit atomics in local memory"),
    (
        Features::DEEP_NESTING,
        "support for branches that nest this deep",
    ),
];

/// What has been loaded, by the address of the kernel's form. Nothing is unloaded.
#[derive(Default)]
pub(super) struct Pipelines {
    constants: Mutex<FxHashMap<usize, Memory>>,
    setups: Mutex<FxHashMap<(usize, Setup), Slot>>,
}

/// It is locked while one of its pipelines is being made.
type Slot = Arc<Mutex<Variants<Code>>>;

/// What tells the pipelines of one form apart, besides the inputs that they fix.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Setup {
    pub block: [usize; 3],
    pub local_bytes: usize,
    pub sub_group_size: usize,
    pub may_flush: bool,
}

/// What the handle of a [`Code`] points at.
pub(super) struct Loaded {
    pub pipeline: vk::Pipeline,
    pub block: [usize; 3],
    pub constants: usize,
    /// Whether its last small launch was seen to be over quickly.
    pub is_quick: AtomicBool,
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
    let form = choose(device, kernel, occasion)?;
    let setup = setup(device, kernel, form, sizes, occasion)?;
    let key = (ptr::from_ref(form).addr(), setup);
    let slot = Arc::clone(device.pipelines.setups.lock().entry(key).or_default());
    let (image, mut values) = (&form.images[0], Fixed::new());
    if let Occasion::Launch(inputs) = occasion {
        values.extend(image.holes.iter().map(|&it| (it, inputs.get(it))));
    }
    // A compilation takes long enough that two threads should not both do it.
    slot.lock().choose(&values, Instant::now, |fixed| {
        load(device, kernel, form, setup, fixed)
    })
}

/// In seconds. NVIDIA's driver and AMD's both take about as long as this says, for modules of 100 KB to 1 MB.
pub(super) fn time_to_compile(device: &Device, kernel: &'static Kernel) -> f64 {
    const BYTES_IN_A_SECOND: f64 = 80e3;
    let form = choose(device, kernel, Occasion::Ahead { is_guarded: true });
    form.map_or(0.0, |it| {
        (it.images[0].module.len() as f64 / BYTES_IN_A_SECOND).powf(1.5)
    })
}

fn load(
    device: &Device,
    kernel: &Kernel,
    form: &'static Form,
    setup: Setup,
    fixed: &Fixed,
) -> Result<Code> {
    let image = &form.images[0];
    let is_fast = kernel.descriptor.float_mode == FloatMode::Fast;
    let arithmetic = arithmetic::for_image(device, image, setup.may_flush, is_fast)?;
    let has_doubles = image.features.contains(Features::FP64);
    let divides_exactly =
        arithmetic.single.divides_exactly && (arithmetic.double.divides_exactly || !has_doubles);
    let description = device.description();
    let words = vulkan::fit(
        image,
        arithmetic,
        description.features,
        description.reconverges,
    );
    let holes = image.holes.iter().flat_map(|&input| {
        let value = fixed.iter().find(|it| it.0 == input).map(|it| it.1);
        value.map_or([0; 3], |it| [1, it as u32, (it >> 32) as u32])
    });
    let loaded = Loaded {
        constants: upload(device, form)?,
        pipeline: compile(
            device.driver,
            &words,
            setup,
            &Vec::from_iter(setup.settings(description, divides_exactly).chain(holes)),
        )?,
        block: setup.block,
        is_quick: false.into(),
    };
    Ok(Code {
        handle: ptr::from_ref(Box::leak(Box::new(loaded))) as usize,
        needs: form.needs,
    })
}

fn choose(
    device: &Device,
    kernel: &'static Kernel,
    occasion: Occasion<'_>,
) -> Result<&'static Form> {
    let (id, mut features) = (&device.description().id, device.description().features);
    let choose = |features| {
        kernel.choose(("vulkan", id), occasion, |it| {
            Some(it.spirv()?.choose(features)?.0)
        })
    };
    choose(features)?.ok_or_else(|| {
        // Features are granted in turn, so the one that makes the difference is really needed.
        let lack = LACKS.iter().find(|&&(feature, _)| {
            features = features | feature;
            matches!(choose(features), Ok(Some(_)))
        });
        error!(
            KernelNotSupported,
            "`{}` cannot run on {id}, which lacks {}. It can still run on cpu",
            kernel.name(),
            lack.map_or("a feature that it needs", |(_, words)| words)
        )
    })
}

/// The pipeline that a launch needs, unless it has sizes that the device cannot have.
fn setup(
    device: &Device,
    kernel: &Kernel,
    form: &Form,
    sizes: &Sizes,
    occasion: Occasion<'_>,
) -> Result<Setup> {
    let (description, descriptor) = (device.description(), kernel.descriptor);
    let (id, limits) = (&description.id, &description.limits);
    // Ahead of a launch, any groups will show whether the driver can compile the kernel.
    let groups = sizes.groups.or(descriptor.is_grouped.then(|| Groups {
        size: [1, 1, if descriptor.dimensions == 0 { 1 } else { 64 }],
        sub_group_size: limits.sub_group_sizes[0],
        local_bytes: limits.local_memory,
    }));
    let most_threads =
        launch::most_threads(device, form.needs, sizes, groups.map_or(1, |it| it.items()))?;
    let may_flush = sizes.may_flush || descriptor.float_mode == FloatMode::Fast;
    let Some(groups) = groups else {
        let is_large = form.images[0].module.len() > LARGE_MODULE;
        let threads = if is_large || limits.group_size < 256 {
            128
        } else {
            256
        };
        let range = match occasion {
            Occasion::Launch(inputs) => Some(inputs.range),
            Occasion::Bundled(_) | Occasion::Ahead { .. } => None,
        };
        return Ok(Setup {
            block: match threads <= most_threads {
                true => shapes::choose(descriptor.dimensions, threads, range),
                false => [1; 3],
            },
            may_flush,
            ..Setup::SINGLE
        });
    };
    let (items, size, rules) = (
        groups.items(),
        groups.sub_group_size,
        description.sub_groups,
    );
    if size > 1 && !rules.is_fixed && items > rules.most * size {
        return Err(error!(
            LimitExceeded,
            "its groups have {items} work-items, and with sub-groups of {size}, {id} allows {}",
            rules.most * size
        ));
    }
    let (local, most) = (groups.local_bytes, description.local_memory - LOCAL_EXTRA);
    if local.next_multiple_of(16) > most {
        return Err(error!(
            LimitExceeded,
            "with its group algorithms it takes {local} bytes of local memory, and {id} has {most}; \
             use smaller groups"
        ));
    }
    Ok(Setup {
        block: groups.size,
        local_bytes: local.next_multiple_of(16),
        sub_group_size: size,
        may_flush,
    })
}

impl Setup {
    /// Blocks of one thread.
    pub const SINGLE: Self = Self {
        block: [1; 3],
        local_bytes: 0,
        sub_group_size: 1,
        may_flush: false,
    };

    /// The values of the settings, in the order of their ids.
    fn settings(
        &self,
        description: &Description,
        divides_exactly: bool,
    ) -> impl Iterator<Item = u32> {
        let [z, y, x] = self.block;
        let mut all: [_; Setting::End as usize] = [
            (Setting::Threads, x * y * z),
            (Setting::ShapeX, x),
            (Setting::ShapeY, y),
            (Setting::ShapeZ, z),
            (Setting::LocalBytes, self.local_bytes + LOCAL_EXTRA),
            (Setting::SubGroupSize, self.sub_group_size),
            (Setting::HidesUniformity, description.is_lavapipe.into()),
            (
                Setting::Disguises,
                255 * usize::from(description.has_nvidias_driver),
            ),
            (Setting::DividesExactly, divides_exactly.into()),
            (
                Setting::HasFineEstimates,
                description.has_nvidias_driver.into(),
            ),
            (
                Setting::Padding,
                256 * usize::from(description.has_nvidias_driver),
            ),
        ];
        all.sort_by_key(|it| it.0 as u32);
        all.into_iter().map(|it| it.1 as u32)
    }
}

/// The address of a form's constants on the device.
fn upload(device: &Device, form: &'static Form) -> Result<usize> {
    let (key, constants) = (ptr::from_ref(form).addr(), &form.constants);
    if let Some(memory) = device.pipelines.constants.lock().get(&key) {
        return Ok(memory.address());
    }
    let memory =
        (device.pool).allocate(constants.bytes.len(), constants.alignment, Purpose::Device)?;
    let bytes = constants.relocated(memory.address());
    if !bytes.is_empty() {
        let [from, to] =
            [bytes.as_ptr() as usize, memory.address()].map(|it| Block::linear(it, bytes.len()));
        // SAFETY: both have this size, and nothing else knows of either.
        unsafe { staging::copy(device, &Transfer::new(from, to).along(Route::Up)) }?;
    }
    let mut all = device.pipelines.constants.lock();
    Ok(all.entry(key).or_insert(memory).address())
}

/// Has the driver make a pipeline, with the help of what it kept on disk the last time. `values` are
/// the module's specialization constants.
pub(super) fn compile(
    driver: &Driver,
    words: &[u32],
    setup: Setup,
    values: &[u32],
) -> Result<vk::Pipeline> {
    let (raw, description) = (&driver.raw, &driver.description);
    let key = [
        description.identity.as_bytes(),
        bytemuck::cast_slice(values),
        bytemuck::cast_slice(words),
    ];
    let cached = Cached::of("vulkan", &key);
    let kept = cached.as_ref().and_then(Cached::read);
    let open = |data| {
        let info = vk::PipelineCacheCreateInfo::default().initial_data(data);
        // SAFETY: the data is empty, or this very driver made it.
        unsafe { raw.create_pipeline_cache(&info, None) }
    };
    let cache = open(kept.as_deref().unwrap_or_default()).or_else(|_| open(&[]));
    let cache = cache.map_err(driver.failed("vkCreatePipelineCache"))?;
    let pipeline = create(driver, words, setup, values, cache);
    // SAFETY: the cache is this function's own.
    unsafe {
        if let (Ok(_), None, Some(cached)) = (&pipeline, &kept, &cached)
            && let Ok(data) = raw.get_pipeline_cache_data(cache)
        {
            // Without it, the next process is only slower.
            _ = cached.write(&data);
        }
        raw.destroy_pipeline_cache(cache, None);
    }
    pipeline.map_err(|error| match error.kind() {
        ErrorKind::Driver if driver.check().is_err() => error,
        _ => {
            error.reword(|why| format!("the driver of {} cannot compile it: {why}", description.id))
        }
    })
}

fn create(
    driver: &Driver,
    words: &[u32],
    setup: Setup,
    values: &[u32],
    cache: vk::PipelineCache,
) -> Result<vk::Pipeline> {
    let (raw, rules) = (&driver.raw, driver.description.sub_groups);
    let entries = Vec::from_iter(
        (0..values.len() as u32).map(|id| vk::SpecializationMapEntry {
            constant_id: id,
            offset: id * size_of::<u32>() as u32,
            size: size_of::<u32>(),
        }),
    );
    let constants = vk::SpecializationInfo::default()
        .map_entries(&entries)
        .data(bytemuck::cast_slice(values));
    let info = vk::ShaderModuleCreateInfo::default().code(words);
    // SAFETY: the module is valid, and needs only features that the device was opened with.
    let module = unsafe { raw.create_shader_module(&info, None) }
        .map_err(driver.failed("vkCreateShaderModule"))?;
    let mut stage = vk::PipelineShaderStageCreateInfo::default()
        .stage(vk::ShaderStageFlags::COMPUTE)
        .module(module)
        .name(ENTRY)
        .specialization_info(&constants);
    let (threads, size) = (setup.block.iter().product::<usize>(), setup.sub_group_size);
    let mut required = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default()
        .required_subgroup_size(size as u32);
    // A block with more sub-groups than can be required comes here only if their size is fixed.
    if size > 1 && threads <= rules.most * size {
        stage = stage.push_next(&mut required);
    }
    if size > 1 && rules.can_be_full && threads.is_multiple_of(size) {
        stage = stage.flags(vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS);
    }
    let info = vk::ComputePipelineCreateInfo::default()
        .stage(stage)
        .layout(driver.layout);
    // SAFETY: the setup is within the device's limits, and a pipeline does not need its module to live on.
    let pipelines = unsafe {
        let pipelines = raw.create_compute_pipelines(cache, &[info], None);
        raw.destroy_shader_module(module, None);
        pipelines
    };
    let failed = driver.failed("vkCreateComputePipelines");
    pipelines
        .map(|it| it[0])
        .map_err(|(_, status)| failed(status))
}

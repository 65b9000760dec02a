//! Has the driver build each kernel's SPIR-V when it is first launched.

use std::ptr;
use std::sync::Arc;

use falx_image::catalog::{Needs, Spirv};
use falx_image::launch::SPIRV_ENTRY;
use opencl3::context::Context;
use opencl3::kernel::Kernel as Entry;
use opencl3::program::Program;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::cache::Cached;
use super::discovery::Description;
use super::{Device, failed};
use crate::Result;
use crate::backend::{Code, Kernel, Memory};
use crate::error::error;

/// By the kernel's address. Programs are never unloaded.
#[derive(Default)]
pub(super) struct Programs(Mutex<FxHashMap<usize, Arc<Mutex<Option<Code>>>>>);

/// What the handle of a [`Code`] points at.
pub(super) struct Loaded {
    /// Its arguments are set and it is enqueued under this lock.
    pub entry: Mutex<Entry>,
    pub constants: Memory,
    pub needs: Needs,
    /// The most work-items in one of its groups.
    pub group_size: usize,
}

impl Loaded {
    /// # Safety
    /// [`prepare`] made `code`.
    pub unsafe fn of(code: Code) -> &'static Self {
        // SAFETY: `load` leaked one at this address.
        unsafe { &*(code.handle as *const Self) }
    }
}

pub(super) fn prepare(device: &Device, kernel: &'static Kernel) -> Result<Code> {
    let key = ptr::from_ref(kernel).addr();
    let slot = Arc::clone(device.programs.0.lock().entry(key).or_default());
    // A build takes long enough that two threads should not both do it.
    let mut slot = slot.lock();
    match *slot {
        Some(code) => Ok(code),
        None => Ok(*slot.insert(load(device, kernel)?)),
    }
}

fn load(device: &Device, kernel: &Kernel) -> Result<Code> {
    let (id, handle) = (&device.description.id, device.description.handle);
    let image = kernel.image(id, |images| &images.spirv)?;
    let image = match image.fp64 && !device.description.has_fp64 {
        false => image,
        true => image.twin.as_deref().ok_or_else(|| error!(KernelNotSupported, "it or a math function that it calls computes with `f64`, which {id} does not have; it can still run on cpu"))?,
    };
    let image = (image.one_barrier.as_deref())
        .filter(|_| device.description.needs_one_barrier)
        .unwrap_or(image);
    let entry = Entry::create(
        &build(&device.description, device.context, &image.module)?,
        SPIRV_ENTRY,
    )
    .map_err(failed("clCreateKernel"))?;
    let loaded = Loaded {
        group_size: entry
            .get_work_group_size(handle.id())
            .map_err(failed("clGetKernelWorkGroupInfo"))?,
        entry: Mutex::new(entry),
        needs: image.needs,
        constants: upload_constants(device, image)?,
    };
    Ok(Code {
        handle: ptr::from_ref(Box::leak(Box::new(loaded))) as usize,
        needs: image.needs,
    })
}

fn build(description: &Description, context: &Context, module: &[u8]) -> Result<Program> {
    let handles = [description.handle.id()];
    let options = match description.can_round_correctly {
        true => "-cl-fp32-correctly-rounded-divide-sqrt",
        false => "",
    };
    let cached = Cached::of(&[description.identity.as_bytes(), options.as_bytes(), module]);
    let restore = |binary: Vec<u8>| {
        // SAFETY: the device is the context's, and its driver made these very bytes.
        unsafe { Program::create_from_binary(context, &handles, &[&binary]) }.ok()
    };
    if let Some(mut program) = cached.as_ref().and_then(Cached::read).and_then(restore)
        && program.build(&handles, options).is_ok()
    {
        return Ok(program);
    }

    let rejected = |status, log: String| {
        error!(
            Driver,
            "the driver of {} rejected its SPIR-V with {status}\n{}",
            description.id,
            log.trim()
        )
    };
    let mut program = Program::create_from_il(context, module)
        .map_err(|status| rejected(status, String::new()))?;
    (program.build(&handles, options)).map_err(|status| {
        rejected(
            status,
            program.get_build_log(handles[0]).unwrap_or_default(),
        )
    })?;
    if let Some(cached) = cached
        && let Ok([binary]) = program.get_binaries().as_deref()
    {
        // Without it, the next process is only slower.
        _ = cached.write(binary);
    }
    Ok(program)
}

fn upload_constants(device: &Device, Spirv { constants, .. }: &Spirv) -> Result<Memory> {
    let memory = device
        .pool
        .bytes(constants.bytes.len(), constants.alignment)?;
    let bytes = constants.relocated(memory.address());
    if !bytes.is_empty() {
        // SAFETY: both have this size, and outlive the wait.
        device.complete(|chain| unsafe {
            chain.copy(memory.address(), bytes.as_ptr() as usize, bytes.len())
        })?;
    }
    Ok(memory)
}

#[cfg(test)]
mod tests {
    use std::io::{Write, stderr};

    use super::*;
    use crate::ErrorKind;
    use crate::backend::opencl::discovery::survey;

    /// A module whose kernel calls the imported function `missing`, or else does nothing.
    fn module(calls: bool) -> Vec<u8> {
        let [missing_1, missing_2, k] = [*b"miss", *b"ing\0", *b"k\0\0\0"].map(u32::from_le_bytes);
        let instructions: [(bool, u32, &[u32]); 15] = [
            (true, 17, &[4]),                               // Capability Addresses
            (true, 17, &[5]),                               // Capability Linkage
            (true, 17, &[6]),                               // Capability Kernel
            (true, 14, &[2, 2]),                            // MemoryModel Physical64 OpenCL
            (true, 15, &[6, 4, k]),                         // EntryPoint Kernel %4 "k"
            (calls, 71, &[3, 41, missing_1, missing_2, 1]), // Decorate %3 Import "missing"
            (true, 19, &[1]),                               // %1 = TypeVoid
            (true, 33, &[2, 1]),                            // %2 = TypeFunction %1
            (calls, 54, &[1, 3, 0, 2]),                     // %3 = Function
            (calls, 56, &[]),                               // FunctionEnd
            (true, 54, &[1, 4, 0, 2]),                      // %4 = Function
            (true, 248, &[5]),                              // %5 = Label
            (calls, 57, &[1, 6, 3]),                        // %6 = FunctionCall %3
            (true, 253, &[]),                               // Return
            (true, 56, &[]),                                // FunctionEnd
        ];
        let mut words = vec![0x0723_0203, 0x0001_0200, 0, 7, 0];
        for (_, opcode, operands) in instructions.into_iter().filter(|it| it.0) {
            words.push((operands.len() as u32 + 1) << 16 | opcode);
            words.extend(operands);
        }
        words.into_iter().flat_map(u32::to_le_bytes).collect()
    }

    #[test]
    fn a_rejected_module_gives_its_build_log_and_harms_no_other() {
        let (devices, reasons) = survey();
        if devices.is_empty() {
            let reasons = reasons.join("; ");
            writeln!(
                stderr(),
                "skipped the test of OpenCL's build log: {reasons}"
            )
            .unwrap();
        }
        for (_, description) in devices {
            let context = Context::from_device(&description.handle).unwrap();
            let error = build(&description, &context, &module(true)).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Driver);
            assert!(error.to_string().contains("missing"), "{error}");
            Entry::create(&build(&description, &context, &module(false)).unwrap(), "k").unwrap();
        }
    }
}

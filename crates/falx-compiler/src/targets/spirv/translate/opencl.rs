//! The entry point of a kernel for OpenCL.

use std::mem::offset_of;

use falx_image::group::LOCAL_ALIGN;
use falx_image::launch::{Launch, SPIRV_ENTRY};
use falx_image::spirv::Features;
use llvm_sys::LLVMIntPredicate::LLVMIntUGE;
use rspirv::spirv::BuiltIn;
use rspirv::spirv::StorageClass::{CrossWorkgroup, Workgroup};

use super::{Body, Program};
use crate::llvm::Result;
use crate::targets::spirv::writer::{Access, Function, Scalar, WORD};

impl Program<'_, '_> {
    /// Writes the kernel, whose parameters [`SPIRV_ENTRY`] describes.
    pub(super) fn opencl_entry(&self, is_grouped: bool) -> Result<Function> {
        let w = &self.writer;
        let kernel = w.declare(SPIRV_ENTRY, Vec::new());
        let mut classes = [[Some(CrossWorkgroup); 4].as_slice(), &[None]].concat();
        classes.extend(is_grouped.then_some(Some(Workgroup)));
        let [launch, arguments, constants, stacks, stride, ref local @ ..] =
            w.define_kernel(&kernel, &classes)[..]
        else {
            unreachable!("there are five parameters or more");
        };
        if !is_grouped {
            self.leave_if_outside(launch);
        }
        // The barriers have the start of the local memory, and the rest is aligned.
        let align = LOCAL_ALIGN as u64;
        let local = local.first().map(|&start| {
            w.mask_address(
                w.offset(start, 2 * align - 1),
                w.constant(WORD, align.wrapping_neg()),
            )
        });
        let body = Body::new(
            self,
            kernel.clone(),
            constants,
            self.own_stack(stacks, stride),
        );
        self.run_kernel(body, [launch, arguments], local)
            .map(|()| kernel)
    }

    /// Returns from a work-item that only fills up the last work-group along an axis, unless the
    /// device can make that work-group smaller instead.
    ///
    /// A single task has the test too, or else PoCL 7.1 would put barriers in its loops, and then run
    /// it twice.
    fn leave_if_outside(&self, launch: Scalar) {
        if self.shared.allowed.contains(Features::PARTIAL_GROUPS) {
            return self.writer.rely_on(Features::PARTIAL_GROUPS);
        }
        let (w, launch) = (&self.writer, Access::new(launch, 8));
        for (dimension, axis) in [2, 1, 0].into_iter().enumerate() {
            let [origin, len] = [offset_of!(Launch, origin), offset_of!(Launch, range)]
                .map(|field| w.load(WORD, w.further(launch, (field + 8 * dimension) as u64)));
            let id = w.add(origin, w.grid(BuiltIn::GlobalInvocationId, axis));
            w.leave_if(w.compare(LLVMIntUGE, id, len), || w.return_with(&[]));
        }
    }
}

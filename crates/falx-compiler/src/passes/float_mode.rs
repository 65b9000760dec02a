//! Loosening floating-point arithmetic for a kernel that asks.

use falx_image::descriptor::FloatMode;
use llvm_sys::{
    LLVMFastMathAllowContract, LLVMFastMathAllowReassoc, LLVMFastMathAllowReciprocal,
    LLVMFastMathApproxFunc, LLVMFastMathNoSignedZeros,
};

use crate::llvm::Module;

pub fn apply(module: &Module<'_>, mode: FloatMode) {
    let flags = match mode {
        FloatMode::Strict => return,
        FloatMode::Contract => LLVMFastMathAllowContract,
        // Never `nnan` or `ninf`: they make a NaN or an infinity undefined behaviour.
        FloatMode::Fast => {
            LLVMFastMathAllowContract
                | LLVMFastMathAllowReassoc
                | LLVMFastMathAllowReciprocal
                | LLVMFastMathApproxFunc
                | LLVMFastMathNoSignedZeros
        }
    };
    for instruction in module.instructions() {
        instruction.add_fast_math(flags);
    }
}

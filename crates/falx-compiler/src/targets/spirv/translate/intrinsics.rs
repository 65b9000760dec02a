//! LLVM's arithmetic intrinsics.

use llvm_sys::LLVMFastMathApproxFunc;
use llvm_sys::LLVMIntPredicate::{LLVMIntSGT, LLVMIntSLT, LLVMIntUGT, LLVMIntULT};
use rspirv::spirv::Op;

use super::{Body, unsupported};
use crate::llvm::{Result, Value};
use crate::targets::spirv::writer::{Kind, Library, Scalar, Writer};

/// Those that OpenCL has, with the same results.
const EXACT: [(&str, Library); 14] = [
    ("ceil", Library::ceil),
    ("copysign", Library::copysign),
    ("fabs", Library::fabs),
    ("floor", Library::floor),
    ("fma", Library::fma),
    ("fmuladd", Library::fma),
    ("maxnum", Library::fmax),
    ("minnum", Library::fmin),
    ("nearbyint", Library::rint),
    ("rint", Library::rint),
    ("round", Library::round),
    ("roundeven", Library::rint),
    ("sqrt", Library::sqrt),
    ("trunc", Library::trunc),
];

impl<'c> Body<'_, 'c> {
    /// `name` is without its `llvm.`.
    pub fn intrinsic(&self, name: &str, call: Value<'c>) -> Result<Vec<Scalar>> {
        let (w, words) = (self.w, Vec::from_iter(name.split('.')));
        let unknown = || unsupported(&format!("`llvm.{name}`"));
        match words[..] {
            [operation, "with", "overflow", ..] => {
                let pairs = self
                    .value(call.operand(0))?
                    .into_iter()
                    .zip(self.value(call.operand(1))?);
                let (results, flags): (Vec<_>, Vec<_>) =
                    pairs.map(|(a, b)| overflowing(w, operation, a, b)).unzip();
                Ok([results, flags].concat())
            }
            ["vector", "reduce", operation, ..] => {
                let lanes = self.all(call.arguments())?;
                let total = lanes[1..]
                    .iter()
                    .try_fold(lanes[0], |total, &lane| combine(w, operation, total, lane));
                Ok(vec![total.ok_or_else(unknown)?])
            }
            ["sqrt", "f32"] if w.is_shader() && call.has_fast_math(LLVMFastMathApproxFunc) => {
                Ok(vec![w.rough_root(self.scalar(call.operand(0))?)])
            }
            _ => self.each_lane(call.ty(), call.arguments(), |kind, operands| {
                scalar(w, &words, kind, operands).ok_or_else(unknown)
            }),
        }
    }
}

fn scalar(w: &Writer, name: &[&str], kind: Kind, operands: &[Scalar]) -> Option<Scalar> {
    Some(match (name, operands) {
        (["abs", ..], &[x, _]) => w.negate_if(w.is_negative(x), x),
        (["ctpop", ..], &[x]) => w.count_ones(x),
        (["ctlz", ..], &[x, _]) => w.leading_zeros(x),
        (["cttz", ..], &[x, _]) => w.trailing_zeros(x),
        (["bswap", ..], &[x]) => w.swap_bytes(x),
        (["bitreverse", ..], &[x]) => w.reverse_bits(x),
        ([way @ ("fshl" | "fshr"), ..], &[high, low, by]) => {
            w.funnel(*way == "fshl", high, low, by)
        }
        ([operation @ ("uadd" | "usub" | "sadd" | "ssub"), "sat", ..], &[a, b]) => {
            let (plain, overflowed) = overflowing(w, operation, a, b);
            let lowest = w.sign_bit(kind.bits());
            let limit = match *operation {
                "uadd" => w.ones(kind.bits()),
                "usub" => w.constant(kind, 0),
                _ => w.select(w.is_negative(a), lowest, w.not(lowest)),
            };
            w.select(overflowed, w.disguise(limit), plain)
        }
        ([sign @ ("scmp" | "ucmp"), ..], &[a, b]) => {
            let less = if *sign == "scmp" {
                LLVMIntSLT
            } else {
                LLVMIntULT
            };
            let is_less = |a, b| w.resize(w.compare(less, a, b), kind.bits(), false);
            w.sub(w.disguise(is_less(b, a)), is_less(a, b))
        }
        ([sign @ ("fptosi" | "fptoui"), "sat", ..], &[x]) if kind.bits() <= 64 => {
            w.float_to_int_saturating(x, kind.bits(), *sign == "fptosi")
        }
        (["is", "fpclass", ..], &[x, mask]) => w.is_in_class(x, w.known(mask)?),
        (["is", "constant", ..], _) => w.constant(kind, 0),
        (["canonicalize" | "expect", ..], &[x, ..]) => x,
        (["ptrmask", ..], &[address, mask]) => w.mask_address(address, mask),
        ([name, ..], _) => match (EXACT.iter().find(|(it, _)| it == name), operands) {
            (Some(&(_, function)), _) => w.library(function, operands),
            (None, &[a, b]) => combine(w, name, a, b)?,
            _ => return None,
        },
        _ => return None,
    })
}

/// The operations that vectors can be reduced by, most of which are intrinsics too.
fn combine(w: &Writer, name: &str, a: Scalar, b: Scalar) -> Option<Scalar> {
    Some(match name {
        "add" => w.add(a, b),
        "mul" => w.mul(a, b),
        "and" => w.and(a, b),
        "or" => w.or(a, b),
        "xor" => w.xor(a, b),
        "smax" => w.extreme(LLVMIntSGT, a, b),
        "smin" => w.extreme(LLVMIntSLT, a, b),
        "umax" => w.extreme(LLVMIntUGT, a, b),
        "umin" => w.extreme(LLVMIntULT, a, b),
        "fadd" => w.op(Op::FAdd, a.kind, &[a, b]),
        "fmul" => w.op(Op::FMul, a.kind, &[a, b]),
        "fmax" => w.library(Library::fmax, &[a, b]),
        "fmin" => w.library(Library::fmin, &[a, b]),
        "maximum" | "fmaximum" => w.ordered_extreme(false, true, a, b),
        "minimum" | "fminimum" => w.ordered_extreme(true, true, a, b),
        "maximumnum" => w.ordered_extreme(false, false, a, b),
        "minimumnum" => w.ordered_extreme(true, false, a, b),
        _ => return None,
    })
}

/// The wrapped result of `uadd`, `ssub` or the like, and whether it wrapped.
fn overflowing(w: &Writer, operation: &str, a: Scalar, b: Scalar) -> (Scalar, Scalar) {
    let signed = operation.starts_with('s');
    match &operation[1..] {
        "add" => {
            let sum = w.add(a, b);
            match signed {
                true => (sum, w.is_negative(w.and(w.xor(a, sum), w.xor(b, sum)))),
                false => (sum, w.compare(LLVMIntULT, sum, a)),
            }
        }
        "sub" => {
            let difference = w.sub(a, b);
            match signed {
                true => (
                    difference,
                    w.is_negative(w.and(w.xor(a, b), w.xor(a, difference))),
                ),
                false => (difference, w.compare(LLVMIntULT, a, b)),
            }
        }
        _ => {
            let widen = |x| w.resize(x, 2 * a.bits(), signed);
            let exact = w.mul(widen(a), widen(b));
            let product = w.resize(exact, a.bits(), false);
            let high = w.field(exact, a.bits(), a.bits());
            let lost = w.xor(high, w.field(widen(product), a.bits(), a.bits()));
            // A test for equality would tell the driver that the disguise is zero, in all the code after the check.
            let zero = w.disguise(w.like(lost, 0));
            (product, w.compare(LLVMIntUGT, lost, zero))
        }
    }
}

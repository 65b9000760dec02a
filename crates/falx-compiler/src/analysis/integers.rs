//! Reading integer arithmetic off the IR, whichever way it is spelled.

use crate::llvm::{Kind, Opcode, Value};

/// The width of an integer that intervals can describe.
pub fn bits(value: Value<'_>) -> Option<u8> {
    let bits = value.ty().int_bits()?;
    (bits <= 64).then_some(bits as u8)
}

/// A constant integer, read as signed.
pub fn constant(value: Value<'_>) -> Option<i128> {
    let unused = 64 - bits(value)?;
    Some(((value.as_int()? << unused).cast_signed() >> unused).into())
}

/// A number that an integer is a multiple of, even if that has wrapped round. It is a power of two, or zero.
pub fn known_factor(value: Value<'_>) -> u64 {
    let constant = || value.operand(1).as_int();
    let multiple = match value.opcode() {
        Some(Opcode::LLVMMul | Opcode::LLVMAnd) => constant(),
        Some(Opcode::LLVMShl) => constant().map(|by| 1 << by.min(63)),
        _ => value.as_int(),
    };
    multiple.map_or(1, |it| it & it.wrapping_neg())
}

/// The name of the intrinsic of LLVM's that `value` calls, without its prefix and its type.
pub fn intrinsic(value: Value<'_>) -> Option<&str> {
    let callee = value.is(Opcode::LLVMCall).then(|| value.callee())?;
    Some(callee.name().strip_prefix("llvm.")?.rsplit_once('.')?.0)
}

/// If `value` converts a float as `as` does, whether it is to a signed integer.
pub fn from_float(value: Value<'_>) -> Option<bool> {
    let name = intrinsic(value)?;
    let is_signed = name.starts_with("fptosi.sat.");
    (is_signed || name.starts_with("fptoui.sat.")).then_some(is_signed)
}

/// If `value` is a field of an operation that reports overflow: the operation, whether it is signed,
/// and the call.
pub fn overflowing(value: Value<'_>, field: u32) -> Option<(Opcode, bool, Value<'_>)> {
    (value.is(Opcode::LLVMExtractValue) && value.member_path() == [field]).then_some(())?;
    let call = value.operand(0);
    let (sign, name) = intrinsic(call)?.strip_suffix(".with.overflow")?.split_at(1);
    let opcode = match name {
        "add" => Opcode::LLVMAdd,
        "sub" => Opcode::LLVMSub,
        _ => Opcode::LLVMMul,
    };
    Some((opcode, sign == "s", call))
}

/// The operation and the operands of a wrapping sum, difference or product.
pub fn arithmetic(value: Value<'_>) -> Option<(Opcode, Value<'_>, Value<'_>)> {
    use Opcode::*;
    (value.kind() == Kind::LLVMInstructionValueKind).then_some(())?;
    let (opcode, operation) = match value.opcode()? {
        opcode @ (LLVMAdd | LLVMSub | LLVMMul) => (opcode, value),
        LLVMOr if value.is_disjoint() => (LLVMAdd, value),
        _ => overflowing(value, 0).map(|(opcode, _, call)| (opcode, call))?,
    };
    Some((opcode, operation.operand(0), operation.operand(1)))
}

/// An integer as a constant plus multiples of other integers, with wrapping.
#[derive(Clone, Default)]
pub struct Sum<'c> {
    pub constant: i128,
    /// Each value is there once, and no multiple is zero.
    pub terms: Vec<(Value<'c>, i128)>,
}

impl<'c> Sum<'c> {
    pub fn of(value: Value<'c>) -> Self {
        /// How many additions deep a sum is taken apart.
        const DEPTH: usize = 5;
        let mut sum = Self::default();
        sum.include(value, 1, DEPTH);
        sum
    }

    /// `value` as one term, not taken apart.
    pub fn single(value: Value<'c>) -> Self {
        let mut sum = Self::default();
        sum.include(value, 1, 0);
        sum
    }

    fn include(&mut self, value: Value<'c>, times: i128, depth: usize) {
        match (constant(value), arithmetic(value).filter(|_| depth > 0)) {
            (Some(number), _) => self.constant += times * number,
            (_, Some((opcode @ (Opcode::LLVMAdd | Opcode::LLVMSub), left, right))) => {
                let sign = if opcode == Opcode::LLVMAdd { 1 } else { -1 };
                self.include(left, times, depth - 1);
                self.include(right, times * sign, depth - 1);
            }
            _ if depth > 0 && value.is(Opcode::LLVMFreeze) => {
                self.include(value.operand(0), times, depth - 1);
            }
            // This is how LLVM writes -1 - x.
            _ if depth > 0
                && value.is(Opcode::LLVMXor)
                && constant(value.operand(1)) == Some(-1) =>
            {
                self.constant -= times;
                self.include(value.operand(0), -times, depth - 1);
            }
            _ => self.add_term(value, times),
        }
    }

    fn add_term(&mut self, value: Value<'c>, times: i128) {
        match self.terms.iter_mut().find(|it| it.0 == value) {
            Some(term) => term.1 += times,
            None => self.terms.push((value, times)),
        }
        self.terms.retain(|it| it.1 != 0);
    }

    /// This sum plus a multiple of `other`.
    pub fn plus(mut self, times: i128, other: &Self) -> Self {
        self.constant += times * other.constant;
        (other.terms.iter()).for_each(|&(value, each)| self.add_term(value, times * each));
        self
    }

    /// Whether it has every term of `other`, `times` over.
    pub fn contains(&self, times: i128, other: &Self) -> bool {
        (other.terms.iter()).all(|&(value, each)| self.terms.contains(&(value, times * each)))
    }
}

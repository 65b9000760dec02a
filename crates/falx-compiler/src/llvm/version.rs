//! Everything that differs between the versions of LLVM that falx supports.
//!
//! `llvm-sys` describes the oldest of them. What a newer library returns is translated to those
//! names here, so that no other module asks which version it has.

use std::ffi::CStr;
use std::mem::transmute;
use std::ops::RangeInclusive;
use std::ptr;
use std::sync::OnceLock;

use super::attribute::Attribute;
use super::sys::{self, LLVMTypeKind as TypeKind};
use super::{Block, Context, Kind, Module, Opcode, Type, Value};

/// The major versions whose C API this module knows.
pub const SUPPORTED: RangeInclusive<u32> = 22..=23;

/// The major version of the library that is loaded.
pub fn major() -> u32 {
    static MAJOR: OnceLock<u32> = OnceLock::new();
    *MAJOR.get_or_init(|| {
        let mut major = 0;
        llvm!(LLVMGetVersion(&mut major, ptr::null_mut(), ptr::null_mut()));
        major
    })
}

/// The command-line options that make this version behave as the others do.
pub(super) fn options() -> &'static [&'static CStr] {
    match major() {
        22 => &[],
        // Without it, an atomic add of `f32`s becomes a loop of compare-and-swap.
        _ => &[c"-nvptx-allow-ftz-atomics"],
    }
}

/// Calls a function of the C API by a signature that `llvm-sys` does not have. An enum is a `u32`
/// here, because a newer library can return a number that is none of the Rust enum's.
macro_rules! undeclared {
    ($name:ident($($argument:expr => $parameter:ty),*) -> $result:ty) => {{
        static ADDRESS: OnceLock<usize> = OnceLock::new();
        let address = super::exports::remembered(&ADDRESS, stringify!($name));
        type Function = unsafe extern "C" fn($($parameter),*) -> $result;
        #[allow(clippy::macro_metavars_in_unsafe)]
        // SAFETY: each use gives the signature in LLVM's headers, and passes live handles.
        unsafe { super::exports::function::<Function>(address)($($argument),*) }
    }};
}

impl Value<'_> {
    pub fn kind(self) -> Kind {
        /// LLVM 23 put the kind of byte constants here, and moved the later kinds up by one.
        const BYTE: u32 = Kind::LLVMConstantIntValueKind as u32 + 1;
        let number = match undeclared!(LLVMGetValueKind(self.0 => sys::LLVMValueRef) -> u32) {
            number if major() == 22 || number < BYTE => number,
            BYTE => return Kind::LLVMConstantTargetNoneValueKind,
            number => number - 1,
        };
        // SAFETY: this is now one of LLVM 22's numbers, which are the enum's.
        unsafe { transmute::<u32, Kind>(number) }
    }

    /// The operation of an instruction or a constant expression. Every branch is `LLVMBr`: read it
    /// with [`Value::condition`] and [`super::Block::successors`], since the order of its other
    /// operands depends on the version.
    pub fn opcode(self) -> Option<Opcode> {
        /// LLVM 23's `UncondBr` and `CondBr`.
        const BRANCHES: [u32; 2] = [70, 71];
        let number = match self.kind() {
            Kind::LLVMInstructionValueKind => {
                undeclared!(LLVMGetInstructionOpcode(self.0 => sys::LLVMValueRef) -> u32)
            }
            Kind::LLVMConstantExprValueKind => return Some(llvm!(LLVMGetConstOpcode(self.0))),
            _ => return None,
        };
        Some(match BRANCHES.contains(&number) {
            true => Opcode::LLVMBr,
            // SAFETY: every other number is one of LLVM 22's, which are the enum's.
            false => unsafe { transmute::<u32, Opcode>(number) },
        })
    }
}

impl Type<'_> {
    /// LLVM 23's byte types count as opaque ones. Neither rustc nor the passes that falx runs make
    /// them, and a target that has to take one apart reports a type that it does not know.
    pub(super) fn kind(self) -> TypeKind {
        const BYTE: u32 = 21;
        match undeclared!(LLVMGetTypeKind(self.0 => sys::LLVMTypeRef) -> u32) {
            BYTE => TypeKind::LLVMTargetExtTypeKind,
            // SAFETY: every other number is one of LLVM 22's, which are the enum's.
            number => unsafe { transmute::<u32, TypeKind>(number) },
        }
    }
}

impl Context {
    /// The attribute that lets a function take subnormal `f32`s for zero.
    pub fn flush_f32_subnormals(&self) -> Attribute<'_> {
        const IEEE: u32 = 0;
        const PRESERVE_SIGN: u32 = 1;
        if major() == 22 {
            return self.text_attribute("denormal-fp-math-f32", "preserve-sign,preserve-sign");
        }
        // The modes are for the results and operands of other types, and then of `f32`.
        Attribute::new(undeclared!(LLVMCreateDenormalFPEnvAttribute(
            self.raw => sys::LLVMContextRef,
            IEEE => u32,
            IEEE => u32,
            PRESERVE_SIGN => u32,
            PRESERVE_SIGN => u32
        ) -> sys::LLVMAttributeRef))
    }
}

impl Module<'_> {
    /// LLVM 23 notes on a call which functions were inlined to bring it there. The note has to name functions, so it
    /// must go before their addresses are replaced by numbers.
    pub fn forget_inlining(&self) {
        if major() > 22 {
            for call in self.functions().into_iter().flat_map(Value::calls) {
                self.context.attach(call, "inline_history", None);
            }
        }
    }
}

/// The parts of a pipeline around LLVM 22's pass `mergereturn`, if the loaded version lacks it.
pub(super) fn around_merge_returns(pipeline: &str) -> Option<[&str; 2]> {
    let (before, after) = pipeline
        .split_once("mergereturn")
        .filter(|_| major() > 22)?;
    Some([before, after].map(|part| part.trim_matches(',')))
}

/// Does what `mergereturn` does: leaves `function` at most one `ret` and one `unreachable`.
pub(super) fn merge_returns<'c>(context: &'c Context, function: Value<'c>) {
    for opcode in [Opcode::LLVMUnreachable, Opcode::LLVMRet] {
        let mut ends: Vec<_> = function
            .blocks()
            .into_iter()
            .map(Block::terminator)
            .collect();
        ends.retain(|end| end.is(opcode));
        if ends.len() < 2 {
            continue;
        }
        let exit = context.append_block(function);
        let builder = context.at_end(exit);
        let result = ends[0].operands().next().map(|it| builder.phi(it.ty()));
        builder.copy(ends[0], result.as_slice());
        for end in ends {
            if let Some(result) = result {
                result.add_incoming(end.operand(0), end.block());
            }
            context.before(end).jump(exit);
            end.erase();
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::llvm::{Context, Emit, Kind, Machine, Opcode, Place, load_for_tests};

    const CHOICE: &str = "
        define float @choose(i1 %test, ptr %to, float %x) {
        entry:
          br i1 %test, label %yes, label %no
        yes:
          %old = atomicrmw fadd ptr %to, float 1.0 monotonic
          br label %no
        no:
          %chosen = phi float [ poison, %yes ], [ %x, %entry ]
          %product = fmul float %chosen, %x
          ret float %product
        }";

    #[test]
    fn values_and_branches_read_alike_in_every_version() {
        load_for_tests();
        let context = Context::new();
        let module = context.module();
        module.link_text(CHOICE).unwrap();
        let function = module.function("choose").unwrap();
        let [entry, yes, no] = function.blocks()[..] else {
            panic!("it has three blocks");
        };
        assert!(entry.terminator().is(Opcode::LLVMBr) && yes.terminator().is(Opcode::LLVMBr));
        assert_eq!(entry.terminator().condition(), Some(function.parameter(0)));
        assert_eq!(yes.terminator().condition(), None);
        assert_eq!(entry.successors(), [yes, no]);

        let [update, phi] = [yes, no].map(|block| block.instructions().next().unwrap());
        assert_eq!(update.kind(), Kind::LLVMInstructionValueKind);
        assert_eq!(update.operand(0).kind(), Kind::LLVMArgumentValueKind);
        assert_eq!(update.operand(1).kind(), Kind::LLVMConstantFPValueKind);
        assert_eq!(phi.operand(0).kind(), Kind::LLVMPoisonValueKind);
        let seven = context.int(8).constant(7);
        assert_eq!(seven.kind(), Kind::LLVMConstantIntValueKind);
    }

    #[test]
    fn returns_are_merged_in_every_version() {
        load_for_tests();
        let context = Context::new();
        let module = context.module();
        let text = "
            define i8 @pick(i8 %x) {
              switch i8 %x, label %a [ i8 0, label %b  i8 1, label %c  i8 2, label %d ]
            a: ret i8 7
            b: ret i8 %x
            c: unreachable
            d: unreachable
            }";
        module.link_text(text).unwrap();
        let function = module.function("pick").unwrap();
        module.run_on(function, "lower-switch,mergereturn").unwrap();
        module.verify().unwrap();
        let all = |opcode| {
            Vec::from_iter(
                function
                    .instructions()
                    .into_iter()
                    .filter(|it| it.is(opcode)),
            )
        };
        assert_eq!(all(Opcode::LLVMUnreachable).len(), 1);
        let [end] = all(Opcode::LLVMRet)[..] else {
            panic!("{}", module.text());
        };
        let results = end.operand(0).choices().unwrap();
        assert!(
            results.contains(&context.int(8).constant(7))
                && results.contains(&function.parameter(0))
        );
    }

    #[test]
    fn ptx_has_the_same_float_instructions_in_every_version() {
        load_for_tests();
        let ptx = |flushes: bool| {
            let context = Context::new();
            let module = context.module();
            let machine = Machine::new("nvptx64-nvidia-cuda", "sm_70", "+ptx78").unwrap();
            machine.adopt(&module);
            module.link_text(CHOICE).unwrap();
            if flushes {
                let function = module.function("choose").unwrap();
                function.add_attribute(Place::Function, context.flush_f32_subnormals());
            }
            String::from_utf8(machine.emit(&module, Emit::Assembly).unwrap()).unwrap()
        };
        let (exact, flushing) = (ptx(false), ptx(true));
        assert!(
            exact.contains("add.f32") && !exact.contains(".cas"),
            "{exact}"
        );
        assert!(!exact.contains(".ftz"), "{exact}");
        assert!(flushing.contains(".ftz.f32"), "{flushing}");
    }
}

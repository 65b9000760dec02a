//! Calls, and the intrinsics that are more than arithmetic.

use falx_image::vulkan::Setting;
use rspirv::spirv::BuiltIn;

use super::{Body, Dialect, unsupported};
use crate::analysis::effects::is_hint;
use crate::library;
use crate::llvm::{Error, Opcode, Result, Value};
use crate::symbols::demangle;
use crate::targets::spirv::intrinsics::{
    CHECK_GATES, CUBE_ROOT, GLOBAL_ID, GROUP_ID, GROUP_SIZE, IS_PRIVATE, IS_STOPPED, LACKS_FP64,
    LOCAL_ID, LOCAL_MEMORY, STACK,
};
use crate::targets::spirv::writer::{Access, BYTE, Estimate, Library, Scalar};

impl<'c> Body<'_, 'c> {
    pub fn call(&self, call: Value<'c>) -> Result<Vec<Scalar>> {
        let (w, callee) = (self.w, call.callee());
        if !callee.is_function() {
            return Err(unsupported("inline assembly"));
        }
        if let Some(recursion) = self.recursion.as_ref().filter(|it| it.has(callee)) {
            return recursion.call(self, call);
        }
        if !callee.is_declaration() {
            let arguments = self.all(call.arguments())?;
            if (self.program.failures.iter()).any(|it| it.put_off(self, callee, &arguments)) {
                // An `unreachable` follows, which leaves.
                return self.zeros(call.ty());
            }
            if let Some(estimate) = self.estimate(callee).filter(|_| arguments.len() == 1) {
                let function = self.program.function(callee)?;
                let all = [self.constants, self.stack(), arguments[0]];
                return Ok(vec![
                    w.estimate(estimate, arguments[0], || w.call(&function, &all)[0]),
                ]);
            }
            let is_rare =
                callee.has_attribute("cold") && !call.block().function().has_attribute("cold");
            let mut results = match is_rare && self.program.shared.is_worth_vectors() {
                true => {
                    self.skippable(self.constants, || self.call_function(callee, &arguments))?
                }
                false => self.call_function(callee, &arguments)?,
            };
            if self.program.shared.may_exit.contains(&callee) {
                let exited = results.pop().expect("it returns whether it exited");
                if !call
                    .next()
                    .is_some_and(|next| next.is(Opcode::LLVMUnreachable))
                {
                    w.leave_if(exited, || self.exit());
                }
            }
            return Ok(results);
        }
        if let Some(name) = callee.name().strip_prefix("llvm.") {
            return match name.split('.').next().unwrap_or(name) {
                _ if is_hint(call) || name.starts_with("prefetch") => self.zeros(call.ty()),
                name @ ("memcpy" | "memmove" | "memset") => {
                    self.block_operation(name, call).map(|()| Vec::new())
                }
                _ => self.intrinsic(name, call),
            };
        }
        match callee.name() {
            // An `unreachable` follows, which leaves.
            library::EXIT => Ok(Vec::new()),
            library::GIVE_WAY => Ok(Vec::new()),
            STACK => Ok(vec![self.stack()]),
            IS_STOPPED if w.is_shader() => self.is_stopped(call.operand(0)),
            IS_STOPPED => self.call_support(CHECK_GATES, &self.value(call.operand(0))?),
            IS_PRIVATE => Ok(vec![w.is_private(self.access_through(call.operand(0), 1)?)]),
            LACKS_FP64 => self.zeros(call.ty()),
            CUBE_ROOT => Ok(vec![
                w.library(Library::cbrt, &self.value(call.operand(0))?),
            ]),
            library::BARRIER => Err(unsupported("a barrier in a recursive function")),
            library::SUB_GROUP_SIZE => {
                Ok(vec![w.resize(w.setting(Setting::SubGroupSize), 64, false)])
            }
            library::SHUFFLE => {
                Ok(vec![w.shuffle(
                    self.scalar(call.operand(0))?,
                    self.scalar(call.operand(1))?,
                )])
            }
            library::BALLOT => Ok(vec![w.ballot(self.scalar(call.operand(0))?)]),
            GLOBAL_ID => self.grid(BuiltIn::GlobalInvocationId, call),
            LOCAL_ID => self.grid(BuiltIn::LocalInvocationId, call),
            GROUP_ID => self.grid(BuiltIn::WorkgroupId, call),
            GROUP_SIZE => self.grid(BuiltIn::WorkgroupSize, call),
            LOCAL_MEMORY => Ok(vec![
                self.local.expect("only a kernel asks for its local memory"),
            ]),
            name => Err(Error(format!(
                "it calls `{}`, which falx has no SPIR-V for",
                demangle(name)
            ))),
        }
    }

    /// The hardware's version of a function, if that may replace it.
    fn estimate(&self, callee: Value<'c>) -> Option<Estimate> {
        let name = callee.name().strip_prefix(library::APPROX)?;
        let may = matches!(
            self.program.shared.dialect,
            Dialect::Vulkan {
                may_estimate: true,
                ..
            }
        );
        let has_result = !callee.value_type().result().is_void();
        Estimate::named(name).filter(|_| may && has_result)
    }

    /// The part of a built-in vector that the argument of `call` selects.
    fn grid(&self, which: BuiltIn, call: Value<'c>) -> Result<Vec<Scalar>> {
        let (w, axis) = (self.w, self.scalar(call.operand(0))?);
        Ok(vec![match w.known(axis) {
            Some(axis) => w.grid(which, axis as u32),
            None => (1..3).fold(w.grid(which, 0), |other, it| {
                w.select(
                    w.equal(axis, w.like(axis, it.into())),
                    w.grid(which, it),
                    other,
                )
            }),
        }])
    }

    fn call_function(&self, callee: Value<'c>, arguments: &[Scalar]) -> Result<Vec<Scalar>> {
        let all = [&[self.constants, self.stack()], arguments].concat();
        Ok(self.w.call(&self.program.function(callee)?, &all))
    }

    /// Writes `code` so that a vector of work-items skips it if none of them gets here.
    ///
    /// Intel's CPU runtime does so only for a loop. So this is a loop of one round, by a count that
    /// the driver cannot know: bits of the byte at `address`, which need only be readable.
    pub fn skippable<T>(&self, address: Scalar, code: impl FnOnce() -> Result<T>) -> Result<T> {
        let (w, [again, done]) = (self.w, [self.w.label(), self.w.label()]);
        let round = w.slot(&[BYTE]);
        w.set(&round, &[w.constant(BYTE, 0)]);
        w.jump(again);
        w.begin(again);
        let result = code()?;
        let zero = w.resize(w.as_int(self.constants), 8, false);
        let (this, last) = (
            w.get(&round)[0],
            w.and(w.load(BYTE, Access::new(address, 1)), zero),
        );
        w.set(&round, &[w.add(this, w.constant(BYTE, 1))]);
        w.branch(w.equal(this, last), done, again);
        w.begin(done);
        Ok(result)
    }

    /// Calls a function of `support.ll`.
    pub fn call_support(&self, name: &str, arguments: &[Scalar]) -> Result<Vec<Scalar>> {
        self.call_function(self.program.named(name)?, arguments)
    }
}

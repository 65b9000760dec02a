//! Loads and stores. An idle lane touches no memory.

use super::super::form::accessed_type;
use super::Emitter;
use crate::llvm::{Opcode, Predicate, Value};

impl<'c> Emitter<'_, 'c> {
    pub(super) fn consecutive(&mut self, old: Value<'c>) {
        let address = self.value(old.address().expect("it is a load or a store"));
        let Some(mask) = self.mask else {
            return self.whole(old, address);
        };
        // Some processors are very slow at masked accesses, and masks are often full.
        let [whole, part, done] = [(); 3].map(|()| self.new_block());
        let (bits, full) = (self.bits(mask), u64::MAX >> (64 - self.width));
        let is_full = self
            .to
            .test(Predicate::LLVMIntEQ, bits, bits.ty().constant(full));
        self.to.branch(is_full, whole, part);
        self.enter(whole);
        self.whole(old, address);
        self.to.jump(done);
        self.enter(part);
        let operation = if old.is(Opcode::LLVMLoad) {
            "load"
        } else {
            "store"
        };
        let new = self.masked(old, address, operation);
        self.define(old, new);
        self.to.jump(done);
        self.enter(done);
    }

    pub(super) fn scattered(&mut self, old: Value<'c>) -> Value<'c> {
        let addresses = self.vector(old.address().expect("it is a load or a store"));
        match old.is(Opcode::LLVMLoad) {
            true => self.masked(old, addresses, "gather"),
            false => self.masked(old, addresses, "scatter"),
        }
    }

    fn whole(&mut self, old: Value<'c>, address: Value<'c>) {
        let new = if old.is(Opcode::LLVMLoad) {
            self.to.load(self.widen(old.ty()), address, old.alignment())
        } else {
            let value = self.vector(old.operand(0));
            self.to.store(value, address, old.alignment())
        };
        let invariant = self.context.attached(old, "invariant.load");
        self.context.attach(new, "invariant.load", invariant);
        self.define(old, new);
    }

    fn masked(&mut self, old: Value<'c>, address: Value<'c>, operation: &str) -> Value<'c> {
        let (ty, mask) = (self.widen(accessed_type(old)), self.active());
        let arguments = match old.is(Opcode::LLVMLoad) {
            true => [address, mask, ty.zero()],
            false => [self.vector(old.operand(0)), address, mask],
        };
        self.intrinsic(
            &format!("llvm.masked.{operation}"),
            &[ty, address.ty()],
            &arguments,
        )
    }
}

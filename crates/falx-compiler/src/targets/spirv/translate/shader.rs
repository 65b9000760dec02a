//! What only a Vulkan shader needs: its entry point, and the spaces of its addresses.

use std::mem::offset_of;

use falx_image::launch::{Launch, SPIRV_ENTRY};
use falx_image::vulkan::{ARGUMENTS, Frame, LOCAL_EXTRA};
use rspirv::spirv::FunctionControl;

use super::{Body, Dialect, Program};
use crate::analysis::aspects;
use crate::analysis::effects::{is_harmless, is_hint};
use crate::analysis::graph::closure;
use crate::library::{APPROX, BARRIER};
use crate::llvm::{Block, Opcode, Result, Value};
use crate::targets::spirv::intrinsics::CHECK_GATES;
use crate::targets::spirv::spaces::{Own, Spaces};
use crate::targets::spirv::writer::{Access, Array, BOOL, Function, Kind, Reach, Scalar, WORD};

impl<'c> Program<'_, 'c> {
    pub(super) fn shader_entry(&self) -> Result<Function> {
        let (w, module) = (&self.writer, self.module);
        let needed = |it| aspects::of_instruction(module, it);
        let code = module.instructions();
        if code
            .into_iter()
            .any(|it| needed(it) == Some(falx_image::catalog::Aspect::Atomic64))
        {
            w.rely_on_wide_atomics();
        }
        let kernel = w.declare(SPIRV_ENTRY, Vec::new());
        w.define(&kernel, FunctionControl::NONE, &[]);
        w.prepare_loads();
        let frame = w.frame();
        let at = |offset: usize| w.offset(frame, offset as u64);
        let field = |kind, offset| w.load(kind, Access::new(at(offset), 8).within(Reach::frame()));
        let stacks = field(Kind::Pointer, offset_of!(Frame, stacks));
        let stack = self.own_stack(stacks, field(WORD, offset_of!(Frame, stack_size)));
        let constants = field(Kind::Pointer, offset_of!(Frame, constants));
        let parameters = [at(offset_of!(Frame, launch)), at(ARGUMENTS)];
        let local = w.offset(w.local_memory(), LOCAL_EXTRA as u64);
        let body = Body::new(self, kernel.clone(), constants, stack);
        self.run_kernel(body, parameters, Some(local))
            .map(|()| kernel)
    }

    fn spaces(&self) -> Option<&Spaces<'c>> {
        match self.shared.dialect {
            Dialect::Vulkan { spaces, .. } => Some(spaces),
            Dialect::OpenCl { .. } => None,
        }
    }

    fn pooled(&self) -> Array {
        let size = self.spaces().map_or(0, |it| it.pool_size);
        *self.pooled.get_or_init(|| self.writer.array(size, true))
    }
}

impl<'c> Body<'_, 'c> {
    /// Whether a gate has failed. Most launches have none, which one word of the frame shows.
    pub fn is_stopped(&self, launch: Value<'c>) -> Result<Vec<Scalar>> {
        let (w, start) = (self.w, self.access_through(launch, 8)?);
        let check = self.program.function(self.program.named(CHECK_GATES)?)?;
        let first = w.load(WORD, w.further(start, offset_of!(Launch, gates) as u64));
        Ok(w.either(
            w.equal(first, w.like(first, 0)),
            || vec![w.constant(BOOL, 0)],
            || w.call(&check, &[self.constants, self.stack(), start.address]),
        ))
    }

    /// `plain`, which is the condition or the result of `instruction`, in the form that a driver is to see.
    pub fn shown(&self, instruction: Value<'c>, plain: Scalar) -> Scalar {
        match self.program.shared.dialect {
            Dialect::Vulkan { disguised, .. } if disguised.contains(&instruction) => {
                self.w.disguise(plain)
            }
            _ => plain,
        }
    }

    /// Whether the barriers of `kernel` have to order global memory. They do unless all that comes before one uses only
    /// local memory, its own, and what nothing writes.
    pub fn orders_global_memory(&self, kernel: Value<'c>) -> bool {
        let context = self.program.module.context;
        let is_global = |it: Value<'c>| match it.address() {
            Some(address) => {
                self.program
                    .spaces()
                    .is_none_or(|spaces| spaces.pointees(address).global)
                    && context.attached(it, "invariant.load").is_none()
            }
            None if it.is(Opcode::LLVMCall) && !is_hint(it) && !is_harmless(it) => {
                let callee = it.callee();
                callee.name().starts_with("llvm.mem")
                    || !callee.is_declaration() && !callee.name().starts_with(APPROX)
            }
            None => it.is(Opcode::LLVMFence),
        };
        let barriers = Vec::from_iter(
            kernel
                .calls()
                .into_iter()
                .filter(|it| it.is_call_to(BARRIER)),
        );
        let earlier = |it: Value<'c>| match it.previous() {
            Some(previous) => vec![previous],
            None => it
                .block()
                .predecessors()
                .into_iter()
                .map(Block::terminator)
                .collect(),
        };
        !self.w.is_shader() || closure(barriers, earlier).into_iter().any(is_global)
    }

    /// Makes room for a variable, and returns its address.
    pub fn reserve_array(&self, variable: Value<'c>, size: u64) -> Scalar {
        let w = self.w;
        if let Some(&place) = self
            .program
            .spaces()
            .and_then(|it| it.places.get(&variable))
        {
            return w.offset(w.start_of(self.program.pooled()), place);
        }
        let array = w.array(size, false);
        self.arrays.borrow_mut().insert(variable, array);
        w.start_of(array)
    }

    pub fn reach(&self, address: Value<'c>) -> Reach {
        let pointees = self
            .program
            .spaces()
            .map(|it| it.pointees(address))
            .unwrap_or_default();
        Reach {
            global: pointees.global,
            frame: pointees.frame,
            local: pointees.local,
            own: pointees.own.map(|own| match own {
                Own::Variable(variable) => self.arrays.borrow()[&variable],
                Own::Pool => self.program.pooled(),
            }),
            is_fixed: false,
        }
    }
}

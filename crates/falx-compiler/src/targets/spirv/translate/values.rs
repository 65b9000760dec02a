//! Values as lists of scalars, and the instructions that only rearrange them.

use std::ops::Range;

use super::{Body, Program, unsupported};
use crate::llvm::{Form, Opcode, Result, Type, Value};
use crate::targets::spirv::writer::{Kind, Scalar, WORD};

impl<'c> Program<'_, 'c> {
    /// The scalars of a type, each with its offset in memory.
    pub fn layout(&self, ty: Type<'c>) -> Result<Vec<(Kind, u64)>> {
        let kind = match ty.form() {
            Form::Int(bits) => Kind::Int(bits),
            Form::Float(64) if !self.shared.computes_in_f64 => WORD,
            Form::Float(bits) => Kind::Float(bits),
            Form::Pointer => Kind::Pointer,
            Form::Other => return Err(unsupported("floats of 16 or 128 bits")),
            Form::Void | Form::Vector(..) | Form::Array(..) | Form::Struct(_) => {
                let mut all = Vec::new();
                for (member, start) in (0..).map_while(|index| self.module.member(ty, index)) {
                    all.extend(
                        self.layout(member)?
                            .into_iter()
                            .map(|(kind, at)| (kind, start + at)),
                    );
                }
                return Ok(all);
            }
        };
        Ok(vec![(kind, 0)])
    }

    pub fn kinds(&self, ty: Type<'c>) -> Result<Vec<Kind>> {
        Ok(self.layout(ty)?.into_iter().map(|(kind, _)| kind).collect())
    }

    /// Which scalars of its first operand an `extractvalue` or an `insertvalue` is about.
    fn member_range(&self, instruction: Value<'c>) -> Result<Range<usize>> {
        let (earlier, ty) = self.module.up_to_member(instruction);
        let counts = earlier.into_iter().map(|it| Ok(self.layout(it)?.len()));
        let start = counts.sum::<Result<usize>>()?;
        Ok(start..start + self.layout(ty)?.len())
    }
}

impl<'c> Body<'_, 'c> {
    pub fn zeros(&self, ty: Type<'c>) -> Result<Vec<Scalar>> {
        Ok(self
            .program
            .kinds(ty)?
            .into_iter()
            .map(|kind| self.w.constant(kind, 0))
            .collect())
    }

    pub fn constant(&self, constant: Value<'c>) -> Result<Vec<Scalar>> {
        let (w, module) = (self.w, self.program.module);
        if constant.is_variable() {
            let offset = self
                .program
                .shared
                .pool
                .borrow_mut()
                .offset_of(module, constant)?;
            return Ok(vec![w.offset(self.constants, offset)]);
        }
        if constant.opcode().is_some() {
            return self.compute(constant);
        }
        if constant.is_blank() {
            return self.zeros(constant.ty());
        }
        let kinds = self.program.kinds(constant.ty())?;
        match (
            module.words_of(constant).as_deref(),
            module.member(constant.ty(), 0),
        ) {
            (Some(&[word]), _) => Ok(vec![w.constant(kinds[0], word)]),
            (Some(words), _) => Ok(vec![w.assemble(
                kinds[0],
                &mut words.iter().map(|&word| w.constant(WORD, word)),
            )]),
            (None, Some(_)) => self.all((0..).map_while(|index| constant.member(index))),
            (None, None) => Err(unsupported(&format!(
                "the address of `{}`",
                constant.name()
            ))),
        }
    }

    /// The result of an instruction or a constant expression that has no effect.
    pub fn compute(&self, it: Value<'c>) -> Result<Vec<Scalar>> {
        let w = self.w;
        let operand = |index| self.value(it.operand(index));
        let is_lane = |index: Scalar, lane: usize| w.equal(index, w.like(index, lane as u64));
        Ok(match it.opcode().expect("it is an operation") {
            // The writer makes no poison, and reads what is undefined as zero.
            Opcode::LLVMFreeze | Opcode::LLVMAddrSpaceCast => operand(0)?,
            Opcode::LLVMBitCast => w.regroup(&operand(0)?, self.program.kinds(it.ty())?[0]),
            Opcode::LLVMExtractValue => operand(0)?[self.program.member_range(it)?].to_vec(),
            Opcode::LLVMInsertValue => {
                let mut whole = operand(0)?;
                whole[self.program.member_range(it)?].copy_from_slice(&operand(1)?);
                whole
            }
            Opcode::LLVMExtractElement => {
                let (lanes, index) = (operand(0)?, operand(1)?[0]);
                vec![(1..lanes.len()).fold(lanes[0], |other, lane| {
                    w.select(is_lane(index, lane), lanes[lane], other)
                })]
            }
            Opcode::LLVMInsertElement => {
                let (lanes, new, index) = (operand(0)?, operand(1)?[0], operand(2)?[0]);
                (0..lanes.len())
                    .map(|lane| w.select(is_lane(index, lane), new, lanes[lane]))
                    .collect()
            }
            Opcode::LLVMShuffleVector => {
                let lanes = self.all(it.operands())?;
                it.shuffle_mask()
                    .into_iter()
                    .map(|lane| lanes[lane.unwrap_or(0)])
                    .collect()
            }
            _ => self.each_lane(it.ty(), it.operands(), |kind, operands| {
                self.arithmetic(it, kind, operands)
            })?,
        })
    }

    /// Makes each scalar of a `ty` from the same lane of every operand that has lanes.
    pub fn each_lane(
        &self,
        ty: Type<'c>,
        operands: impl IntoIterator<Item = Value<'c>>,
        make: impl Fn(Kind, &[Scalar]) -> Result<Scalar>,
    ) -> Result<Vec<Scalar>> {
        let operands: Vec<_> = operands
            .into_iter()
            .map(|it| self.value(it))
            .collect::<Result<_>>()?;
        let lane = |lane: usize| Vec::from_iter(operands.iter().map(|all| all[lane % all.len()]));
        let kinds = self.program.kinds(ty)?.into_iter().enumerate();
        kinds
            .map(|(index, kind)| make(kind, &lane(index)))
            .collect()
    }
}

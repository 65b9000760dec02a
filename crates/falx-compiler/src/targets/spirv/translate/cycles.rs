//! Making one function of those that call each other. Each of them becomes a call of that.

use std::cell::OnceCell;

use super::Program;
use super::body::Recursion;
use crate::llvm::{Result, Value};
use crate::targets::spirv::writer::{Function, INT};

/// Functions that call each other.
pub struct Cycle<'c> {
    pub members: Vec<Value<'c>>,
    /// Those that are called from outside it.
    entries: Vec<Value<'c>>,
    /// The one function that they become, once it has been written.
    merged: OnceCell<Function>,
}

impl<'c> Cycle<'c> {
    pub fn new(members: Vec<Value<'c>>) -> Self {
        let mut entries = members.clone();
        entries.retain(|it| {
            it.callers()
                .iter()
                .any(|call| !members.contains(&call.block().function()))
        });
        Self {
            members,
            entries,
            merged: OnceCell::new(),
        }
    }
}

impl<'c> Program<'_, 'c> {
    /// Writes a member of a cycle, as a call of the whole.
    pub(super) fn define_entry(
        &self,
        cycle: &Cycle<'c>,
        source: Value<'c>,
        function: Function,
    ) -> Result<()> {
        let (w, merged) = (&self.writer, self.merged(cycle)?);
        let (body, own) = self.begin(function, source, false, &self.parameters(&[source])?);
        let number = cycle.members.iter().take_while(|&&it| it != source).count();
        let (mut arguments, mut first_result) = (
            vec![body.constants, body.base, w.constant(INT, number as u64)],
            0,
        );
        for &entry in &cycle.entries {
            match entry == source {
                true => arguments.extend(&own),
                false => arguments.extend(
                    self.parameters(&[entry])?
                        .into_iter()
                        .map(|kind| w.constant(kind, 0)),
                ),
            }
        }
        for entry in cycle.entries.iter().take_while(|&&it| it != source) {
            first_result += self.kinds(entry.value_type().result())?.len();
        }
        let all = w.call(&merged, &arguments);
        let mut results =
            all[first_result..][..self.kinds(source.value_type().result())?.len()].to_vec();
        results.extend(
            all.last()
                .filter(|_| self.shared.may_exit.contains(&source)),
        );
        w.return_with(&results);
        body.close(None);
        Ok(())
    }

    fn merged(
        &self,
        Cycle {
            members,
            entries,
            merged,
        }: &Cycle<'c>,
    ) -> Result<Function> {
        if let Some(function) = merged.get() {
            return Ok(function.clone());
        }
        let name = format!(
            "cycle{}",
            self.cycles
                .iter()
                .filter(|it| it.merged.get().is_some())
                .count()
        );
        let function = self.writer.declare(&name, self.results(entries)?);
        let kinds = [vec![INT], self.parameters(entries)?].concat();
        let (mut body, parameters) = self.begin(function.clone(), members[0], true, &kinds);
        let recursion = Recursion::new(&mut body, members)?;
        body.recursion = Some(recursion);
        body.pass(entries, &parameters[1..])?;
        (body.recursion.iter()).try_for_each(|it| it.translate(&body, parameters[0], entries))?;
        body.close(None);
        Ok(merged.get_or_init(|| function).clone())
    }
}

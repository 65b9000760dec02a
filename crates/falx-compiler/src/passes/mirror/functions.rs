//! The host's addresses of a mirrored kernel's functions.

use falx_image::mirror::ImportKind;
use indexmap::IndexSet;

use crate::collect::GUARD;
use crate::library::{self, mirror};
use crate::llvm::{Builder, Module, Value};
use crate::symbols::stem;

/// The lists of functions that the kernel's indirect calls choose from, as numbers and symbols.
#[derive(Default)]
pub struct Functions(IndexSet<Vec<(u64, String)>>);

/// The symbol of the host's function that `function` stands for.
fn symbol(function: Value<'_>) -> &str {
    let name = function.name().trim_start_matches(GUARD);
    stem(name.trim_start_matches(mirror::TWIN))
}

impl Functions {
    /// What replaces the address of `function`.
    pub fn address<'c>(module: &Module<'c>, function: Value<'c>) -> Value<'c> {
        library::host_function(module, symbol(function))
    }

    /// Writes the search for the number that `address` has among `cases`.
    pub fn look_up<'c>(
        &mut self,
        module: &Module<'c>,
        builder: &Builder<'c>,
        address: Value<'c>,
        cases: &[(u64, Value<'c>)],
    ) -> Value<'c> {
        let list = cases
            .iter()
            .map(|&(number, it)| (number, symbol(it).to_owned()));
        let (index, word) = (self.0.insert_full(list.collect()).0, address.ty());
        let arguments = [address, word.constant(index as u64)];
        library::call(module, builder, (mirror::CALLEE, word), &arguments)
    }

    /// The symbols of all that can be called.
    pub fn symbols(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flatten().map(|it| it.1.as_str())
    }

    /// The lists that have the function with this symbol, each with its number there.
    pub fn kind(&self, symbol: &str) -> ImportKind {
        let lists = self.0.iter().enumerate();
        let find = |(index, list): (usize, &Vec<(u64, String)>)| {
            Some((index, list.iter().find(|it| it.1 == symbol)?.0))
        };
        ImportKind::Function(lists.filter_map(find).collect())
    }
}

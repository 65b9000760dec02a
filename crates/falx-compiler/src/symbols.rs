//! Finding the definition of a symbol, loading only the modules that may hold it.

use std::cmp::Reverse;
use std::rc::Rc;

use memchr::memmem::Finder;
use rustc_hash::FxHashMap;

use crate::library;
use crate::llvm::{Context, Module, Result, Value};
use crate::sources::{Sources, Unit};

/// The Rust path of a symbol, or the symbol itself if it is not mangled.
pub fn demangle(symbol: &str) -> String {
    match rustc_demangle::try_demangle(stem(symbol)) {
        Ok(path) => format!("{path:#}"),
        Err(_) => symbol.to_owned(),
    }
}

/// A name without the suffixes that LLVM adds to keep names distinct.
pub fn stem(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

/// What a mention of a function or variable refers to.
#[derive(Clone)]
pub struct Symbol<'c> {
    /// The definition, or the mention itself if the program has no bitcode for it.
    pub value: Value<'c>,
    pub path: Rc<str>,
    /// The crate that defines it.
    pub unit: Option<&'c Unit>,
}

/// The program's modules in one context.
pub struct Symbols<'c> {
    pub context: &'c Context,
    pub sources: &'c Sources,
    modules: Vec<Option<Module<'c>>>,
    /// The unit of every definition in a loaded module.
    homes: FxHashMap<Value<'c>, &'c Unit>,
    exported: FxHashMap<&'c str, Value<'c>>,
    /// The functions of the device library, by path.
    library: FxHashMap<String, Value<'c>>,
    paths: FxHashMap<Value<'c>, Rc<str>>,
    resolved: FxHashMap<Value<'c>, Symbol<'c>>,
    /// For each static that has been judged, whether it caches the processor's features.
    pub feature_caches: FxHashMap<Value<'c>, bool>,
}

impl<'c> Symbols<'c> {
    pub fn new(context: &'c Context, sources: &'c Sources) -> Self {
        Self {
            context,
            sources,
            modules: sources.units.iter().map(|_| None).collect(),
            homes: FxHashMap::default(),
            exported: FxHashMap::default(),
            library: FxHashMap::default(),
            paths: FxHashMap::default(),
            resolved: FxHashMap::default(),
            feature_caches: FxHashMap::default(),
        }
    }

    /// Loads the unit at `index`.
    pub fn module(&mut self, index: usize) -> Result<&Module<'c>> {
        let unit = &self.sources.units[index];
        let module = match self.modules[index].take() {
            Some(module) => module,
            None => {
                let module = self.context.read_lazily(unit.bitcode())?;
                let globals = [module.functions(), module.variables(), module.aliases()].concat();
                for global in globals.into_iter().filter(|it| !it.is_declaration()) {
                    self.homes.insert(global, unit);
                    if !global.is_internal() {
                        self.exported.insert(global.name(), global);
                        if unit.krate == library::CRATE {
                            self.library.insert(demangle(global.name()), global);
                        }
                    }
                }
                module
            }
        };
        Ok(self.modules[index].insert(module))
    }

    /// Loads the units at `indices` that mention `text`, until `find` succeeds.
    fn search(
        &mut self,
        indices: impl IntoIterator<Item = usize>,
        text: &str,
        find: impl Fn(&Self) -> Option<Value<'c>>,
    ) -> Result<Option<Value<'c>>> {
        let text = Finder::new(text);
        for index in indices {
            if self.modules[index].is_none() && self.sources.units[index].mentions(&text) {
                self.module(index)?;
                if let found @ Some(_) = find(self) {
                    return Ok(found);
                }
            }
        }
        Ok(None)
    }

    /// The definition of the symbol `name`.
    pub fn definition(&mut self, name: &str) -> Result<Option<Value<'c>>> {
        let find = |symbols: &Self| symbols.exported.get(name).copied();
        if let found @ Some(_) = find(self) {
            return Ok(found);
        }
        // A mangled name mentions the crate that defines it: last, if that is an instantiation.
        // The standard library has no other definitions that a kernel may use.
        let (units, is_mangled) = (&self.sources.units, name.starts_with("_R"));
        let mut order: Vec<usize> = (0..units.len())
            .filter(|&index| is_mangled || !units[index].is_standard)
            .collect();
        order.sort_by_cached_key(|&index| Reverse(name.rfind(&units[index].krate)));
        self.search(order, name, find)
    }

    /// `variable`, which is a definition, and its declarations in other units. The bodies of those
    /// units are read, so that the users of these are all that the program has.
    pub fn mentions(&mut self, variable: Value<'c>) -> Result<Vec<Value<'c>>> {
        let (name, mut found) = (Finder::new(variable.name()), Vec::new());
        let home = self.homes.get(&variable).copied();
        for (index, unit) in self.sources.units.iter().enumerate() {
            let is_home = home.is_some_and(|home| std::ptr::eq(home, unit));
            if is_home || !variable.is_internal() && !unit.is_standard && unit.mentions(&name) {
                let module = self.module(index)?;
                module.functions().into_iter().for_each(Value::materialize);
                let is_it =
                    |it: &Value<'c>| *it == variable || !is_home && it.name() == variable.name();
                found.extend(module.variables().into_iter().filter(is_it));
            }
        }
        Ok(found)
    }

    /// The function at `path` in the device library.
    pub fn library(&mut self, path: &str) -> Result<Option<Value<'c>>> {
        let find = |symbols: &Self| symbols.library.get(path).copied();
        if let found @ Some(_) = find(self) {
            return Ok(found);
        }
        let units = &self.sources.units;
        let indices = (0..units.len()).filter(|&index| units[index].krate == library::CRATE);
        let name = path.rsplit("::").next().unwrap_or(path);
        self.search(indices, &format!("{}{name}", name.len()), find)
    }

    /// The unit that defines a function or variable.
    pub fn home(&self, definition: Value<'c>) -> Option<&'c Unit> {
        self.homes.get(&definition).copied()
    }

    /// The Rust path of a function or variable.
    pub fn path(&mut self, global: Value<'c>) -> Rc<str> {
        let path = self.paths.entry(global);
        Rc::clone(path.or_insert_with(|| demangle(global.name()).into()))
    }

    /// What `global`, a function, variable or alias of a loaded module, refers to.
    pub fn resolve(&mut self, global: Value<'c>) -> Result<Symbol<'c>> {
        if let Some(symbol) = self.resolved.get(&global) {
            return Ok(symbol.clone());
        }
        let mut value = global;
        if global.is_declaration() && !global.is_llvm_intrinsic() {
            value = self.definition(global.name())?.unwrap_or(global);
        }
        let value = value.through_alias();
        let symbol = Symbol {
            value,
            path: self.path(global),
            unit: self.homes.get(&value).copied(),
        };
        self.resolved.insert(global, symbol.clone());
        Ok(symbol)
    }
}

//! Finding, in a program that has been linked, the addresses that its mirrored kernels need.
//!
//! They go in a section that the link has left room for. Its size is known only afterwards, so the
//! linker may have to run twice.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use falx_image::sections::SYMBOLS;
use falx_image::symbols::{Found, Symbols};
use object::{Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind};
use rustc_hash::FxHashSet;

use crate::embed;
use crate::error::Error;
use crate::symbols::demangle;

/// The sections of what never changes once the program has been loaded.
const CONSTANTS: [&str; 3] = [".rodata", ".lrodata", ".data.rel.ro"];
/// The starts of the paths of the statics that a value reaches only by mistake, or that lead into the
/// runtime.
const PRIVATE: [&str; 5] = ["std::", "core::", "test::", "falx::", "falx_heap::"];
/// The same, for the symbols of the C library and of mimalloc.
const PRIVATE_IN_C: [&str; 2] = ["_", "mi_"];

/// What the section has to hold.
pub struct Table {
    /// Its contents.
    pub bytes: Vec<u8>,
    /// Where it is in the file.
    pub room: Range<u64>,
}

/// An object file that gives the section these contents.
pub fn object(contents: &[u8]) -> Result<Vec<u8>, Error> {
    embed::section(SYMBOLS, contents)
}

/// Reads a program that has not been stripped of its symbols.
pub fn locate(program: &[u8], imports: &[String]) -> Result<Table, Error> {
    let fault = |what: &dyn std::fmt::Display| {
        Error::Program(format!(
            "cannot find the addresses that residents need: {what}"
        ))
    };
    let file = object::File::parse(program).map_err(|error| fault(&error))?;
    let section = file.section_by_name(SYMBOLS);
    let (address, (start, size)) = (section.and_then(|it| Some((it.address(), it.file_range()?))))
        .ok_or_else(|| fault(&format_args!("the linker dropped the section `{SYMBOLS}`")))?;
    if file.symbols().all(|it| !it.is_local()) {
        return Err(fault(
            &"the linker left no symbols; strip with the profile's `strip` setting instead",
        ));
    }

    let is_constants =
        |it: &object::Section<'_, '_>| it.name().is_ok_and(|it| CONSTANTS.contains(&it));
    let sections = file.sections().filter(is_constants);
    let constants = Vec::from_iter(sections.map(|it| bytes(it.address(), it.size())));
    let is_constant = |address: usize| constants.iter().any(|it| it.contains(&address));
    let pointers = pointers(&file);

    let wanted = FxHashSet::from_iter(imports.iter().map(String::as_str));
    let (mut found, mut statics) = (BTreeMap::new(), BTreeMap::new());
    for symbol in file.symbols().filter(|it| it.is_definition()) {
        let (name, extent) = (
            symbol.name().unwrap_or_default(),
            bytes(symbol.address(), symbol.size()),
        );
        // Link-time optimization renames what it shares between units.
        let name = name.split(".llvm.").next().unwrap_or(name);
        match (symbol.kind(), name.split_once('.')) {
            (SymbolKind::Text, None) if wanted.contains(name) => {
                if let Found::Function(copies) =
                    found.entry(name).or_insert(Found::Function(Vec::new()))
                {
                    copies.push(extent.start);
                }
            }
            (SymbolKind::Data, None) if wanted.contains(name) => {
                found.insert(name, Found::Static(extent.clone()));
            }
            // The first field may be all there is to a static, as with an atomic. Its size tells the runtime.
            (SymbolKind::Data, Some((whole, field)))
                if wanted.contains(whole)
                    && field.split('.').all(|it| it == "0")
                    && !is_constant(extent.start) =>
            {
                found.insert(whole, Found::Static(extent.clone()));
            }
            (SymbolKind::Data, Some((whole, _))) if wanted.contains(whole) => {
                found.entry(whole).or_insert(Found::Split);
            }
            _ => {}
        }
        if symbol.kind() == SymbolKind::Data && !extent.is_empty() && !is_constant(extent.start) {
            let path = demangle(name);
            let private: &[&str] = if path.contains("::") {
                &PRIVATE
            } else {
                &PRIVATE_IN_C
            };
            if !private
                .iter()
                .any(|it| path.trim_start_matches('<').starts_with(it))
            {
                statics.insert(extent.start, extent);
            }
        }
    }
    put_taken_first(&file, &pointers, &mut found);

    let from_constants = pointers.iter().filter(|(at, _)| is_constant(*at));
    let mentioned = from_constants.filter_map(|(_, target)| {
        let (_, found) = statics.range(..=target).next_back()?;
        found.contains(target).then_some(found.start)
    });
    let mentioned = BTreeSet::from_iter(mentioned);
    let symbols = Symbols {
        section: address as usize,
        mentioned: mentioned.iter().map(|it| statics[it].clone()).collect(),
        statics: statics.into_values().collect(),
        found: found
            .into_iter()
            .map(|(name, it)| (name.to_owned(), it))
            .collect(),
        constants,
    };
    Ok(Table {
        bytes: symbols.encode().map_err(|error| fault(&error))?,
        room: start..start + size,
    })
}

fn bytes(start: u64, size: u64) -> Range<usize> {
    start as usize..(start + size) as usize
}

/// The addresses in the program's data, each after its own. A relocation has its target either in its
/// entry or in the word that it changes.
fn pointers(file: &object::File<'_>) -> Vec<(usize, usize)> {
    let relocations = file.dynamic_relocations().into_iter().flatten();
    let mut all = Vec::from_iter(relocations.map(|(at, it)| (at as usize, it.addend() as usize)));
    for section in file.sections().filter(|it| it.kind() == SectionKind::Data) {
        let words = section.data().unwrap_or_default().as_chunks().0.iter();
        let places = (section.address() as usize..).step_by(8);
        all.extend(
            places
                .zip(words.map(|it| usize::from_le_bytes(*it)))
                .filter(|it| it.1 != 0),
        );
    }
    all
}

/// Each unit has its own copy of an inline function, and the optimizer may have changed the signature of
/// one whose address is not taken. So a kernel must store the address of one that is.
fn put_taken_first(
    file: &object::File<'_>,
    pointers: &[(usize, usize)],
    found: &mut BTreeMap<&str, Found>,
) {
    /// x86's `lea`, which takes an address relative to the end of its seven bytes.
    const LEA: u8 = 0x8d;
    let mut several = Vec::from_iter(found.values_mut().filter_map(|it| match it {
        Found::Function(copies) if copies.len() > 1 => Some(copies),
        _ => None,
    }));
    let mut untaken = FxHashSet::from_iter(several.iter().flat_map(|it| it.iter().copied()));
    pointers.iter().for_each(|it| _ = untaken.remove(&it.1));
    for section in file
        .sections()
        .filter(|it| it.kind() == SectionKind::Text && !several.is_empty())
    {
        let code = section.data().unwrap_or_default();
        for at in memchr::memchr_iter(LEA, code) {
            if let Some(&[form, a, b, c, d]) = code[at + 1..].first_chunk()
                && form & 0xc7 == 0x05
            {
                let end = section.address() as usize + at + 6;
                untaken.remove(&end.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]) as isize));
            }
        }
    }
    (several.iter_mut()).for_each(|copies| copies.sort_by_key(|it| untaken.contains(it)));
}

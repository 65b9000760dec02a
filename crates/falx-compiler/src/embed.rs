//! The object file that carries the catalog and the table of host entries.

use falx_image::catalog::Catalog;
use falx_image::image::Code;
use falx_image::sections::{CATALOG, ENTRIES};
use falx_image::targets::Targets;
use object::elf::{R_X86_64_64, SHF_ALLOC, SHF_GNU_RETAIN, SHF_WRITE};
use object::write::{Object, Relocation, SectionId, Symbol, SymbolSection};
use object::{Architecture, BinaryFormat, Endianness, RelocationFlags, SectionFlags, SectionKind};
use object::{SymbolFlags, SymbolKind, SymbolScope};

use crate::error::Error;
use crate::kernel::Built;

pub fn object(targets: Targets, kernels: &[Built]) -> Result<Vec<u8>, Error> {
    write(targets, kernels)
        .map_err(|error| Error::Program(format!("cannot write the catalog: {error}")))
}

fn write(targets: Targets, kernels: &[Built]) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
    let mut object = empty();
    let mut all = Vec::from_iter(kernels.iter().map(|it| (it.id, it.images.clone())));
    let codes = all.iter_mut().flat_map(|(_, kernel)| &mut kernel.images);
    let hosts = codes.filter_map(|image| match &mut image.code {
        Ok(Code::Host(host)) => Some(host),
        _ => None,
    });
    hosts.zip(0..).for_each(|(host, place)| host.entry = place);
    let catalog = Catalog::encode(targets, all.iter().map(|(id, images)| (*id, images)))?;
    let section = retained(&mut object, CATALOG, SHF_ALLOC);
    object.append_section_data(section, &catalog, 8);

    let section = retained(&mut object, ENTRIES, SHF_ALLOC | SHF_WRITE);
    for name in kernels.iter().flat_map(|kernel| &kernel.symbols) {
        let offset = object.append_section_data(section, &[0; 8], 8);
        let symbol = object.add_symbol(Symbol {
            name: name.clone().into_bytes(),
            value: 0,
            size: 0,
            kind: SymbolKind::Text,
            scope: SymbolScope::Linkage,
            weak: false,
            section: SymbolSection::Undefined,
            flags: SymbolFlags::None,
        });
        let flags = RelocationFlags::Elf {
            r_type: R_X86_64_64,
        };
        object.add_relocation(
            section,
            Relocation {
                offset,
                symbol,
                addend: 0,
                flags,
            },
        )?;
    }
    Ok(object.write()?)
}

/// An object file whose only section is `name`, which the program cannot write.
pub fn section(name: &str, contents: &[u8]) -> Result<Vec<u8>, Error> {
    let mut object = empty();
    let section = retained(&mut object, name, SHF_ALLOC);
    object.append_section_data(section, contents, 8);
    (object.write()).map_err(|error| Error::Program(format!("cannot write `{name}`: {error}")))
}

fn empty() -> Object<'static> {
    let mut object = Object::new(BinaryFormat::Elf, Architecture::X86_64, Endianness::Little);
    // Without this, the linker makes the stack executable.
    object.add_section(Vec::new(), b".note.GNU-stack".into(), SectionKind::Metadata);
    object
}

/// Adds a section that the linker keeps although no symbol in it is used.
fn retained(object: &mut Object<'_>, name: &str, flags: u32) -> SectionId {
    let section = object.add_section(Vec::new(), name.into(), SectionKind::Data);
    object.section_mut(section).flags = SectionFlags::Elf {
        sh_flags: (flags | SHF_GNU_RETAIN).into(),
    };
    section
}

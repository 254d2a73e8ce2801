//! Gives the sections and symbols of another format the form that they have in ELF.

use object::{NativeEndian, Object, ObjectSection, ObjectSymbol, SectionKind, U32, U64, elf, pod};

use super::file::Contents;

/// `section_name` and `symbol_name` give the names that they would have there.
pub(super) fn contents<'data>(
    file: &impl Object<'data>,
    base: u64,
    section_name: fn(&str) -> String,
    symbol_name: fn(&[u8]) -> &[u8],
) -> Contents {
    let sections = file.sections().filter_map(|section| {
        section.file_range()?;
        let range = section.compressed_file_range().ok()?;
        Some((
            section_name(section.name().ok()?),
            (section.address(), range),
        ))
    });
    let [entries, names] = symbols(file, base, symbol_name);
    Contents {
        sections: sections.collect(),
        converted: [(".symtab", entries), (".strtab", names)].into(),
        base,
        ..Contents::default()
    }
}

fn kind_of<'data>(section: &impl ObjectSection<'data>) -> Option<elf::SymbolType> {
    match section.kind() {
        SectionKind::Text => Some(elf::STT_FUNC),
        SectionKind::Tls | SectionKind::UninitializedTls => Some(elf::STT_TLS),
        _ if section.name() == Ok(".tls") => Some(elf::STT_TLS),
        SectionKind::Data | SectionKind::UninitializedData => Some(elf::STT_OBJECT),
        _ => None,
    }
}

/// These formats have no sizes, so each symbol is taken to reach to the next.
fn symbols<'data>(file: &impl Object<'data>, base: u64, name: fn(&[u8]) -> &[u8]) -> [Vec<u8>; 2] {
    let sections = file.sections().filter_map(|section| {
        let range = section.address()..section.address() + section.size();
        Some((section.index(), (kind_of(&section)?, range)))
    });
    let sections: std::collections::HashMap<_, _> = sections.collect();
    let thread_locals = sections.values().filter(|(kind, _)| *kind == elf::STT_TLS);
    let first_thread_local = thread_locals.map(|(_, range)| range.start).min();

    let placed = file.symbols().filter_map(|symbol| {
        let (kind, section) = sections.get(&symbol.section_index()?)?;
        Some((symbol.address(), *kind, section.end, symbol))
    });
    let mut placed: Vec<_> = placed.collect();
    placed.sort_by_key(|symbol| symbol.0);
    let (mut entries, mut names, mut next) = (Vec::new(), vec![0], 0);
    for (address, kind, section_end, symbol) in &placed {
        while placed.get(next).is_some_and(|later| later.0 <= *address) {
            next += 1;
        }
        let end = placed
            .get(next)
            .map_or(*section_end, |later| later.0.min(*section_end));
        // The others only mark where a section or a piece of one starts.
        let is_real = |text: &&[u8]| !text.starts_with(b".") && !text.starts_with(b"ltmp");
        let Some(text) = symbol.name_bytes().ok().filter(is_real) else {
            continue;
        };
        let origin = first_thread_local.filter(|_| *kind == elf::STT_TLS);
        entries.push(elf::Sym64 {
            st_name: U32::new(NativeEndian, names.len() as u32),
            st_info: elf::SymbolInfo::new(elf::STB_LOCAL, *kind),
            st_shndx: object::U16::new(NativeEndian, elf::SHN_ABS),
            st_value: U64::new(NativeEndian, address.wrapping_sub(origin.unwrap_or(base))),
            st_size: U64::new(NativeEndian, end.saturating_sub(*address)),
            ..Default::default()
        });
        names.extend_from_slice(name(text));
        names.push(0);
    }
    [pod::bytes_of_slice(&entries).to_vec(), names]
}

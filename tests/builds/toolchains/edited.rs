//! A copy of a program, with other names or types in its debug info.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use gimli::{Dwarf, EndianSlice, LittleEndian, UnitRef};
use heaplens_tests::{Scratch, run};

/// The sections that name things. The last has what `type_name` gives.
const NAMES: [&str; 4] = [".debug_str", ".debug_line_str", ".debug_line", ".rodata"];

type Reader<'a> = EndianSlice<'a, LittleEndian>;

pub struct Edited {
    folder: Scratch,
    program: PathBuf,
    sections: Vec<(&'static str, Vec<u8>)>,
}

impl Edited {
    pub fn of(original: &Path) -> Self {
        let folder = Scratch::create();
        let (mut objcopy, program) = (Command::new("objcopy"), folder.join("program"));
        let names = NAMES.into_iter().chain([".debug_info", ".debug_abbrev"]);
        for name in names.clone() {
            objcopy.arg(format!("--dump-section={name}={name}"));
        }
        run(objcopy.arg(original).arg(&program).current_dir(&*folder));
        let sections = names.filter_map(|name| Some((name, fs::read(folder.join(name)).ok()?)));
        Self {
            sections: sections.collect(),
            folder,
            program,
        }
    }

    pub fn command(&self) -> Command {
        let mut objcopy = Command::new("objcopy");
        for (name, bytes) in &self.sections {
            fs::write(self.folder.join(name), bytes).unwrap();
            objcopy.arg(format!("--update-section={name}={name}"));
        }
        run(objcopy.arg(&self.program).current_dir(&*self.folder));
        Command::new(&self.program)
    }

    fn section(&mut self, name: &str) -> &mut Vec<u8> {
        &mut self
            .sections
            .iter_mut()
            .find(|section| section.0 == name)
            .unwrap()
            .1
    }

    pub fn has(&mut self, text: &str) -> bool {
        memchr::memmem::find(self.section(".debug_str"), text.as_bytes()).is_some()
    }

    /// The two are equally long. Returns how often it was found.
    pub fn replace(&mut self, old: &str, new: &str) -> usize {
        let mut count = 0;
        for (_, bytes) in self
            .sections
            .iter_mut()
            .filter(|section| NAMES.contains(&section.0))
        {
            for at in memchr::memmem::find_iter(bytes, old).collect::<Vec<_>>() {
                bytes[at..at + old.len()].copy_from_slice(new.as_bytes());
                count += 1;
            }
        }
        count
    }

    /// Gives `edit` each unit of the program's own crate, as it was before.
    fn for_each_own_unit(&mut self, mut edit: impl FnMut(&mut Self, UnitRef<Reader>)) {
        let sections = self.sections.clone();
        let load = |id: gimli::SectionId| {
            let section = sections.iter().find(|section| section.0 == id.name());
            gimli::Result::Ok(Reader::new(
                section.map_or(&[], |section| &section.1),
                LittleEndian,
            ))
        };
        let dwarf = Dwarf::load(load).unwrap();
        let mut headers = dwarf.units();
        while let Some(header) = headers.next().unwrap() {
            let unit = dwarf.unit(header).unwrap();
            if unit
                .name
                .is_some_and(|name| name.to_string_lossy().contains("toolchain.rs"))
            {
                edit(self, unit.unit_ref(&dwarf));
            }
        }
    }

    /// By a new string, since a linker lets a short name share the end of a longer one.
    pub fn rename_module(&mut self, old: &str, new: &str) {
        let (strings, mut count) = (self.section(".debug_str"), 0);
        let name = (strings.len() as u32).to_le_bytes();
        strings.extend(new.bytes().chain([0]));
        self.for_each_own_unit(|this, unit| {
            let bytes = &mut this.section(".debug_info")[unit.header.offset().0..];
            for at in entries_named(unit, gimli::DW_TAG_namespace, old) {
                bytes[at + 1..][..4].copy_from_slice(&name);
                count += 1;
            }
        });
        assert!(count > 0);
    }

    /// The new entry is as long as the old, and each unit gets a copy of its abbreviations with one
    /// more.
    pub fn make_usize_a_typedef(&mut self) {
        const CODE: u8 = 127;
        // `DW_TAG_typedef`, no children, `DW_AT_type` as `ref4`, and `DW_AT_name` as `string`.
        const TYPEDEF: [u8; 9] = [CODE, 0x16, 0, 0x49, 0x13, 0x03, 0x08, 0, 0];
        let (original, mut count) = (self.section(".debug_abbrev").clone(), 0);
        self.for_each_own_unit(|this, unit| {
            let find = |name| entries_named(unit, gimli::DW_TAG_base_type, name).pop();
            let Some((usize_at, u64_at)) = find("usize").zip(find("u64")) else {
                return;
            };
            assert!(unit.header.version() == 4 && unit.abbreviations.get(CODE.into()).is_none());
            let abbreviations = this.section(".debug_abbrev");
            let table = (abbreviations.len() as u32).to_le_bytes();
            abbreviations.extend(TYPEDEF);
            abbreviations.extend(&original[unit.header.debug_abbrev_offset().0..]);
            let bytes = &mut this.section(".debug_info")[unit.header.offset().0..];
            bytes[6..10].copy_from_slice(&table);
            let entry = [&[CODE][..], &(u64_at as u32).to_le_bytes(), b"z\0"].concat();
            bytes[usize_at..][..entry.len()].copy_from_slice(&entry);
            count += 1;
        });
        assert!(count > 0);
    }
}

/// Their offsets in the unit.
fn entries_named(unit: UnitRef<Reader>, tag: gimli::DwTag, wanted: &str) -> Vec<usize> {
    let (mut entries, mut found) = (unit.entries(), Vec::new());
    while let Some(entry) = entries.next_dfs().unwrap() {
        let name = entry
            .attr_value(gimli::DW_AT_name)
            .filter(|_| entry.tag() == tag);
        if name.is_some_and(|name| unit.attr_string(name).unwrap().slice() == wanted.as_bytes()) {
            found.push(entry.offset().0);
        }
    }
    found
}

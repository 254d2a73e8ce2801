//! A copy of a program, with other names or types in its debug info.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use gimli::{AttributeValue, DebuggingInformationEntry, Dwarf, EndianSlice, LittleEndian};
use heaplens_tests::{Scratch, run};

/// The sections that name things. The last has what `type_name` gives.
const NAMES: [&str; 4] = [".debug_str", ".debug_line_str", ".debug_line", ".rodata"];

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
        let sections = names.filter_map(|it| Some((it, fs::read(folder.join(it)).ok()?)));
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
        &mut self.sections.iter_mut().find(|it| it.0 == name).unwrap().1
    }

    pub fn has(&mut self, text: &str) -> bool {
        memchr::memmem::find(self.section(".debug_str"), text.as_bytes()).is_some()
    }

    /// The two are equally long. Returns how often it was found.
    pub fn replace(&mut self, old: &str, new: &str) -> usize {
        let mut count = 0;
        for (_, bytes) in self.sections.iter_mut().filter(|it| NAMES.contains(&it.0)) {
            for at in Vec::from_iter(memchr::memmem::find_iter(bytes, old)) {
                bytes[at..at + old.len()].copy_from_slice(new.as_bytes());
                count += 1;
            }
        }
        count
    }

    /// In the units of the program's own crate. The new entry is as long as the old, and each unit
    /// gets a copy of its abbreviations with one more.
    pub fn make_usize_a_typedef(&mut self) {
        const CODE: u8 = 127;
        // `DW_TAG_typedef`, no children, `DW_AT_type` as `ref4`, and `DW_AT_name` as `string`.
        const TYPEDEF: [u8; 9] = [CODE, 0x16, 0, 0x49, 0x13, 0x03, 0x08, 0, 0];
        let (sections, mut count) = (self.sections.clone(), 0);
        let section = |name: &str| {
            sections
                .iter()
                .find(|it| it.0 == name)
                .map_or(&[][..], |it| &it.1)
        };
        let load = |id: gimli::SectionId| {
            gimli::Result::Ok(EndianSlice::new(section(id.name()), LittleEndian))
        };
        let dwarf = Dwarf::load(load).unwrap();
        let mut headers = dwarf.units();
        while let Some(header) = headers.next().unwrap() {
            let unit = dwarf.unit(header).unwrap();
            if !unit
                .name
                .is_some_and(|it| it.to_string_lossy().contains("toolchain.rs"))
            {
                continue;
            }
            let is_named = |entry: &DebuggingInformationEntry<_>, wanted: &str| {
                let name: Option<AttributeValue<_>> = entry.attr_value(gimli::DW_AT_name);
                let name = name.and_then(|it| dwarf.attr_string(&unit, it).ok());
                entry.tag() == gimli::DW_TAG_base_type
                    && name.is_some_and(|it| it.slice() == wanted.as_bytes())
            };
            let find = |name| {
                let mut entries = unit.entries();
                while !is_named(entries.next_dfs().unwrap()?, name) {}
                Some(entries.offset().0)
            };
            let Some((usize_at, u64_at)) = find("usize").zip(find("u64")) else {
                continue;
            };
            assert!(header.version() == 4 && unit.abbreviations.get(CODE.into()).is_none());
            let abbreviations = self.section(".debug_abbrev");
            let table = (abbreviations.len() as u32).to_le_bytes();
            abbreviations.extend(TYPEDEF);
            abbreviations.extend(&section(".debug_abbrev")[header.debug_abbrev_offset().0..]);
            let bytes = &mut self.section(".debug_info")[header.offset().0..];
            bytes[6..10].copy_from_slice(&table);
            let entry = [&[CODE][..], &(u64_at as u32).to_le_bytes(), b"z\0"].concat();
            bytes[usize_at..][..entry.len()].copy_from_slice(&entry);
            count += 1;
        }
        assert!(count > 0);
    }
}

//! The modules and the call stacks of all the program's processes.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use framehop::ExplicitModuleSectionInfo;
use heaplens_analysis::indexed::Indexed;
use heaplens_analysis::model::stacks::{Location, Module, Node, StackId, Stacks};
use object::{Object, ObjectSection};

use crate::working_set::elf::{self, Elf, Segment};

pub struct ModuleFile {
    pub index: u32,
    pub segments: Vec<Segment>,
    pub unwind_tables: ExplicitModuleSectionInfo<Arc<[u8]>>,
}

pub struct Modules {
    program: PathBuf,
    list: Vec<Module>,
    /// The entry point of each.
    entries: Vec<u64>,
    files: HashMap<PathBuf, Option<ModuleFile>>,
}

impl Modules {
    pub fn new(program: &Path) -> Self {
        Self {
            program: program.canonicalize().unwrap_or_else(|_| program.into()),
            list: Vec::new(),
            entries: Vec::new(),
            files: HashMap::new(),
        }
    }

    /// Whether this is a call from a module's entry point, which nothing has called.
    pub fn is_start(&self, location: Location) -> bool {
        const MAX_START_BYTES: u64 = 128;
        let Location::Code {
            module: Some(index),
            address,
        } = location
        else {
            return false;
        };
        address.wrapping_sub(self.entries[index as usize]) < MAX_START_BYTES
    }

    /// `None` if it cannot be read.
    pub fn at(&mut self, path: &Path) -> Option<&ModuleFile> {
        let read = |elf: &Elf| {
            self.list.push(Module {
                path: path.into(),
                build_id: elf.build_id()?.unwrap_or_default().into(),
                is_executable: path == self.program,
                ..Module::default()
            });
            self.entries.push(elf.entry());
            Ok(ModuleFile {
                index: self.list.len() as u32 - 1,
                segments: elf::segments(elf),
                unwind_tables: unwind_tables(elf),
            })
        };
        let file = self.files.entry(path.into());
        file.or_insert_with(|| elf::read(path, read).ok()).as_ref()
    }
}

fn unwind_tables(elf: &Elf) -> ExplicitModuleSectionInfo<Arc<[u8]>> {
    let addresses = |name| {
        let section = elf.section_by_name(name)?;
        Some(section.address()..section.address().checked_add(section.size())?)
    };
    let data = |name| Some(elf.section_by_name(name)?.data().ok()?.into());
    ExplicitModuleSectionInfo {
        text_svma: addresses(".text"),
        got_svma: addresses(".got"),
        eh_frame_svma: addresses(".eh_frame"),
        eh_frame: data(".eh_frame"),
        eh_frame_hdr_svma: addresses(".eh_frame_hdr"),
        eh_frame_hdr: data(".eh_frame_hdr"),
        ..Default::default()
    }
}

/// Each entry is a caller and a location. Entry `i` is stack `i + 1`.
#[derive(Default)]
pub struct StackTree(Indexed<(StackId, Location)>);

impl StackTree {
    pub fn add(&mut self, innermost_first: &[Location]) -> StackId {
        let outermost_first = innermost_first.iter().rev();
        outermost_first.fold(StackId::EMPTY, |caller, &location| {
            StackId(self.0.intern(&(caller, location)) + 1)
        })
    }

    /// Innermost first.
    pub fn locations(&self, mut stack: StackId) -> Vec<Location> {
        let mut locations = Vec::new();
        while let Some(index) = stack.index().checked_sub(1) {
            locations.push(self.0.values[index].1);
            stack = self.0.values[index].0;
        }
        locations
    }

    pub fn into_stacks(self, modules: Modules) -> Stacks {
        let all = [(StackId::EMPTY, Location::Gap)]
            .into_iter()
            .chain(self.0.values);
        Stacks {
            nodes: all
                .map(|(caller, location)| Node { caller, location })
                .collect(),
            modules: modules.list,
            ..Stacks::default()
        }
    }
}

//! The strings, functions, locations and mappings of a profile. Parca needs ids that count from 1.

use std::collections::HashMap;

use super::schema::{Function, Line, Location, Mapping, Profile};
use crate::export::folded::NO_STACK;
use crate::export::printable;
use crate::frames::{FrameTable, NamedFrame};
use crate::indexed::Indexed;
use crate::model::stacks::{self, Module, StackId};
use crate::origin::Origin;

pub(super) const OTHER_STACKS: &str = "[other stacks]";

/// For locations that are no code. Alloy tells stacks apart by address, and takes 0 for none.
const GAP_ADDRESS: u64 = 1;
const NO_STACK_ADDRESS: u64 = 2;
const OTHER_STACKS_ADDRESS: u64 = 3;

pub(super) struct Tables<'a> {
    modules: &'a [Module],
    frames: &'a FrameTable,
    profile: Profile,
    strings: Indexed<String>,
    functions: Indexed<(i64, i64), Function>,
    /// The id of the location that starts with each frame, or 0.
    locations: Vec<u64>,
    placeholders: HashMap<u64, u64>,
    /// The id of each module's mapping, or 0.
    mappings: Vec<u64>,
}

impl<'a> Tables<'a> {
    pub fn new(modules: &'a [Module], frames: &'a FrameTable) -> Self {
        let mut tables = Self {
            modules,
            frames,
            profile: Profile::default(),
            strings: Indexed::default(),
            functions: Indexed::default(),
            locations: vec![0; frames.all().len()],
            placeholders: HashMap::new(),
            mappings: vec![0; modules.len()],
        };
        tables.string("");
        // Readers take the first mapping for the program.
        if let Some(program) = modules.iter().position(|module| module.is_executable) {
            tables.mapping(program, modules[program].bias);
        }
        tables
    }

    pub fn string(&mut self, text: &str) -> i64 {
        self.strings.intern(&*printable(text)).into()
    }

    pub fn into_profile(self) -> Profile {
        Profile {
            strings: self.strings.values,
            functions: self.functions.values,
            ..self.profile
        }
    }

    /// Leaves out the allocator and the containers, so that the leaf is the code that asked for
    /// memory and a flat view means something.
    pub fn stack(&mut self, stack: StackId) -> Vec<u64> {
        let table = self.frames;
        let is_caller = |frame: &NamedFrame| frame.origin > Origin::Container;
        let skipped = table.frames(stack).position(is_caller);
        let (mut skipped, mut ids) = (skipped.unwrap_or(0), Vec::new());
        for (location, frames) in table.by_location(stack) {
            let rest = &frames[skipped.min(frames.len())..];
            skipped = skipped.saturating_sub(frames.len());
            if let Some(first) = rest.first() {
                if self.locations[first.id] == 0 {
                    self.locations[first.id] = self.location(location, rest);
                }
                ids.push(self.locations[first.id]);
            }
        }
        if ids.is_empty() {
            ids.push(self.placeholder(NO_STACK_ADDRESS, NO_STACK));
        }
        ids
    }

    pub fn other_stacks(&mut self) -> Vec<u64> {
        vec![self.placeholder(OTHER_STACKS_ADDRESS, OTHER_STACKS)]
    }

    fn location(&mut self, location: stacks::Location, frames: &[NamedFrame]) -> u64 {
        let stacks::Location::Code { module, address } = location else {
            return self.placeholder(GAP_ADDRESS, &frames[0].label());
        };
        let address = address.saturating_sub(1).max(OTHER_STACKS_ADDRESS + 1);
        let mapping = module.map_or(0, |index| self.mapping(index as usize, address));
        let lines = frames.iter().map(|frame| Line {
            function: self.function(&frame.label(), frame.source.file.as_deref()),
            line: frame.source.line.unwrap_or(0).into(),
        });
        let lines: Vec<_> = lines.collect();
        self.add_location(mapping, address, lines)
    }

    fn placeholder(&mut self, address: u64, name: &str) -> u64 {
        if let Some(&id) = self.placeholders.get(&address) {
            return id;
        }
        let function = self.function(name, None);
        let id = self.add_location(0, address, vec![Line { function, line: 0 }]);
        self.placeholders.insert(address, id);
        id
    }

    fn add_location(&mut self, mapping: u64, address: u64, lines: Vec<Line>) -> u64 {
        let id = self.profile.locations.len() as u64 + 1;
        self.profile.locations.push(Location {
            id,
            mapping,
            address,
            lines,
        });
        id
    }

    fn function(&mut self, name: &str, file: Option<&str>) -> u64 {
        let (name, file) = (self.string(name), self.string(file.unwrap_or("")));
        let id = self.functions.values.len() as u64 + 1;
        self.functions
            .entry((name, file), || Function { id, name, file })
            .id
    }

    /// A snapshot does not know where a module ends, so its mapping grows to hold each address.
    fn mapping(&mut self, index: usize, address: u64) -> u64 {
        if self.mappings[index] == 0 {
            let module = &self.modules[index];
            let bytes = module.build_id.iter();
            let build_id: String = bytes.map(|byte| format!("{byte:02x}")).collect();
            let mapping = Mapping {
                id: self.profile.mappings.len() as u64 + 1,
                start: module.bias,
                limit: module.bias,
                file: self.string(&module.path.to_string_lossy()),
                build_id: self.string(&build_id),
                // Without these, readers would look for the file, and ask the server for names.
                has_functions: true,
                has_files: true,
                has_lines: true,
                has_inlined_calls: true,
            };
            self.mappings[index] = mapping.id;
            self.profile.mappings.push(mapping);
        }
        let mapping = &mut self.profile.mappings[self.mappings[index] as usize - 1];
        mapping.limit = mapping.limit.max(address.saturating_add(1));
        mapping.id
    }
}

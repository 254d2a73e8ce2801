//! Where an entry is declared, and the entry that has a name.

use std::path::PathBuf;

use gimli::AttributeValue;

use super::units::{Entry, Unit, number};
use super::{Call, Die, Program, SourceLine};

impl Program<'_> {
    pub(super) fn declared_at(&mut self, die: Die) -> Option<SourceLine> {
        let (unit, entry) = self.entry(die)?;
        let AttributeValue::FileIndex(index) = entry.attr_value(gimli::DW_AT_decl_file)? else {
            return None;
        };
        let files = unit.with_files();
        let header = files.line_program.as_ref()?.header();
        let file = header.file(index)?;
        let text = |value| files.attr_string(value).ok();
        let parts = [
            files.comp_dir,
            file.directory(header)
                .filter(|_| file.directory_index() != 0)
                .and_then(text),
            text(file.path_name()),
        ];
        let parts = parts.iter().flatten();
        let path: PathBuf = parts
            .map(|part| part.to_string_lossy().into_owned())
            .collect();
        let line = number(&entry, gimli::DW_AT_decl_line)?;
        Some((path.to_string_lossy().into(), line as u32))
    }

    /// The struct `name` of `module`. The unit that has `call` is searched first.
    pub fn type_named(&mut self, module: &str, name: &str, call: &Call) -> Option<Die> {
        let path = format!("{module}::{name}");
        if let Some(&known) = self.parsed.named_types.get(&path) {
            return known;
        }
        let first = call.die.map(|die| die.unit);
        let mut units = first.into_iter().chain(0..self.units().slots.len());
        let found = units.find_map(|index| {
            let unit = self.unit(index).filter(|unit| unit.is_rust())?;
            let mut named = unit.entries_named(module, name).into_iter();
            let found = named.find(|entry| entry.tag() == gimli::DW_TAG_structure_type)?;
            Some(unit.die(found.offset()))
        });
        self.parsed.named_types.insert(path, found);
        found
    }
}

impl Unit {
    /// The entries of this name directly in the namespace with the path `module`.
    pub fn entries_named(&self, module: &str, name: &str) -> Vec<Entry> {
        let has_name = |entry: &Entry, name| self.text(entry, gimli::DW_AT_name) == Some(name);
        let mut found: Vec<(Option<usize>, Option<Entry>)> = vec![(None, None)];
        for segment in module.split("::") {
            let namespaces = self.summary().namespaces.iter().enumerate();
            let below = namespaces.filter(|(_, it)| found.iter().any(|(at, _)| *at == it.parent));
            let named = below.filter_map(|(index, namespace)| {
                let entry = self
                    .entry(namespace.start)
                    .filter(|it| has_name(it, segment))?;
                Some((Some(index), Some(entry)))
            });
            found = named.collect();
            if found.is_empty() {
                break;
            }
        }
        let namespaces = found.iter().filter_map(|(_, entry)| entry.as_ref());
        let children = namespaces.flat_map(|namespace| self.children(namespace));
        children.filter(|child| has_name(child, name)).collect()
    }
}

//! Where an entry is declared, and what is declared beside a function.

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

    /// The type `name` of `module`, in a unit that describes `call`.
    pub fn type_beside(&mut self, call: &Call, module: &str, name: &str) -> Option<Die> {
        let entries = self.with_origins(call.die?);
        entries.iter().find_map(|(unit, _)| {
            let mut named = unit.entries_named(module, name).into_iter();
            let found = named.find(|entry| entry.tag() == gimli::DW_TAG_structure_type)?;
            Some(unit.die(found.offset()))
        })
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

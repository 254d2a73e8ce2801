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

    /// The struct `name` of `module` that has the generic arguments of `call`.
    ///
    /// Its name is not enough: all functions of one signature are spelled like a pointer to them, and
    /// two versions of a crate have the same paths.
    pub fn type_with_arguments_of(&mut self, module: &str, name: &str, call: &Call) -> Option<Die> {
        let (function, path) = (call.die?, format!("{module}::{name}"));
        if let Some(&known) = self.parsed.named_types.get(&(function, path.clone())) {
            return known;
        }
        let arguments = self.type_arguments(call);
        let name = [name, &call.name[call.name.find('<')?..]].concat();
        let first = arguments.first().map(|die| die.unit);
        let mut units = first.into_iter().chain(0..self.units().slots.len());
        let found = units.find_map(|index| {
            let unit = self.unit(index).filter(|unit| unit.is_rust())?;
            let named = unit.entries_named(module, &name).into_iter();
            let structs = named.filter(|entry| entry.tag() == gimli::DW_TAG_structure_type);
            let candidates = structs.filter_map(|entry| {
                let die = unit.die(entry.offset());
                Some((self.other_entries(die, &arguments)?, die))
            });
            Some(candidates.min_by_key(|&(others, _)| others)?.1)
        });
        self.parsed.named_types.insert((function, path), found);
        found
    }

    /// How many generic arguments of `die` are other entries than those wanted, as in another unit they
    /// are. `None` if one has another size.
    fn other_entries(&mut self, die: Die, wanted: &[Die]) -> Option<usize> {
        let of = self.type_of(die);
        let mut others = of.arguments.iter().zip(wanted).filter(|(a, b)| a != b);
        others.try_fold(0, |count, (&own, &wanted)| {
            (self.type_of(own).size == self.type_of(wanted).size).then_some(count + 1)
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
            let below =
                namespaces.filter(|(_, child)| found.iter().any(|(at, _)| *at == child.parent));
            let named = below.filter_map(|(index, namespace)| {
                let entry = self
                    .entry(namespace.start)
                    .filter(|entry| has_name(entry, segment))?;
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

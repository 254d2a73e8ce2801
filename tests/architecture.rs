//! Cargo keeps the crates from importing each other. This does the same for each crate's modules.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex::Regex;

const CRATES: [&str; 6] = [
    "tracker",
    "tracker/analysis",
    "tracker/common",
    "tracker/inspect",
    "tracker/recorder",
    "viewer",
];

type Imports = BTreeMap<String, BTreeSet<String>>;

/// The code of a module and of those below it, without comments and tests.
fn code(path: &Path) -> String {
    if path.file_stem().is_some_and(|name| name == "tests") {
        return String::new();
    }
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap();
        return entries.map(|entry| code(&entry.unwrap().path())).collect();
    }
    let text = fs::read_to_string(path).unwrap_or_default();
    let lines = text.lines().take_while(|line| *line != "mod tests {");
    lines
        .filter(|line| !line.trim().starts_with("//"))
        .collect()
}

/// The names in the crate's root that the code uses. `$crate` is the user's way in.
fn root_names(code: &str) -> BTreeSet<String> {
    let paths = Regex::new(r"[^$]\bcrate::(\w+|\{[^;]*\})").unwrap();
    let later_segments = Regex::new(r"::(\w+|\{[^}]*\})").unwrap();
    let word = Regex::new(r"\w+").unwrap();
    let mut names = BTreeSet::new();
    for path in paths.captures_iter(code) {
        let first_segments = later_segments.replace_all(&path[1], "");
        names.extend(
            word.find_iter(&first_segments)
                .map(|name| name.as_str().to_owned()),
        );
    }
    names
}

/// What each of the crate's top modules imports. A re-exported name counts for its module.
fn imports(source: &Path) -> Imports {
    let root = code(&source.join("lib.rs"));
    let exports = Regex::new(r"(\w+)::(?:\w+::)*(\w+|\{[^}]*\})").unwrap();
    let mut homes = BTreeMap::new();
    for export in exports.captures_iter(&root) {
        for name in export[2].split(['{', '}', ',']) {
            homes.insert(name.trim().to_owned(), export[1].to_owned());
        }
    }
    let mut imports = Imports::new();
    for entry in fs::read_dir(source).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        let names = root_names(&code(&path)).into_iter();
        let homes = names.map(|name| homes.get(&name).cloned().unwrap_or(name));
        let imported = imports.entry(module.to_owned()).or_default();
        imported.extend(homes.filter(|home| home != module));
    }
    imports
}

/// The modules that are part of a cycle of imports, or lead from one cycle to another.
fn in_cycles(mut imports: Imports) -> Imports {
    loop {
        let before = imports.clone();
        imports.retain(|module, imported| {
            imported.retain(|name| before.contains_key(name));
            !imported.is_empty() && before.values().any(|names| names.contains(module))
        });
        if imports == before {
            return imports;
        }
    }
}

#[test]
fn no_two_modules_import_each_other() {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let cycles = CRATES.map(|name| in_cycles(imports(&repository.join(name).join("src"))));
    assert!(cycles.iter().all(Imports::is_empty), "{cycles:#?}");
}

#[test]
fn a_cycle_through_three_modules_is_seen() {
    let sources = [
        ("a", " use crate::{b::{x, y}, d};"),
        ("b", " fn f(_: crate::c::C) {}"),
        ("c", " use crate::a;"),
        ("d", " $crate::a::f()"),
    ];
    let imports = sources.map(|(module, code)| (module.to_owned(), root_names(code)));
    let modules: Vec<_> = in_cycles(imports.into()).into_keys().collect();
    assert_eq!(modules, ["a", "b", "c"]);
}

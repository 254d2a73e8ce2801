//! Holds the library's source to the table of modules in `docs/architecture.md`.

use std::fs;
use std::path::{Path, PathBuf};

/// The row of every module that has none of its own.
const TOP_LEVEL: &str = "top level";

struct Row {
    module: String,
    /// "yes", or else it names each file that may have some.
    unsafe_code: String,
}

struct Source {
    /// Below `tracker/src`, with `/` between folders.
    path: String,
    text: String,
}

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn table() -> Vec<Row> {
    let page = fs::read_to_string(repository().join("docs/architecture.md")).unwrap();
    let lines = page.lines().skip_while(|it| !it.starts_with("| Module |"));
    let row = |line: &str| {
        let cells = Vec::from_iter(line.split('|').map(str::trim));
        Row {
            module: cells[1].replace('`', ""),
            unsafe_code: cells[3].to_owned(),
        }
    };
    let lines = lines.skip(2).take_while(|it| it.starts_with('|'));
    lines.map(row).collect()
}

fn row_of(table: &[Row], path: &str) -> usize {
    let find = |module: &str| table.iter().position(|row| row.module == module);
    let module = path.split('/').next().unwrap();
    find(module).or(find(TOP_LEVEL)).unwrap()
}

fn sources(folder: &str) -> Vec<Source> {
    let mut found = Vec::new();
    for entry in fs::read_dir(repository().join("tracker/src").join(folder)).unwrap() {
        let entry = entry.unwrap();
        let path = format!("{folder}{}", entry.file_name().display());
        if entry.path().is_dir() {
            found.extend(sources(&format!("{path}/")));
        } else if path.ends_with(".rs") {
            let text = fs::read_to_string(entry.path()).unwrap();
            found.push(Source { path, text });
        }
    }
    found
}

/// Words, and each other character by itself, without whole-line comments.
fn tokens(text: &str) -> Vec<&str> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_' || c == '$';
    let mut tokens = Vec::new();
    for line in text.lines().filter(|it| !it.trim().starts_with("//")) {
        let mut rest = line.trim();
        while let Some(first) = rest.chars().next() {
            let word = rest.find(|c| !is_word(c)).unwrap_or(rest.len());
            let (token, after) = rest.split_at(word.max(first.len_utf8()));
            tokens.push(token);
            rest = after.trim_start();
        }
    }
    tokens
}

/// What the file names in the crate's root, outside its tests. `$crate` is the user's way in.
fn imports(source: &Source) -> Vec<&str> {
    if source.path.ends_with("tests.rs") {
        return Vec::new();
    }
    let tokens = tokens(source.text.split("\nmod tests {").next().unwrap());
    let depth = source.path.trim_end_matches("/mod.rs").split('/').count();
    let way_up = ["super", ":", ":"].repeat(depth);
    let mut names = Vec::new();
    for at in 0..tokens.len() {
        let after = |root: &[&'static str]| tokens[at..].strip_prefix(root);
        if let Some(path) = after(&["crate", ":", ":"]).or_else(|| after(&way_up)) {
            names.extend(first_names(path));
        }
    }
    names
}

/// `a` of `a::b`, and `a` and `d` of `{a::{b, c}, d}`.
fn first_names<'a>(path: &[&'a str]) -> Vec<&'a str> {
    if path[0] != "{" {
        return vec![path[0]];
    }
    let (mut names, mut depth) = (Vec::new(), 0);
    for pair in path.windows(2) {
        depth += i32::from(pair[0] == "{") - i32::from(pair[0] == "}");
        match (depth, pair[0]) {
            (0, _) => break,
            (1, "{" | ",") if pair[1] != "}" => names.push(pair[1]),
            _ => {}
        }
    }
    names
}

fn backward_imports(table: &[Row], source: &Source) -> Vec<String> {
    let own_row = row_of(table, &source.path);
    let names = imports(source).into_iter();
    let backward = names.filter(|name| row_of(table, name) > own_row);
    let complaint = |name| format!("{} uses {name}", source.path);
    backward.map(complaint).collect()
}

#[test]
fn a_module_imports_only_from_rows_above_it() {
    let table = table();
    let sources = sources("").into_iter().filter(|it| it.path != "lib.rs");
    let faults = Vec::from_iter(sources.flat_map(|it| backward_imports(&table, &it)));
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn each_way_to_import_backward_is_seen() {
    let source = Source {
        path: "model/example.rs".to_owned(),
        text: "use crate::{\n os::{a, b},\n export::c,\n};\n// crate::entry\n\
               use super::super::analysis;\nuse super::capture;\nfn f(_: crate::Snapshot) {}"
            .to_owned(),
    };
    let names = ["export", "analysis", "Snapshot"];
    let expected = names.map(|it| format!("model/example.rs uses {it}"));
    assert_eq!(backward_imports(&table(), &source), expected);
}

#[test]
fn unsafe_code_is_where_the_table_says() {
    let (table, mut sources) = (table(), sources(""));
    sources.retain(|it| tokens(&it.text).contains(&"unsafe"));
    for Source { path, .. } in &sources {
        let allowed = &table[row_of(&table, path)].unsafe_code;
        let file = format!("`{}`", path.rsplit('/').next().unwrap());
        assert!(
            allowed == "yes" || allowed.contains(&file),
            "{path} has unsafe code"
        );
    }
    for (at, row) in table.iter().enumerate() {
        let has_some = sources.iter().any(|it| row_of(&table, &it.path) == at);
        assert_eq!(has_some, row.unsafe_code != "no", "{}", row.module);
    }
}

#[test]
fn each_row_is_a_folder() {
    for row in table().iter().filter(|it| it.module != TOP_LEVEL) {
        let folder = repository().join("tracker/src").join(&row.module);
        assert!(folder.is_dir(), "{}", row.module);
    }
}

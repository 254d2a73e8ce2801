//! With less debug info, types and paths say less but stay true, and one line says what to set.

#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]

use std::process::Command;

use heaplens_tests::{Linkage, Scratch, compile_program, fixture, run};

/// What `fixtures/holder.rs` prints after each heading.
#[derive(Debug)]
struct Findings {
    type_name: String,
    path: String,
    lost: Vec<String>,
    advice: String,
}

fn findings(flags: &[&str]) -> Findings {
    let folder = Scratch::create();
    let program = folder.join("holder");
    compile_program(&fixture("holder.rs"), &program, Linkage::Dev, flags);
    let output = run(&mut Command::new(program));
    let after = |heading: &str| -> Vec<String> {
        let values = output.lines().filter_map(|line| line.strip_prefix(heading));
        values.map(str::to_owned).collect()
    };
    Findings {
        type_name: after("type: ").concat(),
        path: after("path: ").concat(),
        lost: after("lost: "),
        advice: after("advice: ").concat(),
    }
}

#[track_caller]
fn assert_names_fields(found: &Findings) {
    let path = "static program::SESSIONS -> Vec<Session>[].history -> Vec<Event>";
    assert_eq!((&*found.path, &*found.advice), (path, "none"));
    assert_eq!(found.lost, ["7777"]);
}

#[track_caller]
fn assert_names_the_static(found: &Findings) {
    assert!(
        found.path.starts_with("static program::SESSIONS+"),
        "{found:?}"
    );
    assert!(found.advice.contains("`debug = true`"), "{found:?}");
    assert_eq!(found.lost, ["7777"]);
}

#[test]
fn split_debug_info_has_fields() {
    assert_names_fields(&findings(&["-g", "-Csplit-debuginfo=packed"]));
}

#[test]
fn line_tables_give_types_and_offsets() {
    for level in ["-Cdebuginfo=1", "-Cdebuginfo=line-tables-only"] {
        let found = findings(&[level]);
        assert_eq!(found.type_name, "Vec<Event>");
        assert_names_the_static(&found);
    }
}

#[test]
fn symbols_give_offsets() {
    let found = findings(&["-Cstrip=debuginfo"]);
    assert_eq!(found.type_name, "unknown");
    assert_names_the_static(&found);
}

#[test]
fn a_stripped_program_loses_nothing_that_is_held() {
    let found = findings(&["-Cstrip=symbols"]);
    assert!(found.path.starts_with("static (in holder)"), "{found:?}");
    assert!(found.advice.contains("`strip = false`"), "{found:?}");
    assert!(found.lost.iter().all(|size| size == "7777"), "{found:?}");
}

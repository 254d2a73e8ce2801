//! Runs the program, and makes files for it.

use std::hint::black_box;
use std::path::Path;
use std::process::{Command, Output};

use heaplens::{Capture, Scope};
use heaplens_tests::Scratch;
use serde_json::Value;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_cargo-heaplens");
pub const BEFORE: &str = "../tracker/tests/fixtures/shop-v1-before.heaplens";
pub const AFTER: &str = "../tracker/tests/fixtures/shop-v1.heaplens";
pub const TRACED: &str = "../tracker/tests/fixtures/club-v1.heaplens";

/// Markup of each kind that is written, and a terminal's commands in both forms.
pub const HOSTILE: &str = "</details><img src=x>|\\|``` [a](b) @a\n# b\x1b[2J\u{9b}2J";

pub fn heaplens(arguments: &[&str]) -> Command {
    let mut command = Command::new(PROGRAM);
    for name in ["NO_COLOR", "CLICOLOR", "CLICOLOR_FORCE", "HEAPLENS_TOKEN"] {
        command.env_remove(name);
    }
    command.args(arguments);
    command
}

pub fn run(arguments: &[&str]) -> Output {
    heaplens(arguments).output().unwrap()
}

/// Standard output and standard error.
#[track_caller]
pub fn ended_with(code: i32, output: Output) -> (String, String) {
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(code), "{out}\n{err}");
    (out, err)
}

#[track_caller]
pub fn printed(output: Output) -> String {
    let (out, err) = ended_with(0, output);
    assert_eq!(err, "");
    out
}

#[track_caller]
pub fn complaint(output: Output) -> String {
    let (out, err) = ended_with(2, output);
    assert_eq!(out, "");
    err
}

#[track_caller]
pub fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|cause| panic!("{cause}: {text}"))
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

pub fn path_in(folder: &Path, name: &str) -> String {
    folder.join(name).into_os_string().into_string().unwrap()
}

#[inline(never)]
#[unsafe(export_name = "odd</details><img src=x>|\\|``` [a](b) \x1b[2J\u{9b}2J")]
fn oddly_named() -> Vec<u8> {
    black_box(Vec::with_capacity(30_000))
}

/// Two snapshots in which a label, a scope and a function that allocates 30 kB have hostile names.
pub fn hostile_pair(folder: &Scratch) -> [String; 2] {
    let paths = ["before.heaplens", "after.heaplens"].map(|name| path_in(folder, name));
    let (scope, capture) = (Scope::named(HOSTILE), Capture::new().label(HOSTILE));
    let _inside = scope.enter();
    let before = capture.take().unwrap();
    let _block = oddly_named();
    capture.take().unwrap().save(&paths[1]).unwrap();
    before.save(&paths[0]).unwrap();
    paths
}

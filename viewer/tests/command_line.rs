//! The built program, on the library's sample files.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

const PROGRAM: &str = env!("CARGO_BIN_EXE_cargo-heaplens");
const BEFORE: &str = "../tracker/tests/fixtures/shop-v1-before.heaplens";
const AFTER: &str = "../tracker/tests/fixtures/shop-v1.heaplens";
const TRACED: &str = "../tracker/tests/fixtures/club-v1.heaplens";

fn run(arguments: &[&str]) -> Output {
    Command::new(PROGRAM).args(arguments).output().unwrap()
}

fn printed(output: Output) -> String {
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    assert_eq!(output.status.code(), Some(0));
    String::from_utf8(output.stdout).unwrap()
}

fn complaint(output: Output) -> String {
    assert_eq!((output.status.code(), &*output.stdout), (Some(2), &[][..]));
    String::from_utf8(output.stderr).unwrap()
}

fn scratch_file(name: &str) -> String {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("viewer-{name}"));
    let _ = fs::remove_file(&path);
    path.into_os_string().into_string().unwrap()
}

#[test]
fn show_lists_the_largest_site_first() {
    let text = printed(run(&["show", AFTER]));
    let first_site = text.split("\n\n").nth(1).unwrap().lines().next().unwrap();
    assert!(
        first_site.contains("20.0 kB  100 blocks  shop::open_session"),
        "{text}"
    );
    assert!(!text.contains("__rust_alloc"), "{text}");

    let text = printed(run(&["show", AFTER, "--top", "1", "--all-frames"]));
    assert_eq!(text.matches("__rust_alloc").count(), 1, "{text}");
    assert!(printed(run(&["show", AFTER, "--json"])).contains(r#""kind":"snapshot""#));
}

#[test]
fn diff_runs_as_a_cargo_subcommand() {
    let folder = Path::new(PROGRAM).parent().unwrap();
    // Cargo looks in its own folder first unless that is on the path, after ours.
    let cargo_home = std::env::var_os("CARGO_HOME").map(|home| PathBuf::from(home).join("bin"));
    let path = std::env::join_paths([folder.to_owned()].into_iter().chain(cargo_home)).unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .env("PATH", path)
        .args(["heaplens", "diff", BEFORE, AFTER]);
    let text = printed(cargo.output().unwrap());
    assert!(
        text.contains("grew:\n  +20.0 kB  +100 blocks  shop::open_session"),
        "{text}"
    );
    assert!(
        text.contains("shrank:\n  -50.0 kB  -1 block  shop::load_catalog"),
        "{text}"
    );
    assert_eq!(text, printed(run(&["diff", BEFORE, AFTER])));
}

#[test]
fn export_writes_each_format_of_a_snapshot_and_of_a_diff() {
    for (format, of_snapshot, of_diff) in [
        (
            "flamegraph",
            "shop::open_session (20,000 bytes",
            "shop::load_catalog (50,000 bytes",
        ),
        ("folded", "::new 20000\n", "::from_elem 50000 0\n"),
        ("json", r#""bytes":20000"#, r#""bytes":-50000"#),
    ] {
        let output = scratch_file(format);
        let export = ["export", AFTER, "--format", format, "-o", &output];
        assert_eq!(printed(run(&export)), "");
        assert!(
            fs::read_to_string(&output).unwrap().contains(of_snapshot),
            "{format}"
        );
        printed(run(&[&export[..], &["--since", BEFORE]].concat()));
        assert!(
            fs::read_to_string(&output).unwrap().contains(of_diff),
            "{format}"
        );
    }
    assert!(printed(run(&["export", AFTER, "--format", "folded"])).contains("::new 20000\n"));
}

#[test]
fn bad_input_gets_one_line_and_leaves_the_output_alone() {
    let (cut, output) = (scratch_file("cut.heaplens"), scratch_file("kept.json"));
    fs::write(&cut, &fs::read(AFTER).unwrap()[..100]).unwrap();
    fs::write(&output, "kept").unwrap();
    for (input, cause) in [
        (&*cut, "truncated"),
        ("Cargo.toml", "not a heaplens"),
        ("nowhere", "os error"),
    ] {
        let text = complaint(run(&["export", input, "--format", "json", "-o", &output]));
        assert!(
            text.contains(input) && text.contains(cause) && text.lines().count() == 1,
            "{text}"
        );
    }
    assert_eq!(fs::read_to_string(&output).unwrap(), "kept");
}

#[test]
fn wrong_usage_says_what_is_wrong() {
    assert!(complaint(run(&[])).contains("Usage: cargo heaplens"));
    assert!(complaint(run(&["diff", BEFORE])).contains("<AFTER>"));
    assert!(complaint(run(&["export", AFTER, "--format", "flamegraph"])).contains("--output"));
    assert!(complaint(run(&["export", AFTER, "--format", "png"])).contains("flamegraph, folded"));
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    printed(
        Command::new(PROGRAM)
            .args(["show", AFTER])
            .stdout(writer)
            .output()
            .unwrap(),
    );
}

#[test]
fn show_lists_types_instances_and_paths() {
    let path = "static club::SESSIONS -> HashMap<u64, Session>[].user -> String";
    for (view, filter, expected) in [
        ("types", "Member", "32 B from club::befriend"),
        ("types", "", "young (under 0.1 s); largest: Vec<u64>"),
        ("types", "Nothing", "no type's name contains \"Nothing\""),
        ("instances", "String", "= \"user "),
        ("instances", "Member", "lost indirectly"),
        ("paths", "String", &format!("300 B held by {path}")),
        (
            "paths",
            "HashMap",
            "refers to 40.0 kB of Vec<u64> through [].history",
        ),
    ] {
        let text = printed(run(&["show", TRACED, "--view", view, "--type", filter]));
        assert!(text.contains(expected), "{text}");
        assert!(filter != "Member" || !text.contains("Vec<u64>"), "{text}");
    }
    assert!(complaint(run(&["show", AFTER, "--view", "paths"])).contains("references(true)"));
}

#[test]
fn the_flamegraph_of_holders_needs_references() {
    let output = scratch_file("holders.svg");
    let export = |file| run(&["export", file, "--format", "holders", "-o", &output]);
    assert!(complaint(export(AFTER)).contains("has no references"));
    printed(export(TRACED));
    let svg = fs::read_to_string(&output).unwrap();
    for title in [
        "static club::SESSIONS (27,964 bytes",
        "[].user: String (300 bytes",
        "no holder found (64 bytes",
    ] {
        assert!(svg.contains(title), "no {title}");
    }
}

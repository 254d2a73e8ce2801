//! What a failure leaves behind.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use heaplens::Snapshot;
use heaplens_tests::Scratch;

use crate::support::{fails, lose, only};

#[heaplens::test]
#[ignore = "fails on purpose"]
fn r#größe() {
    lose(9000);
    for bytes in 1..=200 {
        std::mem::forget(std::hint::black_box(vec![0u8; bytes]));
    }
    lose(1);
    lose(2);
    lose(3);
}

/// Runs a test as if without cargo, whose `--target-dir` would win over the variable.
fn into(target: &Path, test: &str) -> Command {
    let mut test = only(test);
    test.env("CARGO_TARGET_DIR", target).env_remove("CARGO");
    test
}

#[test]
fn a_failure_fits_a_screen_and_leaves_its_evidence() {
    let target = Scratch::create();
    let parts = ["heaplens", "heaplens-tests", "leak_tests", "evidence.größe"];
    let folder = target.join(PathBuf::from_iter(parts));
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("stale.svg"), "").unwrap();

    let parts = [
        &format!("evidence: {}\n", folder.display()),
        " test -p heaplens-tests ",
        " -- --exact evidence::größe --include-ignored  # add the features",
        "leak_tests/evidence.rs:12:1",
    ];
    let output = fails(&mut into(&target, "evidence::größe"), &parts);
    let message = output.lines().skip_while(|line| !line.starts_with("leak:"));
    assert!(
        message
            .take_while(|line| !line.starts_with("rerun:"))
            .count()
            < 24
    );

    assert!(!folder.join("stale.svg").exists());
    let command = fs::read_to_string(folder.join("rerun.txt")).unwrap();
    assert!(output.contains(&format!("rerun:    {command}")));
    let leaked = Snapshot::load(folder.join("leaked.heaplens")).unwrap();
    assert_eq!((leaked.bytes(), leaked.blocks()), (9006 + 20_100, 204));
    let process = Snapshot::load(folder.join("process.heaplens")).unwrap();
    assert!(process.blocks() > leaked.blocks());
    let flamegraph = fs::read_to_string(folder.join("leaked.svg")).unwrap();
    assert!(flamegraph.contains("support::lose"));
}

#[test]
fn a_passed_limit_leaves_a_flamegraph_of_what_was_allocated() {
    let target = Scratch::create();
    fails(&mut into(&target, "budgets::bytes::planted"), &[]);
    let folder = target.join("heaplens/heaplens-tests/leak_tests/budgets.bytes.planted");
    let flamegraph = fs::read_to_string(folder.join("allocated.svg")).unwrap();
    assert!(
        flamegraph.contains("3,000 B in 3 allocations") && flamegraph.contains("budgets::work")
    );
    Snapshot::load(folder.join("process.heaplens")).unwrap();

    fails(
        &mut into(&target, "budgets::peak::planted"),
        &["at the peak:"],
    );
    let folder = folder.with_file_name("budgets.peak.planted");
    let flamegraph = fs::read_to_string(folder.join("peak.svg")).unwrap();
    assert!(flamegraph.contains("2,024 B in ") && flamegraph.contains("budgets::work"));
}

#[test]
fn an_unwritable_folder_does_not_hide_the_failure() {
    let scratch = Scratch::create();
    let file = scratch.join("file");
    fs::write(&file, "").unwrap();
    let parts = [
        "9,000 B lost",
        "evidence is incomplete: cannot create",
        "rerun:",
    ];
    fails(&mut into(&file, "evidence::größe"), &parts);
}

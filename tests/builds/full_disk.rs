//! On a disk that is really full nothing is lost or left half written, and the message says why.

use std::path::PathBuf;
use std::sync::LazyLock;

use heaplens_tests::{Scratch, on_tiny_disk};

use crate::cramped::FAILING_TESTS;

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| crate::shared_program("full_disk"));

const CAUSE: &str = "No space left on device";

#[test]
fn a_snapshot_or_a_flamegraph_leaves_the_old_file() {
    let Some(output) = on_tiny_disk(r#""$1""#, &[PROGRAM.as_ref()]) else {
        return;
    };
    for path in ["old", "new"] {
        let message = format!("cannot write {path}: {CAUSE}");
        assert_eq!(output.matches(&message).count(), 3, "{output}");
    }
}

#[test]
fn the_monitor_leaves_only_whole_files_and_goes_on() {
    let scratch = Scratch::create();
    let (log, script) = (scratch.join("log"), r#""$1" "$2" 2>"$2""#);
    let Some(timeline) = on_tiny_disk(script, &[PROGRAM.as_ref(), log.as_ref()]) else {
        return;
    };
    for line in timeline.lines() {
        serde_json::from_str::<serde_json::Value>(line).expect(line);
    }
    let log = std::fs::read_to_string(log).unwrap();
    assert_eq!(log.matches(CAUSE).count(), 1, "{log}");
}

#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn a_test_fails_for_its_leak_and_says_that_it_has_no_evidence() {
    let script = r#"fill; CARGO_TARGET_DIR=$PWD "$1" --test-threads=1 lost check; find . -type f"#;
    let Some(output) = on_tiny_disk(script, &[FAILING_TESTS.as_ref()]) else {
        return;
    };
    let says_why = |line: &&str| line.starts_with("evidence is incomplete") && line.contains(CAUSE);
    assert_eq!(output.lines().filter(says_why).count(), 2, "{output}");
    assert_eq!(output.matches("\nleak: ").count(), 2, "{output}");
    assert!(!output.contains("open it:"), "{output}");
    assert!(output.ends_with("\n\n./filler\n"), "{output}");
}

#[test]
fn a_baseline_that_cannot_be_rewritten_is_kept() {
    let script = r#"export CARGO_MANIFEST_DIR=$PWD CARGO_TARGET_DIR=$PWD
        files() { find heaplens-baselines -type f -exec cksum {} +; }
        HEAPLENS_UPDATE_BASELINES=1 "$1" baseline && before=$(files) || exit
        fill
        ! HEAPLENS_UPDATE_BASELINES=1 "$1" baseline && [ "$(files)" = "$before" ] && "$1" baseline"#;
    let Some(output) = on_tiny_disk(script, &[FAILING_TESTS.as_ref()]) else {
        return;
    };
    let says_why = |line: &str| line.contains("cannot write the baseline") && line.contains(CAUSE);
    assert!(output.lines().any(says_why), "{output}");
}

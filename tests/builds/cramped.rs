//! Under `ulimit -v` a failing test still fails in order, and an export is whole or is refused.

use std::fs;
use std::io::Read;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use heaplens_tests::{Scratch, capped, outcome, repetitions, run};

pub static FAILING_TESTS: LazyLock<PathBuf> =
    LazyLock::new(|| crate::shared_program_with("failing_tests", &["--test"]));
static EXPORTS: LazyLock<PathBuf> = LazyLock::new(|| crate::shared_program("cramped_exports"));

const SHORT: &str = "not enough memory is left";

const FAILED_IN_ORDER: &str = "test result: FAILED. 0 passed; 1 failed";

/// What a test of `FAILING_TESTS` prints.
fn output_of(test: &str, mebibytes: u64, backtrace: &str) -> String {
    let scratch = Scratch::create();
    let mut program = Command::new(&*FAILING_TESTS);
    program
        .args(["--exact", test])
        .env("RUST_BACKTRACE", backtrace)
        .env("CARGO_TARGET_DIR", &*scratch);
    let (_, output) = outcome(capped(&program, mebibytes).current_dir(&*scratch));
    let context = format!("{test} in {mebibytes} MiB, with RUST_BACKTRACE={backtrace}:\n");
    context + &output
}

fn failure(test: &str, mebibytes: u64, backtrace: &str) -> String {
    let output = output_of(test, mebibytes, backtrace);
    assert!(output.contains(FAILED_IN_ORDER), "{output}");
    output
}

fn fails_in_order_under_any_limit(test: &str, cause: &str) {
    let smallest =
        (1..1000).find(|&limit| output_of("plain", limit, "0").contains(FAILED_IN_ORDER));
    // The harness itself can abort where its thread's stack only just fits.
    let smallest = smallest.unwrap() + 6;
    let ample = 256 + 6 * (FAILING_TESTS.metadata().unwrap().len() >> 20);
    let steps_to_double = repetitions(1, 8) as f64;
    let extras = (0..).map(|step| (f64::from(step) / steps_to_double).exp2() as u64);
    let limits = extras
        .map(|extra| smallest + extra)
        .take_while(|&limit| limit < ample / 3);
    for (mebibytes, backtrace) in limits.flat_map(|limit| [(limit, "0"), (limit, "1")]) {
        let output = failure(test, mebibytes, backtrace);
        let causes = [
            cause,
            "memory is left for a snapshot",
            "the verdict is Leak",
            "lack of memory",
        ];
        assert!(
            causes.iter().any(|cause| output.contains(cause)),
            "{output}"
        );
    }
    let output = failure(test, ample, "1");
    let is_whole = output.contains(cause) && output.contains("stack backtrace:");
    assert!(is_whole && !output.contains(SHORT), "{output}");
}

#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn a_lost_block_fails_in_order() {
    fails_in_order_under_any_limit("lost", "\nleak: ");
}

#[test]
fn a_passed_limit_fails_in_order() {
    fails_in_order_under_any_limit("limit", "\nover budget: ");
}

#[test]
fn a_repeated_test_fails_in_order() {
    fails_in_order_under_any_limit("repeat", "\nleak: ");
}

#[test]
fn a_check_fails_in_order() {
    fails_in_order_under_any_limit("check", "\nleak: ");
}

/// Under these limits `cargo metadata` can run, and the test's thread takes a page for each block.
#[test]
fn a_failure_with_little_room_to_read_cargos_metadata_fails_in_order() {
    for mebibytes in (36..=48).step_by(2) {
        failure("check", mebibytes, "0");
    }
}

#[test]
fn each_export_is_refused_in_its_own_format_until_it_fits() {
    let folder = Scratch::create();
    let program = |arguments: &[&str]| {
        run(Command::new(&*EXPORTS)
            .args(arguments)
            .current_dir(&*folder))
    };
    program(&["prepare"]);
    let heap = heaplens::Snapshot::load(folder.join("after.heaplens")).unwrap();
    let error = format!("{SHORT} for a snapshot");
    let json = format!("{{\"error\":\"{SHORT} for this export\"}}\n");
    let comment = format!("# {SHORT} for this export\n");
    // Strings of which one is empty, and the index of the other as a comment.
    let profile = format!("\x32\0\x32\x29{SHORT} for this export\x68\x01");
    let verdict = format!("the verdict is Leak, and {SHORT} for the report");
    let mut exports = vec![
        ("load save flamegraph diff_flamegraph", &error),
        ("text diff_text memory diff_memory", &error),
        ("json diff_json report_json", &json),
        ("folded diff_folded metrics", &comment),
        ("pprof", &profile),
        ("report_text", &verdict),
    ];
    exports.extend(heap.has_references().then_some(("holders", &error)));
    for (names, expected) in exports {
        for (name, thread) in names
            .split(' ')
            .flat_map(|name| [(name, "main"), (name, "thread")])
        {
            program(&[name, thread]);
            let [refusal, made] =
                ["refusal", "made"].map(|name| fs::read(folder.join(name)).unwrap());
            let mut text = String::new();
            match name {
                "pprof" => flate2::read::GzDecoder::new(&*refusal).read_to_string(&mut text),
                _ => (&*refusal).read_to_string(&mut text),
            }
            .unwrap();
            assert_eq!(&text, expected, "{name} on {thread}");
            match name {
                "json" => assert!(made == heap.to_json().as_bytes()),
                "folded" => assert!(made == heap.to_folded().as_bytes()),
                "pprof" => assert!(made == heap.to_pprof()),
                _ => assert!(!made.is_empty(), "{name} on {thread}"),
            }
        }
    }
    // Not even the refusal fits.
    assert_eq!(
        program(&["nothing"]),
        format!("heaplens: {SHORT} for this export\n")
    );
}

#[test]
fn the_endpoint_answers_503_until_there_is_room() {
    let output = run(Command::new(&*EXPORTS).arg("scrape"));
    let (first, second) = output.split_once("HTTP/1.1 200 OK").expect(&output);
    assert!(
        first.contains("HTTP/1.1 503 ") && first.contains(SHORT),
        "{first}"
    );
    assert!(second.contains("\nheaplens_heap_bytes "), "{second}");
}

/// Each line would take a page on the monitor's thread, until the program had none left.
#[test]
#[cfg(all(target_arch = "x86_64", target_env = "gnu"))]
fn a_timeline_is_not_thinned_while_its_blocks_would_not_fit() {
    let (folder, program) = (Scratch::create(), crate::shared_program("cramped_monitor"));
    assert_eq!(run(Command::new(program).current_dir(&*folder)), "done\n");
}

//! Each kind of `leaky_app` is diagnosed as itself from a run of ten seconds.

use std::sync::Mutex;
use std::thread;

use cargo_heaplens::diagnosis::{diagnose, json as diagnosis_json, text as diagnosis_text};
use cargo_heaplens::files::load_runs;
use heaplens_tests::{Scratch, command, repetitions, run};
use serde_json::Value;

/// Fifteen programs at once on two processors would leave each too few samples.
static ONE_TEST_AT_A_TIME: Mutex<()> = Mutex::new(());

/// Runs the kinds side by side, and returns the main diagnosis of each from the last round.
fn assert_diagnosed(program: &str, (name, value): (&str, &str), kinds: &[&str]) -> Vec<Value> {
    let diagnosed = |kind: &str| {
        let folder = Scratch::create();
        let mut app = command(program);
        app.args([kind, "--seconds", "10"]).env(name, value);
        run(app
            .env("HEAPLENS_DIR", &*folder)
            .env("HEAPLENS_SNAPSHOT_AT_EXIT", "off"));
        let found = diagnose(&load_runs(&folder).unwrap().timelines);
        let text = diagnosis_text(&found);
        assert!(
            text.starts_with(&format!("{kind} (")),
            "not {kind}:\n{text}"
        );
        assert!(
            found[1..].iter().all(|other| !other.kind.is_leak()),
            "more than {kind}:\n{text}"
        );
        diagnosis_json(&found)["diagnoses"][0].take()
    };
    let round = |_| {
        thread::scope(|scope| {
            let runs: Vec<_> = kinds
                .iter()
                .map(|kind| scope.spawn(|| diagnosed(kind)))
                .collect();
            runs.into_iter()
                .map(|run| run.join().unwrap())
                .collect::<Vec<_>>()
        })
    };
    (0..repetitions(1, 10))
        .map(round)
        .collect::<Vec<_>>()
        .pop()
        .unwrap()
}

#[test]
fn every_kind_over_the_system_allocator() {
    let _turn = ONE_TEST_AT_A_TIME.lock();
    let kinds = [
        "heap-leak",
        "handle-leak",
        "steady",
        "cache",
        "load",
        "thread-leak",
        "native-leak",
        "mapping-leak",
        "fragmentation",
    ];
    let found = assert_diagnosed(
        env!("CARGO_BIN_EXE_leaky_app"),
        ("HEAPLENS_SAMPLE", "off"),
        &kinds,
    );
    let (heap, handles) = (&found[0], &found[1]);
    assert_eq!(
        heap["sites"][0]["frames"][0]["function"], "leaky_app::service::Service::audit",
        "{heap}"
    );
    assert!(
        heap["evidence"]
            .to_string()
            .contains("HEAPLENS_SNAPSHOT_TREND=on"),
        "{heap}"
    );
    // 150 times `request 1234;`, and the entry of the log.
    assert!(
        (1500.0..2400.0).contains(&heap["per_request"].as_f64().unwrap()),
        "{heap}"
    );
    assert!(
        heap["seconds_to_limit"].is_number() && heap["response_time"].is_object(),
        "{heap}"
    );
    assert!(
        (0.1..0.15).contains(&handles["per_request"].as_f64().unwrap()),
        "{handles}"
    );
}

#[test]
#[cfg(feature = "jemalloc")]
fn over_jemalloc_with_its_figures_and_without() {
    let _turn = ONE_TEST_AT_A_TIME.lock();
    let (program, kinds) = (
        env!("CARGO_BIN_EXE_leaky_app_jemalloc"),
        ["heap-leak", "cache", "steady"],
    );
    thread::scope(|scope| {
        for (figures, is_known) in [("on", true), ("off", false)] {
            scope.spawn(move || {
                let steady =
                    assert_diagnosed(program, ("LEAKY_APP_FIGURES", figures), &kinds).remove(2);
                let lacks_figures = steady
                    .to_string()
                    .contains("Not known: the allocator's free space");
                assert_eq!(lacks_figures, !is_known, "{steady}");
            });
        }
    });
}

#[test]
fn with_a_sampled_heap() {
    let _turn = ONE_TEST_AT_A_TIME.lock();
    let sampled = ("HEAPLENS_SAMPLE", "8 KiB");
    let found = assert_diagnosed(
        env!("CARGO_BIN_EXE_leaky_app"),
        sampled,
        &["heap-leak", "cache", "steady"],
    );
    assert!(
        found[0].to_string().contains("its figures are estimates"),
        "{}",
        found[0]
    );
}

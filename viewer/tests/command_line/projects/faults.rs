//! `cargo heaplens faults`

use std::fs;
use std::process::Output;

use serde_json::Value;

use super::Project;
use crate::support::*;

const PAGES: &str = include_str!("../sources/pages.rs");

fn project(name: &str) -> Project {
    Project::new(name, "", &[("src/main.rs", PAGES)])
}

/// Where the kernel gives no perf events, all there is to test is that the message says what to do.
fn is_refused(output: &Output) -> bool {
    let log = String::from_utf8_lossy(&output.stderr);
    let is_refused = log.contains("perf events are refused");
    if is_refused {
        let remedies = [
            "perf_event_paranoid=2",
            "--cap-add",
            "CONFIG_PERF_EVENTS",
            "raise `ulimit",
        ];
        assert!(remedies.iter().any(|remedy| log.contains(remedy)), "{log}");
        assert_eq!(output.status.code(), Some(2));
    }
    is_refused
}

fn line_of(mark: &str) -> usize {
    let mark = format!("; // {mark}");
    1 + PAGES
        .lines()
        .position(|line| line.ends_with(&mark))
        .unwrap()
}

fn both(faults: &Value) -> u64 {
    faults["minor"].as_u64().unwrap() + faults["major"].as_u64().unwrap()
}

fn sum(rows: &Value, is_wanted: impl Fn(&Value) -> bool) -> u64 {
    let rows = rows.as_array().unwrap().iter();
    rows.filter(|row| is_wanted(row)).map(both).sum()
}

#[test]
fn each_fault_is_put_on_its_line_and_on_what_it_touched() {
    let project = project("touched-pages");
    let output = project.run("faults --json -o out");
    if is_refused(&output) {
        return;
    }
    let (out, log) = ended_with(0, output);
    let profile = json(&out);
    let (stacks, targets) = (&profile["stacks"], &profile["targets"]);
    let (sampled, lost) = (both(&profile["sampled"]), both(&profile["lost"]));
    assert_eq!(
        [sum(stacks, |_| true), sum(targets, |_| true)],
        [sampled; 2]
    );
    let own = json(&fs::read_to_string(project.path("getrusage.json")).unwrap());
    let counted = own[0].as_u64().unwrap() + own[1].as_u64().unwrap();
    for total in [sampled + lost, both(&profile["total"])] {
        assert!(total.abs_diff(counted) * 50 <= counted, "{total} {counted}");
    }
    assert!(profile["total"]["major"].as_u64() >= own[1].as_u64());

    // Under a limit on locked memory the buffers are small, and a busy machine can overflow them.
    if lost > 0 {
        return assert_has(&profile["notes"].to_string(), &["samples were lost"]);
    }
    let page = heaplens_inspect::os::linux::units::page_bytes();
    let is_near = |found: u64, bytes: u64| {
        let (pages, slack) = (bytes / page, bytes / page / 50 + 40);
        assert!(
            found.abs_diff(pages) <= slack,
            "{found} for {pages} pages:\n{}",
            profile["notes"]
        );
    };
    let frames = profile["frames"].as_array().unwrap();
    let passes = |row: &Value, function: &str| {
        let mut stack = row["stack"].as_array().unwrap().iter();
        stack.any(|id| frames[id.as_u64().unwrap() as usize]["function"] == function)
    };
    let cut = profile["cut_stacks"].as_u64().unwrap();
    let is_planted = |row: &Value| {
        row["own_frame"]["line"] == line_of("the touch") && passes(row, "touched_pages::planted")
    };
    // A reader that gets no processor for the whole burst has no stack to lend.
    let (on_line, planted) = (sum(stacks, is_planted), 100_000_000 / page);
    is_near(planted.clamp(on_line, on_line + cut), 100_000_000);
    for (mark, megabytes) in [
        ("the planted block", 100),
        ("the thread's block", 8),
        ("the grown block", 6),
        ("the child's block", 5),
    ] {
        let is_at = |row: &Value| row["site"]["own_frame"]["line"] == line_of(mark);
        is_near(sum(targets, is_at), megabytes * 1_000_000);
    }
    let small = sum(targets, |row| {
        row["site"]["own_frame"]["line"] == line_of("the small blocks")
    });
    assert!(small + cut >= 3_500_000 / page, "{small}");
    let of_file = |row: &Value, end| row["name"].as_str().is_some_and(|name| name.ends_with(end));
    is_near(sum(targets, |row| of_file(row, "/data.bin")), 1_000_000);
    let of_kind = |kind| sum(targets, |row| row["kind"] == kind);
    is_near(of_kind("stack"), 1_000_000);
    assert!(of_kind("other") >= 3_000_000 / page);
    assert!(of_kind("heaplens") > 0 && of_kind("code") > 0);
    let statics = sum(targets, |row| {
        row["kind"] == "file" && of_file(row, "/touched-pages")
    });
    assert!(statics >= 2_000_000 / page);

    assert_has(&log, &["out/flamegraph.svg", "out/report.html"]);
    let read = |name| fs::read_to_string(project.path(name)).unwrap();
    assert_eq!(json(&read("out/faults.json")), profile);
    assert_has(
        &read("out/flamegraph.svg"),
        &["touched_pages::planted", " faults, "],
    );
    ended_with(0, project.run("report out -o again.html"));
    assert_eq!(read("again.html"), read("out/report.html"));
}

/// Two callers fault in turn, at one instruction and with one stack pointer.
#[test]
fn what_is_not_marked_as_a_guess_is_true_and_small_blocks_are_heap() {
    let source = include_str!("../sources/turns.rs");
    let project = Project::new("pages-in-turn", "", &[("src/main.rs", source)]);
    let output = project.run("faults -o out --top 1000");
    if is_refused(&output) {
        return;
    }
    let (text, _) = ended_with(0, output);
    let profile = json(&fs::read_to_string(project.path("out/faults.json")).unwrap());
    let stacks = profile["stacks"].as_array().unwrap();
    let guessed = |row: &Value, key: &str| row["guessed"][key].as_u64().unwrap();
    for (function, most) in [
        ("pages_in_turn::often", 15_000),
        ("pages_in_turn::seldom", 5000),
    ] {
        let rows = stacks
            .iter()
            .filter(|row| row["own_frame"]["function"] == function);
        let certain: u64 = rows.map(|row| both(row) - guessed(row, "line")).sum();
        assert!(certain <= most + 40, "{text}");
    }
    let all = |key| stacks.iter().map(|row| guessed(row, key)).sum::<u64>();
    assert_eq!(all("callers"), profile["guessed_stacks"]);
    assert_eq!(all("callers") > 0, text.contains(" of these)"), "{text}");
    assert!(
        all("line") == 0 || text.contains("(this line is a guess for "),
        "{text}"
    );

    let page = heaplens_inspect::os::linux::units::page_bytes();
    let is_small = |row: &Value| row["kind"] == "heap" && row["site"].is_null();
    let small = sum(&profile["targets"], is_small) + both(&profile["lost"]);
    assert!(small >= 3_500_000 / page, "{text}");
}

#[test]
fn a_crash_is_named_above_the_lists() {
    let output = project("crashing-pages").run("faults -o out --no-tracker --top 3 crash");
    if !is_refused(&output) {
        let (out, _) = ended_with(128 + 6, output);
        assert!(
            out.contains("has no tracker") && !out.contains("heaplens itself"),
            "{out}"
        );
        let crash = "crashing-pages was ended by SIGABRT";
        assert_has(
            &out,
            &[
                crash,
                " lost, ",
                "by call",
                "by what was touched",
                "more stacks",
            ],
        );
    }
}

#[test]
fn a_damaged_profile_is_refused() {
    let project = project("damaged-faults");
    let none = r#"{"minor": 0, "major": 0}"#;
    let dangling = format!(
        r#"{{"kind": "faults", "version": 1, "program": "a", "total": {none}, "sampled": {none},
            "lost": {none}, "unseen": {none}, "guessed_stacks": 0, "cut_stacks": 0,
            "notes": [], "targets": [],
            "stacks": [{{"minor": 1, "major": 0, "stack": [7]}}], "frames": []}}"#
    );
    for (text, cause) in [(&*dangling, "frame that is not listed"), ("{", "EOF")] {
        project.write("out/faults.json", text);
        assert_has(
            &complaint(project.run("report out")),
            &["faults.json", cause],
        );
    }
}

//! What a check prints and leaves behind, and what a passing one costs.

use std::collections::VecDeque;
use std::fs;
use std::path::Path;
use std::sync::Mutex;

use heaplens::{Snapshot, check};
use heaplens_tests::isolated;
use serde_json::{Value, json};

use super::*;

#[allow(clippy::vec_box)] // Each session is meant to be a block of its own.
static SESSIONS: Mutex<Vec<Box<Session>>> = Mutex::new(Vec::new());

struct Session(#[allow(dead_code)] [u64; 23]);

#[inline(never)]
fn log_in() {
    SESSIONS.lock().unwrap().push(Box::new(Session([0; 23])));
}

#[test]
fn a_failure_names_the_rate_the_site_and_the_holder_and_leaves_evidence() {
    isolated(|| {
        SESSIONS.lock().unwrap().reserve(4_000);
        let report = short().run(log_in);
        let panic = std::panic::catch_unwind(|| report.assert_no_leak()).unwrap_err();
        let text = panic.downcast_ref::<String>().unwrap();
        let line = |start: &str| {
            let found = text
                .lines()
                .find_map(|line| line.trim_start().strip_prefix(start));
            found
                .unwrap_or_else(|| panic!("no `{start}` in\n{text}"))
                .trim()
        };
        assert_eq!(
            line("leak:"),
            "184 B per iteration, still held and still growing after 4,000 iterations"
        );
        assert!(line("what").starts_with("1 block per iteration"), "{text}");
        assert!(line("what").contains("Session"), "{text}");
        assert!(
            line("allocated").contains("log_in  tracked/checks/reports.rs:"),
            "{text}"
        );
        assert!(line("held by").contains("SESSIONS"), "{text}");
        assert!(
            line("rerun:").contains("a_failure_names_the_rate"),
            "{text}"
        );
        assert!(text.lines().count() <= 24, "{text}");

        let folder = Path::new(line("evidence:"));
        let [before, after] = ["before", "after"]
            .map(|name| Snapshot::load(folder.join(format!("{name}.heaplens"))).unwrap());
        assert_eq!(after.diff(&before).bytes(), 184 * 4_000);
        assert!(
            fs::read_to_string(folder.join("growth.svg"))
                .unwrap()
                .contains("log_in")
        );

        let whole: Value = serde_json::from_str(&report.to_json()).unwrap();
        assert_eq!(
            (&whole["verdict"], &whole["iterations"]),
            (&json!("leak"), &json!(4_000))
        );
        let leak = &whole["findings"][0];
        let keys = ["verdict", "resource", "per_iteration", "lost"].map(|key| leak[key].clone());
        assert_eq!(
            keys,
            [json!("leak"), json!("heap"), json!(184.0), json!(false)]
        );
        assert!(leak["path_to_root"].as_str().unwrap().contains("SESSIONS"));
        assert_eq!([&leak["certain"], &leak["guess"]], [true, false]);
        assert!(leak["frames"].to_string().contains("log_in"));
    });
}

#[test]
fn a_check_leaves_nothing_in_the_heap() {
    without_graph(|| {
        let mut kept = Vec::with_capacity(4_000);
        let before = heaplens::snapshot();
        let report = short().suppress("unmatched").run(|| kept.push(block(8)));
        assert_verdict(&report, Verdict::Leak);
        kept.clear();
        crate::support::assert_unchanged_since(&before);
    });
}

/// Debug info is read from a second mapping of the program's file.
fn mappings_of_the_program() -> usize {
    let program = std::env::current_exe().unwrap();
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    maps.matches(program.to_str().unwrap()).count()
}

#[test]
fn a_check_that_leaves_no_block_reads_no_debug_info() {
    isolated(|| {
        let before = mappings_of_the_program();
        check(|| block(100)).assert_no_leak();
        assert_eq!(mappings_of_the_program(), before);
        let mut kept = None;
        check(|| kept = Some(block(100))).assert_no_leak();
        assert!(mappings_of_the_program() > before);
    });
}

#[test]
fn a_cache_that_is_searched_for_lost_blocks_interrupts_no_neighbour() {
    isolated(|| {
        let sleeper = std::thread::spawn(|| {
            // SAFETY: takes no argument. It returns when a signal has been handled.
            unsafe { libc::pause() };
        });
        let mut recent = VecDeque::new();
        let report = check(|| {
            recent.push_front(block(100));
            recent.truncate(2_000);
        });
        assert_verdict(&report, Verdict::Bounded);
        assert!(!sleeper.is_finished());
    });
}

//! `heaplens::check` on real leaks, and on what only looks like one.

mod counters;
mod heap;
mod holders;
mod lost;
mod neighbours;
mod options;
mod reports;
mod slabs;

use std::hint::black_box;

use heaplens::{Check, Finding, Report, Resource, Verdict};
use heaplens_tests::Isolation;

/// For where the budget is not what is tested.
fn short() -> Check {
    Check::new().max_iterations(4_000)
}

/// The same for shapes that take more iterations to show.
fn long() -> Check {
    Check::new().max_iterations(20_000)
}

/// Runs the test with the heap graph and without, and tells it which.
#[track_caller]
fn with_and_without_graph(body: impl FnOnce(bool)) {
    Isolation::for_each("HEAPLENS_REFERENCES", &["on", "off"])
        .run(|| body(std::env::var("HEAPLENS_REFERENCES").unwrap() == "on"));
}

/// Runs a test that is about trends, and spares it the graph.
#[track_caller]
fn without_graph(body: impl FnOnce()) {
    Isolation::for_each("HEAPLENS_REFERENCES", &["off"]).run(body);
}

/// Gives the closure the number of the iteration, from 1.
fn counting(mut work: impl FnMut(usize)) -> impl FnMut() {
    let mut count = 0;
    move || {
        count += 1;
        work(count);
    }
}

fn block(size: usize) -> Vec<u8> {
    black_box(Vec::with_capacity(size))
}

fn leaks(report: &Report, resource: Resource) -> Vec<Finding<'_>> {
    let is_leak =
        |finding: &Finding| finding.verdict() == Verdict::Leak && finding.resource() == resource;
    report.findings().filter(is_leak).collect()
}

/// Only `resource` leaks, and within a tenth of `rate`.
#[track_caller]
fn assert_leaks(report: &Report, resource: Resource, rate: f64) {
    assert_eq!(report.verdict(), Verdict::Leak, "{report}");
    let found: f64 = leaks(report, resource)
        .iter()
        .map(Finding::per_iteration)
        .sum();
    assert!(
        (found / rate - 1.0).abs() < 0.1,
        "{found}, not {rate}\n{report}"
    );
    let mut others = report
        .findings()
        .filter(|finding| finding.resource() != resource);
    assert!(
        others.all(|finding| finding.verdict() < Verdict::Undecided),
        "{report}"
    );
}

#[track_caller]
fn assert_verdict(report: &Report, verdict: Verdict) {
    assert_eq!(report.verdict(), verdict, "{report}");
}

fn passes_through(finding: &Finding, function: &str) -> bool {
    let mut functions = finding.frames().filter_map(|frame| frame.function());
    functions.any(|name| name.contains(function))
}

//! `cargo heaplens test`

use std::fs;

use super::{Project, failed_tests};
use crate::markdown;
use crate::support::*;

const DEPENDENCY: &str = "[dev-dependencies]\nHEAPLENS";

#[test]
fn all_failures_of_all_test_programs_are_in_one_report() {
    let files = [
        ("tests/orders.rs", include_str!("../sources/orders.rs")),
        ("tests/stock.rs", include_str!("../sources/stock.rs")),
    ];
    let project = Project::new("tested-shop", DEPENDENCY, &files);
    let (out, log) = ended_with(101, project.run("test --json -o leaks"));
    assert_has(&log, &["test bad_order ... FAILED"]);
    let summary = json(&out);
    let failures = summary["failures"].as_array().unwrap();
    let names = [
        "tested-shop/orders/bad_order",
        "tested-shop/orders/bad_on_another_thread",
        "tested-shop/stock/bad_peak",
    ];
    assert_eq!(
        failures
            .iter()
            .map(|failure| &failure["name"])
            .collect::<Vec<_>>(),
        names
    );
    assert_eq!(summary["other_failures"], serde_json::json!(["bad_sum"]));
    assert_eq!(summary["passed"], 3);
    let page = project.path(summary["report"].as_str().unwrap());
    assert_has(&fs::read_to_string(&page).unwrap(), &["<html"]);

    let (out, _) = ended_with(101, project.run("test -o leaks --markdown --quiet"));
    assert_has(
        &out,
        &["3 tests failed on memory and 1 otherwise", "`bad_sum`"],
    );
    let (_, blocks) = markdown::read(&out);
    assert_eq!(blocks.len(), 3);
    assert_has(&blocks[0], &["leak: 700 B", "forget_order", "rerun:"]);

    let (out, _) = ended_with(
        101,
        project.run("test -o leaks --test stock -- --nocapture"),
    );
    let (_, summary) = out
        .split_once("heaplens: 1 test failed on memory")
        .expect(&out);
    assert_has(
        summary,
        &[names[2], "max_peak", "report: leaks/report.html"],
    );

    for (line, passed) in [("good", "2 tests"), ("--test stock plain", "1 test")] {
        let (out, _) = ended_with(0, project.run(&format!("test -o leaks {line}")));
        assert_has(&out, &[&format!("heaplens: {passed} passed")]);
    }
    assert_eq!(project.files("leaks", ""), [""; 0]);
    ended_with(0, project.run("test --no-run"));
}

#[test]
fn a_loss_on_a_shared_thread_is_settled_by_running_its_tests_alone() {
    let files = [("tests/pool.rs", include_str!("../sources/pool.rs"))];
    let project = Project::new("tested-pool", DEPENDENCY, &files);
    let (out, log) = ended_with(101, project.run("test --json -o leaks -- --test-threads=2"));
    assert_has(
        &log,
        &[
            "2 passed",
            "no test has failed for it",
            "running guilty alone",
        ],
    );
    let summary = json(&out);
    let failures = summary["failures"].as_array().unwrap();
    let names: Vec<_> = failures.iter().map(|failure| &failure["name"]).collect();
    assert_eq!(names, ["tested-pool/pool/guilty"]);
    assert_has(
        failures[0]["message"].as_str().unwrap(),
        &["leak: 800 B lost"],
    );
    assert_eq!(
        (&summary["passed"], &summary["success"]),
        (&1.into(), &false.into())
    );
}

#[test]
fn a_project_keeps_its_own_copy_and_its_plain_tests_are_checked_too() {
    let files = [
        ("src/lib.rs", include_str!("../sources/own_copy.rs")),
        ("tests/bare.rs", "#[heaplens::test] fn good() {}"),
    ];
    let project = Project::new("own-copy", DEPENDENCY, &files);
    let summary = json(&ended_with(101, project.run("test --json -o leaks")).0);
    assert_eq!(failed_tests(&summary), ["bad_beside_a_check", "bad_plain"]);
    assert_eq!(summary["other_failures"], serde_json::json!([]));
    assert_eq!(summary["checked"], 8);
}

#[test]
fn the_recipe_tracks_tests_and_leaves_programs_alone() {
    let manual = include_str!("../../../../docs/tests.md");
    let features = r#"features = ["global-allocator"]"#;
    assert_has(manual, &[features]);
    let source = "fn main() {}\n#[test] fn bad() { heaplens::measure(|| Box::leak(Box::new(1))); }";
    let files = [
        ("src/main.rs", source),
        ("tests/marked.rs", "#[heaplens::test] fn good() {}"),
    ];
    let project = Project::new(
        "recipe",
        &format!("{DEPENDENCY}\nheaplens.{features}"),
        &files,
    );
    ended_with(0, project.cargo("test").output().unwrap());
    let (tree, _) = ended_with(0, project.cargo("tree --edges=normal").output().unwrap());
    assert_eq!(tree.lines().count(), 1, "{tree}");
    let summary = json(&ended_with(101, project.run("test --json -o leaks")).0);
    assert_eq!(failed_tests(&summary), ["bad"]);
}

#[test]
fn tests_that_do_not_build_are_reported_so() {
    let project = Project::new("broken-tests", "", &[("src/lib.rs", "broken")]);
    let (out, log) = ended_with(101, project.run("test --markdown"));
    assert!(
        out.contains("did not build") && !log.contains("#[global_allocator]"),
        "{out}{log}"
    );
}

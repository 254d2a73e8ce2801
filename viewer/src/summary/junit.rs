//! JUnit's XML, with the attributes `file` and `line` by which CI services place a failure.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::lines;
use crate::output::printable_lines;
use crate::test_run::{Results, crate_name};

/// `root` is the workspace's folder.
pub fn report(results: &Results, root: &Path) -> Result<String> {
    let mut suites: BTreeMap<String, Vec<TestCase>> = BTreeMap::new();
    let mut add = |suite: &str, mut case: TestCase| {
        case.set_classname(suite);
        suites.entry(suite.to_owned()).or_default().push(case);
    };
    // A test can panic with the wrong message, which only the harness knows.
    for test in results
        .clean
        .iter()
        .filter(|test| !results.others.contains(&test.name))
    {
        add(
            &test.crate_name(),
            TestCase::new(&test.name, TestCaseStatus::success()),
        );
    }
    let repository = lines::repository(root);
    for failure in &results.failures {
        let suite = crate_name(&failure.program);
        let name = failure.test.clone().unwrap_or_else(|| failure.name());
        let lines = lines::of_failure(failure, root, &repository);
        if lines.is_empty() {
            add(&suite, failed(&name, &failure.message));
        }
        // A case has one line, so each further leak is a case of its own.
        for (count, line) in (1..).zip(lines) {
            let mut case = match count {
                1 => failed(&name, &failure.message),
                _ => failed(&format!("{name} (leak {count})"), &failure.message),
            };
            case.extra.insert("file".into(), line.file.into());
            case.extra
                .insert("line".into(), line.number.to_string().into());
            add(&suite, case);
        }
    }
    for name in &results.others {
        add("other failures", failed(name, "it failed, not on memory"));
    }
    if !results.status.success() && results.failures.is_empty() && results.others.is_empty() {
        add(
            "other failures",
            failed("cargo", "the tests did not build or did not finish"),
        );
    }
    for unchecked in &results.unchecked {
        let mut status = TestCaseStatus::skipped();
        status.set_message(&unchecked.cause);
        add("not checked", TestCase::new(&unchecked.name, status));
    }

    let mut report = Report::new("heaplens");
    for (name, cases) in suites {
        let mut suite = TestSuite::new(name);
        suite.add_test_cases(cases);
        report.add_test_suite(suite);
    }
    Ok(report.to_string()?)
}

fn failed(name: &str, message: &str) -> TestCase {
    let message = printable_lines(message);
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Failure);
    status.set_message(message.lines().next().unwrap_or_default());
    status.set_description(&message);
    TestCase::new(name, status)
}

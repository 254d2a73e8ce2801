//! Adopting `cargo heaplens test` on a suite that leaks already, and in pull requests.

use std::fs;

use quick_junit::{Report, TestCaseStatus};

use super::{Project, failed_tests};
use crate::support::*;

/// Each test's body is a line of its own, after the two functions.
fn suite(bodies: &[&str]) -> String {
    let mut source = "fn node() { Box::leak(std::hint::black_box(Box::new([1u8; 40]))); }\n\
                      fn label() { std::hint::black_box(String::from(\"label\")).leak(); }\n"
        .to_owned();
    for (number, body) in bodies.iter().enumerate() {
        source += &format!("#[test] fn t{number}() {{ {body} }}\n");
    }
    source
}

#[test]
fn only_new_losses_fail_once_the_old_ones_are_accepted() {
    // It loses one more block in each run.
    let rising = r#"let runs = std::fs::read("runs").unwrap_or_default(); std::fs::write("runs", [&runs[..], b"."].concat()).unwrap(); (0..=runs.len()).for_each(|_| label())"#;
    let old = ["node(); node()", "node()", "", rising];
    let project = Project::new("adopted", "", &[("src/lib.rs", &suite(&old))]);
    let (_, log) = ended_with(0, project.run("test --lib -o leaks --accept"));
    assert_has(&log, &["the losses of 3 tests", "heaplens.supp"]);
    let file = fs::read_to_string(project.path("heaplens.supp")).unwrap();
    let lines: Vec<_> = file.lines().filter(|line| !line.starts_with('#')).collect();
    let expected = [
        "test:adopted/adopted/t0 blocks:2 leak:^adopted::node$",
        "test:adopted/adopted/t1 blocks:1 leak:^adopted::node$",
        "test:adopted/adopted/t3 leak:^adopted::label$",
    ];
    assert_eq!(lines, expected);

    // More blocks, another function, and a known function in another test. All lines have moved.
    let new = [
        "node(); node(); node()",
        "node(); label()",
        "node()",
        rising,
    ];
    project.write("src/lib.rs", &format!("\n\n{}", suite(&new)));
    let summary = json(&ended_with(101, project.run("test --lib -o leaks --json")).0);
    assert_eq!(failed_tests(&summary), ["t0", "t1", "t2"]);
    let message = |at: usize| summary["failures"][at]["message"].as_str().unwrap();
    assert_has(message(0), &["may lose 2 blocks at"]);
    assert!(message(1).starts_with("leak: 5 B lost"), "{}", message(1));

    ended_with(0, project.run("test --lib -o leaks --accept"));
    project.write("heaplens.supp", "test:t0 blocks:two leak:node");
    let error = complaint(project.run("test --lib -o leaks"));
    assert_has(&error, &["heaplens.supp, line 1", "a whole number"]);
}

#[test]
fn an_accepted_loss_excuses_no_callee_no_namesake_and_no_other_doctest() {
    let lose = "std::mem::forget(std::hint::black_box(vec![1u8; 9]));";
    let doctest = |code: &str| format!("/// ```\n/// {code}\n/// ```\n");
    let late = "#[test] fn late() { thread_local!(static KEPT: std::cell::Cell<Option<&'static u64>> = \
                Default::default()); KEPT.set(Some(Box::leak(Box::new(1)))) }\n";
    let library = |doctests: &str, body: &str| {
        format!(
            "{doctests}pub fn old() {{ {lose} }}\n{late}#[test] fn own() {{ {body} }}\n#[test] fn same() {{ old() }}"
        )
    };
    let files = [
        ("src/lib.rs", &*library(&doctest(lose), lose)),
        ("tests/other.rs", "#[test] fn same() {}"),
    ];
    let project = Project::new("narrow", "", &files);
    ended_with(0, project.run("test -o leaks --accept -- --test-threads=1"));
    let file = fs::read_to_string(project.path("heaplens.supp")).unwrap();
    assert_eq!(file.matches(" blocks:1 ").count(), 4, "{file}");

    let doctests = doctest(&format!("let _new = 1; {lose}")) + &doctest(lose);
    project.write("src/lib.rs", &library(&doctests, "old()"));
    project.write("tests/other.rs", "#[test] fn same() { narrow::old() }");
    let summary = json(&ended_with(101, project.run("test -o leaks --json")).0);
    assert_eq!(
        failed_tests(&summary),
        ["own", "same", "src/lib.rs - old (line 1)"]
    );
}

#[test]
fn each_leak_is_put_on_its_line_in_the_repository() {
    let manifest = "[workspace]\n[package]\nname = 'reviewed'\nedition = '2024'";
    let files = [
        (".git/HEAD", ""),
        ("a,b/Cargo.toml", manifest),
        (
            "a,b/src/lib.rs",
            &suite(&["node(); label()", "", "panic!()"]),
        ),
    ];
    let project = Project::new("unused", "", &files);
    let line = "test --lib -o leaks --manifest-path a,b/Cargo.toml --format";

    let (out, _) = ended_with(101, project.run(&format!("{line} github")));
    let starts = [
        "::error file=a%2Cb/src/lib.rs,line=1,title=heaplens%3A reviewed/reviewed/t0::leak: ",
        "::error file=a%2Cb/src/lib.rs,line=2,title=",
        "::error title=heaplens::t2 failed",
        "heaplens: 1 test failed on memory and 1 otherwise",
    ];
    assert_eq!(out.lines().count(), starts.len(), "{out}");
    assert!(
        out.lines()
            .zip(starts)
            .all(|(line, start)| line.starts_with(start)),
        "{out}"
    );

    let (out, _) = ended_with(101, project.run(&format!("{line} junit")));
    let report = Report::deserialize_from_str(&out).unwrap();
    let cases = report
        .test_suites
        .iter()
        .flat_map(|suite| &suite.test_cases);
    let cases = cases.map(|case| {
        let has_passed = matches!(case.status, TestCaseStatus::Success { .. });
        let place: Vec<_> = case.extra.values().map(|value| value.as_str()).collect();
        (case.name.as_str(), has_passed, place.join(":"))
    });
    let expected = [
        ("t2", false, ""),
        ("t1", true, ""),
        ("t0", false, "a,b/src/lib.rs:1"),
        ("t0 (leak 2)", false, "a,b/src/lib.rs:2"),
    ];
    let expected = expected.map(|(name, has_passed, place)| (name, has_passed, place.to_owned()));
    assert_eq!(cases.collect::<Vec<_>>(), expected);
}

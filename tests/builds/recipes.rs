//! The recipes of docs/tests.md, in a workspace that already uses jemalloc.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use heaplens_tests::{fixture, outcome, run, target_folder};

const FEATURE: &str = "--features=engine/leak-tests";
/// Each test but the doctests, and its evidence folder.
const TESTS: [(&str, &str); 6] = [
    ("engine_unit", "engine/engine/engine_unit"),
    ("engine_integration", "engine/outside/engine_integration"),
    ("tests::service_unit", "service/service/tests.service_unit"),
    ("service_program", "service/run-service/service_program"),
    (
        "service_integration",
        "service/many-requests/service_integration",
    ),
    ("r#match", "service/many-requests/r#match"),
];

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let below = |path: PathBuf| {
        if path.is_dir() {
            files(&path)
        } else {
            vec![path]
        }
    };
    paths.flat_map(below).collect()
}

/// A copy with our lock file, so that it shares the builds of our dependencies.
fn copy_of_workspace() -> PathBuf {
    let (source, copy) = (fixture("workspace"), target_folder().join("tmp/recipes"));
    for file in files(&source) {
        let text = fs::read_to_string(&file).unwrap();
        let text = text.replace("../../..", repository().to_str().unwrap());
        let path = copy.join(file.strip_prefix(&source).unwrap());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    fs::copy(repository().join("Cargo.lock"), copy.join("Cargo.lock")).unwrap();
    copy
}

fn shell(workspace: &Path, line: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", line]).current_dir(workspace);
    for (name, _) in env::vars_os() {
        if name.to_string_lossy().starts_with("NEXTEST") {
            shell.env_remove(name);
        }
    }
    shell.env("CARGO_TARGET_DIR", target_folder());
    shell.envs([("RUST_BACKTRACE", "0"), ("CARGO_TERM_COLOR", "never")]);
    shell
}

#[track_caller]
fn with_a_leak(workspace: &Path, line: &str) -> String {
    let (has_passed, output) = outcome(shell(workspace, line).env("PLANT", "1"));
    println!("$ {line}\n{output}");
    assert!(!has_passed);
    output
}

fn rerun_commands(output: &str) -> Vec<&str> {
    let lines = output.lines().map(str::trim);
    let commands = lines.filter_map(|line| line.strip_prefix("rerun:"));
    commands.map(str::trim).collect()
}

#[test]
fn a_planted_leak_fails_each_kind_of_test() {
    let workspace = copy_of_workspace();
    // No timeout: a cold build may take any time.
    let build = format!("cargo test --no-run {FEATURE}");
    let build = shell(&workspace, &build).output().unwrap();
    assert!(
        build.status.success(),
        "{}",
        String::from_utf8_lossy(&build.stderr)
    );

    let all = format!("cargo test --no-fail-fast {FEATURE}");
    let output = run(&mut shell(&workspace, &all));
    assert_eq!(output.matches(" ... ok\n").count(), 8, "{output}");

    let evidence = target_folder().join("heaplens");
    for package in ["engine", "service"] {
        let _ = fs::remove_dir_all(evidence.join(package));
    }
    let output = with_a_leak(&workspace, &all);
    assert_eq!(output.matches(" ... FAILED\n").count(), 8);
    assert_eq!(output.matches("\nleak: 100 B ").count(), 8);
    let doctests = ["engine/doctests", "service/doctests"];
    for folder in TESTS.map(|test| test.1).iter().chain(&doctests) {
        let files = files(&evidence.join(folder));
        for extension in ["heaplens", "svg"] {
            let has_extension =
                |file: &PathBuf| file.extension().is_some_and(|found| found == extension);
            assert!(files.iter().any(has_extension), "{folder} has {files:?}");
        }
    }
    let commands = rerun_commands(&output);
    assert_eq!(commands.len(), 8);
    for command in commands {
        let again = with_a_leak(&workspace, command);
        // A doctest does not know its name, so both packages' run.
        let tests = if command.contains(" --doc ") { 2 } else { 1 };
        assert_eq!(again.matches(" ... FAILED\n").count(), tests);
        assert_eq!(rerun_commands(&again), vec![command; tests]);
    }

    let all = format!("cargo nextest run --no-fail-fast {FEATURE}");
    assert!(run(&mut shell(&workspace, &all)).contains("6 tests run: 6 passed"));
    let output = with_a_leak(&workspace, &all);
    assert!(output.contains("6 tests run: 0 passed, 6 failed"));
    let commands = rerun_commands(&output);
    for name in ["engine_unit", "'r#match'"] {
        let command = commands
            .iter()
            .find(|command| command.ends_with(name))
            .unwrap();
        assert!(command.starts_with("cargo nextest run "));
        assert!(with_a_leak(&workspace, command).contains("1 test run: 0 passed, 1 failed"));
    }
}

#[test]
fn the_manual_shows_the_code_that_is_tested() {
    let benchmarks = ["criterion.rs", "divan.rs"];
    let benchmarks = benchmarks.map(|name| repository().join("benches/recipes").join(name));
    for (page, title, files) in [
        ("tests.md", "Recipes", files(&fixture("workspace"))),
        ("peak-and-churn.md", "In benchmarks", benchmarks.into()),
    ] {
        let tested = String::from_iter(files.iter().map(|file| fs::read_to_string(file).unwrap()));
        let manual = fs::read_to_string(repository().join("docs").join(page)).unwrap();
        let section = manual.split("\n## ").find(|it| it.starts_with(title));
        let blocks: Vec<_> = section.unwrap().split("```").skip(1).step_by(2).collect();
        assert!(blocks.len() >= 3);
        for block in blocks {
            let (_language, code) = block.split_once('\n').unwrap();
            assert!(tested.contains(code), "not tested:\n{code}");
        }
    }
}

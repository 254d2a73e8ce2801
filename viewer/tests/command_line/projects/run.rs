//! `cargo heaplens run`

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use heaplens_inspect::os::signal::send_signal;
use heaplens_tests::target_folder;

use super::{Project, SHOP};
use crate::support::*;

const DEPENDENCY: &str = "[dependencies]\nHEAPLENS\n[features]\ndiscounts = []";
const EMPTY: &str = "fn main() {}";

#[test]
fn a_peak_that_no_snapshot_has_is_not_passed_over() {
    let source = "fn main() {
        let nap = || std::thread::sleep(std::time::Duration::from_secs(1));
        let _kept = std::hint::black_box(vec![0u8; 2_000_000]);
        nap();
        drop(std::hint::black_box(vec![0u8; 300_000_000]));
        nap();
        std::process::abort();
    }";
    let project = Project::new("aborting", "", &[("src/main.rs", source)]);
    let (out, _) = ended_with(134, project.run("run -o logs"));
    let (shown, warning) = ended_with(0, project.run("show logs --view peak"));
    // Whether the spike gets a snapshot depends on how long the earlier ones took.
    for text in [out, shown + &warning] {
        assert_has(&text, &["no snapshot at its exit", "302 MB"]);
    }
}

#[test]
fn a_leak_is_diagnosed_and_not_held_against_the_next_run() {
    let project = Project::new("leaking-shop", DEPENDENCY, &[("src/main.rs", SHOP)]);
    let (out, log) = ended_with(1, project.run("run --json -o logs -- leak 10"));
    let main = &json(&out)["diagnoses"][0];
    assert_eq!(main["kind"], "heap-leak", "{out}");
    assert_has(&main.to_string(), &["keep_receipt"]);
    assert_has(&log, &["open with", "logs/report.html"]);
    let page = fs::read_to_string(project.path("logs/report.html")).unwrap();
    assert_has(&page, &["<html", "leaking-shop"]);
    assert_eq!(ended_with(1, project.run("diagnose logs --json")).0, out);

    let (out, _) = ended_with(0, project.run("run -o logs -- idle 0"));
    assert_has(&out, &["undecided", "live at the exit", "keep_receipt"]);
    assert_has(&out, &["\npeak: ", "\nchurn: "]);
    let timelines = project.files("logs", ".timeline");
    assert_eq!(timelines.len(), 2);
    assert_has(
        &ended_with(1, project.run("diagnose logs")).0,
        &["heap-leak", "keep_receipt"],
    );

    project.write("logs/damaged.timeline", "not one\n");
    assert_has(
        &ended_with(1, project.run("diagnose logs")).1,
        &["damaged.timeline"],
    );
    timelines
        .iter()
        .for_each(|file| fs::remove_file(file).unwrap());
    for (line, name) in [
        ("diagnose logs", "damaged.timeline"),
        ("diagnose src", "src"),
    ] {
        let error = complaint(project.run(line));
        assert!(
            error.contains(name) && error.lines().count() == 1,
            "{error}"
        );
    }
}

#[test]
fn arguments_go_to_cargo_and_to_the_program_whose_status_wins() {
    let files = [
        ("src/bin/other.rs", "broken"),
        ("src/bin/busy-shop.rs", SHOP),
    ];
    let sections = format!("default-run = 'busy-shop'\n{DEPENDENCY}");
    let project = Project::new("busy-shop", &sections, &files);
    let line =
        "heaplens run --features discounts --output=logs -p busy-shop -- idle 0 7 -o --json --";
    let (out, _) = ended_with(7, project.run(line));
    let words = r#"open with ["idle", "0", "7", "-o", "--json", "--"] and discounts true"#;
    assert_has(&out, &[words, "undecided"]);
    assert_eq!(project.files("logs", ".timeline").len(), 1);

    let (out, log) = ended_with(0, project.run("run idle 0 0 -o bar --json"));
    let usual = target_folder().join("heaplens/runs/busy-shop");
    assert_has(
        &out,
        &[r#""0", "-o", "bar", "--json"] and discounts false"#],
    );
    assert_has(&log, &[&path_in(&usual, "report.html")]);
    fs::remove_dir_all(usual).unwrap();

    let (_, log) = ended_with(101, project.run("run --bin other"));
    assert!(
        log.contains("expected one of") && !log.contains("#[global_allocator]"),
        "{log}"
    );
    assert_has(
        &ended_with(1, project.run("run --no-such-option")).1,
        &["--no-such-option"],
    );
}

#[test]
fn a_short_option_that_only_a_newer_cargo_has_reaches_each_use_of_cargo() {
    // It declares `-m` if the real one does not.
    let newer = format!(
        "#!/bin/sh\n{:?} \"$@\" | sed 's/^      --manifest-path/  -m, --manifest-path/'",
        env!("CARGO")
    );
    let files = [("src/main.rs", SHOP), ("away/cargo", &newer)];
    let project = Project::new("distant-shop", DEPENDENCY, &files);
    // What cargo would find without the option.
    project.write("away/Cargo.toml", "broken");
    let cargo = project.path("away/cargo");
    fs::set_permissions(&cargo, fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = project.command("run -qm ../Cargo.toml -o ../logs idle 0");
    command
        .current_dir(project.path("away"))
        .env("CARGO", cargo);
    let (out, _) = ended_with(0, command.output().unwrap());
    assert_has(&out, &[r#"open with ["idle", "0"]"#]);
    assert_eq!(project.files("logs", ".timeline").len(), 1);
}

#[test]
fn an_interrupt_ends_the_program_and_the_diagnosis_follows() {
    let project = Project::new("endless-shop", DEPENDENCY, &[("src/main.rs", SHOP)]);
    for signal in [2, 15] {
        let mut command = project.command("run --json -o logs -- idle 600");
        let command = command.stdin(Stdio::null()).stdout(Stdio::piped());
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(child.stderr.take().unwrap()).lines();
        assert!(log.any(|line| line.unwrap().starts_with("open with")));
        send_signal(child.id(), signal);
        let (out, _) = ended_with(128 + signal, child.wait_with_output().unwrap());
        assert!(json(&out)["diagnoses"][0]["kind"].is_string());
    }
    assert_eq!(project.files("logs", "exit.heaplens").len(), 2);
}

#[test]
fn a_terminal_that_closes_leaves_no_lock_file_behind() {
    let source = "fn main() { eprintln!(\"ready\"); loop { std::thread::park() } }";
    let project = Project::new("hung-up", "", &[("src/main.rs", source)]);
    fs::remove_file(project.path("Cargo.lock")).unwrap();
    let mut command = project.command("run -o logs");
    let command = command.stdin(Stdio::null()).stdout(Stdio::null());
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(log.any(|line| line.unwrap() == "ready"));
    drop(log);
    send_signal(child.id(), 1);
    assert_eq!(child.wait().unwrap().code(), Some(129));
    assert!(!fs::exists(project.path("Cargo.lock")).unwrap());
}

#[test]
fn a_program_without_the_allocator_line_is_recorded_whatever_it_depends_on() {
    let optional = "[dependencies]\nHEAPLENS\nheaplens.optional = true";
    let source = "fn main() {\n    std::mem::forget(vec![1u8; 70_000]);\n}";
    for (name, sections) in [
        ("bare", ""),
        ("tested", "[dev-dependencies]\nHEAPLENS"),
        ("optional", optional),
        ("unused", DEPENDENCY),
    ] {
        let project = Project::new(name, sections, &[("src/main.rs", source)]);
        let (out, _) = ended_with(0, project.run("run -o logs"));
        assert_has(&out, &["70.0 kB", &format!("{name}::main  src/main.rs:2")]);
    }
}

#[test]
fn one_of_several_programs_must_be_chosen() {
    let files = [("src/bin/left.rs", EMPTY), ("src/bin/right.rs", EMPTY)];
    let log = complaint(Project::new("twins", "", &files).run("run"));
    assert_has(&log, &["--bin: left, right"]);
}

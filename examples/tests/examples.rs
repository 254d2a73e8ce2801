//! The examples do what their documentation says.

mod fleet;
#[cfg(target_os = "linux")]
mod leaky_app;

use std::fs;

use heaplens_tests::{Scratch, command, run};

#[test]
fn leaky_service_shows_the_leaking_line_first_and_draws_it() {
    let source = include_str!("../src/bin/leaky-service.rs");
    let line = 1 + source
        .lines()
        .position(|line| line.ends_with("// This is what leaks."))
        .unwrap();

    let folder = Scratch::create();
    let report = run(command(env!("CARGO_BIN_EXE_leaky-service")).current_dir(&*folder));

    let (heading, frames) = report
        .split_once("leaky_service::Service::log_in")
        .expect(&report);
    assert!(
        !heading.contains(".rs:"),
        "another frame comes first:\n{report}"
    );
    assert!(heading.contains("+250 blocks"), "{report}");
    let location = frames.lines().next().unwrap();
    assert!(
        location.ends_with(&format!("leaky-service.rs:{line}")),
        "{report}"
    );

    let flamegraph = fs::read_to_string(folder.join("grew.svg")).unwrap();
    assert!(flamegraph.contains("<svg") && flamegraph.contains("Service::log_in"));
}

#[test]
fn pools_blames_the_function_that_keeps_a_buffer() {
    let report = run(&mut command(env!("CARGO_BIN_EXE_pools")));
    let (_, grew) = report.split_once("\ngrew:\n").expect(&report);
    let first = grew.lines().next().unwrap();
    assert!(
        first.contains("+10 blocks  pools::Server::audit"),
        "{report}"
    );
    assert!(
        grew.contains("+80 B") && !grew.contains("answer"),
        "{report}"
    );
    for heap in [
        "frames: 45056 B used, 4096 B cached",
        "lines: 0 B used, 200 B cached",
        "scratch: 0 B used",
    ] {
        assert!(report.contains(heap), "{report}");
    }
}

//! The variables, the builder, and the room on disk.

use std::fs;
use std::process::Command;

use cargo_heaplens::files::load_runs;
use heaplens::{Counter, Monitor};
use heaplens_tests::{Scratch, run};

use super::{Run, eventually, program};

#[test]
fn a_wrong_value_is_named_and_the_program_runs() {
    let mut run = Run::start(
        "hold:1",
        &[("INTERVAL", "often"), ("SNAPSHOT_ABOV", "1 MB")],
    );
    let (status, errors) = run.finish();
    assert!(status.success());
    assert!(
        errors.contains("HEAPLENS_INTERVAL is \"often\" and is ignored: a time is"),
        "{errors}"
    );
    assert!(
        errors.contains("did you mean HEAPLENS_SNAPSHOT_ABOVE?"),
        "{errors}"
    );
    assert_eq!(run.snapshots("exit").len(), 1);

    let (status, errors) = Run::start("hold:1", &[("DIR", "/dev/null/runs")]).finish();
    assert!(
        status.success() && errors.contains("HEAPLENS_DIR") && errors.contains("/dev/null/runs"),
        "{errors}"
    );
}

#[test]
fn restarts_add_to_one_folder() {
    let folder = Scratch::create();
    for _ in 0..2 {
        run(Command::new(program())
            .current_dir(&*folder)
            .env("HEAPLENS_SNAPSHOT_AT_EXIT", "on"));
    }
    let runs = load_runs(&folder.join("heaplens")).unwrap().timelines;
    assert_eq!(
        runs.iter()
            .map(|timeline| &timeline.run.program)
            .collect::<Vec<_>>(),
        ["monitored"; 2]
    );
    assert_eq!(folder.join("heaplens").read_dir().unwrap().count(), 4);
}

#[test]
fn code_starts_and_stops_a_monitor_and_reports_load_and_phases() {
    // The second takes the place of the one that a variable started.
    for variable in [("DIR", ""), ("DIR", "from-code")] {
        let mut run = Run::start("code", &[variable]);
        run.until_waiting();
        let latest = || {
            load_runs(&run.folder.join("from-code"))
                .unwrap()
                .timelines
                .pop()
                .unwrap()
        };
        let timed = |counter| latest().samples.last()?.counters.get(counter);
        assert_eq!(
            eventually("load", || timed(Counter::ResponseTime)),
            3_000_000
        );
        assert_eq!(timed(Counter::Requests), Some(6));
        run.go_on();
        run.succeed();
        let timeline = load_runs(&run.folder.join("from-code"))
            .unwrap()
            .timelines
            .pop()
            .unwrap();
        assert_eq!(timeline.phases.last().unwrap().name, "serving \"all\"\n");
        assert_eq!(
            (&*timeline.end.unwrap().cause, timeline.snapshots.len()),
            ("stopped", 0)
        );
    }
}

#[test]
fn a_program_without_the_tracker_is_told_the_line_to_add() {
    let error = Monitor::new().start().unwrap_err().to_string();
    assert!(error.contains("#[global_allocator]"), "{error}");
}

#[test]
fn the_folder_stays_within_its_room_and_the_timeline_keeps_its_start() {
    let variables = [("MAX_DISK", "256 KiB"), ("INTERVAL", "10ms")];
    let mut run = Run::start("hold:1 wait", &variables);
    run.until_waiting();
    let old = run
        .folder
        .join("shop-20200101T000000Z-7-0002-timer.heaplens");
    for file in [&old, &run.folder.join("mine.heaplens")] {
        fs::write(file, vec![0; 300 << 10]).unwrap();
    }
    let first = run
        .until("samples", |timeline| timeline.samples.len() >= 3)
        .samples
        .remove(0);
    let most = std::cell::Cell::new(0);
    let thinned = run.until("thinning", |timeline| {
        assert!(timeline.encode().len() < 80 << 10);
        timeline.samples.len() < most.replace(timeline.samples.len())
    });
    assert_eq!(thinned.samples[0].at, first.at);
    run.go_on();
    run.succeed();

    assert!(!old.exists() && run.folder.join("mine.heaplens").exists());
    let timeline = run.timeline();
    let largest = timeline.samples.last().unwrap().sites[0];
    assert_eq!((largest.bytes, largest.blocks), (1 << 20, 16));
    assert_eq!(timeline.sites[&largest.site][0].function, "program::hold");
    assert_eq!(run.snapshots("exit").len(), 1);
}

//! However the program ends, its last finished snapshot and its timeline open.

use std::os::unix::process::ExitStatusExt;

use heaplens::Counter;

use super::{MIB, Run, bytes_from};

const ON_USR1: (&str, &str) = ("SNAPSHOT_ON_SIGNAL", "usr1");

/// Waiting, with one snapshot finished.
fn with_a_snapshot(later_steps: &str) -> Run {
    let mut run = Run::start(&format!("hold:1 wait {later_steps}"), &[ON_USR1]);
    run.until_waiting();
    run.signal(libc::SIGUSR1);
    run.until_snapshots("signal", 1);
    run
}

#[track_caller]
fn assert_files_open(run: &Run, end: Option<&str>) {
    let timeline = run.timeline();
    assert!(!timeline.samples.is_empty());
    assert_eq!(timeline.end.map(|end| end.cause).as_deref(), end);
    assert_eq!(bytes_from(&run.snapshots("signal")[0], "hold"), MIB);
    let at_exit: Vec<_> = run
        .snapshots("exit")
        .iter()
        .map(|snapshot| bytes_from(snapshot, "hold"))
        .collect();
    assert_eq!(at_exit, end.iter().map(|_| MIB).collect::<Vec<_>>());
}

#[test]
fn by_return_panic_exit_and_abort() {
    for (step, code, end) in [
        ("", Some(0), Some("exit")),
        ("panic", Some(101), Some("exit")),
        ("exit", Some(3), Some("exit")),
        ("abort", None, None),
    ] {
        let mut run = with_a_snapshot(step);
        run.go_on();
        assert_eq!(run.finish().0.code(), code, "{step}");
        assert_files_open(&run, end);
    }
}

#[test]
fn by_a_signal_which_still_ends_it() {
    for (signal, end) in [
        (libc::SIGINT, Some("signal")),
        (libc::SIGTERM, Some("signal")),
        (libc::SIGKILL, None),
    ] {
        // A shell starts its background jobs with SIGINT ignored, and children inherit that.
        // SAFETY: `SIG_DFL` installs no handler, so none of our code runs in a signal.
        unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
        let mut run = with_a_snapshot("");
        run.signal(signal);
        assert_eq!(run.finish().0.signal(), Some(signal));
        assert_files_open(&run, end);
    }
}

/// A limit on the size of files fails writes halfway, as a full disk does.
#[test]
fn a_full_disk_costs_one_message_and_logging_goes_on_afterwards() {
    let mut run = with_a_snapshot("limit-files:100 wait unlimit-files wait");
    run.go_on();
    run.until_waiting();
    run.signal(libc::SIGUSR1);
    let mut message = String::new();
    let mut errors = std::io::BufReader::with_capacity(1, run.child.stderr.as_mut().unwrap());
    std::io::BufRead::read_line(&mut errors, &mut message).unwrap();
    assert!(message.starts_with("heaplens: cannot write "), "{message}");
    let samples = run.timeline().samples.len();
    run.go_on();
    run.until_waiting();
    run.until("new samples", |timeline| {
        timeline.samples.len() > samples + 1
    });
    run.go_on();
    run.succeed();
    assert_files_open(&run, Some("exit"));
    let names = run
        .folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().file_name());
    assert_eq!(
        names
            .filter(|name| name.to_string_lossy().ends_with(".tmp"))
            .count(),
        0
    );
}

#[test]
fn a_program_that_waits_for_sigterm_itself_gets_it() {
    let mut run = Run::start("sigwait", &[]);
    run.until_waiting();
    run.signal(libc::SIGTERM);
    run.go_on();
    run.succeed();
    assert_eq!(run.timeline().end.unwrap().cause, "exit");
}

#[test]
fn forked_children_end_as_usual_and_leave_the_files_alone() {
    let mut run = Run::start("fork", &[]);
    run.succeed();
    assert_eq!(run.timeline().snapshots.len(), 1);
}

#[test]
fn a_program_that_has_used_up_its_descriptors_is_still_watched() {
    let mut run = Run::start("use-up-handles wait", &[]);
    run.until_waiting();
    run.until("count", |timeline| {
        timeline
            .samples
            .iter()
            .any(|sample| sample.counters.get(Counter::Handles) >= Some(60))
    });
}

#[test]
fn a_program_that_takes_our_descriptors_for_its_own_files_gets_no_samples_in_them() {
    // With so long an interval, nothing is being written at that moment.
    let mut run = Run::start("wait reuse-handles", &[("INTERVAL", "1h")]);
    run.until_waiting();
    run.until("sample", |timeline| !timeline.samples.is_empty());
    run.go_on();
    run.succeed();
    assert_eq!(std::fs::read(run.folder.join("own")).unwrap(), b"");
    assert_eq!(run.snapshots("exit").len(), 1);
}

//! Each reason for a snapshot, and what it leaves out when memory is short.

use std::os::unix::process::ExitStatusExt;

use cargo_heaplens::request::request_snapshot;
use heaplens::{Counter, Snapshot};

use super::{MIB, PATIENCE, Run, bytes_from};

const NOT_AT_EXIT: (&str, &str) = ("SNAPSHOT_AT_EXIT", "off");

#[test]
fn on_a_timer() {
    let mut run = Run::start("hold:2 wait", &[("SNAPSHOT_EVERY", "200ms")]);
    run.until_waiting();
    let so_far = run.timeline().snapshots.len();
    let snapshots = run.until_snapshots("timer", so_far + 2);
    assert_eq!(bytes_from(&snapshots[so_far + 1], "hold"), 2 * MIB);
}

#[test]
fn on_a_signal_with_references() {
    let variables = [
        ("SNAPSHOT_ON_SIGNAL", "SIGUSR2"),
        ("SNAPSHOT_REFERENCES", "on"),
        NOT_AT_EXIT,
    ];
    let mut run = Run::start("hold:1 wait", &variables);
    run.until_waiting();
    run.signal(libc::SIGUSR2);
    let snapshot = run.until_snapshots("signal", 1).remove(0);
    assert_eq!(bytes_from(&snapshot, "hold"), MIB);
    let lost = snapshot
        .instances()
        .filter(|block| block.is_lost() == Some(true));
    assert!(lost.count() >= 15, "{snapshot}");
    run.go_on();
    run.succeed();
}

#[test]
fn above_a_size_even_for_a_moment() {
    let mut run = Run::start(
        "spike:4 spike:16 spike:16",
        &[("SNAPSHOT_ABOVE", "8 MiB"), NOT_AT_EXIT],
    );
    run.succeed();
    let held: Vec<_> = run
        .snapshots("size")
        .iter()
        .map(|snapshot| bytes_from(snapshot, "spike"))
        .collect();
    assert!(
        matches!(held[..], [bytes] if bytes.abs_diff(8 * MIB) < MIB / 4),
        "{held:?}"
    );
}

#[test]
fn at_each_new_peak() {
    let mut run = Run::start(
        "spike:2 spike:1 spike:4 spike:3",
        &[("SNAPSHOT_AT_PEAK", "on")],
    );
    run.succeed();
    let sizes: Vec<_> = run.snapshots("peak").iter().map(Snapshot::bytes).collect();
    assert!(sizes.len() >= 2 && sizes.is_sorted(), "{sizes:?}");
    assert!(sizes[sizes.len() - 1] >= 3 * MIB, "{sizes:?}");
    let peak = run.snapshots("exit")[0].counter(Counter::HeapPeak).unwrap();
    assert!(peak.abs_diff(4 * MIB) < MIB / 8, "{peak}");
}

#[test]
fn at_a_share_of_the_limit() {
    let variables = [
        ("MEMORY_LIMIT", "400 MiB"),
        ("SNAPSHOT_AT_LIMIT", "25%"),
        NOT_AT_EXIT,
    ];
    let mut run = Run::start("hold:20 wait hold:100 wait", &variables);
    run.until_waiting();
    run.until("samples", |timeline| timeline.samples.len() >= 4);
    assert_eq!(run.snapshots("limit").len(), 0);
    run.go_on();
    run.until_waiting();
    let snapshots = run.until_snapshots("limit", 1);
    assert!(snapshots[0].counter(Counter::Private) >= Some(100 * MIB));
}

#[test]
fn when_an_allocation_fails() {
    let mut run = Run::start("hold:3 fail", &[]);
    assert_eq!(run.finish().0.signal(), Some(libc::SIGABRT));
    let snapshot = run.snapshots("failure").remove(0);
    assert_eq!(snapshot.label(), Some("failure to allocate 1.13 PB"));
    assert_eq!(bytes_from(&snapshot, "hold"), 3 * MIB);
}

#[test]
fn when_the_address_space_runs_out() {
    let mut run = Run::start("wait limit-space:400 hold:1000", &[]);
    run.until_waiting();
    run.until("names", |timeline| !timeline.sites.is_empty());
    run.go_on();
    assert_eq!(run.finish().0.signal(), Some(libc::SIGABRT));
    let snapshots = run.snapshots("failure");
    assert!(
        snapshots.iter().any(|snapshot| snapshot.bytes() > 50 * MIB),
        "{:?}",
        run.timeline().snapshots
    );
}

#[test]
fn on_request_and_never_by_a_signal() {
    let mut run = Run::start("hold:1 wait hold:1 wait", &[]);
    for megabytes in [1, 2] {
        run.until_waiting();
        let file = request_snapshot(run.child.id(), false, PATIENCE).unwrap();
        assert_eq!(
            bytes_from(&Snapshot::load(file).unwrap(), "hold"),
            megabytes * MIB
        );
        run.go_on();
    }

    let mut deaf = Run::start("wait", &[("DIR", "")]);
    deaf.until_waiting();
    let error = request_snapshot(deaf.child.id(), false, PATIENCE).unwrap_err();
    assert!(
        format!("{error:#}").contains("it has no monitor"),
        "{error}"
    );
    deaf.go_on();
    deaf.succeed();
    assert_eq!(deaf.folder.read_dir().unwrap().count(), 0);
}

#[test]
fn less_room_gives_a_leaner_snapshot_and_none_gives_a_note() {
    let at_exit = |limit: &str| {
        let variables = [
            ("MEMORY_LIMIT", limit),
            ("SNAPSHOT_REFERENCES", "on"),
            ("SNAPSHOT_AT_LIMIT", "off"),
        ];
        let mut run = Run::start("hold:1", &variables);
        assert!(run.finish().0.success());
        let note = run.timeline().snapshots.remove(0).note.unwrap_or_default();
        (run.snapshots("exit").pop(), note)
    };
    let (full, note) = at_exit("2 GiB");
    assert!(full.unwrap().has_references() && note.is_empty(), "{note}");

    let (lean, note) = at_exit("12 MiB");
    let lean = lean.expect(&note);
    assert!(
        note.starts_with("names and types and references were left out"),
        "{note}"
    );
    assert!(lean.bytes() >= MIB && !lean.has_references() && bytes_from(&lean, "hold") == 0);
    assert!(lean.to_string().contains(&note), "{lean}");

    let (none, note) = at_exit("1 MiB");
    assert!(
        none.is_none() && note.starts_with("no snapshot was taken"),
        "{note}"
    );
}

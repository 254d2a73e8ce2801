//! The counters against `/proc` as read here, and against what the program is known to have.

use std::fs;
use std::time::Duration;

use cargo_heaplens::files::load_timeline;
use cargo_heaplens::watch::Watcher;
use heaplens::Counter::{self, *};
use heaplens::Snapshot;

use super::{MIB, Run};

fn kilobytes(path: &str, key: &str) -> u64 {
    let text = fs::read_to_string(path).unwrap();
    let lines = text.lines().filter_map(|line| line.strip_prefix(key));
    lines
        .map(|rest| rest.trim().trim_end_matches(" kB").parse::<u64>().unwrap() * 1024)
        .sum()
}

#[test]
fn those_of_another_process_agree_with_proc() {
    let mut run = Run::start("assets wait", &[("DIR", "")]);
    run.until_waiting();
    let process = |file: &str| format!("/proc/{}/{file}", run.child.id());
    let mut watch =
        Watcher::start(run.child.id(), &run.folder, Some(Duration::from_secs(1))).unwrap();
    assert!(watch.sample().unwrap());
    let sample = load_timeline(watch.path()).unwrap().samples.remove(0);
    let value = |counter| {
        sample
            .counters
            .get(counter)
            .unwrap_or_else(|| panic!("{counter:?} is missing"))
    };

    // Where there are two sources, this reads the other.
    let numbers = |file| {
        let text = fs::read_to_string(process(file)).unwrap();
        text.split(' ')
            .map(|pages| pages.trim().parse::<u64>().unwrap_or(0))
            .collect::<Vec<_>>()
    };
    // SAFETY: `sysconf` takes no pointers and has no preconditions.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
    let (statm, stat, smaps) = (numbers("statm"), numbers("stat"), process("smaps"));
    let entries = |folder| fs::read_dir(process(folder)).unwrap().count() as u64;
    let regions = fs::read_to_string(process("maps"))
        .unwrap()
        .lines()
        .filter(|line| !line.contains("[vsyscall]"))
        .count();
    let sum = |counters: &[Counter]| counters.iter().map(|&counter| value(counter)).sum::<u64>();
    for (counter, expected, tolerance) in [
        (Virtual, statm[0] * page, 0),
        (Committed, statm[5] * page, 0),
        (Resident, kilobytes(&smaps, "Rss:"), MIB),
        (
            Private,
            kilobytes(&smaps, "Anonymous:") + kilobytes(&smaps, "Swap:"),
            MIB,
        ),
        (Locked, page, 0),
        (Kernel, kilobytes(&process("status"), "VmPTE:"), 0),
        (MinorFaults, stat[9], 10),
        (MajorFaults, stat[11], 2),
        (UserTime, stat[13] * 10_000_000, 20_000_000),
        (Threads, entries("task"), 0),
        (Stacks, 4, 0),
        (Handles, entries("fd"), 0),
        (Mappings, regions as u64, 0),
        (SystemTotal, kilobytes("/proc/meminfo", "MemTotal:"), 0),
    ] {
        assert!(
            value(counter).abs_diff(expected) <= tolerance,
            "{counter:?}: {} for {expected}",
            value(counter)
        );
    }
    assert_eq!(
        sum(&[
            AllocatorMapped,
            StackMapped,
            AnonymousMapped,
            CodeMapped,
            FileMapped
        ]),
        value(Virtual)
    );
    assert!(value(SystemAvailable) < value(SystemTotal) && value(SystemThreads) > value(Threads));
    assert!(value(KernelUnreclaimable) > 0 && value(SystemCommitted) > value(Private));
    assert_eq!(
        [HeapBytes, NativeBytes, Requests].map(|counter| sample.counters.get(counter)),
        [None; 3]
    );
    assert!(
        sample
            .others
            .iter()
            .all(|other| other.process_id != run.child.id())
            && !sample.others.is_empty()
    );

    run.go_on();
    super::eventually("exit", || (!watch.sample().unwrap()).then_some(()));
    let error = Watcher::start(run.child.id(), &run.folder, None)
        .err()
        .unwrap();
    assert!(format!("{error:#}").contains("it has exited"), "{error}");
}

#[test]
fn two_snapshots_say_where_the_memory_went() {
    let mut run = Run::start("assets", &[("DIR", "")]);
    run.succeed();
    let [before, after] = ["before", "after"]
        .map(|name| Snapshot::load(run.folder.join(format!("{name}.heaplens"))).unwrap());
    let diff = after.diff(&before);
    for (counter, expected, tolerance) in [
        (HeapBytes, 14 * MIB, MIB / 16),
        (NativeBytes, 7_000_000, MIB / 4),
        (AnonymousMapped, 5 * MIB, MIB / 4),
        // `malloc` does not say how much of its own mappings is untouched.
        (AnonymousResident, 5 * MIB, MIB),
        (FileMapped, 7 * MIB, 0),
        (FileResident, 0, 0),
        (StackMapped, 6 * MIB, MIB / 4),
        (Threads, 3, 0),
        (Stacks, 3, 0),
        (Handles, 4, 0),
        (PipeHandles, 2, 0),
        (SocketHandles, 2, 0),
    ] {
        let rise = after.counter(counter).unwrap() as i64 - before.counter(counter).unwrap() as i64;
        assert!(
            rise.abs_diff(expected as i64) <= tolerance,
            "{counter:?}: {rise}\n{}",
            diff.memory()
        );
    }
    let value = |counter| after.counter(counter).unwrap();
    assert_eq!(value(HeapBytes), after.bytes());
    assert!(
        value(HeapPeak).abs_diff(34 * MIB) < MIB / 4,
        "{}",
        after.memory()
    );
    assert_eq!(value(ProgramResident) + value(Own), value(Resident));
    let regions = &heaplens::__private::data_of(&after)
        .state()
        .process
        .as_deref()
        .unwrap()
        .regions;
    assert_eq!(
        regions.iter().map(|region| region.size()).sum::<u64>(),
        value(Virtual)
    );

    let text = diff.memory().to_string();
    let line = text
        .lines()
        .find(|line| line.ends_with("/mapped"))
        .expect(&text);
    assert!(line.contains("+7.34 MB") && line.contains("file"), "{text}");
    assert!(
        after.memory().to_string().contains("unknown  named heaps"),
        "{}",
        after.memory()
    );
    let json: serde_json::Value = serde_json::from_str(&diff.to_json()).unwrap();
    assert_eq!(json["process"]["counters"]["threads"], 3);
    assert!(json["process"]["counters"]["requests_total"].is_null());
}

#[test]
fn a_rust_block_that_c_code_freed_and_unmapped_is_not_read() {
    let mut run = Run::start("free-in-c wait", &[]);
    run.until_waiting();
    let so_far = run.timeline().samples.len();
    run.until("samples", |timeline| timeline.samples.len() > so_far + 1);
    run.go_on();
    run.succeed();
}

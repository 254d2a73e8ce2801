//! Snapshots from a real gdb and lldb.

use std::process::Command;

use heaplens::Snapshot;
use heaplens_tests::{Scratch, run};

use super::{MIB, program};

fn gdb(folder: &Scratch, steps: &str, commands: &[&str]) -> String {
    let is_installed = Command::new("gdb").arg("--version").output().is_ok();
    assert!(is_installed, "this test needs gdb: run `.ci/install gdb`");
    let mut gdb = Command::new("gdb");
    gdb.args(["-batch", "-nx", "-iex", "set debuginfod enabled off"]);
    gdb.args(commands.iter().flat_map(|command| ["-ex", command]));
    run(gdb
        .arg("--args")
        .arg(program())
        .args(steps.split(' '))
        .current_dir(&**folder))
}

#[test]
fn two_breakpoints_give_two_snapshots_whose_diff_is_what_lay_between() {
    let folder = Scratch::create();
    let call = "call heaplens::debugger_snapshot()";
    let commands = [
        "break program::stop_here",
        "run",
        call,
        "continue",
        "up",
        call,
        "continue",
    ];
    let output = gdb(&folder, "hold:1 stop hold:2 stop", &commands);
    assert!(
        output.contains("$2 = 0") && output.contains("exited normally"),
        "{output}"
    );

    let mut files: Vec<_> = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    files.sort();
    let [before, after] = [0, 1].map(|index| Snapshot::load(&files[index]).unwrap());
    let diff = after.diff(&before);
    let site = diff.sites().next().unwrap();
    assert_eq!(
        (site.bytes(), site.blocks()),
        (2 * MIB as i64, 32),
        "{diff}"
    );
    assert!(
        site.frames()
            .any(|frame| frame.function() == Some("program::hold"))
    );
    // Besides, the program has dropped two of its arguments.
    assert_eq!(
        diff.bytes(),
        2 * MIB as i64 - "stophold:2".len() as i64,
        "{diff}"
    );
}

#[test]
fn a_thread_that_is_stopped_with_a_lock_gives_an_error_and_no_hang() {
    let folder = Scratch::create();
    let commands = [
        "break program::stop_here",
        "run",
        // It is called with a lock of the live table held.
        "break heaplens_recorder::record::live::region::Region::add",
        "continue",
        "delete",
        "set scheduler-locking on",
        "call heaplens::debugger_snapshot()",
        "thread 1",
        "set language c",
        "call (int) heaplens_snapshot_to(\"locked.heaplens\")",
    ];
    let output = gdb(&folder, "allocate-elsewhere", &commands);
    assert!(
        output.contains("$1 = -2") && output.contains("$2 = -2"),
        "{output}"
    );
    assert!(
        output.contains("a stopped thread is inside heaplens"),
        "{output}"
    );
    assert_eq!(folder.read_dir().unwrap().count(), 0);
}

#[test]
fn a_file_can_be_named() {
    let folder = Scratch::create();
    let commands = [
        "break program::stop_here",
        "run",
        "set language c",
        "call (int) heaplens_snapshot_to(\"named.heaplens\")",
        "call (int) heaplens_snapshot_to(\"no/such/folder\")",
    ];
    let output = gdb(&folder, "stop", &commands);
    assert!(
        output.contains("$1 = 0") && output.contains("$2 = -1"),
        "{output}"
    );
    Snapshot::load(folder.join("named.heaplens")).unwrap();
}

#[test]
fn lldb_can_call_both_functions() {
    let is_installed = Command::new("lldb").arg("--version").output().is_ok();
    assert!(is_installed, "this test needs lldb: run `.ci/install lldb`");
    let folder = Scratch::create();
    let commands = [
        // A container may forbid that.
        "settings set target.disable-aslr false",
        "breakpoint set --func-regex program::stop_here",
        "run",
        "expr (int) heaplens_snapshot()",
        "expr (int) heaplens_snapshot_to(\"named.heaplens\")",
        "kill",
    ];
    let output = run(Command::new("lldb")
        .args(["--batch", "--no-lldbinit"])
        .args(commands.iter().flat_map(|command| ["--one-line", command]))
        .arg(program())
        .args(["hold:1", "stop"])
        .current_dir(&*folder));
    let files: Vec<_> = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert_eq!(files.len(), 2, "{output}");
    for file in files {
        assert!(Snapshot::load(file).unwrap().bytes() >= MIB);
    }
}

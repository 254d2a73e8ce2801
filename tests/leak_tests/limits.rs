//! What a tracked program reads, at and past each limit, with little memory and time.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::process::Command;

use heaplens::Monitor;
use heaplens_tests::http::{Answer, ask, send};
use heaplens_tests::{Scratch, capped};

use crate::support::{fails, only, passes};

const MEBIBYTES: u64 = 1024;
const TEXT_FILE_BYTES: usize = 16 << 20;

fn with(test: &str, variable: &str, value: impl AsRef<OsStr>) -> Command {
    capped(only(test).env(variable, value), MEBIBYTES)
}

#[test]
fn suppressions_are_read_up_to_their_limits() {
    let scratch = Scratch::create();
    let file = scratch.join("leaks.supp");
    let leaking = |path| {
        with(
            "suppressions::without_options",
            "HEAPLENS_SUPPRESSIONS",
            path,
        )
    };
    // The pattern that excuses the test comes last, so that every other is tried first.
    let after = |lines: String| {
        fs::write(&file, lines + "\nleak:::lose$").unwrap();
        leaking(file.as_os_str())
    };
    let many = |count| -> String {
        (0..count)
            .map(|number| format!("leak:*e*e*e*e*{number}?\n"))
            .collect()
    };
    let long = |bytes: usize| format!("leak:{}?", &"*e".repeat(bytes)[..bytes - 1]);
    let padding = |bytes: usize| "#".repeat(bytes - "\nleak:::lose$".len());

    passes(&mut after(many(9_998) + &long(4096)), &[]);
    passes(&mut after(padding(TEXT_FILE_BYTES)), &[]);
    fails(
        &mut after(many(500_000)),
        &["line 10001", "the limit is 10000"],
    );
    fails(
        &mut after(long(4097)),
        &["line 1", "the limit is 4096 bytes"],
    );
    fails(
        &mut after(padding(TEXT_FILE_BYTES + 1)),
        &["the limit of 16 MiB"],
    );
    fails(&mut leaking("/dev/zero".as_ref()), &["the limit of 16 MiB"]);
}

#[test]
fn a_baseline_without_end_is_refused() {
    let package = Scratch::create();
    let file = crate::baselines::file_of_usual(&package);
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    std::os::unix::fs::symlink("/dev/zero", &file).unwrap();
    let mut test = with("baselines::usual", "CARGO_MANIFEST_DIR", &*package);
    fails(test.env("BYTES", "1"), &["baseline", "the limit of 16 MiB"]);
}

#[test]
fn nothing() {}

#[test]
fn a_long_setting_is_named_and_the_program_goes_on() {
    for name in [
        "HEAPLENS_SNAPSHOT_ABOVE",
        "HEAPLENS_INTERVAL",
        "HEAPLENS_SAMPLE",
    ] {
        let said = |bytes, cause| {
            let mut program = with("limits::nothing", name, "9".repeat(bytes));
            passes(&mut program, &[name, cause])
        };
        assert!(!said(256, "is ignored").contains("too long"));
        said(257, "too long and is ignored: the limit is 256 bytes");
        // Nearly the most that Linux passes on.
        assert!(said(130_000, "too long").len() < 1000);
    }
    let name = format!("HEAPLENS_{}", "X".repeat(130_000));
    assert!(!passes(&mut with("limits::nothing", &name, "on"), &[]).contains("heaplens:"));
}

#[test]
fn requests_are_read_up_to_their_limits() {
    passes(&mut capped(&only("limits::requests"), MEBIBYTES), &[]);
}

#[test]
#[ignore = "needs a process of its own"]
fn requests() {
    Monitor::new().listen("0").start().unwrap();
    let server = Monitor::address().unwrap();
    let start = "GET / HTTP/1.1\r\nHost: localhost\r\n";
    let status =
        |headers: String| Answer::read(send(server, format!("{start}{headers}\r\n"))).status;
    let filler = |bytes| {
        format!(
            "A: {}\r\n",
            "b".repeat(bytes - start.len() - "A: \r\n\r\n".len())
        )
    };
    assert_eq!([8192, 8193].map(filler).map(status), [200, 431]);
    assert_eq!(
        [63, 64].map(|more| status("A: b\r\n".repeat(more))),
        [200, 431]
    );

    let mut endless = send(server, start);
    while endless.write_all(&[b'a'; 1 << 16]).is_ok() {}
    ask(server, "GET /", "").ok();
}

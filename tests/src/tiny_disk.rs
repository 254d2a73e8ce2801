//! A disk that can really be filled: a tmpfs in a mount namespace of its own.

use std::ffi::OsStr;
use std::io::Write;
use std::process::Command;

use crate::{Scratch, outcome, run};

const START: &str = r#"mount -t tmpfs -o size=4m none "$0" && cd "$0" || exit
fill() { cat /dev/zero 2>/dev/null >filler; }
"#;

/// Runs a shell script in an empty folder of 4 MiB, which its function `fill` fills, and returns what
/// it printed. `None`, after a note past the test harness, where the system refuses namespaces.
#[track_caller]
pub fn on_tiny_disk(script: &str, arguments: &[&OsStr]) -> Option<String> {
    let folder = Scratch::create();
    let shell = |script: &str| {
        // Through `env`, a missing `unshare` is a failure like any other.
        let mut shell = Command::new("env");
        shell.args(["unshare", "-rm", "sh", "-c", &format!("{START}{script}")]);
        shell.arg(&*folder).args(arguments);
        shell
    };
    let (is_allowed, why) = outcome(&mut shell(""));
    if !is_allowed {
        let note = format!("skipped a test of a full disk: {why}");
        std::io::stderr().write_all(note.as_bytes()).unwrap();
    }
    is_allowed.then(|| run(&mut shell(script)))
}

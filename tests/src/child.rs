//! Child processes that cannot hang a test.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use crate::Scratch;

/// Only a hang should reach this, even under an emulator on a busy machine.
const TIMEOUT: Duration = Duration::from_secs(180);

/// A command for a program built for the target, under cargo's runner (such as qemu) if one is set.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let runner = target_setting("RUNNER").unwrap_or_default();
    let mut words = runner
        .split_whitespace()
        .map(OsStr::new)
        .chain([program.as_ref()]);
    let mut command = Command::new(words.next().expect("the program is a word"));
    command.args(words);
    command
}

/// Whether the tests run under an emulator, which is many times slower.
pub fn is_emulated() -> bool {
    target_setting("RUNNER").is_some()
}

/// Returns all that the command printed. Panics, showing that, if it fails or hangs.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let (status, output) = finish(command);
    assert!(status.success(), "{command:?}: {status}\n{output}");
    output
}

/// Returns whether the command succeeded, and all that it printed. Panics if it hangs.
#[track_caller]
pub fn outcome(command: &mut Command) -> (bool, String) {
    let (status, output) = finish(command);
    (status.success(), output)
}

#[track_caller]
fn finish(command: &mut Command) -> (ExitStatus, String) {
    // A file, because a pipe could fill up, or be held open by a stuck grandchild.
    let scratch = Scratch::create();
    let log = scratch.join("output");
    let file = File::create(&log).unwrap();
    command
        .stdin(Stdio::null())
        .stdout(file.try_clone().unwrap())
        .stderr(file);
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(error) => panic!("cannot start {command:?}: {error}"),
    };

    let timeout = TIMEOUT * if crate::is_sanitized() { 3 } else { 1 };
    let start = Instant::now();
    let status = loop {
        match child.try_wait().unwrap() {
            Some(status) => break Some(status),
            None if start.elapsed() > timeout => {
                child.kill().unwrap();
                child.wait().unwrap();
                break None;
            }
            None => thread::sleep(Duration::from_millis(5)),
        }
    };
    let output = String::from_utf8_lossy(&fs::read(log).unwrap()).into_owned();
    match status {
        Some(status) => (status, output),
        None => panic!("{command:?}: still running after {timeout:?}\n{output}"),
    }
}

/// The value of `CARGO_TARGET_<TRIPLE>_<name>`.
pub(crate) fn target_setting(name: &str) -> Option<String> {
    let triple = env!("TARGET").to_uppercase().replace(['-', '.'], "_");
    env::var(format!("CARGO_TARGET_{triple}_{name}")).ok()
}

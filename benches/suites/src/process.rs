//! Runs other programs, and times them.

use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, ensure};

/// Whatever its exit code.
pub fn run(command: &mut Command) -> Result<Output> {
    // A backtrace for each expected panic would be most of what is timed.
    if command.get_envs().all(|(name, _)| name != "RUST_BACKTRACE") {
        command.env("RUST_BACKTRACE", "0");
    }
    let output = command.stdin(Stdio::null()).output();
    output.with_context(|| format!("cannot run {command:?}"))
}

/// Its standard output. It must succeed.
pub fn output_of(command: &mut Command) -> Result<String> {
    let output = run(command)?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} has failed:\n{errors}");
    Ok(String::from_utf8(output.stdout)?)
}

/// Also returns the seconds of processor time, user's and system's, of the programs that `work` runs.
pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let before = seconds_of_children();
    Ok((work()?, seconds_of_children() - before))
}

#[cfg(unix)]
fn seconds_of_children() -> f64 {
    // SAFETY: `rusage` is plain numbers, for which zero is valid, and the call writes only to it.
    let usage = unsafe {
        let mut usage = std::mem::zeroed::<libc::rusage>();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    seconds(usage.ru_utime) + seconds(usage.ru_stime)
}

#[cfg(not(unix))]
fn seconds_of_children() -> f64 {
    unreachable!("Valgrind does not run here")
}

//! Starts a program as `cargo run` would, but as a child of ours.
//!
//! Cargo replaces itself with the program, which would then be charged with cargo's faults. So
//! cargo gets this program as its runner, which only prints what it was given.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::{CommandExt, ExitStatusExt, parent_id};
use std::path::Path;
use std::process::{self, Command, ExitStatus, Stdio};
use std::time::Duration;
use std::{env, io, thread};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use procfs_core::FromRead;
use procfs_core::process::Status;
use serde::{Deserialize, Serialize};

use crate::cargo::{Arguments, CANNOT_RUN, cargo};
use crate::exit::{CargoFailed, Exit};
use crate::output::{self, shown};

#[derive(Serialize, Deserialize)]
pub struct Launch {
    program: OsString,
    arguments: Vec<OsString>,
    environment: Vec<(OsString, OsString)>,
}

impl Launch {
    /// `run` is a `cargo run` without the user's arguments. It builds the program if need be.
    pub fn of(mut run: Command, arguments: &Arguments) -> Result<Self> {
        // Cargo splits it at spaces, which our own path may have.
        let runner = format!("/proc/{}/exe launch --", process::id());
        for target in targets(arguments)? {
            let target = target.to_uppercase().replace(['-', '.'], "_");
            run.env(format!("CARGO_TARGET_{target}_RUNNER"), &runner);
        }
        run.args(arguments.all()).stderr(Stdio::inherit());
        let output = run.output().context(CANNOT_RUN)?;
        ensure!(output.status.success(), CargoFailed(output.status));
        // The compiler's messages, if they were asked for as JSON, come first.
        let mut lines = output.stdout.trim_ascii_end().rsplit(|&byte| byte == b'\n');
        let mut launch: Self = serde_json::from_slice(lines.next().unwrap_or_default())
            .ok()
            .context("cargo has used another runner than ours: leave out `--config` for it")?;
        launch.environment.retain(|(_, value)| *value != *runner);
        launch.program = std::path::absolute(&launch.program)?.into();
        Ok(launch)
    }

    pub fn path(&self) -> &Path {
        self.program.as_ref()
    }

    pub fn name(&self) -> String {
        shown(self.path().file_name().unwrap_or_default().as_ref())
    }

    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        let (_, value) = self.environment.iter().find(|(other, _)| other == name)?;
        Some(value)
    }

    /// With `is_json`, standard output is kept free for that.
    pub fn command(&self, is_json: bool) -> Command {
        self.completed(Command::new(&self.program), is_json)
    }

    /// The same, but it waits until the calling thread, which must be the main one, traces it.
    pub fn traced_command(&self, is_json: bool) -> Command {
        let mut command = Command::new("/proc/self/exe");
        command.args(["launch", &format!("--tracer={}", process::id()), "--"]);
        command.arg(&self.program);
        self.completed(command, is_json)
    }

    fn completed(&self, mut command: Command, is_json: bool) -> Command {
        command.args(&self.arguments).env_clear();
        command.envs(self.environment.iter().cloned());
        if is_json {
            command.stdout(io::stderr());
        }
        command
    }

    /// `shop was ended by SIGSEGV`, or `None` if it succeeded.
    pub fn failure(&self, status: ExitStatus) -> Option<String> {
        let name = self.name();
        match (status.code(), status.signal()) {
            (Some(0), _) => None,
            (Some(code), _) => Some(format!("{name} exited with code {code}")),
            (None, signal) => Some(match Signal::try_from(signal?) {
                Ok(known) => format!("{name} was ended by {known}"),
                Err(_) => format!("{name} was ended by signal {}", signal?),
            }),
        }
    }
}

/// Those that the program may be built for, if it is to run here.
fn targets(arguments: &Arguments) -> Result<Vec<String>> {
    let version = cargo("-vV").output().context(CANNOT_RUN)?.stdout;
    let version = String::from_utf8_lossy(&version);
    let host = version.lines().find_map(|line| line.strip_prefix("host: "));
    let chosen = arguments.value("--target").and_then(OsStr::to_str);
    let usual = ["gnu", "musl"].map(|libc| format!("{}-unknown-linux-{libc}", env::consts::ARCH));
    let named = host.into_iter().chain(chosen).map(str::to_owned);
    Ok(named.chain(usual).collect())
}

/// The other side of [`Launch::of`] and, with a `tracer`, of [`Launch::traced_command`].
pub fn launch(tracer: Option<u32>, mut words: Vec<OsString>) -> Result<Exit> {
    let program = words.remove(0);
    let Some(tracer) = tracer else {
        let launch = Launch {
            program,
            arguments: words,
            environment: env::vars_os().collect(),
        };
        output::print(serde_json::to_string(&launch)? + "\n")?;
        return Ok(Exit::Fine);
    };
    while Status::from_file("/proc/self/status")?.tracerpid as u32 != tracer {
        ensure!(parent_id() == tracer, "the tracer has gone");
        thread::sleep(Duration::from_millis(1));
    }
    let cause = Command::new(&program).args(words).exec();
    Err(cause).with_context(|| format!("cannot run {}", shown(program.as_ref())))
}

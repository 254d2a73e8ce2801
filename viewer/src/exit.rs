//! How a subcommand ends.

use std::process::{ExitCode, ExitStatus};

use anyhow::Result;

use crate::output;

/// Cargo has failed before running anything, and has printed why.
#[derive(Debug, thiserror::Error)]
#[error("cargo has failed")]
pub struct CargoFailed(pub ExitStatus);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Fine,
    /// A leak, or a limit exceeded.
    Found,
    /// Wrong usage, unreadable input, unwritable output or too little memory.
    CannotRun,
    /// Cargo, or what it ran, failed with this code.
    Child(u8),
}

impl Exit {
    pub fn found_if(is_found: bool) -> Self {
        if is_found { Self::Found } else { Self::Fine }
    }

    /// Prints the error, as one line with its causes.
    pub fn of_error(error: anyhow::Error) -> Self {
        if let Some(&CargoFailed(status)) = error.downcast_ref() {
            return Self::of_failed(status);
        }
        output::error(error);
        Self::CannotRun
    }

    /// The status of a failed child wins, also over an error in reporting on it.
    pub fn after(child: ExitStatus, reported: Result<Self>) -> Self {
        let own = reported.unwrap_or_else(Self::of_error);
        if child.success() {
            own
        } else {
            Self::of_failed(child)
        }
    }

    /// A signal gives 128 plus its number, as in a shell.
    fn of_failed(status: ExitStatus) -> Self {
        #[cfg(unix)]
        if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
            return Self::Child(128 + signal as u8);
        }
        Self::Child(u8::try_from(status.code().unwrap_or(-1)).unwrap_or(u8::MAX))
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Fine => 0,
            Exit::Found => 1,
            Exit::CannotRun => 2,
            Exit::Child(code) => code,
        })
    }
}

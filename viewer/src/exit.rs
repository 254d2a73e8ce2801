//! How a subcommand ends.

use std::process::ExitCode;

/// One line that names what could not be used and why. It ends the program with exit code 2.
pub type Error = Box<dyn std::error::Error>;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Fine,
    /// Wrong usage, unreadable input or unwritable output.
    CannotRun,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Fine => 0,
            Exit::CannotRun => 2,
        })
    }
}

//! How a subcommand ends.

use std::process::{ExitCode, ExitStatus};

/// One line that names what could not be used and why. It ends the program with exit code 2.
pub type Error = Box<dyn std::error::Error>;

pub type Result<T> = std::result::Result<T, Error>;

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

    /// `None` if the child succeeded. A signal gives 128 and its number, as in a shell.
    pub fn of_failed(status: ExitStatus) -> Option<Self> {
        #[cfg(unix)]
        let signal = std::os::unix::process::ExitStatusExt::signal(&status);
        #[cfg(not(unix))]
        let signal: Option<i32> = None;
        let code = status.code().or(signal.map(|it| 128 + it)).unwrap_or(-1);
        (!status.success()).then(|| Self::Child(u8::try_from(code).unwrap_or(u8::MAX)))
    }

    /// The status of a failed child wins, also over an error in reporting on it.
    pub fn after(child: ExitStatus, reported: Result<Self>) -> Result<Self> {
        let Some(failed) = Self::of_failed(child) else {
            return reported;
        };
        if let Err(error) = reported {
            crate::output::error(
                anyhow::Chain::new(&*error)
                    .map(ToString::to_string)
                    .collect::<Vec<_>>()
                    .join(": "),
            );
        }
        Ok(failed)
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

//! Results go to standard output or a file, and everything else to standard error.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;

use anstyle::{AnsiColor, Style};
use heaplens::__private::{printable, write_atomically};

use crate::exit::Result;

const ERROR: Style = AnsiColor::Red.on_default().bold();
const STATUS: Style = AnsiColor::Green.on_default().bold();

/// Writes to standard output as it is.
pub fn print(contents: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    let written = stdout.write_all(contents.as_ref());
    match written.and_then(|()| stdout.flush()) {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result.map_err(|error| format!("cannot write to standard output: {error}"))?),
    }
}

/// Writes the whole file, or leaves an existing one as it was.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    Ok(write_atomically(path, contents.as_ref())?)
}

/// A path as text that cannot steer a terminal.
pub fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy()).into_owned()
}

/// A line in the manner of cargo's `Compiling`.
pub fn status(verb: &str, what: impl Display) {
    tell(format_args!("{STATUS}{verb:>12}{STATUS:#} {what}"));
}

pub fn error(message: impl Display) {
    tell(format_args!("{ERROR}error{ERROR:#}: {message}"));
}

fn tell(line: impl Display) {
    // With standard error closed, the exit code is all that is left.
    let _ = writeln!(anstream::stderr(), "{line}");
}

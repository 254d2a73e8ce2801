//! Results go to standard output or a file, and everything else to standard error.

use std::fmt::Display;
use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use heaplens::__private::write_atomically;
use heaplens_analysis::export::printable;
use heaplens_analysis::export::refusal::is_refused_export;

use crate::exit::Result;
use crate::paint::painted;

const ERROR: Style = AnsiColor::Red.on_default().bold();
const WARNING: Style = AnsiColor::Yellow.on_default().bold();
const STATUS: Style = AnsiColor::Green.on_default().bold();

/// Fails if the library had no room for an export, and has given a note in its place.
pub fn unless_refused<T: AsRef<[u8]>>(export: T) -> Result<T> {
    if is_refused_export(export.as_ref()) {
        Err("cannot export: out of memory".into())
    } else {
        Ok(export)
    }
}

/// Writes to standard output as it is.
pub fn print(contents: impl AsRef<[u8]>) -> Result<()> {
    send(io::stdout().lock(), contents.as_ref())
}

/// Prints a report for people, in colour where that is wanted.
pub fn print_text(text: &str) -> Result<()> {
    let text = format!("{}\n", text.trim_end());
    match AutoStream::choice(&io::stdout()) {
        ColorChoice::Never => print(text),
        _ => send(anstream::stdout().lock(), painted(&text).as_bytes()),
    }
}

/// JSON allows the upper control characters in strings, but a terminal may obey them.
pub fn print_json(json: impl Display) -> Result<()> {
    let (json, mut safe) = (json.to_string(), String::new());
    for c in json.trim_end().chars() {
        if c < '\x7f' || printable(c.encode_utf8(&mut [0; 4])).len() == c.len_utf8() {
            safe.push(c);
        } else {
            safe += &format!("\\u{:04x}", u32::from(c));
        }
    }
    print(safe + "\n")
}

fn send(mut stdout: impl Write, contents: &[u8]) -> Result<()> {
    match stdout.write_all(contents).and_then(|()| stdout.flush()) {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result.map_err(|error| format!("cannot write to standard output: {error}"))?),
    }
}

/// Writes the whole file, or leaves an existing one as it was.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    Ok(write_atomically(path, contents.as_ref())?)
}

pub fn create_folder(path: &Path) -> Result<()> {
    let created = fs::create_dir_all(path);
    Ok(created.map_err(|cause| format!("cannot create {}: {cause}", shown(path)))?)
}

/// Fails if writing `output` would replace `input`.
pub fn spare(input: &Path, output: &Path) -> Result<()> {
    match (fs::canonicalize(input), fs::canonicalize(output)) {
        (Ok(one), Ok(other)) if one == other => {
            Err(format!("cannot write {}: it is an input", shown(output)).into())
        }
        _ => Ok(()),
    }
}

/// A path as text that cannot steer a terminal.
pub fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy()).into_owned()
}

/// Text of several lines, none of which can steer a terminal.
pub fn printable_lines(text: &str) -> String {
    text.lines().map(printable).collect::<Vec<_>>().join("\n")
}

/// A line in the manner of cargo's `Compiling`.
pub fn status(verb: &str, what: impl Display) {
    tell(format_args!("{STATUS}{verb:>12}{STATUS:#} {what}"));
}

pub fn warning(message: impl Display) {
    tell(format_args!("{WARNING}warning{WARNING:#}: {message}"));
}

pub fn error(message: impl Display) {
    tell(format_args!("{ERROR}error{ERROR:#}: {message}"));
}

pub fn tell(line: impl Display) {
    // With standard error closed, the exit code is all that is left.
    let _ = writeln!(anstream::stderr(), "{line}");
}

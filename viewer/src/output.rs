//! Results go to standard output or a file, and everything else to standard error.

use std::fmt::Display;
use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anstream::{AutoStream, ColorChoice};
use anstyle::AnsiColor;
use anyhow::{Context, Result, anyhow, bail};
pub use heaplens_analysis::export::escape::shown;
use heaplens_analysis::export::style::Style;
use heaplens_analysis::export::{ExportError, printable};
use heaplens_analysis::model::file::atomic;
use heaplens_analysis::snapshot::OutOfMemory;
use itertools::Itertools;

const ERROR: anstyle::Style = AnsiColor::Red.on_default().bold();
const WARNING: anstyle::Style = AnsiColor::Yellow.on_default().bold();
const STATUS: anstyle::Style = AnsiColor::Green.on_default().bold();

/// For `map_err`, on an export that did not fit in memory.
pub fn cannot_export(_: OutOfMemory) -> anyhow::Error {
    anyhow!("cannot export: out of memory")
}

/// For `map_err`, on a text report that did not fit in memory.
pub fn cannot_print(_: OutOfMemory) -> anyhow::Error {
    anyhow!("cannot print the report: out of memory")
}

/// For `map_err`, on a picture or a snapshot that was meant for `path`.
pub fn cannot_encode(cause: ExportError, path: &Path) -> anyhow::Error {
    match cause {
        ExportError::OutOfMemory => OutOfMemory.into(),
        ExportError::NoReferences => anyhow!("the snapshot has no references"),
        ExportError::File(cause) => anyhow!("cannot write {}: {cause}", shown(path)),
    }
}

/// Writes to standard output as it is.
pub fn print(contents: impl AsRef<[u8]>) -> Result<()> {
    send(io::stdout().lock(), contents.as_ref())
}

/// The style of a report for standard output: in colour where that is wanted.
pub fn style() -> Style {
    Style {
        has_colour: AutoStream::choice(&io::stdout()) != ColorChoice::Never,
        ..Style::plain()
    }
}

/// Prints a report that was rendered in [`style`].
pub fn print_text(text: &str) -> Result<()> {
    let text = format!("{}\n", text.trim_end());
    send(anstream::stdout().lock(), text.as_bytes())
}

/// Escapes the control characters above ASCII: JSON allows them, but a terminal may obey them.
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
        result => result.context("cannot write to standard output"),
    }
}

/// Writes the whole file, or leaves an existing one as it was.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    atomic::write(path, contents.as_ref()).with_context(|| format!("cannot write {}", shown(path)))
}

/// Also creates its folder. Cargo takes a file that is written again for a changed one.
pub fn write_if_changed(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == contents.as_ref()) {
        return Ok(());
    }
    path.parent().map_or(Ok(()), create_folder)?;
    write(path, contents)
}

pub fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).with_context(|| format!("cannot create {}", shown(path)))
}

/// Fails if writing `output` would replace `input`.
pub fn refuse_to_overwrite(input: &Path, output: &Path) -> Result<()> {
    if let (Ok(input), Ok(resolved)) = (fs::canonicalize(input), fs::canonicalize(output))
        && input == resolved
    {
        bail!("cannot write {}: it is an input", shown(output));
    }
    Ok(())
}

/// Text of several lines, without other control characters.
pub fn printable_lines(text: &str) -> String {
    text.lines().map(printable).join("\n")
}

/// A line in the manner of cargo's `Compiling`.
pub fn status(verb: &str, what: impl Display) {
    tell(format_args!("{STATUS}{verb:>12}{STATUS:#} {what}"));
}

pub fn warning(message: impl Display) {
    tell(format_args!("{WARNING}warning{WARNING:#}: {message:#}"));
}

pub fn error(message: impl Display) {
    tell(format_args!("{ERROR}error{ERROR:#}: {message:#}"));
}

pub fn tell(line: impl Display) {
    // With standard error closed, the exit code is all that is left.
    let _ = writeln!(anstream::stderr(), "{line}");
}

//! A library is compiled as it is, unless it turns out to have a global allocator. A macro can generate
//! one, so only the compiled crate tells.

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};

use anyhow::{Context, Result};
use heaplens_common::toolchain::functions::ALLOCATOR_ENTRY;
use serde::Deserialize;

use super::added_crates::{self, ATTRIBUTE_CRATE, USE_ATTRIBUTE};
use super::call::{CANNOT_RUN, Call, extern_option, release};
use super::own_copy;
use crate::output;

/// How rustc tells cargo that a file is ready.
#[derive(Deserialize)]
struct Notice {
    artifact: PathBuf,
    emit: String,
}

pub fn compile(call: &Call) -> Result<ExitStatus> {
    own_copy::note(call)?;
    if let Some(status) = compile_unless_allocator(call)? {
        return Ok(status);
    }
    match compile_with_attribute(call) {
        Ok(output) if output.status.success() => release(&output),
        // A program that links it is then reported as not checked.
        _ => call.run_unchanged(),
    }
}

/// Cargo starts on the crates that use this one as soon as it hears of the metadata. So nothing is
/// passed on until that has been searched, and nothing at all if it has an allocator.
fn compile_unless_allocator(call: &Call) -> Result<Option<ExitStatus>> {
    let mut command = call.command();
    let mut child = command.stderr(Stdio::piped()).spawn().context(CANNOT_RUN)?;
    let mut messages = BufReader::new(child.stderr.take().expect("it is piped"));
    let (mut held_back, mut line) = (Vec::new(), Vec::new());
    while messages.read_until(b'\n', &mut line)? > 0 {
        let notice = serde_json::from_slice::<Notice>(&line);
        held_back.append(&mut line);
        if let Ok(notice) = notice
            && matches!(&*notice.emit, "metadata" | "link")
        {
            if may_have_allocator(&notice) {
                io::copy(&mut messages, &mut io::sink())?;
                return Ok(child.wait().map(|_| None)?);
            }
            break;
        }
    }
    io::stderr().write_all(&held_back)?;
    io::copy(&mut messages, &mut io::stderr())?;
    Ok(Some(child.wait()?))
}

/// A crate that only calls the function may name it too, and then is compiled twice to no effect.
fn may_have_allocator(notice: &Notice) -> bool {
    let contents = fs::read(&notice.artifact).unwrap_or_default();
    memchr::memmem::find(&contents, ALLOCATOR_ENTRY.as_bytes()).is_some()
}

fn compile_with_attribute(call: &Call) -> Result<std::process::Output> {
    // Rustc looks for it beside the library whenever it loads that.
    let built = added_crates::attribute(call)?;
    let copy = call
        .output("", "")
        .with_file_name(built.file_name().unwrap_or_default());
    output::write_if_changed(&copy, fs::read(built)?)?;
    call.attempt(&extern_option(ATTRIBUTE_CRATE, &copy), USE_ATTRIBUTE)
}

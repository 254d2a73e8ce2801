//! The heaplens that a crate depends on, directly or not. A program can link only one.
//!
//! Each such library has a note beside it with the path of that copy.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::call::Call;
use crate::inject::plan::{Library, hash};
use crate::output;

const EXTENSION: &str = "heaplens-copy";

/// Call it before the library is compiled: those that use it start before that ends.
pub fn note(call: &Call) -> Result<()> {
    let is_tracking = call
        .values("--cfg")
        .any(|cfg| cfg == r#"feature="tracking""#);
    let itself =
        (call.name() == Some("heaplens") && is_tracking).then(|| call.output("lib", ".rlib"));
    let Some(copy) = itself.or_else(|| path(call)) else {
        return Ok(());
    };
    let note = call.output("lib", &format!(".{EXTENSION}"));
    output::write(&note, &*copy.to_string_lossy())
}

pub fn find(call: &Call) -> Option<Library> {
    let file = path(call)?;
    let folders = call
        .values("-L")
        .filter_map(|option| option.strip_prefix("dependency="));
    Some(Library {
        sources: hash(file.metadata().ok()?.modified().ok()?),
        folders: folders.map(PathBuf::from).collect(),
        file,
    })
}

fn path(call: &Call) -> Option<PathBuf> {
    call.values("--extern").find_map(|option| {
        let note = Path::new(option.split_once('=')?.1).with_extension(EXTENSION);
        Some(fs::read_to_string(note).ok()?.into())
    })
}

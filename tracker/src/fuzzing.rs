//! The parsers that the targets in `fuzz/` cannot reach otherwise, on input in memory.

use std::error::Error;
use std::io;

use heaplens_analysis::model::file::{self, FileError};
use heaplens_analysis::snapshot::SnapshotData;
use heaplens_inspect::THIS_PROCESS;

use crate::config::text_file;
use crate::config::values::InvalidValue;
use crate::config::variables::Environment;
use crate::monitor::variables;
#[cfg(feature = "remote")]
pub use crate::remote::endpoint::answer;
use crate::suppress::{Pattern, Suppressions};
use crate::{Monitor, Snapshot, leak_test};

/// What `Snapshot::load` makes of a file.
pub fn decode_snapshot(contents: &[u8]) -> Result<Snapshot, FileError> {
    let stored = file::decode(io::Cursor::new(contents))?;
    Ok(Snapshot(SnapshotData::from_stored(&THIS_PROCESS, stored)))
}

/// The patterns in a file of suppressions.
pub fn patterns(file: &[u8]) -> Result<Vec<String>, Box<dyn Error>> {
    let mut suppressions = Suppressions::default();
    suppressions.add_lines(&text_file::decode(file))?;
    std::hint::black_box(suppressions.summary());
    let patterns = suppressions.counts().map(|(pattern, _)| pattern.to_owned());
    Ok(patterns.collect())
}

/// `None` if the pattern is not valid.
pub fn pattern_matches(pattern: &str, name: &str) -> Option<bool> {
    Some(Pattern::new(pattern).ok()?.matches(name))
}

/// The figures in a baseline's file.
pub fn baseline(file: &[u8]) -> Result<[u64; 3], impl Error + use<>> {
    leak_test::baseline::parse(&text_file::decode(file))
}

/// What is said about a variable, or else why the settings that it gives are out of range.
pub fn variable(name: &str, value: &str) -> Result<Vec<String>, InvalidValue> {
    let mut settings = Monitor::new();
    let mut environment = Environment::new([(name.into(), value.into())]);
    variables::apply(&mut settings, &mut environment);
    variables::check(&settings)?;
    Ok(environment
        .problems
        .iter()
        .map(ToString::to_string)
        .collect())
}

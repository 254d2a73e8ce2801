//! `cargo heaplens symbolize`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use clap::Args;
use heaplens_analysis::export::printable;
use heaplens_analysis::figures::counted;
use heaplens_analysis::model::file;
use heaplens_analysis::snapshot::SnapshotData;
use heaplens_inspect::THIS_PROCESS;
#[cfg(target_os = "linux")]
use heaplens_inspect::debuginfo::symbolize as add_names;
use serde_json::json;

use crate::exit::Exit;
use crate::files::cannot_load;
use crate::output::{self, shown};
use crate::progress::Progress;

/// Name the frames and types in the snapshot of a stripped program
#[derive(Args)]
#[command(after_help = "Examples:
  cargo heaplens symbolize server.heaplens --debug-file target/release/server
  cargo heaplens symbolize server.heaplens --debug-file server.debug -o named.heaplens")]
pub struct Symbolize {
    /// A saved snapshot
    file: PathBuf,
    /// The same build of the program or of a library, not stripped, or its separate debug info;
    /// may be given several times
    #[arg(long, value_name = "FILE", required = true)]
    debug_file: Vec<PathBuf>,
    /// The snapshot to write [default: the one that is read]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Say what was written, as JSON
    #[arg(long)]
    json: bool,
}

impl Symbolize {
    pub fn run(self) -> Result<Exit> {
        let path = self.output.as_ref().unwrap_or(&self.file);
        for input in &self.debug_file {
            output::refuse_to_overwrite(input, path)?;
        }
        let progress = Progress::new("Naming", 2);
        let symbolize = || symbolize(&self.file, &self.debug_file);
        let (heap, named) = progress.step(shown(&self.file), symbolize)?;
        let cannot_encode = |cause| output::cannot_encode(cause, path);
        let save = || output::write(path, heap.file().map_err(cannot_encode)?);
        progress.step(shown(path), save)?;
        drop(progress);
        if self.json {
            output::print_json(json!({"output": path.to_string_lossy(), "named": named}))?;
        } else {
            let calls = counted(named as u64, "call");
            output::status("Named", format_args!("{calls} in {}", shown(path)));
        }
        Ok(Exit::Fine)
    }
}

/// The snapshot with the names that the debug files give, and for how many code addresses they do.
fn symbolize(snapshot: &Path, debug_files: &[PathBuf]) -> Result<(SnapshotData, usize)> {
    let mut stored = file::load(snapshot).with_context(|| cannot_load(snapshot))?;
    let mut named = 0;
    for path in debug_files {
        let added = add_names(&mut stored, path)
            .map_err(|cause| anyhow!("{}", printable(&cause.to_string())));
        named += added.with_context(|| format!("cannot use {}", shown(path)))?;
    }
    Ok((SnapshotData::from_stored(&THIS_PROCESS, stored), named))
}

#[cfg(not(target_os = "linux"))]
fn add_names(_: &mut file::Stored, _: &Path) -> Result<usize> {
    anyhow::bail!("debug files are read only on Linux")
}

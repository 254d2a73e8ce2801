//! `cargo heaplens snapshot`

use std::fs;
use std::io::Cursor;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Args;
use heaplens::__private::{HEAPLENS_TOKEN, parse_duration};
use heaplens_analysis::export::printable;
use heaplens_analysis::figures::{counted, size};
use heaplens_analysis::model::file::{self, read_snapshot};
use heaplens_analysis::snapshot::SnapshotData;
use heaplens_inspect::THIS_PROCESS;
use serde_json::json;

use crate::download::Url;
use crate::exit::Exit;
use crate::files;
use crate::output::{self, shown};
use crate::progress::Progress;
use crate::request::request_snapshot;

/// Ask a running program for a snapshot
#[derive(Args)]
#[command(
    after_help = "A PID works for a program with a monitor (HEAPLENS_DIR), and a URL for one \
with an endpoint\n(HEAPLENS_LISTEN). The endpoint's token is read from HEAPLENS_TOKEN.

Examples:
  cargo heaplens snapshot 4242 -o now.heaplens
  cargo heaplens snapshot http://localhost:9473 --references -o now.heaplens"
)]
pub struct Snapshot {
    /// The process, or its endpoint
    #[arg(value_name = "PID|URL")]
    program: String,
    /// The file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Also find who holds each block, which stops the program's threads for a moment
    #[arg(long)]
    references: bool,
    /// Read the endpoint's token from this file
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// How long to wait for the snapshot
    #[arg(long, value_name = "TIME", value_parser = parse_duration, default_value = "2min")]
    timeout: Duration,
    /// Say what was written, as JSON
    #[arg(long)]
    json: bool,
}

impl Snapshot {
    pub fn run(self) -> Result<Exit> {
        let (contents, source) = match self.program.parse() {
            Ok(process_id) => self.of_process(process_id)?,
            Err(_) => self.of_endpoint()?,
        };
        let stored = file::decode(Cursor::new(&contents))
            .with_context(|| format!("cannot use the answer of {source}"))?;
        let heap = SnapshotData::from_stored(&THIS_PROCESS, stored);
        let (bytes, blocks) = (heap.tally().total.bytes, heap.block_count());
        output::write(&self.output, contents)?;
        if self.references && !heap.has_references() {
            output::warning("the program could not capture references, so there are none");
        }
        if self.json {
            output::print_json(json!({
                "output": self.output.to_string_lossy(),
                "bytes": bytes,
                "blocks": blocks,
                "references": heap.has_references(),
            }))?;
        } else {
            let (bytes, blocks) = (size(bytes), counted(blocks, "block"));
            let is_sampled = heap.state().gaps.sample_interval != 0;
            let about = if is_sampled { "an estimated " } else { "" };
            let path = shown(&self.output);
            output::status("Wrote", format_args!("{path}: {about}{bytes} in {blocks}"));
        }
        Ok(Exit::Fine)
    }

    fn of_process(&self, process_id: u32) -> Result<(Vec<u8>, String)> {
        let source = format!("process {process_id}");
        let ask = || request_snapshot(process_id, self.references, self.timeout);
        let path = Progress::new("Asking", 1).step(&source, ask)?;
        let contents = fs::File::open(&path).and_then(read_snapshot);
        Ok((contents.with_context(|| files::cannot_load(&path))?, source))
    }

    fn of_endpoint(&self) -> Result<(Vec<u8>, String)> {
        let url = Url::parse(self.program.trim(), self.references)?;
        let (source, token) = (printable(url.authority()).into_owned(), self.token()?);
        let get = || url.get(token.as_deref(), self.timeout);
        let contents = Progress::new("Asking", 1)
            .step(&source, get)
            .with_context(|| format!("cannot get a snapshot from {source}"))?;
        Ok((contents, source))
    }

    fn token(&self) -> Result<Option<String>> {
        let token = match &self.token_file {
            Some(path) => files::load_text(path)?,
            None => HEAPLENS_TOKEN.get()?.unwrap_or_default(),
        };
        let token = token.trim_start_matches('\u{feff}').trim();
        if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            bail!("a token is one line, with no spaces or letters outside ASCII");
        }
        Ok((!token.is_empty()).then(|| token.to_owned()))
    }
}

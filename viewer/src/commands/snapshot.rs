//! `cargo heaplens snapshot`

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use clap::Args;
use heaplens::__private::read_text;
use heaplens_analysis::export::printable;
use heaplens_analysis::export::wording::counted;
use heaplens_analysis::export::wording::size;
use heaplens_analysis::model::file::read_snapshot;
use serde_json::json;

use crate::download::Url;
use crate::exit::{Exit, Result};
use crate::output::{self, shown};
use crate::progress::Progress;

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
    #[arg(long, value_name = "TIME", value_parser = heaplens::__private::parse_duration, default_value = "2min")]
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
        let heap = heaplens_analysis::model::file::decode(std::io::Cursor::new(&contents))
            .map(|stored| {
                heaplens::__private::snapshot_of(
                    heaplens_analysis::snapshot::SnapshotData::from_stored(
                        &heaplens_inspect::THIS_PROCESS,
                        stored,
                    ),
                )
            })
            .map_err(|cause| format!("cannot use the answer of {source}: {cause}"))?;
        output::write(&self.output, contents)?;
        if self.references && !heap.has_references() {
            output::warning("the program could not capture references, so there are none");
        }
        if self.json {
            output::print_json(json!({
                "output": self.output.to_string_lossy(),
                "bytes": heap.bytes(),
                "blocks": heap.blocks(),
                "references": heap.has_references(),
            }))?;
        } else {
            let (bytes, blocks) = (size(heap.bytes()), counted(heap.blocks(), "block"));
            let about = heap
                .gaps()
                .sample_interval()
                .map_or("", |_| "an estimated ");
            let path = shown(&self.output);
            output::status("Wrote", format_args!("{path}: {about}{bytes} in {blocks}"));
        }
        Ok(Exit::Fine)
    }

    fn of_process(&self, process_id: u32) -> Result<(Vec<u8>, String)> {
        let source = format!("process {process_id}");
        let ask = || crate::request::request_snapshot(process_id, self.references, self.timeout);
        let path = Progress::new("Asking", 1).step(&source, ask)?;
        let contents = fs::File::open(&path)
            .and_then(read_snapshot)
            .map_err(|it| format!("cannot load {}: {it}", shown(&path)))?;
        Ok((contents, source))
    }

    fn of_endpoint(&self) -> Result<(Vec<u8>, String)> {
        let url = Url::parse(self.program.trim(), self.references)?;
        let (source, token) = (printable(url.authority()).into_owned(), self.token()?);
        let get = || url.get(token.as_deref(), self.timeout);
        match Progress::new("Asking", 1).step(&source, get) {
            Ok(contents) => Ok((contents, source)),
            Err(cause) => Err(format!("cannot get a snapshot from {source}: {cause}").into()),
        }
    }

    fn token(&self) -> Result<Option<String>> {
        let token = match &self.token_file {
            Some(path) => {
                read_text(path).map_err(|cause| format!("cannot load {}: {cause}", shown(path)))?
            }
            None => env::var("HEAPLENS_TOKEN").unwrap_or_default(),
        };
        let token = token.trim_start_matches('\u{feff}').trim();
        if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("a token is one line, with no spaces or letters outside ASCII".into());
        }
        Ok((!token.is_empty()).then(|| token.to_owned()))
    }
}

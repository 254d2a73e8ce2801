//! `cargo heaplens`: shows, compares and exports snapshots.

#![forbid(unsafe_code)]

mod arguments;

use std::error::Error;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use heaplens::{__private, Snapshot};

use crate::arguments::{Command, DisplayOptions, Format, View};

const CANNOT_RUN: u8 = 2;

type Outcome = Result<(), Box<dyn Error>>;

fn main() -> ExitCode {
    match run(arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // With standard error closed too, the exit code is all that is left.
            let _ = writeln!(io::stderr(), "error: {error}");
            ExitCode::from(CANNOT_RUN)
        }
    }
}

fn run(command: Command) -> Outcome {
    match command {
        Command::Show {
            file,
            view: Some(view),
            type_filter,
            display,
        } => {
            let view = match view {
                View::Types => __private::View::Types,
                View::Instances => __private::View::Instances,
                View::Paths => __private::View::Paths,
            };
            let (heap, filter) = (Snapshot::load(file)?, type_filter.unwrap_or_default());
            let top = display.top.map(usize::from);
            print(&__private::show(
                &heap,
                view,
                &filter,
                top,
                display.all_frames,
            )?)
        }
        Command::Show { file, display, .. } => {
            show(&Snapshot::load(file)?, Snapshot::to_json, &display)
        }
        Command::Diff {
            before,
            after,
            display,
        } => {
            let before = Snapshot::load(before)?;
            show(
                &Snapshot::load(after)?.diff(&before),
                heaplens::Diff::to_json,
                &display,
            )
        }
        Command::Export {
            file,
            format,
            output,
            since,
        } => export(&file, since.as_deref(), format, output.as_deref()),
    }
}

fn show<R: Display>(report: &R, to_json: fn(&R) -> String, options: &DisplayOptions) -> Outcome {
    print(&match (options.top.map(usize::from), options.all_frames) {
        _ if options.json => to_json(report),
        (None, false) => format!("{report}\n"),
        (None, true) => format!("{report:#}\n"),
        (Some(top), false) => format!("{report:.top$}\n"),
        (Some(top), true) => format!("{report:#.top$}\n"),
    })
}

fn export(file: &Path, since: Option<&Path>, format: Format, output: Option<&Path>) -> Outcome {
    let heap = Snapshot::load(file)?;
    let diff = since
        .map(Snapshot::load)
        .transpose()?
        .map(|before| heap.diff(&before));
    let text = match format {
        Format::Folded => diff.map_or_else(|| heap.to_folded(), |diff| diff.to_folded()),
        Format::Json => diff.map_or_else(|| heap.to_json(), |diff| diff.to_json()),
        Format::Holders if diff.is_some() => {
            return Err("the flamegraph of holders shows one snapshot; leave out --since".into());
        }
        Format::Holders => {
            let path = output.ok_or("a flamegraph needs --output")?;
            return Ok(heap.write_holder_flamegraph(path)?);
        }
        Format::Flamegraph => {
            let path = output.ok_or("a flamegraph needs --output")?;
            match diff {
                Some(diff) => diff.write_flamegraph(path)?,
                None => heap.write_flamegraph(path)?,
            }
            return Ok(());
        }
    };
    match output {
        Some(path) => Ok(__private::write_atomically(path, text.as_bytes())?),
        None => print(&text),
    }
}

fn print(text: &str) -> Outcome {
    let mut stdout = io::stdout().lock();
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
    {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => {
            result.map_err(|error| format!("cannot write to standard output: {error}").into())
        }
    }
}

//! Asks the monitor of another process for a snapshot.
//!
//! The request is an empty file beside the monitor's timeline, and the answer a line in the timeline.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};
use std::{fs, io, thread};

use anyhow::{Context, Result, anyhow, ensure};
use heaplens::__private::request_file;
use heaplens_analysis::export::printable;
use heaplens_analysis::model::timeline::{self, EXTENSION, SnapshotEvent, Timeline};

use crate::output::shown;

const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// Returns the snapshot's file, in the monitor's folder. Without `references`, the monitor's own
/// setting decides whether it has them.
pub fn request_snapshot(process_id: u32, references: bool, timeout: Duration) -> Result<PathBuf> {
    let cannot_get = || format!("cannot get a snapshot of process {process_id}");
    let (path, known) = find_timeline(process_id).with_context(cannot_get)?;
    let (asked, start) = (SystemTime::now(), Instant::now());
    let request = request_file(&path, references);
    if let Err(cause) = fs::File::create_new(&request)
        && cause.kind() != io::ErrorKind::AlreadyExists
    {
        return Err(cause).context(format!("cannot write {}", shown(&request)));
    }
    // The file has whole milliseconds, and the wall clock may have been set since the run began.
    let age = asked.duration_since(known.run.started).unwrap_or_default();
    let last_sample = known.samples.last().map_or(Duration::ZERO, |last| last.at);
    let since = last_sample.min(age.saturating_sub(Duration::from_millis(2)));
    let earlier_answer = last_answer(known).map(|answer| answer.at);
    let mut length = 0;
    let cause = loop {
        let open_files = fs::read_dir(format!("/proc/{process_id}/fd"));
        let is_alive = open_files.is_ok_and(|mut files| files.next().is_some());
        let new_length = fs::metadata(&path).map_or(0, |file| file.len());
        if !request.exists()
            && std::mem::replace(&mut length, new_length) != new_length
            && let Some(answer) = timeline::load(&path).ok().and_then(last_answer)
            && answer.at >= since
            && Some(answer.at) > earlier_answer
        {
            let (file, note) = (answer.file, answer.note.unwrap_or_default());
            let file = file.with_context(|| format!("{}: {}", cannot_get(), printable(&note)))?;
            return Ok(path.with_file_name(file));
        }
        if !is_alive {
            break anyhow!("it has exited");
        }
        if start.elapsed() > timeout {
            break anyhow!(
                "it did not answer within {timeout:?}; is it stopped, or its disk full?"
            );
        }
        thread::sleep(POLL_INTERVAL);
    };
    let _ = fs::remove_file(&request);
    Err(cause.context(cannot_get()))
}

fn last_answer(timeline: Timeline) -> Option<SnapshotEvent> {
    let mut events = timeline.snapshots.into_iter();
    events.rfind(|event| event.trigger == "request")
}

/// Finds the timeline that the process is writing among its open files.
fn find_timeline(process_id: u32) -> Result<(PathBuf, Timeline)> {
    ensure!(
        cfg!(target_os = "linux"),
        "only Linux shows which files it has open; give the URL of its endpoint"
    );
    let process = PathBuf::from(format!("/proc/{process_id}"));
    let handles = fs::read_dir(process.join("fd")).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => anyhow!("there is no such process"),
        _ => error.into(),
    })?;
    let own_id = id_in_namespace(&process).unwrap_or(process_id);
    let open = |handle: fs::DirEntry| {
        let target = fs::read_link(handle.path()).ok()?;
        // For a moment the open file is the one that thinning has replaced.
        let replaced = target
            .to_str()
            .and_then(|name| name.strip_suffix(" (deleted)"));
        let target = replaced.map_or(target.clone(), PathBuf::from);
        target.extension().filter(|&found| found == EXTENSION)?;
        let inside = process.join("root").join(target.strip_prefix("/").ok()?);
        let timeline = timeline::load(&inside).ok()?;
        let is_own = !timeline.run.watched && timeline.run.process_id == own_id;
        // The plain path outlives the process, if it leads to the same file from here.
        let is_shared = timeline::load(&target).is_ok_and(|other| other.run == timeline.run);
        (is_own && timeline.end.is_none())
            .then_some((if is_shared { target } else { inside }, timeline))
    };
    let found = handles.flatten().find_map(open);
    found.context("it has no monitor; start it with the tracker and HEAPLENS_DIR set to a folder")
}

/// The id that the process knows itself by, which differs in a container.
fn id_in_namespace(process: &Path) -> Option<u32> {
    let status = fs::read(process.join("status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let ids = status
        .lines()
        .find_map(|line| line.strip_prefix("NSpid:"))?;
    ids.split_whitespace().last()?.parse().ok()
}

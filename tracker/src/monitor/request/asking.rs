//! The side that asks.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};
use std::{fs, io, thread};

use heaplens_analysis::model::timeline::{self, EXTENSION, Timeline};

use super::request_file;
use crate::Error;

const POLL: Duration = Duration::from_millis(25);

/// Returns the snapshot's file, in the monitor's folder.
pub fn request_snapshot(process_id: u32, timeout: Duration) -> Result<PathBuf, Error> {
    ask(process_id, timeout, false)
}

/// The same, with references whatever the monitor's setting is.
pub fn request_references(process_id: u32, timeout: Duration) -> Result<PathBuf, Error> {
    ask(process_id, timeout, true)
}

fn ask(process_id: u32, timeout: Duration, references: bool) -> Result<PathBuf, Error> {
    let failed = |cause: &str| {
        Error::other(format!(
            "cannot get a snapshot of process {process_id}: {cause}"
        ))
    };
    let (path, known) = find_timeline(process_id).map_err(|cause| failed(&cause))?;
    let (asked, start) = (SystemTime::now(), Instant::now());
    let request = request_file(&path, references);
    match fs::File::create_new(&request) {
        Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => {
            return Err(Error::write(&request, cause.into()));
        }
        _ => {}
    }
    // The file has whole milliseconds, and the wall clock may have been set since the run began.
    let age = asked.duration_since(known.run.started).unwrap_or_default();
    let last_sample = known.samples.last().map(|it| it.at).unwrap_or_default();
    let last_answer = known
        .snapshots
        .iter()
        .rfind(|it| it.trigger == "request")
        .map(|it| it.at);
    let since = last_sample.min(age.saturating_sub(Duration::from_millis(2)));
    let mut length = 0;
    let cause = loop {
        let is_alive = Path::new(&format!("/proc/{process_id}/fd"))
            .read_dir()
            .is_ok_and(|mut it| it.next().is_some());
        let new_length = fs::metadata(&path).map_or(0, |it| it.len());
        if !request.exists() && std::mem::replace(&mut length, new_length) != new_length {
            let events = timeline::load(&path).map_or(Vec::new(), |it| it.snapshots);
            let mut answers = events.into_iter().filter(|it| it.trigger == "request");
            if let Some(answer) = answers.rfind(|it| it.at >= since && Some(it.at) > last_answer) {
                let file = answer.file.map(|it| path.with_file_name(it));
                return file.ok_or_else(|| failed(&answer.note.unwrap_or_default()));
            }
        }
        if !is_alive {
            break "it has exited".into();
        }
        if start.elapsed() > timeout {
            break format!(
                "it did not answer within {timeout:?}; is it stopped, or its disk full?"
            );
        }
        thread::sleep(POLL);
    };
    let _ = fs::remove_file(&request);
    Err(failed(&cause))
}

fn find_timeline(process_id: u32) -> Result<(PathBuf, Timeline), String> {
    if !cfg!(target_os = "linux") {
        return Err(
            "only Linux shows which files it has open; give the URL of its endpoint".into(),
        );
    }
    let process = PathBuf::from(format!("/proc/{process_id}"));
    let handles = fs::read_dir(process.join("fd")).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => "there is no such process".to_owned(),
        _ => error.to_string(),
    })?;
    // The id that the process knows itself by, which differs in a container.
    let status =
        String::from_utf8_lossy(&fs::read(process.join("status")).unwrap_or_default()).into_owned();
    let inner_id = status.lines().find_map(|it| {
        it.strip_prefix("NSpid:")?
            .split_whitespace()
            .last()?
            .parse()
            .ok()
    });
    let open = |handle: fs::DirEntry| {
        let target = fs::read_link(handle.path()).ok()?;
        // For a moment the open file is the one that thinning has replaced.
        let replaced = target.to_str().and_then(|it| it.strip_suffix(" (deleted)"));
        let target = replaced.map_or(target.clone(), PathBuf::from);
        target.extension().filter(|it| *it == EXTENSION)?;
        let inside = process.join("root").join(target.strip_prefix("/").ok()?);
        let timeline = timeline::load(&inside).ok()?;
        let is_own =
            !timeline.run.watched && timeline.run.process_id == inner_id.unwrap_or(process_id);
        // The plain path outlives the process, if it leads to the same file from here.
        let is_shared = timeline::load(&target).is_ok_and(|it| it.run == timeline.run);
        (is_own && timeline.end.is_none())
            .then_some((if is_shared { target } else { inside }, timeline))
    };
    let found = handles.flatten().find_map(open);
    found.ok_or_else(|| {
        "it has no monitor; start it with the tracker and HEAPLENS_DIR set to a folder".into()
    })
}

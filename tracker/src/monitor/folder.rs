//! The folder that runs share: the names of their files, and the disk space that they may take.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use heaplens_analysis::model::file::atomic;
use heaplens_analysis::model::timeline::EXTENSION;

use crate::Error;

pub const DEFAULT_MAX_DISK: u64 = 1 << 30;
/// More would make every snapshot slow, as each lists the folder.
const MAX_FILES: usize = 2000;

#[derive(Clone)]
pub struct Folder {
    /// Absolute, since the program may change its working directory.
    pub(super) path: PathBuf,
    pub(super) max_disk: u64,
}

impl Folder {
    pub fn create(path: &Path, max_disk: u64) -> Result<Self, Error> {
        let created =
            std::path::absolute(path).and_then(|path| fs::create_dir_all(&path).map(|()| path));
        let path = created.map_err(|cause| Error::write(path, cause))?;
        Ok(Self { path, max_disk })
    }

    pub fn save(&self, name: &str, contents: &[u8]) -> Result<(), Error> {
        let path = self.path.join(name);
        let saved = fs::create_dir_all(&self.path).and_then(|()| atomic::write(&path, contents));
        saved.map_err(|cause| Error::write(&path, cause))
    }

    /// Removes the oldest files of any run until the rest fit. Timelines, and the first snapshot of
    /// this run, which later ones are compared with, go last. Files with other names are left alone.
    pub fn prune(&self, timeline: &Path, newest_snapshot: Option<&str>) {
        let run = timeline.file_stem().unwrap_or_default().to_string_lossy();
        let first = format!("{run}-0001-");
        let (mut files, mut bytes) = (Vec::new(), 0);
        for entry in fs::read_dir(&self.path).into_iter().flatten().flatten() {
            let (Ok(name), Ok(metadata)) = (entry.file_name().into_string(), entry.metadata())
            else {
                continue;
            };
            let (path, modified) = (entry.path(), metadata.modified().unwrap_or(UNIX_EPOCH));
            let is_stale = modified
                .elapsed()
                .is_ok_and(|age| age > Duration::from_secs(3600));
            if name.starts_with(".heaplens-") && name.ends_with(".tmp") && is_stale {
                // Left by a run that was killed while it wrote.
                let _ = fs::remove_file(&path);
            } else if metadata.is_file() && is_run_file(&name) {
                bytes += metadata.len();
                let is_kept_longer = name.ends_with(EXTENSION) || name.starts_with(&first);
                if path != timeline && Some(&*name) != newest_snapshot {
                    files.push((is_kept_longer, modified, path, metadata.len()));
                }
            }
        }
        files.sort();
        if newest_snapshot.is_none() {
            // The newest snapshot always stays.
            let newest = files
                .iter()
                .rposition(|(is_kept_longer, ..)| !is_kept_longer);
            newest.map(|index| files.remove(index));
        }
        let mut count = files.len();
        for (_, _, path, length) in files {
            if (bytes > self.max_disk || count > MAX_FILES)
                && !is_being_written(&path)
                && fs::remove_file(path).is_ok()
            {
                (bytes, count) = (bytes - length, count - 1);
            }
        }
    }
}

/// A running monitor keeps its timeline locked.
fn is_being_written(path: &Path) -> bool {
    fs::File::open(path)
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
}

fn is_run_file(name: &str) -> bool {
    // The end of a run's name, with each digit as 0.
    let masked = name.replace(|letter: char| letter.is_ascii_digit(), "0");
    masked.contains("-00000000T000000Z-0")
        && matches!(name.rsplit_once('.'), Some((_, EXTENSION | "heaplens")))
}

pub(crate) fn program_name() -> String {
    let path = heaplens_inspect::os::program_path().unwrap_or_default();
    let name = path
        .file_name()
        .map_or("program".into(), |name| name.to_string_lossy());
    name.strip_suffix(std::env::consts::EXE_SUFFIX)
        .unwrap_or(&name)
        .to_owned()
}

/// `shop-20260131T235959Z-4711`
pub(crate) fn run_name(program: &str, started: SystemTime, process_id: u32) -> String {
    let is_unsafe = |letter: char| !letter.is_ascii_alphanumeric() && letter != '-';
    let mut program = program.trim_start_matches('-').replace(is_unsafe, "_");
    program.truncate(64);
    let since_1970 = started.duration_since(UNIX_EPOCH).unwrap_or_default();
    let seconds = since_1970.as_secs();
    let (year, month, day) = date(seconds / 86_400);
    let (hour, minute, second) = (seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
    format!("{program}-{year:04}{month:02}{day:02}T{hour:02}{minute:02}{second:02}Z-{process_id}")
}

/// The year, month and day that lie so many days after 1970 began. Date crates add
/// conversions to `SystemTime`, which can break type inference in the user's code.
fn date(mut days: u64) -> (u64, u64, u64) {
    let (mut year, mut month) = (1970u64, 1);
    loop {
        let is_leap =
            year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
        let length = match month {
            2 => 28 + u64::from(is_leap),
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        };
        if days < length {
            return (year, month, days + 1);
        }
        days -= length;
        (year, month) = (year + month / 12, month % 12 + 1);
    }
}

pub(crate) fn snapshot_name(run: &str, number: u32, trigger: &str) -> String {
    format!("{run}-{number:04}-{trigger}.heaplens")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_is_named_by_its_program_its_time_and_its_process() {
        let name =
            |program, seconds| run_name(program, UNIX_EPOCH + Duration::from_secs(seconds), 7);
        assert_eq!(name("shop", 1_709_251_199), "shop-20240229T235959Z-7");
        assert_eq!(name("../a b", 1_735_689_600), "___a_b-20250101T000000Z-7");
        assert!(is_run_file(&snapshot_name(&name("shop", 0), 3, "exit")));
        assert!(!is_run_file("before.heaplens") && !is_run_file("shop-20240229T235959Z-7.html"));
    }
}

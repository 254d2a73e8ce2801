//! Writes a run's timeline as it happens.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use heaplens_analysis::model::counters::{Counter, Counters};
use heaplens_analysis::model::file::atomic;
use heaplens_analysis::model::timeline::{self, EXTENSION, Line, Run, Sample, SiteLevel};
use heaplens_inspect::capture::counters;

use super::folder::{self, Folder};
use super::log_file::LogFile;
use crate::Error;

const MAX_BYTES: u64 = 8 << 20;
/// Listing every process of the machine costs more than the rest of a sample.
const PROCESS_LIST_INTERVAL: Duration = Duration::from_secs(8);

pub struct Log {
    pub(super) run: Run,
    pub(super) start: Instant,
    path: PathBuf,
    pub(super) file: LogFile,
    /// The length of the file, up to the end of the last whole line.
    pub(super) bytes: u64,
    max_bytes: u64,
    /// Raised when thinning fails, so that it is not tried for every sample.
    thin_at: u64,
    previous: Option<(Duration, Counters)>,
    next_process_list: Duration,
}

impl Log {
    pub fn create(
        folder: &Folder,
        program: &str,
        process_id: u32,
        watched: bool,
    ) -> Result<Self, Error> {
        let (started, start) = (SystemTime::now(), Instant::now());
        let name = folder::run_name(program, started, process_id);
        let (mut id, mut attempt) = (name.clone(), 1);
        // In a container every restart has the same process id, and may fall in the same second.
        let path = loop {
            let path = folder.path.join(format!("{id}.{EXTENSION}"));
            match File::create_new(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => attempt += 1,
                Err(error) => return Err(Error::write(&path, error)),
                Ok(_) => break path,
            }
            id = format!("{name}.{attempt}");
        };
        let run = Run {
            id,
            program: program.to_owned(),
            process_id,
            started,
            watched,
        };
        let max_bytes = MAX_BYTES.min(folder.max_disk / 4);
        let mut log = Self {
            run: run.clone(),
            start,
            file: LogFile::open(&path).map_err(|cause| Error::write(&path, cause))?,
            path,
            bytes: 0,
            max_bytes,
            thin_at: max_bytes,
            previous: None,
            next_process_list: Duration::ZERO,
        };
        log.append(Line::Run(&run))
            .inspect_err(|_| drop(std::fs::remove_file(&log.path)))?;
        folder.prune(&log.path, None);
        Ok(log)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn age(&self) -> Duration {
        self.start.elapsed()
    }

    /// One write for each line, so that it survives if the process is killed next.
    pub fn append(&mut self, line: Line) -> Result<(), Error> {
        self.write(&line.to_string())
            .map_err(|cause| Error::write(&self.path, cause))
    }

    fn write(&mut self, text: &str) -> io::Result<()> {
        if self.file.get().is_none() {
            self.file = LogFile::open(&self.path)?;
        }
        let mut file = self.file.get().ok_or(io::ErrorKind::NotFound)?;
        // Half a line would spoil the next one, once the disk has room again.
        file.write_all(text.as_bytes())
            .inspect_err(|_| self.truncate_partial_line())?;
        self.bytes += text.len() as u64;
        Ok(())
    }

    fn truncate_partial_line(&self) {
        // Windows does not let a file that is open for appending be cut.
        let writable = File::options().write(true).open(&self.path);
        let file = writable.as_ref().ok().or(self.file.get());
        let _ = file.map(|file| file.set_len(self.bytes));
    }

    /// Adds the rates and, now and then, the other processes.
    pub fn append_sample(
        &mut self,
        at: Duration,
        mut counters: Counters,
        sites: Vec<SiteLevel>,
    ) -> Result<(), Error> {
        // If the file is past its limit, for lack of memory to thin it, samples are dropped: each
        // further eighth of the limit doubles the time between them.
        let excess = self.bytes.saturating_sub(self.max_bytes) / (self.max_bytes / 8);
        let gap = Duration::from_secs((1 << excess.min(30)) - 1);
        if self
            .previous
            .as_ref()
            .is_some_and(|(then, _)| at - *then < gap)
        {
            return Ok(());
        }
        for (rate, total) in [
            (Counter::AllocationRate, Counter::AllocatedBytes),
            (Counter::SystemPagingRate, Counter::SystemPaged),
        ] {
            let per_second = self.previous.as_ref().and_then(|(then, before)| {
                let change = counters.get(total)?.checked_sub(before.get(total)?)?;
                Some((change as f64 / (at - *then).as_secs_f64().max(1e-3)) as u64)
            });
            counters.set(rate, per_second);
        }
        self.previous = Some((at, counters.clone()));
        let mut others = Vec::new();
        if at >= self.next_process_list {
            others = counters::other_processes(self.run.process_id);
            self.next_process_list = at + PROCESS_LIST_INTERVAL;
        }
        self.append(Line::Sample(&Sample {
            at,
            counters,
            sites,
            others,
        }))
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= self.thin_at
    }

    /// Replaces the file by one of about half its size. Returns the sites whose frames it still has.
    pub fn thin(&mut self) -> Result<HashSet<u32>, Error> {
        self.thin_at = self.bytes + self.max_bytes / 8;
        self.file.close_spare();
        let thinned = self.rewrite();
        self.file.open_spares();
        thinned.map_err(|cause| Error::write(&self.path, cause))
    }

    fn rewrite(&mut self) -> io::Result<HashSet<u32>> {
        let mut timeline = match timeline::load(&self.path) {
            // Someone has removed the file, and our writes since then are lost.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                timeline::Timeline::new(self.run.clone())
            }
            loaded => loaded?,
        };
        timeline.thin();
        let mut text = timeline.encode();
        while text.len() as u64 > self.max_bytes * 3 / 4 && timeline.samples.len() > 4 {
            timeline.thin();
            text = timeline.encode();
        }
        atomic::write(&self.path, text.as_bytes())?;
        self.file = LogFile::open(&self.path)?;
        self.bytes = text.len() as u64;
        self.thin_at = self.max_bytes.max(self.bytes + self.max_bytes / 8);
        Ok(timeline.sites.into_keys().collect())
    }
}

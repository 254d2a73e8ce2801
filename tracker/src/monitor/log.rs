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
use super::handle::Handle;
use crate::Error;

const MAX_BYTES: u64 = 8 << 20;
/// Listing every process of the machine costs more than the rest of a sample.
const BETWEEN_LISTINGS: Duration = Duration::from_secs(8);

pub struct Log {
    run: Run,
    start: Instant,
    path: PathBuf,
    handle: Handle,
    /// Up to the end of the last whole line.
    bytes: u64,
    most_bytes: u64,
    /// Raised when thinning fails, so that it is not tried for every sample.
    thin_at: u64,
    previous: Option<(Duration, Counters)>,
    next_listing: Duration,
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
            let path = folder.path().join(format!("{id}.{EXTENSION}"));
            match File::create_new(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => attempt += 1,
                Err(error) => return Err(Error::write(&path, error.into())),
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
        let most_bytes = MAX_BYTES.min(folder.max_disk() / 4);
        let mut log = Self {
            run: run.clone(),
            start,
            handle: Handle::open(&path).map_err(|cause| Error::write(&path, cause.into()))?,
            path,
            bytes: 0,
            most_bytes,
            thin_at: most_bytes,
            previous: None,
            next_listing: Duration::ZERO,
        };
        log.append(Line::Run(&run))
            .inspect_err(|_| drop(std::fs::remove_file(&log.path)))?;
        folder.prune(&log.path, None);
        Ok(log)
    }

    pub fn run(&self) -> &Run {
        &self.run
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn start(&self) -> Instant {
        self.start
    }

    pub fn age(&self) -> Duration {
        self.start.elapsed()
    }

    pub(super) fn handle(&mut self) -> &mut Handle {
        &mut self.handle
    }

    /// One write for each line, which the kernel keeps even if we are killed next.
    pub fn append(&mut self, line: Line) -> Result<(), Error> {
        self.write(&line.to_string())
            .map_err(|cause| Error::write(&self.path, cause.into()))
    }

    fn write(&mut self, text: &str) -> io::Result<()> {
        if self.handle.file().is_none() {
            self.handle = Handle::open(&self.path)?;
        }
        let mut file = self.handle.file().ok_or(io::ErrorKind::NotFound)?;
        // Half a line would spoil the next one, once the disk has room again.
        file.write_all(text.as_bytes())
            .inspect_err(|_| self.cut_to_whole_lines())?;
        self.bytes += text.len() as u64;
        Ok(())
    }

    fn cut_to_whole_lines(&self) {
        // Windows does not let a file that is open for appending be cut.
        let writable = File::options().write(true).open(&self.path);
        let file = writable.as_ref().ok().or(self.handle.file());
        let _ = file.map(|it| it.set_len(self.bytes));
    }

    /// Adds the rates and, now and then, the other processes.
    pub fn append_sample(
        &mut self,
        at: Duration,
        mut counters: Counters,
        sites: Vec<SiteLevel>,
    ) -> Result<(), Error> {
        // While there is no memory to thin the file, each further eighth doubles the gap.
        let excess = self.bytes.saturating_sub(self.most_bytes) / (self.most_bytes / 8);
        let gap = Duration::from_secs((1 << excess.min(30)) - 1);
        if self.previous.as_ref().is_some_and(|it| at - it.0 < gap) {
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
        if at >= self.next_listing {
            others = counters::other_processes(self.run.process_id);
            self.next_listing = at + BETWEEN_LISTINGS;
        }
        self.append(Line::Sample(&Sample {
            at,
            counters,
            sites,
            others,
        }))
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= self.thin_at
    }

    /// Replaces the file by one of about half its size. Returns the sites that it still names.
    pub fn thin(&mut self) -> Result<HashSet<u32>, Error> {
        self.thin_at = self.bytes + self.most_bytes / 8;
        self.handle.close_spare();
        let thinned = self.rewrite();
        self.handle.open_spare();
        thinned.map_err(|cause| Error::write(&self.path, cause.into()))
    }

    fn rewrite(&mut self) -> io::Result<HashSet<u32>> {
        let mut timeline = match timeline::load(&self.path) {
            // Someone has tidied up, and we have been writing to a file without a name.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                timeline::Timeline::new(self.run.clone())
            }
            loaded => loaded?,
        };
        timeline.thin();
        let mut text = timeline.encode();
        while text.len() as u64 > self.most_bytes * 3 / 4 && timeline.samples.len() > 4 {
            timeline.thin();
            text = timeline.encode();
        }
        atomic::write(&self.path, text.as_bytes())?;
        self.handle = Handle::open(&self.path)?;
        self.bytes = text.len() as u64;
        self.thin_at = self.most_bytes.max(self.bytes + self.most_bytes / 8);
        Ok(timeline.sites.into_keys().collect())
    }
}

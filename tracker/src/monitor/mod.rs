//! Watching a process for hours: a thread that logs counters and takes snapshots on triggers.

pub(crate) mod folder;
mod handle;
pub(crate) mod headroom;
mod life;
#[cfg(feature = "remote")]
mod listening;
mod log;
mod namer;
mod pace;
mod phases;
pub(crate) mod request;
mod sites;
mod triggers;
pub(crate) mod turn;
pub(crate) mod variables;
pub(crate) mod watch;
mod worker;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub(crate) use self::life::{spawn, start_from_environment};
use crate::capture::counters::reported;
use crate::export::printable;
use crate::record::own_memory;
use crate::remote::endpoint;
use crate::{Error, Size, size_argument};

/// Logs the process's counters and largest sites to a folder, and takes snapshots on triggers.
/// `cargo heaplens diagnose FOLDER` then says which kind of growth it has.
///
/// A program needs none of this code: `HEAPLENS_DIR=FOLDER` starts a monitor before `main`. Each
/// setting has a variable, listed in `docs/configuration.md`, which overrides what the code says.
///
/// ```standalone_crate
/// # #[global_allocator]
/// # static ALLOC: heaplens::Tracker = heaplens::Tracker::system();
/// use heaplens::Monitor;
/// use std::time::{Duration, Instant};
///
/// # let folder = std::env::temp_dir().join(format!("doc-{}", std::process::id()));
/// Monitor::new()
///     .dir(&folder)
///     .snapshot_every(Duration::from_secs(3600))
///     .snapshot_above("2 GiB")
///     .start()?;
///
/// Monitor::phase("serving");
/// let received = Instant::now();
/// // Serve a request.
/// Monitor::time_request(received.elapsed());
/// # Monitor::stop();
/// # std::fs::remove_dir_all(folder).unwrap();
/// # Ok::<(), heaplens::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Monitor {
    folder: Option<PathBuf>,
    interval: Option<Duration>,
    max_disk: u64,
    memory_limit: Option<u64>,
    every: Option<Duration>,
    signal: Option<i32>,
    above: Option<u64>,
    share: Option<f64>,
    at_peak: bool,
    at_exit: bool,
    on_failure: bool,
    references: bool,
    endpoint: endpoint::Settings,
    /// What is wrong with the first size that could not be read.
    mistake: Option<String>,
}

impl Default for Monitor {
    fn default() -> Self {
        Self {
            folder: None,
            interval: None,
            max_disk: 1 << 30,
            memory_limit: None,
            every: None,
            signal: None,
            above: None,
            share: Some(0.9),
            at_peak: false,
            at_exit: true,
            on_failure: true,
            references: false,
            endpoint: endpoint::Settings::default(),
            mistake: None,
        }
    }
}

impl Monitor {
    /// Logs to the folder `heaplens`, and takes a snapshot at exit, when an allocation fails and at
    /// 90% of the memory limit.
    pub fn new() -> Self {
        Self::default()
    }

    /// Where the files go. It is created if need be, and each run names its files apart.
    pub fn dir(mut self, folder: impl AsRef<Path>) -> Self {
        let folder = folder.as_ref();
        self.folder = Some(own_memory(|| folder.to_owned()));
        self
    }

    /// The time between samples, 10 ms or more. By default it grows from 100 ms to 10 s as the run
    /// goes on, and is longer if sampling would take over 5% of a processor (20% in the first 15 s).
    pub fn interval(mut self, interval: Duration) -> Self {
        self.interval = Some(interval);
        self
    }

    /// The most that the files of all runs in the folder may take: 1 GiB by default, and at least
    /// 256 KiB. Old snapshots go first, and the newest always stays.
    pub fn max_disk(mut self, size: impl Size) -> Self {
        self.max_disk = self.bytes(&size).unwrap_or(self.max_disk);
        self
    }

    /// A limit on private memory that the system does not show, such as a supervisor's. It is
    /// treated as the control group's is.
    pub fn memory_limit(mut self, size: impl Size) -> Self {
        self.memory_limit = self.bytes(&size);
        self
    }

    /// Takes a snapshot whenever this much time has passed since the timer's last.
    pub fn snapshot_every(mut self, period: Duration) -> Self {
        self.every = Some(period);
        self
    }

    /// Takes a snapshot on a Unix signal that the program does not handle, such as `libc::SIGUSR2`.
    pub fn snapshot_on_signal(mut self, signal: i32) -> Self {
        self.signal = Some(signal);
        self
    }

    /// Takes a snapshot when the live heap passes this size. The thread that takes it there waits
    /// until the heap is copied, so a short spike is caught.
    pub fn snapshot_above(mut self, size: impl Size) -> Self {
        self.above = self.bytes(&size);
        self
    }

    /// Takes a snapshot at this share, above 0 and up to 1, of the memory limit; `None` for never.
    pub fn snapshot_at_limit(mut self, share: Option<f64>) -> Self {
        self.share = share;
        self
    }

    /// Takes a snapshot when the live heap passes 1 MiB, and each time it is a quarter larger than
    /// in the last such snapshot. The allocating thread waits as for [`snapshot_above`](Self::snapshot_above).
    pub fn snapshot_at_peak(mut self, wanted: bool) -> Self {
        self.at_peak = wanted;
        self
    }

    /// Takes a snapshot when `main` returns or unwinds, on `process::exit`, and on `SIGINT` and
    /// `SIGTERM` unless the program handles them.
    pub fn snapshot_at_exit(mut self, wanted: bool) -> Self {
        self.at_exit = wanted;
        self
    }

    /// Takes a snapshot when the allocator returns null, before the program can abort.
    pub fn snapshot_on_failure(mut self, wanted: bool) -> Self {
        self.on_failure = wanted;
        self
    }

    /// Gives the snapshots [references](crate::Capture::references), where there is room for them.
    pub fn snapshot_references(mut self, wanted: bool) -> Self {
        self.references = wanted;
        self
    }

    /// Starts the monitor's thread, which runs until the process ends or [`stop`](Self::stop) is
    /// called. It takes the place of a monitor that the environment started.
    ///
    /// # Errors
    ///
    /// If no [`Tracker`](crate::Tracker) is the global allocator, a setting is invalid, the
    /// folder cannot be written, the endpoint cannot listen, or the program has a monitor running
    /// already.
    pub fn start(&self) -> Result<(), Error> {
        if let Some(mistake) = &self.mistake {
            return Err(Error::other(mistake));
        }
        // The copy is ours, also if `self` is a clone that the program made.
        own_memory(|| life::start(self.clone()))
    }

    /// Finishes the timeline, closes the endpoint and ends the monitor's threads, if there are any.
    pub fn stop() {
        own_memory(life::stop);
    }

    /// Reports work done, so that a diagnosis can tell load from a leak and give a rate per request.
    /// It is one atomic addition, and needs no running monitor.
    pub fn count_requests(count: u64) {
        reported::count_requests(count);
    }

    /// Counts one request as [`count_requests`](Self::count_requests) does, with its response time.
    pub fn time_request(response_time: Duration) {
        reported::time_request(response_time);
    }

    /// Marks the start of a phase on the timeline, which lasts until the next.
    pub fn phase(name: impl AsRef<str>) {
        let name = name.as_ref();
        own_memory(|| phases::mark(name));
    }

    fn bytes(&mut self, size: &dyn Size) -> Option<u64> {
        let read = own_memory(|| size_argument::bytes(size));
        read.map_err(|mistake| _ = self.mistake.get_or_insert(mistake))
            .ok()
    }

    fn is_only_an_endpoint(&self) -> bool {
        let has_trigger =
            self.every.is_some() || self.signal.is_some() || self.above.is_some() || self.at_peak;
        let wants_files = self.folder.is_some()
            || self.interval.is_some()
            || self.memory_limit.is_some()
            || has_trigger;
        self.endpoint.address.is_some() && !wants_files
    }
}

/// One line on standard error.
pub(crate) fn say(message: impl std::fmt::Display) {
    let line = format!("heaplens: {}\n", printable(&message.to_string()));
    crate::os::handlers::write_to_stderr(&line);
}

//! The monitor, which watches this process over a long run.
//!
//! It has three threads: the `worker` takes snapshots when `triggers` fire, the `sampler` writes
//! counters and sites to the timeline, and the `symbolizer` names those sites.

#[cfg(feature = "remote")]
mod endpoint;
#[allow(missing_docs)] // Public only through `__private`.
pub(crate) mod folder;
mod lifecycle;
#[allow(missing_docs)] // Public only through `__private`.
pub(crate) mod log;
mod log_file;
#[allow(missing_docs)] // Public only through `__private`.
pub(crate) mod pace;
mod phases;
pub(crate) mod request;
mod sampler;
mod shared;
mod sites;
mod symbolizer;
mod trend;
mod triggers;
pub(crate) mod variables;
mod worker;

use std::path::{Path, PathBuf};
use std::time::Duration;

use heaplens_inspect::capture::counters::reported;
use heaplens_recorder::record::own_memory;

pub(crate) use self::lifecycle::start_from_environment;
use crate::config::size_argument::{self, InvalidSize, Size};
use crate::error::{Cause, Error};

/// Logs the process's counters and largest sites to a folder, and takes snapshots on triggers.
/// `cargo heaplens diagnose FOLDER` then says which kind of growth it has.
///
/// A program needs none of this code: `HEAPLENS_DIR=FOLDER` starts a monitor before `main`. Each
/// setting has a variable of its name, such as `HEAPLENS_MAX_DISK`, which overrides what the code
/// says. In the examples, `gets_file` waits for a file whose name ends as given.
///
/// ```
/// use heaplens::Monitor;
/// use std::time::{Duration, Instant};
///
/// # let _folder = with_tracker::ScratchFolder::enter();
/// Monitor::new()
///     .dir("runs")
///     .snapshot_every(Duration::from_secs(3600))
///     .snapshot_above("2 GiB")
///     .start()?;
///
/// Monitor::phase("serving");
/// let received = Instant::now();
/// // Serve a request.
/// Monitor::time_request(received.elapsed());
/// # assert!(with_tracker::gets_file("runs", ".timeline"));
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
    trend: bool,
    at_exit: bool,
    on_failure: bool,
    references: bool,
    #[cfg(feature = "remote")]
    endpoint: crate::remote::endpoint::Settings,
    /// The first size that could not be read. `start` returns it.
    invalid_size: Option<InvalidSize>,
}

impl Default for Monitor {
    fn default() -> Self {
        Self {
            folder: None,
            interval: None,
            max_disk: folder::DEFAULT_MAX_DISK,
            memory_limit: None,
            every: None,
            signal: None,
            above: None,
            share: Some(0.9),
            at_peak: false,
            trend: false,
            at_exit: true,
            on_failure: true,
            references: false,
            #[cfg(feature = "remote")]
            endpoint: crate::remote::endpoint::Settings::default(),
            invalid_size: None,
        }
    }
}

impl Monitor {
    /// Logs to the folder `heaplens`, and takes a snapshot at exit, when an allocation fails and at
    /// 90% of the memory limit.
    ///
    /// ```
    /// # use with_tracker::gets_file;
    /// # let _folder = with_tracker::ScratchFolder::enter();
    /// heaplens::Monitor::new().start()?;
    /// assert!(gets_file("heaplens", ".timeline"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn new() -> Self {
        Self::default()
    }

    /// Where the files go. It is created if need be, and the files of each run have names of their own.
    ///
    /// ```
    /// # use with_tracker::gets_file;
    /// # let _folder = with_tracker::ScratchFolder::enter();
    /// heaplens::Monitor::new().dir("logs/memory").start()?;
    /// assert!(gets_file("logs/memory", ".timeline"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn dir(mut self, folder: impl AsRef<Path>) -> Self {
        let folder = folder.as_ref();
        self.folder = Some(own_memory(|| folder.to_owned()));
        self
    }

    /// The time between samples, 10 ms or more. By default it grows from 100 ms to 10 s as the run
    /// goes on, and is longer if sampling would take over 5% of a processor (20% in the first 15 s).
    ///
    /// ```
    /// # use with_tracker as _;
    /// let too_often = heaplens::Monitor::new().interval(std::time::Duration::from_millis(1));
    /// assert!(too_often.start().unwrap_err().to_string().contains("from 10 ms"));
    /// ```
    pub fn interval(mut self, interval: Duration) -> Self {
        self.interval = Some(interval);
        self
    }

    /// The most that the files of all runs in the folder may take: 1 GiB by default, and at least
    /// 256 KiB. Old snapshots go first, and the newest always stays.
    ///
    /// ```
    /// # use with_tracker as _;
    /// let error = heaplens::Monitor::new().max_disk("100 kB").start().unwrap_err();
    /// assert!(error.to_string().contains("at least 256 KiB"));
    /// ```
    pub fn max_disk(mut self, size: impl Size) -> Self {
        self.max_disk = self.bytes(&size).unwrap_or(self.max_disk);
        self
    }

    /// A limit on private memory that the system does not show, such as a supervisor's. It is
    /// treated as the control group's is.
    ///
    /// ```
    /// # let _folder = with_tracker::ScratchFolder::enter();
    /// heaplens::Monitor::new().memory_limit("2 GiB").start()?;
    /// assert_eq!(heaplens::snapshot().counter(heaplens::Counter::DeclaredLimit), Some(2 << 30));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn memory_limit(mut self, size: impl Size) -> Self {
        self.memory_limit = self.bytes(&size);
        self
    }

    /// Takes a snapshot whenever this much time has passed since the last such snapshot.
    ///
    /// ```
    /// # use with_tracker::gets_file;
    /// # let _folder = with_tracker::ScratchFolder::enter();
    /// heaplens::Monitor::new().snapshot_every(std::time::Duration::from_millis(200)).start()?;
    /// assert!(gets_file("heaplens", "-timer.heaplens"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn snapshot_every(mut self, period: Duration) -> Self {
        self.every = Some(period);
        self
    }

    /// Takes a snapshot on a Unix signal that the program does not handle, such as `libc::SIGUSR2`.
    ///
    /// ```
    /// # use with_tracker::gets_file;
    /// # let _folder = with_tracker::ScratchFolder::enter();
    /// # #[cfg(unix)] {
    /// heaplens::Monitor::new().snapshot_on_signal(libc::SIGUSR2).start()?;
    /// unsafe { libc::raise(libc::SIGUSR2) }; // Or `kill -USR2 PID`.
    /// assert!(gets_file("heaplens", "-signal.heaplens"));
    /// # }
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn snapshot_on_signal(mut self, signal: i32) -> Self {
        self.signal = Some(signal);
        self
    }

    /// Takes a snapshot when the live heap passes this size. The allocating thread waits until the
    /// heap is copied, so a short spike is caught.
    ///
    /// ```
    /// # use with_tracker::gets_file;
    /// # let _folder = with_tracker::ScratchFolder::enter();
    /// heaplens::Monitor::new().snapshot_above("4 MiB").start()?;
    /// drop(vec![0u8; 5 << 20]);
    /// assert!(gets_file("heaplens", "-size.heaplens"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn snapshot_above(mut self, size: impl Size) -> Self {
        self.above = self.bytes(&size);
        self
    }

    /// Takes a snapshot at this share, above 0 and up to 1, of the memory limit; `None` for never.
    ///
    /// ```
    /// # use with_tracker::gets_file;
    /// # let _folder = with_tracker::ScratchFolder::enter();
    /// heaplens::Monitor::new().memory_limit("1 GiB").snapshot_at_limit(Some(0.02)).start()?;
    /// let _table = vec![1u8; 30 << 20];
    /// assert!(gets_file("heaplens", "-limit.heaplens"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn snapshot_at_limit(mut self, share: Option<f64>) -> Self {
        self.share = share;
        self
    }

    /// Takes a snapshot when the live heap passes 1 MiB, and each time it is a quarter larger than
    /// in the last such snapshot. The allocating thread waits as for [`snapshot_above`](Self::snapshot_above).
    ///
    /// ```
    /// # use with_tracker::gets_file;
    /// # let _folder = with_tracker::ScratchFolder::enter();
    /// heaplens::Monitor::new().snapshot_at_peak(true).start()?;
    /// drop(vec![0u8; 2 << 20]);
    /// assert!(gets_file("heaplens", "-peak.heaplens"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn snapshot_at_peak(mut self, wanted: bool) -> Self {
        self.at_peak = wanted;
        self
    }

    /// Takes the snapshots from which a diagnosis learns types, holders and lost blocks: with
    /// references, at growing intervals. With those at peaks they take under 5% of the run's time.
    ///
    /// ```
    /// let monitor = heaplens::Monitor::new().snapshot_trend(true);
    /// ```
    pub fn snapshot_trend(mut self, wanted: bool) -> Self {
        self.trend = wanted;
        self
    }

    /// Takes a snapshot when `main` returns or unwinds, on `process::exit`, and on `SIGINT` and
    /// `SIGTERM` unless the program handles them.
    ///
    /// ```
    /// # use with_tracker::gets_file;
    /// # let _folder = with_tracker::ScratchFolder::enter();
    /// # if with_tracker::is_the_child() {
    /// heaplens::Monitor::new().snapshot_at_exit(true).start()?;
    /// # std::process::exit(0);
    /// # }
    /// // Once the program has ended:
    /// assert!(gets_file("heaplens", "-exit.heaplens"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn snapshot_at_exit(mut self, wanted: bool) -> Self {
        self.at_exit = wanted;
        self
    }

    /// Takes a snapshot when the allocator returns null, before the program can abort.
    ///
    /// ```
    /// # use with_tracker::gets_file;
    /// # let _folder = with_tracker::ScratchFolder::enter();
    /// heaplens::Monitor::new().snapshot_on_failure(true).start()?;
    /// assert!(Vec::<u8>::new().try_reserve(isize::MAX as usize).is_err());
    /// assert!(gets_file("heaplens", "-failure.heaplens"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn snapshot_on_failure(mut self, wanted: bool) -> Self {
        self.on_failure = wanted;
        self
    }

    /// Gives the snapshots [references](crate::Capture::references), if enough memory is left.
    ///
    /// ```
    /// # if !with_tracker::HAS_REFERENCES { return Ok(()); }
    /// # let _folder = with_tracker::ScratchFolder::enter();
    /// heaplens::Monitor::new().snapshot_at_peak(true).snapshot_references(true).start()?;
    /// drop(vec![0u8; 2 << 20]);
    /// # let file = with_tracker::awaited_file("heaplens", "-peak.heaplens").unwrap();
    /// assert!(heaplens::Snapshot::load(file)?.has_references());
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn snapshot_references(mut self, wanted: bool) -> Self {
        self.references = wanted;
        self
    }

    /// Starts the monitor's thread, which runs until the process ends or [`stop`](Self::stop) is
    /// called. It replaces a monitor that the environment started.
    ///
    /// ```
    /// # let _folder = with_tracker::ScratchFolder::enter();
    /// let monitor = heaplens::Monitor::new();
    /// monitor.start()?;
    /// assert!(monitor.start().unwrap_err().to_string().contains("running already"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If no [`Tracker`](crate::Tracker) is the global allocator, a setting is invalid, the
    /// folder cannot be written, the endpoint cannot listen, or the program has a monitor running
    /// already.
    pub fn start(&self) -> Result<(), Error> {
        // The monitor keeps a copy in our own memory, since `self` may be a tracked clone.
        own_memory(|| match &self.invalid_size {
            Some(error) => Err(Cause::Size(error.clone()).into()),
            None => lifecycle::start(self.clone()),
        })
    }

    /// Finishes the timeline, closes the endpoint and ends the monitor's threads, if there are any.
    ///
    /// ```
    /// # let _folder = with_tracker::ScratchFolder::enter();
    /// use heaplens::Monitor;
    ///
    /// Monitor::new().dir("first").start()?;
    /// Monitor::stop();
    /// assert!(Monitor::new().dir("second").start().is_ok());
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn stop() {
        own_memory(lifecycle::stop);
    }

    /// Reports work done, so that a diagnosis can tell load from a leak and give a rate per request.
    /// It is one atomic addition, and needs no running monitor.
    ///
    /// ```
    /// # use with_tracker as _;
    /// heaplens::Monitor::count_requests(25);
    /// assert_eq!(heaplens::snapshot().counter(heaplens::Counter::Requests), Some(25));
    /// ```
    pub fn count_requests(count: u64) {
        reported::count_requests(count);
    }

    /// Counts one request as [`count_requests`](Self::count_requests) does, with its response time.
    ///
    /// ```
    /// # use with_tracker as _;
    /// heaplens::Monitor::time_request(std::time::Duration::from_micros(3));
    /// assert_eq!(heaplens::snapshot().counter(heaplens::Counter::ResponseTime), Some(3000));
    /// ```
    pub fn time_request(response_time: Duration) {
        reported::time_request(response_time);
    }

    /// Marks the start of a phase on the timeline, which lasts until the next.
    ///
    /// ```
    /// # let _folder = with_tracker::ScratchFolder::enter();
    /// use heaplens::Monitor;
    ///
    /// Monitor::new().start()?;
    /// Monitor::phase("nightly import");
    /// Monitor::stop();
    /// # let timeline = with_tracker::awaited_file("heaplens", ".timeline").unwrap();
    /// assert!(std::fs::read_to_string(timeline).unwrap().contains("nightly import"));
    /// # Ok::<(), heaplens::Error>(())
    /// ```
    pub fn phase(name: impl AsRef<str>) {
        let name = name.as_ref();
        own_memory(|| phases::mark(name));
    }

    fn bytes(&mut self, size: &dyn Size) -> Option<u64> {
        own_memory(|| size_argument::bytes(size))
            .map_err(|error| _ = self.invalid_size.get_or_insert(error))
            .ok()
    }

    /// False if all that is asked for is the endpoint.
    fn wants_files(&self) -> bool {
        #[cfg(feature = "remote")]
        if self.endpoint.address.is_some() {
            return self.folder.is_some()
                || self.interval.is_some()
                || self.memory_limit.is_some()
                || self.every.is_some()
                || self.signal.is_some()
                || self.above.is_some()
                || self.at_peak
                || self.trend;
        }
        true
    }
}

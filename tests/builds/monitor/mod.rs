//! A program with only the allocator line, watched through the environment.

mod counters;
mod debugger;
mod endings;
mod growth;
mod settings;
mod triggers;

use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use cargo_heaplens::files::load_runs;
use heaplens::Snapshot;
use heaplens_analysis::model::timeline::Timeline;
use heaplens_tests::Scratch;

const MIB: u64 = 1 << 20;
/// Only a hang should reach this.
const PATIENCE: Duration = Duration::from_secs(180);

/// Built once, as `fixtures/monitored.rs`.
fn program() -> &'static Path {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    BUILT.get_or_init(|| crate::shared_program("monitored"))
}

fn eventually<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = poll() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "still no {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// The program, in a folder of its own that is also its `HEAPLENS_DIR`. Killed when dropped.
struct Run {
    child: Child,
    output: BufReader<ChildStdout>,
    folder: Scratch,
}

impl Run {
    /// The variables are given without `HEAPLENS_`, and an empty value is as good as none.
    fn start(steps: &str, variables: &[(&str, &str)]) -> Self {
        let folder = Scratch::create();
        let mut child = Command::new(program())
            .args(steps.split_whitespace())
            .current_dir(&*folder)
            .env("HEAPLENS_DIR", &*folder)
            .env("RUST_BACKTRACE", "0")
            .envs(
                variables
                    .iter()
                    .map(|(name, value)| (format!("HEAPLENS_{name}"), value)),
            )
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        Self {
            child,
            output,
            folder,
        }
    }

    /// Until it reaches a step `wait`.
    #[track_caller]
    fn until_waiting(&mut self) {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        assert_eq!(line, "waiting\n", "{:?}", self.finish());
    }

    fn go_on(&mut self) {
        self.child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }

    fn signal(&self, signal: i32) {
        // SAFETY: `kill` takes no pointers. The child has not been waited for, so the id is its own.
        assert_eq!(unsafe { libc::kill(self.child.id() as i32, signal) }, 0);
    }

    /// Its status, and what it wrote to standard error.
    fn finish(&mut self) -> (ExitStatus, String) {
        let status = eventually("exit", || self.child.try_wait().unwrap());
        let mut errors = String::new();
        self.child
            .stderr
            .as_mut()
            .unwrap()
            .read_to_string(&mut errors)
            .unwrap();
        (status, errors)
    }

    #[track_caller]
    fn succeed(&mut self) {
        let (status, errors) = self.finish();
        assert!(status.success() && errors.is_empty(), "{status}: {errors}");
    }

    fn timeline(&self) -> Timeline {
        let mut runs = load_runs(&self.folder).unwrap();
        assert_eq!((runs.timelines.len(), runs.unreadable.len()), (1, 0));
        runs.timelines.remove(0)
    }

    /// Until its timeline meets a condition. Call it once the program is known to have started.
    fn until(&self, what: &str, holds: impl Fn(&Timeline) -> bool) -> Timeline {
        eventually(what, || Some(self.timeline()).filter(&holds))
    }

    fn snapshots(&self, trigger: &str) -> Vec<Snapshot> {
        let events = self
            .timeline()
            .snapshots
            .into_iter()
            .filter(|event| event.trigger == trigger);
        let files = events.filter_map(|event| event.file);
        files
            .map(|file| Snapshot::load(self.folder.join(file)).unwrap())
            .collect()
    }

    fn until_snapshots(&self, trigger: &str, count: usize) -> Vec<Snapshot> {
        let taken = |timeline: &Timeline| {
            timeline
                .snapshots
                .iter()
                .filter(|event| event.trigger == trigger)
                .count()
        };
        self.until(trigger, |timeline| taken(timeline) >= count);
        self.snapshots(trigger)
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The bytes that were allocated under a function of the program.
fn bytes_from(snapshot: &Snapshot, function: &str) -> u64 {
    let name = format!("program::{function}");
    let sites = snapshot
        .sites()
        .filter(|site| site.frames().any(|frame| frame.function() == Some(&name)));
    sites.map(|site| site.bytes()).sum()
}

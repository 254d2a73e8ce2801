//! Starting and stopping the one monitor of a process, and the handlers that wake it.

use std::ffi::{CStr, c_int};
use std::io;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use heaplens_inspect::capture;
use heaplens_inspect::os::{handlers, probe};
use heaplens_recorder::record::alarm::{self, Alarm};
use heaplens_recorder::record::own_memory;

use super::worker::Worker;
use super::{Monitor, say, variables};
use crate::Error;
use crate::remote::endpoint::Endpoint;

/// The exit goes on without its snapshot after this long.
const EXIT_PATIENCE: Duration = Duration::from_secs(120);
/// The thread that a fatal signal interrupts does no more work, but after this long it goes on in
/// case it holds a lock that the snapshot needs.
const ENDING_PATIENCE: Duration = Duration::from_secs(10);
/// The signal takes effect after this long, whatever the monitor is doing.
const ENDING_DEADLINE: Duration = Duration::from_secs(60);

/// The stacks of the monitor's three threads. Their first allocations cannot ask for room.
const START_BYTES: u64 = 6 << 20;

struct Running {
    /// That of the worker, unless there is only an endpoint.
    thread: Option<JoinHandle<()>>,
    endpoint: Option<Endpoint>,
    process_id: u32,
    is_from_environment: bool,
}

impl Running {
    fn new(
        thread: Option<JoinHandle<()>>,
        endpoint: Option<Endpoint>,
        is_from_environment: bool,
    ) -> Option<Self> {
        (thread.is_some() || endpoint.is_some()).then(|| Self {
            thread,
            endpoint,
            process_id: std::process::id(),
            is_from_environment,
        })
    }
}

static RUNNING: Mutex<Option<Running>> = Mutex::new(None);
/// The signal that the process is to die of once its snapshot is written, or 0.
static FATAL_SIGNAL: AtomicI32 = AtomicI32::new(0);

fn running() -> MutexGuard<'static, Option<Running>> {
    let mut running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
    // After a fork the handles are of threads that are not there.
    std::mem::forget(running.take_if(|it| it.process_id != std::process::id()));
    running
}

pub(super) fn start(mut settings: Monitor) -> Result<(), Error> {
    capture::require_tracker().map_err(Error::capture)?;
    let mut running = running();
    let wants_files = !settings.is_only_an_endpoint();
    let found = variables::apply(&mut settings);
    variables::check(&settings).map_err(Error::other)?;
    match &*running {
        Some(it) if it.is_from_environment => end(running.take()),
        Some(_) => {
            return Err(Error::other(
                "a monitor is running already: call `Monitor::stop` first",
            ));
        }
        None => found.problems.iter().for_each(say),
    }
    let endpoint = Endpoint::start(&settings.endpoint, settings.references)?;
    let thread = (wants_files || found.wants_monitor).then(|| launch(settings));
    *running = Running::new(thread.transpose()?, endpoint, false);
    Ok(())
}

/// Call it inside `own_memory`, in a program that has the tracker.
pub(crate) fn start_from_environment() {
    variables::apply_sampling().iter().for_each(say);
    let mut settings = Monitor::new();
    let found = variables::apply(&mut settings);
    found.problems.iter().for_each(say);
    let endpoint = Endpoint::start(&settings.endpoint, settings.references).unwrap_or_default();
    let thread = found.wants_monitor.then(|| launch(settings)).transpose();
    let thread = thread.unwrap_or_else(|error| {
        say(format_args!(
            "there is no monitor, as asked for by HEAPLENS_DIR or its like: {error}"
        ));
        None
    });
    *running() = Running::new(thread, endpoint, true);
}

#[cfg(feature = "remote")]
pub(super) fn address() -> Option<std::net::SocketAddr> {
    Some(running().as_ref()?.endpoint.as_ref()?.address)
}

pub(super) fn stop() {
    end(running().take());
}

fn end(running: Option<Running>) {
    if let Some(running) = running {
        #[cfg_attr(not(feature = "remote"), allow(clippy::drop_non_drop))]
        drop(running.endpoint);
        if let Some(thread) = running.thread {
            Alarm::Stop.raise();
            let _ = thread.join();
        }
    }
}

fn launch(settings: Monitor) -> Result<JoinHandle<()>, Error> {
    static AT_EXIT: Once = Once::new();
    let (signal, at_exit) = (settings.signal, settings.at_exit);
    if let Some(signal) = signal
        && !handlers::handle(signal, on_signal)
    {
        return Err(Error::other(format!(
            "the program handles signal {signal} itself: choose another for snapshots"
        )));
    }
    if !probe::has_room(|| START_BYTES) {
        return Err(Error::other(
            "too little memory is left to start the monitor",
        ));
    }
    let worker = Worker::new(settings)?;
    alarm::listen(true);
    let listening = Listening;
    worker.arm();
    // These signals do not end the first process of a container.
    if at_exit && std::process::id() != 1 {
        handlers::ENDING
            .into_iter()
            .for_each(|it| _ = handlers::handle(it, on_ending_signal));
    }
    AT_EXIT.call_once(|| handlers::at_exit(on_exit));
    let work = move || {
        let _listening = listening;
        worker.run();
    };
    spawn(c"heaplens", signal, work)
        .map_err(|cause| Error::other(format!("cannot start the monitor's thread: {cause}")))
}

/// Starts a thread whose allocations are heaplens's own, and that takes none of the program's
/// signals but `signal`. Call it inside `own_memory`.
pub(crate) fn spawn(
    name: &'static CStr,
    signal: Option<c_int>,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    // Boxed, so that std's threads are compiled for one closure.
    spawn_boxed(name, signal, Box::new(work))
}

fn spawn_boxed(
    name: &'static CStr,
    signal: Option<c_int>,
    work: Box<dyn FnOnce() + Send>,
) -> io::Result<JoinHandle<()>> {
    // std would copy a name of its own on the new thread, as a block of the program's.
    let named = || {
        heaplens_inspect::os::name_own_thread(name);
        let _own = capture::own_threads::enter();
        own_memory(work);
    };
    handlers::with_signals_blocked(signal, || thread::Builder::new().spawn(named))
}

/// Dropped however the thread ends, so that nothing waits for it in vain.
struct Listening;

impl Drop for Listening {
    fn drop(&mut self) {
        for signal in handlers::ENDING {
            if handlers::is_handled_by(signal, on_ending_signal) {
                handlers::restore_default(signal);
            }
        }
        // Sent before an `exit` that waits for us goes on, so that the status is the signal's.
        die_if_asked();
        alarm::listen(false);
        die_if_asked();
    }
}

fn die_if_asked() {
    match FATAL_SIGNAL.swap(0, Ordering::SeqCst) {
        0 => {}
        signal => handlers::send_to_this_process(signal),
    }
}

extern "C" fn on_exit() {
    Alarm::Exit.raise_and_wait(EXIT_PATIENCE);
}

/// Stays in place when the monitor stops, since the signal would otherwise end the process.
extern "C" fn on_signal(_: c_int) {
    Alarm::Signal.raise();
}

extern "C" fn on_ending_signal(signal: c_int) {
    // A handler that the program installed later may call the one that it replaced.
    if !handlers::is_handled_by(signal, on_ending_signal) {
        return;
    }
    // So a second signal ends the process at once.
    handlers::restore_default(signal);
    FATAL_SIGNAL.store(signal, Ordering::SeqCst);
    if alarm::is_heard() {
        handlers::send_later(signal, ENDING_DEADLINE);
        Alarm::Termination.raise_and_wait(ENDING_PATIENCE);
    }
    if !alarm::is_heard() {
        die_if_asked();
    }
}

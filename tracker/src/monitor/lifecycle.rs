//! Starts and stops the one monitor of a process, and installs the handlers that wake it.

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use heaplens_inspect::capture;
use heaplens_inspect::os::{handlers, probe};
use heaplens_recorder::record::alarm::{self, Alarm};

use super::worker::Worker;
use super::{Monitor, variables};
use crate::config::variables::Environment;
use crate::error::{Cause, Error};
#[cfg(feature = "remote")]
use crate::remote::endpoint::Endpoint;
use crate::render::notice;
use crate::tracking::spawn_untracked;

/// The exit goes on without its snapshot after this long.
const EXIT_TIMEOUT: Duration = Duration::from_secs(120);
/// The thread that `SIGINT` or `SIGTERM` interrupts waits this long for the snapshot. It then goes
/// on, in case it holds a lock that the snapshot needs.
const HANDLER_TIMEOUT: Duration = Duration::from_secs(10);
/// That signal takes effect after this long, whatever the monitor is doing.
const TERMINATION_TIMEOUT: Duration = Duration::from_secs(60);
/// For the stacks of the monitor's three threads, whose first allocations cannot check for memory.
const START_BYTES: u64 = 6 << 20;

/// std's mutex, since a forked child uses it: parking_lot's global table may be locked at a fork.
static RUNNING: Mutex<Option<Running>> = Mutex::new(None);
/// The signal that is to end the process once its snapshot is written, or 0.
static DEFERRED_SIGNAL: AtomicI32 = AtomicI32::new(0);

struct Running {
    worker: Option<JoinHandle<()>>,
    #[cfg(feature = "remote")]
    endpoint: Option<Endpoint>,
    process_id: u32,
    is_from_environment: bool,
}

impl Running {
    /// Starts the endpoint, if `settings` ask for one.
    #[cfg_attr(not(feature = "remote"), allow(unused_variables))]
    fn without_worker(settings: &Monitor, is_from_environment: bool) -> Result<Self, Error> {
        Ok(Self {
            worker: None,
            #[cfg(feature = "remote")]
            endpoint: Endpoint::start(&settings.endpoint, settings.references)?,
            process_id: std::process::id(),
            is_from_environment,
        })
    }

    fn has_threads(&self) -> bool {
        #[cfg(feature = "remote")]
        if self.endpoint.is_some() {
            return true;
        }
        self.worker.is_some()
    }

    fn stop(self) {
        #[cfg(feature = "remote")]
        drop(self.endpoint);
        if let Some(worker) = self.worker {
            Alarm::Stop.raise();
            let _ = worker.join();
        }
    }
}

fn running() -> MutexGuard<'static, Option<Running>> {
    let mut running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
    // A forked child inherits the handles, but not the threads.
    std::mem::forget(running.take_if(|monitor| monitor.process_id != std::process::id()));
    running
}

pub(super) fn start(mut settings: Monitor) -> Result<(), Error> {
    capture::require_tracker().map_err(Error::capture)?;
    let mut running = running();
    let mut environment = Environment::trusted();
    let mut wants_worker = settings.wants_files();
    wants_worker |= variables::apply(&mut settings, &mut environment);
    variables::check(&settings).map_err(Cause::Setting)?;
    match running.take_if(|monitor| monitor.is_from_environment) {
        // Its start has reported the same problems.
        Some(replaced) => replaced.stop(),
        None if running.is_some() => return Err(Cause::AlreadyRunning.into()),
        None => environment.problems.iter().for_each(notice),
    }
    let mut started = Running::without_worker(&settings, false)?;
    started.worker = wants_worker.then(|| start_worker(settings)).transpose()?;
    *running = Some(started).filter(Running::has_threads);
    Ok(())
}

/// Call it inside `own_memory`, in a program that has the tracker.
pub(crate) fn start_from_environment() {
    let (mut settings, mut environment) = (Monitor::new(), Environment::trusted());
    crate::tracking::start_sampling_from(&mut environment);
    let wants_worker = variables::apply(&mut settings, &mut environment);
    environment.problems.iter().for_each(notice);
    let Ok(mut started) = Running::without_worker(&settings, true) else {
        return;
    };
    match wants_worker.then(|| start_worker(settings)).transpose() {
        Ok(worker) => started.worker = worker,
        Err(error) => notice(format_args!(
            "there is no monitor, as asked for by HEAPLENS_DIR or its like: {error}"
        )),
    }
    *running() = Some(started).filter(Running::has_threads);
}

#[cfg(feature = "remote")]
pub(super) fn address() -> Option<std::net::SocketAddr> {
    Some(running().as_ref()?.endpoint.as_ref()?.address)
}

pub(super) fn stop() {
    // The lock is held until the threads have ended, so that no other monitor starts meanwhile.
    let mut running = running();
    if let Some(monitor) = running.take() {
        monitor.stop();
    }
}

fn start_worker(settings: Monitor) -> Result<JoinHandle<()>, Error> {
    static AT_EXIT: Once = Once::new();
    let (signal, at_exit) = (settings.signal, settings.at_exit);
    if let Some(signal) = signal
        && !handlers::install(signal, on_snapshot_signal)
    {
        return Err(Cause::SignalInUse(signal).into());
    }
    if !probe::has_memory_for(|| START_BYTES) {
        return Err(Cause::NoMemoryForMonitor.into());
    }
    let worker = Worker::new(settings)?;
    alarm::listen(true);
    let guard = AlarmGuard;
    worker.triggers.arm();
    // These signals do not end the first process of a container.
    if at_exit && std::process::id() != 1 {
        for signal in handlers::TERMINATION_SIGNALS {
            handlers::install(signal, on_termination_signal);
        }
    }
    AT_EXIT.call_once(|| handlers::at_exit(on_exit));
    let work = move || {
        let _guard = guard;
        worker.run();
    };
    Ok(spawn_untracked(c"heaplens", signal, work).map_err(Cause::SpawnWorker)?)
}

/// Turns the alarms off however the worker ends, so that no thread waits for it in vain.
struct AlarmGuard;

impl Drop for AlarmGuard {
    fn drop(&mut self) {
        for signal in handlers::TERMINATION_SIGNALS {
            if handlers::is_handled_by(signal, on_termination_signal) {
                handlers::restore_default(signal);
            }
        }
        // Before a waiting `exit` is released, so that the exit status is the signal's.
        send_deferred_signal();
        alarm::listen(false);
        // A handler that was already running may have deferred one in between.
        send_deferred_signal();
    }
}

fn send_deferred_signal() {
    match DEFERRED_SIGNAL.swap(0, Ordering::SeqCst) {
        0 => {}
        signal => handlers::send_to_this_process(signal),
    }
}

extern "C" fn on_exit() {
    Alarm::Exit.raise_and_wait(EXIT_TIMEOUT);
}

/// Stays installed when the monitor stops, since the signal would otherwise end the process.
extern "C" fn on_snapshot_signal(_: c_int) {
    Alarm::Signal.raise();
}

extern "C" fn on_termination_signal(signal: c_int) {
    // A handler that the program installed later may call the one that it replaced.
    if !handlers::is_handled_by(signal, on_termination_signal) {
        return;
    }
    // So that a second signal ends the process at once.
    handlers::restore_default(signal);
    DEFERRED_SIGNAL.store(signal, Ordering::SeqCst);
    if alarm::has_listener() {
        handlers::send_later(signal, TERMINATION_TIMEOUT);
        Alarm::Termination.raise_and_wait(HANDLER_TIMEOUT);
    }
    if !alarm::has_listener() {
        send_deferred_signal();
    }
}

//! Starting and stopping the one monitor of a process, and the handlers that wake it.

use std::ffi::c_int;
use std::io;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::worker::Worker;
use super::{Monitor, say, variables};
use crate::Error;
use crate::capture::CaptureError;
use crate::os::handlers;
use crate::record::alarm::{self, Alarm};
use crate::record::{self, own_memory};

/// The exit goes on without its snapshot after this long.
const EXIT_PATIENCE: Duration = Duration::from_secs(120);

struct Running {
    thread: JoinHandle<()>,
    is_from_environment: bool,
}

static RUNNING: Mutex<Option<Running>> = Mutex::new(None);
/// The signal that the process is to die of once its snapshot is written, or 0.
static FATAL_SIGNAL: AtomicI32 = AtomicI32::new(0);

fn running() -> MutexGuard<'static, Option<Running>> {
    let mut running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
    // After a fork the handle is of a thread that is not there.
    if !alarm::is_heard() && record::is_forked_child() {
        std::mem::forget(running.take());
    }
    running
}

pub(super) fn start(mut settings: Monitor) -> Result<(), Error> {
    if !record::is_installed() {
        return Err(Error::capture(CaptureError::NotInstalled));
    }
    let mut running = running();
    let problems = variables::apply(&mut settings).problems;
    variables::check(&settings).map_err(Error::other)?;
    match &*running {
        Some(it) if it.is_from_environment => end(running.take()),
        Some(_) => {
            return Err(Error::other(
                "a monitor is running already: call `Monitor::stop` first",
            ));
        }
        None => problems.iter().for_each(say),
    }
    *running = Some(launch(settings, false)?);
    Ok(())
}

/// Call it inside `own_memory`, in a program that has the tracker.
pub(crate) fn start_from_environment() {
    let mut settings = Monitor::new();
    let found = variables::apply(&mut settings);
    found.problems.iter().for_each(say);
    if found.wants_monitor {
        match launch(settings, true) {
            Ok(launched) => *running() = Some(launched),
            Err(error) => say(format_args!(
                "there is no monitor, as asked for by HEAPLENS_DIR or its like: {error}"
            )),
        }
    }
}

pub(super) fn stop() {
    end(running().take());
}

fn end(running: Option<Running>) {
    if let Some(running) = running {
        Alarm::Stop.raise();
        let _ = running.thread.join();
    }
}

fn launch(settings: Monitor, is_from_environment: bool) -> Result<Running, Error> {
    static AT_EXIT: Once = Once::new();
    let (signal, at_exit) = (settings.signal, settings.at_exit);
    if let Some(signal) = signal
        && !handlers::handle(signal, on_signal)
    {
        return Err(Error::other(format!(
            "the program handles signal {signal} itself: choose another for snapshots"
        )));
    }
    let worker = Worker::new(settings)?;
    alarm::listen(true);
    let listening = Listening;
    worker.arm();
    if at_exit {
        handlers::ENDING
            .into_iter()
            .for_each(|it| _ = handlers::handle(it, on_ending_signal));
    }
    AT_EXIT.call_once(|| handlers::at_exit(on_exit));
    let work = move || {
        let _listening = listening;
        worker.run();
    };
    let thread = spawn("heaplens", signal, work)
        .map_err(|cause| Error::other(format!("cannot start the monitor's thread: {cause}")))?;
    Ok(Running {
        thread,
        is_from_environment,
    })
}

/// Starts a thread whose allocations are heaplens's own, and that takes none of the program's
/// signals but `signal`. Call it inside `own_memory`.
pub(crate) fn spawn(
    name: &str,
    signal: Option<c_int>,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let builder = thread::Builder::new().name(name.into());
    handlers::with_signals_blocked(signal, || builder.spawn(|| own_memory(work)))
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
    if !Alarm::Termination.raise() {
        die_if_asked();
    }
}

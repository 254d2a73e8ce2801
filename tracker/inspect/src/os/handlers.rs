//! Installs handlers for signals and for the exit, and sends signals to this process.

use std::ffi::c_int;

unsafe extern "C" {
    safe fn atexit(callback: extern "C" fn()) -> c_int;
    safe fn _exit(status: c_int) -> !;
}

/// The callback runs when `main` returns or `process::exit` is called. Other threads still run then,
/// unless heaplens is in a DLL.
pub fn at_exit(callback: extern "C" fn()) {
    #[cfg(windows)]
    let callback = super::windows::exit::also_at_exit_process(callback);
    atexit(callback);
}

/// Unlike `process::exit`, it may be called by a callback of `at_exit`.
pub fn exit_at_once(status: c_int) -> ! {
    _exit(status)
}

/// Safe in a signal handler. There the signal takes effect when the handler returns.
pub fn send_to_this_process(signal: c_int) {
    let _errno = super::KeepErrno::new();
    super::signal::send_signal(std::process::id(), signal);
}

pub use platform::*;

#[cfg(unix)]
mod platform {
    use std::ffi::c_int;
    use std::{mem, ptr};

    use crate::os::KeepErrno;

    /// The signals by which a process is asked to end.
    pub const TERMINATION_SIGNALS: [c_int; 2] = [libc::SIGINT, libc::SIGTERM];

    /// The signals that may trigger a snapshot, with their names without `SIG`.
    pub fn snapshot_signals() -> Vec<(&'static str, c_int)> {
        let named = [
            ("HUP", libc::SIGHUP),
            ("QUIT", libc::SIGQUIT),
            ("USR1", libc::SIGUSR1),
            ("USR2", libc::SIGUSR2),
            ("WINCH", libc::SIGWINCH),
        ];
        let named = named.into_iter();
        // Only the first few, since a capture with references uses a later real-time signal.
        #[cfg(target_os = "linux")]
        let named = {
            let real_time = ["RTMIN", "RTMIN+1", "RTMIN+2", "RTMIN+3"];
            named.chain(real_time.into_iter().zip(libc::SIGRTMIN()..))
        };
        named.collect()
    }

    pub(crate) fn handler_of(signal: c_int) -> Option<usize> {
        let _errno = KeepErrno::new();
        // SAFETY: all zeros is a valid action, and the call only writes it.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            (libc::sigaction(signal, ptr::null(), &raw mut action) == 0)
                .then_some(action.sa_sigaction)
        }
    }

    fn set_handler(signal: c_int, handler: usize) {
        let _errno = KeepErrno::new();
        // SAFETY: all zeros is a valid action, and `handler` is `SIG_DFL` or an `extern "C" fn(c_int)`.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            action.sa_sigaction = handler;
            action.sa_flags = libc::SA_RESTART;
            libc::sigaction(signal, &raw const action, ptr::null_mut());
        }
    }

    pub fn is_handled_by(signal: c_int, handler: extern "C" fn(c_int)) -> bool {
        handler_of(signal) == Some(handler as usize)
    }

    /// Returns false, and changes nothing, if the program has a handler of its own, or ignores a
    /// termination signal.
    pub fn install(signal: c_int, handler: extern "C" fn(c_int)) -> bool {
        let current = handler_of(signal);
        let is_ignored = current == Some(libc::SIG_IGN) && !TERMINATION_SIGNALS.contains(&signal);
        if current == Some(libc::SIG_DFL) || is_ignored {
            set_handler(signal, handler as usize);
        }
        is_handled_by(signal, handler)
    }

    pub fn restore_default(signal: c_int) {
        set_handler(signal, libc::SIG_DFL);
    }

    /// Safe in a signal handler. It does nothing outside Linux, where the only timer is the program's.
    #[allow(unused_variables)]
    pub fn send_later(signal: c_int, delay: std::time::Duration) {
        let _errno = KeepErrno::new();
        #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
        // SAFETY: both structures are plain integers, and the kernel writes only the timer's id.
        unsafe {
            let (mut event, mut time): (libc::sigevent, libc::itimerspec) = mem::zeroed();
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_SIGNAL, signal);
            time.it_value.tv_sec = delay.as_secs() as _;
            let mut timer: c_int = 0;
            if libc::syscall(
                libc::SYS_timer_create,
                libc::CLOCK_MONOTONIC,
                &raw const event,
                &raw mut timer,
            ) == 0
            {
                libc::syscall(libc::SYS_timer_settime, timer, 0, &raw const time, 0usize);
            }
        }
    }

    /// Whether the program has rights that whoever set its environment lacks, as with setuid.
    pub fn is_privileged() -> bool {
        // SAFETY: these calls have no precondition.
        unsafe {
            #[cfg(target_os = "linux")]
            return libc::getauxval(libc::AT_SECURE) != 0;
            #[cfg(not(target_os = "linux"))]
            return libc::getuid() != libc::geteuid() || libc::getgid() != libc::getegid();
        }
    }

    /// Runs `spawn` with signals blocked, so that its thread inherits that. A program that blocks a
    /// signal in its own threads, to wait for it, would otherwise be killed when one of ours receives it.
    pub fn with_signals_blocked<R>(except: Option<c_int>, spawn: impl FnOnce() -> R) -> R {
        let faults = [
            libc::SIGSEGV,
            libc::SIGBUS,
            libc::SIGILL,
            libc::SIGFPE,
            libc::SIGTRAP,
            libc::SIGSYS,
        ];
        let unblocked = faults.into_iter().chain(except);
        // A capture with references stops threads with the highest of these that is unused.
        #[cfg(target_os = "linux")]
        let unblocked = unblocked.chain(libc::SIGRTMAX() - 10..=libc::SIGRTMAX() - 7);
        // SAFETY: the sets are plain integers, and the calls only read and write them.
        let previous = unsafe {
            let (mut blocked, mut previous) = mem::zeroed();
            libc::sigfillset(&raw mut blocked);
            unblocked.for_each(|signal| _ = libc::sigdelset(&raw mut blocked, signal));
            libc::pthread_sigmask(libc::SIG_BLOCK, &raw const blocked, &raw mut previous);
            previous
        };
        let result = spawn();
        // SAFETY: the call only reads the set.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &raw const previous, ptr::null_mut()) };
        result
    }
}

#[cfg(not(unix))]
mod platform {
    use std::ffi::c_int;

    pub const TERMINATION_SIGNALS: [c_int; 0] = [];

    pub fn snapshot_signals() -> Vec<(&'static str, c_int)> {
        Vec::new()
    }

    pub fn is_handled_by(_: c_int, _: extern "C" fn(c_int)) -> bool {
        false
    }

    pub fn install(_: c_int, _: extern "C" fn(c_int)) -> bool {
        false
    }

    pub fn restore_default(_: c_int) {}

    pub fn send_later(_: c_int, _: std::time::Duration) {}

    pub fn is_privileged() -> bool {
        false
    }

    pub fn with_signals_blocked<R>(_: Option<c_int>, spawn: impl FnOnce() -> R) -> R {
        spawn()
    }
}

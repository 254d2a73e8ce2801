//! Signals that the command line catches and passes on.

/// Passes a signal on to a child that has not been waited for. Does nothing off Unix, where the
/// console interrupts all its processes.
pub fn send_signal(process_id: u32, signal: i32) {
    #[cfg(unix)]
    if let Ok(process_id @ 1..) = libc::pid_t::try_from(process_id) {
        // SAFETY: the call takes no pointer, and a positive id names one process, never a group.
        unsafe { libc::kill(process_id, signal) };
    }
    #[cfg(not(unix))]
    let _ = (process_id, signal);
}

/// The signal of a terminal that closes, unless it is ignored, as under `nohup`.
pub fn hangup_signal() -> Option<i32> {
    #[cfg(unix)]
    return (super::handlers::handler_of(libc::SIGHUP) == Some(libc::SIG_DFL))
        .then_some(libc::SIGHUP);
    #[cfg(not(unix))]
    None
}

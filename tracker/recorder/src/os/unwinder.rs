//! The system's unwinder.

/// Calls `visit` with each frame's return address and stack pointer, until it returns false.
pub(crate) fn for_each_frame(visit: &mut dyn FnMut(usize, usize) -> bool) {
    let visit = |frame: &backtrace::Frame| visit(frame.ip() as usize, frame.sp() as usize);
    // SAFETY: the system's unwinders are thread-safe. The lock that `backtrace::trace` adds is
    // for symbolising, during which its holder allocates and would wait for us.
    unsafe { backtrace::trace_unsynchronized(visit) };
}

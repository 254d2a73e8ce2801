//! The system's unwinder.

/// Calls `visit` with each frame's return address and stack pointer, until it returns false.
///
/// This is the call that the `backtrace` crate makes. That crate would add a symboliser, which is
/// of no use here, to every user's build.
#[cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
pub(crate) fn for_each_frame(mut visit: &mut dyn FnMut(usize, usize) -> bool) {
    use std::ffi::{c_int, c_void};

    const NO_REASON: c_int = 0;
    const END_OF_STACK: c_int = 5;

    // Of the unwinder that std links.
    unsafe extern "C" {
        fn _Unwind_Backtrace(
            on_frame: extern "C" fn(*mut c_void, *mut c_void) -> c_int,
            argument: *mut c_void,
        ) -> c_int;
        fn _Unwind_GetIP(context: *mut c_void) -> usize;
        fn _Unwind_GetCFA(context: *mut c_void) -> usize;
    }

    extern "C" fn on_frame(context: *mut c_void, visit: *mut c_void) -> c_int {
        // SAFETY: the unwinder passes a frame's context, and the argument given below.
        let goes_on = unsafe {
            let visit = &mut *visit.cast::<&mut dyn FnMut(usize, usize) -> bool>();
            visit(_Unwind_GetIP(context), _Unwind_GetCFA(context))
        };
        if goes_on { NO_REASON } else { END_OF_STACK }
    }

    // SAFETY: the unwinder is thread-safe, and `visit` outlives the call.
    unsafe { _Unwind_Backtrace(on_frame, (&raw mut visit).cast()) };
}

#[cfg(not(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
pub(crate) fn for_each_frame(visit: &mut dyn FnMut(usize, usize) -> bool) {
    let visit = |frame: &backtrace::Frame| visit(frame.ip() as usize, frame.sp() as usize);
    // SAFETY: the system's unwinders are thread-safe. The lock that `backtrace::trace` adds is
    // for symbolising, during which its holder allocates and would wait for us.
    unsafe { backtrace::trace_unsynchronized(visit) };
}

//! The system's unwinder, which std links. `backtrace` would call it too, but its readers of four
//! other object formats take longer to build than this whole crate.

use std::ffi::{c_int, c_void};

type Visit<'a> = &'a mut dyn FnMut(usize, usize) -> bool;

/// The answers `_URC_NO_REASON` and `_URC_NORMAL_STOP` of the Itanium C++ ABI.
const GO_ON: c_int = 0;
const STOP: c_int = 4;

unsafe extern "C" {
    fn _Unwind_Backtrace(
        step: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
}

/// Calls `visit` with each frame's return address and stack pointer, until it returns false.
pub(crate) fn for_each_frame(mut visit: Visit) {
    // SAFETY: the unwinder is thread-safe, and `visit` outlives the call.
    unsafe { _Unwind_Backtrace(step, (&raw mut visit).cast()) };
}

/// # Safety
/// `frame` is the unwinder's current one, and `data` points to a [`Visit`].
unsafe extern "C" fn step(frame: *mut c_void, data: *mut c_void) -> c_int {
    // SAFETY: the frame is valid during this call, and nothing else uses the closure meanwhile.
    let goes_on = unsafe { (*data.cast::<Visit>())(_Unwind_GetIP(frame), _Unwind_GetCFA(frame)) };
    if goes_on { GO_ON } else { STOP }
}

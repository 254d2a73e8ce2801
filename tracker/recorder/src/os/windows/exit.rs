//! Learning of the exits of threads and of the process from the loader, which calls the functions
//! of the sections `.CRT$XL*` in the order of their names. std runs destructors from `.CRT$XLB`.

use std::cell::Cell;
use std::ffi::c_void;
use std::hint::black_box;
use std::sync::OnceLock;

use super::TLS_DIRECTORY;
use crate::os::lasting_thread_local;

type Callback = extern "system" fn(module: *mut c_void, event: u32, reserved: *mut c_void);

const PROCESS_DETACH: u32 = 0;
const THREAD_DETACH: u32 = 3;

lasting_thread_local! {
    static AT_THREAD_EXIT: Cell<Option<fn()>> = const { Cell::new(None) };
}
static AT_PROCESS_EXIT: OnceLock<fn()> = OnceLock::new();

#[unsafe(link_section = ".CRT$XLAB")]
static BEFORE_DESTRUCTORS: Callback = {
    extern "system" fn run(_: *mut c_void, event: u32, _: *mut c_void) {
        if let (PROCESS_DETACH, Some(callback)) = (event, AT_PROCESS_EXIT.get()) {
            callback();
        }
    }
    run
};

#[unsafe(link_section = ".CRT$XLY")]
static AFTER_DESTRUCTORS: Callback = {
    extern "system" fn run(_: *mut c_void, event: u32, _: *mut c_void) {
        if let (THREAD_DETACH, Some(callback)) = (event, AT_THREAD_EXIT.with(Cell::get)) {
            callback();
        }
    }
    run
};

/// Calls `callback` when the calling thread exits, after its `thread_local!` destructors. A thread
/// that ends with the process is not reported.
pub(crate) fn at_thread_exit(callback: fn()) {
    black_box((&TLS_DIRECTORY, &AFTER_DESTRUCTORS));
    AT_THREAD_EXIT.with(|at_exit| at_exit.set(Some(callback)));
}

/// Calls `callback` on the thread that ends the process, before its `thread_local!` destructors.
/// By then Windows has killed the other threads, whatever locks they held.
pub(crate) fn at_process_exit(callback: fn()) {
    black_box((&TLS_DIRECTORY, &BEFORE_DESTRUCTORS));
    let _ = AT_PROCESS_EXIT.set(callback);
}

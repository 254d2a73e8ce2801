//! Learning of a thread's exit through a pthread key.

use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The key whose destructor reports a thread's exit, plus one. A key is used because registering
/// a `thread_local!` destructor waits for the loader's lock.
static EXIT_KEY: AtomicUsize = AtomicUsize::new(0);
/// No key is made again. It could get the number of one that another library has deleted on its way
/// out, and still writes to.
const DELETED: usize = usize::MAX;

/// Calls `callback` when the calling thread exits, after its `thread_local!` destructors.
pub(crate) fn at_thread_exit(callback: fn()) {
    /// # Safety
    /// `callback` is a `fn()`.
    unsafe extern "C" fn run(callback: *mut c_void) {
        // SAFETY: the only value ever stored under the key is a `fn()`.
        unsafe { std::mem::transmute::<*mut c_void, fn()>(callback)() }
    }
    if EXIT_KEY.load(Ordering::Acquire) == 0 {
        let mut key = 0;
        // SAFETY: `key` is writable.
        if unsafe { libc::pthread_key_create(&mut key, Some(run)) } != 0 {
            return;
        }
        let raced =
            EXIT_KEY.compare_exchange(0, key as usize + 1, Ordering::AcqRel, Ordering::Acquire);
        if raced.is_err() {
            // SAFETY: no one else has seen this key.
            unsafe { libc::pthread_key_delete(key) };
        }
    }
    if let key @ 1..DELETED = EXIT_KEY.load(Ordering::Acquire) {
        // SAFETY: `EXIT_KEY` holds a key from `pthread_key_create`, whose destructor expects a `fn()`.
        unsafe { libc::pthread_setspecific((key - 1) as _, callback as *const c_void) };
    }
}

/// When the tracker is part of a library that is unloaded, threads must not call into it later.
#[cfg(target_os = "linux")]
#[used]
#[unsafe(link_section = ".fini_array")]
static FORGET_EXIT_KEY: extern "C" fn() = {
    extern "C" fn forget() {
        if let key @ 1..DELETED = EXIT_KEY.swap(DELETED, Ordering::AcqRel) {
            // SAFETY: the key exists, and the swap makes this its only deletion.
            unsafe { libc::pthread_key_delete((key - 1) as _) };
        }
    }
    forget
};

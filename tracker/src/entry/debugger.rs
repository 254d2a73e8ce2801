//! Snapshots at a breakpoint: `call heaplens::debugger_snapshot()` in gdb, and
//! `expr (int) heaplens_snapshot()` in lldb.
//!
//! The other threads may be stopped anywhere, so nothing here waits for a lock that it has not
//! just seen free.

use std::ffi::{CStr, c_char, c_int};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use heaplens_inspect::{debuginfo, os};
use heaplens_recorder::record::{self, own_memory};

use crate::Capture;
use crate::config::variables::{Environment, HEAPLENS_DIR};
use crate::monitor::folder;
use crate::render::notice;

const FAILED: c_int = -1;
const LOCKED: c_int = -2;
/// A debugger may let the other threads run during the call, so a lock can still come free.
const MAX_ATTEMPTS: u32 = 100;

/// Exports a function under a C name. lldb cannot call a function that has Rust's debug info, so
/// the export is a naked function, which has none.
macro_rules! export {
    ($name:ident($($argument:ident: $type:ty)?) = $function:ident) => {
        #[cfg(all(unix, any(target_arch = "x86_64", target_arch = "aarch64")))]
        #[unsafe(no_mangle)]
        // SAFETY: it jumps to a function of the same signature, and changes nothing.
        #[unsafe(naked)]
        pub(super) unsafe extern "C" fn $name($($argument: $type)?) -> c_int {
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!("jmp {}", sym $function);
            #[cfg(target_arch = "aarch64")]
            std::arch::naked_asm!("hint #34", "b {}", sym $function);
        }

        #[cfg(not(all(unix, any(target_arch = "x86_64", target_arch = "aarch64"))))]
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe)]
        pub(super) unsafe extern "C" fn $name($($argument: $type)?) -> c_int {
            // SAFETY: the only argument is a path, which C's caller gives as null or as a C string.
            unsafe { $function($($argument)?) }
        }
    };
}

export!(heaplens_snapshot() = take_snapshot);
export!(heaplens_snapshot_to(path: *const c_char) = take_snapshot_to);

/// Writes a snapshot of the whole process to `HEAPLENS_DIR` or the working directory, and prints
/// its name. Returns 0, -1 for an error that it prints, or -2 if a stopped thread is inside heaplens.
pub(crate) extern "C" fn take_snapshot() -> c_int {
    static FIRST_CALL: AtomicU64 = AtomicU64::new(0);
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    save(|| {
        let now = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .as_secs();
        let first = FIRST_CALL.compare_exchange(0, now, Ordering::Relaxed, Ordering::Relaxed);
        let started = UNIX_EPOCH + Duration::from_secs(first.err().unwrap_or(now));
        let run = folder::run_name(&folder::program_name(), started, std::process::id());
        let number = TAKEN.fetch_add(1, Ordering::Relaxed) + 1;
        let folder = Environment::trusted()
            .get(&HEAPLENS_DIR)
            .unwrap_or_default();
        folder.join(folder::snapshot_name(&run, number, "debugger"))
    })
}

/// The same, to a file of the caller's choice.
///
/// # Safety
/// `path` is null, or points to a zero-terminated string.
unsafe extern "C" fn take_snapshot_to(path: *const c_char) -> c_int {
    if path.is_null() {
        return take_snapshot();
    }
    // SAFETY: `path` is not null, so it points to a zero-terminated string that outlives the call.
    let path = unsafe { CStr::from_ptr(path) };
    save(|| path.to_string_lossy().into_owned().into())
}

fn save(path: impl FnOnce() -> PathBuf) -> c_int {
    #[cfg(any(unix, windows))]
    let _errno = os::KeepErrno::new();
    let is_free = |_| {
        // A forked child never waits for the caches of debug info.
        let is_free =
            record::is_unlocked() && (record::is_forked_child() || !debuginfo::is_in_use());
        if !is_free {
            os::sleep_micros(2000);
        }
        is_free
    };
    if !(0..MAX_ATTEMPTS).any(is_free) {
        // Even formatting a message would allocate, and so wait for the lock.
        os::write_to_stderr(
            "heaplens: no snapshot, since a stopped thread is inside heaplens: continue a little, and try again\n",
        );
        return LOCKED;
    }
    own_memory(|| {
        let path = path();
        let capture = Capture::new().whole_process(true).label("debugger");
        let snapshot = capture.without_allocator_figures().take();
        if let Err(error) = snapshot.and_then(|snapshot| snapshot.save(&path)) {
            notice(error);
            return FAILED;
        }
        notice(format_args!("wrote {}", path.display()));
        0
    })
}

//! The functions that are called from outside: by the loader before `main`, and by a debugger.

#![allow(unsafe_code)]

mod debugger;

use std::hint::black_box;

use heaplens_analysis::model::journal::Entry;
use heaplens_recorder::record;

pub(crate) use self::debugger::take_snapshot;
use crate::config::variables::{HEAPLENS_BLOCK_LOG, PREFIX};
use crate::evidence::journal;
use crate::monitor;

#[used]
#[cfg_attr(
    all(unix, not(target_vendor = "apple")),
    unsafe(link_section = ".init_array")
)]
#[cfg_attr(
    target_vendor = "apple",
    unsafe(link_section = "__DATA,__mod_init_func")
)]
#[cfg_attr(windows, unsafe(link_section = ".CRT$XCU"))]
static BEFORE_MAIN: extern "C" fn() = before_main;

/// Tells the tracker, before `main`, that the program has leak tests. It is a macro of this crate's
/// so that `forbid(unsafe_code)` in the user's does not see the attribute.
#[doc(hidden)]
#[macro_export]
macro_rules! __announce_test {
    () => {
        #[cfg(any(target_os = "linux", target_os = "macos", windows))]
        const _: () = {
            #[used]
            #[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
            #[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
            #[cfg_attr(windows, unsafe(link_section = ".CRT$XCU"))]
            static ANNOUNCE: extern "C" fn() = $crate::__private::enable_quarantine;
        };
    };
}

extern "C" fn before_main() {
    // Nothing else refers to them, so the linker would drop them.
    black_box((
        crate::debugger_snapshot as *const (),
        debugger::heaplens_snapshot as *const (),
        debugger::heaplens_snapshot_to as *const (),
    ));
    // A program without the tracker, such as the viewer, may have inherited the variables.
    if has_variables() && !heaplens_inspect::os::handlers::is_privileged() {
        let tracker = record::is_installed();
        record::own_memory(|| {
            let program = journal::program();
            journal::append(Entry::Started { tracker, program });
        });
        if tracker {
            record::own_memory(start_block_log);
            record::own_memory(monitor::start_from_environment);
        }
    }
}

fn start_block_log() {
    if let Ok(Some(path)) = HEAPLENS_BLOCK_LOG.get() {
        record::block_log::start(path);
    }
}

/// Does not allocate, so a program that sets none starts exactly as it would without us.
#[cfg(target_os = "linux")]
fn has_variables() -> bool {
    use std::ffi::{CStr, c_char};

    unsafe extern "C" {
        static environ: *const *const c_char;
    }
    // SAFETY: `environ` is null or a null-terminated list of C strings. Only constructors have run,
    // so no other thread changes it.
    unsafe {
        let mut next = environ;
        while !next.is_null() && !(*next).is_null() {
            if CStr::from_ptr(*next)
                .to_bytes()
                .starts_with(PREFIX.as_bytes())
            {
                return true;
            }
            next = next.add(1);
        }
    }
    false
}

#[cfg(not(target_os = "linux"))]
fn has_variables() -> bool {
    let is_ours = |name: std::ffi::OsString| name.as_encoded_bytes().starts_with(PREFIX.as_bytes());
    record::own_memory(|| std::env::vars_os().any(|(name, _)| is_ours(name)))
}

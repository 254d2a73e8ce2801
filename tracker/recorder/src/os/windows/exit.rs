//! Learning of the starts and exits of threads and of the process.
//!
//! An exiting thread first runs the callbacks of fiber-local storage, in the order of their slots,
//! and then the functions of the sections `.CRT$XL*`, in the order of their names. std runs its
//! destructors from a slot since Rust 1.98, and before that from `.CRT$XLB`. Our slot is taken
//! before any code of std's runs, so it comes first either way.

use std::cell::Cell;
use std::ffi::c_void;
use std::hint::black_box;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use windows_sys::Win32::System::SystemServices::{
    DLL_PROCESS_ATTACH, DLL_PROCESS_DETACH, DLL_THREAD_ATTACH, DLL_THREAD_DETACH,
};
use windows_sys::Win32::System::Threading::{
    FLS_OUT_OF_INDEXES, FlsAlloc, FlsFree, FlsSetValue, IsThreadAFiber,
};

use super::TLS_DIRECTORY;
use super::threads::{MAIN_THREAD, thread_id};
use crate::os::lasting_thread_local;

windows_link::link!("ntdll.dll" "system" fn RtlDllShutdownInProgress() -> u8);

type Callback = extern "system" fn(module: *mut c_void, event: u32, reserved: *mut c_void);

lasting_thread_local! {
    static BEFORE_DESTRUCTORS: Cell<Option<fn()>> = const { Cell::new(None) };
}
lasting_thread_local! {
    static AFTER_DESTRUCTORS: Cell<Option<fn()>> = const { Cell::new(None) };
}
static AT_PROCESS_EXIT: OnceLock<fn()> = OnceLock::new();
static SLOT: AtomicU32 = AtomicU32::new(FLS_OUT_OF_INDEXES);

#[unsafe(link_section = ".CRT$XLAB")]
static FIRST: Callback = {
    extern "system" fn run(_: *mut c_void, event: u32, _: *mut c_void) {
        match event {
            DLL_PROCESS_ATTACH => {
                MAIN_THREAD.store(thread_id(), Ordering::Relaxed);
                // SAFETY: the callback stays loaded until the slot is freed below.
                SLOT.store(unsafe { FlsAlloc(Some(on_slot)) }, Ordering::Release);
                fill_slot();
            }
            DLL_THREAD_ATTACH => fill_slot(),
            DLL_PROCESS_DETACH => {
                AT_PROCESS_EXIT.get().inspect(|callback| callback());
                let slot = SLOT.swap(FLS_OUT_OF_INDEXES, Ordering::AcqRel);
                if slot != FLS_OUT_OF_INDEXES && !is_process_exiting() {
                    // SAFETY: the slot is ours, and this library is about to be unloaded.
                    unsafe { FlsFree(slot) };
                }
            }
            _ => {}
        }
    }
    run
};

#[unsafe(link_section = ".CRT$XLY")]
static LAST: Callback = {
    extern "system" fn run(_: *mut c_void, event: u32, _: *mut c_void) {
        if let (DLL_THREAD_DETACH, Some(callback)) = (event, AFTER_DESTRUCTORS.with(Cell::get)) {
            callback();
        }
    }
    run
};

/// Only a slot that has a value gets its callback.
fn fill_slot() {
    // SAFETY: the slot is ours, or else the call fails. The value is never read.
    unsafe { FlsSetValue(SLOT.load(Ordering::Acquire), std::ptr::dangling()) };
}

/// It also runs when a fiber is deleted, and when the slot is freed.
extern "system" fn on_slot(_: *const c_void) {
    if is_process_exiting() {
        AT_PROCESS_EXIT.get().inspect(|callback| callback());
    } else if !is_on_a_fiber() && SLOT.load(Ordering::Acquire) != FLS_OUT_OF_INDEXES {
        BEFORE_DESTRUCTORS
            .with(Cell::take)
            .inspect(|callback| callback());
    }
}

fn is_process_exiting() -> bool {
    // SAFETY: takes no argument, and only reads a flag of the loader's.
    unsafe { RtlDllShutdownInProgress() != 0 }
}

pub(super) fn is_on_a_fiber() -> bool {
    // SAFETY: takes no argument, and only reads a flag of the thread's.
    unsafe { IsThreadAFiber() != 0 }
}

/// Nothing else refers to them, so the linker would drop them.
fn keep_callbacks() {
    black_box((&TLS_DIRECTORY, &FIRST, &LAST));
}

/// Calls `callback` when the calling thread exits, before its `thread_local!` destructors. With the
/// GNU toolchain no destructor can be sure to run first.
pub fn before_destructors(callback: fn()) {
    keep_callbacks();
    BEFORE_DESTRUCTORS.with(|at_exit| at_exit.set(Some(callback)));
}

/// Calls `callback` when the calling thread exits, after its `thread_local!` destructors. A thread
/// that ends with the process is not reported.
pub(crate) fn at_thread_exit(callback: fn()) {
    keep_callbacks();
    AFTER_DESTRUCTORS.with(|at_exit| at_exit.set(Some(callback)));
}

/// Calls `callback`, perhaps twice, on the thread that ends the process, before its `thread_local!`
/// destructors. By then Windows has killed the other threads, whatever locks they held.
pub(crate) fn at_process_exit(callback: fn()) {
    keep_callbacks();
    let _ = AT_PROCESS_EXIT.set(callback);
}

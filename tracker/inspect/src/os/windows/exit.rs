//! Runs the handlers of the exit at `process::exit` too.
//!
//! That calls `ExitProcess`, which skips the C library's handlers and kills the other threads before
//! it tells any module. So this module's imports of it are pointed to a function that first runs ours.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Mutex, Once, PoisonError};

use windows_sys::Win32::System::Diagnostics::Debug::IMAGE_DIRECTORY_ENTRY_IAT;
use windows_sys::Win32::System::Memory::{PAGE_EXECUTE_READWRITE, PAGE_READWRITE, VirtualProtect};

use super::objects;

/// Those that have not run.
static HANDLERS: Mutex<Vec<extern "C" fn()>> = Mutex::new(Vec::new());
static EXIT_PROCESS: AtomicUsize = AtomicUsize::new(0);

/// Returns the handler to give to `atexit`, so that `handler` runs once on either way out.
pub fn also_at_exit_process(handler: extern "C" fn()) -> extern "C" fn() {
    static REDIRECTED: Once = Once::new();
    heaplens_recorder::record::own_memory(|| {
        HANDLERS
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(handler);
    });
    REDIRECTED.call_once(|| _ = redirect_imports());
    run_handlers
}

extern "C" fn run_handlers() {
    // A second thread that exits would end the first in the middle of a handler.
    static EXITING_THREAD: AtomicU64 = AtomicU64::new(0);
    let own = crate::os::thread_id();
    let first = EXITING_THREAD.compare_exchange(0, own, Ordering::Relaxed, Ordering::Relaxed);
    if first.is_err_and(|first| first != own) {
        loop {
            crate::os::sleep_micros(1_000_000);
        }
    }
    let latest = || {
        HANDLERS
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .pop()
    };
    while let Some(handler) = latest() {
        handler();
    }
}

extern "system" fn exit_process(code: u32) -> ! {
    run_handlers();
    // SAFETY: it was set to the address of `ExitProcess`, which has this signature, before any
    // import led here.
    let real: extern "system" fn(u32) -> ! =
        unsafe { std::mem::transmute(EXIT_PROCESS.load(Ordering::Acquire)) };
    real(code)
}

fn redirect_imports() -> Option<()> {
    let real = objects::system_function(c"kernel32.dll", c"ExitProcess")?;
    EXIT_PROCESS.store(real, Ordering::Release);
    let ours = exit_process as *const () as usize;
    // SAFETY: this module is loaded while its code runs.
    let module = unsafe { objects::at(ours) }?;
    let imports = module.directory(IMAGE_DIRECTORY_ENTRY_IAT.into())?;
    const WORD: usize = size_of::<usize>();
    // A linker can put the table on a page of code, which other threads may be running.
    let is_code = module.code().any(|code| code.contains(&imports.start));
    let writable = if is_code {
        PAGE_EXECUTE_READWRITE
    } else {
        PAGE_READWRITE
    };
    for address in imports.step_by(WORD).filter(|address| address % WORD == 0) {
        let (slot, mut protection) = (address as *mut usize, 0);
        // SAFETY: the slot is an aligned word of the module's table, and is written only once its
        // page allows that. A thread that reads it meanwhile gets either function.
        unsafe {
            if slot.read_volatile() == real
                && VirtualProtect(slot.cast(), WORD, writable, &raw mut protection) != 0
            {
                slot.write_volatile(ours);
                VirtualProtect(slot.cast(), WORD, protection, &raw mut protection);
            }
        }
    }
    Some(())
}

//! What only macOS offers or needs.

pub mod headers;
pub mod memory;
pub mod objects;
#[cfg(target_arch = "aarch64")]
pub mod stack;
pub mod threads;

/// The port through which the kernel is asked about this process.
pub fn own_task() -> mach2::port::mach_port_t {
    // SAFETY: it reads a variable that is set before any code of the program's runs.
    unsafe { mach2::traps::mach_task_self() }
}

//! Reading this process's memory through the kernel, which gives an error where a load would crash.

use heaplens_analysis::model::counters::Counter;
use windows_sys::Win32::System::Diagnostics::Debug::ReadProcessMemory;
use windows_sys::Win32::System::Threading::GetCurrentProcess;

/// Returns whether all of `buffer` was filled. Keep it off guard pages, which one access uses up.
pub(crate) fn read(address: u64, buffer: &mut [u8]) -> bool {
    let (to, len, mut filled) = (buffer.as_mut_ptr().cast(), buffer.len(), 0);
    // SAFETY: the kernel writes at most `len` bytes to the buffer, and checks the address itself.
    let result =
        unsafe { ReadProcessMemory(GetCurrentProcess(), address as _, to, len, &raw mut filled) };
    result != 0 && filled == len
}

/// How much a copy of the process may take.
pub(crate) fn spare_bytes() -> Option<u64> {
    let counters = super::counters::counters(std::process::id()).ok()?;
    Some(counters.get(Counter::SystemAvailable)? / 2)
}

use std::ffi::c_void;
use std::io;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};

use super::Usage;

const QUERY_LIMITED_INFORMATION: u32 = 0x1000;
const STILL_ACTIVE: u32 = 259;

/// `PROCESS_MEMORY_COUNTERS`
#[derive(Default)]
#[repr(C)]
struct ProcessMemory {
    size: u32,
    faults: u32,
    _peak_working_set: usize,
    working_set: usize,
    _pools: [usize; 4],
    committed: usize,
    _peak_committed: usize,
}

/// `MEMORYSTATUSEX`
#[derive(Default)]
#[repr(C)]
struct MemoryStatus {
    size: u32,
    _load: u32,
    total: u64,
    available: u64,
    _page_file: [u64; 2],
    total_virtual: u64,
    available_virtual: u64,
    _extended: u64,
}

#[link(name = "kernel32")]
unsafe extern "system" {
    fn OpenProcess(access: u32, inherit: i32, process_id: u32) -> *mut c_void;
    fn GetExitCodeProcess(process: *mut c_void, code: *mut u32) -> i32;
    fn GetProcessHandleCount(process: *mut c_void, count: *mut u32) -> i32;
    fn K32GetProcessMemoryInfo(process: *mut c_void, memory: *mut ProcessMemory, size: u32) -> i32;
    fn GlobalMemoryStatusEx(status: *mut MemoryStatus) -> i32;
}

pub(crate) fn of_process(process_id: u32) -> io::Result<Usage> {
    // SAFETY: it has no precondition.
    let handle = unsafe { OpenProcess(QUERY_LIMITED_INFORMATION, 0, process_id) };
    if handle.is_null() {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the handle is open, and nothing else closes it.
    let process = unsafe { OwnedHandle::from_raw_handle(handle) };
    let (mut memory, mut status) = (ProcessMemory::default(), MemoryStatus::default());
    (memory.size, status.size) = (size_of_val(&memory) as u32, size_of_val(&status) as u32);
    let (mut code, mut handles) = (STILL_ACTIVE, 0);
    // SAFETY: the handle is open, and each pointer is to a value of the type that is written.
    let [_, has_memory, has_handles, has_status] = unsafe {
        let process = process.as_raw_handle();
        [
            GetExitCodeProcess(process, &raw mut code),
            K32GetProcessMemoryInfo(process, &raw mut memory, memory.size),
            GetProcessHandleCount(process, &raw mut handles),
            GlobalMemoryStatusEx(&raw mut status),
        ]
    }
    .map(|result| result != 0);
    if code != STILL_ACTIVE {
        return Err(io::ErrorKind::NotFound.into());
    }
    // Windows tells only the caller how much address space it uses.
    let is_caller = process_id == std::process::id();
    Ok(Usage {
        resident: has_memory.then_some(memory.working_set as u64),
        committed: has_memory.then_some(memory.committed as u64),
        minor_faults: has_memory.then_some(memory.faults.into()),
        handles: has_handles.then_some(handles.into()),
        address_space: (has_status && is_caller).then(|| {
            status
                .total_virtual
                .saturating_sub(status.available_virtual)
        }),
        system_total: has_status.then_some(status.total),
        system_available: has_status.then_some(status.available),
        ..Usage::default()
    })
}

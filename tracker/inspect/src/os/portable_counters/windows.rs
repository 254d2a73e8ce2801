//! The counters of a process on Windows.

use std::ffi::c_void;
use std::io;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};

use heaplens_analysis::model::counters::Counter::*;
use heaplens_analysis::model::counters::Counters;

const QUERY_LIMITED_INFORMATION: u32 = 0x1000;
const STILL_ACTIVE: u32 = 259;
const PROCESS_VM_COUNTERS: u32 = 3;

/// `VM_COUNTERS`
#[derive(Default)]
#[repr(C)]
struct ProcessMemory {
    _peak_address_space: usize,
    address_space: usize,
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
    _virtual: [u64; 3],
}

#[link(name = "kernel32")]
unsafe extern "system" {
    fn OpenProcess(access: u32, inherit: i32, process_id: u32) -> *mut c_void;
    fn GetExitCodeProcess(process: *mut c_void, code: *mut u32) -> i32;
    fn GetProcessHandleCount(process: *mut c_void, count: *mut u32) -> i32;
    fn GlobalMemoryStatusEx(status: *mut MemoryStatus) -> i32;
}

// `GetProcessMemoryInfo` calls this, and leaves the address space out.
#[link(name = "ntdll")]
unsafe extern "system" {
    fn NtQueryInformationProcess(
        process: *mut c_void,
        class: u32,
        memory: *mut ProcessMemory,
        size: u32,
        written: Option<&mut u32>,
    ) -> i32;
}

pub(super) fn counters(process_id: u32) -> io::Result<Counters> {
    // SAFETY: the call takes only integers, and fails for an id that names no process.
    let handle = unsafe { OpenProcess(QUERY_LIMITED_INFORMATION, 0, process_id) };
    if handle.is_null() {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the handle is open, and nothing else closes it.
    let process = unsafe { OwnedHandle::from_raw_handle(handle) };
    let (mut memory, mut status) = (ProcessMemory::default(), MemoryStatus::default());
    status.size = size_of_val(&status) as u32;
    let (mut code, mut handles) = (STILL_ACTIVE, 0);
    // SAFETY: the handle is open, and each pointer is to a value of the type that is written.
    // What a call fails to write stays as it is.
    unsafe {
        let (process, size) = (process.as_raw_handle(), size_of_val(&memory) as u32);
        GetExitCodeProcess(process, &raw mut code);
        NtQueryInformationProcess(process, PROCESS_VM_COUNTERS, &raw mut memory, size, None);
        GetProcessHandleCount(process, &raw mut handles);
        GlobalMemoryStatusEx(&raw mut status);
    }
    if code != STILL_ACTIVE {
        return Err(io::ErrorKind::NotFound.into());
    }
    // None of these is 0 while a process runs, but Wine says so for what it does not count.
    let known = |figure: u64| (figure != 0).then_some(figure);
    let mut counters = Counters::default();
    counters.set(Resident, known(memory.working_set as u64));
    counters.set(Virtual, known(memory.address_space as u64));
    counters.set(Committed, known(memory.committed as u64));
    // Windows does not tell the two kinds of fault apart.
    counters.set(MinorFaults, known(memory.faults.into()));
    counters.set(Handles, known(handles.into()));
    counters.set(SystemTotal, known(status.total));
    counters.set(
        SystemAvailable,
        known(status.total).and(Some(status.available)),
    );
    Ok(counters)
}

//! The counters of a process on Windows.

use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::{io, ptr};

use heaplens_analysis::model::counters::Counter::*;
use heaplens_analysis::model::counters::Counters;
use windows_sys::Wdk::System::SystemServices::VM_COUNTERS;
use windows_sys::Wdk::System::Threading::{NtQueryInformationProcess, ProcessVmCounters};
use windows_sys::Win32::Foundation::STILL_ACTIVE;
use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};
use windows_sys::Win32::System::Threading::{
    GetExitCodeProcess, GetProcessHandleCount, OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION,
};

pub(crate) fn counters(process_id: u32) -> io::Result<Counters> {
    // SAFETY: the call takes only integers, and fails for an id that names no process.
    let handle = unsafe { OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, 0, process_id) };
    if handle.is_null() {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the handle is open, and nothing else closes it.
    let process = unsafe { OwnedHandle::from_raw_handle(handle) };
    let (mut memory, mut status) = (VM_COUNTERS::default(), MEMORYSTATUSEX::default());
    status.dwLength = size_of_val(&status) as u32;
    let (mut code, mut handles) = (STILL_ACTIVE as u32, 0);
    // SAFETY: the handle is open, and each pointer is to a value of the type that is written.
    // What a call fails to write stays as it is.
    unsafe {
        let (process, size) = (process.as_raw_handle(), size_of_val(&memory) as u32);
        GetExitCodeProcess(process, &raw mut code);
        // `GetProcessMemoryInfo` calls this, and leaves the address space out.
        let memory = (&raw mut memory).cast();
        NtQueryInformationProcess(process, ProcessVmCounters, memory, size, ptr::null_mut());
        GetProcessHandleCount(process, &raw mut handles);
        GlobalMemoryStatusEx(&raw mut status);
    }
    if code != STILL_ACTIVE as u32 {
        return Err(io::ErrorKind::NotFound.into());
    }
    // None of these is 0 while a process runs, but Wine says so for what it does not count.
    let known = |figure: u64| (figure != 0).then_some(figure);
    let mut counters = Counters::default();
    counters.set(Resident, known(memory.WorkingSetSize as u64));
    counters.set(Virtual, known(memory.VirtualSize as u64));
    counters.set(Committed, known(memory.PagefileUsage as u64));
    // Windows does not tell the two kinds of fault apart.
    counters.set(MinorFaults, known(memory.PageFaultCount.into()));
    counters.set(Handles, known(handles.into()));
    let total = known(status.ullTotalPhys);
    counters.set(SystemTotal, total);
    counters.set(SystemAvailable, total.and(Some(status.ullAvailPhys)));
    Ok(counters)
}

//! The counters of a process on macOS.

use std::ffi::c_int;
use std::io;

use heaplens_analysis::model::counters::Counter::*;
use heaplens_analysis::model::counters::Counters;

pub(crate) fn counters(process_id: u32) -> io::Result<Counters> {
    // SAFETY: a `proc_taskinfo` is plain integers, for which zeros are valid.
    let mut task: libc::proc_taskinfo = unsafe { std::mem::zeroed() };
    let size = size_of_val(&task) as c_int;
    let buffer = (&raw mut task).cast();
    // SAFETY: the call writes at most `size` bytes, which is the size of `task`.
    if unsafe { libc::proc_pidinfo(process_id as c_int, libc::PROC_PIDTASKINFO, 0, buffer, size) }
        != size
    {
        return Err(io::Error::last_os_error());
    }
    // The kernel's counts have 32 bits.
    let count = |value: i32| Some(u64::from(value as u32));
    let mut counters = Counters::default();
    counters.set(Resident, footprint(process_id as c_int));
    counters.set(Virtual, task.pti_virtual_size);
    counters.set(
        MinorFaults,
        count(task.pti_faults.wrapping_sub(task.pti_pageins)),
    );
    counters.set(MajorFaults, count(task.pti_pageins));
    counters.set(Threads, count(task.pti_threadnum));
    counters.set(Handles, handles(process_id as c_int));
    Ok(counters)
}

/// What the system charges the process for. Unlike its resident size, this has the pages that were
/// compressed, as those of a leak soon are.
fn footprint(process_id: c_int) -> Option<u64> {
    // SAFETY: the structure is plain integers, and is the one that this flavor writes.
    unsafe {
        let mut usage: libc::rusage_info_v0 = std::mem::zeroed();
        let result =
            libc::proc_pid_rusage(process_id, libc::RUSAGE_INFO_V0, (&raw mut usage).cast());
        (result == 0).then_some(usage.ri_phys_footprint)
    }
}

fn handles(process_id: c_int) -> Option<u64> {
    let list = |buffer: *mut u64, bytes| {
        // SAFETY: each caller passes a buffer of that size, or null to ask for the size.
        let bytes = unsafe {
            libc::proc_pidinfo(process_id, libc::PROC_PIDLISTFDS, 0, buffer.cast(), bytes)
        };
        (bytes > 0).then_some(bytes)
    };
    // The size that it asks for is the table's, which has unused entries.
    let max_bytes = list(std::ptr::null_mut(), 0)?;
    let mut buffer = vec![0u64; max_bytes as usize / 8 + 1];
    Some(list(buffer.as_mut_ptr(), max_bytes)? as u64 / size_of::<libc::proc_fdinfo>() as u64)
}

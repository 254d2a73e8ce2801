use std::ffi::c_int;
use std::io;

use super::Usage;

pub(crate) fn of_process(process_id: u32) -> io::Result<Usage> {
    // SAFETY: it is plain integers.
    let mut task: libc::proc_taskinfo = unsafe { std::mem::zeroed() };
    let size = size_of_val(&task) as c_int;
    let buffer = (&raw mut task).cast();
    // SAFETY: the buffer has that size.
    if unsafe { libc::proc_pidinfo(process_id as c_int, libc::PROC_PIDTASKINFO, 0, buffer, size) }
        != size
    {
        return Err(io::Error::last_os_error());
    }
    // The kernel's counts have 32 bits.
    let count = |value: i32| Some(u64::from(value as u32));
    Ok(Usage {
        resident: Some(task.pti_resident_size),
        address_space: Some(task.pti_virtual_size),
        minor_faults: count(task.pti_faults.wrapping_sub(task.pti_pageins)),
        major_faults: count(task.pti_pageins),
        threads: count(task.pti_threadnum),
        handles: handles(process_id as c_int),
        ..Usage::default()
    })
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
    let most = list(std::ptr::null_mut(), 0)?;
    let mut buffer = vec![0u64; most as usize / 8 + 1];
    Some(list(buffer.as_mut_ptr(), most)? as u64 / size_of::<libc::proc_fdinfo>() as u64)
}

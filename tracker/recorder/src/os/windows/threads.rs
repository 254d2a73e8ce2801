//! The ids and names of threads.

use std::ffi::{CStr, c_void};
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};

use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::System::Threading::{
    GetCurrentThread, GetCurrentThreadId, OpenThread, THREAD_QUERY_LIMITED_INFORMATION,
};

use super::objects::system_function;
use crate::os::{KeepErrno, ThreadName};

/// The thread on which the loader has started this module.
pub(super) static MAIN_THREAD: AtomicU64 = AtomicU64::new(0);

/// `GetThreadDescription`, which Windows 10 lacks before version 1607; else null.
static GET_DESCRIPTION: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

/// Looks for the way to read names. Takes the loader's lock.
pub(crate) fn prepare_thread_names() {
    let function = system_function(c"kernelbase.dll", c"GetThreadDescription");
    GET_DESCRIPTION.store(function.unwrap_or(0) as *mut c_void, Ordering::Release);
}

pub fn thread_id() -> u64 {
    // SAFETY: takes no argument and cannot fail.
    unsafe { GetCurrentThreadId() }.into()
}

/// The id of the thread that runs `main`, or that has loaded the library with heaplens in it.
pub fn main_thread_id() -> u64 {
    MAIN_THREAD.load(Ordering::Relaxed)
}

/// Not needed here.
pub fn thread_handle() -> usize {
    0
}

/// Not done here.
pub fn name_own_thread(_: &CStr) {}

pub(crate) fn own_thread_name() -> ThreadName {
    let _errno = KeepErrno::new();
    // SAFETY: the calling thread's handle is always valid.
    unsafe { name_of(GetCurrentThread()) }
}

/// The name of a running thread of this process. Allocates.
pub fn thread_name(os_id: u64) -> Option<String> {
    // SAFETY: the call takes only integers, and fails for an id that names no thread.
    let handle = unsafe { OpenThread(THREAD_QUERY_LIMITED_INFORMATION, 0, os_id.try_into().ok()?) };
    if handle.is_null() {
        return None;
    }
    // SAFETY: the handle is open, and nothing else closes it.
    let name = unsafe { name_of(OwnedHandle::from_raw_handle(handle).as_raw_handle()) };
    let name = name.split(|&byte| byte == 0).next()?;
    Some(String::from_utf8_lossy(name).into_owned())
}

/// As many whole characters as fit.
///
/// # Safety
/// `thread` is an open handle.
unsafe fn name_of(thread: *mut c_void) -> ThreadName {
    type GetDescription = unsafe extern "system" fn(*mut c_void, *mut *mut u16) -> i32;
    let (mut name, mut used) = (ThreadName::default(), 0);
    let function = GET_DESCRIPTION.load(Ordering::Acquire);
    let mut text = std::ptr::null_mut();
    // SAFETY: that is the function's signature. On success it gives a string that ends in a zero,
    // which the caller frees.
    unsafe {
        let function = std::mem::transmute::<*mut c_void, Option<GetDescription>>(function);
        if function.is_none_or(|get| get(thread, &raw mut text) < 0) {
            return name;
        }
        let units = (0..).map(|at| *text.add(at)).take_while(|&unit| unit != 0);
        for letter in char::decode_utf16(units).flatten() {
            let Some(room) = name.get_mut(used..used + letter.len_utf8()) else {
                break;
            };
            used += letter.encode_utf8(room).len();
        }
        LocalFree(text.cast());
    }
    name
}

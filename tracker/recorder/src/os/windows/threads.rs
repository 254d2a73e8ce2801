//! The ids and names of threads.

use std::ffi::{c_char, c_void};
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::os::{KeepErrno, ThreadName};

const QUERY_LIMITED_INFORMATION: u32 = 0x800;

#[link(name = "kernel32")]
unsafe extern "system" {
    safe fn GetCurrentThread() -> *mut c_void;
    safe fn GetCurrentThreadId() -> u32;
    safe fn OpenThread(access: u32, inherit: i32, id: u32) -> *mut c_void;
    fn GetModuleHandleA(name: *const c_char) -> *mut c_void;
    fn GetProcAddress(module: *mut c_void, name: *const c_char) -> *mut c_void;
    fn LocalFree(block: *mut c_void) -> *mut c_void;
}

/// `GetThreadDescription`, which Windows 10 lacks before version 1607; else null.
static GET_DESCRIPTION: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

/// Looks for the way to read names. Takes the loader's lock.
pub(crate) fn prepare_thread_names() {
    let _errno = KeepErrno::new();
    let (library, name) = (c"kernelbase.dll", c"GetThreadDescription");
    // SAFETY: both are C strings, and that library is never unloaded.
    let function = unsafe { GetProcAddress(GetModuleHandleA(library.as_ptr()), name.as_ptr()) };
    GET_DESCRIPTION.store(function, Ordering::Release);
}

pub fn thread_id() -> u64 {
    GetCurrentThreadId().into()
}

pub(crate) fn own_thread_name() -> ThreadName {
    let _errno = KeepErrno::new();
    // SAFETY: the calling thread's handle is always valid.
    unsafe { name_of(GetCurrentThread()) }
}

/// The name of a running thread of this process. Allocates.
pub fn thread_name(os_id: u64) -> Option<String> {
    let handle = OpenThread(QUERY_LIMITED_INFORMATION, 0, os_id.try_into().ok()?);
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

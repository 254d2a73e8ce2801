//! The ids and names of threads.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{mem, ptr, slice};

use mach2::kern_return::KERN_SUCCESS;
use mach2::mach_port::mach_port_deallocate;
use mach2::port::mach_port_t;
use mach2::task::task_threads;
use mach2::vm::mach_vm_deallocate;

use super::own_task;

/// The thread on which the loader has started this module.
static MAIN_THREAD: AtomicU64 = AtomicU64::new(0);

#[used]
#[unsafe(link_section = "__DATA,__mod_init_func")]
static NOTE_MAIN_THREAD: extern "C" fn() = {
    extern "C" fn note() {
        MAIN_THREAD.store(thread_id(), Ordering::Relaxed);
    }
    note
};

/// The kernel's id of the calling thread.
pub fn thread_id() -> u64 {
    let mut id = 0;
    // SAFETY: it writes only `id`, and the handle 0 stands for the calling thread.
    unsafe { libc::pthread_threadid_np(0, &raw mut id) };
    id
}

/// The id of the thread that runs `main`, or that has loaded the library with heaplens in it.
pub fn main_thread_id() -> u64 {
    MAIN_THREAD.load(Ordering::Relaxed)
}

/// The name of a running thread of this process. Allocates.
pub fn thread_name(os_id: u64) -> Option<String> {
    let name = Threads::now()?.find(os_id)?.state()?.pth_name;
    let name = name.iter().map(|&byte| byte as u8);
    // No longer than the recorder keeps it when the thread exits.
    let name = name.take(size_of::<crate::os::ThreadName>() - 1);
    let name: Vec<u8> = name.take_while(|&byte| byte != 0).collect();
    Some(String::from_utf8_lossy(&name).into_owned())
}

/// The threads of this process, in memory from the kernel: listing them takes no lock of `malloc`'s.
pub struct Threads(&'static [Thread]);

/// The right to control a thread. Once that has exited, every call fails.
#[repr(transparent)]
pub struct Thread(pub mach_port_t);

impl Threads {
    pub fn now() -> Option<Self> {
        let (mut ports, mut count) = (ptr::null_mut(), 0);
        // SAFETY: on success the kernel has mapped that many ports, at least the caller's. They
        // stay until `drop`, and are lent only for as long as `self`.
        unsafe {
            (task_threads(own_task(), &raw mut ports, &raw mut count) == KERN_SUCCESS)
                .then(|| Self(slice::from_raw_parts(ports.cast(), count as usize)))
        }
    }

    pub fn all(&self) -> &[Thread] {
        self.0
    }

    pub fn find(&self, os_id: u64) -> Option<&Thread> {
        let has_id = |thread: &&Thread| {
            thread
                .identity()
                .is_some_and(|identity| identity.thread_id == os_id)
        };
        self.0.iter().find(has_id)
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        // SAFETY: `task_threads` gave us one reference to each port, and the memory of the list.
        unsafe {
            for thread in self.0 {
                mach_port_deallocate(own_task(), thread.0);
            }
            let bytes = size_of_val(self.0) as u64;
            mach_vm_deallocate(own_task(), self.0.as_ptr() as u64, bytes);
        }
    }
}

impl Thread {
    pub fn identity(&self) -> Option<libc::thread_identifier_info> {
        // SAFETY: that is the structure of this flavor, and it is plain integers.
        unsafe { self.info(libc::THREAD_IDENTIFIER_INFO) }
    }

    pub fn state(&self) -> Option<libc::thread_extended_info> {
        // SAFETY: that is the structure of this flavor, and it is plain integers.
        unsafe { self.info(libc::THREAD_EXTENDED_INFO) }
    }

    /// # Safety
    /// Any bytes are a valid `T`.
    unsafe fn info<T>(&self, flavor: c_int) -> Option<T> {
        let mut count = (size_of::<T>() / size_of::<c_int>()) as u32;
        // SAFETY: zeros are a `T`, and the kernel writes at most `count` integers over them.
        unsafe {
            let mut info: T = mem::zeroed();
            let to = (&raw mut info).cast();
            let result = libc::thread_info(self.0, flavor as u32, to, &raw mut count);
            (result == KERN_SUCCESS).then_some(info)
        }
    }
}

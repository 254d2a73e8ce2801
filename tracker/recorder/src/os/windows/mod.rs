//! What only Windows offers or needs. The C library's `errno` is never touched here.

pub(super) mod exit;
#[cfg(all(target_env = "gnu", any(target_arch = "x86_64", target_arch = "x86")))]
pub(crate) mod lasting;
pub mod objects;
#[cfg(target_arch = "x86_64")]
pub mod stack;
pub(super) mod threads;
#[cfg(target_arch = "x86_64")]
pub mod unwind_info;

#[cfg(not(all(target_env = "gnu", any(target_arch = "x86_64", target_arch = "x86"))))]
pub(crate) use std::thread_local as lasting_thread_local;

#[cfg(all(target_env = "gnu", any(target_arch = "x86_64", target_arch = "x86")))]
pub(crate) use lasting::lasting_thread_local;

unsafe extern "C" {
    /// The linker's description of this module's thread-locals. It starts with the address of their
    /// first values, and is dropped unless something refers to it.
    #[link_name = "_tls_used"]
    safe static TLS_DIRECTORY: usize;
}

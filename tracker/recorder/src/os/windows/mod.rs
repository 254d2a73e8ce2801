//! What only Windows offers or needs. The C library's `errno` is never touched here.

pub(super) mod exit;
#[cfg(all(target_env = "gnu", any(target_arch = "x86_64", target_arch = "x86")))]
pub(crate) mod lasting;
pub(super) mod threads;

#[link(name = "kernel32")]
unsafe extern "system" {
    safe fn GetLastError() -> u32;
    safe fn SetLastError(code: u32);
}

unsafe extern "C" {
    /// The linker's description of this module's thread-locals. It starts with the address of their
    /// first values, and is dropped unless something refers to it.
    #[link_name = "_tls_used"]
    safe static TLS_DIRECTORY: usize;
}

/// Puts the thread's last error back when dropped, so that the program never sees our system calls.
pub struct KeepErrno(u32);

impl KeepErrno {
    #[allow(clippy::new_without_default)] // It reads the error, so it has no default value.
    pub fn new() -> Self {
        Self(GetLastError())
    }
}

impl Drop for KeepErrno {
    fn drop(&mut self) {
        SetLastError(self.0);
    }
}

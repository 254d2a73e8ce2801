//! Hiding our system calls from the program.

/// Puts `errno`, or the last error on Windows, back when dropped.
pub struct KeepErrno(errno::Errno);

impl KeepErrno {
    #[allow(clippy::new_without_default)] // It reads `errno`, so it has no default value.
    pub fn new() -> Self {
        Self(errno::errno())
    }
}

impl Drop for KeepErrno {
    fn drop(&mut self) {
        errno::set_errno(self.0);
    }
}

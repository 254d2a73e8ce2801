//! musl's record of a thread.

// https://git.musl-libc.org/cgit/musl/tree/src/internal/pthread_impl.h

/// How far a thread's result lies after the address of its mapping.
pub const RESULT_AFTER_MAPPING: u64 = 40;

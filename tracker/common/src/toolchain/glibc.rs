//! glibc's `malloc` and its record of a thread. What differs between versions is measured instead:
//! the length of an arena, whether it has fast bins, and how many blocks a thread caches.

// https://sourceware.org/git/?p=glibc.git;a=blob;f=malloc/malloc.c

/// A chunk starts with two words: the size of the chunk before it, if that is free, and its own
/// size, whose lowest bit says that the chunk before it is in use.
pub const CHUNK_HEADER_BYTES: u64 = 16;
pub const FIRST_VERSION_WITH_MANGLED_LINKS: (u32, u32) = (2, 32);
/// From this version on, the second word of a chunk in a thread's cache is a random key.
pub const FIRST_VERSION_WITH_KEYS: (u32, u32) = (2, 34);
/// Before that, a thread's cache is a chunk with a count for each list, of one byte or two, and then
/// the lists' heads.
pub const CACHE_LISTS: u64 = 64;
pub const OLD_CACHE_COUNT_BYTES: [u64; 2] = [CACHE_LISTS, 2 * CACHE_LISTS];
/// The largest request that a thread's cache serves.
pub const MAX_CACHED_BYTES: usize = 1032;
/// For each size of chunk that a thread's cache takes, the largest request that it serves.
pub fn cached_sizes() -> impl Iterator<Item = usize> {
    (24..=MAX_CACHED_BYTES).step_by(16)
}
/// In an arena that has fast bins, their heads come just before the pointer to the top chunk.
pub const FAST_BINS: usize = 10;
pub fn fast_bins_offset(version: (u32, u32)) -> u64 {
    if version < (2, 27) { 8 } else { 16 }
}
pub const MAX_ARENA_BYTES: u64 = 4096;
/// The first arena, which is a static of the program where glibc is linked statically.
pub const MAIN_ARENA: &str = "main_arena";

pub const WORD: u64 = size_of::<usize>() as u64;

/// What `malloc` usually takes for a block of this size.
#[inline(always)]
pub const fn usual_chunk(size: u64) -> u64 {
    let chunk = (size + WORD + 15) & !15;
    if chunk < 4 * WORD { 4 * WORD } else { chunk }
}

// https://sourceware.org/git/?p=glibc.git;a=blob;f=malloc/arena.c

/// The size and alignment of each heap but the first.
pub const HEAP_BYTES: u64 = 64 << 20;
pub const MIN_HEAP_BYTES: u64 = 32 << 10;
/// A heap starts with its arena, the heap before it, its size and how much of it is accessible.
/// The arena follows that header, in its first heap.
pub const HEAP_HEADER_BYTES: [u64; 2] = [32, 48];

// https://sourceware.org/git/?p=glibc.git;a=blob;f=sysdeps/unix/sysv/linux/x86_64/syscall_cancel.S

/// `mov [rsp + 8], r11; syscall; ret`, from version 2.41 on.
#[cfg(target_arch = "x86_64")]
pub const END_OF_CANCELLABLE_CALL: [u8; 8] = [0x4c, 0x89, 0x5c, 0x24, 0x08, 0x0f, 0x05, 0xc3];
/// `mov rsi, [rsp + ...]`, with which its caller passes on the number of the call.
#[cfg(target_arch = "x86_64")]
pub const LOAD_OF_NUMBER: [u8; 4] = [0x48, 0x8b, 0x74, 0x24];
/// More than the size of glibc's code, so a farther address is not in it.
#[cfg(target_arch = "x86_64")]
pub const MAX_CODE_BYTES: u64 = 4 << 20;

// https://sourceware.org/git/?p=glibc.git;a=blob;f=nptl/descr.h

/// Covers the part of the record of a thread that can point to the program's data.
pub const CONTROL_BLOCK_BYTES: u64 = 2304;
/// The keys whose values are not in that record, but in chunks that it points to.
pub const ALLOCATED_KEYS: std::ops::Range<u32> = 32..1024;
/// The two links of a list. A thread's come just before its id. Threads that are not joined are in the
/// main thread's list if they brought their own stack, and else in one whose head is just before its, in
/// `sysdeps/generic/ldsodefs.h`.
pub const LIST_BYTES: u64 = 16;
/// How far a thread's result lies before the address of its start function.
pub const RESULT_BEFORE_FUNCTION: u64 = 16;

// https://sourceware.org/git/?p=glibc.git;a=blob;f=nptl/allocatestack.c

/// How much of a cached stack keeps its old contents for the next thread, on x86_64. On aarch64
/// it is 128 KiB, but few threads reach that deep.
pub const REUSED_STACK_BYTES: usize = 20 << 10;

/// How the file name of the C library starts, and those of the others that come with it.
pub const C_LIBRARY: [&str; 2] = ["libc.", "libc-2."];
pub const OTHER_LIBRARIES: [&str; 7] = [
    "libpthread",
    "libdl.",
    "libgcc_s.",
    "ld-linux",
    "ld-musl",
    "ld-2.",
    "linux-vdso.",
];

//! System calls made directly: they take no lock, cannot cancel the thread and leave `errno` alone.

use std::ffi::{CStr, c_int};
use std::mem::{self, MaybeUninit};
use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

pub(super) use super::arch::syscall;

pub fn process_id() -> u32 {
    // SAFETY: the call takes no argument and touches no memory.
    unsafe { syscall(libc::SYS_getpid, 0, 0, 0, 0) as u32 }
}

#[inline(always)]
pub fn thread_id() -> u32 {
    // SAFETY: the call takes no argument and touches no memory.
    unsafe { syscall(libc::SYS_gettid, 0, 0, 0, 0) as u32 }
}

/// Sleeps while `word` is `value`, and returns whether the whole time passed. Works across
/// processes.
pub(crate) fn wait(word: &AtomicU32, value: u32, timeout: Duration) -> bool {
    let time = [timeout.as_secs(), timeout.subsec_nanos().into()];
    let (word, time) = (word.as_ptr() as usize, &raw const time as usize);
    let operation = libc::FUTEX_WAIT as usize;
    // SAFETY: both addresses are readable, and a `timespec` is two words.
    let result = unsafe { syscall(libc::SYS_futex, word, operation, value as usize, time) };
    result == -libc::ETIMEDOUT as isize
}

/// The word need not exist any more.
pub(crate) fn wake_all(word: *const AtomicU32) {
    let (word, operation) = (word as usize, libc::FUTEX_WAKE as usize);
    // SAFETY: a wake uses the address only as a key, and neither reads nor writes it.
    unsafe { syscall(libc::SYS_futex, word, operation, i32::MAX as usize, 0) };
}

/// The clock of a thread's processor time, as `pthread_getcpuclockid` makes it.
fn processor_clock(thread: u32) -> usize {
    (!(thread as i32) << 3 | 6) as usize
}

/// Seconds and nanoseconds; zeros if the thread is gone.
#[inline(always)]
pub(super) fn processor_time(thread: u32) -> [u64; 2] {
    let (clock, mut time) = (processor_clock(thread), [0; 2]);
    // SAFETY: the call writes one `timespec`, which is two words, as `time` is.
    unsafe { syscall(libc::SYS_clock_gettime, clock, &raw mut time as usize, 0, 0) };
    time
}

/// Without a system call, on whose return the thread could be preempted.
#[inline(always)]
pub(super) fn monotonic_nanos() -> i64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: the call writes one `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut time) };
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

/// How often the calling thread has gone to sleep.
#[inline(always)]
pub(super) fn own_sleep_count() -> u64 {
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    let who = libc::RUSAGE_THREAD as usize;
    // SAFETY: zeros are a valid `rusage`, and the kernel's is no longer than the C library's.
    unsafe {
        syscall(libc::SYS_getrusage, who, &raw mut usage as usize, 0, 0);
        usage.assume_init_ref().ru_nvcsw as u64
    }
}

/// Sends a thread a signal at the first tick of the clock that finds it running.
pub(super) struct ProcessorTimer(c_int);

impl ProcessorTimer {
    pub fn start(thread: u32, signal: c_int) -> Option<Self> {
        // SAFETY: zeros are a valid `sigevent`, the kernel's id of a timer is an `int`, and an
        // `itimerspec` is four words.
        unsafe {
            let (mut event, mut id): (libc::sigevent, c_int) = (mem::zeroed(), 0);
            event.sigev_signo = signal;
            event.sigev_notify = libc::SIGEV_THREAD_ID;
            event.sigev_notify_thread_id = thread as c_int;
            let (event, id_at) = (&raw const event as usize, &raw mut id as usize);
            let clock = processor_clock(thread);
            let timer =
                (syscall(libc::SYS_timer_create, clock, event, id_at, 0) == 0).then(|| Self(id))?;
            let once_after_a_nanosecond = [0u64, 0, 0, 1];
            let setting = &raw const once_after_a_nanosecond as usize;
            (syscall(libc::SYS_timer_settime, id as usize, 0, setting, 0) == 0).then_some(timer)
        }
    }
}

impl Drop for ProcessorTimer {
    fn drop(&mut self) {
        // SAFETY: `start` created this timer, and nothing else deletes it.
        unsafe { syscall(libc::SYS_timer_delete, self.0 as usize, 0, 0, 0) };
    }
}

/// Whether the calling thread has no seccomp filter.
pub(super) fn is_unfiltered() -> bool {
    // SAFETY: this option takes no pointer and changes nothing.
    unsafe { syscall(libc::SYS_prctl, libc::PR_GET_SECCOMP as usize, 0, 0, 0) == 0 }
}

/// Runs `work` on one processor. `None` under a seccomp filter, since systemd's filters kill a
/// process that sets its affinity.
pub(super) fn on_processor<R>(processor: usize, work: impl FnOnce() -> R) -> Option<R> {
    let (mut before, mut only) = ([0u64; 16], [0u64; 16]);
    *only.get_mut(processor / 64)? = 1 << (processor % 64);
    // SAFETY: both calls touch only the set, whose length they are given.
    let affinity = |call, set: &mut [u64; 16]| unsafe {
        syscall(call, 0, size_of_val(set), set.as_mut_ptr() as usize, 0) >= 0
    };
    let is_moved = is_unfiltered()
        && affinity(libc::SYS_sched_getaffinity, &mut before)
        && affinity(libc::SYS_sched_setaffinity, &mut only);
    is_moved.then(|| {
        let result = work();
        affinity(libc::SYS_sched_setaffinity, &mut before);
        result
    })
}

/// The first two words of an option's value, or zeros for no socket. May change `errno`.
pub(crate) fn socket_option(socket: c_int, option: c_int) -> [u64; 2] {
    let mut value = [0; 2];
    let (at, mut len) = (value.as_mut_ptr().cast(), size_of_val(&value) as u32);
    // SAFETY: the call writes no more than `len` bytes, which is the size of `value`.
    unsafe { libc::getsockopt(socket, libc::SOL_SOCKET, option, at, &mut len) };
    value
}

/// `None` if the descriptor is no socket, or has no such timeout. May change `errno`.
pub(crate) fn socket_timeout(socket: c_int, option: c_int) -> Option<Duration> {
    let [seconds, micros] = socket_option(socket, option);
    let time = Duration::from_secs(seconds) + Duration::from_micros(micros);
    (!time.is_zero()).then_some(time)
}

/// A file that is open for reading.
pub struct File(usize);

impl File {
    pub fn open(path: &CStr) -> Option<Self> {
        let (folder, path) = (libc::AT_FDCWD as usize, path.as_ptr() as usize);
        let flags = (libc::O_RDONLY | libc::O_CLOEXEC) as usize;
        // SAFETY: the path ends in a zero, and outlives the call.
        let result = unsafe { syscall(libc::SYS_openat, folder, path, flags, 0) };
        usize::try_from(result).ok().map(Self)
    }

    /// Empty at the end of the file.
    pub fn read<'a>(&self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        self.fill(libc::SYS_read, buffer)
    }

    /// The next `linux_dirent64` records of a folder.
    pub(super) fn read_entries<'a>(&self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        self.fill(libc::SYS_getdents64, buffer)
    }

    fn fill<'a>(&self, call: i64, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        let start = buffer.as_mut_ptr() as usize;
        // SAFETY: `read` and `getdents64` write at most `buffer.len()` bytes at `start`.
        let result = unsafe { syscall(call, self.0, start, buffer.len(), 0) };
        buffer.get(..usize::try_from(result).ok()?)
    }

    pub(super) fn link_count(&self) -> usize {
        // SAFETY: a `stat` is plain integers, laid out as the kernel's on these processors.
        unsafe {
            let mut status: libc::stat = mem::zeroed();
            syscall(libc::SYS_fstat, self.0, &raw mut status as usize, 0, 0);
            status.st_nlink as usize
        }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: `open` returned this descriptor, and nothing else closes it.
        unsafe { syscall(libc::SYS_close, self.0, 0, 0, 0) };
    }
}

/// An address near the top of the first thread's stack, above all of its frames.
pub(crate) fn first_stack_top() -> u64 {
    // SAFETY: the call only reads the auxiliary vector, which lasts as long as the process.
    unsafe { libc::getauxval(libc::AT_RANDOM) & !7 }
}

/// The parts of a mapping that are in memory. Allocates.
pub(crate) fn resident_parts(mapping: Range<u64>, page: u64) -> Vec<Range<u64>> {
    let (mut parts, mut flags): (Vec<Range<u64>>, _) = (Vec::new(), [0u8; 1024]);
    let step = flags.len() * page as usize;
    for start in (mapping.start & !(page - 1)..mapping.end).step_by(step) {
        let len = step.min((mapping.end - start) as usize);
        flags.fill(0);
        let flags_at = flags.as_mut_ptr() as usize;
        // SAFETY: the call writes one byte for each page, and `flags` has at least as many.
        unsafe { syscall(libc::SYS_mincore, start as usize, len, flags_at, 0) };
        let pages = (start..).step_by(page as usize).zip(flags);
        for (at, _) in pages.filter(|(_, flags)| flags & 1 != 0) {
            match parts.last_mut() {
                Some(last) if last.end == at => last.end += page,
                _ => parts.push(at..at + page),
            }
        }
    }
    parts
}

/// The end of the C library's first heap.
pub(crate) fn program_break() -> u64 {
    // SAFETY: with an address of 0 the call returns the break and does not move it.
    unsafe { syscall(libc::SYS_brk, 0, 0, 0, 0) as u64 }
}

/// The calling thread's alternate signal stack; empty if it has none.
pub(crate) fn signal_stack() -> Range<u64> {
    let mut stack = [0u64; 3];
    // SAFETY: only fills a `stack_t`, which is an address, flags and a size.
    unsafe { syscall(libc::SYS_sigaltstack, 0, &raw mut stack as usize, 0, 0) };
    stack[0]..stack[0] + stack[2]
}

/// The version of glibc, and the address of one of its functions.
#[cfg(not(target_env = "musl"))]
pub(crate) fn glibc_version() -> Option<((u32, u32), u64)> {
    #[cfg(target_env = "gnu")]
    {
        // SAFETY: it returns a constant C string.
        let text = unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) };
        let mut numbers = text.to_str().ok()?.split('.').map(|part| part.parse().ok());
        let function = libc::gnu_get_libc_version as *const () as u64;
        Some(((numbers.next()??, numbers.next()??), function))
    }
    #[cfg(not(target_env = "gnu"))]
    None
}

/// The C library's name and version, for a message. Allocates.
pub(crate) fn c_library() -> String {
    #[cfg(not(target_env = "musl"))]
    if let Some(((major, minor), _)) = glibc_version() {
        return format!("glibc {major}.{minor}");
    }
    "musl".to_owned()
}

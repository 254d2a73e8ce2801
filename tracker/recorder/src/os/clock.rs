//! Reads the coarse clock without a call, which would add a tenth to the cost of the hook.
//!
//! The kernel keeps that clock's value in the `[vvar]` page of every process. Its offset is not
//! part of the ABI, so it is searched for, and only used to validate a cache: a real reading is
//! reused while the page holds the same time. If it is not found, or moves, nothing is reused.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU64};

use super::linux::stack::is_readable;
use super::{KeepErrno, coarse_time, tick_of};

/// Seconds and nanoseconds.
type Time = [u64; 2];

const PAGE_BYTES: usize = 4096;

/// Equals no real time, so a `Clock` that points here is never current.
static NEVER: [AtomicU64; 2] = [const { AtomicU64::new(u64::MAX) }; 2];
static VVAR_TIME: AtomicPtr<Time> = AtomicPtr::new(&raw const NEVER as *mut Time);

/// One thread's last reading.
pub(crate) struct Clock {
    vvar_time: *const Time,
    time: Time,
    tick: u32,
}

impl Clock {
    pub const NEW: Self = Self {
        vvar_time: &raw const NEVER as *const Time,
        time: [0; 2],
        tick: 0,
    };

    /// Finds the kernel's value, for the whole process.
    pub fn prepare() {
        let _errno = KeepErrno::new();
        // Valgrind takes the vDSO away, and would report the probe of the page as an error.
        // SAFETY: takes a plain integer.
        if unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) } == 0 {
            return;
        }
        let Some(page) = vvar_page().filter(|&page| is_readable(page)) else {
            return;
        };
        // The clock may step during a search.
        for _ in 0..3 {
            let now = coarse_time();
            // A simulated clock can start there, and the page has zeros that never change.
            if now[0] == 0 || now[1] == 0 {
                return;
            }
            let mut places = (page..=page + PAGE_BYTES - size_of::<Time>()).step_by(8);
            // SAFETY: it lies in the page, which stays as long as `clock_gettime` works.
            if let Some(place) = places.find(|&place| unsafe { equals_time(place as _, &now) }) {
                return VVAR_TIME.store(place as *mut Time, Relaxed);
            }
        }
    }

    /// Whether `last_tick` is what `coarse_tick` would give now.
    #[inline(always)]
    pub fn is_current(&self) -> bool {
        // SAFETY: it points to `NEVER` or into the `[vvar]` page, and both stay mapped.
        unsafe { equals_time(self.vvar_time, &self.time) }
    }

    #[inline(always)]
    pub fn last_tick(&self) -> u32 {
        self.tick
    }

    /// As `coarse_tick`.
    #[inline(always)]
    pub fn tick(&mut self) -> u32 {
        if !self.is_current() {
            self.read();
        }
        self.tick
    }

    fn read(&mut self) {
        self.time = coarse_time();
        self.tick = tick_of(self.time);
        self.vvar_time = VVAR_TIME.load(Relaxed);
    }
}

/// # Safety
/// `place` is readable.
#[inline(always)]
unsafe fn equals_time(place: *const Time, time: &Time) -> bool {
    let difference: u64;
    // SAFETY: `place` is readable. It is read in assembly, as a Rust load may not race with the
    // kernel's stores.
    unsafe {
        std::arch::asm!(
            "xor {seconds}, [{place}]",
            "xor {nanos}, [{place} + 8]",
            "or {seconds}, {nanos}",
            place = in(reg) place,
            seconds = inout(reg) time[0] => difference,
            nanos = inout(reg) time[1] => _,
            options(nostack, readonly),
        );
    }
    difference == 0
}

/// The first page of the mapping `[vvar]`. Only that one is there in every time namespace.
fn vvar_page() -> Option<usize> {
    let (path, flags) = (c"/proc/self/maps", libc::O_RDONLY | libc::O_CLOEXEC);
    // SAFETY: the path ends in a zero. Unlike `open` and `read`, these are no cancellation points.
    let file = unsafe { libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags) };
    if file < 0 {
        return None;
    }
    let (mut search, mut buffer, mut page) = (VvarSearch::NEW, [0u8; 512], None);
    while page.is_none() {
        // SAFETY: the length is the buffer's.
        let count =
            unsafe { libc::syscall(libc::SYS_read, file, buffer.as_mut_ptr(), buffer.len()) };
        match buffer.get(..count as usize) {
            None | Some([]) => break,
            Some(bytes) => page = bytes.iter().find_map(|&byte| search.step(byte)),
        }
    }
    // SAFETY: the descriptor was opened above, and nothing else has it.
    unsafe { libc::syscall(libc::SYS_close, file) };
    page
}

/// Reads the list of mappings a byte at a time, since its lines can be of any length.
struct VvarSearch {
    start: usize,
    is_in_start: bool,
    names_file: bool,
    last_bytes: u64,
}

impl VvarSearch {
    const NEW: Self = Self {
        start: 0,
        is_in_start: true,
        names_file: false,
        last_bytes: 0,
    };

    /// The start of `[vvar]`, if `byte` ends its line.
    fn step(&mut self, byte: u8) -> Option<usize> {
        self.last_bytes = self.last_bytes << 8 | byte as u64;
        match byte {
            b'\n' => {
                let line = std::mem::replace(self, Self::NEW);
                let is_found = line.last_bytes == u64::from_be_bytes(*b" [vvar]\n");
                return (is_found && !line.names_file).then_some(line.start);
            }
            b'-' => self.is_in_start = false,
            b'/' => self.names_file = true,
            _ if self.is_in_start => {
                self.start = self.start << 4 | char::from(byte).to_digit(16)? as usize;
            }
            _ => {}
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::os::coarse_tick;

    fn found_in(maps: &str) -> Option<usize> {
        let mut search = VvarSearch::NEW;
        maps.bytes().find_map(|byte| search.step(byte))
    }

    #[test]
    fn only_the_kernels_own_mapping_is_taken() {
        let others = "1000-2000 r--p 00000000 08:01 12 /data/a [vvar]\n\
            3000-4000 rw-p 00000000 00:00 0 \n\
            5000-6000 rw-p 00000000 00:00 0    [anon:vvar]\n\
            7000-8000 r--p 00000000 00:00 0    [vvar_vclock]\n";
        assert_eq!(found_in(others), None);
        let all = format!("{others}7f87e1c6c000-7f87e1c70000 r--p 00000000 00:00 0    [vvar]\n");
        assert_eq!(found_in(&all), Some(0x7f87_e1c6_c000));
    }

    #[test]
    fn a_reused_reading_is_always_the_real_clocks() {
        Clock::prepare();
        let mut clock = Clock::NEW;
        // After a whole second, the nanoseconds alone can be the same.
        for millis in [0, 1, 3, 10, 25, 1000] {
            std::thread::sleep(Duration::from_millis(millis));
            for _ in 0..1000 {
                let (before, tick, after) = (coarse_tick(), clock.tick(), coarse_tick());
                assert!(tick.wrapping_sub(before) <= after.wrapping_sub(before));
            }
        }
    }

    #[test]
    fn a_reading_is_reused_only_while_the_page_agrees_with_it() {
        let mut clock = Clock::NEW;
        assert!(!clock.is_current());
        clock.tick();
        let [seconds, nanos] = clock.time;
        for (page, is_current) in [
            ([seconds, nanos], true),
            ([seconds + 1, nanos], false),
            ([seconds, nanos + 1], false),
            // What a time namespace puts there.
            ([0, 0], false),
        ] {
            clock.vvar_time = &raw const page;
            assert_eq!(clock.is_current(), is_current);
        }
    }
}

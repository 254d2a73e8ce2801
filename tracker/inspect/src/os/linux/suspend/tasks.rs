//! What `/proc` says about this process's threads. Nothing here allocates unless it says so.

use std::ffi::CStr;
use std::io::Write;
use std::time::Duration;

use heaplens_common::toolchain::kernel;

use super::sys::{self, File};
use crate::os::linux::procfs;

/// Visits the id of each thread, oldest first. Returns whether that was all of them: the kernel
/// can skip one when another exits meanwhile.
pub fn for_each(mut visit: impl FnMut(u32)) -> Option<bool> {
    let folder = File::open(c"/proc/self/task")?;
    // When a thread exits, the listing can have it and skip another. The total then matches the
    // count afterwards, so only the count from before shows the gap.
    let links_before = folder.link_count();
    let (mut buffer, mut count) = ([0; 2048], 0);
    loop {
        let entries = folder.read_entries(&mut buffer)?;
        if entries.is_empty() {
            // A folder has a link for each folder in it, and two more.
            return Some(links_before.max(folder.link_count()) <= count + 2);
        }
        for id in procfs::listing::numbered_entries(entries) {
            visit(id);
            count += 1;
        }
    }
}

fn open(thread: u32, file: &str) -> Option<File> {
    let mut path = [0; 48];
    write!(&mut path[..], "/proc/self/task/{thread}/{file}").ok()?;
    File::open(CStr::from_bytes_until_nul(&path).ok()?)
}

fn read<'a>(thread: u32, file: &str, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    open(thread, file)?.read(buffer)
}

pub(super) struct Status {
    pub has_exited: bool,
    /// It waits for an event, and not for a processor or a disk.
    pub is_asleep: bool,
    /// Bit n - 1 stands for signal n.
    pub blocked_signals: u64,
    /// The kernel runs it for io_uring.
    pub is_kernel_worker: bool,
}

/// `None` if the thread is gone, or if no file can be opened.
pub(super) fn status(thread: u32) -> Option<Status> {
    const FLAGS: usize = 9;
    const IO_WORKER: u64 = 0x10;
    let mut buffer = [0; 4096];
    let file = open(thread, "status")?;
    let text = file.read(&mut buffer)?;
    // The first line is the thread's name, which need not be text.
    let text = str::from_utf8(&text[text.iter().position(|&byte| byte == b'\n')?..]).ok()?;
    let state = field(text, "\nState:")?;
    let (has_exited, is_asleep) = (matches!(state, "Z" | "X"), state == "S");
    let mask = |text: &str| u64::from_str_radix(field(text, "\nSigBlk:")?, 16).ok();
    let mut blocked_signals = mask(text);
    // A long list of groups can push the line beyond the first read.
    while blocked_signals.is_none() {
        const KEPT: usize = 32;
        buffer.copy_within(4096 - KEPT.., 0);
        let more = file.read(&mut buffer[KEPT..])?;
        let len = Some(more.len()).filter(|&len| len != 0)?;
        blocked_signals = mask(str::from_utf8(&buffer[..KEPT + len]).ok()?);
    }
    let blocked_signals = blocked_signals?;
    let mut flags = || stat_field(thread, FLAGS, &mut buffer);
    Some(Status {
        has_exited,
        is_asleep,
        blocked_signals,
        is_kernel_worker: blocked_signals != 0
            && flags().is_some_and(|flags| flags & IO_WORKER != 0),
    })
}

/// The first word after `name`, if its line is whole.
fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let (line, _) = text.split_once(name)?.1.split_once('\n')?;
    line.split_ascii_whitespace().next()
}

/// A number of the file `stat`, counted as proc(5) does.
fn stat_field(thread: u32, number: usize, buffer: &mut [u8]) -> Option<u64> {
    let text = read(thread, "stat", buffer)?;
    let after_name = str::from_utf8(text.rsplit(|&byte| byte == b')').next()?).ok()?;
    let mut fields = after_name.split_ascii_whitespace();
    fields.nth(number - 3)?.parse().ok()
}

/// A system call that a thread is in.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Call {
    pub number: i64,
    pub arguments: [u64; 6],
    pub stack_pointer: u64,
    pub(super) return_address: u64,
}

impl Call {
    /// The kernel has restarted some other call, as after `SIGCONT`, and no longer says which.
    pub(super) fn is_continuation(&self) -> bool {
        self.number == libc::SYS_restart_syscall
    }

    pub(super) fn starts_program(&self) -> bool {
        [libc::SYS_execve, libc::SYS_execveat].contains(&self.number)
    }

    pub(super) fn awaits_signals(&self) -> bool {
        self.number == libc::SYS_rt_sigtimedwait
    }
}

/// A timeout that a call was given in milliseconds. A negative one means none.
pub(crate) fn millis(argument: u64) -> Option<Duration> {
    Some(Duration::from_millis((argument as i32).try_into().ok()?))
}

/// What a thread's `syscall` file says.
pub(super) enum CallStatus {
    InCall(Call),
    /// Running, or waiting for a processor or a page.
    Running,
    /// The kernel does not say, as after `setuid`.
    Unknown,
}

pub(super) fn call_status(thread: u32) -> CallStatus {
    let mut buffer = [0; 256];
    let Some(Ok(text)) = read(thread, "syscall", &mut buffer).map(str::from_utf8) else {
        return CallStatus::Unknown;
    };
    let mut fields = text.split_ascii_whitespace();
    let number = fields.next().and_then(|field| field.parse().ok());
    let mut word = || u64::from_str_radix(fields.next()?.strip_prefix("0x")?, 16).ok();
    let mut call = || {
        Some(Call {
            number: number?,
            arguments: [word()?, word()?, word()?, word()?, word()?, word()?],
            stack_pointer: word()?,
            return_address: word()?,
        })
    };
    call().map_or(CallStatus::Running, CallStatus::InCall)
}

pub fn waiting(thread: u32) -> Option<Call> {
    match call_status(thread) {
        CallStatus::InCall(call) => Some(call),
        CallStatus::Running | CallStatus::Unknown => None,
    }
}

/// When and where a thread last had a processor.
#[derive(Clone, Copy)]
pub(super) struct LastRun {
    /// By the clock of that processor's scheduler.
    pub time: Duration,
    pub processor: usize,
    /// How often the thread had gone to sleep.
    pub sleep_count: u64,
}

pub(super) fn last_run(thread: u32) -> Option<LastRun> {
    const PROCESSOR: usize = 39;
    let mut buffer = [0; 4096];
    // Reading the clock makes the scheduler update its figures for a running thread.
    sys::processor_time(thread);
    let processor = stat_field(thread, PROCESSOR, &mut buffer)? as usize;
    let text = read(thread, "sched", &mut buffer)?;
    let text = str::from_utf8(&text[text.iter().position(|&byte| byte == b'\n')?..]).ok()?;
    let value = |name| field(text.split_once(name)?.1, ":");
    let (millis, nanos) = value("\nse.exec_start")?.split_once('.')?;
    let time = Duration::from_millis(millis.parse().ok()?);
    // Some kernels clear it when they move a thread.
    (!time.is_zero()).then_some(LastRun {
        time: time + Duration::from_nanos(nanos.parse().ok()?),
        processor,
        sleep_count: value("\nnr_voluntary_switches")?.parse().ok()?,
    })
}

/// Whether a thread that was asleep is in `sigwait`, which unblocks the signals that it waits for.
/// `None` while the kernel does not say, as when it has yet to take the thread off its run queue.
pub(super) fn awaits_signals(thread: u32) -> Option<bool> {
    if let Some(waiting) = waiting(thread) {
        return Some(waiting.awaits_signals());
    }
    // After `setuid`, only this file can be read.
    let mut buffer = [0; 128];
    match kernel_function(thread, &mut buffer) {
        Some("") => None,
        function => Some(function.is_some_and(|name| name.contains(kernel::SIGNALS))),
    }
}

/// The kernel function that a thread sleeps in. Empty while the thread is on a run queue.
pub(super) fn kernel_function(thread: u32, buffer: &mut [u8]) -> Option<&str> {
    let name = str::from_utf8(read(thread, "wchan", buffer)?).ok()?;
    Some(if name == "0" { "" } else { name })
}

/// The signals that a thread in `sigwait` would receive as its result. May allocate.
pub(super) fn awaited_signals(thread: u32) -> u64 {
    let set = waiting(thread).and_then(|call| procfs::bytes_at(call.arguments[0]));
    set.map_or(u64::MAX, u64::from_ne_bytes)
}

/// False if the kernel does not say.
pub(super) fn is_childless(thread: u32) -> bool {
    read(thread, "children", &mut [0]).is_some_and(<[u8]>::is_empty)
}

/// Under qemu, `/proc` describes the emulator, whose stack is not ours.
pub(crate) fn is_emulated() -> bool {
    let id = sys::thread_id();
    waiting(id).is_some_and(|call| call.stack_pointer.abs_diff(&raw const id as u64) > 64 << 10)
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;
    use std::thread;

    use super::*;

    /// Without the earlier count, a thread goes unnoticed in about one round in ten.
    #[test]
    fn a_thread_that_exits_hides_no_other_from_a_whole_listing() {
        // Threads that other tests start meanwhile can make up for the missing one.
        let is_lasting = |rounds| (0..3).all(|_| (0..rounds).any(|_| overlooks_a_thread()));
        assert!(!is_lasting(if is_emulated() { 20 } else { 300 }));
    }

    fn overlooks_a_thread() -> bool {
        let ((leave, told_to_leave), (end, told_to_end)) = (channel::<()>(), channel::<()>());
        let (tell, told) = channel();
        let older = thread::spawn(move || told_to_leave.recv());
        let younger = thread::spawn(move || (tell.send(sys::thread_id()), told_to_end.recv()));
        let id = told.recv().unwrap();
        drop(leave);
        let is_overlooked = (0..6).any(|_| {
            let mut is_listed = false;
            for_each(|listed| is_listed |= listed == id) == Some(true) && !is_listed
        });
        drop(end);
        let _ = (older.join(), younger.join());
        is_overlooked
    }
}

//! Stopping and resuming threads, and what each is doing. A thread does not notice a suspension.

mod context;

use std::ops::Range;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::ptr;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use heaplens_analysis::model::address_map::RegionKind;
use windows_sys::Wdk::System::Threading::{NtQueryInformationThread, ThreadBasicInformation};
use windows_sys::Win32::Foundation::{HANDLE, NTSTATUS, STATUS_NO_MORE_ENTRIES, WAIT_OBJECT_0};
use windows_sys::Win32::System::Threading::*;

use self::context::{Context, ContextReader};
use super::heap::Heap;
use super::objects::system_function;
use crate::os::interface::{Activity, ReadWords, Region, STACK_POINTER, Thread};
use crate::os::thread_id;

windows_link::link!("ntdll.dll" "system" fn NtGetNextThread(process: HANDLE, previous: HANDLE, access: u32, attributes: u32, flags: u32, next: *mut HANDLE) -> NTSTATUS);

/// How far below the stack pointer a function may keep values.
pub(crate) const RED_ZONE: u64 = 0;

/// In a thread's environment block: the values of the first keys, and the address of the others'.
const FIRST_KEYS: Range<u64> = 0x1480..0x1680;
const LATER_KEYS: u64 = 0x1780;
const LATER_KEY_COUNT: usize = 1024;

const ACCESS: u32 =
    THREAD_SUSPEND_RESUME | THREAD_GET_CONTEXT | THREAD_QUERY_INFORMATION | THREAD_SYNCHRONIZE;

/// Held from a suspension to its end. Two threads that suspended each other would both stay so.
static SUSPENDING: Mutex<()> = Mutex::new(());

fn lock() -> MutexGuard<'static, ()> {
    SUSPENDING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A thread of this process.
struct Handle {
    handle: OwnedHandle,
    id: u64,
    environment: u64,
}

impl Handle {
    /// The first, or the one after `previous`. This takes nothing from the heap, unlike the tool help
    /// library. An error is `STATUS_NO_MORE_ENTRIES` after the last.
    fn after(previous: Option<HANDLE>) -> Result<Self, NTSTATUS> {
        let (previous, mut next) = (previous.unwrap_or(ptr::null_mut()), ptr::null_mut());
        // SAFETY: it writes only `next`, and on success that is a new handle which nothing else closes.
        unsafe {
            match NtGetNextThread(GetCurrentProcess(), previous, ACCESS, 0, 0, &raw mut next) {
                0.. => Ok(Self::of(OwnedHandle::from_raw_handle(next))),
                status => Err(status),
            }
        }
    }

    fn open(id: u64) -> Option<Self> {
        // SAFETY: the call takes only integers. What it returns is null, or a handle of our own.
        unsafe {
            let handle = OpenThread(ACCESS, 0, id.try_into().ok()?);
            let thread =
                (!handle.is_null()).then(|| Self::of(OwnedHandle::from_raw_handle(handle)));
            // The id of a thread that has exited may be another process's by now.
            thread.filter(|thread| thread.id == id)
        }
    }

    /// Its id is 0 unless it is known to be of this process.
    fn of(handle: OwnedHandle) -> Self {
        let mut words = [0u64; 6];
        let (thread, to, len) = (handle.as_raw_handle(), words.as_mut_ptr().cast(), 48);
        // SAFETY: the handle is open, and the call writes at most `len` bytes.
        unsafe {
            NtQueryInformationThread(thread, ThreadBasicInformation, to, len, ptr::null_mut())
        };
        let [_, environment, process, id, ..] = words;
        let is_ours = process == u64::from(std::process::id());
        Self {
            handle,
            id: if is_ours { id } else { 0 },
            environment,
        }
    }

    fn raw(&self) -> HANDLE {
        self.handle.as_raw_handle()
    }

    fn has_exited(&self) -> bool {
        // SAFETY: the handle is open.
        unsafe { WaitForSingleObject(self.raw(), 0) == WAIT_OBJECT_0 }
    }

    /// It runs on until it is asked for its context.
    fn suspend(&self) -> bool {
        // SAFETY: the handle is open. The caller holds `SUSPENDING`, and allocates nothing meanwhile.
        self.id != 0 && unsafe { SuspendThread(self.raw()) } != u32::MAX
    }

    fn resume(&self) {
        // SAFETY: the handle is open.
        unsafe { ResumeThread(self.raw()) };
    }
}

/// Returns whether that was all of them. `visit` gives back the handles that it does not keep open.
fn for_each(mut visit: impl FnMut(Handle) -> Option<Handle>) -> bool {
    let mut next = Handle::after(None);
    loop {
        match next {
            Ok(thread) => {
                let raw = thread.raw();
                let _open = visit(thread);
                next = Handle::after(Some(raw));
            }
            Err(status) => return status == STATUS_NO_MORE_ENTRIES,
        }
    }
}

fn control_block(environment: u64) -> Range<u64> {
    environment + FIRST_KEYS.start..environment + FIRST_KEYS.end
}

fn describe(thread: &Handle, context: &Context) -> Thread {
    Thread {
        id: thread.id,
        thread_pointer: thread.environment,
        control_block: control_block(thread.environment),
        registers: context.registers(),
    }
}

/// As it is in the function that this is inlined into.
#[inline(always)]
pub(crate) fn caller() -> Option<Thread> {
    let context = Context::of_caller();
    Some(describe(&Handle::open(thread_id())?, &context))
}

/// By key, the values that a thread has given `TlsSetValue`.
pub(crate) fn keys(thread: &Thread, read: ReadWords) -> Vec<u64> {
    let count = (FIRST_KEYS.end - FIRST_KEYS.start) as usize / 8;
    let mut values = read(thread.control_block.start, count);
    if let [later @ 1..=u64::MAX] = read(thread.thread_pointer + LATER_KEYS, 1)[..] {
        values.resize(count, 0);
        values.extend(read(later, LATER_KEY_COUNT));
    }
    values
}

/// The stacks and environment blocks of threads that have exited. Wine keeps the blocks in one region
/// with the others', and the last stack, which would pass for a fiber's. Also the stacks
/// that Wine has in place of a kernel's.
pub(crate) fn remains(live: &[Thread], regions: &[Region], read: ReadWords) -> Vec<Range<u64>> {
    const ENVIRONMENT_BYTES: u64 = 0x2000;
    /// Far more than the environment blocks that Wine allocates at once.
    const MAX_REGION_BYTES: u64 = 16 << 20;
    let is_live = |address| live.iter().any(|thread| thread.thread_pointer == address);
    let has_environments = |range: &&Range<u64>| {
        range.end - range.start <= MAX_REGION_BYTES
            && (live.iter()).any(|thread| range.contains(&thread.thread_pointer))
    };
    let ranges = regions.iter().map(|region| &region.range);
    let pages = ranges
        .filter(has_environments)
        .flat_map(|range| range.clone().step_by(4096));
    let mut remains = Vec::new();
    for page in pages {
        // It has the top and the bottom of its stack, and its own address.
        if let [_, top, bottom, _, _, _, own] = read(page, 7)[..]
            && own == page
            && bottom < top
        {
            let is_on_it =
                |it: &Thread| (bottom..top).contains(&it.registers.general[STACK_POINTER]);
            let (has_stack, is_wines) = (
                region_is_stack(regions, bottom..top),
                is_wines(page, top, read),
            );
            let parts = [
                (!is_live(page), page..page + ENVIRONMENT_BYTES),
                (
                    !is_live(page) && has_stack && !live.iter().any(is_on_it),
                    bottom..top,
                ),
                (is_wines && has_stack, top..top + (1 << 20)),
                (is_wines, page + 0x3800..page + 0x1_0000),
            ];
            remains.extend(
                parts
                    .into_iter()
                    .filter_map(|(is_dead, part)| is_dead.then_some(part)),
            );
        }
    }
    remains
}

/// Wine 8 makes a thread's system calls on 1 MiB of stack that starts at the `top` of the thread's own,
/// and notes that among its own data in the environment block. The stack for signals follows the block.
fn is_wines(environment: u64, top: u64, read: ReadWords) -> bool {
    const OWN_DATA: u64 = 0x2f0;
    read(environment + OWN_DATA, 24).contains(&top)
}

fn region_is_stack(regions: &[Region], range: Range<u64>) -> bool {
    (regions.iter()).any(|region| region.kind == RegionKind::Stack && region.range == range)
}

pub(crate) struct Stopper {
    /// Never grows beyond its capacity.
    threads: Vec<(Handle, Context)>,
    reader: ContextReader,
    suspending: Option<MutexGuard<'static, ()>>,
}

impl Stopper {
    /// Allocates.
    pub fn prepare() -> Self {
        let mut count = 0;
        for_each(|thread| {
            count += 1;
            Some(thread)
        });
        Self {
            threads: Vec::with_capacity(count + count / 4 + 16),
            reader: ContextReader::new(),
            suspending: None,
        }
    }

    /// How many threads are stopped, if that is all the others. Call it again to stop any new ones.
    /// Neither it nor the caller may allocate until `resume`.
    pub fn stop(&mut self) -> Option<usize> {
        self.suspending.get_or_insert_with(lock);
        let caller = thread_id();
        loop {
            let (known, mut is_any_missed) = (self.threads.len(), false);
            let is_whole = for_each(|thread| {
                let is_known = |(other, _): &(Handle, _)| other.id == thread.id;
                if thread.id == caller || self.threads.iter().any(is_known) {
                    return Some(thread);
                }
                if self.threads.len() < self.threads.capacity() && thread.suspend() {
                    if let Some(context) = self.reader.read(thread.raw()) {
                        self.threads.push((thread, context));
                        return None;
                    }
                    thread.resume();
                }
                is_any_missed |= !thread.has_exited();
                Some(thread)
            });
            if !is_whole || is_any_missed || self.threads.len() == known {
                return (is_whole && !is_any_missed).then_some(known);
            }
        }
    }

    pub fn resume(&mut self) {
        if let Some(_suspending) = self.suspending.take() {
            self.threads.iter().for_each(|(thread, _)| thread.resume());
        }
    }

    /// For each thread, the lowest address that matters on its stack, and its control block.
    pub fn places(&self) -> impl Iterator<Item = (u64, Range<u64>)> {
        let threads = self.threads.iter();
        threads
            .map(|(thread, context)| (context.stack_pointer(), control_block(thread.environment)))
    }

    /// As they were while stopped. Allocates.
    pub fn threads(&self, _: ReadWords) -> Vec<Thread> {
        let threads = self.threads.iter();
        threads
            .map(|(thread, context)| describe(thread, context))
            .collect()
    }
}

impl Drop for Stopper {
    fn drop(&mut self) {
        self.resume();
    }
}

/// How many there are, the caller too.
pub(crate) fn count() -> Option<u64> {
    let mut count = 0;
    let is_whole = for_each(|thread| {
        count += u64::from(!thread.has_exited());
        Some(thread)
    });
    is_whole.then_some(count)
}

/// The other threads, but for the idle workers of the system's pools, which every process has.
pub(crate) fn others() -> Vec<u64> {
    let mut ids = Vec::new();
    for_each(|thread| {
        let is_other = thread.id != thread_id() && !thread.has_exited();
        ids.extend((is_other && call_of(&thread) != Some(Some(POOLS_WAIT))).then_some(thread.id));
        Some(thread)
    });
    ids
}

/// `None` if it has exited.
pub(crate) fn activity(id: u64) -> Option<Activity> {
    if id == thread_id() {
        return Some(Activity::Running);
    }
    Some(match call_of(&Handle::open(id)?)? {
        Some(index) => WAITS[index].1,
        None => Activity::Running,
    })
}

/// The system calls that threads wait in. std's `sleep` waits for a timer object.
const WAITS: [(&std::ffi::CStr, Activity); 8] = [
    (c"NtWaitForWorkViaWorkerFactory", Activity::Idle),
    (c"NtWaitForAlertByThreadId", Activity::Idle),
    (c"NtWaitForKeyedEvent", Activity::Idle),
    (c"NtRemoveIoCompletion", Activity::Idle),
    (c"NtRemoveIoCompletionEx", Activity::Idle),
    (c"NtDelayExecution", Activity::InCall),
    (c"NtWaitForSingleObject", Activity::InCall),
    (c"NtWaitForMultipleObjects", Activity::InCall),
];
const POOLS_WAIT: usize = 0;

/// Which of `WAITS` another thread is in. `None` if it has exited.
fn call_of(thread: &Handle) -> Option<Option<usize>> {
    /// The function that makes a system call is no longer than this.
    const FUNCTION_BYTES: u64 = 32;
    static STARTS: LazyLock<[Option<usize>; WAITS.len()]> =
        LazyLock::new(|| WAITS.map(|(name, _)| system_function(c"ntdll.dll", name)));
    // `ExitProcess` waits for the heap. Otherwise it could end this thread, and then stay suspended.
    let suspending = (Heap::lock(), lock());
    thread.suspend().then_some(())?;
    let instruction = context::instruction_pointer(thread.raw());
    thread.resume();
    drop(suspending);
    let instruction = instruction?;
    let is_inside = |start: usize| instruction.wrapping_sub(start as u64) < FUNCTION_BYTES;
    Some(STARTS.iter().position(|start| start.is_some_and(is_inside)))
}

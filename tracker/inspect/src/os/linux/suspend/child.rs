//! A clone of this process that first sends lists to its parent, and then serves its memory.
//!
//! The two take turns on a shared mapping, which needs no descriptor and no permission to trace.
//! The child has one thread and inherits locks that are held for ever, so it never allocates.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{io, ptr, slice};

use super::process::{self, ChildProcess, Parent};
use super::signal::BlockedSignals;
use super::sys::{self, syscall};

/// The smallest unit that can be unreadable.
pub const PAGE_BYTES: usize = 4096;
/// The shared mapping is divided into slots. Each holds a piece of one list, and later a window
/// of memory.
pub(crate) const SLOT_BYTES: usize = 128 << 10;
pub(crate) const SLOTS: usize = 32;
const SHARED_BYTES: usize = PAGE_BYTES + SLOTS * SLOT_BYTES;

const POLL: Duration = Duration::from_millis(20);
/// A child that has not answered after this many polls is killed.
const MAX_POLLS: u32 = 500;
/// The parent first has to release all its threads.
const SECONDS_FOR_FIRST_ANSWER: u32 = 30;

/// The first word of a channel.
const SIGNATURE: u64 = u64::from_le_bytes(*b"heaplens");

const CHILD: u32 = 0;
const PARENT: u32 = 1;
const NO_MORE_LISTS: u32 = u32::MAX;

#[repr(C)]
struct Header {
    signature: AtomicU64,
    turn: AtomicU32,
    slot: AtomicU32,
    /// The length of a piece, the address of a window, or a bit for each readable page of it.
    value: AtomicU64,
    /// A bit for each page of a window that must not be touched.
    forbidden: AtomicU64,
    /// A bit for each that the program has made inaccessible.
    inaccessible: AtomicU64,
}

/// The mapping that parent and child share.
pub(crate) struct Channel(*mut u8);

impl Channel {
    pub fn new() -> io::Result<Self> {
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS;
        // SAFETY: a new anonymous mapping overlaps nothing.
        let start = unsafe { libc::mmap(ptr::null_mut(), SHARED_BYTES, protection, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let channel = Self(start.cast());
        let header = channel.header();
        header.signature.store(SIGNATURE, Ordering::SeqCst);
        Ok(channel)
    }

    /// Whether a shared mapping is a channel, such as one that `fork` has handed down.
    pub fn recognises(bytes: u64, first_word: impl FnOnce() -> Option<u64>) -> bool {
        let page = crate::os::linux::units::page_bytes();
        bytes == (SHARED_BYTES as u64).next_multiple_of(page) && first_word() == Some(SIGNATURE)
    }

    fn header(&self) -> &Header {
        // SAFETY: the mapping starts with a header, for which zeros are valid.
        unsafe { &*self.0.cast() }
    }

    fn slot(&self, index: usize) -> *mut u8 {
        self.0.wrapping_add(PAGE_BYTES + index % SLOTS * SLOT_BYTES)
    }

    fn pass(&self, turn: u32, slot: u32, value: u64) {
        let header = self.header();
        header.slot.store(slot, Ordering::Relaxed);
        header.value.store(value, Ordering::Relaxed);
        header.turn.store(turn, Ordering::Release);
        sys::wake_all(&header.turn);
    }

    /// The slot and value that were passed, if it is that side's turn.
    fn message_for(&self, side: u32) -> Option<(u32, u64)> {
        let header = self.header();
        (header.turn.load(Ordering::Acquire) == side).then(|| {
            let slot = header.slot.load(Ordering::Relaxed);
            (slot, header.value.load(Ordering::Relaxed))
        })
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        // SAFETY: `new` mapped exactly this range, and every reference into it borrows `self`.
        unsafe { syscall(libc::SYS_munmap, self.0 as usize, SHARED_BYTES, 0, 0) };
    }
}

/// Names a list of `T` that the child sends. Each list of one child has its own number.
pub(crate) struct List<T>(u32, PhantomData<T>);

impl<T: Copy> List<T> {
    /// # Safety
    /// `number` is less than `SLOTS`, and names no list of another type.
    pub const unsafe fn new(number: u32) -> Self {
        Self(number, PhantomData)
    }
}

/// The child's side. Dropping it, even in a panic, ends the child.
pub struct Server<'a> {
    channel: &'a Channel,
    parent: Parent,
    /// `None` once the parent has answered.
    seconds_left: Cell<Option<u32>>,
}

/// Sends one list. Dropping it sends the last piece.
pub struct Sender<'a, T> {
    server: &'a Server<'a>,
    slot: u32,
    start: usize,
    used: usize,
    _items: PhantomData<T>,
}

impl<T> Sender<'_, T> {
    #[inline(always)]
    pub fn send(&mut self, item: T) {
        if self.used + const { size_of::<T>() } > SLOT_BYTES {
            self.flush();
        }
        // SAFETY: the item fits in the slot, which is page-aligned and holds only items of this
        // type. The parent does not touch it while it is the child's turn.
        unsafe { ((self.start + self.used) as *mut T).write(item) };
        self.used += const { size_of::<T>() };
    }

    fn flush(&mut self) {
        self.server.exchange(self.slot, self.used as u64);
        self.used = 0;
    }
}

impl<T> Drop for Sender<'_, T> {
    fn drop(&mut self) {
        if self.used != 0 {
            self.flush();
        }
    }
}

impl Server<'_> {
    pub fn sender<T>(&self, list: &List<T>) -> Sender<'_, T> {
        Sender {
            server: self,
            slot: list.0,
            start: self.channel.slot(list.0 as usize) as usize,
            used: 0,
            _items: PhantomData,
        }
    }

    fn exchange(&self, slot: u32, value: u64) -> (u32, u64) {
        self.channel.pass(PARENT, slot, value);
        loop {
            if let Some(message) = self.channel.message_for(CHILD) {
                self.seconds_left.set(None);
                return message;
            }
            if sys::wait(&self.channel.header().turn, PARENT, Duration::from_secs(1)) {
                self.parent.exit_if_gone();
                match self.seconds_left.get() {
                    Some(0) => process::exit(),
                    left => self.seconds_left.set(left.map(|left| left - 1)),
                }
            }
        }
    }

    fn run(self, shares_files: bool, send_lists: impl FnOnce(&Server<'_>)) -> ! {
        self.parent.follow();
        if !shares_files {
            close_all_files();
        }
        send_lists(&self);
        let mut request = self.exchange(NO_MORE_LISTS, 0);
        loop {
            let (slot, address) = request;
            let header = self.channel.header();
            open_pages(
                address as usize,
                header.inaccessible.load(Ordering::Relaxed),
            );
            let forbidden = header.forbidden.load(Ordering::Relaxed);
            let to = self.channel.slot(slot as usize);
            let readable = copy_window(address as usize, forbidden, to);
            request = self.exchange(slot, readable);
        }
    }
}

impl Drop for Server<'_> {
    fn drop(&mut self) {
        process::exit();
    }
}

fn close_all_files() {
    let (resource, mut limits) = (libc::RLIMIT_NOFILE as usize, [1024usize; 2]);
    let limits_at = &raw mut limits as usize;
    // SAFETY: the child never uses an inherited descriptor, and an `rlimit` is two words.
    unsafe {
        if syscall(libc::SYS_close_range, 0, u32::MAX as usize, 0, 0) != 0 {
            syscall(libc::SYS_prlimit64, 0, resource, 0, limits_at);
            for file in 0..limits[0].min(1 << 20) {
                syscall(libc::SYS_close, file, 0, 0, 0);
            }
        }
    }
}

/// `pages` has a bit for each inaccessible page of the window at `address`.
fn open_pages(address: usize, pages: u64) {
    for page in (0..SLOT_BYTES / PAGE_BYTES).filter(|page| pages >> page & 1 != 0) {
        let (start, read_only) = (address + page * PAGE_BYTES, libc::PROT_READ as usize);
        // SAFETY: the page had no access that this could take away, and only the child is affected.
        unsafe { syscall(libc::SYS_mprotect, start, PAGE_BYTES, read_only, 0) };
    }
}

/// Returns a bit for each page that was readable.
fn copy_window(address: usize, forbidden: u64, slot: *mut u8) -> u64 {
    let mut readable = 0;
    for page in 0..SLOT_BYTES / PAGE_BYTES {
        let (from, block) = (address + page * PAGE_BYTES, libc::SIG_BLOCK as usize);
        if from == 0 || forbidden >> page & 1 != 0 {
            continue;
        }
        // SAFETY: every signal is blocked already, so the call only shows whether the kernel can
        // read the page. No other thread can unmap it, and it may be the slot itself.
        unsafe {
            if syscall(libc::SYS_rt_sigprocmask, block, from, 0, 8) == 0 {
                ptr::copy(from as *const u8, slot.add(page * PAGE_BYTES), PAGE_BYTES);
                readable |= 1 << page;
            }
        }
    }
    readable
}

/// A piece of one of the child's lists.
pub(crate) struct Piece<'a> {
    list: u32,
    start: *const u8,
    bytes: usize,
    _slot: PhantomData<&'a ()>,
}

impl Piece<'_> {
    /// Empty if it belongs to another list.
    pub fn of<T>(&self, list: &List<T>) -> &[T] {
        let bytes = if self.list == list.0 { self.bytes } else { 0 };
        // SAFETY: the child wrote that many bytes of this list's items into the slot.
        unsafe { slice::from_raw_parts(self.start.cast(), bytes / size_of::<T>()) }
    }
}

/// The parent's side.
pub struct Child {
    process: ChildProcess,
    channel: Channel,
    has_failed: Cell<bool>,
}

impl Child {
    /// Clones the process, and calls `send_lists` in the clone. Does not allocate.
    pub fn spawn(
        channel: Channel,
        _: &BlockedSignals,
        send_lists: impl FnOnce(&Server<'_>),
    ) -> io::Result<Self> {
        let parent = Parent::caller();
        // SAFETY: the child has a copy of the memory, takes no lock and never returns from `run`.
        // `fork` would run handlers that wait for locks which stopped threads hold.
        let clone = |flags| unsafe { syscall(libc::SYS_clone, flags as usize, 0, 0, 0) };
        // Sharing the descriptors keeps none open, and with no exit signal `wait` ignores the
        // child. Emulators and some sandboxes allow only what `fork` does.
        let mut id = clone(libc::CLONE_FILES);
        let shares_files = id >= 0;
        if !shares_files {
            id = clone(libc::SIGCHLD);
        }
        match id {
            ..0 => Err(io::Error::from_raw_os_error(-id as i32)),
            0 => {
                let server = Server {
                    channel: &channel,
                    parent,
                    seconds_left: Cell::new(Some(SECONDS_FOR_FIRST_ANSWER)),
                };
                server.run(shares_files, send_lists)
            }
            _ => Ok(Self {
                process: ChildProcess::new(id as usize),
                channel,
                has_failed: Cell::new(false),
            }),
        }
    }

    pub fn id(&self) -> usize {
        self.process.id()
    }

    /// Whether it has died or stopped answering.
    pub fn has_failed(&self) -> bool {
        self.has_failed.get()
    }

    /// Call once, before `fetch`.
    pub fn receive_lists(&mut self, mut receive: impl FnMut(Piece<'_>)) {
        while let Some((list, bytes)) = self.await_turn().filter(|&(list, _)| list != NO_MORE_LISTS)
        {
            receive(Piece {
                list,
                start: self.channel.slot(list as usize),
                bytes: bytes as usize,
                _slot: PhantomData,
            });
            self.channel.pass(CHILD, 0, 0);
        }
    }

    /// Fills a slot from a page-aligned address, and returns a bit for each readable page.
    /// `forbidden` has one for each page to leave out, and `inaccessible` for each to read all the same.
    pub fn fetch(&mut self, slot: usize, address: u64, [forbidden, inaccessible]: [u64; 2]) -> u64 {
        let header = self.channel.header();
        header.inaccessible.store(inaccessible, Ordering::Relaxed);
        header.forbidden.store(forbidden, Ordering::Relaxed);
        self.channel.pass(CHILD, slot as u32, address);
        self.await_turn().map_or(0, |(_, readable)| readable)
    }

    pub fn slot(&self, index: usize) -> &[u8] {
        // SAFETY: the child writes only during `fetch`, and is dead if that failed.
        unsafe { slice::from_raw_parts(self.channel.slot(index), SLOT_BYTES) }
    }

    fn await_turn(&self) -> Option<(u32, u64)> {
        let (mut polls, mut last_poll) = (0, Instant::now());
        while !self.has_failed() {
            if let Some(message) = self.channel.message_for(PARENT) {
                return Some(message);
            }
            // The program's signals can cut every wait short.
            if sys::wait(&self.channel.header().turn, CHILD, POLL) || last_poll.elapsed() >= POLL {
                (polls, last_poll) = (polls + 1, Instant::now());
                if polls == MAX_POLLS || self.process.has_ended() {
                    self.has_failed.set(true);
                    self.process.end();
                }
            }
        }
        None
    }
}

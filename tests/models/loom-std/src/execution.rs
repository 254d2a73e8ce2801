//! The state of one run of a model. loom's threads are coroutines, so it is a real thread-local,
//! which is never borrowed across an operation that may switch.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// loom counts making an object as a write, so all are made before the threads start.
const WORDS: usize = 48;
const CELLS: usize = 16;

#[derive(Default)]
pub(crate) struct Execution {
    /// What statics held before it, by address.
    originals: BTreeMap<*mut u8, Box<[MaybeUninit<u8>]>>,
    pages: Vec<(*mut u8, Layout)>,
    /// By thread, and the address of the key.
    pub thread_locals: BTreeMap<(usize, usize), Rc<dyn Any>>,
    /// Until there is one, a single thread does the set-up in plain memory.
    pub race: Option<Race>,
}

pub(crate) struct Race {
    threads: usize,
    words: Pool<Word>,
    cells: Pool<loom::cell::UnsafeCell<()>>,
}

#[derive(Default)]
struct Word {
    /// What is added to the value that set-up left in memory.
    change: loom::sync::atomic::AtomicUsize,
    newest_change: Cell<usize>,
    waiters: RefCell<Vec<loom::thread::Thread>>,
}

struct Pool<T> {
    unused: Vec<Rc<T>>,
    by_address: BTreeMap<usize, Rc<T>>,
}

thread_local! {
    pub(crate) static EXECUTION: RefCell<Execution> = RefCell::default();
}

loom::thread_local! {
    /// The word that the thread used last, and the change that it saw or left there.
    static LAST_SEEN: Cell<Option<(Rc<Word>, usize)>> = Cell::new(None);
}

impl<T: Default> Pool<T> {
    fn new(size: usize) -> Self {
        Self {
            unused: (0..size).map(|_| Rc::default()).collect(),
            by_address: BTreeMap::new(),
        }
    }

    fn at(&mut self, address: usize) -> Rc<T> {
        let unused = || self.unused.pop().expect("raise `WORDS` or `CELLS`");
        Rc::clone(self.by_address.entry(address).or_insert_with(unused))
    }
}

impl Race {
    pub fn new(threads: usize) -> Self {
        Self {
            threads,
            words: Pool::new(WORDS),
            cells: Pool::new(CELLS),
        }
    }
}

impl Execution {
    pub fn map(&mut self, bytes: usize) -> *mut u8 {
        let layout = Layout::from_size_align(bytes.max(1), 4096).unwrap();
        // SAFETY: the size is not zero.
        let start = unsafe { alloc_zeroed(layout) };
        self.pages.push((start, layout));
        start
    }

    fn has_mapped(&self, address: *mut u8) -> bool {
        let mut pages = self.pages.iter();
        pages.any(|(start, layout)| address.addr().wrapping_sub(start.addr()) < layout.size())
    }
}

impl Drop for Execution {
    fn drop(&mut self) {
        // SAFETY: its threads have ended, and with the statics as they were, nothing points to
        // its pages.
        unsafe {
            for (address, bytes) in &self.originals {
                address.copy_from(bytes.as_ptr().cast(), bytes.len());
            }
            for &(start, layout) in &self.pages {
                dealloc(start, layout);
            }
        }
    }
}

fn is_static(address: *mut u8) -> bool {
    // The linker's names for the ends of the program's code and of its data.
    unsafe extern "C" {
        static etext: u8;
        static end: u8;
    }
    (&raw const etext..&raw const end).contains(&address.cast_const())
}

/// Every execution must start from the same state.
pub(crate) fn save_if_static(address: *mut u8, len: usize) {
    if is_static(address) {
        // SAFETY: the callers pass a value that they have a reference to.
        let copy = || unsafe { std::slice::from_raw_parts(address.cast(), len) }.into();
        EXECUTION.with_borrow_mut(|execution| {
            _ = execution.originals.entry(address).or_insert_with(copy)
        });
    }
}

/// `None` during set-up, and while a failed model unwinds, when loom must be left alone.
fn in_race<R>(work: impl FnOnce(&mut Race) -> R) -> Option<R> {
    let is_running = !std::thread::panicking();
    EXECUTION.with_borrow_mut(|execution| execution.race.as_mut().filter(|_| is_running).map(work))
}

pub(crate) fn use_cell(address: *mut u8, len: usize) {
    save_if_static(address, len);
    let is_shared =
        is_static(address) || EXECUTION.with_borrow(|execution| execution.has_mapped(address));
    if is_shared && let Some(cell) = in_race(|race| race.cells.at(address.addr())) {
        cell.with_mut(|_| ());
    }
}

pub(crate) fn load(memory: &AtomicUsize, order: Ordering) -> usize {
    let Some(word) = in_race(|race| race.words.at(memory.as_ptr().addr())) else {
        return memory.load(order);
    };
    let change = word.change.load(order);
    LAST_SEEN.with(|last| last.set(Some((word, change))));
    memory.load(Ordering::Relaxed).wrapping_add(change)
}

pub(crate) fn swap(memory: &AtomicUsize, value: usize, order: Ordering) -> usize {
    let Some(word) = in_race(|race| race.words.at(memory.as_ptr().addr())) else {
        return memory.swap(value, order);
    };
    let base = memory.load(Ordering::Relaxed);
    let change = value.wrapping_sub(base);
    let old_change = word.change.swap(change, order);
    if word.newest_change.replace(change) != change {
        word.waiters
            .take()
            .iter()
            .for_each(|waiter| waiter.unpark());
    }
    LAST_SEEN.with(|last| last.set(Some((word, change))));
    base.wrapping_add(old_change)
}

/// Lets other threads run, for one that polls the word that it used last.
///
/// Two threads that poll could take turns for ever. So where there can be two, each sleeps until
/// its word changes. Waking orders it after the waker, so only models of two threads can find a
/// weak ordering on the path that waits.
pub fn wait() {
    let Some(threads) = in_race(|race| race.threads) else {
        return assert!(std::thread::panicking(), "set-up waits for itself");
    };
    match LAST_SEEN.with(Cell::take) {
        Some((word, seen)) if threads > 2 && word.newest_change.get() == seen => {
            word.waiters.borrow_mut().push(loom::thread::current());
            loom::thread::park();
        }
        _ => loom::thread::yield_now(),
    }
}

//! Blocks, snapshots and the recorder's own state among many threads.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::ffi::c_void;
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex, mpsc};
use std::{ptr, thread};

use heaplens::{Tracker, snapshot};
use heaplens_recorder::record::own_bytes;
use heaplens_tests::{is_sanitized, isolated, unless_sanitized};

use crate::inner::over_each_allocator;
use crate::support::{assert_unchanged_since, beside, change_since, churn, instance_at};

allocation_sites!(any_site);

#[test]
fn a_block_knows_its_thread_and_a_thread_its_parent() {
    isolated(|| {
        let spawn_grandchild = || thread::spawn(|| any_site(3)).join().unwrap();
        let (child, grandchild) = thread::spawn(move || (any_site(2), spawn_grandchild()))
            .join()
            .unwrap();
        let sibling = thread::spawn(|| any_site(4)).join().unwrap();
        let ours = any_site(1);

        let after = snapshot();
        let [ours, child, grandchild, sibling] =
            [&ours, &child, &grandchild, &sibling].map(|block| {
                let thread = instance_at(&after, block.as_ptr())
                    .unwrap()
                    .thread()
                    .unwrap();
                (thread.id(), thread.parent().map(|parent| parent.id()))
            });
        assert_eq!(
            HashSet::from([ours.0, child.0, grandchild.0, sibling.0]).len(),
            4
        );
        assert_eq!(
            [child.1, grandchild.1, sibling.1],
            [ours.0, child.0, ours.0].map(Some)
        );
    });
}

#[test]
fn a_thread_has_its_name_while_it_runs_and_after_it_exits() {
    isolated(|| {
        let name_of_owner = |block: &Vec<u8>| {
            let now = snapshot();
            let thread = instance_at(&now, block.as_ptr()).unwrap().thread().unwrap();
            thread.name().map(String::from)
        };
        let (sender, receiver) = mpsc::sync_channel(0);
        let send_two = move || (0..2).for_each(|_| sender.send(any_site(10)).unwrap());
        let worker = thread::Builder::new()
            .name("worker 7".into())
            .spawn(send_two)
            .unwrap();

        let block = receiver.recv().unwrap();
        assert_eq!(name_of_owner(&block).as_deref(), Some("worker 7"));
        receiver.recv().unwrap();
        worker.join().unwrap();
        assert_eq!(name_of_owner(&block).as_deref(), Some("worker 7"));
    });
}

#[test]
fn exited_threads_are_listed_only_while_they_or_their_descendants_own_a_block() {
    isolated(|| {
        let listed = || snapshot().threads().count();
        let running = listed();
        for _ in 0..20 {
            thread::spawn(|| drop(any_site(10))).join().unwrap();
        }
        let spawn_grandchild = || thread::spawn(|| any_site(10)).join().unwrap();
        let block = thread::spawn(spawn_grandchild).join().unwrap();
        assert_eq!(listed(), running + 2);
        drop(block);
        assert_eq!(listed(), running);
    });
}

#[test]
fn snapshots_among_allocating_threads_list_each_steady_block_once() {
    const STEADY_SIZE: u64 = 1001;
    over_each_allocator(|| {
        // Blocks pass between threads here, in bursts that make the tables grow and shrink.
        let pool = Mutex::new(Vec::new());
        let trade = |step: usize| {
            churn(step);
            let block = any_site(1 + step % 500);
            let mut pool = pool.lock().unwrap();
            pool.push(block);
            let _freed_unlocked = (pool.len() > 5000).then(|| std::mem::take(&mut *pool));
            drop(pool);
        };
        let steady: Vec<_> = (0..2000).map(|_| any_site(STEADY_SIZE as usize)).collect();
        let before = snapshot();
        beside(4, trade, || {
            for _ in 0..unless_sanitized(100) {
                let now = snapshot();
                let blocks: BTreeMap<_, _> =
                    now.instances().map(|b| (b.address(), b.size())).collect();
                assert_eq!(
                    blocks.len() as u64,
                    now.blocks(),
                    "an address is listed twice"
                );
                assert_eq!(blocks.values().sum::<u64>(), now.bytes());
                for block in &steady {
                    assert_eq!(
                        blocks.get(&(block.as_ptr().addr() as u64)),
                        Some(&STEADY_SIZE)
                    );
                }
            }
        });
        drop(pool);
        assert_unchanged_since(&before);
    });
}

static DESTRUCTORS_RUN: AtomicUsize = AtomicUsize::new(0);

struct AllocatesOnDrop(Vec<u8>);

impl Drop for AllocatesOnDrop {
    fn drop(&mut self) {
        self.0.reserve_exact(500);
        drop(any_site(64));
        DESTRUCTORS_RUN.fetch_add(1, Ordering::Relaxed);
    }
}

/// The key is newer than the recorder's, so its destructor runs after the recorder's own.
fn key_with_late_destructor(destructor: unsafe extern "C" fn(*mut c_void)) -> libc::pthread_key_t {
    let mut key = 0;
    // SAFETY: `key` is writable, and the destructor ignores what its value points to.
    let status = unsafe { libc::pthread_key_create(&mut key, Some(destructor)) };
    assert_eq!(status, 0);
    key
}

fn set_rounds_left(key: libc::pthread_key_t, rounds: usize) {
    // SAFETY: the key is valid, and its value is only ever read as a number.
    unsafe { libc::pthread_setspecific(key, ptr::without_provenance(rounds)) };
}

#[test]
fn short_threads_whose_destructors_allocate_leave_nothing_behind() {
    const THREADS: usize = 5000;
    /// The most rounds of destructors that POSIX promises. A sanitizer drops its own state of the
    /// thread in the last, and can run no code after that.
    static ROUNDS: LazyLock<usize> = LazyLock::new(|| if is_sanitized() { 3 } else { 4 });
    thread_local!(static LOCAL: RefCell<Option<AllocatesOnDrop>> = const { RefCell::new(None) });
    static KEY: LazyLock<libc::pthread_key_t> =
        LazyLock::new(|| key_with_late_destructor(destructor));
    extern "C" fn destructor(rounds_left: *mut c_void) {
        drop(AllocatesOnDrop(any_site(32)));
        set_rounds_left(*KEY, rounds_left.addr() - 1);
    }
    fn short_thread() {
        LOCAL.set(Some(AllocatesOnDrop(any_site(32))));
        set_rounds_left(*KEY, *ROUNDS);
    }
    isolated(|| {
        let before = snapshot();
        let mut own_sizes = [0; 2];
        // The first pass lets the recorder map what it needs once. An opaque slice keeps the loop
        // from being unrolled, which would add new stacks.
        for own_size in black_box(&mut own_sizes[..]) {
            (0..THREADS).for_each(|_| thread::spawn(short_thread).join().unwrap());
            *own_size = own_bytes();
        }
        assert_eq!(
            DESTRUCTORS_RUN.load(Ordering::Relaxed),
            2 * THREADS * (1 + *ROUNDS)
        );
        assert_unchanged_since(&before);
        assert_eq!(own_sizes[1], own_sizes[0], "the recorder's memory grew");
    });
}

#[test]
fn a_block_leaked_by_a_thread_local_destructor_is_recorded() {
    struct LeaksOnDrop;
    impl Drop for LeaksOnDrop {
        fn drop(&mut self) {
            any_site(700).leak();
        }
    }
    thread_local!(static LOCAL: LeaksOnDrop = const { LeaksOnDrop });
    extern "C" fn destructor(_: *mut c_void) {
        drop(LeaksOnDrop);
    }
    isolated(|| {
        let key = key_with_late_destructor(destructor);
        let before = snapshot();
        let arm_both = move || LOCAL.with(|_| set_rounds_left(key, 1));
        thread::spawn(arm_both).join().unwrap();
        assert_eq!(change_since(&before), (1400, 2));
    });
}

/// Hands a freed block to the very next caller, and lets that caller run before the free returns.
struct EagerReuse;

impl EagerReuse {
    const SLOT: Layout = Layout::new::<[u64; 32]>();
}

static FREE_SLOTS: Mutex<([usize; 64], usize)> = Mutex::new(([0; 64], 0));

// SAFETY: each slot has one owner at a time, and requests that do not fit one are refused.
unsafe impl GlobalAlloc for EagerReuse {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() > Self::SLOT.size() || layout.align() > Self::SLOT.align() {
            return ptr::null_mut();
        }
        let (slots, count) = &mut *FREE_SLOTS.lock().unwrap();
        if *count == 0 {
            // SAFETY: a slot's size is not zero.
            return unsafe { System.alloc(Self::SLOT) };
        }
        *count -= 1;
        ptr::with_exposed_provenance_mut(slots[*count])
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        {
            let (slots, count) = &mut *FREE_SLOTS.lock().unwrap();
            slots[*count] = block.expose_provenance();
            *count += 1;
        }
        thread::yield_now();
    }
}

#[test]
fn an_address_reused_at_once_by_another_thread_keeps_its_new_record() {
    static TRACKER: Tracker<EagerReuse> = Tracker::new(EagerReuse);
    fn layout(size: usize) -> Layout {
        Layout::array::<u8>(size).unwrap()
    }
    /// Returns the address and size of the block that it still holds.
    fn reuse_blocks(thread: usize) -> (u64, u64) {
        let mut size = 1 + thread;
        // SAFETY: each call gets the thread's one live block and its layout, and sizes fit a slot.
        unsafe {
            let mut block = TRACKER.alloc(layout(size));
            for step in 0..5000 {
                let new_size = 1 + (thread * 31 + step) % 256;
                if step % 2 == 0 {
                    block = TRACKER.realloc(block, layout(size), new_size);
                } else {
                    TRACKER.dealloc(block, layout(size));
                    block = TRACKER.alloc(layout(new_size));
                    thread::yield_now();
                }
                size = new_size;
                let record =
                    heaplens_recorder::record::stack_of_block(block as usize, &mut [0; 1024]);
                assert!(record.is_some(), "a live block lost its record");
            }
            (block.addr() as u64, size as u64)
        }
    }
    isolated(|| {
        let before = snapshot();
        let threads = [0, 1, 2, 3, 4, 5, 6, 7].map(|n| thread::spawn(move || reuse_blocks(n)));
        let model = threads.map(|thread| thread.join().unwrap());
        let survivors = snapshot().diff(&before).survivors().unwrap();
        let live: BTreeMap<_, _> = survivors
            .instances()
            .map(|b| (b.address(), b.size()))
            .collect();
        assert_eq!(live, BTreeMap::from(model));
    });
}

/// A new key could get the number of one that another library has deleted and still writes to, as
/// mimalloc does.
#[test]
fn a_thread_that_starts_while_the_program_ends_makes_no_key() {
    static IS_ON: AtomicBool = AtomicBool::new(false);
    fn lowest_free_key() -> libc::pthread_key_t {
        let mut key = 0;
        // SAFETY: `key` is writable, and nothing else has seen it.
        unsafe {
            libc::pthread_key_create(&mut key, None);
            libc::pthread_key_delete(key);
        }
        key
    }
    extern "C" fn check() {
        if IS_ON.load(Ordering::SeqCst) {
            let before = lowest_free_key();
            thread::spawn(|| vec![1u8; 99]).join().unwrap();
            assert_eq!(lowest_free_key(), before);
        }
    }
    /// One with a number runs after all that have none.
    #[used]
    #[unsafe(link_section = ".fini_array.00200")]
    static LAST: extern "C" fn() = check;
    isolated(|| {
        thread::spawn(|| vec![1u8; 99]).join().unwrap();
        IS_ON.store(true, Ordering::SeqCst);
    });
}

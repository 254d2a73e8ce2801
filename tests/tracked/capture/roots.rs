//! Nothing that is held is called lost, and stale pointers hide no leak.

use std::cell::Cell;
use std::collections::LinkedList;
use std::hint::black_box;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Barrier, Mutex};
use std::{ptr, thread};

use heaplens_tests::{dev_or_release, is_emulated, isolated, repetitions};

use super::{capture, is_lost, leak, plant};
use crate::support::{beside, io_uring};

#[test]
fn busy_threads_lose_nothing() {
    struct Link(Option<Box<Link>>);
    static CHAIN: Mutex<Option<Box<Link>>> = Mutex::new(None);
    static LISTS: Mutex<[LinkedList<Box<usize>>; 2]> =
        Mutex::new([LinkedList::new(), LinkedList::new()]);

    fn relink(step: usize) {
        let mut chain = CHAIN.lock().unwrap();
        let (mut left, mut reversed) = (chain.take(), None);
        while let Some(mut link) = left {
            left = std::mem::replace(&mut link.0, reversed);
            reversed = Some(link);
        }
        *chain = reversed;
        drop(chain);
        let mut lists = LISTS.lock().unwrap();
        let mut tail = lists[step % 2].split_off(0);
        tail.push_back(Box::new(step));
        if tail.len() > 20 {
            tail.pop_front();
        }
        lists[1 - step % 2].append(&mut tail);
    }
    fn reallocate(_: usize) {
        let mut boxes = Vec::new();
        for number in 0..40 {
            boxes.reserve_exact(1 + number % 3 * 9000);
            boxes.push(Box::new(number));
            boxes.shrink_to_fit();
        }
    }
    fn start_and_exit(step: usize) {
        let owned = vec![Box::new(step)];
        let builder = thread::Builder::new().name(format!("short {step}"));
        drop(builder.spawn(|| black_box(owned)).unwrap().join());
    }
    isolated(|| {
        *CHAIN.lock().unwrap() = (0..50).fold(None, |next, _| Some(Box::new(Link(next))));
        let check = || {
            let rounds = if is_emulated() {
                repetitions(2, 40)
            } else {
                repetitions(dev_or_release(20, 200), 200)
            };
            for round in 0..rounds {
                let heap = capture();
                for block in heap.instances() {
                    let frames = || {
                        block
                            .frames()
                            .map(|frame| frame.to_string())
                            .collect::<Vec<_>>()
                    };
                    assert_eq!(
                        block.is_lost(),
                        Some(false),
                        "{round}: {:#?}\n{heap}",
                        frames()
                    );
                }
            }
        };
        beside(1, relink, || {
            beside(2, reallocate, || beside(1, start_and_exit, check));
        });
    });
}

fn map(bytes: usize) -> *mut usize {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: a new mapping.
    unsafe { libc::mmap(ptr::null_mut(), bytes, access, flags, -1, 0).cast() }
}

#[test]
fn shared_and_read_only_mappings_hold_their_blocks() {
    isolated(|| {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: each writes within a new mapping.
        unsafe {
            // Too large to search, but for its pages that exist.
            leak(7001, |address| {
                let shared = libc::mmap(ptr::null_mut(), 4 << 30, access, flags, -1, 0);
                *shared.cast::<usize>().add(1 << 24) = address;
            });
            leak(7002, |address| {
                let sealed = map(1 << 20);
                *sealed.add(9999) = address;
                assert_eq!(libc::mprotect(sealed.cast(), 1 << 20, libc::PROT_READ), 0);
            });
        }
        leak(7003, |_| ());
        let heap = capture();
        let lost = [7001, 7002, 7003].map(|size| is_lost(&heap, size));
        assert_eq!(lost, [Some(false), Some(false), Some(true)]);
    });
}

#[test]
fn mappings_that_a_clone_cannot_read_hold_their_blocks() {
    const BYTES: usize = 1 << 20;
    // qemu's `/proc` does not show the advice.
    if is_emulated() {
        return;
    }
    isolated(|| {
        let hide = |size, hide: fn(*mut libc::c_void) -> i32| {
            leak(size, |address| {
                let mapping = map(BYTES);
                // SAFETY: it writes within a new mapping.
                unsafe { *mapping.add(9999) = address };
                assert_eq!(hide(mapping.cast()), 0);
            });
        };
        // SAFETY: each is given a whole mapping that nothing else uses.
        unsafe {
            hide(7001, |start| libc::mprotect(start, BYTES, libc::PROT_NONE));
            hide(7002, |start| {
                libc::madvise(start, BYTES, libc::MADV_DONTFORK)
            });
            hide(7003, |start| {
                libc::madvise(start, BYTES, libc::MADV_WIPEONFORK)
            });
            hide(7004, |start| libc::munmap(start, BYTES));
        }
        let heap = capture();
        let lost = [7001, 7002, 7003, 7004].map(|size| is_lost(&heap, size));
        assert_eq!(lost, [false, false, false, true].map(Some));
    });
}

#[test]
fn a_block_that_a_clone_lacks_holds_others_only_if_it_is_held() {
    #[repr(align(4096))]
    struct Page([usize; 512]);
    static HELD: AtomicUsize = AtomicUsize::new(0);
    if is_emulated() {
        return;
    }
    isolated(|| {
        for (size, is_held) in [(7001, true), (7002, false)] {
            leak(size, |address| {
                let page = Box::leak(Box::new(Page([address; 512])));
                let start = (&raw mut *page).cast::<libc::c_void>();
                page.0[9] = start as usize;
                // SAFETY: the page is never freed, and the test has no child that needs it.
                let result = unsafe { libc::madvise(start, 4096, libc::MADV_WIPEONFORK) };
                assert_eq!(result, 0);
                HELD.fetch_add(if is_held { start as usize } else { 0 }, SeqCst);
            });
        }
        let heap = capture();
        assert_eq!(
            [7001, 7002].map(|size| is_lost(&heap, size)),
            [Some(false), Some(true)]
        );
        black_box(HELD.load(SeqCst));
    });
}

#[test]
fn the_result_of_a_c_thread_is_held_until_it_is_joined() {
    extern "C" fn produce(size: *mut libc::c_void) -> *mut libc::c_void {
        vec![0u8; size as usize].leak().as_mut_ptr().cast()
    }
    isolated(|| {
        let thread_count = || std::fs::read_dir("/proc/self/task").unwrap().count();
        let before = thread_count();
        let [_, joined] = [7001usize, 7002].map(|size| {
            let mut thread = std::mem::MaybeUninit::uninit();
            // SAFETY: there is room for the id, which the call writes.
            unsafe {
                libc::pthread_create(thread.as_mut_ptr(), ptr::null(), produce, size as _);
                thread.assume_init() as usize
            }
        });
        // SAFETY: the thread is joined once.
        let join = || unsafe { libc::pthread_join(joined as _, ptr::null_mut()) };
        assert_eq!(thread::scope(|scope| scope.spawn(join).join().unwrap()), 0);
        while thread_count() > before {
            thread::yield_now();
        }
        let heap = capture();
        let lost = [7001, 7002].map(|size| is_lost(&heap, size));
        assert_eq!(lost, [Some(false), Some(true)]);
    });
}

#[test]
fn nothing_is_called_lost_beside_an_io_uring() {
    isolated(|| {
        let Some(ring) = io_uring() else { return };
        leak(7001, |_| ());
        let heap = capture();
        assert_eq!(is_lost(&heap, 7001), None);
        assert!(heap.to_string().contains("is an io_uring"), "{heap}");
        drop(ring);
        assert_eq!(is_lost(&capture(), 7001), Some(true));
    });
}

#[test]
fn the_token_of_an_epoll_holds_its_block_while_it_is_registered() {
    isolated(|| {
        // SAFETY: the calls take integers, and an event that outlives them.
        unsafe {
            let epoll = libc::epoll_create1(0);
            let register = |address: usize| {
                let (events, u64) = (libc::EPOLLIN as u32, address as u64);
                let (file, mut event) = (libc::eventfd(0, 0), libc::epoll_event { events, u64 });
                assert_eq!(
                    libc::epoll_ctl(epoll, libc::EPOLL_CTL_ADD, file, &raw mut event),
                    0
                );
                file
            };
            leak(7001, |address| _ = register(address));
            leak(7002, |address| _ = libc::close(register(address)));
        }
        let heap = capture();
        assert_eq!(
            [7001, 7002].map(|size| is_lost(&heap, size)),
            [Some(false), Some(true)]
        );
    });
}

#[test]
fn every_kind_of_root_holds_its_block() {
    thread_local!(static HELD: Cell<usize> = const { Cell::new(0) });
    isolated(|| {
        let (ready, done) = (Barrier::new(2), Barrier::new(2));
        let hold = || {
            let mut word = 0;
            plant(7001, |address| word = address);
            plant(7002, |address| HELD.set(address));
            // glibc keeps the values of the first 32 keys apart from the rest.
            let keys = [(); 40].map(|()| {
                let mut key = 0;
                // SAFETY: `key` is writable.
                assert_eq!(unsafe { libc::pthread_key_create(&mut key, None) }, 0);
                key
            });
            for (size, key) in [(7003, keys[0]), (7004, keys[39])] {
                // SAFETY: the key exists.
                let set = |address| _ = unsafe { libc::pthread_setspecific(key, address as _) };
                plant(size, set);
            }
            let mut suspended = corosensei::Coroutine::new(|yielder, ()| {
                let mut word = 0;
                plant(7005, |address| word = address);
                yielder.suspend(());
                black_box(&word);
            });
            suspended.resume(());
            stacker::grow(256 << 10, || {
                let mut word = 0;
                plant(7006, |address| word = address);
                ready.wait();
                done.wait();
                black_box(&word);
            });
            // The optimiser removes a thread-local that is never read.
            black_box((&word, HELD.get()));
        };
        let heap = thread::scope(|scope| {
            scope.spawn(hold);
            ready.wait();
            // Only now, or `hold` could be given a stack with stale copies of these addresses.
            // SAFETY: each writes within memory that it has just been given.
            unsafe {
                leak(7007, |address| {
                    *black_box(libc::malloc(64)).cast::<usize>().add(3) = address
                });
                leak(7008, |address| {
                    *black_box(libc::malloc(1 << 20)).cast::<usize>().add(9999) = address
                });
                leak(7009, |address| *map(64 << 20).add(1 << 20) = address);
            }
            leak(7010, |_| ());
            let heap = capture();
            done.wait();
            heap
        });
        for size in 7001..=7009 {
            assert_eq!(is_lost(&heap, size), Some(false), "{size}");
        }
        assert_eq!(is_lost(&heap, 7010), Some(true), "{heap}");
    });
}

/// `Arc::into_raw` points past the counts, and for a small value just where malloc's links do.
#[test]
#[cfg(target_env = "gnu")]
fn an_arc_that_c_code_was_given_is_held() {
    use std::sync::Arc;

    unsafe extern "C" {
        fn on_exit(function: extern "C" fn(i32, *const ()), argument: *const ()) -> i32;
    }
    extern "C" fn ignore(_: i32, _: *const ()) {}
    isolated(|| {
        // SAFETY: one writes within memory that it has just been given; `ignore` reads nothing.
        let give = || unsafe {
            let small = Arc::into_raw(Arc::new(1u64));
            *black_box(libc::malloc(64)).cast::<*const u64>().add(3) = small;
            on_exit(ignore, Arc::into_raw(Arc::new([1u64; 9])).cast());
        };
        thread::spawn(give).join().unwrap();
        let heap = capture();
        assert!(
            heap.instances().all(|block| block.is_lost() == Some(false)),
            "{heap}"
        );
    });
}

#[test]
fn freed_memory_dead_stacks_and_old_snapshots_hide_no_leak() {
    isolated(|| {
        // More chunks of each size than a thread's cache takes, so that they reach every list.
        let free_copies = |address: usize| {
            for words in [5, 13, 60, 3000] {
                let copies: Vec<_> = (0..40).map(|_| vec![address; words]).collect();
                drop(black_box(copies));
            }
        };
        leak(7001, free_copies);
        leak(7002, |address| _ = black_box([address; 512]));
        let earlier = capture();
        let heap = capture();
        for size in [7001, 7002] {
            assert_eq!(is_lost(&earlier, size), Some(true), "{size}");
            assert_eq!(is_lost(&heap, size), Some(true), "{size}");
        }
    });
}

/// `malloc` hands out what heaplens has freed. So it does to a thread that has yet to record its block.
#[test]
fn the_remains_of_a_snapshot_in_c_codes_memory_hide_no_leak() {
    isolated(|| {
        leak(7001, |_| ());
        drop(capture());
        for bytes in (10..18).rev().flat_map(|bits| [1 << bits; 64]) {
            // SAFETY: it has no precondition.
            black_box(unsafe { libc::malloc(bytes) });
        }
        assert_eq!(is_lost(&capture(), 7001), Some(true));
    });
}

/// It follows the arena, whose length differs between versions of glibc.
#[test]
fn the_first_chunk_that_a_c_thread_gets_can_hold_a_block() {
    static CHUNK: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn allocate(_: *mut libc::c_void) -> *mut libc::c_void {
        // SAFETY: neither has a precondition.
        unsafe {
            CHUNK.store(libc::malloc(24) as usize, SeqCst);
            loop {
                libc::pause();
            }
        }
    }
    isolated(|| {
        let (mut thread, none) = (std::mem::MaybeUninit::uninit(), std::ptr::null_mut());
        // SAFETY: there is room for the id, and the function takes no argument.
        unsafe { libc::pthread_create(thread.as_mut_ptr(), std::ptr::null(), allocate, none) };
        while CHUNK.load(SeqCst) == 0 {
            std::thread::yield_now();
        }
        // SAFETY: the chunk is never freed, and has room for a word.
        leak(7001, |address| unsafe {
            *(CHUNK.load(SeqCst) as *mut usize) = address
        });
        leak(7002, |_| ());
        let heap = capture();
        assert_eq!(
            [7001, 7002].map(|size| is_lost(&heap, size)),
            [Some(false), Some(true)]
        );
    });
}

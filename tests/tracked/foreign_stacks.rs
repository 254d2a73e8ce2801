//! Allocations on stacks that are small, deep, or not the thread's own.

use std::ffi::c_int;
use std::hint::black_box;
use std::{mem, ptr, thread};

use corosensei::stack::{DefaultStack, Stack};
use corosensei::{Coroutine, CoroutineResult};
use heaplens::snapshot;
use heaplens_tests::isolated;

use crate::support::{only_site, passes_through};

const SMALL_STACK: usize = 32 * 1024;

allocation_sites!(foreign_site, home_site);

/// The frame that a whole stack reaches.
#[inline(never)]
fn outer_frame<R>(action: impl FnOnce() -> R) -> R {
    black_box(action())
}

/// The blocks of `foreign_site` are all there, and no stack is cut short without being marked.
#[track_caller]
fn assert_whole_or_marked(bytes: u64) {
    let _block = outer_frame(|| home_site(10));
    let after = snapshot();
    let sites: Vec<_> = after
        .sites()
        .filter(|site| passes_through(site, "foreign_site"))
        .collect();
    assert_eq!(
        sites.iter().map(|site| site.bytes()).sum::<u64>(),
        bytes,
        "{after:#}"
    );
    for site in sites {
        assert!(
            site.is_truncated() || passes_through(&site, "outer_frame"),
            "{after:#}"
        );
    }
    let home = only_site(&after, "home_site");
    assert!(
        !home.is_truncated() && passes_through(&home, "outer_frame"),
        "{after:#}"
    );
}

#[test]
fn on_stacks_grown_by_stacker() {
    isolated(|| {
        let nested = || {
            (
                foreign_site(100),
                stacker::grow(SMALL_STACK, || foreign_site(200)),
            )
        };
        let _blocks = [(); 3].map(|()| outer_frame(|| stacker::grow(4 * SMALL_STACK, nested)));
        assert_whole_or_marked(900);
    });
}

#[test]
fn on_coroutines_that_take_turns_and_are_unmapped() {
    isolated(|| {
        let mut blocks = Vec::new();
        for _ in 0..10 {
            let mut coroutines = [(); 3].map(|()| {
                Coroutine::<(), Vec<u8>, ()>::with_stack(
                    DefaultStack::new(SMALL_STACK).unwrap(),
                    |yielder, ()| {
                        (0..4).for_each(|_| yielder.suspend(foreign_site(100)));
                    },
                )
            });
            for turn in 0..3 * 5 {
                if let CoroutineResult::Yield(block) =
                    outer_frame(|| coroutines[turn % 3].resume(()))
                {
                    blocks.push(block);
                }
                drop(home_site(10));
            }
        }
        assert_whole_or_marked(10 * 3 * 4 * 100);
    });
}

/// Raises a signal whose handler allocates. That is sound, since it cannot interrupt the allocator.
fn allocate_in_signal_handler(flags: c_int) {
    extern "C" fn handler(_: c_int) {
        foreign_site(100).leak();
    }
    // SAFETY: all zeros is a valid `sigaction`, and the handler has the signature that it implies.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = handler as extern "C" fn(c_int) as usize;
        action.sa_flags = flags;
        assert_eq!(libc::sigaction(libc::SIGUSR1, &action, ptr::null_mut()), 0);
        for _ in 0..3 {
            assert_eq!(outer_frame(|| libc::raise(libc::SIGUSR1)), 0);
        }
    }
}

#[test]
fn in_a_signal_handler() {
    isolated(|| {
        allocate_in_signal_handler(0);
        assert_whole_or_marked(300);
    });
}

#[test]
fn in_a_signal_handler_on_an_alternate_stack() {
    isolated(|| {
        // It has a guard page, so an overflow is a crash.
        let stack = mem::ManuallyDrop::new(DefaultStack::new(SMALL_STACK).unwrap());
        let alternate = libc::stack_t {
            ss_sp: ptr::with_exposed_provenance_mut(stack.base().get() - SMALL_STACK),
            ss_flags: 0,
            ss_size: SMALL_STACK,
        };
        // SAFETY: the stack is writable and is never unmapped.
        assert_eq!(unsafe { libc::sigaltstack(&alternate, ptr::null_mut()) }, 0);
        allocate_in_signal_handler(libc::SA_ONSTACK);
        assert_whole_or_marked(300);
    });
}

#[test]
fn on_a_thread_with_a_32_kib_stack() {
    isolated(|| {
        let builder = thread::Builder::new().stack_size(SMALL_STACK);
        let _block = builder
            .spawn(|| outer_frame(|| foreign_site(100)))
            .unwrap()
            .join()
            .unwrap();
        assert_whole_or_marked(100);
        assert!(!only_site(&snapshot(), "foreign_site").is_truncated());
    });
}

#[inline(never)]
fn descend(frames: usize) -> Vec<u8> {
    black_box(if frames == 0 {
        foreign_site(100)
    } else {
        descend(frames - 1)
    })
}

fn allocate_at_depth(frames: usize) -> Vec<u8> {
    let builder = thread::Builder::new().stack_size(16 << 20);
    builder
        .spawn(move || outer_frame(|| descend(frames)))
        .unwrap()
        .join()
        .unwrap()
}

#[test]
fn a_stack_of_10_000_frames_keeps_both_ends_and_is_marked() {
    isolated(|| {
        let _block = allocate_at_depth(10_000);
        let after = snapshot();
        let site = only_site(&after, "foreign_site");
        assert!(
            site.is_truncated() && passes_through(&site, "outer_frame"),
            "{after:#}"
        );
    });
}

#[test]
fn a_stack_of_256_frames_is_whole() {
    isolated(|| {
        let _block = allocate_at_depth(255);
        let after = snapshot();
        let site = only_site(&after, "foreign_site");
        let descents = site
            .frames()
            .filter(|f| f.function().is_some_and(|f| f.ends_with("::descend")));
        assert_eq!(descents.count(), 256);
        assert!(!site.is_truncated());
    });
}

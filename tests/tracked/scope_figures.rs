//! The exact figures of scopes, and the recycling of their records.

use std::hint::black_box;
use std::sync::mpsc;
use std::thread;

use heaplens::{Scope, Usage, measure};
use heaplens_recorder::record::own_bytes;
use heaplens_tests::isolated;

fn block(bytes: usize) -> Vec<u8> {
    black_box(Vec::with_capacity(bytes))
}

fn figures(usage: Usage) -> [u64; 5] {
    let (live_blocks, live_bytes) = (usage.live_blocks(), usage.live_bytes());
    [
        usage.allocations(),
        usage.allocated_bytes(),
        usage.peak_bytes(),
        live_blocks,
        live_bytes,
    ]
}

#[test]
fn figures_follow_allocations_reallocations_and_frees() {
    isolated(|| {
        let outside = block(7);
        let (kept, usage) = measure(|| {
            drop((block(1000), block(24), outside));
            let mut grown = block(100);
            grown.reserve_exact(300);
            grown
        });
        assert_eq!(figures(usage), [4, 1424, 1024, 1, 300]);
        drop(kept);
    });
}

#[test]
fn a_block_that_is_grown_unrecorded_stays_in_its_scope() {
    isolated(|| {
        let scope = Scope::new();
        let mut grown = scope.run(|| block(100));
        heaplens::untracked(|| grown.reserve_exact(300));
        assert_eq!(figures(scope.usage()), [1, 100, 300, 1, 300]);
        thread::spawn(move || drop(grown)).join().unwrap();
        assert_eq!(figures(scope.usage()), [1, 100, 300, 0, 0]);
    });
}

#[test]
fn an_outer_scope_keeps_the_totals_of_recycled_inner_ones() {
    isolated(|| {
        let requests = |count| (0..count).for_each(|_| drop(Scope::new().run(|| block(10))));
        let (own_after_warm_up, usage) = measure(|| {
            requests(1000);
            let own = own_bytes();
            requests(19_000);
            own
        });
        assert_eq!(figures(usage), [20_000, 200_000, 10, 0, 0]);
        assert_eq!(own_bytes(), own_after_warm_up);
    });
}

#[test]
fn a_spawned_threads_recycled_scopes_count_once_it_has_ended() {
    isolated(|| {
        let requests = || (0..1000).for_each(|_| drop(measure(|| block(100_000))));
        let ((), usage) = measure(|| thread::spawn(requests).join().unwrap());
        assert_eq!(usage.allocated_bytes() / 100_000, 1000);
        assert_eq!(usage.peak_bytes() / 100_000, 1);
    });
}

#[test]
fn a_shared_thread_does_not_hide_the_peak_of_one_that_has_ended() {
    isolated(|| {
        let (_, usage) = measure(|| {
            let (started, start) = mpsc::channel();
            thread::spawn(move || {
                started.send(block(1 << 24)).unwrap();
                std::iter::repeat_with(thread::park).count()
            });
            drop(start.recv());
            thread::spawn(|| drop(block(1 << 20))).join().unwrap();
        });
        assert_eq!(usage.peak_bytes() >> 20, 1);
    });
}

#[test]
fn a_relay_of_scopes_does_not_pile_up() {
    isolated(|| {
        let outer = Scope::new();
        let mut last = outer.run(Scope::new);
        let mut relay = |jobs| {
            (0..jobs).for_each(|_| last = last.run(|| (block(10), Scope::new()).1));
            own_bytes()
        };
        assert_eq!(relay(2000), relay(10_000));
        assert_eq!(figures(outer.usage()), [12_000, 120_000, 10, 0, 0]);
    });
}

#[test]
fn a_block_that_c_freed_dies_when_its_address_is_reused() {
    isolated(|| {
        let free_in_c = || {
            let text = Box::into_raw(Box::new([b'x'; 500]));
            // SAFETY: the inner allocator of this test is `malloc`.
            unsafe { libc::free(black_box(text).cast()) };
        };
        let ((), usage) = measure(|| (0..100).for_each(|_| free_in_c()));
        assert_eq!((usage.allocations(), usage.live_blocks()), (100, 1));
    });
}

#[test]
fn threads_count_once_they_have_ended() {
    isolated(|| {
        for _ in 0..200 {
            let ((), usage) = measure(|| {
                thread::scope(|threads| _ = threads.spawn(|| drop(block(1 << 20))));
            });
            assert!(usage.peak_bytes() >= 1 << 20, "{usage:?}");
        }
    });
}

#[test]
fn a_thread_that_outlives_its_scope_is_shared_and_then_leaves_it() {
    isolated(|| {
        let (jobs, queue) = mpsc::sync_channel(0);
        let (results, done) = mpsc::sync_channel(0);
        let work = || {
            jobs.send(1 << 20).unwrap();
            done.recv().unwrap()
        };
        let serve = move || {
            for bytes in queue {
                drop(block(bytes));
                results.send(Scope::current().is_some()).unwrap();
            }
        };
        let ((_worker, was_in_scope), usage) = measure(|| (thread::spawn(serve), work()));
        assert!(was_in_scope && usage.peak_bytes() < 1 << 20, "{usage:?}");
        assert!(!work());
    });
}

#[test]
fn measuring_across_a_pause_fails() {
    isolated(|| {
        let paused =
            std::panic::catch_unwind(|| measure(|| (heaplens::pause(), heaplens::resume())));
        let message = paused.unwrap_err().downcast::<String>().unwrap();
        assert!(message.contains("tracking was paused"), "{message}");
    });
}

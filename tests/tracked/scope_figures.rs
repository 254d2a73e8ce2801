//! The exact figures of scopes, and the recycling of their records.

use std::hint::black_box;
use std::sync::mpsc;
use std::thread;

use heaplens::__private::own_bytes;
use heaplens::{Scope, Usage, measure};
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
        let message = paused.unwrap_err().downcast::<&str>().unwrap();
        assert!(message.contains("tracking was paused"), "{message}");
    });
}

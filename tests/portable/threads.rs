//! What the recorder learns of threads: their start, their parent and their exit.

use std::cell::RefCell;
use std::hint::black_box;
use std::sync::Barrier;
use std::thread;

use heaplens::{Counter, Scope, Snapshot, snapshot};
use heaplens_tests::isolated;

use crate::{lose, own_functions};

fn thread_name_of(heap: &Snapshot, size: u64) -> Option<&str> {
    let block = heap.instances().find(|block| block.size() == size);
    block.expect("the block is in the scope").thread()?.name()
}

#[test]
fn a_spawned_thread_inherits_the_scope_and_keeps_its_name() {
    let barrier = Barrier::new(2);
    let heaps = Scope::new().run(|| {
        thread::scope(|threads| {
            let worker = thread::Builder::new().name("wörker".into());
            let work = || {
                lose(12_345);
                barrier.wait();
                barrier.wait();
            };
            let worker = worker.spawn_scoped(threads, work).unwrap();
            barrier.wait();
            let while_it_runs = snapshot();
            barrier.wait();
            worker.join().unwrap();
            [while_it_runs, snapshot()]
        })
    });
    // macOS tells a thread's name only when it exits.
    for heap in &heaps[usize::from(cfg!(target_vendor = "apple"))..] {
        assert_eq!(thread_name_of(heap, 12_345), Some("wörker"));
    }
}

/// Allocates while its thread exits.
struct Farewell(usize);

impl Drop for Farewell {
    fn drop(&mut self) {
        drop(black_box(vec![0u8; 100]));
        if self.0 > 0 {
            lose(self.0);
        }
    }
}

thread_local!(static FAREWELL: RefCell<Option<Farewell>> = const { RefCell::new(None) });

fn run_thread_that_loses_at_exit(bytes: usize) {
    let thread = thread::spawn(move || FAREWELL.set(Some(Farewell(bytes))));
    thread.join().unwrap();
}

#[test]
fn a_leak_in_a_thread_local_destructor_belongs_to_the_scope() {
    let heap = Scope::new().run(|| {
        run_thread_that_loses_at_exit(777);
        snapshot()
    });
    assert_eq!((heap.bytes(), heap.blocks()), (777, 1), "{heap}");
    let site = heap.sites().next().unwrap();
    assert_eq!(own_functions(site.frames())[0], "lose");
}

#[test]
fn short_threads_leave_nothing_behind() {
    isolated(|| {
        let after_threads = |count| {
            (0..count).for_each(|_| run_thread_that_loses_at_exit(0));
            snapshot()
        };
        let before = after_threads(10);
        let after = after_threads(200);
        let diff = after.diff(&before);
        assert_eq!((diff.bytes(), diff.blocks()), (0, 0), "{diff}");
        assert!(after.gaps().is_empty());
        // A thread that is not seen to exit keeps its tables, of well over 10 kB.
        let own = |heap: &Snapshot| heap.counter(Counter::Own).unwrap();
        assert!(own(&after) < own(&before) + 200 * 10_000);
        assert_eq!(after.threads().len(), before.threads().len());
    });
}

#[test]
fn snapshots_and_busy_threads_lose_no_record() {
    let scope = Scope::new();
    let work = || {
        let mut lists = Vec::new();
        for round in 0..2000 {
            let mut list = black_box(vec![round; 3]);
            list.extend(0..20);
            lists.push(list);
        }
        lose(999);
    };
    let heap = scope.run(|| {
        let workers = [(); 4].map(|()| thread::spawn(work));
        while !workers.iter().all(|worker| worker.is_finished()) {
            black_box(snapshot());
        }
        workers
            .into_iter()
            .for_each(|worker| worker.join().unwrap());
        snapshot()
    });
    assert_eq!((heap.bytes(), heap.blocks()), (4 * 999, 4), "{heap}");
}

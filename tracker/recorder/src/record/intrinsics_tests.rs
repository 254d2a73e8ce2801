//! The atomics of dev builds are assembly, which neither loom nor ThreadSanitizer sees. Here real
//! threads race on them.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use super::intrinsics::{load_acquire, store_release, swap_acquire};

/// Repeats `step` on threads 0 and 1. It returns whether it saw a new write of the other thread.
///
/// A race needs the threads to overlap, so they go on until they often have. On one processor only
/// preemption makes them overlap, and a time limit ends the run.
fn race(step: impl Fn(usize) -> bool + Sync) {
    const MIN_OVERLAPS: usize = 200_000;
    let deadline = Instant::now() + Duration::from_secs(3);
    let overlaps = AtomicUsize::new(0);
    let run = |thread| {
        while overlaps.load(Relaxed) < MIN_OVERLAPS && Instant::now() < deadline {
            overlaps.fetch_add((0..1000).filter(|_| step(thread)).count(), Relaxed);
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| run(1));
        run(0);
    });
}

#[test]
fn each_operation_covers_one_whole_word() {
    let (first, second) = (usize::MAX / 3, usize::MAX / 5);
    let words = [1, first, 2].map(AtomicUsize::new);
    let contents = || words.each_ref().map(|word| word.load(Relaxed));

    assert_eq!(load_acquire(&words[1]), first);
    assert_eq!(contents(), [1, first, 2]);
    store_release(&words[1], second);
    assert_eq!(contents(), [1, second, 2]);
    assert_eq!(swap_acquire(&words[1], first), second);
    assert_eq!(contents(), [1, first, 2]);
}

#[test]
fn racing_swaps_neither_lose_nor_copy_a_value() {
    let [shared, held @ ..] = [0, 1, 2].map(AtomicUsize::new);
    let last_given = [1, 2].map(AtomicUsize::new);
    race(|thread| {
        let given = held[thread].load(Relaxed);
        let taken = swap_acquire(&shared, given);
        held[thread].store(taken, Relaxed);
        last_given[thread].swap(given, Relaxed) != taken
    });
    let mut values = [&shared, &held[0], &held[1]].map(|value| value.load(Relaxed));
    values.sort_unstable();
    assert_eq!(values, [0, 1, 2]);
}

#[test]
fn a_load_never_sees_part_of_a_store() {
    let (word, values) = (AtomicUsize::new(0), [0, usize::MAX]);
    race(|thread| {
        store_release(&word, values[thread]);
        let seen = load_acquire(&word);
        assert!(values.contains(&seen), "{seen:#x}");
        seen != values[thread]
    });
}

/// A store that is not ordered, such as a non-temporal one, lets the flag overtake the data.
#[test]
fn a_load_sees_what_was_written_before_the_store_that_it_reads() {
    #[repr(align(128))]
    struct CacheLine(AtomicUsize);
    let [data, flag, last_seen] = [0; 3].map(|zero| CacheLine(AtomicUsize::new(zero)));
    race(|thread| {
        if thread == 0 {
            let next = data.0.load(Relaxed) + 1;
            store_release(&data.0, next);
            store_release(&flag.0, next);
            return false;
        }
        let published = load_acquire(&flag.0);
        assert!(load_acquire(&data.0) >= published);
        last_seen.0.swap(published, Relaxed) != published
    });
}

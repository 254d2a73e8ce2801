//! What the destructors of a test's thread-locals allocate, once the harness has counted the test.

use std::cell::Cell;
use std::sync::Mutex;

use heaplens_tests::outcome;

use crate::support::{harness, lose, only};

fn when_the_thread_ends(work: fn()) {
    struct Last(Cell<fn()>);
    impl Drop for Last {
        fn drop(&mut self) {
            self.0.get()();
        }
    }
    thread_local!(static LAST: Last = const { Last(Cell::new(|| {})) });
    LAST.with(|last| last.0.set(work));
}

mod planted {
    use super::*;

    #[heaplens::test]
    #[ignore = "fails on purpose"]
    fn loses() {
        when_the_thread_ends(|| lose(310));
    }

    #[heaplens::test(repeat = 20)]
    #[ignore = "fails on purpose"]
    fn loses_after_repeating() {
        when_the_thread_ends(|| lose(320));
    }

    #[heaplens::test]
    #[should_panic]
    #[ignore = "fails on purpose"]
    fn loses_after_its_panic() {
        when_the_thread_ends(|| lose(330));
        panic!("as expected");
    }

    /// On Windows no thread can start while such a destructor runs.
    #[cfg(not(windows))]
    #[heaplens::test]
    #[ignore = "fails on purpose"]
    fn loses_on_a_new_thread() {
        when_the_thread_ends(|| std::thread::spawn(|| lose(340)).join().unwrap());
    }

    #[cfg(target_os = "linux")]
    static STEP: std::sync::Barrier = std::sync::Barrier::new(2);

    #[cfg(target_os = "linux")]
    extern "C" fn destructor(_: *mut libc::c_void) {
        STEP.wait();
        STEP.wait();
        lose(345);
    }

    /// This destructor runs after the recorder has seen the thread exit, as every destructor does with musl.
    #[cfg(target_os = "linux")]
    #[heaplens::test]
    #[ignore = "fails on purpose"]
    #[allow(unsafe_code)]
    fn loses_under_a_key() {
        std::thread::spawn(|| {
            STEP.wait();
            // So many make the recorder forget what it no longer needs.
            (0..2000).for_each(|_| drop(heaplens::Scope::new()));
            STEP.wait();
        });
        let mut key = 0;
        // SAFETY: `key` is writable, and the destructor does not use its value.
        unsafe {
            libc::pthread_key_create(&mut key, Some(destructor));
            libc::pthread_setspecific(key, std::ptr::dangling());
        }
    }

    /// glibc keeps the values of all keys but the first 32 in memory from `malloc`.
    #[cfg(target_os = "linux")]
    #[heaplens::test]
    #[ignore = "fails on purpose"]
    #[allow(unsafe_code)]
    fn loses_what_a_key_without_a_destructor_has() {
        let mut key = 0;
        // SAFETY: `key` is writable, and nothing reads its value.
        unsafe {
            (0..40).for_each(|_| _ = libc::pthread_key_create(&mut key, None));
            libc::pthread_setspecific(key, vec![0u8; 347].leak().as_ptr().cast());
        }
    }

    #[heaplens::test]
    #[ignore = "one of a group"]
    fn keeps() {
        static KEPT: Mutex<Vec<String>> = Mutex::new(Vec::new());
        when_the_thread_ends(|| KEPT.lock().unwrap().push("kept".repeat(9)));
    }

    #[heaplens::test(suppress = "support::lose")]
    #[ignore = "one of a group"]
    fn suppressed() {
        when_the_thread_ends(|| lose(350));
    }

    #[heaplens::test(heap = "watched")]
    #[ignore = "one of a group"]
    fn of_another_heap() {
        static WATCHED: heaplens::Heap = heaplens::Heap::named("watched");
        static CHUNK: [u8; 16] = [0; 16];
        WATCHED.allocated(CHUNK.as_ptr(), 16);
        WATCHED.freed(CHUNK.as_ptr());
        when_the_thread_ends(|| lose(355));
    }

    #[test]
    #[ignore = "one of a group"]
    fn unwatched() {
        when_the_thread_ends(|| lose(360));
    }
}

#[test]
fn a_loss_fails_the_program_and_names_its_test() {
    for threads in ["--test-threads=1", "--test-threads=9"] {
        let (has_passed, output) = outcome(harness().args([threads, "destructors::planted::"]));
        let failures = output.split("heaplens: test destructors::planted::");
        let failures: Vec<_> = failures.skip(1).collect();
        let expected = [
            ("loses has", "leak: 310 B lost"),
            ("loses_after_its_panic has", "leak: 330 B lost"),
            ("loses_after_repeating has", "leak: 320 B lost"),
            #[cfg(not(windows))]
            ("loses_on_a_new_thread has", "leak: 340 B lost"),
            #[cfg(target_os = "linux")]
            ("loses_under_a_key has", "leak: 345 B lost"),
            #[cfg(target_os = "linux")]
            ("loses_what_a_key_without", "leak: 347 B lost"),
        ];
        assert!(!has_passed && failures.len() == expected.len(), "{output}");
        for (failure, (name, leak)) in failures.iter().zip(expected) {
            assert!(failure.starts_with(name), "{output}");
            assert!(failure.contains(leak), "{output}");
        }
    }
}

#[test]
fn what_is_kept_or_excused_passes() {
    for name in ["keeps", "suppressed", "of_another_heap"] {
        let (has_passed, output) = outcome(&mut only(&format!("destructors::planted::{name}")));
        assert!(has_passed && output.contains("1 passed"), "{output}");
    }
}

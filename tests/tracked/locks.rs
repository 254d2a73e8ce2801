//! The program's own locks, and those of its libraries, never deadlock with the tracker's.

use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{io, panic, ptr, thread};

use heaplens::snapshot;
use heaplens_tests::{Isolation, Scratch, dev_or_release, isolated, repetitions, unless_sanitized};

use crate::support::{beside, churn, instance_at, only_site, recorded_size, was_allocated_in};

allocation_sites!(known_site);

/// Runs `main` while two threads allocate and one takes snapshots and prints them.
fn under_load<R>(main: impl FnOnce() -> R) -> R {
    let _block = known_site(4321);
    let report = |_| assert!(snapshot().to_string().contains("tracked::"));
    let result = beside(2, churn, || beside(1, report, main));
    let after = snapshot();
    assert!(
        after
            .instances()
            .any(|block| block.size() == 4321 && was_allocated_in(&block, "known_site"))
    );
    result
}

/// If all of them polled the tracker's lock, its holder would get no processor.
#[test]
fn thousands_of_threads_end_together() {
    isolated(|| {
        let threads = unless_sanitized(2000);
        let end = Barrier::new(threads);
        thread::scope(|scope| {
            for _ in 0..threads {
                let builder = thread::Builder::new().stack_size(64 << 10);
                let work = || (known_site(77), end.wait());
                builder.spawn_scoped(scope, move || drop(work())).unwrap();
            }
        });
        assert!(
            snapshot()
                .instances()
                .all(|block| !was_allocated_in(&block, "known_site"))
        );
    });
}

/// `parking_lot` allocates while it holds all its bucket locks, when the first threads park.
#[test]
fn threads_that_start_together_and_contend_on_parking_lot_locks() {
    const THREADS: usize = 32;
    Isolation::times(repetitions(unless_sanitized(dev_or_release(50, 200)), 200)).run(|| {
        let start = Barrier::new(THREADS);
        let blocks = parking_lot::Mutex::new(Vec::new());
        let log = parking_lot::RwLock::new(String::new());
        let contend = |number: usize| {
            start.wait();
            for step in 0..4 {
                let mut blocks = blocks.lock();
                blocks.push(known_site(333));
                // Holding the lock across this makes the others park.
                thread::yield_now();
                drop(blocks);
                churn(number * 4 + step);
                log.write().push_str(&number.to_string());
            }
            println!("thread {number} sees {} bytes", log.read().len());
        };
        thread::scope(|scope| {
            for number in 0..THREADS {
                scope.spawn(move || contend(number));
            }
        });
        let recorded = snapshot()
            .instances()
            .filter(|block| block.size() == 333)
            .count();
        assert_eq!(recorded, THREADS * 4);
    });
}

#[test]
fn threads_that_print_backtraces_while_others_allocate_and_report() {
    fn print_backtraces() {
        for step in 0..unless_sanitized(20) {
            let from_crate = format!("{:?}", backtrace::Backtrace::new());
            let from_std = std::backtrace::Backtrace::force_capture().to_string();
            assert!(
                from_crate.contains("print_backtraces") && from_std.contains("print_backtraces")
            );
            println!("{from_crate}{from_std}");
            // The crate holds its lock during these callbacks.
            backtrace::trace(|frame| {
                backtrace::resolve_frame(frame, |_| churn(step));
                true
            });
        }
    }
    isolated(|| {
        under_load(|| {
            let threads = [(); 3].map(|()| thread::spawn(print_backtraces));
            threads
                .into_iter()
                .for_each(|thread| thread.join().unwrap());
        });
    });
}

#[test]
fn caught_panics_that_print_backtraces() {
    fn panic_repeatedly() {
        for step in 0..unless_sanitized(50) {
            let payload = panic::catch_unwind(|| panic!("planned {step}")).unwrap_err();
            let message: &String = payload.downcast_ref().unwrap();
            assert_eq!(
                recorded_size(message.as_ptr()),
                Some(message.capacity() as u64)
            );
        }
    }
    Isolation::for_each("RUST_BACKTRACE", &["1"]).run(|| {
        under_load(|| {
            let threads = [(); 2].map(|()| thread::spawn(panic_repeatedly));
            threads
                .into_iter()
                .for_each(|thread| thread.join().unwrap());
        });
    });
}

#[test]
fn allocating_under_the_loaders_lock() {
    static STEP: AtomicUsize = AtomicUsize::new(0);
    unsafe extern "C" fn callback(
        _: *mut libc::dl_phdr_info,
        _: usize,
        kept: *mut c_void,
    ) -> c_int {
        // Backwards, to reach code that the other threads have not run yet.
        churn(usize::MAX - STEP.fetch_add(1, Ordering::Relaxed));
        thread::yield_now();
        // SAFETY: `iterate` passes a `Vec<u8>` that nothing else uses meanwhile.
        unsafe { *kept.cast() = known_site(555) };
        0
    }
    #[inline(never)]
    fn iterate() -> Vec<u8> {
        let mut kept = Vec::new();
        // SAFETY: the callback takes its last argument for a `Vec<u8>`.
        unsafe { libc::dl_iterate_phdr(Some(callback), ptr::from_mut(&mut kept).cast()) };
        black_box(kept)
    }
    // The risk is greatest while the unwinder's caches are cold.
    Isolation::times(3).run(|| {
        let kept = under_load(|| (0..100).fold(Vec::new(), |_, _| iterate()));
        let after = snapshot();
        assert!(was_allocated_in(
            &instance_at(&after, kept.as_ptr()).unwrap(),
            "iterate"
        ));
    });
}

#[test]
fn reporting_while_another_thread_holds_stderr_and_stdout() {
    isolated(|| {
        let scratch = Scratch::create();
        let report = || {
            let before = snapshot();
            let _block = known_site(4321);
            let after = snapshot();
            assert_eq!(only_site(&after, "known_site").bytes(), 4321);
            assert!(format!("{after:#}").contains("known_site"));
            after.save(scratch.join("after.heaplens")).unwrap();
            after
                .diff(&before)
                .write_flamegraph(scratch.join("grew.svg"))
                .unwrap();
            after
                .diff(&after)
                .write_flamegraph(scratch.join("empty.svg"))
                .unwrap();
        };
        thread::scope(|scope| {
            let _locks = (io::stderr().lock(), io::stdout().lock());
            let reporter = scope.spawn(|| panic::catch_unwind(report));
            // A failure must not need stderr to end this loop.
            panic::set_hook(Box::new(|failure| {
                let message = format!("{failure}\n");
                // SAFETY: the pointer and the length describe `message`.
                unsafe { libc::write(2, message.as_ptr().cast(), message.len()) };
            }));
            for step in (0..).take_while(|_| !reporter.is_finished()) {
                churn(step);
                thread::yield_now();
            }
            assert!(reporter.join().unwrap().is_ok());
        });
    });
}

//! heaplens works on a stack of its own where a thread has too little.

#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]

use std::hint::black_box;
use std::{mem, panic, thread};

use heaplens::{Capture, Snapshot, Verdict};
use heaplens_tests::{Isolation, Scratch, isolated};

use crate::support::beside;

fn on_small_stack<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    let builder = thread::Builder::new().stack_size(32 << 10);
    thread::scope(|scope| builder.spawn_scoped(scope, work).unwrap().join().unwrap())
}

fn with_references() -> Snapshot {
    Capture::new().references(true).take().unwrap()
}

#[test]
fn every_report_is_made() {
    isolated(|| {
        let folder = Scratch::create();
        on_small_stack(|| {
            let before = heaplens::snapshot();
            let _kept = black_box(vec![0u8; 70_001]);
            let heap = with_references();
            let diff = heap.diff(&before);
            for text in [
                heap.to_string(),
                heap.to_json(),
                diff.to_string(),
                diff.to_folded(),
            ] {
                assert!(text.contains("every_report_is_made"), "{text}");
            }
            assert!(!heap.to_pprof().is_empty());
            heap.write_flamegraph(folder.join("heap.svg")).unwrap();
            heap.save(folder.join("heap.heaplens")).unwrap();
            let loaded = Snapshot::load(folder.join("heap.heaplens")).unwrap();
            assert_eq!(loaded.bytes(), heap.bytes());
        });
    });
}

#[test]
fn a_check_gives_its_verdict() {
    Isolation::for_each("RUST_BACKTRACE", &["1"]).run(|| {
        on_small_stack(|| {
            let report = heaplens::check(|| mem::forget(black_box(vec![1u8; 100])));
            assert!(report.to_string().contains("lost"), "{report}");
            assert!(
                panic::catch_unwind(panic::AssertUnwindSafe(|| report.assert_no_leak())).is_err()
            );
            let mut kept = Vec::new();
            let short = heaplens::Check::new().max_iterations(2_000);
            let report = short.run(move || kept.push(vec![1u8; 100]));
            let finding = report.findings().next().unwrap();
            assert_eq!(
                (report.verdict(), finding.is_lost()),
                (Verdict::Leak, Some(false))
            );
        });
    });
}

/// Each thread is mostly inside a capture of its own, and so on a stack of heaplens's.
#[test]
fn a_threads_variables_hold_while_heaplens_works_for_it() {
    isolated(|| {
        let capture_with_a_block = |_| {
            on_small_stack(|| {
                let kept = black_box(vec![0u8; 7001]);
                for _ in 0..3 {
                    let heap = with_references();
                    let mut blocks = heap
                        .instances()
                        .filter(|block| block.size() == 7001)
                        .peekable();
                    assert!(blocks.peek().is_some());
                    assert!(blocks.all(|block| block.is_lost() != Some(true)), "{heap}");
                }
                drop(kept);
            })
        };
        beside(2, capture_with_a_block, || {
            (0..3).for_each(capture_with_a_block)
        });
    });
}

#[test]
fn a_panic_reaches_the_caller() {
    isolated(|| {
        panic::set_hook(Box::new(|_| ()));
        heaplens::set_allocator_figures(|| panic!("no figures"));
        let payload = on_small_stack(|| panic::catch_unwind(heaplens::remote::metrics));
        assert_eq!(payload.unwrap_err().downcast_ref(), Some(&"no figures"));
    });
}

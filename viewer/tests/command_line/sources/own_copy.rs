#![cfg(test)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;

use heaplens::Tracker;

/// Hides the tracker's type from whoever wraps this.
struct Outer(Tracker<System>);

unsafe impl GlobalAlloc for Outer {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { self.0.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { self.0.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOC: Outer = Outer(Tracker::system());

fn known_leak() {
    std::mem::forget(black_box(vec![1u8; 300]));
}

#[test]
fn bad_plain() {
    known_leak();
}

#[test]
fn bad_beside_a_check() {
    heaplens::check(|| drop(black_box(vec![1u8; 10]))).assert_no_leak();
    known_leak();
}

#[heaplens::test(suppress = "known_leak")]
fn good_suppressed() {
    known_leak();
}

#[test]
fn good_with_a_check_that_suppresses() {
    let check = heaplens::Check::new().suppress("known_leak");
    check.max_iterations(100).run(known_leak).assert_no_leak();
}

#[test]
fn good_with_a_leak_that_it_expects() {
    let report = std::thread::spawn(|| heaplens::check(known_leak));
    assert_eq!(report.join().unwrap().verdict(), heaplens::Verdict::Leak);
}

#[test]
fn good_whose_snapshots_cover_the_process() {
    assert!(heaplens::snapshot().bytes() > 0);
}

#[test]
fn good_whose_blocks_are_recorded_once() {
    assert_eq!(
        heaplens::measure(|| black_box(Box::new(1u8)))
            .1
            .allocations(),
        1
    );
}

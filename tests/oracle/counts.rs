//! Counts live bytes and blocks from the first allocation, and compares snapshots with that.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{RwLock, RwLockReadGuard};
use std::thread;
use std::time::Duration;

use crate::witness::looking_away;

/// A prime, so that checks fall on different steps of a workload's loops.
const CALLS_BETWEEN_CHECKS: u64 = 9973;

static BYTES: AtomicU64 = AtomicU64::new(0);
static BLOCKS: AtomicU64 = AtomicU64::new(0);
static CALLS: AtomicU64 = AtomicU64::new(0);
static IS_CHECKING: AtomicBool = AtomicBool::new(false);
static IS_CHECK_DUE: AtomicBool = AtomicBool::new(false);
/// Shared by calls to the allocator. A check takes it alone, so that the heap holds still.
static HEAP: RwLock<()> = RwLock::new(());

pub fn begin_change() -> RwLockReadGuard<'static, ()> {
    HEAP.read().unwrap_or_else(|poison| poison.into_inner())
}

pub fn count(freed: Option<usize>, allocated: Option<usize>) {
    if let Some(size) = freed {
        BYTES.fetch_sub(size as u64, SeqCst);
        BLOCKS.fetch_sub(1, SeqCst);
    }
    if let Some(size) = allocated {
        BYTES.fetch_add(size as u64, SeqCst);
        BLOCKS.fetch_add(1, SeqCst);
    }
}

/// Another thread takes the snapshots, since this one may be in the middle of anything.
pub fn wait_for_check_if_due() {
    if CALLS
        .fetch_add(1, SeqCst)
        .is_multiple_of(CALLS_BETWEEN_CHECKS)
    {
        IS_CHECK_DUE.store(true, SeqCst);
        while IS_CHECK_DUE.load(SeqCst) && IS_CHECKING.load(SeqCst) {
            thread::sleep(Duration::from_micros(200));
        }
    }
}

/// Compares totals many times while the workload runs, and once after it.
pub fn assert_equal_during(workload: impl FnOnce() + Send) {
    let mut comparisons = Vec::with_capacity(1000);
    let has_started = AtomicBool::new(false);
    thread::scope(|scope| {
        let worker = scope.spawn(|| {
            while !has_started.load(SeqCst) {
                thread::yield_now();
            }
            workload();
        });
        IS_CHECKING.store(true, SeqCst);
        has_started.store(true, SeqCst);
        while !worker.is_finished() && comparisons.len() < comparisons.capacity() {
            if IS_CHECK_DUE.load(SeqCst) {
                comparisons.push(recorded_and_counted());
                IS_CHECK_DUE.store(false, SeqCst);
            }
            thread::sleep(Duration::from_micros(200));
        }
        IS_CHECKING.store(false, SeqCst);
    });
    assert!(comparisons.len() >= 3, "only {} checks", comparisons.len());
    comparisons.push(recorded_and_counted());
    for (check, [recorded, counted]) in comparisons.iter().enumerate() {
        assert_eq!(recorded, counted, "(bytes, blocks) at check {check}");
    }
    println!("{} totals compared", comparisons.len());
}

fn recorded_and_counted() -> [(u64, u64); 2] {
    let _stillness = HEAP.write().unwrap();
    looking_away(|| {
        let snapshot = heaplens::snapshot();
        let counted = (BYTES.load(SeqCst), BLOCKS.load(SeqCst));
        [(snapshot.bytes(), snapshot.blocks()), counted]
    })
}

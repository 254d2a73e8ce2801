//! Compares each block's recorded stack with what `backtrace` sees at the same call.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use heaplens_recorder::record::{STATUS, stack_of_block};

/// A stack that is no deeper than this must be recorded whole.
const PROMISED_DEPTH: usize = 256;
/// A recorded stack may start with the witness, its closure and the tracker's method.
const MAX_INNER_FRAMES: usize = 3;
const BUFFER_FRAMES: usize = 2048;
const GAP: usize = 0;
/// Under an emulator `backtrace` is slow, so past the count that a test demands it gets a sample.
const EMULATED_STRIDE: u64 = 29;

static IS_COMPARING: AtomicBool = AtomicBool::new(false);
static SAMPLE_FROM: AtomicU64 = AtomicU64::new(u64::MAX);
static SEEN: AtomicU64 = AtomicU64::new(0);
static COMPARED: AtomicU64 = AtomicU64::new(0);
static DIFFERENT: AtomicU64 = AtomicU64::new(0);
/// An allocator may not panic, so the failure waits here.
static FIRST_DIFFERENCE: OnceLock<String> = OnceLock::new();

/// Checks every stack that allocates during the workload, of which there must be `at_least`.
pub fn assert_equal_during(at_least: u64, workload: impl FnOnce()) {
    assert_equal_with_fallbacks(at_least, 0, workload);
}

/// The same, where exactly `expected` stacks are beyond the fast unwinder.
pub fn assert_equal_with_fallbacks(at_least: u64, expected: usize, workload: impl FnOnce()) {
    if heaplens_tests::is_emulated() {
        SAMPLE_FROM.store(at_least, SeqCst);
    }
    let fallbacks_before = STATUS.fallback_unwinds.load(SeqCst);
    IS_COMPARING.store(true, SeqCst);
    workload();
    IS_COMPARING.store(false, SeqCst);
    let fallbacks = STATUS.fallback_unwinds.load(SeqCst) - fallbacks_before;

    let (compared, different) = (COMPARED.load(SeqCst), DIFFERENT.load(SeqCst));
    if let Some(first) = FIRST_DIFFERENCE.get() {
        panic!("{different} of {compared} stacks differ; the first:\n{first}");
    }
    assert!(compared >= at_least, "only {compared} stacks were compared");
    if cfg!(all(
        any(target_arch = "x86_64", target_arch = "aarch64"),
        not(heaplens_portable)
    )) {
        assert_eq!(
            fallbacks, expected,
            "stacks that compare `backtrace` with itself"
        );
    }
    println!("{compared} stacks compared");
}

/// `marker` is the address of a local of the witness: frames above it are the witness's callers.
pub fn compare(block: *const u8, marker: usize) {
    if !IS_COMPARING.load(SeqCst) {
        return;
    }
    let seen = SEEN.fetch_add(1, SeqCst);
    if seen < SAMPLE_FROM.load(SeqCst) || seen.is_multiple_of(EMULATED_STRIDE) {
        compare_now(block, marker);
    }
}

#[inline(never)]
fn compare_now(block: *const u8, marker: usize) {
    let (mut traced, mut depth) = ([0; BUFFER_FRAMES], 0);
    // SAFETY: on Linux this is `_Unwind_Backtrace`, which any number of threads may call at once.
    unsafe {
        backtrace::trace_unsynchronized(|frame| {
            if (depth > 0 || frame.sp().addr() > marker) && !frame.ip().is_null() {
                traced[depth] = frame.ip().addr();
                depth += 1;
            }
            depth < BUFFER_FRAMES
        });
    }
    let traced = &traced[..depth];
    let mut recorded = [0; BUFFER_FRAMES];
    let recorded = stack_of_block(block as usize, &mut recorded).map(|depth| &recorded[..depth]);

    COMPARED.fetch_add(1, SeqCst);
    if !recorded.is_some_and(|recorded| agree(recorded, traced)) {
        DIFFERENT.fetch_add(1, SeqCst);
        FIRST_DIFFERENCE.get_or_init(|| format!("recorded {recorded:x?}\n  traced {traced:x?}"));
    }
}

/// Both are innermost first. Only a stack past the depth limit may lack its middle.
fn agree(recorded: &[usize], traced: &[usize]) -> bool {
    let starts = 0..recorded.len().min(MAX_INNER_FRAMES + 1);
    starts.map(|start| &recorded[start..]).any(|recorded| {
        let Some(gap) = recorded.iter().position(|&address| address == GAP) else {
            return recorded == traced;
        };
        let (inner, outer) = (&recorded[..gap], &recorded[gap + 1..]);
        (PROMISED_DEPTH..traced.len()).contains(&(inner.len() + outer.len()))
            && !inner.is_empty()
            && !outer.is_empty()
            && traced.starts_with(inner)
            && traced.ends_with(outer)
    })
}

#[test]
fn the_comparison_rejects_wrong_stacks() {
    assert!(agree(&[9, 1, 2, 3], &[1, 2, 3]));
    for wrong in [
        &[1, 2][..],
        &[2, 3],
        &[1, 7, 3],
        &[1, GAP, 3],
        &[1, 2, 3, GAP],
        &[],
    ] {
        assert!(!agree(wrong, &[1, 2, 3]), "{wrong:?}");
    }
    assert!(!agree(&[9, 9, 9, 9, 1], &[1]));

    let deep: Vec<usize> = (1..=600).collect();
    assert!(agree(&[&deep[..300], &[GAP], &deep[500..]].concat(), &deep));
    assert!(!agree(
        &[&deep[..300], &[GAP], &deep[500..599]].concat(),
        &deep
    ));
}

//! Marks that contradict each other are counted and shown, and harm nothing.

use heaplens::{Heap, MisuseKind, Snapshot, snapshot};
use heaplens_tests::{Scratch, isolated};

use super::{callers, figures};

static SLAB: Heap = Heap::named("slab");

callers!(frees; |block: &[u8]| -> () { SLAB.freed(block.as_ptr()) });
callers!(overlaps; |block: &[u8]| -> () { SLAB.allocated(block.as_ptr(), block.len()) });

/// Checks a saved snapshot, in which all misuse is of one kind and passes through `function`.
#[track_caller]
fn assert_misuse(kind: MisuseKind, count: u64, function: &str, text: &str) {
    let scratch = Scratch::create();
    snapshot().save(scratch.join("misused")).unwrap();
    let loaded = Snapshot::load(scratch.join("misused")).unwrap();
    let misuses: Vec<_> = loaded.heaps().flat_map(|heap| heap.misuses()).collect();
    assert_eq!(
        misuses.iter().map(|misuse| misuse.count()).sum::<u64>(),
        count,
        "{loaded}"
    );
    for misuse in misuses {
        assert_eq!(misuse.kind(), kind);
        assert!(misuse.frames().any(|frame| {
            frame
                .function()
                .is_some_and(|name| name.ends_with(function))
        }));
    }
    let report = loaded.to_string();
    let (_, shown) = report
        .split_once(&format!("misuse of heap slab: {text}"))
        .expect(&report);
    assert!(shown.lines().nth(1).unwrap().contains(function), "{report}");
    assert!(loaded.to_json().contains(r#""misuses":[{"count":"#));
}

#[test]
fn a_free_of_an_unknown_block() {
    isolated(|| {
        let memory = std::hint::black_box(vec![0u8; 100]);
        (0..3).for_each(|at| frees(&memory[at..]));
        assert_misuse(
            MisuseKind::UnknownBlock,
            3,
            "frees",
            "free of an unknown block",
        );
    });
}

#[test]
fn a_double_free() {
    isolated(|| {
        let memory = std::hint::black_box(vec![0u8; 100]);
        SLAB.allocated(memory.as_ptr(), 10);
        (0..2).for_each(|_| frees(&memory));
        assert_misuse(MisuseKind::DoubleFree, 1, "frees", "double free, 1 time");
    });
}

#[test]
fn blocks_that_overlap_nearby_far_apart_or_past_their_memory() {
    isolated(|| {
        let memory = vec![0u8; 1 << 20];
        let pairs = [
            (0..64, 0..64),
            (1000..1200, 1150..1160),
            (2100..2110, 2000..2200),
            (9000..500_000, 400_000..400_100),
        ];
        for (first, second) in pairs {
            SLAB.allocated(memory[first.start..].as_ptr(), first.len());
            overlaps(&memory[second]);
        }
        assert_misuse(MisuseKind::Overlap, 4, "overlaps", "overlapping block");
        assert_eq!(snapshot().heap("slab").bytes(), 64 + 10 + 200 + 491_000);

        SLAB.allocated(memory[memory.len() - 10..].as_ptr(), 5000);
        let after = snapshot();
        let slab = after.heaps().next().unwrap();
        assert_eq!(slab.misuses().map(|misuse| misuse.count()).sum::<u64>(), 5);
        assert_eq!(slab.reserved_bytes(), 1 << 20);
    });
}

#[test]
fn nonsense_does_not_panic_or_hang() {
    isolated(|| {
        for address in [0, 1, 4096, 1 << 46, usize::MAX - 10, usize::MAX] {
            for size in [0, 1, 100, usize::MAX / 2, usize::MAX] {
                let block = std::ptr::without_provenance(address);
                SLAB.allocated(block, size);
                assert!(!snapshot().to_string().is_empty());
                SLAB.freed(block);
                SLAB.freed_within(block, size);
            }
        }
        assert_eq!(snapshot().heap("slab").blocks(), 0);
    });
}

#[test]
fn a_block_from_a_pause_or_from_untracked_comes_back_without_misuse() {
    isolated(|| {
        let memory = std::hint::black_box(vec![0u8; 100]);
        heaplens::untracked(|| SLAB.allocated(memory.as_ptr(), 10));
        heaplens::pause();
        SLAB.allocated(memory[10..].as_ptr(), 10);
        heaplens::resume();
        assert_eq!(figures("slab"), [0, 100, 100]);
        [0, 10].into_iter().for_each(|at| frees(&memory[at..]));
        assert_eq!(figures("slab"), [0, 100, 100]);
    });
}

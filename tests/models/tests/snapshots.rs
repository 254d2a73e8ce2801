//! Snapshots that race with the tracker's `alloc`, `realloc` and `dealloc`.
//!
//! Each model lists exactly what can be seen. So it also fails if loom never reaches a state.

#![cfg(target_os = "linux")]

use std::alloc::{GlobalAlloc, Layout};
use std::collections::BTreeSet;
use std::ptr::without_provenance_mut;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use heaplens_models::{Block, Snapshot, Tracker, rolling_walk, snapshot};
use loom_std::model::{Racer, as_thread, outcomes, race};
use loom_std::sync::atomic::AtomicUsize;

/// Addresses under the lock that a snapshot takes first, and under the one that it takes last.
/// Each is at the top of its region, where a snapshot starts to read.
const FIRST: usize = 0x2_ff80;
const LAST: usize = 0x3_ff80;
/// Keeps an address in the same chain and slot of the table. Here a region gets slots with its
/// second block, so a model's first block near `LAST` adds them, and a neighbour spills into the
/// chain.
const ADJACENT: usize = 8;
/// Keeps an address under the same lock, but in a region that the table does not have yet.
const FAR: usize = 0x2_0000;

/// An allocator whose every call is this closure. Nothing is stored at the address that it gives.
struct Scripted<F>(F);

// SAFETY: not upheld, but only the tracker calls it, and that never touches a block.
unsafe impl<F: Fn() -> usize> GlobalAlloc for Scripted<F> {
    unsafe fn alloc(&self, _: Layout) -> *mut u8 {
        without_provenance_mut(self.0())
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {
        self.0();
    }

    unsafe fn realloc(&self, _: *mut u8, _: Layout, _: usize) -> *mut u8 {
        without_provenance_mut(self.0())
    }
}

fn layout(size: u64) -> Layout {
    Layout::array::<u8>(size as usize).unwrap()
}

fn alloc((address, size): Block) {
    // SAFETY: neither the tracker nor `Scripted` touches the memory of a block.
    unsafe { Tracker::new(Scripted(|| address)).alloc(layout(size)) };
}

/// `inner` runs when the wrapped allocator has the block back.
fn free_with((address, size): Block, inner: impl Fn()) {
    let tracker = Tracker::new(Scripted(|| (inner(), 0).1));
    // SAFETY: neither the tracker nor `Scripted` touches the memory of a block.
    unsafe { tracker.dealloc(without_provenance_mut(address), layout(size)) };
}

fn realloc_with(old: Block, new: Block, inner: impl Fn()) {
    let tracker = Tracker::new(Scripted(|| (inner(), new.0).1));
    // SAFETY: neither the tracker nor `Scripted` touches the memory of a block.
    unsafe { tracker.realloc(without_provenance_mut(old.0), layout(old.1), new.1 as usize) };
}

fn free(block: Block) {
    free_with(block, || ());
}

fn realloc(old: Block, new: Block) {
    realloc_with(old, new, || ());
}

/// Takes threads 0 and 1 past their first allocation, and leaves `blocks` live.
fn set_up(blocks: &[Block]) -> Snapshot {
    for (thread, address) in [FIRST, LAST].into_iter().enumerate() {
        as_thread(thread, || {
            alloc((address, 1));
            free((address, 1));
        });
    }
    as_thread(0, || blocks.iter().copied().for_each(alloc));
    snapshot()
}

fn racer(work: impl FnOnce() + Send + 'static) -> Racer {
    Box::new(work)
}

fn sorted<const N: usize>(mut blocks: [Block; N]) -> Vec<Block> {
    blocks.sort_unstable();
    blocks.into()
}

#[track_caller]
fn assert_left(blocks: &[Block]) {
    let last = snapshot();
    assert_eq!((&*last.blocks, &*last.moving), (blocks, &[][..]));
}

#[test]
fn a_snapshot_is_one_moment_of_a_thread_that_allocates_and_then_frees() {
    for (old, new) in [(FIRST, LAST), (LAST, FIRST), (FIRST, FIRST + ADJACENT)] {
        let (old, new) = ((old, 10), (new, 20));
        let seen = outcomes(move || {
            let before = set_up(&[old]);
            let replace = move || {
                alloc(new);
                free(old);
            };
            let (during, after) = (race([racer(replace)], snapshot), snapshot());
            assert_eq!(after.blocks, [new]);
            assert_eq!([during.young, after.young].concat(), [new]);
            (during.blocks, during.allocations - before.allocations)
        });
        let moments = [(vec![old], 0), (sorted([old, new]), 1), (vec![new], 1)];
        assert_eq!(seen, moments.into());
    }
}

#[test]
fn a_block_in_realloc_is_seen_exactly_once() {
    let moves = [
        (FIRST, FIRST),
        (FIRST, FIRST + FAR),
        (FIRST, LAST),
        (LAST, FIRST),
        (FIRST, 0),
    ];
    for (old, new) in moves {
        let (old, asked) = ((old, 10), (new, 20));
        let new = if new == 0 { old } else { asked };
        let seen = outcomes(move || {
            set_up(&[old]);
            let during = race([racer(move || realloc(old, asked))], snapshot);
            assert_left(&[new]);
            (during.blocks, during.moving)
        });
        let moments = [
            (vec![old], vec![]),
            (vec![], vec![old]),
            (vec![new], vec![]),
        ];
        assert_eq!(seen, moments.into());
    }
}

const OLD: Block = (FIRST, 10);
const MOVED: Block = (LAST, 20);
const REUSED: Block = (FIRST, 30);

/// What snapshots see while `release` gives up `OLD`, whose address another thread gets at once.
fn seen_with_reuse(release: fn(&dyn Fn()), left: &'static [Block]) -> BTreeSet<[Vec<Block>; 2]> {
    outcomes(move || {
        set_up(&[OLD]);
        let is_free = Arc::new(AtomicUsize::new(0));
        let set_free = Arc::clone(&is_free);
        let reuse = move || {
            while is_free.load(Acquire) == 0 {
                loom_std::thread::yield_now();
            }
            alloc(REUSED);
        };
        let release = move || release(&|| set_free.store(1, Release));
        let during = race([racer(release), racer(reuse)], snapshot);
        assert_left(left);
        [during.blocks, during.moving]
    })
}

#[test]
fn a_free_never_takes_the_record_of_the_next_block_at_its_address() {
    let seen = seen_with_reuse(|inner| free_with(OLD, inner), &[REUSED]);
    let moments = [vec![OLD], vec![], vec![REUSED]];
    assert_eq!(seen, moments.map(|blocks| [blocks, vec![]]).into());
}

#[test]
fn the_old_address_of_a_realloc_can_be_reused_before_it_returns() {
    let seen = seen_with_reuse(|inner| realloc_with(OLD, MOVED, inner), &[REUSED, MOVED]);
    let moments = [
        [vec![OLD], vec![]],
        [vec![], vec![OLD]],
        [vec![REUSED], vec![OLD]],
        [vec![MOVED], vec![]],
        [vec![REUSED, MOVED], vec![]],
    ];
    assert_eq!(seen, moments.into());
}

#[test]
fn reallocs_that_cross_between_two_shards_do_not_deadlock() {
    let up = ((FIRST, 10), (LAST + ADJACENT, 11));
    let down = ((LAST, 20), (FIRST + ADJACENT, 21));
    let seen = outcomes(move || {
        set_up(&[up.0, down.0]);
        let racers = [up, down].map(|(old, new)| racer(move || realloc(old, new)));
        let during = race(racers, snapshot);
        assert_left(&[down.1, up.1]);
        let blocks = during.blocks.iter().chain(&during.moving);
        let mut sizes: Vec<_> = blocks.map(|block| block.1).collect();
        sizes.sort_unstable();
        sizes
    });
    let moments = [[10, 20], [10, 21], [11, 20], [11, 21]];
    assert_eq!(seen, moments.map(Vec::from).into());
}

#[test]
fn two_threads_that_find_a_region_missing_add_it_once() {
    let blocks = [(FIRST + FAR, 10), (FIRST + FAR + ADJACENT, 20)];
    let seen = outcomes(move || {
        set_up(&[]);
        let during = race(blocks.map(|block| racer(move || alloc(block))), snapshot);
        assert_left(&blocks);
        // A block in a second copy of the region would be listed, but never found again.
        as_thread(0, || blocks.into_iter().for_each(free));
        assert_left(&[]);
        during.blocks
    });
    let moments = [vec![], vec![blocks[0]], vec![blocks[1]], blocks.into()];
    assert_eq!(seen, moments.into());
}

#[test]
fn a_thread_can_start_during_a_snapshot() {
    let seen = outcomes(|| {
        let before = set_up(&[]);
        // Threads 0 and 1 have allocated before, and the set-up thread has not.
        let taken = Arc::new(std::sync::OnceLock::new());
        let keep = Arc::clone(&taken);
        race([racer(move || keep.set(snapshot()).unwrap())], || {
            alloc(OLD)
        });
        assert_left(&[OLD]);
        let during: &Snapshot = taken.get().unwrap();
        (
            during.blocks.clone(),
            during.allocations - before.allocations,
        )
    });
    assert_eq!(seen, [(vec![], 0), (vec![OLD], 1)].into());
}

#[test]
fn a_rolling_walk_meets_a_lasting_block_once_while_its_neighbours_change() {
    let [below, lasting, above] =
        [0, 1, 2].map(|index| (FIRST + index * ADJACENT, 10 + index as u64));
    let seen = outcomes(move || {
        set_up(&[lasting, above]);
        let change = move || {
            free(above);
            alloc(below);
        };
        race([racer(change)], rolling_walk)
    });
    let moments = [vec![lasting, above], vec![lasting], vec![below, lasting]];
    assert_eq!(seen, moments.into());
}

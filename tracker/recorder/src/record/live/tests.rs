//! The live table against a plain map.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::record::local::{Mode, ModeGuard};

/// No allocator returns addresses from here, so other tests' blocks stay apart.
const BASE: usize = 0xf << (usize::BITS - 4);

#[derive(Clone, Debug)]
enum Operation {
    Insert(usize, Record),
    Remove(usize),
    FindBacking(usize),
}

/// Crowded lines and granules, the edges of lines and regions, and regions that share a bucket.
fn address() -> impl Strategy<Value = usize> {
    let region = prop::sample::select(vec![0, 1, 2, 1 << 10 | 1, 1 << 19]);
    let aligned = (0..20usize).prop_map(|word| word * 8);
    let offset = prop_oneof![0..12usize, 120..136usize, 0xfff6..0x10000usize, aligned];
    (region, offset).prop_map(|(region, offset)| region << REGION_SHIFT | offset)
}

/// Around the limits of what a slot holds, and of an entry.
fn operation() -> impl Strategy<Value = Operation> {
    let size = prop_oneof![
        6 => 0..300u64,
        1 => 1022..1026u64,
        1 => (4 << 30) - 2..(4u64 << 30) + 2,
        1 => 0..1u64 << 56
    ];
    let stack = prop_oneof![5 => any::<u32>(), 1 => Just(UNLISTED)];
    let epoch = prop_oneof![4 => 0..9u32, 1 => (1 << 17) - 2..(1u32 << 17) + 2, 1 => any::<u32>()];
    let record = (size, stack, epoch, any::<[u32; 2]>());
    let record = record.prop_map(|(size, stack, epoch, [owner, tick])| Record {
        size,
        stack,
        // With the top bit set, it would have to be a real owner.
        owner: owner & !SCOPED,
        epoch,
        tick,
    });
    prop_oneof![
        4 => (address(), record).prop_map(|(address, record)| Operation::Insert(address, record)),
        3 => address().prop_map(Operation::Remove),
        1 => address().prop_map(Operation::FindBacking),
    ]
}

fn locked<R>(address: usize, work: impl FnOnce(&Place) -> R) -> R {
    let _busy = ModeGuard::enter(Mode::Busy);
    let place = Place::of(address);
    place.shard.lock.acquire();
    let result = work(&place);
    // SAFETY: acquired above.
    unsafe { place.shard.lock.release() };
    result
}

/// As the hook does it.
fn remove(address: usize) -> Option<Record> {
    // SAFETY: the lock is held.
    locked(address, |place| unsafe {
        let before = place.get();
        assert!(before.is_none() || place.may_be_recorded());
        let cached = CachedPlace::to(address);
        match if cached.has_slot() {
            cached.remove_if_listed().0
        } else {
            0
        } {
            0 => place.remove(),
            size => before.filter(|record| record.size == size && record.is_listed()),
        }
    })
}

/// The extent of the block that `address` lies in, if it is the nearest one below in its region.
fn backing(address: usize) -> Option<std::ops::Range<usize>> {
    let _busy = ModeGuard::enter(Mode::Busy);
    let mut is_found = false;
    // SAFETY: the thread is `Busy` and holds no lock.
    let extent = unsafe { with_backing(address, 1, 1, |_| is_found = true) };
    Some(extent)
        .filter(|extent| is_found && extent.start >> REGION_SHIFT == address >> REGION_SHIFT)
}

fn listed() -> Vec<(usize, Record)> {
    let mut blocks = Vec::with_capacity(1000);
    let _busy = ModeGuard::enter(Mode::Busy);
    LockedTable::lock().for_each_block(|address, record| {
        if address >= BASE {
            blocks.push((address, record));
        }
    });
    blocks
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() })]

    #[test]
    fn table_agrees_with_a_map(operations in prop::collection::vec(operation(), 1..4000)) {
        let is_long = operations.len() > 3000;
        for (address, _) in listed() {
            remove(address);
        }
        // Regions keep their slots, so each case has new ones, and sees them get theirs.
        static CASES: AtomicUsize = AtomicUsize::new(0);
        let case = CASES.fetch_add(1, std::sync::atomic::Ordering::Relaxed) % 1024;
        let moved = |address: usize| BASE | (address ^ case << 36);
        let mut model = BTreeMap::new();
        for operation in operations {
            match operation {
                Operation::Insert(address, record) => {
                    let address = moved(address);
                    // SAFETY: the lock is held.
                    let inserted = locked(address, |_| unsafe { CachedPlace::to(address).insert(&record) });
                    // SAFETY: the lock is held.
                    let read = locked(address, |place| unsafe { place.get() });
                    prop_assert_eq!((inserted, read), (true, Some(record)));
                    model.insert(address, record);
                }
                Operation::Remove(address) => {
                    prop_assert_eq!(remove(moved(address)), model.remove(&moved(address)));
                }
                Operation::FindBacking(address) => {
                    let address = moved(address);
                    let region = address >> REGION_SHIFT << REGION_SHIFT;
                    let below = model.range(region..=address).next_back();
                    let extent = below.map(|(&start, block)| start..start + block.size as usize);
                    prop_assert_eq!(backing(address), extent.filter(|extent| extent.contains(&address)));
                }
            }
        }
        let with_slots = model.keys().filter(|&&address| CachedPlace::to(address).has_slot());
        prop_assert!(!is_long || with_slots.count() > 0);
        prop_assert_eq!(listed(), model.into_iter().rev().collect::<Vec<_>>());
    }
}

/// Whether a region has slots once it has got `count` small blocks of `stack`.
fn has_slots_after(region: usize, count: usize, stack: u32) -> bool {
    let record = Record {
        size: 32,
        stack,
        owner: 0,
        epoch: 0,
        tick: 0,
    };
    // Below `BASE`, whose blocks are the other test's.
    let start = BASE - (64 << REGION_SHIFT) + (region << REGION_SHIFT);
    for address in (start..).step_by(64).take(count) {
        // SAFETY: the lock is held.
        let inserted = locked(address, |_| unsafe {
            CachedPlace::to(address).insert(&record)
        });
        assert!(inserted);
    }
    // SAFETY: it has blocks, and a region is never freed.
    let region = unsafe { &*(Place::of(start).region as *const region::Region) };
    region.slot(start).is_some()
}

#[test]
fn a_region_gets_slots_early_only_above_one_that_is_busy_to_its_end() {
    let counts = [1024, 2, 2, 200, 2];
    let has_slots = [0, 1, 2, 3, 4].map(|region| has_slots_after(region, counts[region], UNLISTED));
    assert_eq!(has_slots, [true, true, false, true, false]);
}

#[test]
fn our_own_blocks_give_a_region_no_slots() {
    assert!(!has_slots_after(10, 1024, OWN));
}

#[test]
fn an_entry_is_half_a_cache_line() {
    assert!(size_of::<Entry>() <= 32);
}

#[test]
fn a_shard_is_one_cache_line() {
    assert_eq!(size_of::<Shard>(), 64);
}

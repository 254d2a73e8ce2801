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
}

/// Crowded lines, the edges of lines and regions, and regions that share a bucket.
fn address() -> impl Strategy<Value = usize> {
    let region = prop::sample::select(vec![0, 1, 2, 1 << 10 | 1, usize::MAX >> 20]);
    let offset = prop_oneof![0..12usize, 120..136usize, 0xfffa..0x10000usize];
    (region, offset).prop_map(|(region, offset)| BASE | region << REGION_SHIFT | offset)
}

fn operation() -> impl Strategy<Value = Operation> {
    let size = prop_oneof![0..300u64, (4 << 30) - 2..(4u64 << 30) + 2, 0..1u64 << 56];
    let record = (size, any::<[u32; 4]>()).prop_map(|(size, [stack, owner, epoch, tick])| Record {
        size,
        stack,
        // With the top bit set, it would have to be a real owner.
        owner: owner & !SCOPED,
        epoch,
        tick,
    });
    prop_oneof![
        (address(), record).prop_map(|(address, record)| Operation::Insert(address, record)),
        address().prop_map(Operation::Remove),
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

fn remove(address: usize) -> Option<Record> {
    locked(address, |place| {
        // SAFETY: the lock is held.
        let entry = place.may_be_recorded().then(|| unsafe { place.remove() })?;
        entry.map(Entry::record)
    })
}

fn listed() -> Vec<(usize, Record)> {
    let mut blocks = Vec::with_capacity(1000);
    let _busy = ModeGuard::enter(Mode::Busy);
    WholeTable::lock().for_each(|address, record| {
        if address >= BASE {
            blocks.push((address, record));
        }
    });
    blocks
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() })]

    #[test]
    fn table_agrees_with_a_map(operations in prop::collection::vec(operation(), 1..600)) {
        for (address, _) in listed() {
            remove(address);
        }
        let mut model = BTreeMap::new();
        for operation in operations {
            match operation {
                Operation::Insert(address, record) => {
                    // SAFETY: the lock is held.
                    let inserted = locked(address, |place| unsafe { place.insert(&record) });
                    // SAFETY: the lock is held.
                    let read = locked(address, |place| unsafe { place.get() });
                    prop_assert_eq!((inserted, read), (true, Some(record)));
                    model.insert(address, record);
                }
                Operation::Remove(address) => prop_assert_eq!(remove(address), model.remove(&address)),
            }
        }
        prop_assert_eq!(listed(), model.into_iter().rev().collect::<Vec<_>>());
    }
}

#[test]
fn an_entry_is_half_a_cache_line() {
    assert!(size_of::<Entry>() <= 32);
}

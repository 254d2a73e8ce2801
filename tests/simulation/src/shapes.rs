//! Work that leaks, and work that only looks as if it did.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use super::heap::{Block, Collection, Heap};
use crate::Random;

/// One iteration, given its number from 1.
pub type Work = Box<dyn FnMut(&mut Heap, u64)>;

/// What the shapes are fitted to, so that each can be decided.
#[derive(Clone, Copy)]
pub struct Reach {
    /// The iterations of a check in which nothing grows.
    pub min: u64,
    /// Half of those of one in which something does. Censuses may take the other half of the time.
    pub max: u64,
}

pub const HEALTHY: u64 = 18;
pub const LEAKY: u64 = 14;
/// With the sweeps of plain values, which are judged by the hashes that only a check has.
pub const HEALTHY_IN_A_CHECK: u64 = 20;
pub const LEAKY_IN_A_CHECK: u64 = 15;

/// Keeps up to `len` entries, and evicts the oldest or a random one.
fn cache(
    mut random: Random,
    len: u64,
    stacks: u64,
    is_random: bool,
    prefill: Option<&mut Heap>,
) -> Work {
    let (mut table, mut entries) = (Collection::new(0, 24), VecDeque::new());
    if let Some(heap) = prefill {
        entries.extend((0..len).map(|_| table.add(heap, 100, random.between(1, 500))));
    }
    Box::new(move |heap, _| {
        if table.len == len {
            let at = if is_random {
                random.between(0, len - 1)
            } else {
                0
            };
            table.remove(heap, entries.swap_remove_front(at as usize).unwrap());
        }
        let max = random.between(0, stacks - 1);
        let (stack, size) = (random.between(0, max), random.between(1, 500));
        entries.push_back(table.add(heap, stack as usize, size));
    })
}

/// An entry for each key that `next_key` has given.
fn memo(size: u64, mut next_key: impl FnMut() -> u64 + 'static) -> Work {
    let (mut table, mut keys) = (Collection::new(0, 24), HashSet::new());
    Box::new(move |heap, _| {
        if keys.insert(next_key()) {
            table.add(heap, 0, size);
        }
    })
}

/// Entries that expire after `life`, but for one in every `kept`.
fn expiring(life: Duration, size: u64, kept: u64) -> Work {
    let (mut table, mut entries) = (Collection::new(0, 40), VecDeque::<(Duration, Block)>::new());
    Box::new(move |heap, at| {
        let block = table.add(heap, 0, size);
        entries.extend((at % kept != 0).then_some((heap.now, block)));
        while let Some((_, block)) = entries.pop_front_if(|(born, _)| *born + life < heap.now) {
            table.remove(heap, block);
        }
    })
}

/// A batch that is cleared every `period`, but for one block in every `kept`.
fn batches(period: u64, size: u64, kept: u64) -> Work {
    let (mut list, mut batch) = (Collection::new(0, 24), Vec::new());
    Box::new(move |heap, at| {
        let block = list.add(heap, 0, size);
        batch.extend((at % kept != 0).then_some(block));
        if at % period == 0 {
            batch.drain(..).for_each(|block| list.remove(heap, block));
        }
    })
}

/// Elements without blocks, swept every `period` but for as many as `kept` gives by then.
fn swept(period: u64, mut kept: impl FnMut(u64) -> u64 + 'static) -> Work {
    let mut list = Collection::new(0, 8);
    Box::new(move |heap, at| {
        let len = if at % period == 0 { kept(at) } else { u64::MAX };
        list.set_len(heap, len.min(list.len + 1));
    })
}

/// Up to `max` elements without blocks, spread over shards at random.
fn sharded(mut random: Random, shards: u64, max: u64) -> Work {
    let mut tables = vec![Collection::new(0, 17); shards as usize];
    Box::new(move |heap, at| {
        let table = &mut tables[random.between(0, shards - 1) as usize];
        table.set_len(heap, table.len + u64::from(at <= max));
    })
}

/// One element without a block for each iteration, up to `max`.
fn ids(mut list: Collection, max: u64) -> Work {
    Box::new(move |heap, at| list.set_len(heap, list.len + u64::from(at <= max)))
}

/// A block for each iteration that `is_kept` picks.
fn kept(size: u64, mut is_kept: impl FnMut(u64) -> bool + 'static) -> Work {
    let mut list = Collection::new(1, 24);
    Box::new(move |heap, at| {
        if is_kept(at) {
            list.add(heap, 200, size);
        }
    })
}

fn both(mut one: Work, mut other: Work) -> Work {
    Box::new(move |heap, at| {
        one(heap, at);
        other(heap, at);
    })
}

pub fn healthy(
    kind: u64,
    mut random: Random,
    reach: Reach,
    heap: &mut Heap,
) -> (&'static str, Work) {
    let (size, len) = (random.spread(8, 1000), random.spread(10, reach.max / 2));
    let (stacks, shards) = (random.between(2, 40), random.spread(2, 64));
    let life = Duration::from_millis(random.spread(10, 4000));
    match kind {
        0 => ("queue", cache(random, len, 1, false, None)),
        1 => ("random eviction", cache(random, len, 1, true, None)),
        2 => (
            "queue of many stacks",
            cache(random, len, stacks, false, None),
        ),
        3 => ("full queue", cache(random, len * 4, 1, false, Some(heap))),
        4 => (
            "full cache",
            cache(random, len * 4, stacks, true, Some(heap)),
        ),
        5 => ("filled once", kept(size, move |at| at <= len)),
        6 => ("random keys", memo(size, move || random.between(0, len))),
        7 => (
            "skewed keys",
            memo(size, move || random.spread(1, len / 8 + 2)),
        ),
        8 => ("expiry", expiring(life, size, u64::MAX)),
        9 => ("batches", batches(len, size, u64::MAX)),
        10 => ("shards", sharded(random, shards, len)),
        11 => {
            let mut list = Collection::new(0, 8);
            list.has_length = random.between(0, 1) == 0;
            ("doubling", ids(list, len))
        }
        12 => {
            let (mut list, mut blocks) = (Collection::new(0, 24), Vec::new());
            let work = move |heap: &mut Heap, _| match random.between(0, 1) {
                0 if list.len < len => blocks.push(list.add(heap, 0, size)),
                0 => {}
                _ => {
                    if let Some(block) = blocks.pop() {
                        list.remove(heap, block);
                    }
                }
            };
            ("drift", Box::new(work))
        }
        13 => {
            let mut list = Collection::new(0, 8);
            let work = move |heap: &mut Heap, _| {
                let next = (list.len + 2 * random.between(0, 1)).saturating_sub(1);
                list.set_len(heap, next.min(len));
            };
            ("drift of a length", Box::new(work))
        }
        14 => {
            let (mut table, mut open) = (Collection::new(0, 24), vec![None; len as usize]);
            let work = move |heap: &mut Heap, _| {
                let session = &mut open[random.between(0, len - 1) as usize];
                match session.take() {
                    Some(block) => table.remove(heap, block),
                    None => *session = Some(table.add(heap, 0, size)),
                }
            };
            ("sessions", Box::new(work))
        }
        15 => {
            let (mut table, mut entries) = (Collection::new(0, 24), VecDeque::new());
            let work = move |heap: &mut Heap, at| {
                let stack = usize::from(random.between(0, 4 * reach.max) < at);
                entries.push_back(table.add(heap, stack, size));
                if table.len > len.min(500) {
                    table.remove(heap, entries.pop_front().unwrap());
                }
            };
            ("queue whose stacks shift", Box::new(work))
        }
        16 => {
            let (mut table, mut entries) = (Collection::new(0, 24), Vec::new());
            let work = move |heap: &mut Heap, at| {
                let place = random.between(0, at - 1) as usize;
                if at <= len {
                    entries.push(table.add(heap, 0, size));
                } else if let Some(entry) = entries.get_mut(place) {
                    table.remove(heap, *entry);
                    *entry = table.add(heap, 0, size);
                }
            };
            ("the largest so far", Box::new(work))
        }
        17 => {
            let mut buffer = Collection::new(0, 1);
            let work = move |heap: &mut Heap, _| {
                let wanted = (64_000_000 / random.between(1, 1_000_000)).min(64 * len);
                buffer.reserve(heap, wanted);
                buffer.set_len(heap, wanted);
            };
            ("high-water mark", Box::new(work))
        }
        18 => {
            let period = random.spread(2, len);
            (
                "swept, up to a limit",
                swept(period, move |at| at.min(len) / stacks),
            )
        }
        _ => (
            "swept of the older",
            swept(len, move |_| random.between(0, len / stacks)),
        ),
    }
}

/// With the bytes that it leaks in each iteration.
pub fn leaky(
    kind: u64,
    mut random: Random,
    reach: Reach,
    heap: &mut Heap,
) -> (&'static str, Work, f64) {
    let (size, len) = (random.spread(8, 1000), random.spread(10, reach.min / 4));
    let (every, shards) = (random.spread(2, reach.min / 20), random.spread(2, 64));
    let (start, share) = (random.spread(10, reach.min / 2), random.between(2, 10));
    let (bytes, mut list) = (size as f64, Collection::new(0, size));
    let with_element = bytes + 24.0;
    match kind {
        0 => ("steady", kept(size, |_| true), with_element),
        1 => (
            "now and then",
            kept(size, move |at| at % every == 0),
            with_element / every as f64,
        ),
        2 => {
            let work = kept(size, move |_| random.between(1, every) == 1);
            ("by chance", work, with_element / every as f64)
        }
        3 => ("late", kept(size, move |at| at > start), with_element),
        4 => ("doubling", ids(list, u64::MAX), bytes),
        5 => {
            list.set_len(heap, random.spread(1, 100_000));
            ("filled beforehand", ids(list, u64::MAX), bytes)
        }
        6 => {
            list.reserve(heap, random.spread(1000, 50_000_000));
            list.set_len(heap, 0);
            ("reserved", ids(list, u64::MAX), bytes)
        }
        7 => ("shards", sharded(random, shards, u64::MAX), 17.0),
        8 => {
            list.has_length = false;
            ("doubling in C", ids(list, u64::MAX), bytes)
        }
        9 => (
            "among batches",
            batches(len, size, share),
            with_element / share as f64,
        ),
        10 => {
            let life = heap.now.max(Duration::from_millis(random.spread(1, 60)));
            (
                "among entries that expire",
                expiring(life, size, share),
                with_element / share as f64,
            )
        }
        11 => {
            let work = both(
                cache(random, len * 4, 1, false, None),
                kept(size, move |at| at % every == 0),
            );
            ("beside a cache", work, with_element / every as f64)
        }
        12 => {
            let work = move |heap: &mut Heap, _| {
                list.add(heap, random.between(0, 60) as usize, size);
            };
            ("from many stacks", Box::new(work), 2.0 * bytes)
        }
        13 => {
            let work = move |heap: &mut Heap, _| {
                list.stack = 100 + random.between(0, 30) as usize;
                list.set_len(heap, list.len + 1);
            };
            ("doubling at any stack", Box::new(work), bytes)
        }
        _ => {
            let every = random.spread(2, len);
            (
                "among what is swept",
                swept(len, move |at| at / every),
                8.0 / every as f64,
            )
        }
    }
}

//! One stable sort for all types.
//!
//! Each call of a sort of `std` compiles some thirty functions of its own, in every user's build.
//! These calls share one, which orders positions.

use crate::model::collect::CollectVec;

/// In place of the sorts of `std`, wherever allocating is allowed.
pub trait Sort<T> {
    /// Stable. Asks for the key of each item once.
    fn order_by_key<K: Ord>(&mut self, key: impl FnMut(&T) -> K);

    /// Stable.
    fn order(&mut self)
    where
        T: Ord;
}

impl<T> Sort<T> for [T] {
    fn order_by_key<K: Ord>(&mut self, mut key: impl FnMut(&T) -> K) {
        let mut keys = Vec::with_capacity(self.len());
        for item in &*self {
            keys.push(key(item));
        }
        arrange(self, ranking(&keys));
    }

    fn order(&mut self)
    where
        T: Ord,
    {
        arrange(self, ranking(self));
    }
}

/// Ascending by key, with each value added to the first that has its key: what a `BTreeMap` would
/// give, for less code.
pub fn merged<K: Ord, V>(mut entries: Vec<(K, V)>, add: fn(&mut V, &V)) -> Vec<(K, V)> {
    let ranking = ranking_by(entries.len(), &|a, b| entries[a].0.cmp(&entries[b].0));
    arrange(&mut entries, ranking);
    entries.dedup_by(|(key, value), (first_key, sum)| {
        let is_same = key == first_key;
        if is_same {
            add(sum, value);
        }
        is_same
    });
    entries
}

/// The positions of `keys`, that of the smallest first.
fn ranking<K: Ord>(keys: &[K]) -> Vec<usize> {
    ranking_by(keys.len(), &|a, b| keys[a].cmp(&keys[b]))
}

fn ranking_by(count: usize, compare: &dyn Fn(usize, usize) -> std::cmp::Ordering) -> Vec<usize> {
    let mut positions = (0..count).collect_vec();
    positions.sort_by(|&a, &b| compare(a, b));
    positions
}

/// Brings the item at `sources[i]` to `i`.
fn arrange<T>(items: &mut [T], sources: Vec<usize>) {
    follow_cycles(sources, &mut |a, b| items.swap(a, b));
}

fn follow_cycles(mut sources: Vec<usize>, swap: &mut dyn FnMut(usize, usize)) {
    let sources = sources.as_mut_slice();
    for start in 0..sources.len() {
        let mut at = start;
        while sources[at] != start {
            let source = sources[at];
            swap(at, source);
            sources[at] = at;
            at = source;
        }
        sources[at] = at;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{Sort, merged};

    #[test]
    fn values_of_one_key_are_added_in_their_order() {
        let entries =
            [(2, "a"), (1, "b"), (2, "c"), (2, "d")].map(|(key, it)| (key, it.to_owned()));
        let sums = merged(entries.into(), |sum, it| *sum += it);
        assert_eq!(sums, [(1, "b".to_owned()), (2, "acd".to_owned())]);
    }

    proptest! {
        #![proptest_config(heaplens_simulation::repeatable(256, 1))]

        #[test]
        fn agrees_with_the_stable_sort_of_std(items: Vec<(u8, u8)>) {
            let (mut ours, mut theirs) = (items.clone(), items);
            ours.order_by_key(|it| it.0 % 8);
            theirs.sort_by_key(|it| it.0 % 8);
            prop_assert_eq!(&ours, &theirs);
            ours.order();
            theirs.sort();
            prop_assert_eq!(ours, theirs);
        }
    }
}

//! The types, owners and labels that all snapshots of a report share.

use std::cmp::Reverse;
use std::collections::HashSet;

use heaplens_analysis::indexed::Indexed;
use heaplens_analysis::kinds::Kinds;
use heaplens_analysis::model::heap::{BlockOwner, HeapState, Thread};
use itertools::Itertools;
use serde::Serialize;

/// How many threads, and how many scopes, of one snapshot can be filtered by. The rest are one.
const MAX_FILTERS: usize = 100;

#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct TypeName {
    name: String,
    is_known: bool,
}

/// What the filters tell apart. Threads of one name are one, so that they match across runs.
/// The default stands for every thread and scope.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Owner {
    /// Both are `None` in a row that adds up several threads and scopes.
    thread: Option<String>,
    scope: Option<String>,
}

#[derive(Default)]
pub struct Names {
    pub types: Indexed<TypeName>,
    pub owners: Indexed<Owner>,
    /// Fields and roots.
    pub labels: Indexed<String>,
}

impl Names {
    /// The report's number for each kind of a snapshot.
    pub fn add_types(&mut self, kinds: &Kinds) -> Vec<u32> {
        let types = (0..kinds.count() as u32).map(|kind| {
            let (name, is_known) = (kinds.name(kind).to_string(), kinds.is_type(kind));
            self.types.intern(&TypeName { name, is_known })
        });
        types.collect()
    }

    /// The report's number for each owner of a snapshot that has a block.
    pub fn add_owners(&mut self, heap: &HeapState) -> Vec<u32> {
        let mut bytes = vec![None; heap.owners.len()];
        for block in &heap.blocks {
            *bytes[block.owner as usize].get_or_insert(0) += heap.estimate(block).0;
        }
        let thread = |owner: &BlockOwner| Some(thread_name(heap, owner.thread));
        let scope = |owner: &BlockOwner| heap.scope_name(owner.scope).map(str::to_owned);
        let threads = heap.owners.iter().map(thread).collect();
        let threads = largest(threads, &bytes, "(other threads)");
        let scopes = heap.owners.iter().map(scope).collect();
        let scopes = largest(scopes, &bytes, "(other scopes)");
        let owners = threads.into_iter().zip(scopes).zip(bytes);
        let numbers = owners.map(|((thread, scope), bytes)| {
            let scope = scope.or_else(|| Some("(no scope)".to_owned()));
            bytes.map_or(0, |_| self.owners.intern(&Owner { thread, scope }))
        });
        numbers.collect()
    }
}

fn thread_name(heap: &HeapState, id: u64) -> String {
    match Thread::with_id(&heap.threads, id).and_then(|thread| thread.name.clone()) {
        Some(name) => name,
        None if id == 0 => "(unknown thread)".to_owned(),
        None => format!("thread {id}"),
    }
}

/// Replaces all but the names with the most bytes by `rest`.
fn largest(names: Vec<Option<String>>, bytes: &[Option<u64>], rest: &str) -> Vec<Option<String>> {
    let sizes = names.iter().zip(bytes);
    let sizes = sizes.filter_map(|(name, &bytes)| name.as_deref().zip(bytes));
    let sums = sizes.into_grouping_map().sum().into_iter();
    let kept = sums.k_smallest_by_key(MAX_FILTERS, |&(name, bytes)| (Reverse(bytes), name));
    let kept: HashSet<&str> = kept.map(|(name, _)| name).collect();
    let shown = |name: &str| if kept.contains(name) { name } else { rest }.to_owned();
    names
        .iter()
        .map(|name| name.as_deref().map(shown))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_smallest_names_are_merged() {
        let names: Vec<_> = (0..=MAX_FILTERS)
            .map(|number| Some(number.to_string()))
            .collect();
        let bytes: Vec<_> = (0..=MAX_FILTERS as u64).map(Some).collect();
        let shown = largest(names.clone(), &bytes, "rest");
        assert_eq!(shown[0].as_deref(), Some("rest"));
        assert_eq!(shown[1..], names[1..]);
    }
}

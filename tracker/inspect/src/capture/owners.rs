//! Turns the recorder's threads and scopes into the model's.

use heaplens_analysis::model::heap::{Block, BlockOwner, Scope, Thread};
use heaplens_recorder::record::{self, LockedRecorder, ScopeRecord, ThreadRecord};

use crate::os;

/// What can be copied of a scope without allocating.
#[derive(Clone, Copy)]
pub(super) struct ScopeRow {
    id: u64,
    parent: Option<u64>,
    name: ([u8; 255], usize),
    is_open: bool,
}

impl ScopeRow {
    pub fn of(scope: &ScopeRecord, recorder: &LockedRecorder) -> Self {
        Self {
            id: scope.id(),
            parent: scope.parent().map(ScopeRecord::id),
            name: recorder.name_of(scope),
            is_open: !scope.has_ended(),
        }
    }
}

pub(super) fn owner(owner: &record::OwnerRecord) -> BlockOwner {
    let scope = owner.scope();
    let mut scopes = scope.into_iter().flat_map(ScopeRecord::with_ancestors);
    BlockOwner {
        thread: owner.thread(),
        scope: scope.map_or(0, ScopeRecord::id),
        inherited: owner.is_inherited() || scopes.any(ScopeRecord::has_shared_opener),
        is_sampled: false,
    }
}

/// Clears the owners that no block names, and returns the threads and scopes that are alive or own
/// a block. The recorder keeps the others for a while, since it removes them in batches.
pub(super) fn in_use(
    blocks: &[Block],
    owners: &mut [BlockOwner],
    threads: &[ThreadRecord],
    scopes: &[ScopeRow],
) -> (Vec<Thread>, Vec<Scope>) {
    let mut is_named = vec![false; owners.len()];
    let (is_named, mut index) = (is_named.as_mut_slice(), 0);
    // A plain loop, as it runs for each block in dev builds too.
    while index < blocks.len() {
        is_named[blocks[index].owner as usize] = true;
        index += 1;
    }
    for (owner, is_named) in owners.iter_mut().zip(is_named) {
        if !*is_named {
            *owner = BlockOwner::default();
        }
    }
    let named = owners.iter().map(|owner| owner.thread);
    let threads = with_ancestors(threads, named, |row| (row.id, row.parent, !row.exited));
    let named = owners.iter().map(|owner| owner.scope);
    let scopes = with_ancestors(scopes, named, |row| {
        (row.id, row.parent.unwrap_or(0), row.is_open)
    });
    (threads.map(thread).collect(), scopes.map(scope).collect())
}

/// The rows that are `named` or alive, and their ancestors. `describe` gives a row's id, its
/// parent's and whether it is alive; rows ascend by id, and parents come first.
fn with_ancestors<Row>(
    rows: &[Row],
    named: impl Iterator<Item = u64>,
    describe: fn(&Row) -> (u64, u64, bool),
) -> impl Iterator<Item = &Row> {
    let mut is_kept = vec![false; rows.len()];
    let described = rows.iter().map(describe);
    let alive = described.filter_map(|(id, _, is_alive)| is_alive.then_some(id));
    for mut id in named.chain(alive) {
        while let Ok(index) = rows.binary_search_by_key(&id, |row| describe(row).0)
            && !std::mem::replace(&mut is_kept[index], true)
        {
            id = describe(&rows[index]).1;
        }
    }
    let rows = rows.iter().zip(is_kept);
    rows.filter_map(|(row, is_kept)| is_kept.then_some(row))
}

fn text(bytes: &[u8]) -> Option<String> {
    (!bytes.is_empty()).then(|| String::from_utf8_lossy(bytes).into_owned())
}

fn scope(row: &ScopeRow) -> Scope {
    Scope {
        id: row.id,
        parent: row.parent,
        name: text(&row.name.0[..row.name.1]),
    }
}

fn thread(record: &ThreadRecord) -> Thread {
    let kept = |name: os::ThreadName| name.split(|&byte| byte == 0).next().and_then(text);
    let name = if record.exited || record.os_id == 0 {
        kept(record.name)
    } else {
        let name = os::thread_name(record.os_id).filter(|name| !name.is_empty());
        // It may have exited since the recorder was copied.
        name.or_else(|| kept(record::name_at_exit(record.id)?))
    };
    Thread {
        id: record.id,
        parent: Some(record.parent).filter(|&id| id != 0),
        os_id: Some(record.os_id).filter(|&id| id != 0),
        name,
        exited: record.exited,
    }
}

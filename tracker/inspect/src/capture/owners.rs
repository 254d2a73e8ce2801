//! Turns the recorder's threads and scopes into the model's.

use heaplens_analysis::model::heap::{Block, BlockOwner, Scope, Thread};
use heaplens_recorder::record::{self, Frozen, ScopeRecord, ThreadRecord};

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
    pub fn of(scope: &ScopeRecord, frozen: &Frozen) -> Self {
        let parent = scope.parent().map(ScopeRecord::id);
        Self {
            id: scope.id(),
            parent,
            name: frozen.name_of(scope),
            is_open: !scope.has_ended(),
        }
    }
}

pub(super) fn owner(owner: &record::OwnerRecord) -> BlockOwner {
    let mut scopes = owner
        .scope()
        .into_iter()
        .flat_map(ScopeRecord::with_ancestors);
    BlockOwner {
        thread: owner.thread(),
        scope: owner.scope().map_or(0, ScopeRecord::id),
        inherited: owner.is_heir() || scopes.any(ScopeRecord::is_opened_by_heir),
        is_sampled: false,
    }
}

/// The recorder forgets in batches. This forgets at once the owners that no block names, and the
/// threads and scopes that are over and own nothing.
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
    for (owner, _) in owners
        .iter_mut()
        .zip(is_named)
        .filter(|(_, is_named)| !**is_named)
    {
        *owner = BlockOwner::default();
    }
    let named = owners.iter().map(|owner| owner.thread);
    let threads = with_ancestors(threads, named, |it| (it.id, it.parent, !it.exited));
    let named = owners.iter().map(|owner| owner.scope);
    let scopes = with_ancestors(scopes, named, |it| {
        (it.id, it.parent.unwrap_or(0), it.is_open)
    });
    (
        threads.map(thread).collect::<Vec<_>>(),
        scopes.map(scope).collect::<Vec<_>>(),
    )
}

/// The rows that are `named` or alive, and their ancestors. `describe` gives a row's id, its
/// parent's and whether it is alive; rows ascend by id, and parents come first.
fn with_ancestors<Row>(
    rows: &[Row],
    named: impl Iterator<Item = u64>,
    describe: fn(&Row) -> (u64, u64, bool),
) -> impl Iterator<Item = &Row> {
    let mut is_kept = vec![false; rows.len()];
    let alive = rows
        .iter()
        .map(describe)
        .filter(|row| row.2)
        .map(|row| row.0);
    for mut id in named.chain(alive) {
        while let Ok(index) = rows.binary_search_by_key(&id, |row| describe(row).0)
            && !std::mem::replace(&mut is_kept[index], true)
        {
            id = describe(&rows[index]).1;
        }
    }
    rows.iter()
        .zip(is_kept)
        .filter_map(|(row, is_kept)| is_kept.then_some(row))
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

//! From the blocks that fail a test or a check to its findings, one for each leak.
//!
//! A block is given as its index in a snapshot of the whole process that has references.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use crate::blame;
use crate::frames::{FrameTable, NamedFrame};
use crate::graph::{View, cycles, groups, paths, summary};
use crate::model::graph::Place;
use crate::model::outcome::{FindingData, Seen, TaskFinding};
use crate::model::path::Ring;
use crate::model::stacks::StackId;
use crate::model::tasks::TaskGroup;
use crate::snapshot::SnapshotData;
use crate::usage::Usage;

/// One leak. The caller fills in its verdict and its rate.
pub struct BlockGroup {
    pub found: FindingData,
    pub blocks: Vec<u32>,
}

/// What lost blocks have in common if they are one leak.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum LeakKey {
    Ring(Ring),
    Lines(Vec<(String, Option<u32>)>),
}

/// Groups `blocks`, which ascend and are unreachable, by their cycle or else their site. Largest first.
pub fn lost(heap: &SnapshotData, blocks: &[u32]) -> Vec<BlockGroup> {
    let view = heap.view().expect("the snapshot has references");
    let heads = groups::heads(view, blocks);
    let table = heap.name(&view.stacks_of(&heads));
    let mut causes = HashMap::new();
    let mut members: BTreeMap<LeakKey, (u32, Vec<u32>)> = BTreeMap::new();
    for (&block, &head) in blocks.iter().zip(&heads) {
        let stack = view.blocks[head as usize].stack;
        let (.., of_stack) = causes.entry(stack).or_insert_with(|| {
            let ring = cycles::ring_through(view, head);
            let cause = ring.map_or_else(|| LeakKey::Lines(lines_of(&table, stack)), LeakKey::Ring);
            (cause, head, Vec::new())
        });
        of_stack.push(block);
    }
    let mut causes: Vec<_> = causes.into_iter().collect();
    causes.sort_by_key(|&(stack, (_, head, _))| (Reverse(view.usage(head)), stack));
    // A cycle's leader depends on addresses, so cycles from the same stacks can have different
    // shortest rings. They are one leak all the same.
    let mut rings_of_stacks: HashMap<StackId, LeakKey> = HashMap::new();
    for (stack, (mut cause, head, blocks)) in causes {
        if matches!(cause, LeakKey::Ring(_)) {
            cause = rings_of_stacks.get(&stack).cloned().unwrap_or(cause);
            for member in view.stacks_of(&blocks) {
                (rings_of_stacks.entry(member)).or_insert_with(|| cause.clone());
            }
        }
        let (_, of_cause) = members.entry(cause).or_insert((head, Vec::new()));
        of_cause.extend(blocks);
    }
    let group = |(cause, (head, blocks)): (LeakKey, (u32, Vec<u32>))| BlockGroup {
        found: FindingData {
            lost: Some(true),
            ring: match cause {
                LeakKey::Ring(ring) => Some(ring.to_string().into()),
                LeakKey::Lines(_) => None,
            },
            seen: seen(view, &blocks),
            ..finding_of(view, head, &blocks)
        },
        blocks,
    };
    largest_first(members.into_iter().map(group).collect())
}

/// Groups `blocks`, which are reachable, by the collection that they pile up in. Largest first.
pub fn held(heap: &SnapshotData, blocks: &[u32]) -> Vec<BlockGroup> {
    let view = heap.view().expect("the snapshot has references");
    let holders = heap.holders().expect("the snapshot has references");
    let mut young = vec![0; holders.all.len()];
    for &block in blocks {
        young[holders.of_block[block as usize] as usize] += 1;
    }
    let collections = groups::collections(view, holders, &young);
    let mut members: BTreeMap<u32, Vec<u32>> = BTreeMap::new();
    for &block in blocks {
        let collection = collections[holders.of_block[block as usize] as usize];
        members.entry(collection).or_default().push(block);
    }
    let group = |(collection, blocks): (u32, Vec<u32>)| {
        let largest = blocks.iter().max_by_key(|&&block| view.usage(block));
        let example = largest.copied().unwrap_or_default();
        let mut found = finding_of(view, example, &blocks);
        add_holder(heap, example, collection, &mut found);
        BlockGroup { found, blocks }
    };
    largest_first(members.into_iter().map(group).collect())
}

/// One for each group of `tasks`, which ascend and are stuck, with all that they retain.
pub fn stuck(heap: &SnapshotData, tasks: &[u32]) -> Vec<BlockGroup> {
    let Some(all) = heap.task_view().filter(|_| !tasks.is_empty()) else {
        return Vec::new();
    };
    let groups = heap.groups_of_tasks(|block| tasks.binary_search(&block).is_ok());
    let members = groups.iter().enumerate();
    let members =
        members.flat_map(|(at, group)| group.blocks.iter().map(move |&block| (block, at)));
    let group_of: HashMap<u32, usize> = members.collect();
    let mut retained = vec![Vec::new(); groups.len()];
    for (block, task) in (0..).zip(&all.memory.task_of) {
        if let Some(&at) = task.and_then(|task| group_of.get(&all.tasks.all[task as usize].block)) {
            retained[at].push(block);
        }
    }
    let finding = |(group, blocks): (TaskGroup, Vec<u32>)| BlockGroup {
        found: FindingData {
            lost: Some(false),
            other_stacks: 0,
            tasks: Some(TaskFinding {
                group: group.clone().into(),
                rate: None,
            }),
            ..finding_of(all.view, group.blocks[0], &blocks)
        },
        blocks,
    };
    groups.into_iter().zip(retained).map(finding).collect()
}

/// If a task retains `example`, the largest group of those that were spawned as it was.
fn tasks_behind(heap: &SnapshotData, example: u32) -> Option<TaskFinding> {
    let all = heap.task_view()?;
    let task = all.tasks.all[all.memory.task_of[example as usize]? as usize].block;
    let groups = heap.groups_of_tasks(|block| all.view.kind(block) == all.view.kind(task));
    let own = groups
        .iter()
        .find(|group| group.blocks.binary_search(&task).is_ok())?;
    let alike = groups.iter().filter(|group| group.spawned == own.spawned);
    let largest = alike.max_by_key(|group| group.retained_bytes)?;
    Some(TaskFinding {
        group: largest.clone().into(),
        rate: None,
    })
}

/// Fills in the type of `example` and who holds it. `collection` is a holder on its path.
pub fn add_holder(heap: &SnapshotData, example: u32, collection: u32, found: &mut FindingData) {
    let (Some(view), Some(holders)) = (heap.view(), heap.holders()) else {
        return;
    };
    add_type(view, example, found);
    found.tasks = tasks_behind(heap, example);
    let Some(path) = paths::to_root(view, example) else {
        return;
    };
    let fields = heap.users_fields(view, &[example]);
    let is_collection = |block: u32| holders.of_block[block as usize] == collection;
    found.holding = summary::holding(view, example, &fields, is_collection);
    (found.lost, found.path_to_root) = (Some(false), Some(path.into()));
}

fn add_type(view: View, block: u32, found: &mut FindingData) {
    let block_type = view.types.by_block[block as usize];
    found.type_name = view.types.name(block_type).map(|name| name.to_string());
    found.is_type_certain = block_type.is_certain();
}

fn finding_of(view: View, example: u32, blocks: &[u32]) -> FindingData {
    let usage: Usage = blocks.iter().map(|&block| view.usage(block)).sum();
    let mut found = FindingData {
        amount: usage.bytes,
        blocks: usage.blocks,
        stack: Some(view.blocks[example as usize].stack),
        other_stacks: view.stacks_of(blocks).len() - 1,
        ..FindingData::default()
    };
    add_type(view, example, &mut found);
    found
}

fn largest_first(mut groups: Vec<BlockGroup>) -> Vec<BlockGroup> {
    groups.sort_by_key(|group| Reverse(group.found.amount));
    groups
}

/// What a report shows of a stack: the line in a dependency, the frame to blame, and its caller.
fn lines_of(table: &FrameTable, stack: StackId) -> Vec<(String, Option<u32>)> {
    let frames: Vec<_> = table.frames(stack).collect();
    let at = blame::blamed_frame(&frames).unwrap_or(0);
    let alike = frames[at..]
        .iter()
        .filter(|frame| frame.origin == frames[at].origin);
    let shown = blame::in_dependency(&frames, at)
        .into_iter()
        .chain(alike.take(2).copied());
    let line = |frame: &NamedFrame| (frame.label().into_owned(), frame.source.line);
    shown.map(line).collect()
}

/// Where the address of one of the lost `blocks` was found, in memory that counts as dead.
fn seen(view: View, blocks: &[u32]) -> Option<Seen> {
    let dead_pointers = &view.graph.details.dead_pointers;
    let search = |block| dead_pointers.binary_search_by_key(block, |pointer| pointer.block);
    let at = blocks.iter().find_map(|block| search(block).ok())?;
    let path = |block: u32| Some(paths::to_root(view, block)?.to_string().into());
    Some(match &dead_pointers[at].place {
        &Place::SpareCapacity(holder) => Seen::SpareCapacity(path(holder)?),
        &Place::ConsumedSlot(holder) => Seen::ConsumedSlot(path(holder)?),
        &Place::Union(holder) => Seen::Union(path(holder)?),
        Place::UnusedVariant(name) => Seen::UnusedVariant(name.clone()),
        Place::FinishedCall(thread) => Seen::FinishedCall(thread.clone()),
        Place::EndingThreadLocal(name) => Seen::EndingThreadLocal(name.clone()),
    })
}

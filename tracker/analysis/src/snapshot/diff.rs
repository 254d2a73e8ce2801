//! The change between two snapshots.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use super::{Host, Lazy, SiteList, SnapshotData};
use crate::diff::{self, Change, Pair, Relation, Side};
use crate::frames::FrameTable;
use crate::graph::suspects::Suspect;
use crate::model::coverage::Coverage;
use crate::tasks::{self, TaskDelta};
use crate::types::{self, TypeDelta};
use crate::usage::{Delta, Tally};

/// What `heaplens::Diff` and the command line read. Cheap to clone.
#[derive(Clone)]
pub struct DiffData(Arc<Inner>);

struct Inner {
    snapshots: Pair<SnapshotData>,
    relation: Relation,
    cache: Cache,
}

#[derive(Default)]
struct Cache {
    changes: Lazy<Vec<Change>>,
    changes_by_blocks: Lazy<Vec<Change>>,
    survivors: Lazy<Tally>,
    /// Within one run, the frames of the changed and the surviving stacks.
    frames: Lazy<FrameTable>,
    types: Lazy<Vec<TypeDelta>>,
    /// Indexed as `types`.
    changes_of_types: Lazy<Vec<Lazy<Vec<Change>>>>,
    suspects: Lazy<Vec<Suspect>>,
    tasks: Lazy<Vec<TaskDelta>>,
}

impl DiffData {
    pub fn new(before: &SnapshotData, after: &SnapshotData) -> Self {
        after.host().run(|| {
            let snapshots = Pair {
                before: before.clone(),
                after: after.clone(),
            };
            Self(Arc::new(Inner {
                relation: diff::relation(snapshots.map(SnapshotData::state)),
                snapshots,
                cache: Cache::default(),
            }))
        })
    }

    pub(crate) fn host(&self) -> &'static Host {
        self.0.snapshots.after.host()
    }

    pub fn relation(&self) -> Relation {
        self.0.relation
    }

    pub fn delta(&self) -> Delta {
        let totals = self.0.snapshots.map(|side| side.tally().total);
        totals.after.minus(totals.before)
    }

    pub fn bytes(&self) -> i64 {
        self.delta().bytes
    }

    pub fn blocks(&self) -> i64 {
        let blocks = self.0.snapshots.map(SnapshotData::block_count);
        blocks.after as i64 - blocks.before as i64
    }

    /// The change of one named heap.
    pub fn heap(&self, name: &str) -> Self {
        let Pair { before, after } = self.0.snapshots.map(|side| side.heap(name));
        Self::new(&before, &after)
    }

    /// The blocks that were born between the two snapshots and still live.
    pub fn survivors(&self) -> Option<SnapshotData> {
        let epoch = self.earlier_epoch()?;
        let coverage = Coverage {
            born_after: Some(epoch),
            ..Coverage::default()
        };
        let after = &self.0.snapshots.after;
        Some(after.subset(coverage, |block| block.epoch > epoch))
    }

    pub fn changes_by_blocks(&self) -> &[Change] {
        self.0.cache.changes_by_blocks.get_or(self.host(), || {
            let mut changes = self.changes().to_vec();
            changes.sort_by_key(|change| Reverse(change.delta().blocks));
            changes
        })
    }

    pub fn snapshots(&self) -> &Pair<SnapshotData> {
        &self.0.snapshots
    }

    /// The epoch of the first snapshot, if the second followed it in the same run.
    fn earlier_epoch(&self) -> Option<u32> {
        let epochs = self.0.snapshots.map(|side| side.state().moment.epoch);
        (self.0.relation == Relation::SameRun && epochs.before <= epochs.after)
            .then_some(epochs.before)
    }

    /// The snapshot that knows every stack of both, if they are of one run.
    fn later(&self) -> Side {
        let heaps = self.0.snapshots.map(SnapshotData::state);
        let age = heaps.map(|heap| (heap.stacks.nodes.len(), heap.moment.epoch));
        if age.before > age.after {
            Side::Before
        } else {
            Side::After
        }
    }

    pub fn changes(&self) -> &[Change] {
        self.0.cache.changes.get_or(self.host(), || {
            let tallies = self.0.snapshots.map(SnapshotData::tally);
            match self.0.relation {
                Relation::SameRun => diff::by_stack(tallies, self.later()),
                relation => diff::by_name(tallies, self.tables(), relation),
            }
        })
    }

    fn have_references(&self) -> bool {
        self.0.snapshots.before.has_references() && self.0.snapshots.after.has_references()
    }

    pub fn type_changes(&self) -> &[TypeDelta] {
        self.0.cache.types.get_or(self.host(), || {
            let snapshots = &self.0.snapshots;
            if self.have_references() {
                return types::changes(snapshots.map(|side| side.by_type(None)));
            }
            // By stack on both sides, or a block that tracing typed better would seem to change.
            let changed: Option<HashSet<_>> = (self.0.relation == Relation::SameRun)
                .then(|| self.changes().iter().map(|change| change.stack).collect());
            let changed = changed.as_ref();
            let is_wanted = |stack| changed.is_none_or(|stacks| stacks.contains(&stack));
            let types = snapshots.map(|side| side.by_type_of_stack(is_wanted));
            types::changes(types.map(Vec::as_slice))
        })
    }

    /// The changes by site of one of `type_changes`. Each refers to a snapshot where it has a block.
    pub fn changes_of_type(&self, index: usize) -> &[Change] {
        let types = self.type_changes();
        let all = self.0.cache.changes_of_types.get_or(self.host(), || {
            types.iter().map(|_| Lazy::default()).collect()
        });
        all[index].get_or(self.host(), || {
            let tallies = types[index].tallies.map(|tally| tally);
            if self.0.relation != Relation::SameRun {
                return diff::by_name(tallies, self.tables(), self.0.relation);
            }
            let mut changes = diff::by_stack(tallies, Side::After);
            for change in &mut changes {
                if change.usage.after.blocks == 0 {
                    change.side = Side::Before;
                }
            }
            changes
        })
    }

    pub fn suspect_list(&self) -> &[Suspect] {
        let Pair { before, after } = &self.0.snapshots;
        let find = || after.suspects_since(Some(before.weighted_holders()?));
        let (host, cache) = (self.host(), &self.0.cache);
        cache.suspects.get_or(host, || find().unwrap_or_default())
    }

    /// Empty unless the tasks of both snapshots were read.
    pub fn task_changes(&self) -> &[TaskDelta] {
        self.0.cache.tasks.get_or(self.host(), || {
            let snapshots = &self.0.snapshots;
            if snapshots.before.tasks().is_none() || snapshots.after.tasks().is_none() {
                return Vec::new();
            }
            let uptimes = snapshots.map(|side| side.state().moment.uptime);
            let elapsed = uptimes.after.saturating_sub(uptimes.before);
            let is_known = self.earlier_epoch().is_some() && !elapsed.is_zero();
            let groups = snapshots.map(SnapshotData::task_groups);
            tasks::changes(groups, self.0.relation, is_known.then_some(elapsed))
        })
    }

    /// The change in unreachable blocks, if both snapshots have references.
    pub fn unreachable(&self) -> Option<Delta> {
        let Pair { before, after } = self.have_references().then_some(&self.0.snapshots)?;
        let unreachable = |side: &SnapshotData| Some(side.losses()?.unreachable());
        Some(unreachable(after)?.minus(unreachable(before)?))
    }

    pub fn proves_loss(&self) -> bool {
        self.0.snapshots.before.proves_loss() && self.0.snapshots.after.proves_loss()
    }

    /// The totals of `survivors`.
    pub fn survivor_tally(&self) -> Option<&Tally> {
        let epoch = self.earlier_epoch()?;
        Some(self.0.cache.survivors.get_or(self.host(), || {
            Tally::born_after(self.0.snapshots.after.state(), epoch)
        }))
    }

    /// Each has the stacks of the changes on its side, and `after` those of the survivors.
    pub fn tables(&self) -> Pair<&FrameTable> {
        let snapshots = &self.0.snapshots;
        if self.0.relation != Relation::SameRun {
            return snapshots.map(|snapshot| snapshot.frames(SiteList::Live));
        }
        let table = self.0.cache.frames.get_or(self.host(), || {
            let mut wanted: Vec<_> = self.changes().iter().map(|change| change.stack).collect();
            wanted.extend(self.survivor_tally().into_iter().flat_map(Tally::stacks));
            snapshots.get(self.later()).name(&wanted)
        });
        Pair {
            before: table,
            after: table,
        }
    }

    /// How to restore the names that are missing, if any are.
    pub fn advice(&self) -> Option<&str> {
        let Pair { before, after } = self.tables();
        after.advice.as_deref().or(before.advice.as_deref())
    }
}

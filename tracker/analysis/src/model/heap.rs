//! The live blocks of a process at one moment.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Serialize, Serializer};

use super::counters::ProcessState;
use super::stacks::{StackId, Stacks};

/// What was live at one moment, by address. Names are kept apart because they are resolved late.
#[derive(Clone, Debug, PartialEq)]
pub struct HeapState {
    pub moment: Moment,
    pub label: Option<String>,
    pub gaps: Gaps,
    /// Ascending by address.
    pub blocks: Vec<Block>,
    /// Indexed by `Block::owner`. An entry that no block names means nothing.
    pub owners: Vec<BlockOwner>,
    /// Ascending by id: the running threads, those that own a block, and the ancestors of both.
    pub threads: Vec<Thread>,
    /// Ascending by id: the scopes that owners name, and those around them.
    pub scopes: Vec<Scope>,
    pub stacks: Arc<Stacks>,
    /// Of the whole process, whatever the blocks cover. Absent in the snapshots that leak tests take.
    pub process: Option<Arc<ProcessState>>,
}

impl HeapState {
    /// For what is known only by stack.
    pub fn without_blocks(moment: Moment, gaps: Gaps, stacks: Arc<Stacks>) -> Self {
        Self {
            moment,
            label: None,
            gaps,
            blocks: Vec::new(),
            owners: Vec::new(),
            threads: Vec::new(),
            scopes: Vec::new(),
            stacks,
            process: None,
        }
    }

    /// The bytes and the blocks that one of its blocks stands for: itself, unless it was sampled.
    pub fn estimate(&self, block: &Block) -> (u64, u64) {
        if !self.owners[block.owner as usize].is_sampled {
            return (block.size, 1);
        }
        heaplens_common::sampling::estimate(block.size, self.gaps.sample_interval, block.address)
    }

    /// The name of the scope `id`, or else of the nearest one around it that has a name.
    pub fn scope_name(&self, mut id: u64) -> Option<&str> {
        loop {
            let index = self.scopes.binary_search_by_key(&id, |scope| scope.id);
            let scope = &self.scopes[index.ok()?];
            match &scope.name {
                Some(name) => return Some(name),
                None => id = scope.parent?,
            }
        }
    }

    /// For each owner, whether it is in the scope `id` or in one nested in it.
    pub fn owners_in_scope(&self, id: u64) -> Vec<bool> {
        let mut inside = vec![id];
        for scope in &self.scopes {
            if let Some(parent) = scope.parent
                && inside.binary_search(&parent).is_ok()
            {
                inside.push(scope.id);
            }
        }
        self.owners
            .iter()
            .map(|owner| inside.binary_search(&owner.scope).is_ok())
            .collect()
    }
}

/// When, and in which process, a snapshot was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    /// Equal only within one run of one process. Stack ids, thread ids and epochs of two
    /// snapshots can be compared only then.
    pub run: u64,
    pub process_id: u32,
    /// How many snapshots the run took before this one. A block was born after this snapshot
    /// exactly if its epoch is greater.
    pub epoch: u32,
    pub time: SystemTime,
    /// Time since the first allocation.
    pub uptime: Duration,
}

/// What the recorder knows that it missed. The default is a complete record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Gaps {
    /// Allocations that could not be recorded.
    pub missed_allocations: u64,
    /// Frees that could not be recorded, whose blocks may still be listed.
    pub missed_frees: u64,
    /// Tracking was paused when the snapshot was taken.
    pub paused: bool,
    /// How often tracking has been paused: blocks allocated meanwhile are absent.
    pub pauses: u64,
    /// The mean bytes between two sampled blocks, or 0 if every block is recorded.
    #[serde(serialize_with = "zero_as_null")]
    pub sample_interval: u64,
}

fn zero_as_null<S: Serializer>(number: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    std::num::NonZero::new(*number).serialize(serializer)
}

/// One live allocation. A `realloc` ends a block and starts another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub address: u64,
    /// As requested by the program.
    pub size: u64,
    pub stack: StackId,
    /// Index into `HeapState::owners`.
    pub owner: u32,
    /// How many snapshots the run had taken when the block was born.
    pub epoch: u32,
    /// Age in units of [`Block::AGE_TICK`].
    pub age_ticks: u32,
}

/// Equal for a block in two snapshots of one run, and for no other block in either.
pub type Identity = (u64, u32);

impl Block {
    pub const AGE_TICK: Duration = Duration::from_millis(10);

    pub fn identity(&self) -> Identity {
        (self.address, self.epoch)
    }

    pub fn end(&self) -> u64 {
        self.address + self.size
    }

    pub fn age(&self) -> Duration {
        Self::AGE_TICK * self.age_ticks
    }
}

/// The thread and the scope that a block was allocated in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BlockOwner {
    /// `Thread::id` of the thread that allocated it; 0 if unknown.
    pub thread: u64,
    /// `Scope::id` of the innermost scope that the thread was in; 0 if none.
    pub scope: u64,
    /// The thread did not enter the scope but was spawned in it, or so was the thread that opened
    /// the scope or one around it. While it runs, it may be working for others.
    pub inherited: bool,
    /// Its blocks were sampled, and each stands for others too.
    pub is_sampled: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope {
    /// Counts from 1 and is never reused within a run.
    pub id: u64,
    /// The scope around it. Always less than `id`.
    pub parent: Option<u64>,
    pub name: Option<String>,
}

/// How a thread is related to the one that runs a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ThreadRole {
    /// That thread itself.
    Own,
    /// Spawned by it, directly or not, or another thread that has polled an async check.
    Descendant,
    /// Any other running thread that belongs to no test, such as a pool's worker, and the threads
    /// that it spawns.
    Shared,
}

/// A thread that has used the allocator.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Thread {
    pub exited: bool,
    /// Counts from 1 and is never reused within a run.
    pub id: u64,
    pub name: Option<String>,
    /// The kernel's id for it, where there is one.
    pub os_id: Option<u64>,
    /// The thread that spawned it, where that is known. Always less than `id`.
    pub parent: Option<u64>,
}

impl Thread {
    /// `all` ascends by id.
    pub fn with_id(all: &[Self], id: u64) -> Option<&Self> {
        Some(&all[all.binary_search_by_key(&id, |thread| thread.id).ok()?])
    }
}

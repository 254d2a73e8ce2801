//! Adds up, by stack, the live blocks of a thread tree: some threads and their descendants.

use std::mem::take;

use heaplens_analysis::model::heap::{Block, ThreadRole};
use heaplens_analysis::model::heaps::{Heaps, NATIVE};
use heaplens_analysis::model::stacks::StackId;
use heaplens_analysis::trend::history::SiteKey;
use heaplens_analysis::usage::Usage;
use heaplens_common::FIRST_THREAD;
use heaplens_recorder::record::{LockedRecorder, Record};

use super::heaps::{HeapLengths, HeapsCopy};
use super::recorder::block;
use super::{CaptureError, freeze, reserve_with_margin};
use crate::os;
use crate::os::malloc::{self, Backing, Statistics};

#[derive(Clone, Debug, Default)]
pub struct ThreadTreeUsage {
    /// Ascending, without those that hold nothing.
    pub sites: Vec<(SiteKey, Usage)>,
    /// The kernel's ids of the running descendants, oldest first; 0 where it has none.
    pub descendants: Vec<u64>,
    /// The same for the shared threads.
    pub shared: Vec<u64>,
    /// Whether a thread runs that is neither in the tree nor an ancestor of its first thread.
    pub has_unrelated_threads: bool,
    /// Every recorded block, hidden ones and heaplens's own too.
    pub process: Usage,
    /// What `malloc` takes for those, if they are its blocks.
    pub chunk_bytes: u64,
    /// Read while heaplens has the same blocks of its own as are counted above.
    pub malloc: Option<Statistics>,
    /// What `malloc` takes for the tree's blocks of the heap `native`. No native block is in the
    /// two figures above.
    pub native_chunk_bytes: u64,
    /// How much more it may take. Their headers are not read, since C may have freed them unseen.
    pub native_slack_bytes: u64,
    pub heaps: Heaps,
}

// How a thread is related to the tree. The first three are also columns of the counts.
const OWN: u8 = ThreadRole::Own as u8;
const DESCENDANT: u8 = ThreadRole::Descendant as u8;
const SHARED: u8 = ThreadRole::Shared as u8;
const UNRELATED: u8 = 3;
const ANCESTOR: u8 = 4;

/// Bytes and blocks for each of the three roles.
type Counts = [u64; 6];

/// The tree starts from the ids in `top_threads`, and `only` names the one heap to count. Call it,
/// and drop the result, inside `own_memory`.
pub fn live_by_stack(
    top_threads: &[u64],
    backing: Backing,
    only: Option<&str>,
) -> Result<ThreadTreeUsage, CaptureError> {
    let (mut usage, mut tables) = (ThreadTreeUsage::default(), Tables::default());
    let mut recorder = freeze()?;
    while !tables.fit(&recorder) {
        tables = Tables::for_recorder(recorder)?;
        usage.descendants = Vec::with_capacity(tables.thread_roles.len());
        usage.shared = Vec::with_capacity(tables.thread_roles.len());
        recorder = freeze()?;
    }
    tables.assign_roles(&recorder, top_threads);
    for (thread, &role) in recorder.threads().iter().zip(&tables.thread_roles) {
        if !thread.exited && !top_threads.contains(&thread.id) {
            match role {
                DESCENDANT => usage.descendants.push(thread.os_id),
                SHARED => usage.shared.push(thread.os_id),
                _ => {}
            }
            usage.has_unrelated_threads |= role == SHARED || role == UNRELATED;
        }
    }
    tables.add_blocks(&recorder, backing, &mut usage);
    drop(recorder);
    usage.malloc = malloc::statistics();
    usage.heaps = tables.add_marks(only);
    // This loop runs unoptimised over every node, so it makes no call for an empty one.
    let (mut rest, mut stack) = (&tables.by_stack[..], StackId(0));
    while let &[counts @ [_, own, _, descendants, _, shared], ref later @ ..] = rest {
        if own | descendants | shared != 0 {
            let roles = [ThreadRole::Own, ThreadRole::Descendant, ThreadRole::Shared];
            for (role, &[bytes, blocks]) in roles.into_iter().zip(counts.as_chunks().0) {
                let site = (SiteKey { role, stack }, Usage { bytes, blocks });
                usage.sites.extend((blocks != 0).then_some(site));
            }
        }
        (rest, stack) = (later, StackId(stack.0 + 1));
    }
    usage.sites.sort_by_key(|(site, _)| site.role);
    Ok(usage)
}

/// Starts a new epoch as a snapshot does, and returns the last one: blocks with a greater epoch
/// are born after this call.
pub fn end_epoch() -> Result<u32, CaptureError> {
    Ok(freeze()?.next_epoch())
}

/// What is filled in while the recorder is frozen, and so is allocated beforehand.
#[derive(Default)]
struct Tables {
    thread_roles: Vec<u8>,
    owner_roles: Vec<u8>,
    by_stack: Vec<Counts>,
    /// By stack.
    is_native: Vec<bool>,
    heaps: HeapsCopy,
    /// Highest address first. Copied only if there are marks to fit into them.
    blocks: Vec<Block>,
}

impl Tables {
    fn fit(&self, recorder: &LockedRecorder) -> bool {
        self.thread_roles.len() >= recorder.threads().len()
            && self.owner_roles.len() >= recorder.owners().len()
            && self.by_stack.len() >= recorder.nodes().len()
            && self.heaps.has_capacity(HeapLengths::of(recorder))
            && (recorder.mark_count() == 0 || self.blocks.capacity() >= recorder.block_count())
    }

    fn for_recorder(recorder: LockedRecorder) -> Result<Self, CaptureError> {
        let (threads, owners) = (recorder.threads().len(), recorder.owners().len());
        let (lengths, blocks) = (HeapLengths::of(&recorder), recorder.block_count());
        let stacks = recorder.nodes().len() * 9 / 8 + 256;
        drop(recorder);
        let mut tables = Self {
            thread_roles: vec![UNRELATED; threads + 64],
            owner_roles: vec![UNRELATED; owners + 64],
            by_stack: vec![[0; 6]; stacks],
            is_native: vec![false; stacks],
            ..Self::default()
        };
        if lengths.marks() != 0 {
            reserve_with_margin(&mut tables.blocks, blocks)?;
        }
        tables.heaps.reserve(lengths)?;
        Ok(tables)
    }

    fn assign_roles(&mut self, recorder: &LockedRecorder, top_threads: &[u64]) {
        let roles = &mut self.thread_roles[..];
        let role_of =
            |roles: &[u8], id| recorder.thread_index(id).map_or(UNRELATED, |at| roles[at]);
        // Parents come first.
        for (index, thread) in recorder.threads().iter().enumerate() {
            if top_threads.first() == Some(&thread.id) {
                roles[index] = OWN;
            } else if top_threads.contains(&thread.id)
                || role_of(roles, thread.parent) <= DESCENDANT
            {
                roles[index] = DESCENDANT;
            }
        }
        let mut next = top_threads
            .first()
            .and_then(|&id| recorder.thread_index(id));
        while let Some(index) = next {
            if roles[index] == UNRELATED {
                roles[index] = ANCESTOR;
            }
            next = recorder.thread_index(recorder.threads()[index].parent);
        }
        for (index, thread) in recorder.threads().iter().enumerate() {
            // The first thread's children are tests. What those start may be a pool that all use, and
            // a thread without a known parent may have worked for any.
            let is_helper = thread.id != FIRST_THREAD && thread.parent != FIRST_THREAD;
            let is_shared =
                !thread.exited || thread.parent == 0 || role_of(roles, thread.parent) == SHARED;
            if roles[index] == UNRELATED && is_helper && is_shared {
                roles[index] = SHARED;
            }
        }
        for (index, owner) in recorder.owners().enumerate() {
            self.owner_roles[index] = role_of(roles, owner.thread());
        }
    }

    fn add_blocks(
        &mut self,
        recorder: &LockedRecorder,
        backing: Backing,
        usage: &mut ThreadTreeUsage,
    ) {
        let (has_headers, now) = (backing == Backing::Malloc, os::coarse_tick());
        self.heaps.fill(recorder, now);
        for tagged in recorder.tagged_stacks() {
            self.is_native[tagged.stack as usize] = tagged.tag.heap == NATIVE;
        }
        // Indexing a slice, unlike a `Vec`, makes no call in a dev build.
        let (is_native, roles) = (&self.is_native[..], &self.owner_roles[..]);
        let (by_stack, keeps_blocks) = (&mut self.by_stack[..], recorder.mark_count() != 0);
        // A block inside `realloc` comes with address 0, as it may be gone.
        let mut add = |address: usize, record: Record| {
            let is_native = record.is_listed() && is_native[record.stack as usize];
            let is_related = record.is_listed() && roles[record.owner_index()] <= SHARED;
            let chunk_bytes = if has_headers && !is_native && address != 0 {
                // SAFETY: the block is live: its record is removed before it is freed, which
                // cannot happen while the recorder is frozen.
                unsafe { malloc::chunk(address, record.size) }
            } else {
                malloc::usual_chunk(record.size)
            };
            if !is_native {
                usage.process.bytes += record.size;
                usage.process.blocks += 1;
                usage.chunk_bytes += chunk_bytes;
            } else if is_related {
                usage.native_chunk_bytes += chunk_bytes;
                usage.native_slack_bytes += if record.size < 128 << 10 { 16 } else { 4096 };
            }
            if keeps_blocks && record.is_listed() && address != 0 {
                self.blocks.push(block(address, record, now));
            } else if is_related {
                let role = roles[record.owner_index()];
                count(by_stack, role, record.stack, record.size);
            }
        };
        recorder.for_each_block(&mut add);
        recorder.for_each_moving_block(|_, record| add(0, record));
    }

    /// Counts the copied blocks with the marks fitted in, and then leaves out all heaps but `only`.
    fn add_marks(&mut self, only: Option<&str>) -> Heaps {
        let mut blocks = take(&mut self.blocks);
        blocks.reverse();
        let mut heaps = take(&mut self.heaps).into_heaps(&mut blocks);
        heaps.shrink_caches(&mut blocks);
        let lent = take(&mut heaps.lent);
        for block in blocks.iter().chain(lent.iter().filter(|_| only.is_some())) {
            if let (role @ ..=SHARED, 1..) = (self.owner_roles[block.owner as usize], block.size) {
                count(&mut self.by_stack, role, block.stack.0, block.size);
            }
        }
        if let Some(choice) = only.map(|name| heaps.choose(name)) {
            for (stack, counts) in (0..).zip(&mut self.by_stack) {
                if *counts != [0; 6] && !heaps.is_chosen(heaps.id_of(StackId(stack)), choice) {
                    *counts = [0; 6];
                }
            }
        }
        heaps.loose = Vec::new();
        heaps
    }
}

#[inline(always)]
fn count(by_stack: &mut [Counts], role: u8, stack: u32, size: u64) {
    let (counts, column) = (&mut by_stack[stack as usize], role as usize * 2);
    counts[column] += size;
    counts[column + 1] += 1;
}

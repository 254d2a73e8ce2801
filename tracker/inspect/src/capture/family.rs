//! What some threads and their descendants hold, by stack, without copying any block.

use heaplens_analysis::model::heap::{Block, ThreadRole};
use heaplens_analysis::model::heaps::{Heaps, NATIVE};
use heaplens_analysis::model::stacks::StackId;
use heaplens_common::FIRST_THREAD;
use heaplens_recorder::record::{Frozen, Record};

use super::CaptureError;
use super::heaps::{HeapLengths, HeapsCopy};
use super::recorder::block;
use crate::os;
use crate::os::malloc::{self, Backing, Statistics};

/// The live blocks of one stack, or of the process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Held {
    pub bytes: u64,
    pub blocks: u64,
}

#[derive(Clone, Debug, Default)]
pub struct ThreadTreeUsage {
    /// Ascending, without those that hold nothing.
    pub sites: Vec<(ThreadRole, StackId, Held)>,
    /// The kernel's ids of the running descendants, oldest first; 0 where it has none.
    pub descendants: Vec<u64>,
    /// The same for the shared threads.
    pub shared: Vec<u64>,
    /// Whether a thread runs that is neither of the family nor an ancestor of the first head.
    pub has_unrelated_threads: bool,
    /// Every recorded block, hidden ones and heaplens's own too.
    pub process: Held,
    /// What `malloc` takes for those, if they are its blocks.
    pub chunk_bytes: u64,
    /// Read while heaplens has the same blocks of its own as are counted above.
    pub malloc: Option<Statistics>,
    /// What `malloc` takes for the family's blocks of the heap `native`. No native block is in the
    /// two figures above.
    pub native_chunk_bytes: u64,
    /// How much more it may take. Their headers are not read, since C may have freed them unseen.
    pub native_slack_bytes: u64,
    pub heaps: Heaps,
}

// The first three are also columns of the counts.
const OWN: u8 = ThreadRole::Own as u8;
const OTHER: u8 = ThreadRole::Descendant as u8;
const SHARED: u8 = ThreadRole::Shared as u8;
const STRANGER: u8 = 3;
const ANCESTOR: u8 = 4;

/// `heads` are thread ids, and `only` names the one heap to count. Call it, and drop the result, inside `own_memory`.
pub fn live_by_stack(
    heads: &[u64],
    backing: Backing,
    only: Option<&str>,
) -> Result<ThreadTreeUsage, CaptureError> {
    let mut usage = ThreadTreeUsage::default();
    let (mut of_thread, mut of_owner, mut held) = (Vec::new(), Vec::new(), Vec::new());
    let mut named = Named::default();
    loop {
        let frozen = Frozen::new().ok_or(CaptureError::InsideRecorder)?;
        let (threads, owners, nodes) = (
            frozen.threads().len(),
            frozen.owners().len(),
            frozen.nodes().len(),
        );
        if of_thread.len() >= threads
            && of_owner.len() >= owners
            && held.len() >= nodes
            && named.has_room(&frozen)
        {
            classify(&frozen, heads, &mut of_thread, &mut of_owner);
            list_running(&frozen, heads, &of_thread, &mut usage);
            add_up(
                &frozen, &of_owner, backing, &mut held, &mut named, &mut usage,
            );
            break;
        }
        // Nothing can be allocated while the recorder is frozen.
        let (lengths, blocks) = (HeapLengths::of(&frozen), frozen.block_count());
        drop(frozen);
        named.make_room(lengths, blocks, nodes)?;
        of_thread = vec![STRANGER; threads + 64];
        usage.descendants = Vec::with_capacity(threads + 64);
        usage.shared = Vec::with_capacity(threads + 64);
        of_owner = vec![STRANGER; owners + 64];
        held = vec![[0; 6]; nodes + nodes / 8 + 256];
    }
    usage.malloc = malloc::statistics();
    usage.heaps = named.add_to(&mut held, &of_owner, only);
    // This loop runs unoptimised over every node, so it makes no call for an empty one.
    let (mut rest, mut stack) = (&held[..], 0);
    while let &[counts @ [_, own, _, descendants, _, shared], ref later @ ..] = rest {
        if own | descendants | shared != 0 {
            let kins = [ThreadRole::Own, ThreadRole::Descendant, ThreadRole::Shared];
            for (role, &[bytes, blocks]) in kins.into_iter().zip(counts.as_chunks().0) {
                let site = (role, StackId(stack), Held { bytes, blocks });
                usage.sites.extend((blocks != 0).then_some(site));
            }
        }
        (rest, stack) = (later, stack + 1);
    }
    usage.sites.sort_by_key(|site| site.0);
    Ok(usage)
}

/// Starts a new epoch as a snapshot does, and returns the last one: blocks with a greater epoch
/// are born after this call.
pub fn end_epoch() -> Result<u32, CaptureError> {
    let mut frozen = Frozen::new().ok_or(CaptureError::InsideRecorder)?;
    Ok(frozen.next_epoch())
}

fn classify(frozen: &Frozen, heads: &[u64], of_thread: &mut [u8], of_owner: &mut [u8]) {
    let role = |of_thread: &[u8], id| frozen.thread_index(id).map_or(STRANGER, |it| of_thread[it]);
    // Parents come first.
    for (index, thread) in frozen.threads().iter().enumerate() {
        if heads.first() == Some(&thread.id) {
            of_thread[index] = OWN;
        } else if heads.contains(&thread.id) || role(of_thread, thread.parent) <= OTHER {
            of_thread[index] = OTHER;
        }
    }
    let mut next = heads.first().and_then(|&head| frozen.thread_index(head));
    while let Some(index) = next {
        if of_thread[index] == STRANGER {
            of_thread[index] = ANCESTOR;
        }
        next = frozen.thread_index(frozen.threads()[index].parent);
    }
    for (index, thread) in frozen.threads().iter().enumerate() {
        let is_helper = thread.id != FIRST_THREAD && thread.parent != FIRST_THREAD;
        let is_shared = !thread.exited || role(of_thread, thread.parent) == SHARED;
        if of_thread[index] == STRANGER && is_helper && is_shared {
            of_thread[index] = SHARED;
        }
    }
    for (index, owner) in frozen.owners().enumerate() {
        of_owner[index] = role(of_thread, owner.thread());
    }
}

fn list_running(frozen: &Frozen, heads: &[u64], of_thread: &[u8], usage: &mut ThreadTreeUsage) {
    for (thread, &role) in frozen.threads().iter().zip(of_thread) {
        match role {
            _ if thread.exited || heads.contains(&thread.id) => {}
            OTHER => usage.descendants.push(thread.os_id),
            SHARED => {
                usage.shared.push(thread.os_id);
                usage.has_unrelated_threads = true;
            }
            STRANGER => usage.has_unrelated_threads = true,
            _ => {}
        }
    }
}

fn add_up(
    frozen: &Frozen,
    of_owner: &[u8],
    backing: Backing,
    held: &mut [[u64; 6]],
    named: &mut Named,
    usage: &mut ThreadTreeUsage,
) {
    let has_headers = backing == Backing::Malloc;
    let now = os::coarse_tick();
    named.copy.fill(frozen, now);
    for tagged in frozen.tagged_stacks() {
        named.is_native[tagged.stack as usize] = tagged.tag.heap == NATIVE;
    }
    let Named {
        is_native, blocks, ..
    } = named;
    let (is_native, keeps_blocks) = (is_native.as_slice(), frozen.mark_count() != 0);
    // A block inside `realloc` comes with address 0, as it may be gone.
    let mut add = |address: usize, record: Record| {
        let is_native = record.is_listed() && is_native[record.stack as usize];
        let is_related = record.is_listed() && of_owner[record.owner_index()] <= SHARED;
        let chunk_bytes = if has_headers && !is_native && address != 0 {
            // SAFETY: a Rust block's record goes before the block does, and none can go while frozen.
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
            blocks.push(block(address, record, now));
        } else if is_related {
            count(
                held,
                of_owner[record.owner_index()],
                record.stack,
                record.size,
            );
        }
    };
    frozen.for_each_block(&mut add);
    frozen.for_each_moving_block(|_, record| add(0, record));
}

#[inline(always)]
fn count(held: &mut [[u64; 6]], role: u8, stack: u32, size: u64) {
    let (counts, column) = (&mut held[stack as usize], role as usize * 2);
    counts[column] += size;
    counts[column + 1] += 1;
}

/// What named heaps add. Only where there are marks must blocks be copied, to fit those in.
#[derive(Default)]
struct Named {
    copy: HeapsCopy,
    /// By stack.
    is_native: Vec<bool>,
    /// Highest address first.
    blocks: Vec<Block>,
}

impl Named {
    fn has_room(&self, frozen: &Frozen) -> bool {
        let lengths = HeapLengths::of(frozen);
        self.copy.has_room(lengths)
            && self.is_native.len() >= frozen.nodes().len()
            && (!lengths.has_marks() || self.blocks.capacity() >= frozen.block_count())
    }

    fn make_room(
        &mut self,
        lengths: HeapLengths,
        blocks: usize,
        nodes: usize,
    ) -> Result<(), CaptureError> {
        self.is_native = vec![false; nodes + nodes / 8 + 256];
        let room = if lengths.has_marks() {
            blocks + blocks / 8 + 64
        } else {
            0
        };
        let has_room = self.copy.make_room(lengths) && self.blocks.try_reserve_exact(room).is_ok();
        has_room.then_some(()).ok_or(CaptureError::OutOfMemory)
    }

    fn add_to(mut self, held: &mut [[u64; 6]], of_owner: &[u8], only: Option<&str>) -> Heaps {
        self.blocks.reverse();
        let mut heaps = self.copy.into_heaps(&mut self.blocks);
        heaps.shrink_caches(&mut self.blocks);
        let lent = std::mem::take(&mut heaps.lent);
        for block in self
            .blocks
            .iter()
            .chain(lent.iter().filter(|_| only.is_some()))
        {
            if let (role @ ..=SHARED, 1..) = (of_owner[block.owner as usize], block.size) {
                count(held, role, block.stack.0, block.size);
            }
        }
        if let Some(choice) = only.map(|name| heaps.choose(name)) {
            for (stack, counts) in (0..).zip(held).filter(|it| *it.1 != [0; 6]) {
                if !heaps.is_chosen(heaps.id_of(StackId(stack)), choice) {
                    *counts = [0; 6];
                }
            }
        }
        heaps.loose = Vec::new();
        heaps
    }
}

//! What some threads and their descendants hold, by stack, without copying any block.

use super::CaptureError;
use crate::model::stacks::StackId;
use crate::os::malloc::{self, Backing, Statistics};
use crate::record::{Frozen, Record};

/// The live blocks of one stack, or of the process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Held {
    pub bytes: u64,
    pub blocks: u64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct FamilyUsage {
    /// Of the first head. Ascending by stack, without stacks that hold nothing.
    pub own: Vec<(StackId, Held)>,
    /// The same for the other heads, and for the descendants of all, whenever they were spawned.
    pub others: Vec<(StackId, Held)>,
    /// The kernel's ids of the running descendants, oldest first; 0 where it has none.
    pub descendants: Vec<u64>,
    /// Whether a thread runs that is neither of the family nor an ancestor of the first head.
    pub has_strangers: bool,
    /// Every recorded block, hidden ones and heaplens's own too.
    pub process: Held,
    /// What `malloc` takes for those, if they are its blocks.
    pub chunk_bytes: u64,
    /// Read while heaplens has the same blocks of its own as are counted above.
    pub malloc: Option<Statistics>,
}

// The first two are also columns of the counts.
const OWN: u8 = 0;
const OTHER: u8 = 1;
const STRANGER: u8 = 2;
const ANCESTOR: u8 = 3;

/// `heads` are thread ids. Call it, and drop the result, inside `own_memory`.
pub(crate) fn live_by_stack(heads: &[u64], backing: Backing) -> Result<FamilyUsage, CaptureError> {
    let mut usage = FamilyUsage::default();
    let (mut of_thread, mut of_owner, mut held) = (Vec::new(), Vec::new(), Vec::new());
    loop {
        let frozen = Frozen::new().ok_or(CaptureError::InsideRecorder)?;
        let (threads, owners, nodes) = (
            frozen.threads().len(),
            frozen.owners().len(),
            frozen.nodes().len(),
        );
        if of_thread.len() >= threads && of_owner.len() >= owners && held.len() >= nodes {
            classify(&frozen, heads, &mut of_thread, &mut of_owner);
            list_running(&frozen, heads, &of_thread, &mut usage);
            add_up(&frozen, &of_owner, backing, &mut held, &mut usage);
            break;
        }
        // Nothing can be allocated while the recorder is frozen.
        drop(frozen);
        of_thread = vec![STRANGER; threads + 64];
        usage.descendants = Vec::with_capacity(threads + 64);
        of_owner = vec![STRANGER; owners + 64];
        held = vec![[0; 4]; nodes + nodes / 8 + 256];
    }
    usage.malloc = malloc::statistics();
    // This loop runs unoptimised over every node, so it makes no call for an empty one.
    let (mut rest, mut stack) = (&held[..], 0);
    while let &[[bytes, blocks, their_bytes, their_blocks], ref later @ ..] = rest {
        if blocks != 0 {
            usage.own.push((StackId(stack), Held { bytes, blocks }));
        }
        if their_blocks != 0 {
            let (bytes, blocks) = (their_bytes, their_blocks);
            usage.others.push((StackId(stack), Held { bytes, blocks }));
        }
        (rest, stack) = (later, stack + 1);
    }
    Ok(usage)
}

/// Starts a new epoch as a snapshot does, and returns the last one: blocks with a greater epoch
/// are born after this call.
pub(crate) fn end_epoch() -> Result<u32, CaptureError> {
    let mut frozen = Frozen::new().ok_or(CaptureError::InsideRecorder)?;
    Ok(frozen.next_epoch())
}

fn classify(frozen: &Frozen, heads: &[u64], of_thread: &mut [u8], of_owner: &mut [u8]) {
    let kin = |of_thread: &[u8], id| frozen.thread_index(id).map_or(STRANGER, |it| of_thread[it]);
    // Parents come first.
    for (index, thread) in frozen.threads().iter().enumerate() {
        if heads.first() == Some(&thread.id) {
            of_thread[index] = OWN;
        } else if heads.contains(&thread.id) || kin(of_thread, thread.parent) <= OTHER {
            of_thread[index] = OTHER;
        }
    }
    for (index, owner) in frozen.owners().enumerate() {
        of_owner[index] = kin(of_thread, owner.thread());
    }
    let mut next = heads.first().and_then(|&head| frozen.thread_index(head));
    while let Some(index) = next {
        if of_thread[index] == STRANGER {
            of_thread[index] = ANCESTOR;
        }
        next = frozen.thread_index(frozen.threads()[index].parent);
    }
}

fn list_running(frozen: &Frozen, heads: &[u64], of_thread: &[u8], usage: &mut FamilyUsage) {
    for (thread, &kin) in frozen.threads().iter().zip(of_thread) {
        match kin {
            _ if thread.exited || heads.contains(&thread.id) => {}
            OTHER => usage.descendants.push(thread.os_id),
            STRANGER => usage.has_strangers = true,
            _ => {}
        }
    }
}

fn add_up(
    frozen: &Frozen,
    of_owner: &[u8],
    backing: Backing,
    held: &mut [[u64; 4]],
    usage: &mut FamilyUsage,
) {
    let has_headers = backing == Backing::Malloc;
    // A block inside `realloc` comes with address 0, as it may be gone.
    let mut add = |address: usize, record: Record| {
        usage.process.bytes += record.size;
        usage.process.blocks += 1;
        usage.chunk_bytes += match has_headers && address != 0 {
            // SAFETY: a block's record goes before the block does, and none can go while frozen.
            true => unsafe { malloc::chunk(address, record.size) },
            false => malloc::usual_chunk(record.size),
        };
        if record.is_listed() && of_owner[record.owner_index()] <= OTHER {
            let column = of_owner[record.owner_index()] as usize * 2;
            let counts = &mut held[record.stack as usize];
            counts[column] += record.size;
            counts[column + 1] += 1;
        }
    };
    frozen.for_each_block(&mut add);
    frozen.for_each_moving_block(|_, record| add(0, record));
}

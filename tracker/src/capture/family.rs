//! What one thread and its descendants hold, by stack, without copying any block.

use super::CaptureError;
use crate::model::stacks::StackId;
use crate::record::{self, Frozen, Record};

/// The live blocks of one stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Held {
    pub bytes: u64,
    pub blocks: u64,
}

/// Each list is ascending by stack, and leaves out stacks that hold nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct FamilyUsage {
    pub own: Vec<(StackId, Held)>,
    /// Of the threads descended from it, whenever they were spawned.
    pub descendants: Vec<(StackId, Held)>,
}

const OWN: u8 = 0;
const DESCENDANT: u8 = 1;
const STRANGER: u8 = 2;

/// Call it, and drop the result, inside `own_memory`.
pub(crate) fn live_by_stack(thread: u64) -> Result<FamilyUsage, CaptureError> {
    if !record::is_installed() {
        return Err(CaptureError::NotInstalled);
    }
    let (mut of_thread, mut of_owner, mut held) = (Vec::new(), Vec::new(), Vec::new());
    loop {
        let frozen = Frozen::new().ok_or(CaptureError::InsideRecorder)?;
        let (threads, owners, nodes) = (
            frozen.threads().len(),
            frozen.owners().len(),
            frozen.nodes().len(),
        );
        if of_thread.len() >= threads && of_owner.len() >= owners && held.len() >= nodes {
            classify(&frozen, thread, &mut of_thread, &mut of_owner);
            add_up(&frozen, &of_owner, &mut held);
            break;
        }
        // Nothing can be allocated while the recorder is frozen.
        drop(frozen);
        of_thread = vec![STRANGER; threads + 64];
        of_owner = vec![STRANGER; owners + 64];
        held = vec![[0; 4]; nodes + nodes / 8 + 256];
    }
    let mut usage = FamilyUsage::default();
    for (index, &[bytes, blocks, their_bytes, their_blocks]) in held.iter().enumerate() {
        if blocks != 0 {
            usage
                .own
                .push((StackId(index as u32), Held { bytes, blocks }));
        }
        if their_blocks != 0 {
            let held = Held {
                bytes: their_bytes,
                blocks: their_blocks,
            };
            usage.descendants.push((StackId(index as u32), held));
        }
    }
    Ok(usage)
}

fn classify(frozen: &Frozen, head: u64, of_thread: &mut [u8], of_owner: &mut [u8]) {
    let kin = |of_thread: &[u8], id| frozen.thread_index(id).map_or(STRANGER, |it| of_thread[it]);
    // Parents come first.
    for (index, thread) in frozen.threads().iter().enumerate() {
        if thread.id == head {
            of_thread[index] = OWN;
        } else if thread.id > head && kin(of_thread, thread.parent) != STRANGER {
            of_thread[index] = DESCENDANT;
        }
    }
    for (index, owner) in frozen.owners().enumerate() {
        of_owner[index] = kin(of_thread, owner.thread());
    }
}

fn add_up(frozen: &Frozen, of_owner: &[u8], held: &mut [[u64; 4]]) {
    let mut add = |_, record: Record| {
        if record.is_listed() && of_owner[record.owner_index()] != STRANGER {
            let column = of_owner[record.owner_index()] as usize * 2;
            let counts = &mut held[record.stack as usize];
            counts[column] += record.size;
            counts[column + 1] += 1;
        }
    };
    frozen.for_each_block(&mut add);
    frozen.for_each_moving_block(&mut add);
}

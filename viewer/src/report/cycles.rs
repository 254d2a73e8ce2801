//! The cycles of a heap, and a block of each for the page to open.

use heaplens_analysis::export::printable;
use serde::Serialize;

use super::blocks::Blocks;

const MAX_CYCLES: usize = 1000;

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Cycle {
    ring: String,
    count: u64,
    bytes: u64,
    is_lost: Option<bool>,
    example: RingMember,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
struct RingMember {
    r#type: u32,
    stack: u32,
    address: String,
}

pub fn cycles(blocks: &Blocks) -> Vec<Cycle> {
    let listed = blocks.snapshot.cycle_list().iter().take(MAX_CYCLES);
    let cycles = listed.map(|cycle| {
        let member = &blocks.heap.blocks[cycle.member as usize];
        Cycle {
            ring: printable(&cycle.ring).into_owned(),
            count: cycle.count,
            bytes: cycle.bytes,
            is_lost: cycle.is_lost(blocks.snapshot.proves_loss()),
            example: RingMember {
                r#type: blocks.types[cycle.member as usize].best,
                stack: blocks.stack(member),
                address: format!("{:#x}", member.address),
            },
        }
    });
    cycles.collect()
}

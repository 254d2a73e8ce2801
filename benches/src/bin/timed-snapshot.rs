//! Times the process's first snapshot, taken while the blocks of `hold` are live.

use std::hint::black_box;
use std::time::Instant;

use workloads::subject::{self, Sample};

#[global_allocator]
static ALLOC: heaplens::Tracker = heaplens::Tracker::system();

fn main() {
    let (name, rounds) = subject::arguments();
    assert_eq!(name, "hold", "no other workload leaves blocks to look at");
    let held = black_box(workloads::held_blocks(rounds));

    let start = Instant::now();
    let snapshot = heaplens::snapshot();
    let sample = Sample::since(start, held.len() as u64);

    assert!(snapshot.blocks() > held.len() as u64, "blocks are missing");
    println!("{sample}");
    // Skips freeing millions of blocks.
    std::process::exit(0);
}

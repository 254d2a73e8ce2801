//! Times a capture with references, and its analysis, while the blocks of `hold` are live.

use std::hint::black_box;
use std::time::Instant;

use workloads::subject::{self, Sample};

#[global_allocator]
static ALLOC: heaplens::Tracker = heaplens::Tracker::system();

fn main() -> Result<(), heaplens::Error> {
    let (name, rounds) = subject::arguments();
    assert_eq!(name, "hold", "no other workload leaves blocks to look at");
    let held = black_box(workloads::held_blocks(rounds));

    let start = Instant::now();
    let heap = heaplens::Capture::new().references(true).take()?;
    let pause = heaplens_inspect::capture::last_pause();
    black_box(heap.to_string());
    // The checksum's place carries the pause, in nanoseconds.
    let sample = Sample::since(start, pause.as_nanos() as u64);

    let top = heap.suspects().next().map(|suspect| suspect.blocks());
    assert_eq!(top, Some(held.len() as u64 + 1), "the holder was missed");
    println!("{sample}");
    // Skips freeing millions of blocks.
    std::process::exit(0);
}

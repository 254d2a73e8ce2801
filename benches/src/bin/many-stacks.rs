//! Saves snapshots of a heap with as many blocks and stacks as asked, for `benches/report`.
//!
//! Usage: `many-stacks FOLDER SNAPSHOTS BLOCKS STACKS`. Sizes are random, four threads allocate from
//! every stack, and a tenth of the blocks is replaced between snapshots, so little compresses.

use std::hint::black_box;
use std::path::PathBuf;
use std::{env, fs, thread};

#[global_allocator]
static ALLOC: heaplens::Tracker = heaplens::Tracker::system();

const THREADS: usize = 4;
const FUNCTIONS: usize = 16;
/// Stacks differ in this many calls.
const DEPTH: u32 = 6;

/// One block, of one of several types.
#[expect(dead_code, reason = "the blocks are only held")]
enum Held {
    Text(String),
    Numbers(Vec<u32>),
    Pairs(Vec<(u16, u16)>),
    Record(Box<[u64; 6]>),
}

type Step = fn(path: usize, depth: u32, size: usize) -> Held;

macro_rules! steps {
    ($($name:ident)*) => {
        $(
            #[inline(never)]
            fn $name(path: usize, depth: u32, size: usize) -> Held {
                // Differs in each, so that they are not merged into one function.
                black_box(stringify!($name));
                black_box(match depth {
                    0 => allocate(path, size),
                    _ => STEPS[path % FUNCTIONS](path / FUNCTIONS, depth - 1, size),
                })
            }
        )*
        static STEPS: [Step; FUNCTIONS] = [$($name),*];
    };
}

steps!(accept batch cache decode encode fetch group hash index join load merge parse query route store);

#[inline(always)]
fn allocate(kind: usize, size: usize) -> Held {
    match kind % 4 {
        0 => Held::Text(String::with_capacity(size)),
        1 => Held::Numbers(Vec::with_capacity(size.div_ceil(4))),
        2 => Held::Pairs(Vec::with_capacity(size.div_ceil(4))),
        _ => Held::Record(Box::new([0; 6])),
    }
}

/// SplitMix64.
fn mixed(number: usize) -> usize {
    let mut bits = (number as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    (bits ^ bits >> 31) as usize
}

fn churn(slots: &mut [Option<Held>], seed: usize, stacks: usize) {
    for (at, slot) in slots.iter_mut().enumerate() {
        let random = mixed(mixed(seed) ^ at);
        if slot.is_none() || random.is_multiple_of(10) {
            *slot = Some(accept(
                mixed((random >> 8) % stacks),
                DEPTH,
                1 + (random >> 40) % 256,
            ));
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [folder, snapshots, blocks, stacks] = &arguments[..] else {
        return Err("usage: many-stacks FOLDER SNAPSHOTS BLOCKS STACKS".into());
    };
    let (folder, snapshots, blocks, stacks): (_, usize, usize, usize) = (
        PathBuf::from(folder),
        snapshots.parse()?,
        blocks.parse()?,
        stacks.parse()?,
    );
    fs::create_dir_all(&folder)?;

    let mut slots: Vec<_> = (0..blocks).map(|_| None).collect();
    for round in 0..snapshots {
        thread::scope(|threads| {
            for (number, share) in slots.chunks_mut(blocks.div_ceil(THREADS)).enumerate() {
                let worker = thread::Builder::new().name(format!("worker-{number}"));
                worker.spawn_scoped(threads, move || {
                    churn(share, round * THREADS + number, stacks)
                })?;
            }
            std::io::Result::Ok(())
        })?;
        let heap = heaplens::Capture::new().references(true).take()?;
        heap.save(folder.join(format!("{round}.heaplens")))?;
        println!("{} {} {}", heap.bytes(), heap.blocks(), heap.sites().len());
    }
    Ok(())
}

//! Times a take and a give of a pool, with and without marks, or an allocation and a free.

use std::hint::black_box;
use std::time::Instant;

use workloads::subject::Sample;

const BUFFER_BYTES: usize = 256;

struct Pool(Vec<Vec<u8>>);

impl Pool {
    #[heaplens::allocator(heap = "buffers")]
    fn take(&mut self) -> Vec<u8> {
        self.0
            .pop()
            .unwrap_or_else(|| Vec::with_capacity(BUFFER_BYTES))
    }

    #[heaplens::deallocator(heap = "buffers")]
    fn give(&mut self, buffer: Vec<u8>) {
        self.0.push(buffer);
    }

    fn take_unmarked(&mut self) -> Vec<u8> {
        self.0
            .pop()
            .unwrap_or_else(|| Vec::with_capacity(BUFFER_BYTES))
    }

    fn give_unmarked(&mut self, buffer: Vec<u8>) {
        self.0.push(buffer);
    }
}

#[inline(never)]
fn marked(pool: &mut Pool) {
    let buffer = black_box(pool.take());
    pool.give(buffer);
}

#[inline(never)]
fn unmarked(pool: &mut Pool) {
    let buffer = black_box(pool.take_unmarked());
    pool.give_unmarked(buffer);
}

#[inline(never)]
fn allocated(_: &mut Pool) {
    drop(black_box(Vec::<u8>::with_capacity(BUFFER_BYTES)));
}

pub fn main() {
    let arguments: Vec<_> = std::env::args().collect();
    let step = match arguments[1].as_str() {
        "marked" => marked,
        "unmarked" => unmarked,
        _ => allocated,
    };
    let (rounds, mut pool) = (arguments[2].parse().unwrap(), Pool(Vec::new()));
    let start = Instant::now();
    for _ in 0..rounds {
        step(&mut pool);
    }
    println!("{}", Sample::since(start, rounds));
}

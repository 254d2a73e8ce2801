//! The image that references are read from: whether it is whole, and what it does to the host.

#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]

mod calls;
mod host;
mod roots;
mod unnamed_calls;

use std::hint::black_box;

use heaplens::{Capture, Instance, Snapshot};

fn capture() -> Snapshot {
    Capture::new().references(true).take().unwrap()
}

#[track_caller]
fn only_block(heap: &Snapshot, size: usize) -> Instance<'_> {
    let mut blocks = heap.instances().filter(|block| block.size() == size as u64);
    let block = blocks.next().expect("a block of that size");
    assert!(blocks.next().is_none(), "several blocks of {size} bytes");
    block
}

/// Whether the one block of that size is lost.
#[track_caller]
fn is_lost(heap: &Snapshot, size: usize) -> Option<bool> {
    only_block(heap, size).is_lost()
}

/// Gives `keep` the address of a new block, and leaves no copy of it on the stack.
#[inline(never)]
fn plant(size: usize, keep: impl FnOnce(usize)) {
    #[inline(never)]
    fn allocate(size: usize, keep: impl FnOnce(usize)) {
        keep(black_box(vec![0u8; size].leak().as_ptr() as usize));
    }
    #[inline(never)]
    fn wipe_stack() {
        black_box(&mut [0u8; 16 << 10]);
    }
    allocate(size, keep);
    wipe_stack();
}

/// Leaks on a thread that then exits, so that no register holds the address either.
fn leak(size: usize, keep: impl FnOnce(usize) + Send) {
    std::thread::scope(|scope| scope.spawn(|| plant(size, keep)).join().unwrap());
}

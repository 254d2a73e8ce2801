//! What clearing new blocks and keeping freed ones must not do to a program.

use std::alloc::{Layout, alloc, dealloc};
use std::hint::black_box;

use heaplens_tests::outcome;

use crate::support::only;

#[cfg(target_os = "linux")]
fn resident_pages() -> usize {
    let figures = std::fs::read_to_string("/proc/self/statm").unwrap();
    figures.split(' ').nth(1).unwrap().parse().unwrap()
}

#[cfg(target_os = "linux")]
#[test]
fn a_reservation_takes_no_memory() {
    heaplens_tests::isolated(|| {
        let before = resident_pages();
        let reserved = [(); 200].map(|()| black_box(Vec::<u8>::with_capacity(1 << 20)));
        assert!(resident_pages() < before + reserved.len() * 25);
    });
}

#[test]
fn a_large_block_that_was_in_use_is_cleared() {
    for len in [33_000, 100_001, 131_100, 700_000] {
        for _ in 0..40 {
            // SAFETY: the tracker has written the bytes, or the kernel has.
            let mut block = unsafe { black_box(Box::<[u8]>::new_uninit_slice(len)).assume_init() };
            assert!(*block == *vec![0; len], "{len}");
            black_box(&mut block).fill(7);
        }
    }
}

#[test]
fn a_freed_block_of_any_alignment_is_not_handed_out_again_at_once() {
    // Other tests would push it out of the quarantine.
    heaplens_tests::isolated(|| {
        for alignment in [8, 32, 128, 4096] {
            let layout = Layout::from_size_align(256, alignment).unwrap();
            // More than the quarantine keeps, so that it frees some too.
            let addresses = (0..10_000).map(|_| {
                // SAFETY: the layout is not empty, and the block is freed once, with that layout.
                unsafe {
                    let block = black_box(alloc(layout));
                    dealloc(block, layout);
                    block.addr()
                }
            });
            let addresses: Vec<_> = addresses.collect();
            let is_reused = |recent: &[usize]| recent[1..].contains(&recent[0]);
            assert!(!addresses.windows(100).any(is_reused), "{alignment}");
        }
    });
}

#[test]
#[ignore = "aborts on purpose"]
fn frees_twice() {
    let block = Box::into_raw(Box::new(1u64));
    for _ in 0..2 {
        // SAFETY: deliberately violated by the second call, which the allocator must notice.
        drop(unsafe { Box::from_raw(black_box(block)) });
    }
}

#[test]
fn a_double_free_still_ends_the_program() {
    let (has_passed, output) = outcome(&mut only("fresh::frees_twice"));
    assert!(!has_passed && output.contains("double free detected"));
}

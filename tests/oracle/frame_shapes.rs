//! Stacks that could fool an unwinder that caches rules and reuses the previous stack.

use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::panic;

use heaplens_tests::isolated;

use crate::stacks::assert_equal_during;

fn allocate() {
    black_box(Box::new(0u64));
}

/// Each step of a path chooses the next frame's shape with two bits of `choices`.
fn step(depth: usize, choices: u64) {
    const SHAPES: [fn(usize, u64); 4] = [plain::<1>, plain::<2>, large, realigned];
    match depth.checked_sub(1) {
        Some(depth) => SHAPES[choices as usize % 4](depth, choices.rotate_right(2)),
        None => allocate(),
    }
}

/// The copies have frames of one size, so paths through them differ only in return addresses.
#[inline(never)]
fn plain<const COPY: usize>(depth: usize, choices: u64) {
    step(depth, choices);
    black_box(COPY);
}

/// Mostly unwritten, so the return addresses of earlier stacks survive inside it.
#[inline(never)]
fn large(depth: usize, choices: u64) {
    let space = std::mem::MaybeUninit::<[u8; 600]>::uninit();
    step(depth, choices);
    black_box(&space);
}

/// Its size depends on where it starts, so its rule needs the frame pointer.
#[inline(never)]
fn realigned(depth: usize, choices: u64) {
    #[repr(align(256))]
    struct Aligned;
    let local = (Aligned, 0u8);
    step(depth, choices);
    black_box(&local);
}

#[test]
fn every_short_path_through_frames_of_four_shapes() {
    isolated(|| {
        assert_equal_during(2 * 4096, || {
            for choices in 0..4096_u64 {
                step(6, choices);
            }
            // Now the innermost frames change fastest.
            for choices in 0..4096_u64 {
                step(6, choices.reverse_bits() >> 52);
            }
        });
    });
}

/// A thread guesses its frequent stacks from the one before. Here the guess is often wrong, and
/// the wrong stack differs from the right one in a single frame.
#[test]
fn a_few_paths_in_an_order_that_mostly_repeats() {
    isolated(|| {
        assert_equal_during(20_000, || {
            let mut seed = 1_u64;
            for round in 0..20_000 {
                seed = seed.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
                let usual = [0x000, 0x3e4, 0x0f1, 0xb33][round % 4];
                let change = if seed >> 62 == 0 {
                    1 << ((seed >> 32) % 12)
                } else {
                    0
                };
                step(6, usual ^ change);
            }
        });
    });
}

/// A thread keeps 98,303 stacks and 131,072 groups of their checks. Past that it starts again, and
/// what it had learnt of the frequent paths must not mislead it.
#[test]
fn more_paths_than_a_thread_keeps() {
    isolated(|| {
        assert_equal_during(20_000, || {
            for choices in 0..100_000_u64 {
                // The innermost calls differ, so that the tree of stacks has room for them all.
                step(16, u64::from((choices as u32).reverse_bits()));
                if choices % 16 == 0 {
                    step(6, [0x000, 0x3e4, 0x0f1][choices as usize % 3]);
                }
            }
        });
    });
}

/// What a thread has learnt passes to the next, whose stack may or may not be the same memory.
#[test]
fn the_same_paths_on_threads_with_stacks_of_several_sizes() {
    isolated(|| {
        assert_equal_during(3000, || {
            for kibibytes in [256, 256, 2048, 192, 4096, 256] {
                let builder = std::thread::Builder::new().stack_size(kibibytes << 10);
                let paths = || (0..500).for_each(|round| step(6, round % 50 * 77));
                builder.spawn(paths).unwrap().join().unwrap();
            }
        });
    });
}

#[test]
fn random_paths_on_both_sides_of_the_depth_limit() {
    isolated(|| {
        assert_equal_during(1000, || {
            let mut seed = 1_u64;
            for round in 0..1000 {
                seed = seed.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
                // Often the same path as before at another depth, so that there is much to reuse.
                let choices = if round % 4 == 0 {
                    seed
                } else {
                    0x1b1b_e4e4_00ff_55aa
                };
                step((seed >> 40) as usize % 800, choices);
            }
        });
    });
}

#[test]
fn a_stack_that_grows_and_shrinks_across_the_depth_limit() {
    #[inline(never)]
    fn allocate_on_each_level(levels: usize) {
        allocate();
        if levels > 1 {
            allocate_on_each_level(levels - 1);
        }
        allocate();
    }
    isolated(|| assert_equal_during(1400, || allocate_on_each_level(black_box(700))));
}

#[test]
fn callbacks_from_the_c_library() {
    unsafe extern "C" fn compare(a: *const c_void, b: *const c_void) -> c_int {
        allocate();
        // SAFETY: `qsort` passes pointers into the array of `i32`.
        unsafe { *a.cast::<i32>() - *b.cast::<i32>() }
    }
    isolated(|| {
        let mut numbers: Vec<i32> = (0..200).map(|n| n * 37 % 200).collect();
        // SAFETY: the count and the size describe `numbers`.
        let sort = || unsafe { libc::qsort(numbers.as_mut_ptr().cast(), 200, 4, Some(compare)) };
        assert_equal_during(200, sort);
    });
}

#[test]
fn destructors_that_run_during_a_panic() {
    struct AllocatesOnDrop;
    impl Drop for AllocatesOnDrop {
        fn drop(&mut self) {
            allocate();
        }
    }
    isolated(|| {
        assert_equal_during(20, || {
            for _ in 0..20 {
                let result = panic::catch_unwind(|| {
                    let _local = AllocatesOnDrop;
                    panic::resume_unwind(Box::new(1));
                });
                assert!(result.is_err());
            }
        });
    });
}

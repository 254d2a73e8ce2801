//! Stale words in the test harness's memory hide no leak.

use std::hint::black_box;
use std::sync::Barrier;

use crate::support::{ends, fails, harness, lose, only};

/// In one piece.
fn print_spaces() {
    print!("{}", black_box(str::from_utf8(&[b' '; 5000]).unwrap()));
}

#[heaplens::test]
#[ignore = "fails on purpose"]
fn loses_and_prints() {
    let address = black_box(vec![0u8; 72]).leak().as_ptr() as usize;
    drop(black_box(vec![address; 5000]));
    // The line's end doubles the buffer, whose spare half then has those words.
    print_spaces();
    println!();
}

#[test]
fn the_spare_capacity_of_captured_output_holds_nothing() {
    fails(&mut only("harness::loses_and_prints"), &["leak: 72 B lost"]);
}

/// They start in this order, the third once the harness has freed the output of the second.
mod trio {
    use super::*;

    static LOSER_HAS_ENDED: Barrier = Barrier::new(2);

    struct AtThreadEnd;

    impl Drop for AtThreadEnd {
        fn drop(&mut self) {
            LOSER_HAS_ENDED.wait();
        }
    }

    /// Its thread has a sender of the harness's channel.
    #[test]
    #[ignore = "needs its neighbours"]
    fn first_outlasts_the_others() {
        LOSER_HAS_ENDED.wait();
    }

    #[test]
    #[ignore = "needs its neighbours"]
    fn second_prints() {
        // The next thread starts by filling this gap, so what it loses lies where the output was.
        let _gap = black_box(vec![0u8; 1900]);
        lose(3000);
        print_spaces();
    }

    #[heaplens::test]
    #[ignore = "fails on purpose"]
    fn third_loses() {
        thread_local!(static LAST: AtThreadEnd = const { AtThreadEnd });
        LAST.with(|_| {});
        (0..50).for_each(|_| lose(2000));
    }
}

#[test]
fn a_block_where_another_tests_output_was_is_lost() {
    let mut tests = harness();
    tests.args(["--test-threads=2", "harness::trio::"]);
    ends(&mut tests, "2 passed; 1 failed", &["leak: 100 kB lost"]);
}

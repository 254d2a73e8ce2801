//! Checks the recorder against independent witnesses: `backtrace` and a counting allocator.

#![cfg(target_os = "linux")]

mod counts;
mod frame_shapes;
mod odd_rules;
mod stacks;
mod witness;

use std::hint::black_box;

use heaplens_tests::{dev_or_release, isolated};

#[global_allocator]
static ALLOC: witness::Witness = witness::Witness;

/// Two tests for each workload, run for the rounds given.
macro_rules! on_workloads {
    ($($workload:ident: $rounds:expr,)*) => {
        $(mod $workload {
            use super::*;

            fn run() {
                black_box(workloads::run(stringify!($workload), $rounds).unwrap());
            }

            #[test]
            fn stacks_equal_backtraces() {
                isolated(|| stacks::assert_equal_during(10_000, run));
            }

            #[test]
            fn live_totals_equal_a_counting_allocators() {
                isolated(|| counts::assert_equal_during(run));
            }
        })*

        #[test]
        fn every_workload_is_checked() {
            assert_eq!([$(stringify!($workload)),*], workloads::NAMES);
        }
    };
}

on_workloads! {
    json: dev_or_release(1, 2),
    syn: dev_or_release(1, 2),
    regex: dev_or_release(20, 40),
    store: dev_or_release(2, 5),
    tokio: dev_or_release(10, 40),
    churn: 1,
    churn2: 1,
    hold: 1,
}

//! Runs a workload twice in full, and then sampled. Its checksum is the largest error, in
//! thousandths, in the bytes that the three functions which allocate most have allocated. One with
//! under 5% of all bytes is no top site.

use std::collections::HashMap;
use std::hint::black_box;
use std::time::Instant;

use workloads::subject::{self, Sample};

#[global_allocator]
static ALLOC: heaplens::Tracker = heaplens::Tracker::system();

/// Each site is sampled until it has allocated this much, where 10% is four standard errors.
const ENOUGH_BYTES: u64 = 840_000_000;

/// By the innermost function that is not the standard library's.
fn allocated_bytes() -> HashMap<String, u64> {
    let mut totals = HashMap::new();
    for site in heaplens::snapshot().all_sites() {
        let is_libraries = |file: &str| file.contains("/registry/") || file.contains("workloads/");
        if let Some(frame) = site
            .frames()
            .find(|frame| frame.file().is_some_and(is_libraries))
        {
            *totals
                .entry(frame.function().unwrap_or_default().to_owned())
                .or_default() += site.allocated_bytes();
        }
    }
    totals
}

fn main() {
    let ((name, rounds), start) = (subject::arguments(), Instant::now());
    black_box(workloads::run(&name, rounds));
    let exact = allocated_bytes();
    black_box(workloads::run(&name, rounds));
    let twice = allocated_bytes();
    let least = exact.values().sum::<u64>() / 20;
    let mut top: Vec<_> = exact.iter().filter(|(_, bytes)| **bytes >= least).collect();
    top.sort_by_key(|(_, bytes)| std::cmp::Reverse(**bytes));
    top.truncate(3);
    // What a channel allocates depends on scheduling, so no other run has its exact figure.
    top.retain(|&(function, &bytes)| {
        if twice[function] != 2 * bytes {
            eprintln!(
                "{function} varies: {bytes} B, then {}",
                twice[function] - bytes
            );
        }
        twice[function].abs_diff(2 * bytes) <= bytes / 1000
    });

    let times = ENOUGH_BYTES.div_ceil(*top.last().expect("the workload allocates").1);
    heaplens::start_sampling("512 KiB").unwrap();
    for _ in 0..times {
        black_box(workloads::run(&name, rounds));
    }
    let both = allocated_bytes();
    let error = |(function, &bytes): (&String, &u64)| {
        (both[function] - twice[function]).abs_diff(bytes * times) * 1000 / (bytes * times)
    };
    let worst = top.into_iter().map(error).max().unwrap_or_default();
    println!("{}", Sample::since(start, worst));
}

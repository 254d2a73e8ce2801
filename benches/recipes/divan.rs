//! The recipe of docs/peak-and-churn.md for divan.

use std::hint::black_box;

use recipes::{TEXT, words};

#[global_allocator]
static ALLOC: heaplens::Tracker = heaplens::Tracker::system();

#[divan::bench]
fn splitting(bencher: divan::Bencher) {
    heaplens::resume();
    eprintln!("\n{}", heaplens::measure(|| words(black_box(TEXT))).1);
    heaplens::pause();
    bencher.bench(|| words(black_box(TEXT)));
}

fn main() {
    divan::main();
}

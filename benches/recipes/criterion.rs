//! The recipe of docs/peak-and-churn.md for criterion.

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use recipes::{TEXT, words};

#[global_allocator]
static ALLOC: heaplens::Tracker = heaplens::Tracker::system();

fn splitting(criterion: &mut Criterion) {
    heaplens::resume();
    println!("{}", heaplens::measure(|| words(black_box(TEXT))).1);
    heaplens::pause();
    criterion.bench_function("words", |bencher| bencher.iter(|| words(black_box(TEXT))));
}

criterion_group!(benches, splitting);
criterion_main!(benches);

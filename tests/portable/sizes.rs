//! A test that loses one block fails, whatever its size, and the same test without the leak passes.
//!
//! Whether a stale word hides a block is a matter of chance, so this is tried many times: with
//! `SOAK=n`, n times for each size from 1 to 512 in each of four ways.

#![cfg(target_os = "linux")]
#![forbid(unsafe_code)]

use std::env;
use std::hint::black_box;
use std::sync::Mutex;

use heaplens_tests::{command, outcome};

#[global_allocator]
static ALLOC: heaplens::Tracker = heaplens::Tracker::system();

const BATCH: usize = 16;

/// That of the test with this number, in the batch that the parent process has chosen.
fn size(number: usize) -> usize {
    let first = heaplens::untracked(|| env::var("FIRST_SIZE").unwrap().parse::<usize>());
    first.unwrap() + number
}

macro_rules! batch {
    ($($name:ident = $number:literal),*) => {
        const NAMES: [&str; BATCH] = [$(stringify!($name)),*];

        mod loses {$(
            #[heaplens::test]
            #[ignore = "fails on purpose"]
            fn $name() {
                std::mem::forget(super::block(super::size($number)));
            }
        )*}

        mod keeps {$(
            #[heaplens::test]
            #[ignore = "part of a batch"]
            fn $name() {
                drop(super::block(super::size($number)));
                super::keep_now_and_then(super::size($number));
            }
        )*}
    };
}

batch!(
    a = 0,
    b = 1,
    c = 2,
    d = 3,
    e = 4,
    f = 5,
    g = 6,
    h = 7,
    i = 8,
    j = 9,
    k = 10,
    l = 11,
    m = 12,
    n = 13,
    o = 14,
    p = 15
);

static KEPT: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

fn block(size: usize) -> Vec<u8> {
    black_box(vec![1; size])
}

/// A held block costs as much to judge as a lost one, so only some clean tests have one.
fn keep_now_and_then(size: usize) {
    if size % 7 == 1 {
        KEPT.lock().unwrap().push(block(size));
    }
}

/// Runs some of a batch in one process, and returns what is wrong with their results.
fn faults(first_size: usize, backtrace: &str, modules: &[&str], numbers: &[usize]) -> Vec<String> {
    let tests = numbers
        .iter()
        .flat_map(|&at| modules.iter().map(move |&module| (module, at)));
    let name = |(module, at): (&str, usize)| format!("{module}::{}", NAMES[at]);
    let mut harness = command(env::current_exe().unwrap());
    harness.args(["--ignored", "--test-threads=8", "--exact"]);
    harness
        .args(tests.clone().map(name))
        .env_remove("RUST_TEST_NOCAPTURE");
    harness
        .env("FIRST_SIZE", first_size.to_string())
        .env("RUST_BACKTRACE", backtrace);
    let (_, output) = outcome(&mut harness);
    let is_wrong = |&(module, at): &(&str, usize)| match module {
        "loses" => !output.contains(&format!("leak: {} B lost", first_size + at)),
        _ => !output.contains(&format!("test {} ... ok", name((module, at)))),
    };
    let fault = |(module, at)| {
        let (size, tests) = (first_size + at, numbers.len() * modules.len());
        format!(
            "{module} {size} B, with RUST_BACKTRACE={backtrace} and {tests} in the process:\n{output}"
        )
    };
    tests.filter(is_wrong).map(fault).collect()
}

#[track_caller]
fn assert_all_right(backtrace: &str) {
    let passes = env::var("SOAK").ok().map(|text| text.parse().unwrap());
    let (first_sizes, alone) = match passes {
        Some(passes) => (
            (1..=512).step_by(BATCH).collect::<Vec<_>>().repeat(passes),
            BATCH,
        ),
        None => (vec![1], 2),
    };
    let (all, mut wrong) = ((0..BATCH).collect::<Vec<_>>(), Vec::new());
    for &first_size in &first_sizes {
        wrong.extend(faults(first_size, backtrace, &["loses", "keeps"], &all));
        for module in ["loses", "keeps"] {
            wrong.extend((0..alone).flat_map(|at| faults(first_size, backtrace, &[module], &[at])));
        }
    }
    let runs = first_sizes.len() * (BATCH + alone);
    println!("{} wrong in {runs} runs of each module", wrong.len());
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn without_backtraces() {
    assert_all_right("0");
}

#[test]
fn with_backtraces() {
    assert_all_right("1");
}

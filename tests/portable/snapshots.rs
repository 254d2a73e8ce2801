//! Tracking, names, diffs, files and flamegraphs.

use std::hint::black_box;
use std::{fs, io};

use heaplens::{Diff, Scope, Snapshot, measure, snapshot};
use heaplens_tests::Scratch;

use crate::{LOSING_LINE, assert_has, lose, own_functions};

/// Snapshots of a scope, before and after `work`.
fn around(work: impl FnOnce()) -> (Snapshot, Snapshot) {
    Scope::new().run(|| {
        let before = snapshot();
        work();
        (before, snapshot())
    })
}

fn growth_in(work: impl FnOnce()) -> Diff {
    let (before, after) = around(work);
    after.diff(&before)
}

#[inline(never)]
fn plant_two_leaks() {
    lose(3000);
    drop(black_box(vec![0u8; 50_000]));
    lose(black_box(200));
    black_box(());
}

#[test]
fn a_planted_leak_is_named() {
    let diff = growth_in(plant_two_leaks);
    assert_eq!((diff.bytes(), diff.blocks()), (3200, 2));
    let sizes: Vec<_> = diff.sites().map(|site| site.bytes()).collect();
    assert_eq!(sizes, [3000, 200]);

    let site = diff.sites().next().unwrap();
    assert!(!site.is_truncated(), "{diff:#}");
    let functions = own_functions(site.frames());
    assert_eq!(functions[..2], ["lose", "snapshots::plant_two_leaks"]);
    let is_lose = |frame: &heaplens::Frame| frame.function() == Some("portable::lose");
    let frame = site.frames().find(is_lose).unwrap();
    assert!(frame.file().unwrap().ends_with("main.rs"), "{diff:#}");
    assert_eq!(frame.line(), Some(LOSING_LINE));
    assert_has(
        &diff.to_string(),
        &["portable::lose", &format!("main.rs:{LOSING_LINE}")],
    );
}

#[test]
fn a_stack_has_none_of_the_recorders_frames() {
    let diff = growth_in(|| lose(10));
    let mut frames = diff.sites().next().unwrap().frames();
    let is_recorders =
        |name: &str| name.contains("heaplens_recorder::") || name.contains("backtrace::backtrace");
    assert!(
        !frames.any(|frame| frame.function().is_some_and(is_recorders)),
        "{diff:#}"
    );
}

#[test]
fn every_call_of_the_allocator_is_counted() {
    #[repr(align(4096))]
    struct Page(#[allow(dead_code)] [u8; 4096]);

    let (kept, usage) = measure(|| {
        let zeroed = black_box(vec![0u8; 1 << 20]);
        let mut resized = black_box(Vec::<u8>::with_capacity(10));
        resized.reserve_exact(5000);
        black_box(&mut resized).shrink_to(100);
        drop(zeroed);
        black_box((resized, Box::new(Page([0; 4096]))))
    });
    assert_eq!((usage.live_bytes(), usage.live_blocks()), (4196, 2));
    assert_eq!(usage.allocations(), 5);
    assert_eq!(usage.peak_bytes(), (1 << 20) + 5000);
    drop(kept);
}

#[test]
fn what_is_freed_shows_as_a_fall() {
    let diff = Scope::new().run(|| {
        let block = black_box(vec![0u8; 700]);
        let before = snapshot();
        drop(block);
        snapshot().diff(&before)
    });
    assert_eq!((diff.bytes(), diff.blocks()), (-700, -1));
}

#[test]
fn a_deep_stack_keeps_both_ends() {
    #[inline(never)]
    fn descend(depth: u32) {
        match depth {
            0 => lose(64),
            _ => descend(black_box(depth - 1)),
        }
        black_box(depth);
    }
    let diff = growth_in(|| descend(2000));
    let site = diff.sites().next().unwrap();
    let functions = own_functions(site.frames());
    assert!(site.is_truncated());
    assert_eq!(functions[0], "lose");
    assert!(functions.contains(&"snapshots::around"), "{functions:?}");
}

#[test]
fn allocating_keeps_the_last_error() {
    let error = fs::File::open("missing/file").unwrap_err();
    let mut block = black_box(Vec::<u8>::with_capacity(10));
    block.reserve_exact(100);
    drop(black_box(block));
    assert_eq!(
        io::Error::last_os_error().raw_os_error(),
        error.raw_os_error()
    );
}

#[test]
fn saved_snapshots_give_the_same_diff() {
    let folder = Scratch::create();
    let (before, after) = around(plant_two_leaks);
    // The second replaces the first.
    let [loaded_before, loaded_after] = [&before, &after].map(|heap| {
        heap.save(folder.join("größe.heaplens")).unwrap();
        Snapshot::load(folder.join("größe.heaplens")).unwrap()
    });
    let diff = loaded_after.diff(&loaded_before);
    assert_eq!((diff.bytes(), diff.blocks()), (3200, 2));
    assert_eq!(format!("{diff:#}"), format!("{:#}", after.diff(&before)));
}

#[test]
fn a_flamegraph_runs_from_the_test_to_the_leak() {
    let folder = Scratch::create();
    let diff = growth_in(plant_two_leaks);
    diff.write_flamegraph(folder.join("grew.svg")).unwrap();
    let image = fs::read_to_string(folder.join("grew.svg")).unwrap();
    assert_has(&image, &["<svg", "portable::lose", "plant_two_leaks"]);

    // What starts a thread is left out, whatever the system calls it.
    let folded = diff.to_folded();
    assert_has(&folded, &["plant_two_leaks;portable::lose;"]);
    let is_rusts = |frame: &str| frame.contains("::");
    assert!(
        folded
            .split([';', '\n'])
            .filter(|frame| !frame.is_empty())
            .all(is_rusts),
        "{folded}"
    );
}

//! What counts as the same site, within a run and between runs.

use std::collections::BTreeMap;

use proptest::prelude::*;

use super::heaps::Run;
use crate::{Diff, Snapshot};

/// Each change with its innermost frame.
fn changes(diff: &Diff) -> Vec<String> {
    let innermost = |site: &crate::SiteChange| site.frames().next().unwrap().to_string();
    diff.sites()
        .map(|site| {
            format!(
                "{:+} {:+} {}",
                site.bytes(),
                site.blocks(),
                innermost(&site)
            )
        })
        .collect()
}

fn run_with(run: u64, build: u8, blocks: &[(&str, u64)]) -> Snapshot {
    let mut run = Run::new(run, build);
    for &(stack, size) in blocks {
        run.allocate(stack, size);
    }
    run.snapshot()
}

#[test]
fn survivors_show_what_a_net_change_hides() {
    let mut run = Run::new(1, 1);
    let old = run.allocate("app::queue", 64);
    let before = run.snapshot();
    run.free(old);
    let new = run.allocate("app::queue", 64);
    let after = run.snapshot();

    let diff = after.diff(&before);
    assert_eq!((diff.bytes(), diff.blocks(), diff.sites().len()), (0, 0, 0));
    assert!(
        diff.survivors()
            .unwrap()
            .instances()
            .map(|block| block.address())
            .eq([new])
    );
    assert!(before.diff(&after).survivors().is_none());
    assert_eq!(after.diff(&after).survivors().unwrap().blocks(), 0);
}

#[test]
fn figures_need_no_names_and_a_diff_names_only_what_moved() {
    let mut run = Run::new(1, 1);
    run.allocate("app::steady", 8);
    let before = run.snapshot();
    run.allocate("app::moved", 16);
    let after = run.snapshot();
    // Each table of names holds on to the stacks.
    let holders = || std::sync::Arc::strong_count(&after.0.state().stacks);
    let unnamed = holders();

    let diff = after.diff(&before);
    assert_eq!(
        after
            .sites()
            .map(|site| site.allocated_bytes())
            .sum::<u64>(),
        after.bytes()
    );
    assert_eq!(
        diff.sites().map(|site| site.bytes()).sum::<i64>(),
        diff.bytes()
    );
    assert_eq!(holders(), unnamed);

    assert!(
        diff.0
            .tables()
            .after
            .all()
            .iter()
            .map(|frame| frame.label())
            .eq(["app::moved"])
    );
    assert_eq!(holders(), unnamed + 1);
}

#[test]
fn a_reversed_diff_names_stacks_that_the_earlier_snapshot_never_saw() {
    let mut run = Run::new(1, 1);
    let before = run.snapshot();
    run.allocate("app::late", 8);
    assert_eq!(changes(&before.diff(&run.snapshot())), ["-8 -1 app::late"]);
}

#[test]
fn an_emptied_site_keeps_its_totals() {
    let mut run = Run::new(1, 1);
    run.allocate("app::kept", 10);
    let gone = run.allocate("app::gone", 500);
    run.free(gone);
    let heap = run.snapshot();
    assert_eq!(heap.sites().len(), 1);
    let all = heap.all_sites().map(|site| {
        (
            site.frames().next().unwrap().function().unwrap(),
            site.bytes(),
            site.allocated_bytes(),
        )
    });
    assert!(all.eq([("app::gone", 0, 500), ("app::kept", 10, 10)]));
}

#[test]
fn runs_of_one_build_match_by_line() {
    let before = run_with(
        1,
        1,
        &[("app::f@a.rs:1", 10), ("app::f@a.rs:2", 20), ("0x40", 5)],
    );
    let after = run_with(
        2,
        1,
        &[("0x40", 5), ("app::f@a.rs:2", 10), ("app::f@a.rs:1", 20)],
    );
    let diff = after.diff(&before);
    assert_eq!(
        changes(&diff),
        ["+10 +0 app::f  a.rs:1", "-10 +0 app::f  a.rs:2"]
    );
    assert!(diff.survivors().is_none());
}

#[test]
fn builds_match_by_function_and_show_the_line_that_changed() {
    let before = run_with(
        1,
        1,
        &[("app::f@a.rs:1", 900), ("app::g@a.rs:5", 7), ("0x40", 5)],
    );
    let after = run_with(
        2,
        2,
        &[
            ("app::f@a.rs:11", 900),
            ("app::f@a.rs:12", 30),
            ("app::g@a.rs:15", 7),
            ("0x48", 5),
        ],
    );
    assert_eq!(
        changes(&after.diff(&before)),
        ["+30 +1 app::f  a.rs:12", "+5 +1 app+0x48", "-5 -1 app+0x40"]
    );
    assert_eq!(changes(&before.diff(&after))[2], "-30 -1 app::f  a.rs:12");
}

#[test]
fn another_compilers_runtime_does_not_split_a_site() {
    let before = run_with(
        1,
        1,
        &[(
            "std::rt::old > app::f > alloc::vec::Vec::push > alloc::a",
            8,
        )],
    );
    let after = run_with(
        2,
        2,
        &[(
            "std::rt::new > app::f > alloc::vec::Vec::push > alloc::b",
            8,
        )],
    );
    assert_eq!(after.diff(&before).sites().len(), 0);
}

proptest! {
    #![proptest_config(heaplens_simulation::repeatable(64, 1))]

    #[test]
    fn every_kind_of_diff_equals_a_plain_map(
        old in prop::collection::vec((0..8u8, 1..5u64), 0..20),
        new in prop::collection::vec((0..8u8, 1..5u64), 0..20),
        (run, build) in prop::sample::select(&[(1, 1), (2, 1), (2, 2)][..]),
    ) {
        let mut expected: BTreeMap<String, (i64, i64)> = BTreeMap::new();
        let mut fill = |run: &mut Run, blocks: &[(u8, u64)], sign: i64| {
            run.stored.heap.blocks.clear();
            for &(site, size) in blocks {
                run.allocate(&format!("app::main > app::f{site}"), size);
                let change = expected.entry(format!("app::f{site}")).or_default();
                *change = (change.0 + sign * size as i64, change.1 + sign);
            }
            run.snapshot()
        };
        let mut first = Run::new(1, 1);
        let before = fill(&mut first, &old, -1);
        let diff = fill(&mut if run == 1 { first } else { Run::new(run, build) }, &new, 1).diff(&before);
        expected.retain(|_, change| *change != (0, 0));

        for sites in [diff.sites().collect::<Vec<_>>(), diff.sites_by_blocks().collect::<Vec<_>>()] {
            let found = sites.iter().map(|site| {
                (site.frames().next().unwrap().to_string(), (site.bytes(), site.blocks()))
            });
            prop_assert_eq!(&found.collect::<BTreeMap<_, _>>(), &expected);
        }
        prop_assert_eq!(diff.bytes(), expected.values().map(|change| change.0).sum::<i64>());
        prop_assert!(diff.sites().is_sorted_by_key(|site| -site.bytes()));
        prop_assert!(diff.sites_by_blocks().is_sorted_by_key(|site| -site.blocks()));
    }
}

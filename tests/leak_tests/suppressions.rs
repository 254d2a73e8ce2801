//! Known leaks.

use std::fs;
use std::hint::black_box;

use heaplens_tests::Scratch;

use crate::support::{fails, lose, must_fail, only, passes};

#[inline(never)]
fn known_leak(elements: [Vec<u8>; 2]) {
    std::mem::forget(black_box(Box::new(elements)));
}

/// Loses 248 bytes, of which only 48 are allocated in `known_leak`.
fn lose_known() {
    known_leak([vec![1; 100], vec![2; 100]]);
}

#[heaplens::test(suppress = "::known_leak$", suppress = "leak:gone::long_ago")]
fn a_pattern_covers_what_its_blocks_hold() {
    lose_known();
}

#[test]
fn matches_are_counted_and_unused_patterns_named() {
    let mut test = only("suppressions::a_pattern_covers_what_its_blocks_hold");
    let lines = "suppressed: leak:::known_leak$ (248 B in 3 blocks)\n\
                 unused suppressions: leak:gone::long_ago\n";
    passes(test.arg("--show-output"), &[lines]);
}

#[heaplens::test(suppressions = "fixtures/known.supp")]
fn a_file_of_patterns() {
    lose_known();
}

must_fail! {
    ["leak: 99 B lost", "suppressed: leak:suppressions::known_* (248 B in 3 blocks)"],
    #[heaplens::test(suppressions = "fixtures/known.supp")]
    fn a_new_leak_beside_a_known_one() {
        lose_known();
        lose(99);
    }
}

must_fail! {
    ["leak: 99 B lost", "unused suppressions: leak:^lose"],
    #[heaplens::test(suppress = "^lose")]
    fn a_pattern_that_does_not_match() {
        lose(99);
    }
}

must_fail! {
    ["cannot read the suppressions in", "missing.supp"],
    #[heaplens::test(suppressions = "missing.supp")]
    fn a_missing_file() {}
}

#[heaplens::test]
#[ignore = "fails unless the environment names a file"]
fn without_options() {
    lose(99);
}

#[test]
fn the_environment_names_a_file_for_every_test() {
    let scratch = Scratch::create();
    let file = scratch.join("leaks.supp");
    let test = |contents: &str| {
        fs::write(&file, contents).unwrap();
        let mut test = only("suppressions::without_options");
        test.env("HEAPLENS_SUPPRESSIONS", &file);
        test
    };
    passes(
        &mut test("\u{feff}# by file\r\n\r\n  leak:*/support.rs\r\n"),
        &[],
    );
    passes(&mut test("leak:^leak_tests-"), &[]);
    // The shells of Windows have no common way to set a variable.
    let rerun = match cfg!(unix) {
        true => "rerun:    HEAPLENS_SUPPRESSIONS=",
        false => "rerun:    cargo",
    };
    fails(&mut test("leak:other"), &["99 B lost", rerun]);
    fails(
        &mut test("\nsupport::lose"),
        &["leaks.supp, line 2: `support::lose`"],
    );
}

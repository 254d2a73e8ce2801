//! The views of the time before a snapshot.

use std::hint::black_box;

use heaplens_tests::{Scratch, isolated};

use crate::support::*;

#[inline(never)]
fn spike() -> Vec<u64> {
    black_box(vec![1; 2_000_000])
}

#[inline(never)]
fn spell() -> String {
    let mut word = String::new();
    (0..100).for_each(|_| black_box(&mut word).push('x'));
    word
}

#[test]
fn both_are_shown_and_exported() {
    isolated(|| {
        drop(spike());
        (0..1000).for_each(|_| drop(spell()));
        let folder = Scratch::create();
        let file = path_in(&folder, "after.heaplens");
        heaplens::snapshot().save(&file).unwrap();
        let show = |options: &[&str]| printed(run(&[&["show", &file], options].concat()));
        let export = |options: &[&str]| {
            let output = path_in(&folder, "exported");
            ended_with(
                0,
                run(&[&["export", &file, "-o", &output], options].concat()),
            );
            std::fs::read_to_string(output).unwrap()
        };

        let peak = ["peak: 16.0 MB in ", "Vec<u64>", "peak_and_churn::spike"];
        assert_has(&show(&["--view=peak"]), &peak);
        let advice = "`with_capacity` or `reserve` would save up to 4,000 allocations";
        let churn = ["5,000 allocations", "::spell", "100% temporary", advice];
        assert_has(&show(&["--view=churn"]), &churn);

        let first = |view| json(&show(&[view, "--json", "--top=1"]))["rows"][0].take();
        assert_eq!(first("--view=peak")["bytes"], 16_000_000);
        assert_eq!(first("--view=churn")["reallocations"], 4000);

        let svg = |view| export(&["--format=flamegraph", view]);
        assert_has(&svg("--view=peak"), &["spike", "16,000,000 bytes"]);
        assert_has(&svg("--view=churn"), &["spell", "5,000 allocations"]);

        let (all, dhat) = (json(&show(&["--json"])), json(&export(&["--format=dhat"])));
        let points = dhat["pps"].as_array().unwrap().iter();
        let sum = |key| points.clone().flat_map(|it| it[key].as_u64()).sum::<u64>();
        assert_eq!(all["peak"]["bytes"], sum("gb"));
        assert_eq!(all["churn"]["allocations"], sum("tbk"));
        assert_eq!(all["bytes"], sum("eb"));
    });
}

#[test]
fn a_released_file_says_that_it_has_neither() {
    for command in [
        &["show", AFTER, "--view=peak"][..],
        &["show", AFTER, "--view=churn", "--json"],
        &["export", AFTER, "--format=dhat"],
    ] {
        let cause = [" has no ", "did not record"];
        assert_has(&complaint(run(command)), &cause);
    }
    let all = json(&printed(run(&["show", AFTER, "--json"])));
    assert!(all["peak"].is_null() && all["churn"].is_null());
}

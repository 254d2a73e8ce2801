//! Growth that totals would mislead about.

use cargo_heaplens::diagnosis::{diagnose, text as diagnosis_text};
use heaplens::Counter::{self, *};
use heaplens_tests::repetitions;

use super::{MIB, Run};

#[test]
fn growth_is_put_down_to_the_region_that_grew() {
    for _ in 0..repetitions(1, 10) {
        let steps = [
            "map-files",
            "map-anonymous",
            "never-join",
            "healthy-threads",
        ];
        let [files, anonymous, unjoined, healthy] =
            steps.map(|steps| Run::start(steps, &[])).map(|mut run| {
                run.succeed();
                run.timeline()
            });
        for (timeline, kind) in [
            (&files, "mapping-leak"),
            (&anonymous, "mapping-leak"),
            (&unjoined, "thread-leak"),
            (&healthy, "steady"),
        ] {
            let found = diagnose(std::slice::from_ref(timeline));
            assert_eq!(found[0].kind.name(), kind, "{}", diagnosis_text(&found));
            assert!(
                found[1..].iter().all(|other| !other.kind.is_leak()),
                "{}",
                diagnosis_text(&found)
            );
        }

        // Each case is what it claims to be.
        let rise = |timeline: &heaplens_analysis::model::timeline::Timeline, counter: Counter| {
            let later = &timeline.samples[timeline.samples.len() / 2..timeline.samples.len() - 1];
            let [first, last] =
                [0, later.len() - 1].map(|index| later[index].counters.get(counter).unwrap());
            last.saturating_sub(first)
        };
        assert!(rise(&files, Virtual) > 10 * MIB && rise(&files, Committed) < 2 * MIB);
        assert!(rise(&anonymous, Private) > 2 * MIB);
        assert!(rise(&unjoined, Stacks) > 10 && rise(&unjoined, Threads) < 5);
        let space = healthy
            .samples
            .iter()
            .filter_map(|sample| sample.counters.get(Virtual));
        assert!(space.max() > Some(500 * MIB));
    }
}

#[test]
fn a_pool_that_is_never_given_anything_back_leaks_though_the_heap_is_level() {
    let mut run = Run::start("never-return", &[]);
    run.succeed();
    let found = diagnose(&[run.timeline()]);
    let text = diagnosis_text(&found);
    assert!(
        text.starts_with("heap-leak") && text.contains("named heaps"),
        "{text}"
    );
    assert!(text.contains("program::perform"), "{text}");
    let at_exit = run.snapshots("exit").remove(0);
    assert_eq!(
        at_exit.counter(NamedHeapBytes),
        Some(at_exit.heap("pool").bytes())
    );
    assert!(at_exit.counter(HeapBytes).unwrap().abs_diff(20 * MIB) < MIB / 8);
}

//! What the tests reach through the library, and not by running the program.

use cargo_heaplens::diagnosis;
use cargo_heaplens::files::load_timeline;

#[test]
fn a_timeline_of_version_1_has_its_recorded_contents() {
    let timeline = load_timeline(
        concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../tracker/tests/fixtures/shop-v1.timeline"
        )
        .as_ref(),
    )
    .unwrap();
    assert_eq!(
        (&*timeline.run.program, timeline.run.process_id),
        ("shop", 4711)
    );
    assert_eq!(
        (timeline.samples.len(), &*timeline.phases[0].name),
        (16, "serving")
    );
    assert_eq!(timeline.snapshots[0].trigger, "exit");
    let first = &timeline.samples[0];
    // Fewer would mean that a counter has been renamed.
    assert_eq!(
        (first.counters.iter().count(), &*first.others[0].name),
        (65, "init")
    );
    assert_eq!(
        first.counters.get(heaplens::Counter::HeapBytes),
        Some(39_700)
    );
    let text = diagnosis::text(&diagnosis::diagnose(&[timeline]));
    assert!(text.starts_with("heap-leak (shop)"), "{text}");
    assert!(
        text.contains("shop::Service::audit  src/service.rs:42"),
        "{text}"
    );
}

//! Awkward names and stacks survive every export, as read back by other parsers.

use serde_json::Value;

use super::heaps::Run;
use crate::{Diff, Snapshot};

const MARKUP: &str = "</script><b a=\"&\">]]>";

/// A snapshot, and a diff in which the same stacks grew and another was freed entirely.
pub(super) fn awkward() -> (Snapshot, Diff) {
    let mut run = Run::new(1, 1);
    let freed = run.allocate("app::main > app::freed", 6400);
    let before = run.snapshot();
    run.free(freed);
    run.stored.heap.label = Some(format!("{MARKUP}\x01"));
    run.allocate("app::main > app::make<[u8; 2]>", 100);
    run.allocate("app::main > app::worker 12", 200);
    // These two are equal once the runtime's frames are trimmed.
    run.allocate(
        "app::main > app::twin > alloc::push > alloc::raw_vec::grow",
        300,
    );
    run.allocate(
        "app::main > app::twin > alloc::push > alloc::raw_vec::first",
        100,
    );
    run.allocate("app::main > app::twin", 20);
    run.allocate("app::main > app::twin::{{closure}}", 30);
    run.allocate(&format!("# 1 > app::{MARKUP}\n\0"), 800);
    run.allocate("", 1600);
    let after = run.snapshot();
    let diff = after.diff(&before);
    (after, diff)
}

#[test]
fn folded_stacks_keep_names_and_counts_apart() {
    let (heap, diff) = awkward();
    assert_eq!(
        heap.to_folded(),
        format!(
            "[no stack] 1600
_# 1_;app::{MARKUP} 800
app::main;app::make<[u8: 2]> 100
app::main;app::twin 20
app::main;app::twin::{{{{closure}}}} 30
app::main;app::twin;alloc::push 400
app::main;app::worker 12_ 200
"
        )
    );
    let folded = diff.to_folded();
    assert!(
        folded.contains("\napp::main;app::freed 6400 0\n"),
        "{folded}"
    );
    assert!(
        folded.contains("\napp::main;app::twin;alloc::push 0 400\n"),
        "{folded}"
    );
}

/// The bytes and innermost function of each site in a list, through the table of frames.
fn json_sites(json: &Value, list: &str) -> Vec<(i64, Option<String>)> {
    let site = |site: &Value| {
        let frame = site["stack"][0]
            .as_u64()
            .map(|id| &json["frames"][id as usize]);
        let function = frame.map(|frame| frame["function"].as_str().unwrap().to_owned());
        (site["bytes"].as_i64().unwrap(), function)
    };
    json[list].as_array().unwrap().iter().map(site).collect()
}

#[test]
fn json_keeps_every_name_and_site_exactly() {
    let (heap, diff) = awkward();
    let json: Value = serde_json::from_str(&heap.to_json()).unwrap();
    assert_eq!(json["label"], format!("{MARKUP}\x01"));
    assert_eq!((&json["bytes"], &json["blocks"]), (&3150.into(), &8.into()));
    assert_eq!(json["threads"][1]["parent"], 1);
    assert_eq!(json["sites"][2]["own_frame"]["function"], "app::twin");
    let mut sites = json_sites(&json, "sites");
    // A stack that has freed all its blocks still counts towards what was ever allocated.
    assert_eq!(sites.pop(), Some((0, Some("app::freed".into()))));
    assert_eq!(json["sites"][8]["allocated_bytes"], 6400);
    assert_eq!(sites.len(), 8);
    assert_eq!(sites[1], (800, Some(format!("app::{MARKUP}\n\0"))));
    assert!(sites.contains(&(100, Some("app::make<[u8; 2]>".into()))));
    assert!(sites.contains(&(200, Some("app::worker 12".into()))));

    let json: Value = serde_json::from_str(&diff.to_json()).unwrap();
    assert_eq!(
        (&json["bytes"], &json["survivors"]["bytes"]),
        (&(-3250).into(), &3150.into())
    );
    assert_eq!(json_sites(&json, "survivor_sites"), sites);
    assert_eq!(
        json_sites(&json, "sites"),
        [sites, vec![(-6400, Some("app::freed".into()))]].concat()
    );
}

#[test]
fn json_of_two_runs_has_the_frames_of_both() {
    let (mut first, mut second) = (Run::new(1, 1), Run::new(2, 2));
    first.allocate("app::old", 1);
    second.allocate("app::new", 2);
    let json: Value =
        serde_json::from_str(&second.snapshot().diff(&first.snapshot()).to_json()).unwrap();
    assert_eq!(
        json_sites(&json, "sites"),
        [(2, Some("app::new".into())), (-1, Some("app::old".into()))]
    );
    assert_eq!(
        (&json["matched_by"], &json["survivors"]),
        (&"function".into(), &Value::Null)
    );
}

#[test]
fn text_keeps_awkward_names() {
    let text = awkward().0.to_string();
    for expected in [
        "1 block  app::make<[u8; 2]>\n",
        "1 block  app::worker 12\n",
        "400 B  2 blocks  app::twin\n",
    ] {
        assert!(text.contains(expected), "no {expected:?} in {text}");
    }
}

#[cfg(feature = "flamegraph")]
mod svg {
    use heaplens_analysis::export::flamegraph;
    use quick_xml::events::Event;

    use super::*;

    /// The text of each element of one kind. Panics unless the document is well formed.
    fn texts(svg: &str, element: &str) -> Vec<String> {
        assert!(!svg.contains(|c: char| c.is_control() && !c.is_ascii_whitespace()));
        let mut reader = quick_xml::Reader::from_str(svg);
        let mut texts = Vec::new();
        loop {
            match reader.read_event().unwrap() {
                Event::Start(tag) if tag.name().as_ref() == element.as_bytes() => {
                    let span = reader.read_to_end(tag.name()).unwrap();
                    let escaped = &svg[span.start as usize..span.end as usize];
                    assert!(!escaped.contains('<'), "markup in {escaped}");
                    texts.push(quick_xml::escape::unescape(escaped).unwrap().into_owned());
                }
                Event::Eof => return texts,
                _ => {}
            }
        }
    }

    fn assert_boxes(svg: &str, expected: &[(&str, &str)]) {
        let titles = texts(svg, "title");
        for (name, bytes) in expected {
            let start = format!("{name} ({bytes} bytes");
            assert!(
                titles.iter().any(|title| title.starts_with(&start)),
                "no {start:?} in {titles:#?}"
            );
        }
    }

    #[test]
    fn flamegraphs_keep_names_and_sum_equal_stacks() {
        let (heap, diff) = awkward();
        let markup = format!("app::{MARKUP}");
        let boxes = [
            ("app::make<[u8; 2]>", "100"),
            ("app::worker 12", "200"),
            ("app::twin", "420"),
            ("alloc::push", "400"),
            ("[no stack]", "1,600"),
            (&*markup, "800"),
        ];
        let svg = flamegraph::snapshot(&heap.0);
        assert_boxes(&svg, &boxes);
        assert_boxes(&svg, &[("all", "3,150")]);
        assert!(texts(&svg, "text")[0].contains(MARKUP));

        let svg = flamegraph::diff(&diff.0);
        assert_boxes(&svg, &boxes);
        assert_boxes(
            &svg,
            &[
                ("grew", "3,150"),
                ("shrank", "6,400"),
                ("app::freed", "6,400"),
            ],
        );
    }

    #[test]
    fn inferno_reads_our_folded_stacks() {
        let (folded, mut svg) = (awkward().0.to_folded(), Vec::new());
        let mut options = inferno::flamegraph::Options::default();
        options.count_name = "bytes".into();
        inferno::flamegraph::from_lines(&mut options, folded.lines(), &mut svg).unwrap();
        assert_boxes(
            str::from_utf8(&svg).unwrap(),
            &[
                ("all", "3,150"),
                ("app::worker 12_", "200"),
                ("app::make<[u8: 2]>", "100"),
            ],
        );
    }

    #[test]
    fn nothing_is_drawn_as_a_notice() {
        let heap = awkward().0;
        let lines = texts(&flamegraph::diff(&heap.diff(&heap).0), "text");
        assert!(lines[0].contains(MARKUP));
        assert_eq!(lines[2], "No site grew or shrank.");
        let svg = flamegraph::snapshot(&Run::new(1, 1).snapshot().0);
        assert_eq!(texts(&svg, "text")[2], "No memory is live.");
    }
}

//! What Alloy, Parca and Pyroscope require of a profile. `go tool pprof` reads real ones elsewhere.

use std::io::Read;
use std::sync::Arc;

use heaplens_analysis::export::pprof::schema::{Profile, Sample};
use heaplens_analysis::model::heaps::{NamedHeap, Tag};
use heaplens_analysis::model::names::SourceFrame;
use heaplens_analysis::model::protobuf::Message;
use heaplens_analysis::model::stacks::{Location, Node, StackId, Totals};

use super::heaps::Run;
use crate::Snapshot;

/// Also returns the size before compression.
fn decoded(snapshot: &Snapshot) -> (Profile, usize) {
    let mut bytes = Vec::new();
    let gzipped = snapshot.to_pprof();
    let mut reader = flate2::read::GzDecoder::new(&gzipped[..]);
    reader.read_to_end(&mut bytes).unwrap();
    let profile = Profile::decode(&bytes[..]).unwrap();

    assert_eq!(profile.strings[0], "");
    let counts_from_1 = |ids: Vec<u64>| ids.iter().copied().eq(1..=ids.len() as u64);
    assert!(counts_from_1(
        profile.mappings.iter().map(|row| row.id).collect()
    ));
    assert!(counts_from_1(
        profile.locations.iter().map(|row| row.id).collect()
    ));
    assert!(counts_from_1(
        profile.functions.iter().map(|row| row.id).collect()
    ));
    for location in &profile.locations {
        assert!(location.address != 0 && !location.lines.is_empty());
        if let Some(index) = location.mapping.checked_sub(1) {
            let mapping = &profile.mappings[index as usize];
            assert!((mapping.start..mapping.limit).contains(&location.address));
        }
    }
    (profile, bytes.len())
}

/// Locations between ` < `, and the lines of one between `/`.
fn spelled(profile: &Profile, sample: &Sample) -> String {
    let location = |&id: &u64| {
        let lines = profile.locations[id as usize - 1].lines.iter();
        let functions = lines.map(|line| &profile.functions[line.function as usize - 1]);
        functions
            .map(|function| &*profile.strings[function.name as usize])
            .collect::<Vec<_>>()
            .join("/")
    };
    sample
        .locations
        .iter()
        .map(location)
        .collect::<Vec<_>>()
        .join(" < ")
}

fn totals(profile: &Profile) -> [i64; 4] {
    [0, 1, 2, 3].map(|at| profile.samples.iter().map(|sample| sample.values[at]).sum())
}

#[test]
fn a_profile_has_the_four_values_of_every_stack_leaf_first() {
    let mut run = Run::new(1, 7);
    let served = "app::main@src/main.rs:3 > app::serve@src/main.rs:9";
    let freed = run.allocate(&format!("{served} > __rust_alloc"), 100);
    run.allocate(&format!("{served} > __rust_realloc"), 20);
    run.free(freed);
    let freed = run.allocate("... > 0x1234", 5);
    run.free(freed);
    run.allocate("", 3);
    let is_serve = |frame: &SourceFrame| frame.function.as_deref() == Some("app::serve");
    let mut names = run.stored.names.frames.values_mut();
    let frames = names.find(|frames| is_serve(&frames[0])).unwrap();
    let inlined = SourceFrame {
        function: Some("app::inlined\n".into()),
        ..frames[0].clone()
    };
    *frames = [inlined, frames[0].clone()].into();

    let (profile, _) = decoded(&run.snapshot());
    let text = |index: i64| &*profile.strings[index as usize];
    let types = profile.sample_types.iter().chain(&profile.period_type);
    assert_eq!(
        types
            .map(|kind| format!("{}/{}", text(kind.name), text(kind.unit)))
            .collect::<Vec<_>>()
            .join(" "),
        "alloc_objects/count alloc_space/bytes inuse_objects/count inuse_space/bytes space/bytes"
    );
    let line = |sample: &Sample| format!("{} {:?}", spelled(&profile, sample), sample.values);
    let mut samples: Vec<_> = profile.samples.iter().map(line).collect();
    samples.sort();
    let expected = [
        "[no stack] [1, 3, 1, 3]",
        "app+0x1234 < [frames missing] [1, 5, 0, 0]",
        "app::inlined\\n/app::serve < app::main [2, 120, 1, 20]",
    ];
    assert_eq!(samples, expected);
    let call = (1 << 32) + 0x1234 - 1;
    assert!(
        profile
            .locations
            .iter()
            .any(|location| location.address == call)
    );
    assert_eq!(text(profile.mappings[0].build_id), "07".repeat(20));
    assert_eq!(profile.unix_nanos, 1_700_000_000_000_000_000);
}

#[test]
fn awkward_names_and_stacks_that_read_the_same_keep_their_bytes() {
    let (snapshot, _) = super::exports::awkward();
    let (profile, _) = decoded(&snapshot);
    let bytes_under = |frames: &str| -> i64 {
        let samples = profile.samples.iter();
        let under = samples.filter(|sample| spelled(&profile, sample).ends_with(frames));
        under.map(|sample| sample.values[3]).sum()
    };
    assert_eq!(bytes_under("app::make<[u8; 2]> < app::main"), 100);
    assert_eq!(bytes_under("app::worker 12 < app::main"), 200);
    assert_eq!(bytes_under("app::twin < app::main"), 420);
    assert_eq!(bytes_under(""), snapshot.bytes() as i64);
}

#[test]
fn an_empty_heap_has_a_profile() {
    assert_eq!(totals(&decoded(&Run::new(1, 1).snapshot()).0), [0; 4]);
}

#[test]
fn past_the_limits_of_scrapers_small_stacks_are_added_up() {
    for (stacks, name_bytes) in [(17_000, 1), (600, 10_000)] {
        let mut run = Run::new(1, 1);
        run.allocate("app::small_but_live", 1);
        let tree = Arc::make_mut(&mut run.stored.heap.stacks);
        for number in 1..=stacks {
            let (module, address) = (Some(0), (2 << 32) + number);
            let location = Location::Code { module, address };
            let frame = SourceFrame {
                function: Some(format!("app::f{number}_{}", "x".repeat(name_bytes)).into()),
                ..SourceFrame::default()
            };
            run.stored.names.frames.insert(location, [frame].into());
            let (stack, caller) = (StackId(tree.nodes.len() as u32), StackId::EMPTY);
            tree.nodes.push(Node { caller, location });
            let (bytes, blocks) = (number + 1, 1);
            tree.totals.push(Totals {
                stack,
                bytes,
                blocks,
            });
        }

        let (profile, length) = decoded(&run.snapshot());
        assert!(length <= 4 << 20 && profile.samples.len() <= 16_000);
        assert!(length > 3 << 20 || profile.samples.len() == 16_000);
        let count = stacks as i64 + 1;
        assert_eq!(totals(&profile), [count, count * (count + 1) / 2, 1, 1]);
        let leaves: Vec<_> = profile
            .samples
            .iter()
            .map(|sample| spelled(&profile, sample))
            .collect();
        for kept in [
            "[other stacks]",
            "app::small_but_live",
            &format!("app::f{stacks}_"),
        ] {
            assert!(leaves.iter().any(|leaf| leaf.starts_with(kept)), "{kept}");
        }
    }
}

#[test]
fn a_named_heap_is_a_label_and_has_a_profile_of_its_own() {
    let mut run = Run::new(1, 1);
    run.allocate("app::take", 100);
    run.allocate("app::other", 7);
    let heaps = &mut Arc::make_mut(&mut run.stored.heap.stacks).heaps;
    heaps.list.push(NamedHeap {
        id: 2,
        name: "pool".into(),
        title: "pool".into(),
        ..NamedHeap::default()
    });
    heaps.tags.push(Tag {
        stack: StackId(1),
        heap: 2,
        type_name: None,
    });
    let snapshot = run.snapshot();
    let (profile, _) = decoded(&snapshot);
    let labels = profile.samples.iter().flat_map(|sample| &sample.labels);
    let labels =
        labels.map(|label| [label.key, label.text].map(|at| &*profile.strings[at as usize]));
    assert_eq!(labels.collect::<Vec<_>>(), [["heap", "pool"]]);
    assert_eq!(totals(&decoded(&snapshot.heap("pool")).0), [1, 100, 1, 100]);
}

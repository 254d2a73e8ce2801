use std::time::UNIX_EPOCH;

use super::*;
use crate::model::counters::Counter;

fn timeline(samples: u64) -> Timeline {
    let mut timeline = Timeline::new(Run {
        id: "shop-19700101T000001Z-7".into(),
        program: "sh\"op\n".into(),
        process_id: 7,
        started: UNIX_EPOCH + Duration::from_secs(1),
        watched: false,
    });
    for second in 0..samples {
        let mut counters = Counters::default();
        counters.set(Counter::HeapBytes, second * 1000);
        counters.set(Counter::Swap, 0);
        timeline.samples.push(Sample {
            at: Duration::from_secs(second),
            sites: vec![SiteLevel {
                site: 4,
                bytes: second,
                blocks: 1,
            }],
            others: vec![OtherProcess {
                process_id: 1,
                name: "in\\it".into(),
                counters: counters.clone(),
            }],
            counters,
        });
    }
    let frame = SiteFrame {
        function: "shop::<[u8; 2]>::load".into(),
        file: None,
        line: Some(3),
    };
    timeline.sites.insert(4, vec![frame]);
    timeline.phases.push(Phase {
        at: Duration::from_millis(1500),
        name: "warm\nup".into(),
    });
    timeline
}

#[test]
fn a_timeline_comes_back_as_it_was_and_missing_is_not_zero() {
    let written = timeline(3);
    let read = decode(written.encode().as_bytes()).unwrap();
    assert_eq!(read, written);
    assert_eq!(read.samples[0].counters.get(Counter::Swap), Some(0));
    assert_eq!(read.samples[0].counters.get(Counter::Locked), None);
}

#[test]
fn a_file_cut_at_any_byte_gives_its_finished_samples() {
    let text = timeline(3).encode();
    for length in text.find('\n').unwrap()..text.len() {
        let finished = text[..=length].split_inclusive('\n');
        let finished = finished.filter(|line| line.contains("\"sample\"") && line.ends_with('\n'));
        let read = decode(&text.as_bytes()[..length]).unwrap();
        assert_eq!(read.samples.len(), finished.count(), "at {length}");
    }
}

#[test]
fn wrong_files_are_refused_with_the_cause() {
    let good = timeline(2).encode();
    for (text, cause) in [
        (String::new(), "it is empty"),
        ("hello\n".into(), "not a heaplens timeline"),
        (good.replace("\"version\":1", "\"version\":2"), "version 2"),
        (good.replace("\"ms\":1500", "\"ms\":-1"), "line 3"),
        (
            good.replace("\"ms\":1500", "\"ms\":10000000000001"),
            "line 3",
        ),
        (good.replace("\"version\":1", "\"version\":0"), "line 1"),
        (good.clone() + &"x".repeat(2 << 20), "too large"),
    ] {
        let error = decode(text.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn what_a_later_release_adds_is_skipped() {
    let text = timeline(2).encode().replace("\"swap_bytes\"", "\"new\"") + "{\"type\":\"new\"}\n";
    assert_eq!(decode(text.as_bytes()).unwrap().samples.len(), 2);
}

#[test]
fn deep_nesting_in_an_unknown_key_is_refused_and_overflows_no_stack() {
    let with_value = |value: String| {
        let text = timeline(0).encode() + &format!("{{\"type\":\"new\",\"new\":{value}}}\n");
        decode(text.as_bytes())
    };
    assert!(with_value("[".repeat(100) + &"]".repeat(100)).is_ok());
    assert!(with_value(format!("\"\\\"{}\"", "[".repeat(1000))).is_ok());
    for start in ["", "[x\",", "[:\",", "[x:\",", "[\"\\\\\","] {
        let error = with_value(start.to_owned() + &"[".repeat(500_000)).unwrap_err();
        assert_eq!(error.to_string(), "it is corrupt in line 4", "{start}");
    }
}

#[test]
fn a_snapshot_cannot_be_named_outside_the_folder() {
    for (name, kept) in [("a.heaplens", true), ("../a.heaplens", false)] {
        let line = format!(r#"{{"file":"{name}","ms":1,"trigger":"timer","type":"snapshot"}}"#);
        let read = decode((timeline(0).encode() + &line).as_bytes()).unwrap();
        assert_eq!(read.snapshots[0].file.is_some(), kept);
    }
}

#[test]
fn thinning_halves_the_samples_and_keeps_both_ends() {
    let mut thinned = timeline(1001);
    thinned.thin();
    let seconds: Vec<_> = thinned
        .samples
        .iter()
        .map(|sample| sample.at.as_secs())
        .collect();
    assert!((495..=505).contains(&seconds.len()), "{}", seconds.len());
    assert_eq!((seconds[0], seconds[seconds.len() - 1]), (0, 1000));
    assert!(seconds.windows(2).all(|pair| pair[1] - pair[0] <= 3));
}

//! Loads a timeline and diagnoses it.

#![no_main]

use std::hint::black_box;

use cargo_heaplens::diagnosis;
use fastrand::Rng;
use heaplens_analysis::memory::parts;
use heaplens_analysis::model::counters::ALL as ALL_COUNTERS;
use heaplens_analysis::model::timeline::{Sample, Timeline, decode as decode_timeline};
use heaplens_fuzz::{assert_printable, odd_number, replace};
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

/// Enough for a trend.
const STRETCHED_SAMPLES: usize = 48;

fuzz_target!(|file: &[u8]| {
    let timeline = match decode_timeline(file) {
        Ok(timeline) => timeline,
        Err(cause) => return assert_printable(&cause.to_string()),
    };
    assert_eq!(
        decode_timeline(timeline.encode().as_bytes()).unwrap(),
        timeline
    );
    for sample in &timeline.samples {
        black_box(parts(&sample.counters));
    }
    let runs = [stretched(&timeline), timeline];
    for runs in [&runs[..1], &runs[..]] {
        let diagnoses = diagnosis::diagnose(runs);
        black_box((
            diagnosis::text(&diagnoses),
            diagnosis::json(&diagnoses).to_string(),
        ));
    }
});

/// Adds samples on the straight lines between those that there are, so that one changed number
/// makes a trend.
fn stretched(timeline: &Timeline) -> Timeline {
    let steps = (STRETCHED_SAMPLES / timeline.samples.len().max(1)).max(1) as u32;
    let between = |from: &Sample, to: &Sample, step: u32| {
        let mix = |from: u64, to: u64| {
            let (from, to) = (i128::from(from), i128::from(to));
            (from + (to - from) * i128::from(step) / i128::from(steps)) as u64
        };
        let mut sample = from.clone();
        sample.at += (to.at - from.at) * step / steps;
        for (counter, value) in from.counters.iter() {
            let end = to.counters.get(counter).unwrap_or(value);
            sample.counters.set(counter, mix(value, end));
        }
        for (level, end) in sample.sites.iter_mut().zip(&to.sites) {
            level.bytes = mix(level.bytes, end.bytes);
        }
        sample
    };
    let pairs = timeline.samples.windows(2);
    let samples =
        pairs.flat_map(|pair| (0..steps).map(move |step| between(&pair[0], &pair[1], step)));
    Timeline {
        samples: samples.chain(timeline.samples.last().cloned()).collect(),
        ..timeline.clone()
    }
}

fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    let mut rng = Rng::with_seed(seed.into());
    let timeline = decode_timeline(&data[..size]).ok();
    let Some(mut timeline) =
        timeline.filter(|timeline| !timeline.samples.is_empty() && rng.u8(..4) != 0)
    else {
        return fuzzer_mutate(data, size, most);
    };
    let samples = &mut timeline.samples;
    let (at, counter) = (
        rng.usize(..samples.len()),
        ALL_COUNTERS[rng.usize(..ALL_COUNTERS.len())],
    );
    let (sample, old) = (samples[at].clone(), samples[at].counters.get(counter));
    match rng.u8(..12) {
        0 => drop(samples.remove(at)),
        1 => samples.push(Sample {
            at: sample.at * 2,
            ..sample
        }),
        2 => {
            let millis = odd_number(sample.at.as_millis() as u64, &mut rng);
            samples[at].at = std::time::Duration::from_millis(millis);
        }
        3 => samples
            .iter_mut()
            .for_each(|sample| sample.counters.set(counter, None)),
        4 => {
            for level in &mut samples[at].sites {
                level.bytes = odd_number(level.bytes, &mut rng);
            }
        }
        5 | 6 => samples[at]
            .counters
            .set(counter, odd_number(old.unwrap_or(0), &mut rng)),
        _ => {
            let (start, step) = (old.unwrap_or(0), odd_number(1 << 24, &mut rng));
            for (index, sample) in (0..).zip(samples) {
                sample
                    .counters
                    .set(counter, start.saturating_add(step.saturating_mul(index)));
            }
        }
    }
    replace(data, size, most, timeline.encode().as_bytes())
});

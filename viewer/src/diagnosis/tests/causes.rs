//! Which kind of growth is blamed, and which is noise or an effect.

use heaplens_analysis::model::timeline::SnapshotEvent;

use super::*;

#[test]
fn a_cause_is_named_and_its_effects_are_not() {
    let threads = |bytes_each: f64| {
        simulate(10.0, 80, |time| {
            vec![
                (Threads, 10.0 * time),
                (HeapBytes, bytes_each * 10.0 * time),
            ]
        })
    };
    assert_eq!(kinds(&[threads(5000.0)]), [Kind::ThreadLeak]);
    assert_eq!(kinds(&[threads(MB)]), [Kind::ThreadLeak, Kind::HeapLeak]);
    let holes = |in_use: f64| {
        simulate(10.0, 80, |time| {
            vec![
                (HeapBytes, in_use * time),
                (AllocatorInUse, in_use * time),
                (AllocatorFree, MB * time),
            ]
        })
    };
    assert_eq!(kinds(&[holes(MB / 2.0)]), [Kind::HeapLeak]);
    assert_eq!(kinds(&[holes(5000.0)]), [Kind::Fragmentation]);
}

#[test]
fn without_an_allocators_figures_growth_is_unattributed() {
    let mut run = simulate(10.0, 80, |time| vec![(AnonymousMapped, MB * time)]);
    assert_eq!(kinds(&[run.clone()]), [Kind::MappingLeak]);
    run.samples
        .iter_mut()
        .for_each(|sample| sample.counters.set(NativeBytes, None));
    assert_eq!(kinds(&[run]), [Kind::Unattributed]);
}

#[test]
fn what_our_own_captures_leave_free_is_not_fragmentation() {
    let run = |ours: f64| {
        simulate(10.0, 80, |time| {
            let captures = (time / 1.5).floor() * 2.0 * MB;
            vec![
                (AllocatorInUse, MB),
                (AllocatorFree, captures),
                (OwnAllocated, time * MB + captures * ours),
            ]
        })
    };
    assert_eq!(kinds(&[run(0.0)]), [Kind::Fragmentation]);
    assert_eq!(kinds(&[run(3.0)]), [Kind::Steady]);
}

#[test]
fn the_noise_of_a_sampled_heap_is_no_leak_and_hides_no_large_one() {
    const INTERVAL: f64 = 524_288.0;
    // A full cache that slowly replaces its entries: each is a sample or not for as long as it stays.
    let run = |seed: u64, leak_per_second: f64| {
        simulate(10.0, 80, |time| {
            let entries = (time * 200.0) as u64..(time * 200.0) as u64 + 2000;
            let sampled =
                entries.filter(|&entry| noise(seed, entry) > 0.96).count() as f64 * INTERVAL;
            let leaked = leak_per_second * time;
            vec![
                (HeapBytes, sampled + leaked),
                (AllocatorInUse, 21.0 * MB + leaked),
                (SampleInterval, INTERVAL),
            ]
        })
    };
    for seed in 0..30 {
        assert_eq!(kinds(&[run(seed, 0.0)]), [Kind::Steady], "{seed}");
        assert_eq!(kinds(&[run(seed, 10.0 * MB)]), [Kind::HeapLeak], "{seed}");
        assert_eq!(
            kinds(&[run(seed, 0.3 * MB)]),
            [Kind::Unattributed],
            "{seed}"
        );
    }
}

#[test]
fn a_sampled_heap_that_no_sample_has_hit_hides_no_growth() {
    let found = main_of(simulate(45.0, 300, |time| {
        // A table that doubles.
        let in_use = 0.8 + (time.max(1.0).log2().ceil().exp2() * 0.077);
        vec![
            (HeapBytes, 0.0),
            (AllocatorInUse, in_use * MB),
            (SampleInterval, 524_288.0),
        ]
    }));
    assert_eq!(found.kind, Kind::Unattributed, "{found:#?}");
    assert!(!found.evidence.concat().contains("(0 B)"), "{found:#?}");
}

#[test]
fn the_caches_of_threads_are_no_leak_of_c_codes() {
    let run = |curve: fn(f64) -> f64| {
        kinds(&[simulate(10.0, 80, |time| vec![(NativeBytes, curve(time))])])
    };
    assert_eq!(run(|time| (time / 2.4).floor() * 120e3), [Kind::Steady]);
    assert_eq!(
        run(|time| (time / 2.4).floor() * 4.0 * MB),
        [Kind::NativeLeak]
    );
    assert_eq!(run(|time| time * 50e3), [Kind::NativeLeak]);
}

#[test]
fn handles_that_have_run_out_are_still_a_leak() {
    let mut run = simulate(20.0, 200, |time| {
        vec![(Handles, (time * 300.0).min(1500.0)), (HandleLimit, 1500.0)]
    });
    assert_eq!(kinds(&[run.clone()]), [Kind::HandleLeak]);
    run.samples[45..]
        .iter_mut()
        .for_each(|sample| sample.counters.set(Handles, None));
    assert_eq!(kinds(&[run]), [Kind::HandleLeak]);
}

#[test]
fn a_large_table_on_a_sampled_heap_is_counted_exactly() {
    let bytes = |time: f64| time.max(0.5).log2().ceil().exp2() * 262_144.0;
    let mut run = simulate(20.0, 200, |time| {
        vec![(HeapBytes, bytes(time)), (SampleInterval, 524_288.0)]
    });
    for sample in &mut run.samples {
        let bytes = bytes(sample.at.as_secs_f64()) as u64;
        sample.sites.push(SiteLevel {
            site: 1,
            bytes,
            blocks: 1,
        });
    }
    assert_eq!(kinds(&[run]), [Kind::HeapLeak]);
}

#[test]
fn what_a_slow_first_snapshot_makes_resident_is_no_vector_that_has_stopped_filling() {
    for took in 1..10 {
        let mut timeline = simulate(15.0, 150, |time| {
            let table = (time / 11.5).max(0.01).log2().floor().exp2() * 2.2 * MB;
            let code = if time > 1.0 + took as f64 {
                2.7 * MB
            } else {
                0.0
            };
            vec![
                (HeapBytes, table),
                (ProgramResident, 8.0 * MB + table + code),
            ]
        });
        timeline.snapshots.push(SnapshotEvent {
            at: Duration::from_secs(1),
            trigger: "trend".into(),
            file: None,
            note: None,
            took: Some(Duration::from_secs(took)),
        });
        assert_eq!(main_of(timeline).kind, Kind::HeapLeak, "after {took} s");
    }
}

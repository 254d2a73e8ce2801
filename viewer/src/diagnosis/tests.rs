//! Simulated runs, from seconds to days.

use std::f64::consts::TAU;
use std::time::{Duration, UNIX_EPOCH};

use heaplens_analysis::model::counters::Counter::{self, *};
use heaplens_analysis::model::counters::{Counters, OtherProcess};
use heaplens_analysis::model::timeline::{End, Phase, Run, Sample, SiteLevel, Timeline};

use super::verdict::{Diagnosis, Kind};

const DAY: f64 = 86_400.0;
const MB: f64 = 1e6;

/// From -1 to 1, and the same for the same arguments.
fn noise(seed: u64, index: u64) -> f64 {
    let mut bits = (seed << 32 | index)
        .wrapping_add(1)
        .wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    ((bits ^ bits >> 29) >> 11) as f64 / (1u64 << 52) as f64 - 1.0
}

/// A healthy process, but for the figures that `at` gives for each time.
fn simulate(
    seconds: f64,
    samples: u64,
    mut at: impl FnMut(f64) -> Vec<(Counter, f64)>,
) -> Timeline {
    let mut timeline = Timeline::new(Run {
        id: "shop-1".into(),
        program: "shop".into(),
        process_id: 7,
        started: UNIX_EPOCH,
        watched: false,
    });
    for index in 0..=samples {
        let time = seconds * index as f64 / samples as f64;
        let mut counters = Counters::default();
        let healthy = [
            (HeapBytes, 20.0 * MB),
            (NativeBytes, MB),
            (Threads, 8.0),
            (Handles, 20.0),
        ];
        for (counter, value) in healthy.into_iter().chain(at(time)) {
            counters.set(counter, value as u64);
        }
        timeline.samples.push(Sample {
            at: Duration::from_secs_f64(time),
            counters,
            ..Sample::default()
        });
    }
    timeline
}

fn diagnose(timelines: &[Timeline]) -> Vec<Diagnosis> {
    super::diagnose_with(timelines, &|_, _| {
        Err(super::findings::NoCensus::NotAskedFor)
    })
}

fn main_of(timeline: Timeline) -> Diagnosis {
    diagnose(&[timeline]).remove(0)
}

fn kinds(timelines: &[Timeline]) -> Vec<Kind> {
    diagnose(timelines).iter().map(|it| it.kind).collect()
}

fn heap(curve: impl Fn(f64) -> f64) -> Kind {
    main_of(simulate(10.0, 80, |time| {
        vec![(HeapBytes, curve(time) * MB)]
    }))
    .kind
}

/// A cache that fills in the first hours, and 400 MB that follow a daily load whose height differs
/// from day to day. Each seed starts at another hour.
fn three_days(seed: u64, leak_per_hour: f64, reports_load: bool) -> Timeline {
    let (mut requests, mut index) = (0.0, 0);
    simulate(3.0 * DAY, 432, |time| {
        index += 1;
        let days = time / DAY + seed as f64 / 12.0;
        let height = 1.0 + 0.15 * noise(seed, 1000 + days as u64);
        let load = 0.1 + height * (1.0 - (TAU * days).cos()) / 2.0;
        requests += load * 100.0 * 600.0;
        let cache = 100.0 * (1.0 - (-time / 3600.0).exp());
        let level = (50.0 + cache + 400.0 * load + 4.0 * noise(seed, index)) * MB;
        let mut figures = vec![(HeapBytes, level + leak_per_hour * time / 3600.0)];
        figures.extend(reports_load.then_some((Requests, requests)));
        figures
    })
}

#[test]
fn three_days_of_daily_load_are_load_from_any_hour() {
    for (seed, reports_load) in (0..12).flat_map(|seed| [(seed, true), (seed, false)]) {
        let found = main_of(three_days(seed, 0.0, reports_load));
        assert_eq!(found.kind, Kind::Load, "{seed} {reports_load}: {found:#?}");
    }
}

#[test]
fn a_slow_leak_under_three_days_of_load_is_found_with_its_rate() {
    for (seed, reports_load) in (0..12).flat_map(|seed| [(seed, true), (seed, false)]) {
        let found = main_of(three_days(seed, 1.5 * MB, reports_load));
        assert_eq!(
            found.kind,
            Kind::HeapLeak,
            "{seed} {reports_load}: {found:#?}"
        );
        let per_hour = found.growth.unwrap().per_hour / MB;
        assert!(
            (1.2..1.8).contains(&per_hour),
            "{seed} {reports_load}: {per_hour}"
        );
    }
}

#[test]
fn the_shapes_of_a_heap() {
    let jitter = |time: f64| noise(1, (time * 8.0) as u64);
    assert_eq!(
        heap(|time| if time < 0.2 { 0.0 } else { 20.0 }),
        Kind::Steady
    );
    assert_eq!(heap(|time| 20.0 + 0.3 * jitter(time)), Kind::Steady);
    for full in [2.0, 4.0, 6.0, 7.5] {
        assert_eq!(
            heap(|time| time.min(full)),
            Kind::Cache,
            "full after {full} s"
        );
    }
    assert_eq!(heap(|time| 1.0 - (-time / 1.5).exp()), Kind::Cache);
    assert_eq!(heap(|time| 1.0 - (-time / 4.0).exp()), Kind::Undecided);
    assert_eq!(heap(|time| if time < 6.0 { 5.0 } else { 9.0 }), Kind::Cache);
    for period in [1.5, 2.5, 4.0, 10.0] {
        let wave = |time: f64| 6.0 - 5.0 * (TAU * time / period).cos();
        assert_eq!(heap(wave), Kind::Load, "every {period} s");
    }
    assert_eq!(heap(|time| 500.0 + 0.01 * time), Kind::HeapLeak);
    assert_eq!(
        heap(|time| 50.0 * time.min(2.0) + 2.0 * time),
        Kind::HeapLeak
    );
    assert_eq!(heap(|time| (time - 6.0).max(0.0)), Kind::HeapLeak);
    assert_eq!(heap(|time| (time / 1.2).floor()), Kind::HeapLeak);
    assert_eq!(heap(|time| time + 20.0 * (time % 0.7)), Kind::HeapLeak);
    assert_eq!(
        heap(|time| 2.0 * time + 20.0 * (time % 2.0)),
        Kind::HeapLeak
    );
}

#[test]
fn noise_is_never_a_leak() {
    for seed in 0..300 {
        let kind = heap(|time| 20.0 + 5.0 * noise(seed, (time * 8.0) as u64));
        assert!(!kind.is_leak(), "{seed}: {kind:?}");
    }
}

#[test]
fn a_vec_that_doubles_is_a_leak_while_it_fills() {
    let run = |until: f64| {
        simulate(13.0, 100, |time| {
            let length = time.min(until).max(0.1);
            vec![
                (HeapBytes, length.log2().ceil().exp2() * MB),
                (Resident, length * MB),
            ]
        })
    };
    assert_eq!(main_of(run(99.0)).kind, Kind::HeapLeak);
    assert!(!main_of(run(8.5)).kind.is_leak());
}

#[test]
fn a_short_run_and_a_load_that_only_rises_are_undecided() {
    assert_eq!(
        kinds(&[simulate(2.0, 20, |time| vec![(HeapBytes, time * MB)])]),
        [Kind::Undecided]
    );
    assert_eq!(kinds(&[]), [Kind::Undecided]);
    let ramp = simulate(10.0, 80, |time| {
        vec![(HeapBytes, time * MB), (Requests, 50.0 * time * time)]
    });
    assert_eq!(kinds(&[ramp]), [Kind::Undecided]);
}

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
        .for_each(|it| it.counters.set(NativeBytes, None));
    assert_eq!(kinds(&[run]), [Kind::Unattributed]);
}

#[test]
fn a_leak_comes_with_its_rates_its_limit_its_phase_and_its_site() {
    let mut run = simulate(3600.0, 120, |time| {
        vec![
            (HeapBytes, 30e3 * time),
            (HeapBlocks, 10e3 / 32.0 * time),
            // Reading debug info at the start is no rate.
            (Own, time.min(1500.0) * MB),
            (Requests, 100.0 * time),
            (TimedRequests, 100.0 * time),
            (ResponseTime, 1e5 * time * time),
            (CgroupLimit, 1000.0 * MB),
            (CgroupWorkingSet, 56.0 * MB + 40e3 * time),
        ]
    });
    for (index, sample) in (0..).zip(&mut run.samples) {
        let level = |(site, bytes)| SiteLevel {
            site,
            bytes,
            blocks: 1,
        };
        sample.sites = [(1, 900_000_000), (2, index * 900_000)].map(level).into();
    }
    let phase = |(seconds, name): (u64, &str)| Phase {
        at: Duration::from_secs(seconds),
        name: name.into(),
    };
    run.phases = [(0, "load"), (600, "serve")].map(phase).into();

    let found = main_of(run);
    let growth = found.growth.clone().unwrap();
    let near = |value: f64, expected: f64| (value / expected - 1.0).abs() < 0.01;
    assert!(
        near(growth.per_hour, 108.0 * MB) && near(growth.per_request.unwrap(), 300.0),
        "{growth:?}"
    );
    assert!(growth.response_time.unwrap().worsens);
    // 800 MB are left, which the leak and the records of it fill at 40 kB a second.
    assert!(near(growth.limit.unwrap().seconds_left, 20_000.0));
    let [site] = &found.findings[..] else {
        panic!("{:?}", found.findings)
    };
    assert!(near(site.found.rate.unwrap(), 30.0), "{site:?}");
    assert!(
        found
            .evidence
            .iter()
            .any(|it| it.contains("phase \"serve\"")),
        "{:?}",
        found.evidence
    );
}

#[test]
fn kernel_growth_starts_at_a_tenth_and_names_who_rose_with_it() {
    let run = |rise: f64| {
        let mut run = simulate(DAY, 100, |time| {
            vec![(
                KernelUnreclaimable,
                (100.0 + rise * (2.0 * time / DAY).min(1.0)) * MB,
            )]
        });
        for (index, sample) in (0..).zip(&mut run.samples) {
            for (process_id, name, handles) in [(1, "init", 90), (2, "proxy", 10 + index * 50)] {
                let mut counters = Counters::default();
                counters.set(Handles, handles);
                let name = name.into();
                sample.others.push(OtherProcess {
                    process_id,
                    name,
                    counters,
                });
            }
        }
        run
    };
    assert_eq!(kinds(&[run(9.9)]), [Kind::Steady]);
    assert_eq!(kinds(&[run(10.0)]), [Kind::KernelGrowth, Kind::Steady]);
    let evidence = main_of(run(10.0)).evidence.concat();
    assert!(
        evidence.contains("handles of proxy") && !evidence.contains("init"),
        "{evidence}"
    );
}

#[test]
fn restarts_are_diagnosed_together() {
    let run = |number: u64, seconds: f64, per_second: f64| {
        let mut run = simulate(seconds, 60, |time| {
            vec![(HeapBytes, MB + per_second * time)]
        });
        run.run.id = format!("shop-{number}");
        run.run.started += Duration::from_secs(number * 1000);
        run
    };
    let killed_twice = [run(1, 100.0, MB), run(2, 100.0, MB), run(3, 1.0, MB)];
    let found = diagnose(&killed_twice);
    assert_eq!((found.len(), found[0].kind), (1, Kind::HeapLeak));
    assert_eq!(found[0].runs, ["shop-1", "shop-2"]);
    assert_eq!(
        kinds(&[run(1, 100.0, MB), run(2, 100.0, 0.0)]),
        [Kind::Steady, Kind::HeapLeak]
    );
    assert_eq!(
        kinds(&[run(1, 100.0, MB), run(2, 10.0, 0.0)]),
        [Kind::HeapLeak, Kind::Steady]
    );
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
            let sampled = entries.filter(|&it| noise(seed, it) > 0.96).count() as f64 * INTERVAL;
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
fn load_is_told_from_a_few_samples_in_each_cycle() {
    for samples in 14..40 {
        let requests = |time: f64| 200.0 * (time - 0.95 * (TAU * time / 2.5).sin() * 2.5 / TAU);
        let run = simulate(10.0, samples, |time| {
            let sessions = requests(time) - requests((time - 0.33).max(0.0));
            vec![(HeapBytes, sessions * 60e3), (Requests, requests(time))]
        });
        assert_eq!(kinds(&[run]), [Kind::Load], "{samples} samples");
    }
}

/// Builds up 30 MB until `until`, in a run of ten seconds, and frees it as it exits.
fn builder(until: f64, figures: impl Fn(f64) -> Vec<(Counter, f64)>) -> Timeline {
    let mut run = simulate(10.0, 100, |time| {
        let level = if time < 10.0 {
            3.0 * time.min(until)
        } else {
            0.001
        };
        [
            vec![(HeapBytes, level * MB), (HeapPeak, 30.0 * MB)],
            figures(time),
        ]
        .concat()
    });
    run.end = Some(End {
        at: Duration::from_secs(10),
        cause: "exit".into(),
    });
    run
}

#[test]
fn a_job_that_frees_what_it_built_is_no_leak_but_a_service_that_does_is() {
    let busy = |_| vec![(Busy, 1.0)];
    let finished = main_of(builder(9.5, busy));
    assert_eq!(finished.kind, Kind::Load, "{finished:#?}");
    assert!(
        finished.evidence[0].contains("peak was 30.0 MB"),
        "{finished:#?}"
    );
    assert_eq!(kinds(&[builder(10.0, busy)]), [Kind::Undecided]);

    for (churn, blocks, kind) in [
        (2.0, 1e4, Kind::Load),
        (50.0, 1e4, Kind::Undecided),
        (2.0, 0.0, Kind::Undecided),
    ] {
        let figures = |time: f64| {
            vec![
                (Busy, 1.0),
                (AllocatedBytes, churn * 3.0 * time * MB),
                (HeapBlocks, 9.0 + blocks * time),
            ]
        };
        assert_eq!(kinds(&[builder(10.0, figures)]), [kind]);
    }

    let mut interrupted = builder(10.0, busy);
    interrupted.end.as_mut().unwrap().cause = "signal".into();
    for service in [
        interrupted,
        builder(10.0, |time| vec![(Busy, f64::from(time.fract() < 0.5))]),
        builder(10.0, |time| vec![(Busy, 1.0), (Requests, time * 100.0)]),
        builder(10.0, |time| {
            vec![(Busy, 1.0), (SocketHandles, time.min(1.0))]
        }),
    ] {
        assert_eq!(kinds(&[service]), [Kind::HeapLeak]);
    }
}

#[test]
fn growth_that_stops_with_the_work_is_no_cache() {
    let run = |counter, works_until: f64| {
        kinds(&[simulate(20.0, 200, |time| {
            vec![
                (HeapBytes, time.min(10.0) * MB),
                (counter, time.min(works_until) * 1e3 + time),
            ]
        })])
    };
    assert_eq!(run(Requests, 10.0), [Kind::HeapLeak]);
    assert_eq!(run(Allocations, 10.0), [Kind::Undecided]);
    assert_eq!(run(Requests, 15.0), [Kind::Cache]);
    assert_eq!(run(Allocations, 20.0), [Kind::Cache]);
}

#[test]
fn the_kernels_memory_is_not_judged_in_a_short_run() {
    let run = simulate(60.0, 100, |time| {
        vec![(KernelUnreclaimable, (100.0 + 10.0 * time) * MB)]
    });
    assert_eq!(kinds(&[run]), [Kind::Steady]);
}

#[test]
fn words_fit_the_figures_beside_them() {
    let run = simulate(30.0, 90, |time| {
        // The middle third is the slowest.
        let taken = 111.0 * time.min(10.0)
            + 900.0 * (time.clamp(10.0, 20.0) - 10.0)
            + 414.0 * (time.max(20.0) - 20.0);
        let captures = time.min(3.0) * 4.0 * MB;
        vec![
            (HeapBytes, time * MB),
            (TimedRequests, time * 1e3),
            (ResponseTime, taken * 1e6),
            (AllocatorFree, captures),
            (OwnAllocated, 3.0 * captures),
        ]
    });
    let evidence = main_of(run).evidence.concat();
    for part in ["time worsens: 111 µs", "free space (12.0 MB)"] {
        assert!(evidence.contains(part), "{evidence}");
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
fn an_exit_at_any_point_of_a_cycle_leaves_it_a_cycle() {
    for tenths in 90..120 {
        let seconds = f64::from(tenths) / 10.0;
        let mut run = simulate(seconds, 45, |time| {
            vec![(HeapBytes, (4.4 - 4.0 * (TAU * time / 2.5).cos()) * MB)]
        });
        run.end = Some(End {
            at: Duration::from_secs_f64(seconds),
            cause: "exit".into(),
        });
        assert_eq!(kinds(&[run]), [Kind::Load], "{seconds} s");
    }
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
        .for_each(|it| it.counters.set(Handles, None));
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

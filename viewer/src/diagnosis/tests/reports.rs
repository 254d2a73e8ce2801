//! The figures and sentences of a diagnosis, and the kernel's growth.

use super::*;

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
    let growth = found.forecast.clone().unwrap();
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
            .any(|line| line.contains("phase \"serve\"")),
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

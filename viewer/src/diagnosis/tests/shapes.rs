//! Which curves of a heap are leaks, caches or load.

use super::*;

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
        let per_hour = found.forecast.unwrap().per_hour / MB;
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

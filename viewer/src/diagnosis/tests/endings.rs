//! Runs that end, fall idle or are restarted.

use super::*;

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

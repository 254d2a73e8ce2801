//! `heaplens::check` on work that spawns tasks.

use std::sync::Arc;

use heaplens::{Check, Verdict};
use heaplens_tests::isolated;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::task::yield_now;

use super::{owns_its_sender, runtime};

fn check() -> Check {
    Check::new().max_iterations(200)
}

#[test]
fn tasks_that_pile_up_are_reported_with_their_await() {
    async fn listens(news: Arc<Notify>) {
        news.notified().await;
    }
    isolated(|| {
        let (runtime, news) = (runtime(), Arc::new(Notify::new()));
        let report = check().run(|| {
            runtime.spawn(listens(news.clone()));
            runtime.block_on(yield_now());
        });
        let tasks = report.findings().next().unwrap().tasks().unwrap();
        assert!(tasks.count() >= 190 && !tasks.can_never_wake(), "{report}");
        for part in [
            "growing by 1 per iteration",
            "checks::",
            "on tokio::sync::Notify",
        ] {
            assert!(
                report.to_string().contains(part),
                "no `{part}` in\n{report}"
            );
        }
        let json: Value = report.to_json().parse().unwrap();
        assert_eq!(json["findings"][0]["tasks"]["state"], "parked");
        assert_eq!(json["findings"][0]["tasks_per_iteration"], 1.0);
    });
}

#[test]
fn a_few_stuck_tasks_fail_a_check_though_nothing_grows() {
    isolated(|| {
        let (runtime, mut iteration) = (runtime(), 0);
        // This one is older than the check, and so none of its business.
        runtime.spawn(std::future::pending::<()>());
        let mut work = || {
            iteration += 1;
            if iteration % 1000 == 1 {
                runtime.spawn(owns_its_sender());
            }
            runtime.block_on(async { tokio::spawn(yield_now()).await.unwrap() });
        };
        let report = check().run(&mut work);
        assert_eq!(report.verdict(), Verdict::Leak, "{report}");
        assert!(
            report
                .to_string()
                .starts_with("leak: 1 task can never be woken"),
            "{report}"
        );
        assert_eq!(report.findings().len(), 1, "{report}");
        check().run(&mut work).assert_no_leak();
    });
}

#[test]
fn stuck_tasks_that_multiply_are_one_finding_and_can_be_suppressed() {
    isolated(|| {
        let runtime = runtime();
        let mut work = || {
            runtime.spawn(owns_its_sender());
            runtime.block_on(yield_now());
        };
        let report = check().run(&mut work);
        let leaks = report.findings().filter(|it| it.verdict() == Verdict::Leak);
        assert_eq!(leaks.count(), 1, "{report}");
        assert!(
            report.to_string().contains("can never be woken"),
            "{report}"
        );
        check().suppress("tokio::*").run(&mut work).assert_no_leak();
    });
}

#[test]
fn a_stuck_task_that_goes_with_its_runtime_fails_nothing() {
    isolated(|| {
        let work = || {
            let runtime = runtime();
            runtime.spawn(owns_its_sender());
            runtime.block_on(yield_now());
        };
        check().run(work).assert_no_leak();
    });
}

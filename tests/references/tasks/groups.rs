//! States, sizes, variables, diffs and files.

use std::hint::black_box;
use std::sync::Arc;

use heaplens::{Snapshot, TaskState};
use heaplens_tests::isolated;
use serde_json::Value;
use tokio::sync::Notify;

use super::{elsewhere, group, park, runtime};
use crate::support::capture;

async fn inner(ready: Arc<Notify>) {
    let rows = vec![[7u8; 100]; 5];
    ready.notified().await;
    black_box(rows);
}

async fn audit(ready: Arc<Notify>, note: String) {
    inner(ready).await;
    black_box(note);
}

async fn unstarted(_note: String) {}

async fn answers() -> Vec<u8> {
    vec![0; 3000]
}

#[test]
fn tasks_are_grouped_by_state_with_what_they_hold() {
    isolated(|| {
        let (runtime, ready) = (runtime(), Arc::new(Notify::new()));
        let line = line!() + 1;
        let spawn = || drop(tokio::spawn(audit(ready.clone(), "n".repeat(200))));
        park(&runtime, || (0..4).for_each(|_| spawn()));
        let before = capture();
        park(&runtime, || (0..6).for_each(|_| spawn()));
        let _unjoined = park(&runtime, || {
            tokio::spawn(answers());
            tokio::spawn(answers())
        });
        elsewhere(|| drop(runtime.spawn(unstarted("u".repeat(70)))));
        let heap = capture();

        let audits = group(&heap, "audit");
        assert_eq!((audits.count(), audits.state()), (10, TaskState::Parked));
        assert_eq!(audits.spawned_at().unwrap().1, line);
        assert!(audits.oldest() >= audits.youngest() && !audits.can_never_wake());
        let variables = audits
            .variables()
            .map(|it| (it.name(), it.type_name(), it.bytes()));
        assert_eq!(
            variables.collect::<Vec<_>>(),
            [
                ("rows", "Vec<[u8; 100]>", 5000),
                ("note", "String", 2000),
                ("ready", "Arc<Notify>", 0)
            ]
        );
        let own = heap.types().find(|it| it.name() == audits.type_name());
        assert_eq!(audits.retained_bytes(), own.unwrap().bytes() + 7000);
        let rows = heap.instances().find(|block| block.size() == 500).unwrap();
        // In an optimised build the types are guesses.
        let path = rows.path_to_root().unwrap().to_string().replace('?', "");
        assert!(path.contains("audit::{async fn}.rows -> Vec<"), "{path}");

        let waiting = group(&heap, "unstarted");
        assert_eq!(waiting.state(), TaskState::NotStarted);
        assert_eq!(waiting.variables().next().unwrap().bytes(), 70);
        let finished = heap
            .tasks()
            .find(|it| it.state() == TaskState::Finished)
            .unwrap();
        let output = finished.variables().next().unwrap();
        assert_eq!(
            (finished.count(), output.name(), output.bytes()),
            (1, "output", 3000)
        );
        assert_eq!(heap.tasks().len(), 3);

        let diff = heap.diff(&before);
        let change = diff.tasks().next().unwrap();
        assert_eq!((change.count(), change.group().count()), (6, 10));
        assert_eq!(
            change.retained_bytes() as u64,
            audits.retained_bytes() / 10 * 6
        );
        assert!(diff.to_string().contains("+6, growing by "), "{diff}");
        let json: Value = diff.to_json().parse().unwrap();
        assert_eq!(json["references"]["tasks"][0]["count_after"], 10);

        let path = std::env::temp_dir().join(format!("tasks-{}.heaplens", std::process::id()));
        heap.save(&path).unwrap();
        let loaded = Snapshot::load(&path);
        std::fs::remove_file(&path).unwrap();
        let tasks = |heap: &Snapshot| {
            heap.to_json().parse::<Value>().unwrap()["references"]["tasks"].take()
        };
        assert_eq!(tasks(&heap)[0]["awaits"][2]["name"], "tokio::sync::Notify");
        assert_eq!(tasks(&loaded.unwrap()), tasks(&heap));
    });
}

#[test]
fn a_task_that_takes_the_snapshot_is_running() {
    isolated(|| {
        let runtime = runtime();
        let heap = runtime
            .block_on(runtime.spawn(async { capture() }))
            .unwrap();
        assert!(heap.tasks().map(|it| it.state()).eq([TaskState::Running]));
    });
}

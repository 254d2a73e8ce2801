//! Scopes inside a test, with `snapshot` as the witness.

use std::collections::HashSet;
use std::hint::black_box;
use std::pin::pin;
use std::sync::mpsc;
use std::task::{Context, Waker};
use std::thread;

use heaplens::{Scope, Snapshot};

use crate::support::{lose, must_fail};

fn sizes(snapshot: &Snapshot) -> Vec<u64> {
    let mut sizes: Vec<_> = snapshot.instances().map(|block| block.size()).collect();
    sizes.sort_unstable();
    sizes
}

#[heaplens::test]
fn an_inner_scope_is_part_of_the_outer_one() {
    let outside = black_box(vec![0u8; 10]);
    let request = Scope::named("request");
    let inside = request.run(|| black_box(vec![0u8; 20]));
    let (of_request, of_test) = (request.run(heaplens::snapshot), heaplens::snapshot());
    assert_eq!(sizes(&of_request), [20]);
    assert_eq!(sizes(&of_test), [10, 20]);
    assert!(of_request.to_string().contains("request"));
    assert!(of_test.to_string().contains("an_inner_scope_is_part_of"));
    drop((outside, inside));
}

must_fail! {
    ["leak: 88 B lost"],
    #[heaplens::test]
    fn a_leak_in_an_inner_scope_that_has_ended() {
        Scope::new().run(|| lose(88));
    }
}

#[test]
fn a_thread_inherits_a_scope_until_it_ends() {
    let outer = Scope::new();
    let (ask, asked) = mpsc::channel::<usize>();
    let (answer, answered) = mpsc::channel();
    let work = move || {
        asked
            .iter()
            .try_for_each(|bytes| answer.send(vec![0u8; bytes]))
    };
    let allocate = |bytes| ask.send(bytes).map(|()| answered.recv().unwrap()).unwrap();

    let inner = outer.run(|| Scope::named("inner"));
    let worker = inner.run(|| thread::spawn(work));
    let during = allocate(7001);
    assert!(sizes(&inner.run(heaplens::snapshot)).contains(&7001));
    drop(inner);
    let after = allocate(7002);
    assert!(sizes(&outer.run(heaplens::snapshot)).ends_with(&[7001, 7002]));
    drop((ask, during, after));
    worker.join().unwrap().unwrap();
}

#[test]
fn an_older_thread_counts_only_while_it_has_entered() {
    let (hand_over, handed) = mpsc::channel::<Scope>();
    let pool = thread::spawn(move || {
        let scope = handed.recv().unwrap();
        let before = vec![0u8; 1];
        let guard = scope.enter();
        let during = vec![0u8; 2];
        drop(guard);
        black_box([before, during, vec![0u8; 3]])
    });
    let scope = Scope::new();
    hand_over.send(scope.clone()).unwrap();
    let _blocks = pool.join().unwrap();
    assert_eq!(sizes(&scope.run(heaplens::snapshot)), [2]);
}

async fn leaking_task() {
    for _ in 0..4 {
        std::mem::forget(black_box(vec![0u8; 111]));
        tokio::task::yield_now().await;
    }
}

async fn tidy_task() {
    for _ in 0..4 {
        let held = black_box(vec![0u8; 222]);
        tokio::task::yield_now().await;
        drop(held);
    }
}

/// Every poll is on another worker, and each worker polls both tasks.
#[test]
fn of_two_migrating_tasks_only_the_leaking_one_is_blamed() {
    let (leaking, tidy) = (Scope::named("leaking"), Scope::named("tidy"));
    let mut first = pin!(leaking.wrap(leaking_task()));
    let mut second = pin!(tidy.wrap(tidy_task()));
    for round in 0..5 {
        let poll_both = || {
            let context = &mut Context::from_waker(Waker::noop());
            let polls = [first.as_mut().poll(context), second.as_mut().poll(context)];
            assert_eq!(polls.map(|poll| poll.is_ready()), [round == 4; 2]);
        };
        thread::scope(|workers| workers.spawn(poll_both).join().unwrap());
    }

    assert_eq!(tidy.run(heaplens::snapshot).blocks(), 0);
    let left = leaking.run(heaplens::snapshot);
    assert_eq!(sizes(&left), [111; 4]);
    let workers = left.instances().map(|block| block.thread().unwrap().id());
    assert_eq!(workers.into_iter().collect::<HashSet<u64>>().len(), 4);
    let report = left.to_string();
    assert!(report.contains("scopes::leaking_task"), "{report}");
    assert!(!report.contains("tidy_task"), "{report}");
}

#[heaplens::test]
#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
#[ignore = "fails on purpose"]
async fn two_tasks_on_tokio() {
    let (leaking, tidy) = (tokio::spawn(leaking_task()), tokio::spawn(tidy_task()));
    leaking.await.unwrap();
    tidy.await.unwrap();
}

#[test]
fn a_failure_names_the_leaking_async_function() {
    let mut test = crate::support::only("scopes::two_tasks_on_tokio");
    let parts = [
        "leak: 444 B lost",
        "allocated  leak_tests::scopes::leaking_task",
    ];
    assert!(!crate::support::fails(&mut test, &parts).contains("tidy_task"));
}

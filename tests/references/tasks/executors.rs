//! Executors other than tokio's usual one.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Waker};

use async_executor::Executor;
use async_io::Timer;
use heaplens::TaskState;
use heaplens_tests::isolated;
use tokio::sync::Notify;
use tokio::task::LocalSet;

use super::{HOUR, Slot, elsewhere, group, owns_its_sender, runtime, stuck, wait_in};
use crate::support::{apart, capture};

async fn naps(note: String) {
    Timer::after(HOUR).await;
    drop(note);
}

async fn unstarted() {}

#[test]
fn the_tasks_of_smol_are_read_and_judged() {
    isolated(|| {
        let executor = Executor::new();
        let _held = elsewhere(|| {
            let slot = Slot::default();
            executor.spawn(wait_in(slot.clone())).detach();
            for _ in 0..3 {
                executor.spawn(naps("n".repeat(100))).detach();
            }
            for _ in 0..100 {
                executor.spawn(owns_its_sender()).detach();
            }
            let unjoined = executor.spawn(async { vec![0u8; 700] });
            while executor.try_tick() {}
            executor.spawn(unstarted()).detach();
            (slot, unjoined)
        });
        let heap = capture();
        assert_eq!(stuck(&heap), ["owns_its_sender"; 100], "{heap}");
        let napping = group(&heap, "naps");
        assert_eq!(napping.awaits().last().unwrap().name(), "async_io::Timer");
        let note = napping.variables().next().unwrap();
        assert_eq!(
            (napping.count(), note.name(), note.bytes()),
            (3, "note", 300)
        );
        assert_eq!(group(&heap, "unstarted").state(), TaskState::NotStarted);
        let finished = heap.tasks().find(|it| it.state() == TaskState::Finished);
        assert_eq!(finished.unwrap().variables().next().unwrap().bytes(), 700);
        assert_eq!(heap.tasks().map(|it| it.count()).sum::<u64>(), 106);
    });
}

#[test]
fn an_executor_of_ones_own_on_async_task_is_too() {
    static QUEUE: Mutex<Vec<async_task::Runnable>> = Mutex::new(Vec::new());
    fn run(future: impl Future<Output = ()> + Send + 'static) {
        let schedule = |runnable| QUEUE.lock().unwrap().push(runnable);
        let (runnable, task) = async_task::spawn(future, schedule);
        task.detach();
        runnable.run();
    }
    isolated(|| {
        elsewhere(|| {
            (0..100).for_each(|_| run(owns_its_sender()));
            run(naps(String::new()));
        });
        let heap = capture();
        assert_eq!(stuck(&heap), ["owns_its_sender"; 100], "{heap}");
        assert_eq!(group(&heap, "naps").state(), TaskState::Parked);
    });
}

#[test]
fn the_tasks_of_a_local_set_are_too() {
    async fn is_notified(notify: Arc<Notify>) {
        notify.notified().await;
    }
    isolated(|| {
        let (runtime, set, notify) = (runtime(), LocalSet::new(), Arc::new(Notify::new()));
        let spawn = async {
            tokio::task::spawn_local(is_notified(notify.clone()));
            for _ in 0..100 {
                tokio::task::spawn_local(owns_its_sender());
                tokio::task::yield_now().await;
            }
            tokio::task::yield_now().await;
        };
        apart(|| set.block_on(&runtime, spawn));
        let heap = capture();
        assert_eq!(stuck(&heap), ["owns_its_sender"; 100], "{heap}");
        assert!(!group(&heap, "is_notified").can_never_wake());
    });
}

#[test]
fn a_boxed_future_under_any_executor_is_listed_and_never_accused() {
    async fn outer() {
        Box::pin(owns_its_sender()).await;
    }
    isolated(|| {
        let mut futures: Vec<Pin<Box<dyn Future<Output = ()>>>> = Vec::new();
        for _ in 0..4 {
            let mut future = Box::pin(outer());
            assert!(
                future
                    .as_mut()
                    .poll(&mut Context::from_waker(Waker::noop()))
                    .is_pending()
            );
            futures.push(future);
        }
        futures.push(Box::pin(unstarted()));
        let heap = capture();
        let parked = group(&heap, "outer");
        assert_eq!((parked.count(), parked.awaits().len()), (4, 3));
        assert_eq!(group(&heap, "unstarted").state(), TaskState::NotStarted);
        assert!(heap.tasks().len() == 2 && stuck(&heap).is_empty(), "{heap}");
        drop(std::hint::black_box(futures));
    });
}

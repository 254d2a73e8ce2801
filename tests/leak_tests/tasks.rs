//! Tasks that a test leaves in a runtime which outlives it.

use std::future::pending;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Notify, oneshot};
use tokio::task::yield_now;

use crate::support::{must_fail, only, passes};

fn current_thread() -> Runtime {
    Builder::new_current_thread().enable_time().build().unwrap()
}

async fn owns_its_sender() {
    let (sender, receiver) = oneshot::channel::<()>();
    _ = receiver.await;
    drop(sender);
}

fn leave(runtime: &Runtime, task: impl Future<Output = ()> + Send + 'static) {
    runtime.block_on(async {
        tokio::spawn(task);
        yield_now().await;
    });
}

must_fail! {
    ["leak: 1 task can never be woken", "tasks::owns_its_sender", "on tokio::sync::oneshot::Receiver"],
    #[heaplens::test]
    fn a_stuck_task() {
        static RUNTIME: LazyLock<Runtime> = LazyLock::new(current_thread);
        leave(&RUNTIME, owns_its_sender());
    }
}

must_fail! {
    ["can never be woken", "tasks::owns_its_sender"],
    #[heaplens::test]
    fn stuck_tasks_of_a_pool() {
        static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
        let (parked, have_parked) = std::sync::mpsc::channel();
        for _ in 0..100 {
            let parked = parked.clone();
            RUNTIME.spawn(async move {
                parked.send(()).unwrap();
                owns_its_sender().await;
            });
        }
        assert_eq!(have_parked.iter().take(100).count(), 100);
    }
}

#[heaplens::test(suppress = "leak_tests::tasks::leave*")]
fn a_stuck_task_can_be_suppressed() {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(current_thread);
    leave(&RUNTIME, owns_its_sender());
}

#[heaplens::test]
fn tasks_that_can_be_woken_may_stay() {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(current_thread);
    static NEWS: LazyLock<Arc<Notify>> = LazyLock::new(Arc::default);
    leave(&RUNTIME, async {
        tokio::time::sleep(Duration::from_secs(3600)).await
    });
    let news = Arc::clone(&NEWS);
    leave(&RUNTIME, async move { news.notified().await });
    // Nothing has polled this one yet.
    RUNTIME.spawn(owns_its_sender());
}

#[heaplens::test]
fn a_stuck_task_may_end_with_the_thread() {
    thread_local!(static RUNTIME: Runtime = current_thread());
    RUNTIME.with(|runtime| leave(runtime, pending()));
}

#[heaplens::test]
#[ignore = "needs a process of its own"]
fn shutting_down() {
    let runtime = Builder::new_multi_thread()
        .worker_threads(2)
        .build()
        .unwrap();
    for _ in 0..20 {
        leave(&runtime, owns_its_sender());
    }
    runtime.shutdown_background();
}

#[test]
fn a_stuck_task_may_end_with_a_runtime_that_is_shutting_down() {
    passes(&mut only("tasks::shutting_down"), &[]);
}

//! Async tasks, in programs whose tasks are known by construction.

mod chains;
mod checks;
mod executors;
mod groups;
mod keepers;
mod stuck;
mod wakeable;

use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};
use std::thread;
use std::time::Duration;

use heaplens::{Snapshot, TaskGroup};
use tokio::runtime::{Builder, Runtime};

const HOUR: Duration = Duration::from_secs(3600);

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

/// On a thread that then ends, so that no stack has stale addresses of the tasks.
fn elsewhere<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    thread::scope(|scope| scope.spawn(work).join().unwrap())
}

/// Runs `spawn` in the runtime, and then its tasks until they have parked.
fn park<R: Send>(runtime: &Runtime, spawn: impl FnOnce() -> R + Send) -> R {
    elsewhere(|| {
        runtime.block_on(async {
            let result = spawn();
            let turns = 10 + runtime.metrics().num_alive_tasks();
            for _ in 0..turns {
                tokio::task::yield_now().await;
            }
            result
        })
    })
}

/// The one group whose outermost function has this name.
#[track_caller]
fn group<'a>(heap: &'a Snapshot, function: &str) -> TaskGroup<'a> {
    let is_wanted = |group: &TaskGroup| {
        let first = group.awaits().next();
        first.is_some_and(|first| first.name().ends_with(&format!("::{function}")))
    };
    match heap.tasks().filter(is_wanted).collect::<Vec<_>>()[..] {
        [group] => group,
        _ => panic!("not one group of {function}:\n{heap:#.100}"),
    }
}

/// The outermost function of each task that can never be woken, in alphabetical order.
fn stuck(heap: &Snapshot) -> Vec<&str> {
    let mut names = Vec::new();
    for group in heap.tasks().filter(TaskGroup::can_never_wake) {
        let name = group.awaits().next().unwrap().name();
        names.extend((0..group.count()).filter_map(|_| name.rsplit("::").next()));
    }
    names.sort_unstable();
    names
}

/// Where a task leaves its waker.
type Slot = Arc<Mutex<Option<Waker>>>;

async fn wait_in(slot: Slot) {
    poll_fn(|context| {
        *slot.lock().unwrap() = Some(context.waker().clone());
        Poll::Pending
    })
    .await
}

async fn owns_its_sender() {
    let (sender, receiver) = tokio::sync::oneshot::channel::<()>();
    _ = receiver.await;
    drop(sender);
}

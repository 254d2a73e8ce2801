//! Tasks whose sender or waker is kept in one of many places. Each task still has the bytes of what it
//! gave away, so its reference counts seem complete, and only the search can clear it.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, LinkedList, VecDeque};
use std::hint::black_box;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::Waker;
use std::thread;

use futures_util::FutureExt;
use futures_util::stream::{FuturesUnordered, StreamExt};
use heaplens_tests::isolated;
use tokio::sync::{broadcast, mpsc, oneshot, watch};
use tokio::task::{JoinSet, LocalSet};
use tokio::time::sleep;

use super::wakeable::{hands_over, sends_away};
use super::{HOUR, park, runtime, stuck};
use crate::support::capture;

fn spawn(future: impl Future<Output: Send> + Send + 'static) {
    drop(tokio::spawn(future));
}

fn in_a_sleeper(value: impl Send + 'static) {
    spawn(async move {
        sleep(HOUR).await;
        drop(value);
    });
}

/// For a loop that awaits between its items.
fn in_a_loop(items: impl IntoIterator<Item: Send, IntoIter: Send> + Send + 'static) {
    spawn(async move {
        for _item in items {
            sleep(HOUR).await;
        }
    });
}

/// Returns once the thread has called the function that it is given.
fn on_a_thread(work: impl FnOnce(&dyn Fn()) + Send + 'static) {
    let (sender, receiver) = std::sync::mpsc::channel();
    thread::spawn(move || work(&|| sender.send(()).unwrap()));
    receiver.recv().unwrap();
}

async fn holds<T>(value: T) {
    sleep(HOUR).await;
    drop(value);
}

fn keepers<T: Send + Sync + 'static>() -> Vec<fn(T)> {
    thread_local!(static KEPT: RefCell<Option<Box<dyn Send>>> = const { RefCell::new(None) });
    tokio::task_local!(static OF_TASK: Box<dyn Send>);
    vec![
        |it| in_a_sleeper(Box::new(it) as Box<dyn Send>),
        |it| in_a_sleeper(Box::new(move || drop(it)) as Box<dyn FnOnce() + Send>),
        |it| in_a_sleeper(HashMap::from([(1, it)])),
        |it| in_a_sleeper(BTreeMap::from([(1, it)])),
        |it| in_a_sleeper(LinkedList::from([it])),
        |it| in_a_sleeper(MaybeUninit::new(it)),
        |it| in_a_sleeper(Arc::new(Mutex::new(Some(it)))),
        |it| in_a_sleeper(Arc::new(OnceLock::from(it))),
        |it| in_a_sleeper(Arc::new(ManuallyDrop::new(it))),
        |it| in_a_sleeper(Arc::new([None, Some((1u8, it))])),
        |it| in_a_sleeper(Arc::new(Result::<_, u8>::Ok((1u8, it)))),
        |it| in_a_sleeper(Arc::<[T]>::from([it])),
        |it| in_a_sleeper(Arc::new(it) as Arc<dyn Send + Sync>),
        |it| in_a_sleeper(Box::into_raw(Box::new(it)).addr() | 1),
        |it| in_a_sleeper(holds(it)),
        |it| in_a_sleeper(holds(it).shared()),
        |it| in_a_sleeper(tokio::spawn(async { it })),
        |it| in_a_sleeper(watch::channel(it).1),
        |it| {
            let (sender, receiver) = oneshot::channel();
            in_a_sleeper((sender.send(it).is_ok(), receiver));
        },
        |it| {
            let (sender, receiver) = mpsc::unbounded_channel();
            in_a_sleeper((sender.send(it).is_ok(), receiver));
        },
        |it| {
            let (sender, receiver) = broadcast::channel(2);
            in_a_sleeper((sender.send(Arc::new(it)).is_ok(), receiver));
        },
        |it| {
            let (sender, receiver) = std::sync::mpsc::channel();
            in_a_sleeper((sender.send(it).is_ok(), receiver));
        },
        |it| {
            let (sender, receiver) = crossbeam_channel::bounded(2);
            in_a_sleeper((sender.send(it).is_ok(), receiver));
        },
        |it| {
            let arena = bumpalo::Bump::new();
            arena.alloc(it);
            in_a_sleeper(arena);
        },
        |it| in_a_loop([None, Some(it)]),
        |it| in_a_loop(vec![None, Some(it)]),
        |it| in_a_loop(VecDeque::from([None, Some(it)])),
        |it| in_a_loop(BTreeMap::from([(0, None), (1, Some(it))])),
        |it| {
            spawn(async {
                let mut items = vec![None, Some(it)];
                for _item in items.drain(..) {
                    sleep(HOUR).await;
                }
            })
        },
        |it| {
            spawn(async {
                let mut items = VecDeque::from([None, Some(it)]);
                for _item in items.drain(..) {
                    sleep(HOUR).await;
                }
            })
        },
        |it| {
            spawn(async {
                let mut items = HashMap::from([(0, it)]);
                let rest = items.drain();
                sleep(HOUR).await;
                drop(rest);
            })
        },
        |it| {
            spawn(async {
                let mut items = vec![it];
                let rest = items.extract_if(.., |_| true);
                sleep(HOUR).await;
                drop(rest);
            })
        },
        |it| spawn(async { drop((black_box(it), sleep(HOUR).await)) }),
        |it| {
            let closure = async move || holds(it).await;
            spawn(async { closure().await })
        },
        |it| spawn(holds((it, [0u8; 20_000]))),
        |it| spawn(holds(it).boxed()),
        |it| spawn(holds(it).shared()),
        |it| spawn(OF_TASK.scope(Box::new(it), sleep(HOUR))),
        |it| spawn(async { FuturesUnordered::from_iter([holds(it)]).next().await }),
        |it| spawn(async { JoinSet::from_iter([holds(it)]).join_next().await }),
        |it| {
            on_a_thread(|is_ready| {
                KEPT.set(Some(Box::new(it)));
                is_ready();
                thread::sleep(HOUR);
            })
        },
        |it| {
            on_a_thread(|is_ready| {
                runtime().block_on(async { holds((it, is_ready())).await });
            })
        },
        |it| {
            on_a_thread(|is_ready| {
                LocalSet::new().block_on(&runtime(), async { holds((it, is_ready())).await });
            })
        },
        |it| {
            on_a_thread(|is_ready| {
                let mut builder = tokio::runtime::Builder::new_multi_thread();
                let runtime = builder.worker_threads(1).enable_all().build().unwrap();
                runtime.block_on(async { holds((it, is_ready())).await });
            })
        },
        |it| {
            on_a_thread(|is_ready| {
                let (_sender, receiver) = oneshot::channel::<()>();
                is_ready();
                drop((it, receiver.blocking_recv()));
            })
        },
        |it| {
            on_a_thread(|is_ready| {
                let executor = async_executor::Executor::new();
                let task = executor.spawn(async { (it, async_io::Timer::after(HOUR).await) });
                task.detach();
                async_io::block_on(executor.run(async {
                    is_ready();
                    std::future::pending::<()>().await
                }));
            })
        },
    ]
}

#[test]
fn no_task_is_accused_wherever_its_sender_or_its_waker_is_kept() {
    isolated(|| {
        let runtime = runtime();
        park(&runtime, || {
            for keep in keepers::<oneshot::Sender<()>>() {
                spawn(sends_away(keep));
            }
            for keep in keepers::<Waker>() {
                spawn(hands_over(keep));
            }
            spawn(super::owns_its_sender());
        });
        let heap = capture();
        assert_eq!(stuck(&heap), ["owns_its_sender"], "{heap:.100}");
        // The search found each, and none was left to the counts.
        assert!(!heap.to_string().contains("may be stuck"), "{heap}");
    });
}

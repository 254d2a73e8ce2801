//! The futures that a task awaits.

use std::future::pending;
use std::pin::Pin;
use std::sync::Arc;

use futures_util::stream::{FuturesUnordered, StreamExt};
use futures_util::{FutureExt, future};
use heaplens::Snapshot;
use heaplens_tests::isolated;
use tokio::sync::{Mutex, Notify, mpsc};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::{HOUR, group, park, runtime};
use crate::support::capture;

static SHUTDOWN: Notify = Notify::const_new();

#[derive(Default)]
struct App {
    _name: String,
    ready: Notify,
    state: Mutex<u64>,
}

impl App {
    async fn wait(&self) {
        tokio::task::yield_now().await;
        self.ready.notified().await; // wait
    }
}

async fn nap() {
    sleep(HOUR).await; // nap
}

async fn plain(app: Arc<App>) {
    tokio::task::yield_now().await;
    app.wait().await; // plain
    nap().await;
}

async fn boxed() {
    let future: Pin<Box<dyn Future<Output = ()> + Send>> = Box::pin(nap());
    future.instrument(tracing::info_span!("span")).await; // boxed
}

async fn limited(app: Arc<App>) {
    _ = timeout(HOUR, app.wait()).await; // limited
}

async fn selects(app: Arc<App>) {
    let mut pinned = std::pin::pin!(nap());
    tokio::select! { // selects
        _ = app.wait() => {}
        _ = pending::<()>(), if false => {}
        _ = &mut pinned => {}
        _ = SHUTDOWN.notified() => {}
    }
}

async fn joins(app: Arc<App>) {
    tokio::join!(app.wait(), async {}, nap()); // joins
}

async fn selects_with_futures(app: Arc<App>) {
    futures_util::select! { // selects_with_futures
        _ = app.wait().fuse() => {}
        _ = nap().fuse() => {}
    }
}

async fn joins_all() {
    future::join_all((0..5).map(|_| nap())).await; // joins_all
}

async fn either(app: Arc<App>, is_napping: bool) {
    match is_napping {
        true => nap().await,       // napping
        false => app.wait().await, // waiting
    }
}

async fn unordered(app: Arc<App>, members: usize) {
    let members = (0..members).map(|index| either(app.clone(), index % 2 == 0));
    let mut set: FuturesUnordered<_> = members.collect();
    set.next().await; // unordered
}

async fn supervises(app: Arc<App>) {
    let mut set = JoinSet::new();
    for index in 0..6 {
        set.spawn(either(app.clone(), index % 2 == 0));
    }
    set.join_next().await; // supervises
}

async fn locks(app: Arc<App>) {
    let _first = app.state.lock().await;
    let _second = app.state.lock().await; // locks
}

async fn receives() {
    let (_sender, mut receiver) = mpsc::channel::<u8>(1);
    receiver.recv().await; // receives
}

/// So large that tokio boxes it.
async fn large() {
    let buffer = [0u8; 20_000];
    nap().await; // large
    std::hint::black_box(&buffer);
}

/// Its awaits in this file, each as the comment at its line, and its leaves.
fn outline(heap: &Snapshot, function: &str) -> String {
    let source: Vec<_> = include_str!("chains.rs").lines().collect();
    let (mut depths, mut lines) = (Vec::new(), Vec::new());
    for step in group(heap, function).awaits() {
        depths.retain(|&depth| depth < step.depth());
        let mut line = " ".repeat(depths.len());
        match step.location() {
            Some((file, number)) if file.ends_with("chains.rs") => {
                let text = source[number as usize - 1];
                line += text.split_once("// ").map_or(text, |(_, comment)| comment);
            }
            Some(_) => continue,
            None => line += step.name().rsplit("::").next().unwrap(),
        }
        line.extend(step.object().map(|object| format!(" {object}")));
        depths.push(step.depth());
        lines.push(line);
    }
    lines.join("|")
}

#[test]
fn a_chain_leads_through_every_kind_of_future() {
    isolated(|| {
        let (runtime, app) = (runtime(), Arc::new(App::default()));
        park(&runtime, || {
            tokio::spawn(plain(app.clone()));
            tokio::spawn(boxed());
            tokio::spawn(limited(app.clone()));
            tokio::spawn(selects(app.clone()));
            tokio::spawn(joins(app.clone()));
            tokio::spawn(selects_with_futures(app.clone()));
            tokio::spawn(joins_all());
            for members in [2, 9] {
                tokio::spawn(unordered(app.clone(), members));
            }
            tokio::spawn(supervises(app.clone()));
            tokio::spawn(locks(app.clone()));
            tokio::spawn(receives());
            tokio::spawn(large());
        });
        let heap = capture();
        let both = " wait|  Notify App.ready| nap|  Sleep";
        let members = "  napping|   nap|    Sleep|  waiting|   wait|    Notify App.ready";
        let shutdown = "Notify references::tasks::chains::SHUTDOWN";
        for (function, expected) in [
            ("plain", " wait|  Notify App.ready"),
            ("boxed", " nap|  Sleep"),
            ("limited", " wait|  Notify App.ready| Sleep"),
            ("selects", &format!("{both}| {shutdown}")),
            ("joins", both),
            ("selects_with_futures", both),
            ("joins_all", " nap|  Sleep"),
            ("unordered", &format!(" FuturesUnordered|{members}")),
            ("supervises", &format!(" JoinSet|{members}")),
            ("locks", " Semaphore App.state"),
            ("receives", " poll_fn"),
            ("large", " nap|  Sleep"),
        ] {
            assert_eq!(outline(&heap, function), format!("{function}|{expected}"));
        }
        assert_eq!(group(&heap, "unordered").count(), 2);
        for (function, text) in [
            ("plain", "chains::App::wait  "),
            ("plain", "  on tokio::sync::Notify (App.ready)"),
            ("locks", "  on tokio::sync::mutex::Mutex::lock (App.state)"),
            ("receives", "::Receiver::recv"),
            ("limited", "- on tokio::time::Sleep"),
            ("large", "buffer: [u8; 20000] 20.0 kB"),
        ] {
            let shown = group(&heap, function).to_string();
            assert!(shown.contains(text), "no `{text}` in\n{shown}");
        }
    });
}

#[test]
fn a_chain_of_any_depth_is_cut_short() {
    async fn descend(levels: u32) {
        match levels {
            0 => nap().await,
            _ => Box::pin(descend(levels - 1)).await,
        }
    }
    isolated(|| {
        let runtime = runtime();
        park(&runtime, || drop(tokio::spawn(descend(1000))));
        let heap = capture();
        let tasks = group(&heap, "descend");
        assert!((50..200).contains(&tasks.awaits().len()) && !tasks.can_never_wake());
        assert_eq!(heap.tasks().len(), 1);
    });
}

/// In debug info a function has the name of a pointer to it, so the two futures have one name.
#[test]
fn futures_of_one_name_and_different_layouts_are_told_apart() {
    async fn calls<F: Fn() -> bool>(function: F) {
        match function() {
            true => nap().await,
            false => SHUTDOWN.notified().await,
        }
    }
    fn yes() -> bool {
        true
    }
    isolated(|| {
        let runtime = runtime();
        park(&runtime, || {
            tokio::spawn(calls(yes));
            tokio::spawn(calls::<fn() -> bool>(|| false));
        });
        let heap = capture();
        let leaves = heap.tasks().filter_map(|group| group.awaits().last());
        let mut leaves: Vec<_> = leaves.map(|leaf| leaf.name()).collect();
        leaves.sort_unstable();
        assert_eq!(
            leaves,
            ["tokio::sync::Notify", "tokio::time::Sleep"],
            "{heap}"
        );
    });
}

#[test]
fn the_members_of_a_set_that_a_task_awaits_are_no_tasks_themselves() {
    isolated(|| {
        let runtime = runtime();
        park(&runtime, || {
            drop(tokio::spawn(unordered(Arc::default(), 5)))
        });
        let heap = capture();
        let counts: Vec<_> = heap.tasks().map(|group| group.count()).collect();
        assert_eq!(counts, [1], "{heap}");
    });
}

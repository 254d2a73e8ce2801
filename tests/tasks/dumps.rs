//! Compares each task's chain with tokio's own dump, which polls the task and unwinds its stack.
//!
//! The dump does not look into a `JoinSet` or a `FuturesUnordered`, so there is neither here.

mod own_frame;

use std::collections::BTreeSet;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Mutex, Notify, broadcast, mpsc, oneshot, watch};
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use self::own_frame::OwnFrame;

#[global_allocator]
static TRACKER: heaplens::Tracker = heaplens::Tracker::system();

const HOUR: Duration = Duration::from_secs(3600);

#[derive(Default)]
struct App {
    ready: Notify,
    state: Mutex<()>,
}

impl App {
    async fn wait(&self) {
        tokio::task::yield_now().await;
        self.ready.notified().await;
    }
}

async fn nap() {
    sleep(Duration::from_millis(1)).await;
    sleep(HOUR).await;
}

async fn generic<T: Default>(app: Arc<App>) -> T {
    app.wait().await;
    T::default()
}

async fn descend(levels: u32) {
    if levels == 0 {
        nap().await;
    } else {
        Box::pin(descend(levels - 1)).await;
    }
}

async fn scenario(number: u32, app: Arc<App>) {
    match number {
        0 => nap().await,
        1 => drop(generic::<String>(app).await),
        2 => descend(3).await,
        3 => {
            let future: Pin<Box<dyn Future<Output = ()> + Send>> = Box::pin(nap());
            future.await;
        }
        4 => nap().instrument(tracing::info_span!("span")).await,
        5 => drop(timeout(HOUR, app.wait()).await),
        6 => tokio::select! {
            _ = app.wait() => {}
            _ = descend(0), if false => {}
            _ = nap() => {}
        },
        7 => drop(tokio::join!(app.wait(), async {}, nap())),
        8 => {
            let _first = app.state.lock().await;
            let _second = app.state.lock().await;
        }
        9 => {
            let (_sender, receiver) = oneshot::channel::<()>();
            _ = receiver.await;
        }
        10 => {
            let (_sender, mut receiver) = mpsc::channel::<()>(1);
            receiver.recv().await;
        }
        11 => {
            let (_sender, mut receiver) = broadcast::channel::<()>(1);
            _ = receiver.recv().await;
        }
        12 => {
            let (_sender, mut receiver) = watch::channel(());
            _ = receiver.changed().await;
        }
        13 => {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let stream = TcpStream::connect(listener.local_addr().unwrap()).await;
            _ = stream.unwrap().read(&mut [0]).await;
        }
        _ => drop(tokio::spawn(OwnFrame(nap())).await),
    }
}

const SCENARIOS: u32 = 15;
/// Those that own the sender of their channel.
const STUCK: u64 = 4;

/// Each line of this file that a task is at, with the one that it was called from, or 0.
type Calls = BTreeSet<(u32, u32)>;

/// From a tree in preorder, as depths and places.
fn calls<'a>(tree: impl Iterator<Item = (usize, &'a str, u32)>) -> Calls {
    let (mut above, mut calls) = (Vec::<(usize, u32)>::new(), Calls::new());
    for (depth, _, line) in tree.filter(|(_, file, _)| file.ends_with(file!())) {
        above.retain(|&(other, _)| other < depth);
        let caller = above.last().map_or(0, |&(_, line)| line);
        // The closure of a macro has a frame too, at the line of its function.
        if caller != line {
            calls.insert((caller, line));
        }
        above.push((depth, line));
    }
    calls
}

/// A line of a dump reads `└╼ FUNCTION at FILE:LINE:COLUMN`.
fn frame_of(text: &str) -> Option<(usize, &str, u32)> {
    let depth = text.chars().position(|c| c == '╼')?;
    let mut place = text.rsplit_once(" at ")?.1.split(':');
    Some((depth, place.next()?, place.next()?.parse().ok()?))
}

fn compare(runtime: Runtime) {
    let app = Arc::<App>::default();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for number in 0..SCENARIOS {
                runtime.spawn(OwnFrame(scenario(number, app.clone())));
            }
            runtime.block_on(async { sleep(Duration::from_secs(1)).await });
        });
    });
    let heap = heaplens::Capture::new().references(true).take().unwrap();
    let mut ours = Vec::new();
    for group in heap.tasks() {
        let places = group.awaits().filter_map(|step| {
            let (file, line) = step.location()?;
            Some((step.depth() as usize, file, line))
        });
        ours.extend(vec![calls(places); group.count() as usize]);
    }
    let dump = runtime.block_on(runtime.handle().dump());
    let tasks = dump.tasks();
    let traces = tasks.iter().map(|task| task.trace().to_string());
    let mut theirs: Vec<_> = traces
        .map(|it| calls(it.lines().filter_map(frame_of)))
        .collect();
    ours.sort();
    theirs.sort();
    assert_eq!(ours, theirs, "{heap:.100}");
    assert!(ours.len() > SCENARIOS as usize && ours.iter().all(|calls| !calls.is_empty()));

    let stuck = heap.tasks().filter(|group| group.can_never_wake());
    let stuck: u64 = stuck.map(|group| group.count()).sum();
    assert_eq!(stuck, STUCK, "{heap:.100}");
    println!("  {} chains agree, and {stuck} tasks are stuck", ours.len());
}

/// Each runtime gets a process, since dropping one leaves stale addresses that the next reuses.
fn main() {
    let mut builder = match std::env::args().nth(1).as_deref() {
        Some("current-thread") => Builder::new_current_thread(),
        Some("multi-thread") => Builder::new_multi_thread(),
        _ => panic!("the argument is current-thread or multi-thread"),
    };
    compare(builder.enable_all().build().unwrap());
}

//! Captures an axum service under load, none of whose tasks may be accused.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::routing::get;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Mutex, Semaphore, mpsc, oneshot};
use tokio::task::{JoinSet, spawn_blocking, yield_now};
use tokio::time::{sleep, timeout};

#[global_allocator]
static TRACKER: heaplens::Tracker = heaplens::Tracker::system();

const CAPTURES: u64 = 200;
const CLIENTS: usize = 16;

static REQUESTS: AtomicU64 = AtomicU64::new(0);

struct App {
    queries: mpsc::Sender<oneshot::Sender<u64>>,
    permits: Semaphore,
    total: Mutex<u64>,
}

async fn handle(State(app): State<Arc<App>>) -> String {
    let _permit = app.permits.acquire().await.unwrap();
    let mut parts = JoinSet::new();
    for _ in 0..3 {
        let app = app.clone();
        parts.spawn(async move {
            let (reply, answer) = oneshot::channel();
            app.queries.send(reply).await.unwrap();
            answer.await.unwrap()
        });
    }
    let mut sum = spawn_blocking(|| 1).await.unwrap();
    while let Some(part) = timeout(Duration::from_secs(600), parts.join_next())
        .await
        .unwrap()
    {
        sum += part.unwrap();
    }
    // Nothing has a handle of this one.
    let (done, is_done) = oneshot::channel::<()>();
    let counted = app.clone();
    tokio::spawn(async move {
        _ = is_done.await;
        *counted.total.lock().await += sum;
    });
    yield_now().await;
    drop(done);
    sum.to_string()
}

async fn answer(mut queries: mpsc::Receiver<oneshot::Sender<u64>>) {
    while let Some(reply) = queries.recv().await {
        tokio::spawn(async {
            sleep(Duration::from_millis(5)).await;
            _ = reply.send(1);
        });
    }
}

async fn client(address: SocketAddr) -> std::io::Result<()> {
    loop {
        let mut stream = TcpStream::connect(address).await?;
        for _ in 0..20 {
            stream
                .write_all(b"GET / HTTP/1.1\r\nhost: here\r\n\r\n")
                .await?;
            assert!(stream.read(&mut [0; 1024]).await? > 0);
            REQUESTS.fetch_add(1, Ordering::Relaxed);
        }
    }
}

fn main() {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(4).enable_all().build().unwrap();
    let (queries, received) = mpsc::channel(4);
    runtime.spawn(answer(received));
    let app = App {
        queries,
        permits: Semaphore::new(CLIENTS / 4),
        total: Mutex::new(0),
    };
    let router = Router::new()
        .route("/", get(handle))
        .with_state(Arc::new(app));
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    runtime.spawn(async { axum::serve(listener, router).await });
    for _ in 0..CLIENTS {
        runtime.spawn(client(address));
    }

    let mut tasks = 0;
    for _ in 0..CAPTURES {
        let served = REQUESTS.load(Ordering::Relaxed);
        while REQUESTS.load(Ordering::Relaxed) == served {
            std::thread::sleep(Duration::from_millis(1));
        }
        let heap = heaplens::Capture::new().references(true).take().unwrap();
        assert!(
            heap.instances().all(|it| it.is_lost().is_some()),
            "no proof is possible: {heap}"
        );
        assert!(!heap.tasks().any(|group| group.can_never_wake()), "{heap}");
        tasks += heap.tasks().map(|group| group.count()).sum::<u64>();
    }
    assert!(tasks > CAPTURES * CLIENTS as u64);
    let requests = REQUESTS.load(Ordering::Relaxed);
    println!(
        "  none of {tasks} tasks was accused, in {CAPTURES} captures over {requests} requests"
    );
}

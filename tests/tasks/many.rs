//! Times a capture and its groups of tasks, for ever more of them.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Notify, oneshot};

#[global_allocator]
static TRACKER: heaplens::Tracker = heaplens::Tracker::system();

const COUNTS: [u32; 3] = [25_000, 50_000, 100_000];
/// The time for each task would grow four times if the whole were quadratic.
const MAX_GROWTH: f64 = 2.0;

async fn listens(news: Arc<Notify>, _note: String) {
    news.notified().await;
}

async fn owns_its_sender(_note: String) {
    let (_sender, receiver) = oneshot::channel::<()>();
    _ = receiver.await;
}

/// Adds tasks until there are `count`.
fn time_for(runtime: &Runtime, count: u32) -> Duration {
    let missing = count - runtime.metrics().num_alive_tasks() as u32;
    static NEWS: LazyLock<Arc<Notify>> = LazyLock::new(Arc::default);
    runtime.block_on(async {
        for _ in 0..missing / 2 {
            tokio::spawn(listens(NEWS.clone(), "note".into()));
            tokio::spawn(owns_its_sender("note".into()));
        }
        tokio::spawn(async {}).await.unwrap();
    });
    let start = Instant::now();
    let heap = heaplens::Capture::new().references(true).take().unwrap();
    let groups: Vec<_> = heap.tasks().collect();
    let time = start.elapsed();
    assert_eq!(
        groups.iter().map(|it| it.count()).sum::<u64>(),
        u64::from(count)
    );
    assert!(groups[0].can_never_wake());
    assert_eq!(groups[0].count(), u64::from(count / 2));
    time
}

fn main() {
    let runtime = Builder::new_current_thread().build().unwrap();
    // The first capture also reads the debug info.
    time_for(&runtime, 1000);
    let each = COUNTS.map(|count| {
        let time = time_for(&runtime, count);
        println!("  {count} tasks: {time:.2?}");
        time / count
    });
    assert!(each[2] < each[0].mul_f64(MAX_GROWTH));
}

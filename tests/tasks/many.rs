//! Times a capture and its groups of tasks, for ever more of them.

use std::sync::Arc;
use std::time::{Duration, Instant};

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

fn time_for(count: u32) -> Duration {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    let news = Arc::new(Notify::new());
    runtime.block_on(async {
        for _ in 0..count / 2 {
            tokio::spawn(listens(news.clone(), "note".into()));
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
    // The first capture also reads the debug info.
    time_for(1000);
    let each = COUNTS.map(|count| {
        let time = time_for(count);
        println!("  {count} tasks: {time:.2?}");
        time / count
    });
    assert!(each[2] < each[0].mul_f64(MAX_GROWTH));
}

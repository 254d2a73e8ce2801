//! `#[tokio::test]` in either order: the runtime is inside the scope.

use std::time::Duration;

use crate::support::{lose, must_fail};

async fn serve(lost_bytes: usize) {
    let task = tokio::spawn(async move {
        let reply = vec![0u8; 300];
        tokio::time::sleep(Duration::from_millis(1)).await;
        lose(lost_bytes);
        reply
    });
    assert_eq!(task.await.unwrap().len(), 300);
    tokio::task::spawn_blocking(|| vec![0u8; 100])
        .await
        .unwrap();
    // Still pending when the body ends, and freed with the runtime.
    tokio::spawn(async {
        let _held = std::hint::black_box(vec![0u8; 100]);
        std::future::pending::<()>().await;
    });
    tokio::task::yield_now().await;
}

#[heaplens::test]
#[tokio::test]
async fn tokio_below() {
    serve(0).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[heaplens::test(max_peak = "1 MiB")]
async fn tokio_above() -> std::io::Result<()> {
    serve(0).await;
    Ok(())
}

#[heaplens::test]
#[tokio::test]
#[should_panic(expected = "in the runtime")]
async fn an_expected_panic() {
    serve(0).await;
    panic!("in the runtime");
}

must_fail! {
    ["leak: 321 B lost", "asynchronous::serve"],
    #[heaplens::test]
    #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
    async fn a_leak_with_tokio_below() {
        serve(321).await;
    }
}

must_fail! {
    ["leak: 321 B lost", "asynchronous::serve"],
    #[tokio::test]
    #[heaplens::test]
    async fn a_leak_with_tokio_above() {
        serve(321).await;
    }
}

must_fail! {
    ["`max_allocations` is 0", "tokio::runtime"],
    #[heaplens::test(max_allocations = 0)]
    #[tokio::test]
    async fn the_runtime_counts() {}
}

//! A program built on regex, serde_json and multi-threaded tokio.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use heaplens::Instance;
use heaplens_tests::isolated;
use regex::Regex;
use serde_json::Value;
use tokio::sync::{Notify, mpsc, oneshot};

use crate::support::{assert_nothing_lost, capture};

static ROUTE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^/(?<kind>users|orders)/(?<id>\d+)(\?\w+=\w+)?$").unwrap());

#[derive(Default)]
struct Store {
    documents: Mutex<HashMap<String, Value>>,
    shutdown: Notify,
}

async fn connection(
    id: u32,
    store: Arc<Store>,
    log: mpsc::Sender<String>,
    ready: oneshot::Sender<()>,
) {
    let url = format!("/users/{id}?view=full");
    let key = ROUTE.captures(&url).unwrap()["id"].to_owned();
    let body = format!(r#"{{"id": {id}, "tags": ["a", "b"], "address": {{"city": "c{id}"}}}}"#);
    let document: Value = serde_json::from_str(&body).unwrap();
    store
        .documents
        .lock()
        .unwrap()
        .insert(key, document.clone());
    log.send(url).await.unwrap();
    ready.send(()).unwrap();
    _ = tokio::time::timeout(Duration::from_secs(3600), store.shutdown.notified()).await;
    drop((body, document));
}

#[test]
fn nearly_everything_has_a_type_and_nothing_is_lost() {
    const CONNECTIONS: u32 = 200;
    isolated(|| {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(4).enable_time().build().unwrap();
        let (store, (log, _unread)) = (Arc::new(Store::default()), mpsc::channel(1000));
        let email = Regex::new(r"[\w.]+@\w+\.(com|org)").unwrap();
        for id in 0..CONNECTIONS {
            let (ready, is_ready) = oneshot::channel();
            runtime.spawn(connection(id, Arc::clone(&store), log.clone(), ready));
            is_ready.blocking_recv().unwrap();
            assert!(email.is_match(&format!("write to user{id}@example.org")));
        }

        let heap = capture();
        assert_nothing_lost(&heap);
        let typed = || heap.instances().filter(|block| block.type_name().is_some());
        let (bytes, blocks) = (
            typed().map(|block| block.size()).sum::<u64>(),
            typed().count() as u64,
        );
        println!(
            "typed: {bytes} of {} B, {blocks} of {} blocks",
            heap.bytes(),
            heap.blocks()
        );
        assert!(bytes * 100 >= heap.bytes() * 95 && blocks * 100 >= heap.blocks() * 95);

        let task = "tokio task of references::service::connection::{async fn}";
        let is_task = |block: &Instance| block.type_name() == Some(task);
        assert_eq!(
            heap.instances().filter(is_task).count(),
            CONNECTIONS as usize
        );
    });
}

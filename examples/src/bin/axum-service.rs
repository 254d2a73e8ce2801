//! An axum service that mounts heaplens's metrics, profiles and snapshot in its own router.
//!
//! ```sh
//! cargo run --bin axum-service 127.0.0.1:3000
//! curl -X POST localhost:3000/orders
//! go tool pprof -top http://localhost:3000/debug/pprof/heap
//! ```
//!
//! These routes have no token. In a real service, put them behind its own authentication.

use std::sync::Mutex;

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use heaplens::{Error, remote};

#[global_allocator]
static ALLOC: heaplens::Tracker = heaplens::Tracker::system();

static RECEIPTS: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

#[inline(never)]
fn keep_receipt() -> Vec<u8> {
    vec![1; 1_000_000]
}

async fn order() {
    RECEIPTS.lock().unwrap().push(keep_receipt());
}

async fn metrics() -> Response {
    let text = tokio::task::spawn_blocking(remote::metrics).await.unwrap();
    ([(CONTENT_TYPE, remote::METRICS_CONTENT_TYPE)], text).into_response()
}

/// A capture can take seconds, so it stays off the threads that serve requests.
async fn download(capture: fn() -> Result<Vec<u8>, Error>) -> Response {
    match tokio::task::spawn_blocking(capture).await.unwrap() {
        // axum sends a `Vec<u8>` as application/octet-stream, which scrapers need.
        Ok(contents) => contents.into_response(),
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, error.to_string()).into_response(),
    }
}

fn main() -> std::io::Result<()> {
    let routes = Router::new()
        .route("/orders", post(order))
        .route("/metrics", get(metrics))
        .route("/debug/pprof/heap", get(|| download(remote::heap_profile)))
        .route(
            "/debug/pprof/allocs",
            get(|| download(remote::allocs_profile)),
        )
        .route("/snapshot", get(|| download(remote::snapshot)));

    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into());
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().build()?.block_on(async {
        let listener = tokio::net::TcpListener::bind(address).await?;
        eprintln!("serving on http://{}", listener.local_addr()?);
        axum::serve(listener, routes).await
    })
}

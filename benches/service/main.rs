//! An axum service under its own load, for as many seconds as its argument says. It then prints its
//! resident kilobytes: the median of the second half of the run, and the peak.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, fs, io};

use axum::extract::{Path, State};
use axum::{Json, Router, routing};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

const SAMPLES_PER_SECOND: u32 = 10;

type Notes = Arc<Mutex<HashMap<u8, Vec<String>>>>;

async fn note(State(notes): State<Notes>, Path(id): Path<u8>) -> Json<Vec<String>> {
    let lines = vec![format!("note {id}"); 20];
    notes.lock().unwrap().insert(id, lines.clone());
    Json(lines)
}

async fn load(address: SocketAddr) -> io::Result<()> {
    for id in (0..=u8::MAX).cycle() {
        let mut socket = TcpStream::connect(address).await?;
        let request = format!("GET /{id} HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n");
        socket.write_all(request.as_bytes()).await?;
        socket.read_to_end(&mut Vec::new()).await?;
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    Ok(())
}

fn kilobytes(key: &str) -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let (_, rest) = status.split_once(key).unwrap();
    rest.split_whitespace().next().unwrap().parse().unwrap()
}

#[tokio::main]
async fn main() -> io::Result<()> {
    let seconds: u32 = env::args().nth(1).unwrap().parse().unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let client = tokio::spawn(load(listener.local_addr()?));
    let routes = Router::new().route("/{id}", routing::get(note));
    tokio::spawn(axum::serve(listener, routes.with_state(Notes::default())).into_future());

    let mut samples = Vec::new();
    for _ in 0..seconds * SAMPLES_PER_SECOND {
        tokio::time::sleep(Duration::from_secs(1) / SAMPLES_PER_SECOND).await;
        samples.push(kilobytes("VmRSS:"));
    }
    assert!(!client.is_finished(), "{:?}", client.await);
    let mut later = samples.split_off(samples.len() / 2);
    later.sort_unstable();
    println!(
        "resident {} {}",
        later[later.len() / 2],
        kilobytes("VmHWM:")
    );
    Ok(())
}

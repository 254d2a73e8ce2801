//! The endpoint's two threads: one talks to all clients, and one makes captures.

use std::panic::catch_unwind;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use super::access::Access;
use super::connection::{Answer, Connection};
use super::listener::Listener;
use super::metrics::Metrics;
use super::request::{self, Download, Route};
use super::response::Response;
use crate::remote;
use crate::snapshot::budget;

/// Descriptors are the program's, so the endpoint takes few.
const MAX_CONNECTIONS: usize = 32;
/// Counts those that are waiting, being made or being sent.
pub(super) const MAX_CAPTURES: usize = 4;
const MIN_SLEEP: Duration = Duration::from_micros(200);
const MAX_SLEEP: Duration = Duration::from_millis(20);
/// How soon an idle endpoint sees that it is to stop, or that its socket was closed.
const IDLE_WAIT: Duration = Duration::from_millis(200);

pub(super) type Job = (Download, Sender<Response>);

/// Without clients it waits for one. Otherwise it polls them, sleeping longer while none progresses.
pub(super) fn serve(
    mut listener: Listener,
    access: &Access,
    jobs: &SyncSender<Job>,
    should_stop: &AtomicBool,
) {
    let mut connections = Vec::<Connection>::new();
    let (mut sleep, mut metrics) = (MIN_SLEEP, Metrics::default());
    while !should_stop.load(Ordering::Acquire) {
        listener = match listener.reopen_if_closed() {
            Some(listener) => listener,
            None => return,
        };
        let mut made_progress = accept(&listener, &mut connections);
        let mut captures = connections.iter().filter(|conn| conn.has_capture).count();
        let mut answer = |received: &[u8]| match request::route(received, access) {
            Ok(None) => Answer::Incomplete,
            Ok(Some(Route::Metrics)) => metrics.request(),
            Ok(Some(Route::Capture(download))) => {
                let (sender, response) = mpsc::channel();
                if captures >= MAX_CAPTURES || jobs.try_send((download, sender)).is_err() {
                    return Answer::Now(Response::text(429, "other captures are under way"));
                }
                captures += 1;
                Answer::AfterCapture(response)
            }
            Err(response) => Answer::Now(response),
        };
        for connection in &mut connections {
            made_progress |= connection.advance(&mut answer);
        }
        made_progress |= metrics.answer_waiting();
        connections.retain(|connection| !connection.is_closed());
        if made_progress {
            sleep = MIN_SLEEP;
        } else {
            thread::sleep(sleep);
            sleep = MAX_SLEEP.min(sleep * 2);
        }
    }
}

/// At `MAX_CONNECTIONS` the oldest client is dropped, so that idle ones cannot lock others out.
fn accept(listener: &Listener, connections: &mut Vec<Connection>) -> bool {
    let timeout = IDLE_WAIT * u32::from(connections.is_empty());
    let Some(Ok(connection)) = listener.accept(timeout).map(Connection::new) else {
        return false;
    };
    let oldest = connections.iter().position(|conn| !conn.has_capture);
    if let Some(oldest) = oldest.filter(|_| connections.len() >= MAX_CONNECTIONS) {
        connections.remove(oldest);
    }
    connections.push(connection);
    true
}

/// A capture holds the program up, so each is followed by a pause as long as itself. A client that
/// asks continuously gets half the time.
pub(super) fn make_captures(jobs: Receiver<Job>, should_stop: &AtomicBool) {
    let is_running = || !should_stop.load(Ordering::Acquire);
    let mut next_capture = Instant::now();
    for (download, client) in jobs {
        while is_running() && Instant::now() < next_capture {
            thread::sleep(MAX_SLEEP);
        }
        if !is_running() {
            return;
        }
        let start = Instant::now();
        let contents = catch_unwind(|| match download {
            Download::Profile(shown) => budget::profile(shown),
            Download::Snapshot { references } => remote::snapshot_file(references),
        });
        next_capture = Instant::now() + start.elapsed();
        if let Ok(contents) = contents {
            let _ = client.send(Response::download(contents));
        }
    }
}

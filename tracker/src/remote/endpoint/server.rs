//! The endpoint's two threads: one talks to all clients, and one makes captures.

use std::panic::catch_unwind;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use super::access::Access;
use super::connection::{Answer, Connection};
use super::listener::Listener;
use super::request::{self, Route, Wanted};
use super::response::Response;
use super::scrapes::Scrapes;
use crate::remote;

/// Descriptors are the program's, so the endpoint takes few.
const MAX_CONNECTIONS: usize = 32;
/// That are waiting, being made or being sent.
pub(super) const MAX_CAPTURES: usize = 4;
const MIN_NAP: Duration = Duration::from_micros(200);
const MAX_NAP: Duration = Duration::from_millis(20);
/// How soon an idle endpoint sees that it is to stop, or that its socket was closed.
const IDLE_WAIT: Duration = Duration::from_millis(200);

pub(super) type Job = (Wanted, Sender<Response>);

/// With no client it waits for one. Otherwise it goes round them, with naps.
pub(super) fn serve(
    mut listener: Listener,
    access: &Access,
    jobs: &SyncSender<Job>,
    should_stop: &AtomicBool,
) {
    let mut connections = Vec::<Connection>::new();
    let (mut nap, mut scrapes) = (MIN_NAP, Scrapes::new());
    while !should_stop.load(Ordering::Acquire) {
        listener = match listener.kept_open() {
            Some(listener) => listener,
            None => return,
        };
        let mut has_moved = accept(&listener, &mut connections);
        let mut captures = connections.iter().filter(|it| it.has_capture).count();
        for connection in &mut connections {
            has_moved |= connection.advance(|received| match request::route(received, access) {
                Ok(None) => Answer::Incomplete,
                Ok(Some(Route::Metrics)) => scrapes.ask(),
                Ok(Some(Route::Capture(wanted))) => {
                    let (sender, response) = mpsc::channel();
                    if captures >= MAX_CAPTURES || jobs.try_send((wanted, sender)).is_err() {
                        return Answer::Now(Response::text(429, "other captures are under way"));
                    }
                    captures += 1;
                    Answer::Later(response)
                }
                Err(response) => Answer::Now(response),
            });
        }
        has_moved |= scrapes.answer_waiting();
        connections.retain(|connection| !connection.is_closed());
        if has_moved {
            nap = MIN_NAP;
        } else {
            thread::sleep(nap);
            nap = MAX_NAP.min(nap * 2);
        }
    }
}

/// When all places are taken the oldest client gives way, so that idle ones keep nobody out.
fn accept(listener: &Listener, connections: &mut Vec<Connection>) -> bool {
    let patience = IDLE_WAIT * u32::from(connections.is_empty());
    let Some(Ok(connection)) = listener.accept(patience).map(Connection::new) else {
        return false;
    };
    let oldest = connections.iter().position(|it| !it.has_capture);
    if let Some(oldest) = oldest.filter(|_| connections.len() >= MAX_CONNECTIONS) {
        connections.remove(oldest);
    }
    connections.push(connection);
    true
}

/// A capture holds the program up, so each is followed by a rest as long as itself: a client that
/// asks without end gets half the time.
pub(super) fn make_captures(jobs: Receiver<Job>, should_stop: &AtomicBool) {
    let is_running = || !should_stop.load(Ordering::Acquire);
    let mut rests_until = Instant::now();
    for (wanted, client) in jobs {
        while is_running() && Instant::now() < rests_until {
            thread::sleep(MAX_NAP);
        }
        if !is_running() {
            return;
        }
        let start = Instant::now();
        let contents = catch_unwind(|| match wanted {
            Wanted::Profile(shown) => remote::profile(shown),
            Wanted::Snapshot { references } => remote::snapshot_file(references),
        });
        rests_until = Instant::now() + start.elapsed();
        if let Ok(contents) = contents {
            let _ = client.send(Response::download(contents));
        }
    }
}

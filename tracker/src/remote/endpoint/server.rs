//! The endpoint's two threads: one talks to all clients, and one makes captures.

use std::net::TcpListener;
use std::panic::catch_unwind;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use super::access::Access;
use super::connection::{Answer, Connection};
use super::request::{self, Route, Wanted};
use super::response::Response;
use crate::remote;

/// Descriptors are the program's, so the endpoint takes few.
const MOST_CONNECTIONS: usize = 32;
/// That are waiting, being made or being sent.
pub(super) const MOST_CAPTURES: usize = 4;
const SHORTEST_NAP: Duration = Duration::from_micros(200);
const LONGEST_NAP: Duration = Duration::from_millis(20);

pub(super) type Job = (Wanted, Sender<Response>);

/// With no client it waits in `accept`. Otherwise it polls, since std cannot wait for several.
pub(super) fn serve(
    listener: &TcpListener,
    access: &Access,
    jobs: &SyncSender<Job>,
    should_stop: &AtomicBool,
) {
    let mut connections = Vec::<Connection>::new();
    let (mut nap, mut pace) = (SHORTEST_NAP, Pace::default());
    while !should_stop.load(Ordering::Acquire) {
        let mut has_moved = accept(listener, &mut connections);
        let mut captures = connections.iter().filter(|it| it.has_capture).count();
        for connection in &mut connections {
            has_moved |= connection.advance(|received| match request::route(received, access) {
                Ok(None) => Answer::Incomplete,
                Ok(Some(Route::Metrics)) => {
                    Answer::Now(Response::metrics(pace.run(remote::metrics)))
                }
                Ok(Some(Route::Capture(wanted))) => {
                    let (sender, response) = mpsc::channel();
                    if captures >= MOST_CAPTURES || jobs.try_send((wanted, sender)).is_err() {
                        return Answer::Now(Response::text(429, "other captures are under way"));
                    }
                    captures += 1;
                    Answer::Later(response)
                }
                Err(response) => Answer::Now(response),
            });
        }
        connections.retain(|connection| !connection.is_closed());
        if has_moved {
            nap = SHORTEST_NAP;
        } else {
            thread::sleep(nap);
            nap = LONGEST_NAP.min(nap * 2);
        }
    }
}

/// When all places are taken the oldest client gives way, so that idle ones keep nobody out.
fn accept(listener: &TcpListener, connections: &mut Vec<Connection>) -> bool {
    let accepted = listener
        .set_nonblocking(!connections.is_empty())
        .and_then(|()| listener.accept());
    let Ok(connection) = accepted.and_then(|(stream, _)| Connection::new(stream)) else {
        return false;
    };
    let oldest = connections.iter().position(|it| !it.has_capture);
    if let Some(oldest) = oldest.filter(|_| connections.len() >= MOST_CONNECTIONS) {
        connections.remove(oldest);
    }
    connections.push(connection);
    true
}

pub(super) fn make_captures(jobs: Receiver<Job>, should_stop: &AtomicBool) {
    let mut pace = Pace::default();
    let is_wanted = |_: &Job| !should_stop.load(Ordering::Acquire);
    for (wanted, client) in jobs.into_iter().take_while(is_wanted) {
        let contents = || match wanted {
            Wanted::Profile(shown) => remote::profile(shown),
            Wanted::Snapshot { references } => remote::snapshot_file(references),
        };
        if let Ok(contents) = pace.run(|| catch_unwind(contents)) {
            let _ = client.send(Response::download(contents));
        }
    }
}

/// Reading the heap holds the program up, so a client that asks without end gets half the time.
#[derive(Default)]
struct Pace {
    rests_until: Option<Instant>,
}

impl Pace {
    const LONGEST_REST: Duration = Duration::from_secs(2);

    fn run<R>(&mut self, work: impl FnOnce() -> R) -> R {
        if let Some(until) = self.rests_until {
            thread::sleep(until.saturating_duration_since(Instant::now()));
        }
        let start = Instant::now();
        let result = work();
        self.rests_until = Some(Instant::now() + start.elapsed().min(Self::LONGEST_REST));
        result
    }
}

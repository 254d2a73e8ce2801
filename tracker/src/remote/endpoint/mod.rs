//! The HTTP endpoint. Everything here is called inside `own_memory`.

mod access;
mod connection;
mod listener;
mod metrics;
mod request;
mod response;
mod server;

use std::fmt;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use self::access::Access;
use self::listener::Listener;
pub use self::request::SNAPSHOT_PATH;
use crate::config::variables::HEAPLENS_LISTEN;
use crate::error::{Cause, Error, ListenError};
use crate::render::notice;
use crate::tracking::spawn_untracked;

/// What the program and its environment say about the endpoint.
#[derive(Clone, Default)]
pub(crate) struct Settings {
    /// `on`, a port, or a host and a port.
    pub address: Option<String>,
    pub is_address_from_environment: bool,
    pub token: Option<String>,
    /// The names by which clients may call it, besides its addresses. `*` stands for any.
    pub hosts: Vec<String>,
}

/// Leaves the token out.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint")
            .field("address", &self.address)
            .field("hosts", &self.hosts)
            .finish_non_exhaustive()
    }
}

/// It serves until it is dropped.
pub(crate) struct Endpoint {
    pub address: SocketAddr,
    should_stop: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

impl Endpoint {
    /// `None` if none is asked for. `references` allows them even without a token.
    ///
    /// A variable must not stop a service, so if the address came from one, a failure is only printed.
    pub fn start(settings: &Settings, references: bool) -> Result<Option<Self>, Error> {
        let Some(address) = &settings.address else {
            return Ok(None);
        };
        match Self::serve(address, settings, references) {
            Ok(endpoint) => Ok(Some(endpoint)),
            Err(cause) if settings.is_address_from_environment => {
                let name = HEAPLENS_LISTEN.name;
                notice(format_args!(
                    "{name} is {address:?} and is ignored: {cause}"
                ));
                Ok(None)
            }
            Err(cause) => Err(Cause::Listen(address.clone(), cause).into()),
        }
    }

    fn serve(address: &str, settings: &Settings, references: bool) -> Result<Self, ListenError> {
        let mut access = Access::new(address, settings)?;
        access.allows_references |= references;
        let is_any_port = access.address.port() == 0;
        let listener = Listener::bind(access.address)?;
        let (address, should_stop) = (listener.address, Arc::<AtomicBool>::default());
        let (jobs, queue) = mpsc::sync_channel(server::MAX_CAPTURES);
        let stop = Arc::clone(&should_stop);
        let capture = move || server::make_captures(queue, &stop);
        let capturer = spawn_untracked(c"heaplens-heap", None, capture)?;
        let stop = Arc::clone(&should_stop);
        let serve = move || server::serve(listener, &access, &jobs, &stop);
        let threads = vec![spawn_untracked(c"heaplens-http", None, serve)?, capturer];
        if is_any_port && settings.is_address_from_environment {
            notice(format_args!("listening on http://{address}"));
        }
        Ok(Self {
            address,
            should_stop,
            threads,
        })
    }
}

/// What an endpoint on a loopback address would answer, or `None` while the request is incomplete.
/// A request that it would serve gives an empty answer.
#[cfg(fuzzing)]
pub fn answer(received: &[u8], token: Option<&str>) -> Option<Vec<u8>> {
    let settings = Settings {
        token: token.map(str::to_owned),
        ..Settings::default()
    };
    let access = Access::new("on", &settings).expect("the token is valid");
    match request::route(received, &access) {
        Ok(route) => route.map(|_| Vec::new()),
        Err(response) => Some([response.head, response.body].concat()),
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.should_stop.store(true, Ordering::Release);
        self.threads
            .drain(..)
            .for_each(|thread| drop(thread.join()));
    }
}

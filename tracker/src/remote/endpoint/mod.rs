//! The HTTP endpoint. Everything here is called inside `own_memory`.

mod access;
mod connection;
mod listener;
mod request;
mod response;
mod scrapes;
mod server;
mod settings;

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use self::access::Access;
use self::listener::Listener;
pub use self::request::SNAPSHOT_PATH;
pub(crate) use self::settings::Settings;
use crate::Error;
use crate::monitor::{say, spawn};

/// It serves until it is dropped.
pub(crate) struct Endpoint {
    pub address: SocketAddr,
    should_stop: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

impl Endpoint {
    /// `None` if none is asked for. What the environment asks for must not stop a service, so its
    /// failure is only told. `references` is whether the monitor was asked for them.
    pub fn start(settings: &Settings, references: bool) -> Result<Option<Self>, Error> {
        let Some(address) = &settings.address else {
            return Ok(None);
        };
        match (
            Self::bind(address, settings, references),
            settings.is_from_environment,
        ) {
            (Ok((endpoint, is_port_chosen)), true) if !is_port_chosen => {
                say(format_args!("listening on http://{}", endpoint.address));
                Ok(Some(endpoint))
            }
            (Ok((endpoint, _)), _) => Ok(Some(endpoint)),
            (Err(cause), true) => {
                say(format_args!(
                    "HEAPLENS_LISTEN is {address:?} and is ignored: {cause}"
                ));
                Ok(None)
            }
            (Err(cause), false) => Err(Error::other(format!(
                "cannot listen on {address:?}: {cause}"
            ))),
        }
    }

    /// Also returns whether the settings chose the port.
    fn bind(address: &str, settings: &Settings, references: bool) -> Result<(Self, bool), String> {
        let mut access = Access::new(address, settings)?;
        access.allows_references |= references;
        let is_port_chosen = access.address.port() != 0;
        let serve = || {
            let listener = Listener::bind(access.address)?;
            let (address, should_stop) = (listener.address, Arc::<AtomicBool>::default());
            let (jobs, queue) = mpsc::sync_channel(server::MAX_CAPTURES);
            let stop = Arc::clone(&should_stop);
            let maker = spawn(c"heaplens-heap", None, move || {
                server::make_captures(queue, &stop)
            })?;
            let stop = Arc::clone(&should_stop);
            let talk = move || server::serve(listener, &access, &jobs, &stop);
            let threads = vec![spawn(c"heaplens-http", None, talk)?, maker];
            std::io::Result::Ok(Self {
                address,
                should_stop,
                threads,
            })
        };
        Ok((serve().map_err(|cause| cause.to_string())?, is_port_chosen))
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
        self.threads.drain(..).for_each(|it| drop(it.join()));
    }
}
